"""How well a simulated run found its thresholds. Every method's readings get the same fit."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Study
from safeopt_hil.model.thresholds import Readings, fit_signal, rest_under
from safeopt_simulators.reachable import safe

TOLERANCE = 0.03
"""A threshold counts as found if it lies within this share of the true one."""


def shares_found(study: Study, trials: Sequence[Observation], truth: Callable[[float], Mapping[str, Floats]]) -> Floats:
    """After each trial: of the electrodes' thresholds that lie at safe settings, the share that has been found.

    One counts from its chain's last trial, at any width and frequency. All NaN if no threshold lies at a safe setting.
    `truth` gives the true means at a time.
    """
    space, k = study.space, study.space.names.index("amplitude")
    amplitudes, stride = space.axes[k].numbers, space.strides[k]
    chains: dict[int, list[tuple[int, Observation]]] = {}
    for n, trial in enumerate(trials):
        chains.setdefault(trial.index - space.positions(trial.index)[k] * stride, []).append((n, trial))
    found, possible = np.zeros(len(trials)), 0
    for signal, level in study.objective.thresholds.items():
        reached = (safe(study, means := truth(0.0)) & (means[signal] >= level)).nonzero()[0]
        waiting = set(map(space.electrode_of, reached.tolist()))
        possible += len(waiting)
        curves = [
            Readings.of(
                (amplitudes[(each.index - foot) // stride], each.readings.get(signal, math.nan), each.time_s)
                for _, each in chain
            )
            for foot, chain in chains.items()
        ]
        for (foot, chain), fit in zip(chains.items(), fit_signal(curves, level, rest_under(curves)), strict=True):
            _, amplitude, *_, time_s = fit.estimate
            if amplitude and (electrode := space.electrode_of(foot)) in waiting:
                curve = truth(time_s or 0.0)[signal][foot::stride][: len(amplitudes)]
                under, over = np.interp(amplitude * np.array([1 - TOLERANCE, 1 + TOLERANCE]), amplitudes, curve)
                if under <= level <= over:
                    waiting.remove(electrode)
                    found[chain[-1][0] :] += 1
    return found / (possible or math.nan)
