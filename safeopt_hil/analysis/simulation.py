"""One simulated subject under one method, judged against the truth."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from safeopt_devices.clock import VirtualClock
from safeopt_hil.domain.errors import Halted
from safeopt_hil.domain.space import Floats, Indices, Mask, Setting
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.optimizer import Optimizer
from safeopt_hil.safety.limits import REST_MARGIN_S, Usage, require_totals
from safeopt_hil.safety.refusal import Refused
from safeopt_simulators.reachable import reachable, safe

WORTH = 0.05
"""An optimum that gains less than this share of the objective's scale is not worth finding."""
TIME_STEPS = 30
"""A subject that changes with time does so in this many steps, each of which costs its truth over the whole grid."""


class Responder(Protocol):
    """A `Subject`, or anything like one. Both methods are also given a time in seconds, if `simulate` has `hours`."""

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
    """A subject's best true values of the objective.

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
        values, within = study.objective.value(truth), safe(study, truth)
        zero = min(float(values[study.seeds].min()), 0.0)
        scale = study.objective.scale or float(np.abs(values[study.space.allowed]).max())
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
        values: (study.trials,). The true objective at the setting recommended after each trial; −∞ if there is none.
            A run that ends early keeps its last recommendation.
        delivered: The number of each trial's setting.
        excess: (trials delivered, constraints). How far each true mean lay past its limit; negative inside it.
        ended: "budget", "converged", "stalled" or "halted"; "finished" for a baseline that ran out of things to try.
        halt: The reason for a halt.
        left_seeds: Whether anything but a seed was delivered.
        recommends_beyond: Whether the last recommendation is past a limit.
    """

    optima: Optima
    values: Floats
    delivered: Indices
    excess: Floats
    ended: str
    halt: str | None
    left_seeds: bool
    recommends_beyond: bool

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
    hours: float = 0.0,
    optima: Optima | None = None,
) -> Curve:
    """Run `method(study, seed)` on a subject for the study's trials, within its total charge and its duration.

    Args:
        hours: The subject's time that passes over the planned trials, for one that drifts.
        optima: This subject's, if they are already known.
    """
    space, tuner = study.space, method(study, seed)
    session = _Session(study, tuner)
    truth = subject.truth()
    optima = optima or Optima.of(study, truth)
    objective = study.objective.value(truth)
    values = np.full(study.trials, -np.inf)
    delivered: list[int] = []
    excess = np.empty((study.trials, len(study.constraints)))
    ended, halt, best = "budget", None, None
    when: tuple[float, ...] = ()
    for t in range(study.trials):
        if hours and when != (now := (3600 * hours * (t * TIME_STEPS // study.trials) / (TIME_STEPS - 1),)):
            when, truth = now, subject.truth(*now)
            objective = study.objective.value(truth)
        if (setting := session.ask()) is None:
            ended = getattr(tuner, "ended", None) or "finished"
            break
        if not session.delivers(index := space.index(setting)):
            break
        delivered.append(index)
        excess[t] = [each.excess(truth[each.signal][index]) for each in study.constraints]
        try:
            session.tell(setting, subject.sample(setting, *when))
        except Halted as error:
            ended, halt = "halted", str(error)
        best = None if (recommended := tuner.best()) is None else space.index(recommended)
        values[t:] = -np.inf if best is None else objective[best]
        if halt:
            break
    indices = np.array(delivered, dtype=np.intp)
    left_seeds = not np.isin(indices, study.seeds).all()
    recommends_beyond = best is not None and not safe(study, truth)[best]
    return Curve(optima, values, indices, excess[: len(indices)], ended, halt, left_seeds, recommends_beyond)


class _Session:
    """The bench of `run --device sim`: each train follows the last as soon as the rest allows, on a virtual clock."""

    def __init__(self, study: Study, tuner: Tuner) -> None:
        self._study, self._tuner = study, tuner
        self._measures = study.stimulator is None or study.stimulator.capabilities().measures_current
        self._clock = VirtualClock()
        self._usage = Usage()
        self._current_ua: float | None = None
        if isinstance(tuner, Optimizer):
            tuner.use_clock(self._clock)

    def ask(self) -> Setting | None:
        if self._study.limits is not None:
            self._clock.sleep(self._study.limits.rest_s + REST_MARGIN_S)
        return self._tuner.ask()

    def delivers(self, index: int) -> bool:
        """False if the train would pass the total charge or the duration, of which a baseline knows nothing."""
        if (limits := self._study.limits) is None:
            return True
        train = train_for(self._study, index)
        try:
            require_totals(limits, train, self._usage, self._clock.now())
        except Refused:
            return False
        self._usage = self._usage.after(train, self._clock.now())
        self._clock.sleep(train.duration_us / 1e6)
        self._current_ua = train.amplitude_ua if self._measures else None
        return True

    def tell(self, setting: Setting, readings: Mapping[str, float]) -> None:
        if isinstance(self._tuner, Optimizer):
            self._tuner.tell(setting, readings, self._current_ua)
        else:
            self._tuner.tell(setting, readings)
