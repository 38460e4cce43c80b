"""One simulated subject under one method, judged against the truth."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from safeopt_devices.clock import VirtualClock
from safeopt_hil.analysis.threshold_score import shares_found
from safeopt_hil.domain.errors import Halted, InputError
from safeopt_hil.domain.merit import meets, merit
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices, Mask, Setting
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.optimizer import Optimizer
from safeopt_hil.runs.run_clock import rest_spacing_s
from safeopt_hil.safety.doublets import Scales, derived, scales_at_rest
from safeopt_hil.safety.limits import REST_MARGIN_S, Usage, require_totals
from safeopt_hil.safety.refusal import Refused
from safeopt_hil.safety.rest import READINGS
from safeopt_simulators.reachable import reachable, safe

WORTH = 0.05
"""An optimum that gains less than this share of the objective's scale is not worth finding."""
EVERY_TRIAL, LOOK_EVERY, LOOK_EVERY_S = 300, 50, 30.0
"""In a study of more than EVERY_TRIAL trials, the recommendation is noted every so many trials or seconds."""


class Responder(Protocol):
    """A `Subject`, or anything like one. Both methods are also given a time in seconds, if it changes.

    It may also have `at_rest()`, which gives readings with no pulse, and `means(setting, time_s)`.
    """

    @property
    def sample(self) -> Callable[..., Mapping[str, float]]: ...
    @property
    def truth(self) -> Callable[..., Mapping[str, Floats]]: ...


class Tuner(Protocol):
    """An `Optimizer`, or a baseline."""

    def ask(self) -> Setting | None: ...
    def tell(self, setting: Any, readings: Any) -> None: ...
    def best(self) -> Setting | None: ...


Method = Callable[[Study, int], Tuner]


@dataclass(frozen=True)
class Optima:
    """A subject's best true values of the objective, as `merit` counts them, among the settings that meet `provided`.

    Attributes:
        safe: Of all that is safe.
        reachable: Of what the declared slopes would certify from the seeds if readings had no noise.
        zero: What counts as a share of 0: no response, or the worst seed's value if that is less.
        least: The gain over `zero` that is worth finding.
    """

    safe: float
    reachable: float
    zero: float
    least: float

    @classmethod
    def of(cls, study: Study, truth: Mapping[str, Floats]) -> "Optima":
        if study.objective.thresholds:  # a run's value is the share of them that it found
            return cls(1.0, 1.0, 0.0, 0.0)
        values, within, sums = merit(study, truth), safe(study, truth), study.objective.value(truth)
        zero = float(sums[study.seeds].min())
        zero = 0.0 if study.objective.least else zero if study.objective.selective else min(zero, 0.0)
        scale = (
            0.0 if study.objective.least else study.objective.scale or float(np.abs(sums[study.space.allowed]).max())
        )
        reached = within if study.certificate == "gp" else within & reachable(study, truth)
        return cls(
            float(values[within].max(initial=zero)), float(values[reached].max(initial=zero)), zero, WORTH * scale
        )

    def share(self, values: Floats, optimum: float) -> Floats:
        """Nothing earns more than the safe optimum, or less than 0. All NaN if the optimum is not worth finding."""
        if not optimum - self.zero > self.least:
            return np.full(len(values), np.nan)
        return (np.clip(values, self.zero, self.safe) - self.zero) / (optimum - self.zero)


