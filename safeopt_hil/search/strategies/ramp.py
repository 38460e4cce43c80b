"""The ramp that labs do by hand, kept inside S_t."""

from numpy.random import Generator

from safeopt_hil.domain.errors import StrategyError
from safeopt_hil.search.strategies.ramp_history import RampHistory
from safeopt_hil.search.view import View

PATIENCE = 8
"""The trials at one level after which a ramp that gains no certificate is given up."""


class Ramp:
    """Up each chain in turn, always at its highest certified level, until it will rise no further."""

    def __init__(self) -> None:
        self._ramps: RampHistory | None = None

    def propose(self, view: View, rng: Generator) -> int | None:
        if view.chains.axis is None:
            raise StrategyError("ramp needs an axis to climb, with a slope and in worsens_with for every constraint")
        if self._ramps is None or not self._ramps.follows(view):
            self._ramps = RampHistory(view)
        ramps = self._ramps
        ramps.update(view)
        tops, ends = ramps.tops(view.available), ramps.tops(view.wanted)
        for chain in (tops >= 0).nonzero()[0].tolist():
            top = ramps.index(chain, int(tops[chain]))
            mine = [trial.index for trial in ramps.trials.get(chain, ()) if trial.number]
            if view.placed is not None and max(mine, default=top) > top and not view.is_placed(top):
                continue  # climbed before the electrode was moved on
            if sum(index == top for index in mine[-PATIENCE:]) < (PATIENCE if tops[chain] < ends[chain] else 1):
                return top
        return view.highest_upper(view.available) if view.confined else None
