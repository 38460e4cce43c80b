"""The `lipschitz` and `gp` certificates: docs/guarantee.md, "The certificates that trust a GP"."""

import math

import numpy as np

from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Mask
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.model.frontier import Cover
from safeopt_hil.safety.assumption_monitor import SURPRISE_SDS
from safeopt_hil.safety.observations import Observations
from safeopt_hil.safety.witness import Witness

MARGIN = 1e-9
"""An array of settings asks for this much more than the check of one, so that rounding cannot set them at odds."""


class GpCertificate:
    """With b the pessimistic bound, S_t holds the seeds and each z for which, under every constraint,

        gp:         b(z) is within the limit;
        lipschitz:  b(x) + cost(x → z) is within the limit for some x in S_{t−1}.

    Attributes:
        members: S_t.
        passed: For each constraint, the settings that it alone would admit.
    """

    def __init__(self, observations: Observations) -> None:
        self._observations = observations
        study = observations.study
        self.beliefs = Beliefs(study)
        self.members: Mask = np.zeros(study.space.size, dtype=bool)
        self.members[study.seeds] = True
        self.passed = [self.members for _ in study.constraints]
        self._covers = [Cover(slopes) for slopes in observations.slopes if study.certificate == "lipschitz"]

    def catch_up(self) -> None:
        """Take in the valid trials that are new."""
        for observation in self._observations.trusted[len(self.beliefs.observations) :]:
            self._add(observation)

    def holds(self, index: int) -> bool:
        return bool(self.members[index])

    def surprise(self, observation: Observation) -> str | None:
        """Why a new reading at a certified setting shows the GP to be wrong, in the direction that matters."""
        index = observation.index
        if not self.members[index] or not self.beliefs.observations:
            return None
        for constraint in self._observations.study.constraints:
            belief, reading = self.beliefs[constraint.signal], observation.readings[constraint.signal]
            mean = belief.gp.mean.item(index)
            sd = math.sqrt(belief.gp.variance.item(index) + belief.noise_variance(index))
            if constraint.sign * (reading - mean) > max(SURPRISE_SDS, belief.multiplier) * sd:
                return (
                    f"{constraint.signal} read {level(reading, constraint.unit)}, where its GP expected {mean:.3g} ± "
                    f"{level(sd, constraint.unit, 2)}. The lengthscales are too long or the noise is too small"
                )
        return None

    def witness(self, k: int, index: int) -> Witness | None:
        """Find the bound that certifies a member, and work it out again from the GP's factors. None if it fails."""
        study, slopes = self._observations.study, self._observations.slopes[k]
        space, constraint = study.space, study.constraints[k]
        belief = self.beliefs[constraint.signal]
        source, cost = index, 0.0
        if study.certificate == "lipschitz":
            excess = np.where(self._sources, constraint.excess(belief.worst(constraint)), np.inf)
            near, costs = slopes.within(index, -excess.min(), inward=True)
            best = (excess[near] + costs).argmin()
            source, cost = near.item(best), costs.item(best)
        means, sds = belief.gp.past(source)
        bounds = means + constraint.sign * np.array(belief.multipliers) * sds
        tightest = int((constraint.sign * bounds).argmin())
        bound, number = bounds.item(tightest), self.beliefs.observations[tightest].number
        if not constraint.excess(bound) + cost <= 0:
            return None
        words = f"after trial {number} the GP's bound at {space.describe(source)} was {level(bound, constraint.unit)}"
        if source != index:
            change, here = (level(each, constraint.unit) for each in (cost, bound + constraint.sign * cost))
            words += f", and from there the slopes allow a change of {change}, which makes {here}"
        return Witness(str(constraint), "bound", words, (number,), source, bound)

    def _add(self, observation: Observation) -> None:
        study = self._observations.study
        self.beliefs.observations.append(observation)
        self._sources = self.members
        self.members = study.space.allowed.copy()
        for k, constraint in enumerate(study.constraints):
            bound = self.beliefs[constraint.signal].worst(constraint)
            edge = constraint.limit - constraint.sign * MARGIN
            if study.certificate == "lipschitz":
                excess = bound - edge if constraint.sign > 0 else edge - bound
                excess[~self._sources] = np.inf
                self.passed[k] = self._covers[k](excess)
            else:
                self.passed[k] = bound <= edge if constraint.sign > 0 else bound >= edge
            self.members &= self.passed[k]
        self.members[study.seeds] = True
