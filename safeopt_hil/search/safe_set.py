"""The owner of S_t."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.space import Indices, Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.safety.certificate import PlainCertifier
from safeopt_hil.safety.gp_certificate import BoundedSet
from safeopt_hil.safety.observations import MARGIN, Entry
from safeopt_hil.safety.witness import Witness
from safeopt_hil.search.measured_set import MeasuredSet


class _Earlier(NamedTuple):
    """S_t as it was before a lapse or a recheck. It is forgotten if its readings are voided or an assumption fails."""

    certified: Mask
    last_trial: int
    failures: int


class Certifier(PlainCertifier):
    """Adds the whole of S_t, as an array. A setting has witnesses only if the array and the plain check agree."""

    _set: MeasuredSet | BoundedSet
    _certified: Mask | None
    _open: Mask
    _fresh: list[Mask]

    def __init__(self, study: Study) -> None:
        self._earlier: list[_Earlier] = []
        super().__init__(study)

    @property
    def certified(self) -> Mask:
        """S_t, as a snapshot that cannot be written."""
        self._catch_up()
        if self._certified is None:
            members = self._set.members & self._open
            if self._fresh:
                members &= np.logical_and.reduce(self._fresh)
            self._certified = frozen(members)
        return self._certified

    @property
    def reached(self) -> Mask:
        """S_t, and what left it only through a lapse or a recheck: where a recommendation may come from."""
        reached = self.certified
        for earlier in self._earlier:
            if earlier.failures == self.ledger.failures:
                reached = reached | earlier.certified
        return reached

    @property
    def beliefs(self) -> Beliefs | None:
        """The GPs of the readings that certify, if the certificate trusts any."""
        self._catch_up()
        return self.bounded.beliefs if self.bounded else None

    @property
    def unbarred(self) -> Mask:
        """The settings within the hard limits that no halt has barred."""
        self._catch_up()
        return frozen(self._open)

    def passed(self, k: int) -> Mask:
        """The settings that constraint k alone would admit."""
        self._catch_up()
        return frozen(self._set.passed[k] & self._fresh[k] if self._fresh else self._set.passed[k])

    def no_milder(self, index: int) -> Indices:
        """This setting, those above it in its chain, and those that could be turned down to it."""
        chains = self.ledger.chains
        above = np.arange(index, chains.members(index).stop, chains.stride)
        return np.concatenate([above, *(slopes.within(index, MARGIN, inward=True)[0] for slopes in self.ledger.slopes)])

    def wealth(self, k: int, index: int) -> float:
        """Under `measured`: ln of the wealth for constraint k, which passes at 0."""
        self._catch_up()
        assert isinstance(self._set, MeasuredSet)
        return float(self._set.log_wealth[k][index])

    def holds(self, index: int) -> bool:
        return bool(self.certified[index])

    def witnesses(self, index: int) -> tuple[Witness, ...] | None:
        return super().witnesses(index) if self.holds(index) else None

    def void(self, numbers: Collection[int]) -> None:
        self._earlier = [kept for kept in self._earlier if all(kept.last_trial < each for each in numbers)]
        super().void(numbers)

    def lapse(self, electrode: str | None = None) -> None:
        self._remember()
        super().lapse(electrode)

    def recheck(self) -> None:
        self._remember()
        super().recheck()

    def _remember(self) -> None:
        if self.ledger.entries:
            self._earlier.append(_Earlier(self.certified, self.ledger.entries[-1].trial.number, self.ledger.failures))

    def _restart(self) -> None:
        super()._restart()
        ledger, study = self.ledger, self.study
        self._set = self.bounded or MeasuredSet(ledger)
        self._certified = None
        self._open = study.space.allowed.copy()
        for bar in ledger.barred:
            self._open[self.no_milder(bar)] = False
        held = ledger.rechecked_after is not None
        self._fresh = [np.zeros(study.space.size, dtype=bool) for _ in study.constraints if held]
        for fresh in self._fresh:
            fresh[study.seeds] = True

    def _take(self, entry: Entry) -> None:
        super()._take(entry)
        if self._set is not self.bounded:
            self._set.add(entry)
        self._certified = None
        if self.ledger.fresh(entry):
            for fresh, constraint, slopes in zip(self._fresh, self.study.constraints, self.ledger.slopes, strict=False):
                room = -constraint.excess(entry.trial.readings[constraint.signal]) - MARGIN
                fresh[... if self.study.certificate == "gp" else slopes.within(entry.trial.index, room)[0]] = True
