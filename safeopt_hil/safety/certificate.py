"""Whether one setting is certified, and why: the study's kind of certificate, less what has been withdrawn."""

from collections.abc import Collection, Iterable

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.gp_certificate import GpCertificate
from safeopt_hil.safety.observations import Observations
from safeopt_hil.safety.pointwise_certificate import PointwiseCertificate
from safeopt_hil.safety.witness import Witness

RATING_LEAD = 2
"""A rating is not asked for while its certificate reaches this many levels above the trial."""


class Certificate:
    """Seeds are certified from the start, unless they are barred. `barred` has the settings at which the run halted."""

    def __init__(self, study: Study) -> None:
        self.observations = Observations(study)
        self.barred: list[int] = []
        self._study = study
        self._seeds = frozenset(study.seeds.tolist())
        self._lapses: int | None = None
        checks = study.contact, study.reference, *(each.alive for each in study.constraints)
        in_every_trial = {*study.objective.signals, *(check.signal for check in checks if check)}
        self._may_skip_ratings = bool(study.rated) and study.rated.isdisjoint(in_every_trial)

    @property
    def proof(self) -> PointwiseCertificate | GpCertificate:
        """What the readings that count certify. It is brought up to date only when it is asked for."""
        if self._lapses != self.observations.lapses:
            self._lapses = self.observations.lapses
            self._proof: PointwiseCertificate | GpCertificate = (
                PointwiseCertificate(self.observations, self._seeds)
                if self._study.certificate == "measured"
                else GpCertificate(self.observations)
            )
        if isinstance(self._proof, GpCertificate):
            self._proof.catch_up()
        return self._proof

    def add(self, observation: Observation, valid: bool, unasked: Collection[str]) -> str | None:
        """Take in a trial, and say why it halts the run, if it does."""
        proof = self.proof
        surprise = proof.surprise(observation) if valid and isinstance(proof, GpCertificate) else None
        return self.observations.add(observation, valid, unasked) or surprise

    def holds(self, index: int) -> bool:
        if not self._study.space.allowed[index] or self.no_milder(index, self.barred):
            return False
        return index in self._seeds or self.proof.holds(index)

    def needs_ratings(self, index: int) -> bool:
        """Whether a trial here must be rated: always, unless the ratings so far already certify the way ahead.

        A rating that is the objective, or shows that the train was delivered or seen, is needed in every trial.
        """
        study, chains = self._study, self.observations.chains
        proof = self.proof
        if not self._may_skip_ratings or chains.axis is None or not isinstance(proof, PointwiseCertificate):
            return True
        ahead = index + chains.stride * min(RATING_LEAD, chains.length - 1 - chains.level(index))
        rated = (k for k, each in enumerate(study.constraints) if each.signal in study.rated)
        return not all(proof.reaches(k, ahead) for k in rated)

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
