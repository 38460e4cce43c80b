"""A muscle's response to the second pulse of a pair, which is depressed as far as the first was a reflex."""

import random
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from safeopt_devices.protocols import FIRST, SECOND
from safeopt_hil.domain.doublets import CLEAR_SDS, RATIO, SUPPRESSION
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.slopes import AxisCost
from safeopt_simulators.roles import Role

REFLEX_LEFT = (0.1, 0.3)
DIRECT_LEFT = (0.7, 0.9)
"""The share of a small first response that the second has: for a reflex, and where motor fibres are reached first."""
DIRECT_SHARE = 1 / 3
"""Of the electrodes, rounded down."""
SHARE_SD = 0.05
"""The scatter of that share from trial to trial."""
CLEAR_FLOORS = 3
"""The reading of a response under this many noise floors is mostly noise, which the second does not follow."""


class Doublets:
    """second = share · first, both from rest, where share = left + (1 − left) · recruited².

    So as a pool is recruited, more of it is reached directly, and the depression is lost.
    """

    def __init__(self, study: Study, roles: Iterable[Role], seed: int) -> None:
        self._study = study
        self._roles = [role for role in roles if role.signal in study.doublets]
        rng, count = np.random.default_rng([seed, 2]), len(study.space.electrodes)
        direct = rng.permutation(count) < int(DIRECT_SHARE * count)
        self._left = {
            role.signal: np.where(direct, rng.uniform(*DIRECT_LEFT, count), rng.uniform(*REFLEX_LEFT, count))
            for role in self._roles
        }
        self.signals = tuple(role.signal + pulse for role in self._roles for pulse in (FIRST, SECOND))

    def means(self, first: Mapping[str, Any], electrode: Any) -> dict[str, Any]:
        """The doublets' signals without noise, from the muscles' means at these electrodes, by number or in arrays."""
        means = {}
        for role in self._roles:
            muscle, size = role.signal, first[role.signal] - role.rest
            left, recruited = self._left[muscle][electrode], np.clip(size / role.height, 0.0, 1.0)
            share = left + (1 - left) * recruited**2
            divisor = np.maximum(size, CLEAR_SDS * role.noise.floor or sys.float_info.min)
            means[muscle + FIRST], means[muscle + SECOND] = first[muscle], role.rest + share * size
            means[muscle + RATIO], means[muscle + SUPPRESSION] = share * size / divisor, (1 - share) * size / divisor
        return means

    def truth(self, first: Mapping[str, Floats]) -> dict[str, Floats]:
        space = self._study.space
        if not self._roles or "electrode" not in space.names:
            return self.means(first, 0)
        return self.means(first, space.positions_on("electrode", np.arange(space.size)))

    def readings(self, first: Mapping[str, float], means: Mapping[str, float], rng: random.Random) -> dict[str, float]:
        """Both pulses' readings. The second follows the first's size in this trial, and has as much noise at rest."""
        readings = {}
        for role in self._roles:
            muscle, mean, floor = role.signal, means[role.signal] - role.rest, role.noise.floor
            usual = float(means.get(muscle + SECOND, role.rest) - role.rest) / mean if mean else 0.0
            share = min(max(rng.gauss(usual, SHARE_SD), 0.0), 1.0)
            evoked = first[muscle] - role.rest if mean > CLEAR_FLOORS * floor else mean
            readings[muscle + FIRST] = first[muscle]
            readings[muscle + SECOND] = role.rest + share * evoked + rng.gauss(0, floor)
        return readings

    def require_obeyed(self, first: Mapping[str, Floats]) -> None:
        """These signals follow from their muscle's, so they cannot be drawn to fit a constraint of their own."""
        space, truth = self._study.space, self.truth(first)
        k = space.names.index("amplitude")
        for each in (each for each in self._study.constraints if each.signal in truth):
            excess = np.minimum(each.excess(truth[each.signal]), 0.0)
            rises = np.moveaxis(np.diff(excess.reshape(space.shape), axis=k), k, -1)
            lower = np.arange(space.shape[k] - 1)
            if (excess[self._study.seeds] == 0).any() or (
                rises > AxisCost(space.axes[k], each).cost(lower, lower + 1)
            ).any():
                raise StudyError(
                    f"In this simulated subject, '{each}' is passed at a seed or is neared faster than the study "
                    "declares. A ratio rises as soon as its muscle responds: lower the seeds, or its rises_over."
                )
