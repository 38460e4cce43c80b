"""A cautious slope, noise and kernel for one signal, with a note wherever the data are too thin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from safeopt_hil.analysis.fit.curves import Curve
from safeopt_hil.analysis.fit.kernel import fit_kernel
from safeopt_hil.analysis.fit.scatter import MIN_DOF, MIN_DOF_FOR_SHAPE, Scatter, fit_scatter
from safeopt_hil.analysis.fit.steepness import Rise, fit_rise, responds
from safeopt_hil.domain.study import ModelSpec, Noise, Slope

MARGIN = 1.2
"""The steepest curve of a pilot is multiplied by this, since the next day's or subject's may be steeper."""
TEN_PERCENT = math.log(1.1)
WORST_RISE, WORST_RELATIVE, WORST_FLOOR = 0.95, 0.45, 0.02
"""What stands in where the data are too thin: the larger of the two presets' figures, as shares of the response."""


@dataclass(frozen=True)
class SignalFit:
    """What to declare for one signal, in its own units. `largest` is its largest mean response.

    `limit` is the one that the pilot ran under, if it was a run.
    """

    largest: float
    limit: float | None
    noise: Noise
    slope: Slope
    worsens_with_amplitude: bool
    model: ModelSpec
    thin: bool
    notes: tuple[str, ...]
    curves: tuple[Curve, ...]
    rises: tuple[Rise, ...]
    scatter: Scatter


def _slope(rises: Sequence[Rise], height: float) -> tuple[float, list[str]]:
    """The slope to declare, and a warning if most of the curves could be a jump.

    A curve that could be a jump has no useful upper bound, so its median slope counts instead.
    """
    stages = [rise.steepest for rise in rises]
    slopes = [stage.upper if stage.resolved else stage.median for stage in stages]
    slope = MARGIN * max(*slopes, *(rise.observed for rise in rises))
    if 2 * sum(stage.resolved for stage in stages) >= len(stages):
        return slope, []
    steepest = max(stages, key=lambda stage: stage.median)
    return max(slope, steepest.upper, WORST_RISE * height / TEN_PERCENT), [
        "Too thin to tell how steep the rise is: the readings do not rule out a jump. The slope is a cautious "
        "stand-in. Cross the threshold in steps of 3% or less, with three readings at each."
    ]


def fit_signal(curves: list[Curve], limit: float | None) -> SignalFit | None:
    """None if no curve shows a clear response."""
    scatter = fit_scatter(curves)
    rises = tuple(fit_rise(curve, scatter.typical) for curve in curves if responds(curve, scatter.typical))
    if not rises or scatter.largest <= 0:
        return None
    largest = max(scatter.largest, *(float(stage.fitted.max()) for rise in rises for stage in rise.stages))
    rate, notes = _slope(rises, largest - scatter.baseline)
    noise = scatter.cautious
    if scatter.dof < MIN_DOF:
        noise = Noise(max(scatter.typical.floor, WORST_FLOOR * largest), max(min(noise.relative, 1.0), WORST_RELATIVE))
        notes.append(
            "Too thin to tell the noise: the figures are cautious stand-ins. Take 20 or more readings above threshold."
        )
    thin = bool(notes)
    if scatter.heavy_tails:
        notes.append("Responses are sometimes far from their mean, or all-or-none: keep shape any.")
    elif scatter.dof < MIN_DOF_FOR_SHAPE:
        notes.append("There are too few responses to vouch for the noise's shape: keep shape any.")
    elif not thin:
        noise = replace(noise, shape="lognormal")
    if falls := any(rise.falls for rise in rises):
        notes.append("The response falls at some higher amplitudes, so worsens_with is left out.")
    if limit is not None and limit > largest > scatter.baseline:
        # Low on a sigmoid, the slope grows in proportion to the response.
        rate *= (limit - scatter.baseline) / (largest - scatter.baseline)
        notes.append("The run stayed below its limit, so the slope is scaled up to what it may be at the limit.")
    elif any(rise.stages[-1].still_rising for rise in rises):
        notes.append(
            "Some curves were still rising at the last amplitude, and may be steeper above it. The slope holds only "
            "for a limit within the responses that were seen."
        )
    model = fit_kernel([rise.curve for rise in rises], scatter.typical, largest)
    slope = Slope(rate, log=True)
    return SignalFit(largest, limit, noise, slope, not falls, model, thin, tuple(notes), tuple(curves), rises, scatter)
