"""The `measured` certificate for one setting, from the raw readings, in plain arithmetic."""

import math
from collections import defaultdict

from safeopt_hil.safety.e_values import SCALAR, log_evidence
from safeopt_hil.safety.observations import Entry, Ledger
from safeopt_hil.safety.witness import Witness


class MeasuredProof:
    """The setting asked about is always worked out afresh. Those below it in its chain are proved once."""

    def __init__(self, ledger: Ledger, k: int) -> None:
        self._ledger = ledger
        self._k = k
        self._constraint = ledger.study.constraints[k]
        self._slopes = ledger.slopes[k]
        self._closed = [a for a, axis in self._slopes.varied if math.isinf(axis.rate) and not axis.free_down]
        self._islands: dict[tuple[int, ...], list[Entry]] = defaultdict(list)
        self._proved: dict[int, list[Entry]] = {seed: [] for seed in ledger.study.seeds.tolist()}

    def add(self, entry: Entry) -> None:
        self._island(entry.positions).append(entry)

    def witness(self, index: int) -> Witness | None:
        chains, space = self._ledger.chains, self._ledger.study.space
        if not all(
            lower in self._proved or self._prove(lower) for lower in range(chains.foot(index), index, chains.stride)
        ):
            return None
        if not self._prove(index):
            return None
        used, positions = self._proved[index], space.positions(index)
        nearest = min(reversed(used), key=lambda entry: self._slopes.cost(entry.positions, positions))
        mean = sum(entry.trial.readings[self._constraint.signal] for entry in used) / len(used)
        words = (
            f"{len(used)} reading{'s average' if len(used) > 1 else ' of'} {mean:.2g}; from the nearest, at "
            f"{space.describe(nearest.trial.index)}, the slopes allow a change of "
            f"{self._slopes.cost(nearest.positions, positions):.2g}"
        )
        numbers = tuple(entry.trial.number for entry in used)
        return Witness(str(self._constraint), "readings", words, numbers, nearest.trial.index)

    def _prove(self, index: int) -> bool:
        """Whether the evidence against "this setting is past the limit" ever grew its share of the risk to 1."""
        ledger, constraint = self._ledger, self._constraint
        positions, foot = ledger.study.space.positions(index), ledger.chains.foot(index)
        log_wealth = math.log(ledger.opening_share(ledger.electrode(index)))
        used = []
        for entry in self._proved.get(index) or self._island(positions):
            share = entry.share if entry.share and ledger.chains.foot(entry.trial.index) == foot else 0.0
            if share:
                log_wealth = math.log(math.exp(log_wealth) + share)
            cost, forecast = self._slopes.cost(entry.positions, positions), entry.forecasts[self._k]
            counts = cost < -constraint.excess(forecast)
            if counts or share:
                used.append(entry)
            if counts:
                null, reading = constraint.limit - constraint.sign * cost, entry.trial.readings[constraint.signal]
                log_wealth += log_evidence(
                    SCALAR, ledger.records[self._k].noise, constraint.sign, reading, null, forecast
                )
                if log_wealth >= 0:
                    self._proved[index] = used
                    return True
        return False

    def _island(self, positions: tuple[int, ...]) -> list[Entry]:
        """The entries from which no axis without a slope has to be crossed."""
        return self._islands[tuple([positions[a] for a in self._closed])]
