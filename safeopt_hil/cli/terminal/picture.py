"""A run at one moment, as plain values that another thread can draw."""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

from safeopt_hil.domain.study import Study
from safeopt_hil.engine.history import Row
from safeopt_hil.runs.state import RunState
from safeopt_hil.safety.witness import Witness

PACE_TRIALS = 20


@dataclass(frozen=True)
class Picture:
    """Settings are given by number.

    Attributes:
        upcoming: The setting that fires next, and `witnesses` why it may.
        latest: The last trial that has a result.
        best: The recommended setting, with the objective's posterior mean and lower bound there.
        ceilings: For each electrode, the position of its highest certified amplitude, or −1 if it has none.
        session_s: The time since the first train.
        pace_s: The usual time from one trial to the next, once that is known.
    """

    study: Study
    backend: str
    delivered: int
    budget: int
    refused: int
    upcoming: int | None
    witnesses: tuple[Witness, ...]
    latest: Row | None
    best: tuple[int, float, float] | None
    certified: int
    ceilings: NDArray[np.intp]
    charge_pc: int
    session_s: float
    pace_s: float | None

    def time_left(self, since_s: float = 0.0) -> str:
        """In words, `since_s` after the picture was taken: until the last trial or the duration limit."""
        left_s = math.inf if self.pace_s is None else self.pace_s * (self.budget - self.delivered)
        limit_s = self.study.limits and self.study.limits.duration_s
        if limit_s and (allowed_s := limit_s - self.session_s - (since_s if self.delivered else 0)) < left_s:
            return f"{_duration(max(allowed_s, 0))} left of the {_duration(limit_s)} allowed"
        return (
            "" if left_s == math.inf else f"about {_duration(left_s)}{' of bench time' * (self.backend == 'sim')} left"
        )


def take_picture(state: RunState, upcoming: int | None) -> Picture:
    study, search = state.study, state.search
    certified = search.safe_set.certified
    estimate = None
    if state.rows and (best := search.best()) is not None:
        belief = search.beliefs[study.objective.name]
        estimate = best, float(belief.gp.mean[best]), float(belief.lower[best])
    gaps = [later.intent.t - row.intent.t for row, later in pairwise(state.rows[-PACE_TRIALS:])]
    return Picture(
        study=study,
        backend=state.header.backend,
        delivered=len(state.rows),
        budget=state.budget,
        refused=len(state.refusals),
        upcoming=upcoming,
        witnesses=() if upcoming is None else state.witnesses(upcoming) or (),
        latest=next((row for row in reversed(state.rows) if row.result is not None), None),
        best=estimate,
        certified=int(np.count_nonzero(certified)),
        ceilings=ceilings(study, certified),
        charge_pc=state.usage.charge_pc,
        session_s=state.usage.session_s(state.last.t),
        pace_s=median(gaps) if gaps else None,
    )


def ceilings(study: Study, certified: NDArray[np.bool_]) -> NDArray[np.intp]:
    """(electrodes,): the position of the highest amplitude in any certified setting; −1 where there is none."""
    space = study.space
    members = np.flatnonzero(certified)
    sites = space.positions_on("electrode", members) if "electrode" in space.names else np.zeros_like(members)
    highest = np.full(len(space.electrodes), -1, dtype=np.intp)
    np.maximum.at(highest, sites, space.positions_on("amplitude", members))
    return highest


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
