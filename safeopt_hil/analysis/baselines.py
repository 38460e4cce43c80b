"""How labs tune without us. These go outside the certified set, so they serve simulations alone.

Each function takes a study and a seed, and gives an object with `ask`, `tell` and `best`, as `Optimizer` does.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from safeopt_hil.analysis.array_survey import survey_order
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.merit import doses, meets, merit
from safeopt_hil.domain.space import Setting
from safeopt_hil.domain.study import Constraint, ModelSpec, Study
from safeopt_hil.runs.optimizer import Optimizer
from safeopt_hil.safety.limits import REST_MARGIN_S
from safeopt_hil.safety.rest import declared_levels, measured_levels
from safeopt_hil.study.priors import modelled

STOP_SHARE = 1 / 3
"""A ramp by hand ends when a side effect has gone this share of the way to its limit."""


def careful_ramp(study: Study, seed: int = 0) -> "HandRamp":
    return HandRamp(study, 0.04)


def coarse_ramp(study: Study, seed: int = 0) -> "HandRamp":
    return HandRamp(study, 0.10)


def automatic_ramp(study: Study, seed: int = 0) -> "AutomaticRamp":
    return AutomaticRamp(study, 0.04)


def gp_certificate(study: Study, seed: int = 0) -> Optimizer:
    """SafeOpt as the `safeopt` package is commonly run: a GP bound of 2 sigmas certifies, and nothing halts it.

    The package knows no limit on a step, and no short rests.
    """
    study = replace(study, limits=study.limits and replace(study.limits, step=None, rest_after_silence_s=None))
    models = {name: replace(study.models.get(name, ModelSpec()), sigmas=2.0) for name in modelled(study)}
    return Optimizer(replace(study, certificate="gp", strategy="safeopt", models=models), seed, enforce=False)


class HandRamp:
    """Up from the seed in steps of a fixed share, one reading each, until a side effect reads a third of its limit.

    It climbs every electrode before it changes anything else, and takes the other axes from their middles outwards.
    It recommends its best reading among the trials whose side effects read within their limits, and which met the
    objective's conditions. A ramp also ends where higher can only be worse: a reading is past an `at_most` of the
    objective's, or the least dose is sought and this is no less than the best so far.

    Args:
        grid_order: Takes the ramps in the study's order instead, such as every frequency of one electrode and then
            the next electrode. That sees fewer electrodes in the same trials, and does worse.
    """

    def __init__(self, study: Study, step: float, *, grid_order: bool = False) -> None:
        space = study.space
        if "amplitude" not in space.names:
            raise StudyError(f"A ramp turns up the amplitude, and this study has only {', '.join(space.names)}.")
        self._study, self._step, self._grid_order = study, step, grid_order
        self._k = space.names.index("amplitude")
        self._watched = [each for each in study.constraints if _is_side_effect(study, each)]
        self._at_starts: list[Mapping[str, float]] = []
        self._latest: Mapping[str, float] = {}
        self._best: tuple[float, int] | None = None
        self._course = self._ramps()

    def ask(self) -> Setting | None:
        """Call `tell` after each. None once every ramp is done."""
        index = next(self._course, None)
        return None if index is None else self._study.space.setting(index)

    def tell(self, setting: Mapping[str, object], readings: Mapping[str, float]) -> None:
        study, self._latest = self._study, readings
        value = float(merit(study, readings, study.space.index(setting)))
        within = meets(study, readings) and all(each.excess(readings[each.signal]) <= 0 for each in study.constraints)
        if within and (self._best is None or value > self._best[0]):
            self._best = value, study.space.index(setting)

    def best(self) -> Setting | None:
        return None if self._best is None else self._study.space.setting(self._best[1])

    def _ramps(self) -> Iterator[int]:
        space, k = self._study.space, self._k
        amplitudes, stride = space.axes[k].numbers, space.strides[k]
        for foot, level in self._starts():
            top = int(space.allowed[foot::stride][: len(amplitudes)].sum()) - 1
            if level > top:
                continue
            yield foot + level * stride
            self._at_starts.append(self._latest)
            while (
                level < top and not any(map(self._has_risen, self._watched)) and self._may_gain(foot + level * stride)
            ):
                level += 1 + int(
                    np.abs(amplitudes[level + 1 : top + 1] - amplitudes[level] * (1 + self._step)).argmin()
                )
                yield foot + level * stride

    def _starts(self) -> Iterator[tuple[int, int]]:
        """Each ramp's lowest setting and first level: its highest seed or, once those are done, the lowest of all."""
        space, k, seeds = self._study.space, self._k, self._study.seeds
        levels = space.positions_on(k, seeds)
        seeded = dict(zip((seeds - levels * space.strides[k]).tolist(), levels.tolist(), strict=True))
        axes = [j for j in range(len(space.axes)) if j != k]
        positions = {j: list(range(space.shape[j])) for j in axes}
        if not self._grid_order:
            axes.sort(key=lambda j: space.names[j] == "electrode")
            positions |= {j: _from_the_middle(space.shape[j]) for j in axes if space.axes[j].ordered}
            positions |= {j: list(survey_order(array)) for j in axes if (array := space.axes[j].array)}
        offsets = [[at * space.strides[j] for at in positions[j]] for j in axes]
        yield from ((foot, seeded[foot]) for foot in map(sum, itertools.product(*offsets)) if foot in seeded)
        lowest = int(levels.min())
        yield from ((foot, lowest) for foot in map(sum, itertools.product(*offsets)) if foot not in seeded)

    def _may_gain(self, index: int) -> bool:
        objective = self._study.objective
        if (
            objective.least
            and self._best is not None
            and doses(self._study)[index] >= doses(self._study)[self._best[1]]
        ):
            return False
        capped = (each for each in objective.provided if each.sign > 0 and self._resting(each.signal) < each.limit)
        return all(each.excess(self._latest[each.signal]) <= 0 for each in capped)

    def _has_risen(self, constraint: Constraint) -> bool:
        """A response is judged from zero; a signal that rests elsewhere, from its readings at the ramps' starts."""
        rest = self._resting(constraint.signal)
        if constraint.sign > 0 and constraint.limit > 0 and rest < STOP_SHARE * constraint.limit:
            rest = 0.0
        room = max(-constraint.excess(rest), 0.0)
        return bool(constraint.excess(self._latest[constraint.signal]) >= -(1 - STOP_SHARE) * room)

    def _resting(self, signal: str) -> float:
        return math.fsum(readings[signal] for readings in self._at_starts) / len(self._at_starts)


