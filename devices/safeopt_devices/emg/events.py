"""What stands clear of a trace's own noise, and when: a stimulus artifact, or a response in the wrong place.

One measure serves throughout. The swing of a short stretch of samples is its maximum minus its minimum, so that
neither an offset nor a slow drift counts.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from safeopt_devices.emg.metrics import Floats

MAINS_CYCLE_S = 0.02
"""One cycle at 50 Hz, and a little more than one at 60 Hz."""
QUIET_CYCLES = 5
"""Noise is measured over this many mains cycles before the train."""
CLEAR = 2.5
"""A swing stands clear at this many times the noise."""
COARSEST_STEP = 1e-3
"""One step of a converter of 11 bits, as a share of its full scale."""


def quiet_samples(rate_hz: float) -> int:
    """How many samples `clear_level` needs from before the train."""
    return QUIET_CYCLES * math.ceil(MAINS_CYCLE_S * rate_hz)


def swings(trace: Floats, width: int) -> Floats:
    """The swing of each run of `width` samples. Entry i ends at sample i + width − 1. A NaN in a run gives 0."""
    if len(trace) < width:
        return np.zeros(0)
    with np.errstate(invalid="ignore"):
        found: Floats = np.nan_to_num(np.ptp(sliding_window_view(trace, width), axis=1), posinf=0.0)
    return found


def clear_level(quiet: Floats, width: int, step: float) -> float:
    """The swing that noise like `quiet` does not reach: CLEAR × the median over mains cycles of the largest swing.

    Hum of any shape shows in every cycle, so it counts in full. A heartbeat or a twitch shows in few, so it does not
    hide an artifact. Noise is never taken to be less than `step`, the converter's resolution.
    """
    largest = [cycle.max(initial=0.0) for cycle in np.array_split(swings(quiet, width), QUIET_CYCLES)]
    return CLEAR * max(float(np.median(largest)), step)


def converter_step(trace: Floats, clips_at: float) -> float:
    """The smallest change in the trace. On a coarse converter a dead input is constant but for a rare single step."""
    changes = swings(trace, 2)
    return float(changes[changes > 0].min(initial=COARSEST_STEP * clips_at))


def first_above(trace: Floats, width: int, level: float) -> int | None:
    """The first sample at which the swing passes `level`, if any does."""
    above = np.flatnonzero(swings(trace, width) > level)
    return int(above[0]) + width - 1 if len(above) else None


def sharpest(trace: Floats) -> int:
    """The sample that differs most from the one before it."""
    return int(swings(trace, 2).argmax()) + 1 if len(trace) > 1 else 0
