"""From raw samples to a response: finding the pulses, cutting the sweeps and measuring them. No I/O."""

import math

import numpy as np
from numpy.typing import NDArray

from safeopt_devices.emg.settings import Metric

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

NEAR_CLIPPING = 0.99
"""An amplifier's rails lie a little inside its nominal range."""
LAST_DIGITS = 1e-9
"""A small peak-to-peak is a few steps of the converter, so it would repeat by chance, as a stuck sensor's does. With
this share of the sweep's scatter added, it repeats only if its samples do."""


class Unmeasurable(Exception):
    """These samples give no reading that can be trusted. The message says why."""


class Clipped(Unmeasurable):
    """The response is at least as large as it looks."""


def samples_in(seconds: float, rate_hz: float) -> int:
    """Rounded up, but not for an error in the last digit."""
    return math.ceil(seconds * rate_hz - 1e-9)


def jumps(trace: Floats, jump: float, rising: bool) -> Indices:
    """The samples that differ from the one before by at least `jump`; if `rising`, only upwards."""
    with np.errstate(invalid="ignore"):
        change = np.diff(trace)
    return np.flatnonzero((change if rising else np.abs(change)) >= jump) + 1


def onsets(edges: Indices, count: int, period: float, slack: float, late: float, tail: float) -> Indices:
    """The first sample of each of `count` pulses, the first of which is the first edge. All lengths are in samples.

    Each pulse needs an edge one period after the last, at most `slack` early or `late` late. Other edges are taken
    for part of a pulse or of its response if they lie within `tail` after one; any other makes the timing ambiguous.
    """
    if not len(edges):
        raise Unmeasurable("no pulse shows in the stream; check the timing channel and its `jump`")
    found = [int(edges[0])]
    while len(found) < count:
        due = found[-1] + period
        near = edges[np.searchsorted(edges, due - min(slack, period / 2)) :][:1]
        if not len(near) or near[0] > due + late:
            raise Unmeasurable(f"pulse {len(found) + 1} of {count} does not show in the stream when it is due")
        found.append(int(near[0]))
    starts = np.array(found, dtype=np.intp)
    if (edges - starts[np.searchsorted(starts, edges, side="right") - 1] > tail).any():
        raise Unmeasurable("something other than the pulses jumps on the timing channel; raise its `jump`")
    return starts


def sweeps(trace: Floats, starts: Indices, first: int, last: int) -> Floats:
    """(pulses, last − first + 1): the samples from `first` to `last` after each start, both included."""
    if last - first < 2:
        raise Unmeasurable("the window holds fewer than 3 samples; widen it, or sample faster")
    if starts[-1] + last >= len(trace):
        raise Unmeasurable("the stream stopped before the window's end")
    cut: Floats = trace[starts[:, None] + np.arange(first, last + 1)]
    return cut


def require_usable(cut: Floats, clips_at: float, flat_below: float) -> None:
    """A clipped or flat sweep reads low, which would pass for safe."""
    if not np.isfinite(cut).all():
        raise Unmeasurable("samples are missing from a sweep")
    if np.abs(cut).max() >= NEAR_CLIPPING * clips_at:
        raise Clipped("a sweep is clipped, so the response may be large; lower the amplifier's gain")
    if np.ptp(cut, axis=1).min() <= flat_below:
        raise Unmeasurable("a sweep is flat; check the recording electrode")


def response(cut: Floats, metric: Metric, baseline: float, rate_hz: float) -> float:
    """The mean over the sweeps of max − min, or of ∫ |sweep − baseline| dt with t in ms (by trapezoids)."""
    if metric == "peak_to_peak":
        return float((np.ptp(cut, axis=1) + LAST_DIGITS * cut.std(axis=1)).mean())
    return float(np.trapezoid(np.abs(cut - baseline), dx=1e3 / rate_hz, axis=1).mean())
