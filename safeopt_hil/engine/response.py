"""Whether today's readings show a response at all."""

import math

from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.search.state import Search

CLEAR_SDS = 4
"""A response is clearly above rest by this many of the SDs at rest."""


def least_response(supervisor: Supervisor, search: Search) -> float:
    """The weighted sum above which it has clearly responded; −∞ for a sum that rewards silence."""
    objective, rest = supervisor.study.objective, supervisor.quality.rest
    if min(objective.weights.values()) < 0 and not objective.selective:
        return -math.inf
    sd = sum(max(weight, 0) * rest[signal].sd for signal, weight in objective.weights.items())
    return _at_rest(supervisor) + CLEAR_SDS * (sd or search.beliefs.floor(objective.name))


def responds(supervisor: Supervisor, search: Search, index: int) -> bool:
    """Whether the objective is clearly above rest there. One that rewards silence needs only a response somewhere."""
    objective, rest = supervisor.study.objective, supervisor.quality.rest
    if (least := least_response(supervisor, search)) > -math.inf:
        belief = search.beliefs[objective.name]
        if belief.lower[index] <= _at_rest(supervisor) or belief.gp.mean[index] <= least:
            return False
    signals = [objective.selective] if objective.selective else objective.weights
    return any(
        abs(trial.readings[signal] - rest[signal].mean) > CLEAR_SDS * rest[signal].sd
        for trial in reversed(search.trials)
        for signal in signals
    )


def _at_rest(supervisor: Supervisor) -> float:
    return float(supervisor.study.objective.value({name: each.mean for name, each in supervisor.quality.rest.items()}))
