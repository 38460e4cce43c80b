"""The order in which the models put the settings, for any objective. More is better, and −∞ is out of the running."""

import numpy as np

from safeopt_hil.domain.merit import doses
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Study
from safeopt_hil.model.beliefs import Beliefs

EDGE_TRIALS = 24
"""Under `provided`, the trials that are kept to confirm a result, which lies at the edge of a condition."""


def hoped(study: Study, beliefs: Beliefs) -> Floats:
    """Over D, with every signal at the better end of its interval."""
    return _standing(study, beliefs, hopeful=True)


def assured(study: Study, beliefs: Beliefs) -> Floats:
    """Over D, with every signal at the worse end of its interval."""
    return _standing(study, beliefs, hopeful=False)


def _standing(study: Study, beliefs: Beliefs, *, hopeful: bool) -> Floats:
    objective, total = study.objective, beliefs[study.objective.name]
    values = -doses(study) if objective.least else total.upper if hopeful else total.lower
    for condition in objective.provided:
        belief = beliefs[condition.signal]
        bound = belief.lower if hopeful == (condition.sign > 0) else belief.upper
        values = np.where(condition.excess(bound) <= 0, values, -np.inf)
    return values
