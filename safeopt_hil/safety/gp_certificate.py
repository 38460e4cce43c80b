"""The `lipschitz` and `gp` certificates, which trust a GP's bounds."""

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Mask
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.model.frontier import Cover
from safeopt_hil.safety.assumption_monitor import SURPRISE
from safeopt_hil.safety.observations import MARGIN, Entry, Ledger
from safeopt_hil.safety.witness import Witness


class BoundedSet:
    """With b the pessimistic bound, S_t holds the seeds and each z for which, under every constraint,

    gp:         b(z) is within the limit;
    lipschitz:  b(x) + cost(x → z) is within the limit for some x in S_{t−1}.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        study = ledger.study
        self.beliefs = Beliefs(study)
        self.members: Mask = np.zeros(study.space.size, dtype=bool)
        self.members[study.seeds] = True
        self.passed = [self.members for _ in study.constraints]
        self._sources = self.members
        self._covers = [Cover(slopes) for slopes in ledger.slopes if study.certificate == "lipschitz"]

    def add(self, entry: Entry) -> None:
        study = self._ledger.study
        self.beliefs.trials.append(entry.trial)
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

    def surprise(self, trial: Observation) -> str | None:
        """Why a reading at a certified setting shows the GP to be wrong, in the direction that matters."""
        if not self.members[trial.index]:
            return None
        for constraint in self._ledger.study.constraints:
            belief, reading = self.beliefs[constraint.signal], trial.readings[constraint.signal]
            mean = belief.gp.mean.item(trial.index)
            sd = (belief.gp.variance[trial.index] + belief.noise_variance(trial.index)) ** 0.5
            if belief.gp.count and constraint.sign * (reading - mean) > max(SURPRISE, belief.multiplier) * sd:
                return (
                    f"{constraint.signal} read {reading:.3g}, where its GP expected {mean:.3g} ± {sd:.2g}. "
                    "The lengthscales are too long or the noise is too small"
                )
        return None

    def witness(self, k: int, index: int) -> Witness | None:
        """Find the bound that certifies a member, and work it out again from the GP's factors."""
        study, slopes = self._ledger.study, self._ledger.slopes[k]
        space, constraint = study.space, study.constraints[k]
        if not self.members[index]:
            return None
        belief = self.beliefs[constraint.signal]
        source, cost = index, 0.0
        if study.certificate == "lipschitz":
            excess = constraint.excess(belief.worst(constraint))
            near, costs = slopes.within(index, -excess[self._sources].min(), inward=True)
            source = int(near[np.where(self._sources[near], excess[near] + costs, np.inf).argmin()])
            cost = slopes.cost(space.positions(source), space.positions(index))
        means, sds = belief.gp.past(source)
        bounds = means + constraint.sign * np.array(belief.multipliers) * sds
        best = int((constraint.sign * bounds).argmin())
        bound, number = float(bounds[best]), self.beliefs.trials[best].number
        if not constraint.excess(bound) + cost <= 0:
            return None
        words = f"after trial {number} the GP's bound at {space.describe(source)} was {bound:.3g}"
        words += f", and from there the slopes allow a change of {cost:.2g}" if source != index else ""
        return Witness(str(constraint), "bound", words, (number,), source, bound)
