"""The `measured` certificate of one setting, from the raw readings: docs/guarantee.md, "E-values" and "Chains"."""

import math

import numpy as np

from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.safety.e_values import log_e_value
from safeopt_hil.safety.observations import Observations
from safeopt_hil.safety.witness import Witness

LEVELS_AT_ONCE = 256
"""Bounds the memory that a very long chain takes."""


class PointwiseCertificate:
    """A setting that has passed stays passed while readings are only added, so each level of a chain is proved once."""

    def __init__(self, observations: Observations, seeds: frozenset[int]) -> None:
        self._observations, self._seeds = observations, seeds
        self._unproved: dict[int, int] = {}  # for each chain, by its foot: its lowest setting that is not yet proved

    def holds(self, index: int) -> bool:
        """Whether this setting, and each below it in its chain, is a seed or has passed for every constraint."""
        chains, constraints = self._observations.chains, self._observations.study.constraints
        foot = chains.foot(index)
        while waiting := range(self._unproved.get(foot, foot), index + 1, chains.stride)[:LEVELS_AT_ONCE]:
            settings = np.array([each for each in waiting if each not in self._seeds], dtype=np.intp)
            if not all(self._test(k, foot, settings)[1].any(axis=0).all() for k in range(len(constraints))):
                return False
            self._unproved[foot] = waiting[-1] + chains.stride
        return True

    def witness(self, k: int, index: int) -> Witness:
        """For a setting that holds: the readings that counted for it until it passed."""
        observations, study = self._observations, self._observations.study
        costs, passed = self._test(k, observations.chains.foot(index), np.array([index]))
        rows = np.isfinite(costs[: passed.argmax() + 1, 0]).nonzero()[0].tolist()
        nearest = min(reversed(rows), key=costs.item)
        used, source = [observations.entries[row].observation for row in rows], observations.entries[nearest]
        mean = sum(each.readings[study.constraints[k].signal] for each in used) / len(used)
        words = (
            f"{len(used)} reading{'s average' if len(used) > 1 else ' of'} {mean:.2g}; from the nearest, at "
            f"{study.space.describe(source.observation.index)}, the slopes allow a change of {costs.item(nearest):.2g}"
        )
        numbers = tuple(each.number for each in used)
        return Witness(str(study.constraints[k]), "readings", words, numbers, source.observation.index)

    def _test(self, k: int, foot: int, settings: Indices) -> tuple[Floats, Mask]:
        """Test "its mean is past constraint k's limit" for some settings of one chain.

        Returns:
            Two arrays of (entries, settings): the cost from each reading that counts for a setting, else infinity;
            and whether the setting's e-value stood at 1 or more after such a reading.
        """
        observations, space = self._observations, self._observations.study.space
        constraint, noise = observations.study.constraints[k], observations.monitors[k].noise
        _, positions, readings, forecasts = observations.columns(k)
        tried = [on_axis[:, None] for on_axis in positions]
        costs = observations.slopes[k].cost(tried, np.unravel_index(settings, space.shape))
        counts = costs < -constraint.excess(forecasts)[:, None]

        rows, gains = counts.nonzero()[0], np.zeros(counts.shape)
        null_means = constraint.limit - constraint.sign * costs[counts]
        gains[counts] = log_e_value(np, noise, constraint.sign, readings[rows], null_means, forecasts[rows])

        # Each share of the risk is multiplied by the readings that came after it was given.
        log_e = math.log(observations.opening_shares[space.electrode_of(foot)]) + gains.cumsum(axis=0)
        if (first := observations.trial_shares.get(foot)) is not None:
            from_trial_share = math.log(observations.entries[first].share) + gains[first:].cumsum(axis=0)
            log_e[first:] = np.logaddexp(log_e[first:], from_trial_share)
        return np.where(counts, costs, np.inf), counts & (log_e >= 0)