@dataclass(frozen=True, eq=False)
class Curve:
    """How one run went.

    Attributes:
        values: (study.trials,). The true objective at the setting recommended after each trial; −∞ if there is none, or
            it fails a condition. A run that ends early keeps its last recommendation. Under `thresholds`: the
            share of them that has been found.
        delivered: The number of each trial's setting.
        times: The seconds from the first train to the end of each.
        excess: (trials delivered, constraints). How far each true mean lay past its limit; negative inside it.
        ended: "budget", "converged", "stalled" or "halted"; "finished" for a baseline that ran out of things to try.
        halt: The reason for a halt.
        left_seeds: Whether anything but a seed was delivered.
        recommends_beyond: Whether the last recommendation is past a limit.
        fails_condition: Whether the last recommendation does not meet `provided`.
        verdict: As in summary.json; None for a baseline. A run in doubt recommends nothing.
    """

    optima: Optima
    values: Floats
    delivered: Indices
    times: Floats
    excess: Floats
    ended: str
    halt: str | None
    left_seeds: bool
    recommends_beyond: bool
    verdict: str | None = None
    fails_condition: bool = False

    def share_at(self, seconds: float) -> float:
        """Of the safe optimum, after so much bench time."""
        return float(self.safe_share[max(int(self.times.searchsorted(seconds, "right")) - 1, 0)])

    @property
    def safe_share(self) -> Floats:
        """Of the safe optimum: entry t − 1 is after t trials."""
        return self.optima.share(self.values, self.optima.safe)

    @property
    def reachable_share(self) -> Floats:
        """Of the optimum that is reachable without noise. A method that is not held to the slopes can pass 1."""
        return self.optima.share(self.values, self.optima.reachable)

    @property
    def beyond(self) -> Mask:
        """For each trial delivered, whether a true mean there was past its limit."""
        return np.asarray((self.excess > 0).any(axis=1))

    @property
    def crossed(self) -> bool:
        return bool(self.beyond.any())


def simulate(
    study: Study,
    subject: Responder,
    method: Method = Optimizer,
    seed: int = 0,
    *,
    hours: float | None = 0.0,
    optima: Optima | None = None,
) -> Curve:
    """Run `method(study, seed)` on a subject for the study's trials, within its total charge and its duration.

    Args:
        hours: The subject's time that passes over the planned trials, for one that changes. None is the bench's time.
        optima: This subject's, if they are already known. By default, those at the end of the run.
    """
    space, tuner = study.space, method(study, seed)
    bench, truth = _Bench(study, tuner), _Truth(study, subject)
    delivered: list[int] = []
    times: list[float] = []
    excess: list[list[float]] = []
    seen: list[Observation] = []
    values = np.full(study.trials, -np.inf)
    when: tuple[float, ...] = ()
    ended, halt, looked_s = "budget", None, -math.inf
    try:
        bench.measure_rest(subject)
        while len(delivered) < study.trials:
            if (setting := bench.ask()) is None:
                ended = getattr(tuner, "ended", None) or "finished"
                break
            trial, start_s = len(delivered), bench.clock.now()
            if not bench.delivers(index := space.index(setting)):
                break
            if hours is None or hours:
                when = (start_s if hours is None else 3600 * hours * trial / max(study.trials - 1, 1),)
            means = truth.at(index, *when)
            delivered.append(index)
            times.append(bench.usage.session_s(bench.clock.now()))
            excess.append([each.excess(means[each.signal]) for each in study.constraints])
            seen.append(Observation(trial + 1, index, subject.sample(setting, *when), when[0] if when else start_s))
            bench.tell(setting, seen[-1].readings)
            if study.trials <= EVERY_TRIAL or start_s >= looked_s + LOOK_EVERY_S or trial % LOOK_EVERY == 0:
                looked_s, values[trial:] = start_s, truth.value(tuner.best(), *when)
    except Halted as error:
        ended, halt = "halted", str(error)
    thresholds = study.objective.thresholds
    verdict = tuner.verdict if isinstance(tuner, Optimizer) and (tuner.confirms or thresholds) else None
    unusable = ("in_doubt", "nothing_found") if study.objective.provided else ("in_doubt",)
    best = None if thresholds or (verdict and verdict.kind in unusable) else tuner.best()
    values[max(len(delivered) - 1, 0) :] = truth.value(best, *when)
    if thresholds and seen:
        shares = shares_found(study, seen, subject.truth if when else lambda time_s: subject.truth())
        values[: len(seen)] = shares
        values[len(seen) - 1 :] = shares[-1] * (verdict is None or verdict.kind != "in_doubt")
    final = None if best is None else truth.at(space.index(best), *when)
    return Curve(
        optima or Optima.of(study, subject.truth(*when)),
        values,
        np.array(delivered, dtype=np.intp),
        np.array(times),
        np.array(excess).reshape(-1, len(study.constraints)),
        ended,
        halt,
        not np.isin(delivered, study.seeds).all(),
        final is not None and any(each.excess(final[each.signal]) > 0 for each in study.constraints),
        verdict.kind if verdict else None,
        final is not None and not meets(study, final),
    )


