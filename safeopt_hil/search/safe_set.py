"""S_t as an array over the whole grid, for the strategy. It follows the supervisor's snapshots, and decides nothing."""

from collections.abc import Callable, Iterable

import numpy as np

from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.space import Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.model.frontier import Nearest
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.drift import Epoch
from safeopt_hil.safety.gp_certificate import MARGIN
from safeopt_hil.safety.slopes import Slopes
from safeopt_hil.safety.snapshot import Place, Snapshot
from safeopt_hil.search.measured_set import MeasuredSet


class SafeSet:
    """Nothing is worked out until it is asked for, so reading a long run back does not pay for every step.

    Attributes:
        stale: Set this whenever the supervisor may have changed.
    """

    def __init__(self, study: Study, snapshots: Callable[[Place], Snapshot]) -> None:
        self.chains = Chains.of(study)
        self.assume(study)
        self.stale = True
        self._snapshots = snapshots
        self._snapshot: Snapshot | None = None
        self._earlier: tuple[int, Mask] | None = None
        self._wanted = self._unbarred = study.space.allowed
        self._certified: Mask | None = None
        self._within_step: Mask | None = None

    def assume(self, study: Study) -> None:
        """The study changes only as it is measured at rest, which is also a lapse."""
        self.study = study
        self.slopes = [Slopes(study.space, constraint) for constraint in study.constraints]
        self.nearest = [Nearest(slopes) for slopes in self.slopes]

    @property
    def snapshot(self) -> Snapshot:
        """The supervisor's latest. Reading it brings the arrays up to date."""
        if self.stale or self._snapshot is None:
            before = self._snapshot
            self._snapshot, self.stale = self._snapshots(before.place if before else Place()), False
            self._follow(self._snapshot, before)
        return self._snapshot

    @property
    def certified(self) -> Mask:
        """S_t, as a copy that cannot be written."""
        members = (self.snapshot.gp or self._measured).members
        if self._certified is None:
            self._certified = frozen(members & self._unbarred)
        return self._certified

    @property
    def wanted(self) -> Mask:
        """The settings within the hard limits that no halt has barred and no operator has ruled out."""
        return self._wanted if any(_ruled_out(self.snapshot)) else self.study.space.allowed

    @property
    def within_step(self) -> Mask:
        """The part of S_t that is within a step of what its electrode has had."""
        certified, space, highest = self.certified, self.study.space, self.snapshot.highest
        if highest is not None and self._within_step is None:
            k, top = space.names.index("amplitude"), np.array(highest)
            top = space.along(space.names.index("electrode"), top) if len(top) > 1 else top
            self._within_step = frozen(
                certified.reshape(space.shape) & (space.along(k, np.arange(space.shape[k])) <= top)
            )
        return certified if self._within_step is None else self._within_step

    @property
    def reached(self) -> Mask:
        """S_t, and what it held before a lapse, a move or a resume; unless something has failed since."""
        failures, earlier = self._earlier or (None, self.certified)
        return self.certified | earlier if failures == self.snapshot.failures else self.certified

    @property
    def measured(self) -> MeasuredSet:
        assert self.snapshot.gp is None, "only under certificate: measured"
        return self._measured

    def passed(self, k: int) -> Mask:
        """The settings that constraint k alone would admit."""
        return (self.snapshot.gp or self._measured).passed[k]

    def remember(self) -> None:
        """Keep S_t for `reached`, because it is about to lapse."""
        self._earlier = self.snapshot.failures, self.reached

    def forget(self) -> None:
        """What was certified before the last lapse can no longer be the result."""
        self._earlier = None

    def milder_than(self, ruled_out: Iterable[int]) -> Mask:
        """What the hard limits allow, less these, those above them in a chain, and those that turn down to them."""
        milder = self.study.space.allowed.copy()
        for index in ruled_out:
            milder[index : self.chains.members(index).stop : self.chains.stride] = False
            for slopes in self.slopes:
                milder[slopes.within(index, MARGIN, inward=True)[0]] = False
        return frozen(milder)

    def _under_ceilings(self, settings: Mask, snapshot: Snapshot) -> Mask:
        if not (ceilings := dict(snapshot.ceilings)):
            return settings
        space, top = self.study.space, np.array([ceilings.get(name, np.inf) for name in self.study.space.electrodes])
        top = space.along(space.names.index("electrode"), top) if len(top) > 1 else top
        amplitudes = space.along(space.names.index("amplitude"), space.axis("amplitude").numbers)
        return frozen((settings.reshape(space.shape) & (amplitudes <= top)).ravel())

    def _follow(self, snapshot: Snapshot, before: Snapshot | None) -> None:
        changed = snapshot.gp is not None
        if before is None or before.place.lapses != snapshot.place.lapses:
            changed, self._unbarred = True, self.milder_than(snapshot.barred)
            if snapshot.gp is None:
                self._measured = MeasuredSet(self.study, self.chains, self.slopes, snapshot.noises)
        if before is None or _ruled_out(before) != _ruled_out(snapshot):
            changed, self._wanted = (
                True,
                self._under_ceilings(self.milder_than(snapshot.barred + snapshot.vetoed), snapshot),
            )
        if snapshot.gp is None:
            changes = self._measured.changes
            for each in snapshot.news:
                self._measured.begin(each) if isinstance(each, Epoch) else self._measured.add(each)
            changed |= changes != self._measured.changes
        if changed:
            self._certified = None
        if changed or (before and before.highest != snapshot.highest):
            self._within_step = None


def _ruled_out(snapshot: Snapshot) -> tuple[tuple[object, ...], ...]:
    return snapshot.barred, snapshot.vetoed, snapshot.ceilings
