"""How good each setting is by the study's objective, given the means of its signals."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from safeopt_devices.errors import TrainError
from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.stimulus import charge_pc, phase_charge_pc, train_for
from safeopt_hil.domain.study import Study

CHARGE_AXES = ("pulse_width", "pulses", "frequency")
"""Besides the amplitude, these can change a train's charge: the frequency sets how many pulses a ramp takes."""


@lru_cache(maxsize=4)
def doses(study: Study) -> Floats:
    """Over D, what the objective makes least: the amplitude in uA, or the charge of a whole train in nC."""
    space, k = study.space, study.space.names.index("amplitude")
    per_ua = _charge_per_ua_pc(study) / 1000 if study.objective.least == "charge" else 1.0
    return frozen(np.broadcast_to(space.along(k, space.axes[k].numbers) * per_ua, space.shape))


def _charge_per_ua_pc(study: Study) -> Floats:
    """Shaped to broadcast over the grid. Infinite where no train can be made."""
    space = study.space
    if study.limits is None:  # it has no trains, so its values need not be whole
        along = {
            name: space.along(k, space.axes[k].numbers) for k, name in enumerate(space.names) if name in CHARGE_AXES
        }
        return np.asarray(phase_charge_pc(1.0, along["pulse_width"], study.waveform) * along.get("pulses", 1))
    k = space.names.index("amplitude")
    level = int((space.axes[k].numbers > 0).argmax())
    per_ua = np.full([len(axis) if axis.name in CHARGE_AXES else 1 for axis in space.axes], np.inf)
    for positions in np.ndindex(per_ua.shape):
        with suppress(TrainError):
            train = train_for(study, int(np.dot(positions, space.strides)) + level * space.strides[k])
            per_ua[positions] = charge_pc(train) / max(train.amplitude_ua, 1)
    return per_ua


def meets(study: Study, means: Mapping[str, Any]) -> Any:
    """Whether these means meet every condition under `provided`; also for arrays of them."""
    met = np.True_
    for condition in study.objective.provided:
        met = met & (condition.excess(means[condition.signal]) <= 0)
    return met


def merit(study: Study, means: Mapping[str, Any], at: Any = slice(None)) -> Any:
    """More is better: the weighted sum, or one over the dose; −∞ where a condition is not met.

    `means` are those at the settings `at`, by default all of D.
    """
    objective = study.objective
    value = 1 / np.maximum(doses(study)[at], 1e-100) if objective.least else objective.value(means)
    return np.where(meets(study, means), value, -np.inf)
