"""Thresholds that fall: docs/guarantee.md, "Drift". A fall acts on the subject as a rise in amplitude would."""

import math
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.domain.study import Study
from safeopt_hil.safety.chains import Chains


class Epoch(NamedTuple):
    """A stretch of the run whose readings are tested together. Without drift it has no end.

    Attributes:
        rate: How fast thresholds may fall, in ln amplitude per second.
        fall: How far they may fall in the whole epoch.
    """

    end_s: float
    rate: float
    fall: float
    opening_share: float


class Drift:
    """`declared` is the study's rate, in ln amplitude per second. It is 0 where the certificate knows no drift."""

    def __init__(self, study: Study, chains: Chains) -> None:
        self.declared = -math.log1p(-study.drift) / 3600 if chains.drifts else 0.0
        self._slopes = [each.slopes.get("amplitude") for each in study.constraints]
        self._amplitudes = study.space.axis("amplitude").numbers if chains.drifts else np.arange(chains.length)

    def cost(self, k: int, level: Any, fall: Any) -> Any:
        """The most by which such a fall can worsen constraint k's mean, at this level of a chain. Also for arrays."""
        if not self.declared or (slope := self._slopes[k]) is None:
            return 0.0
        return slope.rate * (fall if slope.log else self._amplitudes[level] * np.expm1(fall))

    def carried(self, level: Any, until_s: Any, epoch: Epoch) -> Any:
        """A level was safe until some time. This is the highest that is therefore safe throughout a later epoch."""
        if not self.declared:
            return level
        highest = self._amplitudes[level] * np.exp(-epoch.rate * (epoch.end_s - until_s))
        return np.minimum(self._amplitudes.searchsorted(highest, "right") - 1, level)  # −1, for none, stays so
