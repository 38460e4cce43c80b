"""Whether today's readings show a response at all."""

from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.search.state import Search

CLEAR_SDS = 4
"""A response is clearly above rest by this many of the SDs at rest."""


def responds(supervisor: Supervisor, search: Search, index: int) -> bool:
    """Whether the objective is clearly above rest there. One that rewards silence needs only a response somewhere."""
    objective, rest = supervisor.study.objective, supervisor.quality.rest
    clear = {signal: CLEAR_SDS * rest[signal].sd for signal in objective.weights}
    heard = (
        abs(trial.readings[signal] - rest[signal].mean) > least
        for trial in reversed(search.trials)
        for signal, least in clear.items()
    )
    if min(objective.weights.values()) >= 0:
        belief, resting = search.beliefs[objective.name], objective.value({name: rest[name].mean for name in clear})
        if belief.lower[index] <= resting or belief.gp.mean[index] <= resting + objective.value(clear):
            return False
    return any(heard)
