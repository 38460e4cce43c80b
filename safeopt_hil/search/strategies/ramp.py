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
        self._done: set[int] = set()

    def propose(self, view: View, rng: Generator) -> int | None:
        if view.chains.axis is None:
            raise StrategyError("ramp needs an axis to climb, with a slope and in worsens_with for every constraint")
        if self._ramps is None or self._ramps.update(view) is None:
            self._ramps, self._done = RampHistory(view), set()
            self._ramps.update(view)
        ramps = self._ramps
        tops, ends = ramps.tops(view.available), ramps.tops(view.wanted)
        for chain in (tops >= 0).nonzero()[0].tolist():
            if chain not in self._done:
                top, tried = view.chains.index(chain, int(tops[chain])), ramps.trials.get(chain, ())
                patience = PATIENCE if tops[chain] < ends[chain] else 1
                if sum(trial.index == top for trial in tried[-2 * PATIENCE :]) < patience:
                    return int(top)
                self._done.add(chain)
        return view.highest_upper(view.available) if view.confined else None
