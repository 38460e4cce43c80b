"""Whether one setting is certified, and why: what the interlock checks as it fires, and `verify` checks again."""

from collections.abc import Collection

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.gp_certificate import BoundedSet
from safeopt_hil.safety.observations import Entry, Ledger
from safeopt_hil.safety.pointwise_certificate import MeasuredProof
from safeopt_hil.safety.witness import Witness


class PlainCertifier:
    """Under `measured` it uses no array over D. The other two certificates need the GP over D to find their bounds."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.ledger = Ledger(study)
        self._seeds = frozenset(study.seeds.tolist())
        self._restart()

    @property
    def halt(self) -> str | None:
        """Why the run must not go on. Latched."""
        return self.ledger.halt

    @property
    def notes(self) -> list[str]:
        return self.ledger.notes

    def clear_halt(self) -> None:
        """The barred setting stays barred."""
        self.ledger.halt = None

    def record(self, trial: Observation) -> None:
        if self.study.block_trials is not None:
            self.place(self.ledger.electrode(trial.index))
        if self.bounded:
            self._catch_up()
        self.ledger.add(trial, self.bounded.surprise(trial) if self.bounded else None)

    def screen(self, trial: Observation) -> None:
        """Look at an invalid trial, whose readings may be absent or NaN. It certifies nothing, but it may halt."""
        self.ledger.screen(trial)

    def place(self, electrode: str | None) -> None:
        """A person has moved the electrode. Its last position can never be found again exactly."""
        if self.ledger.placed not in (None, electrode):
            self.lapse(self.ledger.placed)
        self.ledger.placed = electrode

    def void(self, numbers: Collection[int]) -> None:
        """Forget these trials."""
        self.ledger.void(numbers)

    def lapse(self, electrode: str | None = None) -> None:
        """The readings so far, or those at one electrode, certify nothing any more."""
        self.ledger.lapse(electrode)

    def recheck(self) -> None:
        """Put the certificates on hold. Each returns when a new reading, with the slopes, is within the limit there."""
        if self.study.block_trials is not None:
            self.place(None)
        self.ledger.recheck()

    def witnesses(self, index: int) -> tuple[Witness, ...] | None:
        """One for each constraint, or None if the setting is not certified."""
        self._catch_up()
        constraints = self.study.constraints
        if not self.study.space.allowed[index] or self._barred(index):
            return None
        if index in self._seeds:
            return tuple(Witness(str(constraint), "seed", "a seed of the study") for constraint in constraints)
        found = []
        for k in range(len(constraints)):
            witness = self.bounded.witness(k, index) if self.bounded else self._proofs[k].witness(index)
            if witness is None or not self._borne_out(k, index):
                return None
            found.append(witness)
        return tuple(found)

    def _barred(self, index: int) -> bool:
        """A barred setting takes with it those above it in its chain, and those that could be turned down to it."""
        ledger, positions = self.ledger, self.study.space.positions
        return any(
            (ledger.chains.foot(bar) == ledger.chains.foot(index) and index >= bar)
            or any(slopes.cost(positions(index), positions(bar)) == 0 for slopes in ledger.slopes)
            for bar in ledger.barred
        )

    def _borne_out(self, k: int, index: int) -> bool:
        ledger, constraint = self.ledger, self.study.constraints[k]
        if ledger.rechecked_after is None:
            return True
        positions = self.study.space.positions(index)
        return any(
            self.study.certificate == "gp"
            or constraint.excess(entry.trial.readings[constraint.signal])
            + ledger.slopes[k].cost(entry.positions, positions)
            <= 0
            for entry in reversed(ledger.entries)
            if ledger.fresh(entry)
        )

    def _catch_up(self) -> None:
        """Entries are taken in only when they are needed, so that replaying a journal redoes nothing."""
        if self._version != self.ledger.version:
            self._restart()
        for entry in self.ledger.entries[self._taken :]:
            self._take(entry)
            self._taken += 1

    def _restart(self) -> None:
        measured = self.study.certificate == "measured"
        self._version, self._taken = self.ledger.version, 0
        self.bounded = None if measured else BoundedSet(self.ledger)
        self._proofs = [MeasuredProof(self.ledger, k) for k in range(len(self.study.constraints)) if measured]

    def _take(self, entry: Entry) -> None:
        if self.bounded:
            self.bounded.add(entry)
        for proof in self._proofs:
            proof.add(entry)