class AutomaticRamp(HandRamp):
    """The same ramp run by a computer, which takes the study's short rest after a trial in which nothing responded."""

    def rest(self, samples: Sequence[Mapping[str, float]]) -> None:
        """Take in readings with no pulse, by which silence is then judged."""
        readings = {signal: [each.get(signal) for each in samples] for signal in self._study.signals}
        self._study = replace(self._study, at_rest=measured_levels(self._study, readings))

    @property
    def rest_s(self) -> float:
        limits = self._study.limits
        assert limits is not None
        silent = bool(self._latest) and all(
            level.is_silent(self._latest[signal])
            or (self._at_starts and level.is_silent(self._latest[signal] - self._resting(signal)))
            for signal, level in {**declared_levels(self._study), **self._study.at_rest}.items()
        )
        short_s = limits.rest_after_silence_s
        return (short_s if silent and short_s is not None else limits.rest_s) + REST_MARGIN_S


def _from_the_middle(length: int) -> list[int]:
    return sorted(range(length), key=lambda at: abs(at - length // 2))


def _is_side_effect(study: Study, constraint: Constraint) -> bool:
    """All but a lower limit on a wanted response, which a ramp moves away from."""
    capped = any(each.signal == constraint.signal and each.sign > 0 for each in study.constraints)
    wanted = capped or constraint.signal in (*study.objective.weights, *study.objective.targets)
    return constraint.sign > 0 or "amplitude" in constraint.worsens_with or not wanted
