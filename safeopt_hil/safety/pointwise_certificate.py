"""The `measured` certificate of one setting, from the raw readings: docs/guarantee.md, "The argument" and "Drift"."""

import math
from dataclasses import dataclass, field

import numpy as np

from safeopt_hil.domain import formatting
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.safety.e_values import Bet, log_evidence
from safeopt_hil.safety.observations import Batch, Observations
from safeopt_hil.safety.witness import Witness

LEVELS_AT_ONCE = 64
"""Bounds the work and the memory that a very long chain takes."""


@dataclass
class _Climb:
    """How far one chain has been proved for one constraint. A level of −1 is none.

    Attributes:
        batch: The number of the batch that is being worked through.
        level: The highest level that is safe throughout that batch's epoch.
        ceiling, until_s: The highest level that was proved last, and the end of the epoch that proved it.
        proved_by: For each level, the batch in which it last passed.
    """

    batch: int = -1
    level: int = -1
    ceiling: int = -1
    until_s: float = 0.0
    proved_by: dict[int, Batch] = field(default_factory=dict)


class PointwiseCertificate:
    """A level that has passed stays passed for its epoch, so each is proved once."""

    def __init__(self, observations: Observations, seeds: frozenset[int]) -> None:
        self._observations, self._seeds = observations, seeds
        self._climbs: dict[tuple[int, int], _Climb] = {}
        self._witnesses: dict[tuple[int, int, Batch], Witness] = {}

    def holds(self, index: int) -> bool:
        return all(self.reaches(k, index) for k in range(len(self._observations.monitors)))

    def reaches(self, k: int, index: int) -> bool:
        """Whether this setting and each below it in its chain is a seed, has passed for constraint k, or is carried."""
        chains, batches = self._observations.chains, self._observations.batches
        foot, wanted = chains.foot(index), chains.level(index)
        climb = self._climbs.setdefault((k, foot), _Climb())
        while climb.batch < len(batches) - 1:
            self._extend(climb, k, foot, chains.length - 1)
            climb.batch += 1
            climb.level = int(
                self._observations.drift.carried(climb.ceiling, climb.until_s, batches[climb.batch].epoch)
            )
        self._extend(climb, k, foot, wanted)
        return climb.level >= wanted

    def witness(self, k: int, index: int) -> Witness:
        """For a setting that holds: the readings that counted for it until it last passed."""
        chains = self._observations.chains
        key = k, index, self._climbs[k, chains.foot(index)].proved_by[chains.level(index)]
        if key not in self._witnesses:
            self._witnesses[key] = self._witness(*key)
        return self._witnesses[key]

    def _extend(self, climb: _Climb, k: int, foot: int, wanted: int) -> None:
        """Prove further levels from the readings of the climb's own epoch, up to the one wanted."""
        stride = self._observations.chains.stride
        while climb.batch >= 0 and (levels := range(climb.level + 1, wanted + 1)[:LEVELS_AT_ONCE]):
            batch, settings = self._observations.batches[climb.batch], foot + stride * np.array(levels)
            passed = self._test(batch, k, foot, settings)[1].any(axis=0) if batch.entries else [False] * len(levels)
            for level, has_passed in zip(levels, np.asarray(passed).tolist(), strict=True):
                if not (has_passed or foot + stride * level in self._seeds):
                    return
                climb.level = climb.ceiling = level
                climb.until_s, climb.proved_by[level] = batch.epoch.end_s, batch

    def _witness(self, k: int, index: int, batch: Batch) -> Witness:
        study = self._observations.study
        costs, passed = self._test(batch, k, self._observations.chains.foot(index), np.array([index]))
        counted = np.isfinite(costs[: passed.argmax() + 1, 0]).nonzero()[0].tolist()
        rows = [row for row in counted if batch.entries[row].bets[k].trusted]
        nearest, used = min(reversed(rows), key=costs.item), [batch.entries[row] for row in rows]
        mean, source = sum(each.bets[k].reading for each in used) / len(used), batch.entries[nearest].setting
        constraint, cost = study.constraints[k], costs.item(nearest)
        read, change, bound = (
            formatting.level(each, constraint.unit, 2) for each in (mean, cost, mean + constraint.sign * cost)
        )
        words = (
            f"{len(used)} reading{'s average' if len(used) > 1 else ' of'} {read}; from the nearest, at "
            f"{study.space.describe(source)}, the slopes{' and the drift' if batch.epoch.rate else ''} allow a change "
            f"of {change}, which makes {bound}"
        )
        return Witness(str(constraint), "readings", words, tuple(each.number for each in used), source)

    def _test(self, batch: Batch, k: int, foot: int, settings: Indices) -> tuple[Floats, Mask]:
        """Test "its mean is past constraint k's limit at some time in this epoch" for some settings of one chain.

        Returns:
            Two arrays of (entries, settings): the cost from each reading that counts for a setting, else infinity;
            and whether the setting's e-value stood at 1 or more after such a reading.
        """
        observations, shape = self._observations, self._observations.study.space.shape
        constraint, noise = observations.study.constraints[k], observations.monitors[k].noise
        tried, bets = batch.columns(k)
        levels = (settings - foot) // observations.chains.stride
        costs = observations.slopes[k].cost(np.unravel_index(tried[:, None], shape), np.unravel_index(settings, shape))
        costs = costs + observations.drift.cost(k, levels, batch.epoch.fall)
        counts = costs < -constraint.excess(bets.forecast)[:, None]

        rows, gains = counts.nonzero()[0], np.zeros(counts.shape)
        null_means = constraint.limit - constraint.sign * costs[counts]
        gains[counts] = log_evidence(noise, constraint.sign, Bet(*(column[rows] for column in bets)), null_means)

        # Each share of the risk is multiplied by the readings that came after it was given.
        log_e = math.log(batch.epoch.opening_share) + gains.cumsum(axis=0)
        if (first := batch.trial_shares.get(foot)) is not None and batch.entries[first].share:
            from_trial_share = math.log(batch.entries[first].share) + gains[first:].cumsum(axis=0)
            log_e[first:] = np.logaddexp(log_e[first:], from_trial_share)
        return np.where(counts, costs, np.inf), counts & (log_e >= 0) & (bets.trusted[:, None] > 0)