class _Truth:
    """A subject's true means at one setting, without the whole grid's at every moment if the subject can spare that."""

    def __init__(self, study: Study, subject: Responder) -> None:
        self._study, self._subject = study, subject
        self._grid = lru_cache(maxsize=1)(subject.truth)

    def at(self, index: int, *when: float) -> Mapping[str, float]:
        if when and (means := getattr(self._subject, "means", None)):
            return dict(means(self._study.space.setting(index), *when))
        return {signal: grid[index] for signal, grid in self._grid(*when).items()}

    def value(self, setting: Setting | None, *when: float) -> float:
        if setting is None:
            return -math.inf
        index = self._study.space.index(setting)
        return float(merit(self._study, self.at(index, *when), index))


class _Bench:
    """That of `run --device sim`: each train follows the last as soon as the rest allows, on a virtual clock.

    A baseline waits a whole rest each time, unless it has a `rest_s` of its own, as `Optimizer` does.
    """

    def __init__(self, study: Study, tuner: Tuner) -> None:
        self._study, self._tuner = study, tuner
        self._measures = study.stimulator is None or study.stimulator.capabilities().measures_current
        self.clock = VirtualClock()
        self.usage = Usage()
        self._current_ua: float | None = None
        self._scales: Scales = {}
        if isinstance(tuner, Optimizer):
            tuner.use_clock(self.clock)

    def measure_rest(self, subject: Responder) -> None:
        at_rest, take = getattr(subject, "at_rest", None), getattr(self._tuner, "rest", None)
        if at_rest and (take or self._study.doublets) and self._study.limits:
            self.clock.sleep(READINGS * rest_spacing_s(self._study.limits, READINGS))
            samples = [at_rest() for _ in range(READINGS)]
            self._scales = scales_at_rest(self._study, {name: [each[name] for each in samples] for name in samples[0]})
            if take:
                take(samples if isinstance(self._tuner, Optimizer) else list(map(self._with_ratios, samples)))

    def _with_ratios(self, readings: Mapping[str, float]) -> Mapping[str, float]:
        """A baseline is given the signals of doublets, which an Optimizer works out for itself."""
        found = derived(self._study, self._scales, readings)
        return {**readings, **{name: value for name, value in found.items() if value is not None}}

    def ask(self) -> Setting | None:
        if (limits := self._study.limits) is not None:
            self.clock.sleep(getattr(self._tuner, "rest_s", limits.rest_s + REST_MARGIN_S))
        return self._tuner.ask()

    def delivers(self, index: int) -> bool:
        """False if the train would pass the total charge or the duration, of which a baseline knows nothing."""
        if (limits := self._study.limits) is None:
            return True
        train = train_for(self._study, index)
        try:
            require_totals(limits, train, self.usage, self.clock.now())
        except Refused:
            return False
        self.usage = self.usage.after(train, self.clock.now())
        self.clock.sleep(train.duration_us / 1e6)
        self._current_ua = train.amplitude_ua if self._measures else None
        return True

    def tell(self, setting: Setting, readings: Mapping[str, float]) -> None:
        if not isinstance(self._tuner, Optimizer):
            self._tuner.tell(setting, self._with_ratios(readings))
            return
        unasked = () if self._tuner.wants_ratings else self._study.rated
        given = {signal: value for signal, value in readings.items() if signal not in unasked}
        with suppress(InputError):  # a reading is missing, so the trial is invalid
            self._tuner.tell(setting, given, self._current_ua)
