"""The field of a configuration of contacts, and the threshold that it gives a motor pool."""

import numpy as np

from safeopt_hil.domain.array import Array
from safeopt_hil.domain.space import Floats

DEPTH = (0.4, 1.2)  # of the fibres below the array, in pitches
ANODIC_COST = (1.1, 1.5)  # an anode excites too, with this many times a cathode's current
OWN_SD = (0.03, 0.1)  # of ln threshold: what the fields leave unexplained, such as how a pair lies to the fibres


class Fields:
    """Each contact is a point source, and the sources add up. Under contact j, configuration c has the field

        F[c, j] = Σ_i share[c, i] / √(1 + (distance[i, j] / depth)²)

    A pool has fibres under every contact, and those that the field brings nearest to firing set its threshold. So
    an anode beside the cathode raises the threshold, and keeps the field from spreading.
    """

    def __init__(self, array: Array, rng: np.random.Generator, *, smooth: bool = False) -> None:
        self._rng = rng
        depth, anodic_cost, own_sd = (rng.uniform(*each) for each in (DEPTH, ANODIC_COST, OWN_SD))
        self._own_sd = 0.0 if smooth else own_sd
        field = array.fields(depth)
        self._log_drives = np.log(np.maximum(np.maximum(field, -field / anodic_cost), 1e-100))

    def of_configurations(self, thresholds: Floats, losses: Floats) -> tuple[Floats, Floats]:
        """From a pool's ln threshold and plateau loss under each contact, to those of each configuration."""
        needed = thresholds - self._log_drives
        lowest = needed.min(axis=1) + self._own_sd * self._rng.standard_normal(len(needed))
        return lowest, losses[needed.argmin(axis=1)]

    @property
    def usual_shift(self) -> float:
        """By how much the median configuration's ln threshold lies above a lone cathode's."""
        return -float(np.median(self._log_drives.max(axis=1)))
