"""A run at one moment, as plain values that another thread can draw."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from safeopt_hil.analysis.explain import is_timed
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.engine import Engine
from safeopt_hil.engine.history import Row
from safeopt_hil.engine.verdict import Verdict, verdict
from safeopt_hil.runs import result
from safeopt_hil.safety.witness import Witness

PACE_TRIALS = 200
"""The latest trials, by which the pace is judged. They are enough to hold both short rests and whole ones."""


@dataclass(frozen=True)
class Picture:
    """Settings are given by number.

    Attributes:
        upcoming: The setting that fires next, and `witnesses` why it may.
        latest: The last trial that has a result.
        verdict: The run's, if it ended now.
        estimate: What the models make of the verdict's setting, in words, if it has one.
        ceilings: For each electrode, the position of its highest certified amplitude, or −1 if it has none.
            What the operator has ruled out does not count.
        lowered: The electrodes on which the operator has set a ceiling.
        session_s: The time since the first train.
        pace_s: The mean time from one trial to the next, once that is known.
    """

    study: Study
    backend: str
    delivered: int
    budget: int
    refused: int
    upcoming: int | None
    witnesses: tuple[Witness, ...]
    latest: Row | None
    verdict: Verdict
    estimate: str
    certified: int
    ceilings: NDArray[np.intp]
    lowered: frozenset[str]
    charge_pc: int
    session_s: float
    pace_s: float | None

    @property
    def trials(self) -> str:
        """In words. A run that only its duration can end has no number of trials to count towards."""
        timed = is_timed(replace(self.study, trials=self.budget))
        return f"{self.delivered}" if timed else f"{self.delivered} of {self.budget}"

    @property
    def standing(self) -> str:
        """The verdict so far, in words, if there is no best setting."""
        kind, why, objective = self.verdict.kind, self.verdict.why, self.study.objective
        if kind == "in_doubt":
            return f"in doubt. {why}"
        if objective.thresholds:
            return why.partition(". ")[0].rstrip(".") if kind == "found" else "no threshold yet"
        return "no setting is known to meet the conditions yet" if objective.provided else "no clear response yet"

    def time_left(self, since_s: float = 0.0) -> str:
        """In words, `since_s` after the picture was taken: until the last trial or the duration limit."""
        left_s = math.inf if self.pace_s is None else self.pace_s * (self.budget - self.delivered)
        limit_s = self.study.limits and self.study.limits.duration_s
        if limit_s and (allowed_s := limit_s - self.session_s - (since_s if self.delivered else 0)) < left_s:
            return f"{_duration(max(allowed_s, 0))} left of the {_duration(limit_s)} allowed"
        return (
            "" if left_s == math.inf else f"about {_duration(left_s)}{' of bench time' * (self.backend == 'sim')} left"
        )


def take_picture(state: Engine, upcoming: int | None) -> Picture:
    study, search = state.study, state.search
    certified = search.safe_set.certified
    found = verdict(state)
    return Picture(
        study=study,
        backend=state.header.backend,
        delivered=len(state.rows),
        budget=state.budget,
        refused=len(state.refusals),
        upcoming=upcoming,
        witnesses=() if upcoming is None else state.witnesses(upcoming) or (),
        latest=next((row for row in reversed(state.rows) if row.result is not None), None),
        verdict=found,
        estimate="" if found.best is None else result.in_words(study, result.estimates(state, found.best)),
        certified=int(np.count_nonzero(certified)),
        ceilings=ceilings(study, certified & search.safe_set.wanted),
        lowered=frozenset(state.supervisor.orders.ceilings),
        charge_pc=state.usage.charge_pc,
        session_s=state.usage.session_s(state.last.t),
        pace_s=_pace(state),
    )


def _pace(state: Engine) -> float | None:
    """A pause, or the gap before a resume, counts as no more than two whole rests."""
    gaps = np.diff([row.intent.t for row in state.rows[-PACE_TRIALS:]])
    return float(np.minimum(gaps, 2 * max(state.pace.trial_s, float(np.median(gaps)))).mean()) if len(gaps) else None


def progress(study: Study, trials: int, budget: int, session_s: float) -> float:
    """The share of the run that has gone: of its trials or of its duration, whichever is more."""
    duration_s = study.limits and study.limits.duration_s
    return max(trials / max(budget, 1), session_s / duration_s if duration_s else 0.0)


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
