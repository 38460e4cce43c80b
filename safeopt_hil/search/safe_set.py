"""S_t as an array over the whole grid, for the strategy. It follows the supervisor's snapshots, and decides nothing."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.model.frontier import Nearest
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.gp_certificate import MARGIN
from safeopt_hil.safety.slopes import Slopes
from safeopt_hil.safety.snapshot import GpBounds, Snapshot
from safeopt_hil.search.measured_set import MeasuredSet


class _Earlier(NamedTuple):
    """S_t as it was before a lapse or a resume. It is forgotten if its readings are voided or an assumption fails."""

    certified: Mask
    last_trial: int
    failures: int


class SafeSet:
    """Nothing is worked out until it is asked for, so reading a long run back does not pay for every step."""

    def __init__(self, study: Study, snapshots: Callable[[], Snapshot]) -> None:
        self.study = study
        self.chains = Chains.of(study)
        self.slopes = [Slopes(study.space, constraint) for constraint in study.constraints]
        self.nearest = [Nearest(slopes) for slopes in self.slopes]
        self._snapshots = snapshots
        self._followed: Snapshot | None = None
        self._earlier: list[_Earlier] = []

    @property
    def snapshot(self) -> Snapshot:
        """The supervisor's latest. Reading it brings the arrays up to date."""
        snapshot, before = self._snapshots(), self._followed
        if snapshot is not before:
            self._follow(snapshot, before if before and before.version == snapshot.version else None)
            self._followed = snapshot
        return snapshot

    @property
    def certified(self) -> Mask:
        """S_t, as a copy that cannot be written."""
        members = self._source.members
        if self._certified is None:
            members = members & self._unbarred
            for borne_out in self._borne_out:
                members &= borne_out
            self._certified: Mask | None = frozen(members)
        return self._certified

    @property
    def wanted(self) -> Mask:
        """The settings within the hard limits that no halt has barred and no operator has vetoed."""
        return self._wanted if self.snapshot.barred or self.snapshot.vetoed else self.study.space.allowed

    @property
    def reached(self) -> Mask:
        """S_t, and what left it only through a lapse or a resume: where a recommendation may come from."""
        reached = self.certified
        for earlier in self._earlier:
            if earlier.failures == self.snapshot.failures:
                reached = reached | earlier.certified
        return reached

    @property
    def measured(self) -> MeasuredSet:
        source = self._source
        assert isinstance(source, MeasuredSet), "only under certificate: measured"
        return source

    def passed(self, k: int) -> Mask:
        """The settings that constraint k alone would admit."""
        passed = self._source.passed[k]
        return passed & self._borne_out[k] if self._borne_out else passed

    def remember(self) -> None:
        """Keep S_t for `reached`, because it is about to lapse."""
        if entries := self.snapshot.entries:
            self._earlier.append(_Earlier(self.certified, entries[-1].observation.number, self.snapshot.failures))

    def forget(self, voided: Collection[int]) -> None:
        self._earlier = [kept for kept in self._earlier if kept.last_trial < min(voided)]

    @property
    def _source(self) -> MeasuredSet | GpBounds:
        return self.snapshot.gp or self._measured

    def _follow(self, snapshot: Snapshot, before: Snapshot | None) -> None:
        """Take in what is new since `before`; with None, start again."""
        if before is None:
            self._restart(snapshot)
        if before is None or before.vetoed != snapshot.vetoed:
            self._wanted = self._milder_than(snapshot.barred + snapshot.vetoed)
        for entry in snapshot.entries[len(before.entries) if before else 0 :]:
            self._certified = None
            if snapshot.gp is None:
                self._measured.add(entry)
            if snapshot.resumed_after is not None and entry.observation.number > snapshot.resumed_after:
                self._bear_out(entry.observation)

    def _restart(self, snapshot: Snapshot) -> None:
        study = self.study
        if snapshot.gp is None:
            self._measured = MeasuredSet(study, self.chains, self.slopes, snapshot)
        self._certified = None
        self._unbarred = self._milder_than(snapshot.barred)
        on_hold = study.constraints if snapshot.resumed_after is not None else ()
        self._borne_out = [np.zeros(study.space.size, dtype=bool) for _ in on_hold]
        for borne_out in self._borne_out:
            borne_out[study.seeds] = True

    def _bear_out(self, observation: Observation) -> None:
        """After a resume, a certificate is on hold until a new reading is within the limit there, by the slopes."""
        for borne_out, constraint, slopes in zip(self._borne_out, self.study.constraints, self.slopes, strict=True):
            room = -constraint.excess(observation.readings[constraint.signal]) - MARGIN
            borne_out[... if self.study.certificate == "gp" else slopes.within(observation.index, room)[0]] = True

    def _milder_than(self, ruled_out: Iterable[int]) -> Mask:
        """What the hard limits allow, less these, those above them in a chain, and those that turn down to them."""
        milder = self.study.space.allowed.copy()
        for index in ruled_out:
            milder[index : self.chains.members(index).stop : self.chains.stride] = False
            for slopes in self.slopes:
                milder[slopes.within(index, MARGIN, inward=True)[0]] = False
        return frozen(milder)
