"""Whether one setting is certified, and why: the study's kind of certificate, less what has been withdrawn."""

from collections.abc import Iterable

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.gp_certificate import GpCertificate
from safeopt_hil.safety.observations import Observations
from safeopt_hil.safety.pointwise_certificate import PointwiseCertificate
from safeopt_hil.safety.witness import Witness


class Certificate:
    """Seeds are certified from the start, unless they are barred.

    Attributes:
        barred: The settings at which the run has halted.
        resumed_after: After a resume, the number of the last trial before it. Certificates are then on hold until a
            later reading bears them out.
    """

    def __init__(self, study: Study) -> None:
        self.observations = Observations(study)
        self.barred: list[int] = []
        self.resumed_after: int | None = None
        self._study = study
        self._seeds = frozenset(study.seeds.tolist())
        self._version: int | None = None

    @property
    def proof(self) -> PointwiseCertificate | GpCertificate:
        """What the readings that count certify. It is brought up to date only when it is asked for."""
        if self._version != self.observations.version:
            self._version = self.observations.version
            self._proof: PointwiseCertificate | GpCertificate = (
                PointwiseCertificate(self.observations, self._seeds)
                if self._study.certificate == "measured"
                else GpCertificate(self.observations)
            )
        if isinstance(self._proof, GpCertificate):
            self._proof.catch_up()
        return self._proof

    def add(self, observation: Observation) -> str | None:
        """Take in a valid trial, and say why it halts the run, if it does."""
        proof = self.proof
        return self.observations.add(
            observation, proof.surprise(observation) if isinstance(proof, GpCertificate) else None
        )

    def holds(self, index: int) -> bool:
        if not self._study.space.allowed[index] or self.no_milder(index, self.barred):
            return False
        return index in self._seeds or (self.proof.holds(index) and self._borne_out(index))

    def witnesses(self, index: int) -> tuple[Witness, ...] | None:
        """One for each constraint, or None if the setting is not certified."""
        constraints = self._study.constraints
        if not self.holds(index):
            return None
        if index in self._seeds:
            return tuple(Witness(str(constraint), "seed", "a seed of the study") for constraint in constraints)
        found = tuple(filter(None, (self.proof.witness(k, index) for k in range(len(constraints)))))
        return found if len(found) == len(constraints) else None

    def no_milder(self, index: int, others: Iterable[int]) -> bool:
        """Whether a setting is one of the others, lies above one in its chain, or could be turned down to one."""
        chains, positions = self.observations.chains, self._study.space.positions
        return any(
            (chains.foot(other) == chains.foot(index) and index >= other)
            or any(slopes.cost(positions(index), positions(other)) == 0 for slopes in self.observations.slopes)
            for other in others
        )

    def _borne_out(self, index: int) -> bool:
        """Whether, for each constraint, a reading since the last resume is within the limit here by the slopes."""
        if self.resumed_after is None:
            return True
        for k, constraint in enumerate(self._study.constraints):
            numbers, positions, readings, _ = self.observations.columns(k)
            bears_out = numbers > self.resumed_after
            if self._study.certificate != "gp":  # which has no slopes
                costs = self.observations.slopes[k].cost(positions, self._study.space.positions(index))
                bears_out &= constraint.excess(readings) + costs <= 0
            if not bears_out.any():
                return False
        return True
