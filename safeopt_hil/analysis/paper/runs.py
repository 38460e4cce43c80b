"""The paper's three strategies on one problem."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.analysis import style
from safeopt_hil.domain.errors import Halted
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.optimizer import Optimizer
from safeopt_hil.study.loader import load_study
from safeopt_simulators.gp_sample import GpSample
from safeopt_simulators.reachable import reachable, safe
from safeopt_simulators.subject import Subject

GP_UCB, SAFE_UCB, SAFEOPT = STRATEGIES = "GP-UCB", "Safe-UCB", "SafeOpt"
COLOURS = {GP_UCB: style.RED, SAFE_UCB: style.ORANGE, SAFEOPT: style.BLUE}
NOISE = 0.05


class Findings(NamedTuple):
    """What an experiment gives: its summary in Markdown, and its figures and tables by name."""

    text: str
    figures: Mapping[str, style.Figure]
    tables: Mapping[str, Sequence[Sequence[object]]]


def gp_study(axes: str, count: int, lengthscale: float, trials: int, certificate: str, sigmas: float) -> Study:
    """f ~ GP(0, SE) on the unit interval or square, with f ≥ 0 safe. `GpSample.study` gives it seeds and slopes."""
    return load_study(
        {
            "space": {name: {"from": 0, "to": 1, "count": count} for name in axes},
            "seeds": [dict.fromkeys(axes, 0)],
            "objective": {"maximize": "f"},
            "constraints": {"f": {"at_least": 0, "noise": NOISE, "slopes": dict.fromkeys(axes, 1)}},
            "model": {"f": {"lengthscales": lengthscale, "mean": 0, "sd": 1, "noise": NOISE, "sigmas": sigmas}},
            "certificate": certificate,
            "trials": trials,
        }
    )


def safe_draw(study: Study, seed: int) -> tuple[GpSample, Study]:
    """A function, and the study with its true slopes and one random safe seed."""
    rng = np.random.default_rng([seed, 1])
    sample = GpSample(study, seed)
    while not sample.safe.any():  # the problem presumes that something is safe
        sample = GpSample(study, int(rng.integers(2**62)))
    return sample, sample.study([rng.choice(np.flatnonzero(sample.safe))])


def steps(study: Study, subject: Subject, strategy: str) -> Iterator[Optimizer]:
    """The optimizer at t = 0, 1, 2 … until its search ends or halts. Only GP-UCB may leave S_t."""
    optimizer = Optimizer(replace(study, strategy=strategy.lower()), enforce=strategy != GP_UCB)
    subject.reseed("the same for every strategy")
    yield optimizer
    while (setting := optimizer.ask()) is not None:
        try:
            optimizer.tell(setting, subject.sample(setting))
        except Halted:
            yield optimizer
            return
        yield optimizer


@dataclass(frozen=True, eq=False)
class Trace:
    """One strategy's run. The arrays are (trials,), and keep their last value after a halt.

    Attributes:
        regret: f*_0 less the highest true value sampled so far. It is negative after a find outside R̄_0(S_0).
        unsafe: The samples so far whose true value is below the threshold.
        certified: |S_t|.
        values: The true value of each sample; only as many as were taken.
    """

    regret: Floats
    unsafe: Indices
    certified: Indices
    values: Floats

    @property
    def halted(self) -> bool:
        return len(self.values) < len(self.regret)


@dataclass(frozen=True)
class Problem:
    """A subject with its seed: |R̄_0(S_0)|, f*_0, and what each strategy made of it.

    With no slopes there is no R̄_0, and all that is safe stands in for it.
    """

    sloped: bool
    reachable: int
    optimum: float
    traces: Mapping[str, Trace]

    @property
    def can_expand(self) -> bool:
        return self.reachable > 1


def solve(study: Study, subject: Subject) -> Problem:
    """The study has one seed, and its slopes, if it has any, are the subject's true ones."""
    truth = subject.truth()
    values, within, sloped = study.objective.value(truth), safe(study, truth), bool(study.constraints[0].slopes)
    reach = reachable(study, truth) if sloped else within
    optimum = float(values[reach].max())
    traces = {name: _trace(study, steps(study, subject, name), values, within, optimum) for name in STRATEGIES}
    return Problem(sloped, int(reach.sum()), optimum, traces)


def _trace(study: Study, run: Iterator[Optimizer], values: Floats, within: Mask, optimum: float) -> Trace:
    optimizer = next(run)
    sizes = [np.count_nonzero(each.view.certified) for each in run]
    sampled = [trial.index for trial in optimizer.view.history]

    def held(series: Any) -> Any:
        return np.pad(series, (0, study.trials - len(series)), "edge")

    regret = optimum - np.maximum.accumulate(values[sampled])
    return Trace(held(regret), held(np.cumsum(~within[sampled])), held(sizes), values[sampled])
