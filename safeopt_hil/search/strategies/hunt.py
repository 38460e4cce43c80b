"""The search for thresholds: which chain gets the bench's time. docs/thresholds.md, "The search"."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import RestLevel
from safeopt_hil.model.thresholds import RUN, rest_from
from safeopt_hil.search.strategies.chain_hunt import ChainHunt
from safeopt_hil.search.strategies.climb import preference
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.view import View


class ThresholdHunt:
    """Finishes one chain before it begins the next, and gives every electrode one before any gets a second."""

    def __init__(self) -> None:
        self._course: _Course | None = None

    def propose(self, view: View) -> int | None:
        if self._course is None or not self._course.follows(view):
            self._course = _Course(view)
            self._course.follows(view)
        return self._course.propose(view)


class _Course:
    """The hunts since the subject last moved, by the number of their chain."""

    def __init__(self, view: View) -> None:
        space, k = view.space, view.space.names.index("amplitude")
        self._chains = replace(view.chains, axis=k, length=space.shape[k], stride=space.strides[k])
        self._history, self._moved_s = RampHistory(view), view.room.moved_s
        self._order = (-preference(view, k)).argsort(kind="stable")
        self._hunts: dict[int, ChainHunt] = {}
        self._finished: set[int] = set()
        self._current: int | None = None
        self._room = view.room.whole
        self._first: list[Observation] = []

    def follows(self, view: View) -> bool:
        """Take in the view's new trials. False if its history does not carry on from those taken in."""
        new = self._history.update(view) if view.room.moved_s == self._moved_s else None
        for trial in new or ():
            if trial.number and trial.time_s >= self._moved_s:  # an earlier day's thresholds are not today's
                self._hunt(view, self._chains.number(trial.index)).see(trial)
                self._first += [trial] * (len(self._first) < RUN)
        return new is not None

    def propose(self, view: View) -> int | None:
        for chain in self._in_turn(view):
            self._current = chain
            if (
                index := self._hunt(view, chain).propose(view, self._rests(view), self._is_short_of_time(view))
            ) is not None:
                return index
            self._finished.add(chain)
        self._current = None
        # A person who has just placed an electrode is owed a block of trials there. Its lowest setting evokes least.
        return int(view.available.argmax()) if view.confined else None

    def _in_turn(self, view: View) -> Iterator[int]:
        if self._current is not None:
            yield self._current
        chains = self._chains
        is_open = view.available.reshape(-1, chains.length, chains.stride).any(axis=1).ravel()
        is_open[list(self._finished)] = False
        waiting = self._order[is_open[self._order]]
        while len(waiting):
            electrodes = self._electrodes(view, waiting)
            had = Counter(self._electrodes(view, np.array(list(self._hunts), dtype=int)).tolist())
            turns = np.array([had[n] for n in range(len(view.space.electrodes))], dtype=float)
            if view.placed is not None:  # moving it by hand is slow, and it never goes back just where it was
                turns[view.space.electrodes.index(view.placed)] = -1
            k = int(turns[electrodes].argmin())
            yield int(waiting[k])
            waiting = np.delete(waiting, k)

    def _electrodes(self, view: View, chains: np.ndarray) -> np.ndarray:
        if "electrode" not in view.space.names:
            return np.zeros_like(chains)
        return view.space.positions_on("electrode", self._chains.index(chains, 0))

    def _is_short_of_time(self, view: View) -> bool:
        """Whether, at the cost of the chains so far, some electrode would go without its turn."""
        begun = set(self._electrodes(view, np.array(list(self._hunts))).tolist())
        cost = (self._room - view.room.whole) / (len(self._finished) + 1)
        return cost * (len(view.space.electrodes) - len(begun)) > view.room.whole

    def _rests(self, view: View) -> dict[str, RestLevel]:
        """As measured, or else as the course's first trials read."""
        measured = {signal: at for signal, at in view.study.at_rest.items() if at.readings}
        return {
            signal: measured.get(signal)
            or rest_from([each.readings[signal] for each in self._first if signal in each.readings])
            for signal in view.study.signals
        }

    def _hunt(self, view: View, chain: int) -> ChainHunt:
        if chain not in self._hunts:
            self._hunts[chain] = ChainHunt(view, self._chains, chain)
        return self._hunts[chain]
