"""What is rehearsed, and the runs of one such case taken together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.analysis.baselines import automatic_ramp, careful_ramp, coarse_ramp, gp_certificate
from safeopt_hil.analysis.results import Average
from safeopt_hil.analysis.simulation import Curve, Method, Responder
from safeopt_hil.domain.formatting import count, duration
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.optimizer import Optimizer
from safeopt_simulators.blind import BlindSensor
from safeopt_simulators.spinal import SpinalCord

OURS, RAMP, AUTOMATIC, GP = "this study", "careful ramp", "automatic ramp", "GP at 2 sigmas"
METHODS: dict[str, Method] = {
    OURS: Optimizer,
    RAMP: careful_ramp,
    "10% ramp": coarse_ramp,
    AUTOMATIC: automatic_ramp,
    GP: gp_certificate,
}
DECLARED = "as declared"
CORRELATION, JUMP, USUAL_DRIFT = 0.8, 0.2, 0.2
"""Of the wrong cases. The last serves a study that declares no drift."""


class Wrong(NamedTuple):
    """A harder subject, made from its seed and the same method's run as declared; and what a lab can do about it."""

    subject: Callable[[int, Curve], Responder]
    remedy: str


def wrong_cases(study: Study) -> dict[str, Wrong]:
    """What comes suddenly comes halfway through the run. A study with no limits has no clock, so nothing moves."""

    def cord(**options: Any) -> Callable[[int, Curve], Responder]:
        return lambda seed, usual: SpinalCord(study, seed, **options)

    cases = {
        "twice as steep": Wrong(cord(steepness=2.0), "Declare slopes with room to spare; `fit` gives them."),
        "twice the noise": Wrong(cord(noise=2.0), "Measure the noise in a pilot, and round it up."),
        "correlated noise": Wrong(cord(correlation=CORRELATION), "Do not lower noise.correlation without data."),
        "all-or-none": Wrong(cord(all_or_none=True), "Only shape: any allows for such responses."),
        "all-or-none, human": Wrong(cord(all_or_none="human"), "That needs shape: any and a larger relative noise."),
    }
    if sensed := [each for each in study.constraints if each.sign > 0 and each.signal not in study.rated]:
        cases["blind sensor"] = Wrong(
            lambda seed, usual: BlindSensor(SpinalCord(study, seed), sensed[0], "off", len(usual.delivered) // 2),
            f"Give {sensed[0].signal} an alive signal, which shows in every trial that its sensor sees.",
        )
    if study.limits is None:
        return cases
    for drift in (declared := study.drift or USUAL_DRIFT, min(2 * declared, (1 + declared) / 2)):
        cases[f"drift of {drift:.0%} an hour"] = Wrong(cord(drift=drift), "Declare a faster drift.")
    cases[f"jump of {JUMP:.0%}"] = Wrong(
        lambda seed, usual: SpinalCord(study, seed, jump=(JUMP, usual.times.max(initial=0) / 2)),
        "No reading foretells a jump. Keep the posture and the leads still, and leave room below harm.",
    )
    return cases


def prize(study: Study) -> str:
    """What a share is a share of."""
    return "the thresholds" if study.objective.thresholds else "the safe optimum"


def format_time(study: Study, time: float) -> str:
    """A study with no limits has no clock, and its times count trials."""
    return duration(time) if study.limits else count(round(time), "trial")


@dataclass(frozen=True)
class Group:
    """The runs of one method in one case, one for each subject."""

    curves: tuple[Curve, ...]

    def __len__(self) -> int:
        return len(self.curves)

    @property
    def crossed(self) -> int:
        """The runs with a pulse beyond a limit."""
        return sum(curve.crossed for curve in self.curves)

    @property
    def pulses_beyond(self) -> int:
        return sum(int(curve.beyond.sum()) for curve in self.curves)

    @property
    def halted(self) -> int:
        return sum(curve.ended == "halted" for curve in self.curves)

    @property
    def stalled(self) -> int:
        """The runs that had nothing left to propose, or spent all their trials at the seeds."""
        return sum(
            curve.ended == "stalled" or (curve.ended == "budget" and not curve.left_seeds) for curve in self.curves
        )

    def shares(self, times: Floats | None = None) -> Floats:
        """Of the safe optimum: (subjects,) at the end, or (subjects, times). NaN where nothing is worth finding."""
        if times is None:
            return np.array([curve.safe_share[-1] for curve in self.curves])
        return np.array([[curve.share_at(time) for time in times] for curve in self.curves])

    def share(self, times: Floats | None = None) -> Average | None:
        """The mean of `shares`; None if no subject has anything worth finding."""
        worth = ~np.isnan(self.shares())
        return Average.of(self.shares(times)[worth]) if worth.any() else None


Groups = Mapping[str, Mapping[str, Group]]
"""By case, then by method."""
