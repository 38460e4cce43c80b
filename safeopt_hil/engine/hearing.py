"""Whether the signals that a result needs to be quiet can still be heard: docs/objectives.md, "Dead sensors".

A dead sensor meets every `at_most` and makes every setting selective. The supervisor watches the constraints' sensors.
"""

import math
from statistics import stdev

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import RestLevel, Study
from safeopt_hil.safety.blindness import CLEAR_FLOORS, CLEAR_SHARE
from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.search.state import Search

FIRST_READINGS = 10
"""With no readings at rest, the run's first stand in for them."""
LARGE = 2.0
"""A response this many times the least that is heard can be counted on to be heard again."""
MOST_MISSES = 5
"""The trials in a row, where the signal had responded, after which its sensor is taken to be dead."""
RECENT = 3
"""A signal that was heard in so many last trials of a confirmation needs no check."""
MOST_CHECKS = 16
"""The most trials that go to climbing back to where a signal responded, and hearing it."""
FLAT = 20
"""So many equal readings, and never another, are not those of a live sensor."""


class Hearing:
    """One signal's sensor.

    Attributes:
        heard: The number of the latest trial in which it showed a response, or its stimulus artifact.
        known: The latest setting that evoked a large response, since the last lapse.
        misses: The trials at that setting, since it was last heard.
    """

    def __init__(self, signal: str, limit: float | None, artifact: str | None) -> None:
        self.signal, self._limit, self._artifact = signal, limit, artifact
        self.heard = self.misses = self._count = 0
        self.known: int | None = None
        self._first: list[float] = []
        self._before, self._largest, self._varied = math.nan, 0.0, False
        self._lost_artifact = False

    def see(self, seen: Observation, rest: RestLevel) -> None:
        reading, artifact = seen.readings[self.signal], seen.readings.get(self._artifact or "")
        is_new = reading != self._before
        self._varied |= is_new and self._count > 0
        self._before, self._count = reading, self._count + 1
        self._lost_artifact = artifact is not None and artifact <= 0
        if artifact is not None and artifact > 0:
            self.heard, self.misses = seen.number, 0
            return
        if not rest.readings:
            if len(self._first) < FIRST_READINGS:
                self._first.append(reading)
                return
            rest = RestLevel(math.fsum(self._first) / FIRST_READINGS, stdev(self._first))
        size = reading - rest.mean
        self._largest = max(self._largest, size)
        room = self._largest if self._limit is None else self._limit - rest.mean
        least = max(CLEAR_FLOORS * rest.sd, CLEAR_SHARE * room)
        if is_new and size > least:
            self.heard, self.misses = seen.number, 0
            self.known = seen.index if size > LARGE * least else self.known
        elif seen.index == self.known:
            self.misses += 1

    def forget(self) -> None:
        """The subject may have changed, and the way back to the known setting is no longer certified."""
        if self.misses < MOST_MISSES:
            self.known, self.misses = None, 0

    @property
    def problem(self) -> str | None:
        if self._lost_artifact:
            return f"{self.signal} no longer showed the stimulus artifact"
        if self._count >= FLAT and not self._varied:
            return f"{self.signal} read exactly the same in every trial"
        return f"{self.signal} did not respond where it had before" if self.misses >= MOST_MISSES else None


class SensorCheck:
    """Once a result is confirmed, each signal that has responded in the run must be heard again."""

    def __init__(self, supervisor: Supervisor, search: Search) -> None:
        self._supervisor, self._search = supervisor, search
        self._hearings = _hearings(supervisor.study)
        self._lapses = self._latest = 0
        self.reset()

    def reset(self) -> None:
        self._confirmed_at: int | None = None

    def begin(self, number: int) -> None:
        """This trial has confirmed a result."""
        self._confirmed_at = number

    def see(self, seen: Observation) -> None:
        lapses, self._latest = self._supervisor.observations.lapses, seen.number
        for each in self._hearings:
            if lapses != self._lapses:
                each.forget()
            each.see(seen, self._supervisor.quality.rest[each.signal])
        self._lapses = lapses

    @property
    def trials_needed(self) -> float:
        """About how many to keep: a few to hear each signal, and two for each level that drift has taken since."""
        stride = self._search.safe_set.chains.stride
        lost = [(known - top) // stride for _, known, top in self._unheard()]
        return min(sum(RECENT + 2 * levels for levels in lost), MOST_CHECKS)

    @property
    def due(self) -> int | None:
        """The setting to deliver now, if a check is under way."""
        if self._confirmed_at is None or self._latest >= self._confirmed_at + MOST_CHECKS or self.problem:
            return None
        return next((top for _, _, top in self._unheard()), None)

    @property
    def problem(self) -> str | None:
        """Why a sensor is taken to be dead."""
        return next(filter(None, (each.problem for each in self._hearings)), None)

    @property
    def unchecked(self) -> list[str]:
        """The signals that could have been heard again, and have not been."""
        return [each.signal for each, _, _ in self._unheard()]

    @property
    def unproven(self) -> list[str]:
        """The signals that were silent at the end, with no setting known to evoke them."""
        return [each.signal for each in self._silent() if each.signal not in self.unchecked]

    def _silent(self) -> list[Hearing]:
        until = self._latest if self._confirmed_at is None else self._confirmed_at
        return [each for each in self._hearings if each.heard <= max(until - RECENT, 0)]

    def _unheard(self) -> list[tuple[Hearing, int, int]]:
        """Each silent signal whose known setting can be climbed to, that setting, and the highest certified so far."""
        found, chains = [], self._search.safe_set.chains
        for each in self._silent():
            view, known = self._search.view, each.known
            if known is not None and view.wanted[known] and (view.placed is None or view.is_placed(known)):
                below = view.available[chains.foot(known) : known + 1 : chains.stride].nonzero()[0]
                found += [(each, known, chains.foot(known) + chains.stride * level) for level in below[-1:].tolist()]
        return found


def _hearings(study: Study) -> list[Hearing]:
    """For each signal that the objective wants quiet, unless it is a rating or has a constraint's upper limit."""
    limits = {each.signal: each.limit for each in study.objective.provided if each.sign > 0}
    watched = study.rated | {each.signal for each in study.constraints if each.sign > 0}
    return [
        Hearing(name, limits.get(name), study.artifacts.get(name))
        for name in study.objective.quiet
        if name not in watched
    ]
