"""What is safe, and what a search could certify, when the true means are known."""

from collections.abc import Mapping

import numpy as np

from safeopt_hil.domain.space import Floats, Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.model.distance_transform import spread
from safeopt_hil.safety.slopes import Slopes


def safe(study: Study, truth: Mapping[str, Floats]) -> Mask:
    """The settings within the hard limits whose means meet every constraint."""
    within = study.space.allowed.copy()
    for constraint in study.constraints:
        within &= constraint.excess(truth[constraint.signal]) <= 0
    return within


def reachable(study: Study, truth: Mapping[str, Floats], epsilon: float = 0.0) -> Mask:
    """R̄_ε(S_0): the seeds, and all that the study's slopes certify from them in turn if each mean is known to ε.

        R_ε(S) = S ∪ {z : for each constraint, some x in S has excess(x) + ε + cost(x → z) ≤ 0}

    A setting that is not in fact safe never joins, which matters only if the slopes are wrong.
    """
    parts = [(Slopes(study.space, each), each.excess(truth[each.signal]) + epsilon) for each in study.constraints]
    joinable = safe(study, truth)
    members = np.zeros(study.space.size, dtype=bool)
    passed = [members.copy() for _ in parts]
    new = members.copy()
    new[study.seeds] = True
    while new.any():
        members |= new
        for (slopes, excess), each in zip(parts, passed, strict=True):
            each |= spread(slopes, np.where(new & (excess <= 0), excess, np.inf)) <= 0
        new = np.logical_and.reduce([*passed, joinable, ~members])
    return members
