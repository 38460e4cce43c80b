"""Choosing a cathode and an anode on the simulated spinal cord, while a muscle's activity stays above a threshold."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from safeopt_hil.analysis import style
from safeopt_hil.analysis.paper.comparison import compare
from safeopt_hil.analysis.paper.runs import COLOURS, NOISE, SAFEOPT, STRATEGIES, Findings, Problem, solve
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.results import paragraph
from safeopt_hil.domain.space import Floats, Value
from safeopt_hil.domain.study import Study
from safeopt_hil.model.defaults import excitation
from safeopt_hil.study.loader import load_study
from safeopt_simulators.spinal import SpinalCord
from safeopt_simulators.subject import Subject

ROWS, COLUMNS = 4, 3
CONTACTS = {f"{'ABC'[column]}{row + 1}": [row, column] for row in range(ROWS) for column in range(COLUMNS)}
PAIRS = [f"{cathode}:{anode}" for cathode, anode in itertools.permutations(CONTACTS, 2)]
MUSCLE = "tibialis"
PILOT_REPEATS = 2
SWEEP = {"from": "100 uA", "to": "600 uA", "step": "19%"}


class Activity(Subject):
    """The muscle's mean response over one sweep of amplitudes. At any one amplitude, most pairs give all or nothing."""

    def __init__(self, seed: int) -> None:
        study = _study({"amplitude": SWEEP}, {"at_least": 0, "noise": NOISE})
        super().__init__(study, (MUSCLE,), seed)
        self._cord = SpinalCord(study, seed, smooth=True)
        assert study.space.array is not None
        self.array = study.space.array
        self._amplitudes = study.space.axis("amplitude").values

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        return {MUSCLE: self._cord.truth()[MUSCLE].reshape(len(PAIRS), -1).mean(axis=1)}

    def reseed(self, seed: int | str) -> None:
        self._cord.reseed(seed)

    def _responses(self, setting: Mapping[str, Value] | None, time_s: float) -> dict[str, float]:
        sweep = [self._cord.sample(setting and {**setting, "amplitude": each})[MUSCLE] for each in self._amplitudes]
        return {MUSCLE: sum(sweep) / len(sweep)}


def _study(axes: Mapping[str, Any], constraint: Mapping[str, Any], start: int = 0, **keys: Any) -> Study:
    return load_study(
        {
            "space": {"electrode": {"contacts": CONTACTS, "configurations": "bipolar"}, **axes},
            "seeds": [{"electrode": PAIRS[start], **dict.fromkeys(axes, "all")}],
            "objective": {"maximize": MUSCLE, "scale": 1},
            "constraints": {MUSCLE: constraint},
            **keys,
        }
    )


def spinal(subjects: int, iterations: int, sigmas: float, seed: int, jobs: int | None) -> Findings:
    tasks = [(seed + number, iterations, sigmas) for number in range(subjects)]
    results = in_parallel(_problem, tasks, jobs, "Subjects")
    lengthscale = np.median([study.models[MUSCLE].lengthscales["electrode"] for study, _ in results])
    setup = (
        f"{subjects} simulated subjects with {len(PAIRS)} pairs of cathode and anode on a {ROWS} x {COLUMNS} array. A "
        f"pilot of {PILOT_REPEATS} sweeps a pair gives each subject its SE kernel on the pairs' fields (median "
        f"lengthscale {lengthscale:.2f}) and its threshold, the lower quartile of the "
        f"activity. The seed is a random pair from the better half. {iterations} iterations under the gp certificate, "
        f"with {sigmas:g} sigmas. Regret is against the best pair of all. Means over subjects, with standard errors."
    )
    found = compare("spinal", paragraph(setup), [problem for _, problem in results], seed)
    return found._replace(figures={**found.figures, "samples": _samples_figure(results)})


def _problem(seed: int, iterations: int, sigmas: float) -> tuple[Study, Problem]:
    """The pilot's readings choose the kernel and the threshold, and the strategies never see them."""
    subject, names = Activity(seed), PAIRS * PILOT_REPEATS
    readings = np.array([subject.sample({"electrode": name})[MUSCLE] for name in names])
    model = fit_model(np.tile(excitation(subject.array), (PILOT_REPEATS, 1)), readings)
    threshold, values = float(np.quantile(readings, 0.25)), subject.truth()[MUSCLE]
    start = np.random.default_rng([seed, 1]).choice(np.flatnonzero(values >= max(np.median(values), threshold)))
    models = {MUSCLE: {**model, "sigmas": sigmas}}
    study = _study({}, {"at_least": threshold}, int(start), model=models, certificate="gp", trials=iterations)
    return study, solve(study, subject)


def fit_model(points: Floats, readings: Floats) -> dict[str, Any]:
    """A study's `model` entry, by marginal likelihood: SE with one lengthscale, plus noise.

    The SD is no less than the readings' own, so that the prior alone cannot certify.
    """
    kernel = ConstantKernel(0.1, (1e-4, 4)) * RBF(1.0, (0.1, 30)) + WhiteKernel(0.01, (1e-5, 1))
    # scikit-learn warns when a lengthscale ends at its bound, which is a valid result here.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = GaussianProcessRegressor(kernel).fit(points, readings - readings.mean()).kernel_
    return {
        "lengthscales": {"electrode": float(fitted.k1.k2.length_scale)},
        "mean": float(readings.mean()),
        "sd": float(max(fitted.k1.k1.constant_value, readings.var())) ** 0.5,
        "noise": float(fitted.k2.noise_level) ** 0.5,
    }


def _samples_figure(results: Sequence[tuple[Study, Problem]]) -> style.Figure:
    """Every sample of one subject: the one in whom SafeOpt certified the median number of pairs."""
    study, problem = sorted(results, key=lambda each: each[1].traces[SAFEOPT].certified[-1])[len(results) // 2]
    threshold = study.constraints[0].limit
    with style.figure(8.4, 2.6) as figure:
        row = figure.subplots(1, 3, sharex=True, sharey=True)
        for axes, name in zip(row, STRATEGIES, strict=True):
            values = problem.traces[name].values
            trials, within = np.arange(1, len(values) + 1), values >= threshold
            axes.plot(trials[within], values[within], ".", ms=3, color=COLOURS[name])
            axes.plot(trials[~within], values[~within], "x", ms=4, color=style.INK, label="Unsafe sample")
            axes.axhline(threshold, color=style.INK, lw=0.8, ls="--", label="Threshold")
            axes.axhline(problem.optimum, color=style.GREY, lw=0.8, ls=":", label="Best pair", zorder=0)
            axes.set(title=name, xlabel="Iteration")
        row[0].set_ylabel("True activity sampled")
        figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
