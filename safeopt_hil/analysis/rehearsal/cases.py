"""What is rehearsed, and the runs of one such case taken together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from safeopt_hil.analysis.baselines import careful_ramp, coarse_ramp, gp_certificate
from safeopt_hil.analysis.results import Average
from safeopt_hil.analysis.simulation import Curve, Method
from safeopt_hil.domain.space import Floats
from safeopt_hil.runs.optimizer import Optimizer

Optimum = Literal["safe", "reachable"]
OURS, RAMP, GP = "this study", "careful ramp", "GP at 2 sigmas"
METHODS: dict[str, Method] = {OURS: Optimizer, RAMP: careful_ramp, "10% ramp": coarse_ramp, GP: gp_certificate}
DECLARED = "as declared"


class Wrong(NamedTuple):
    """A broken assumption: the options of `SpinalCord` that break it, and what a lab can do about it."""

    options: Mapping[str, Any]
    remedy: str


WRONG = {
    "twice as steep": Wrong({"steepness": 2.0}, "Declare slopes with room to spare; `fit` gives them from a pilot."),
    "twice the noise": Wrong({"noise": 2.0}, "Measure the noise in a pilot, and round it up."),
    "all-or-none": Wrong({"all_or_none": True}, "Only shape: any allows for such responses."),
    "all-or-none, human": Wrong(
        {"all_or_none": "human"}, "Such responses need shape: any and a larger relative noise."
    ),
    "thresholds fall 10%": Wrong({"drift": 0.1}, "Keep sessions and valid_for short, and leave room below the limit."),
}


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

    def shares(self, optimum: Optimum = "safe") -> Floats:
        """(subjects, trials), without the subjects for whom that optimum is not worth finding."""
        rows = np.array([curve.safe_share if optimum == "safe" else curve.reachable_share for curve in self.curves])
        return np.asarray(rows[~np.isnan(rows[:, 0])])

    def share(self, optimum: Optimum = "safe") -> Average | None:
        """The mean share after each trial; None if no subject has anything worth finding."""
        return Average.of(rows) if len(rows := self.shares(optimum)) else None


Groups = Mapping[str, Mapping[str, Group]]
"""By case, then by method."""
