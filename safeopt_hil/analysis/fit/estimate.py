"""A cautious slope, noise and kernel for one signal, with a note wherever the data are too thin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context

from safeopt_hil.analysis.fit.curves import Curve, response_range
from safeopt_hil.analysis.fit.kernel import fit_kernel
from safeopt_hil.analysis.fit.pooling import pooled_slope
from safeopt_hil.analysis.fit.scatter import MIN_DOF, MIN_DOF_FOR_SHAPE, Scatter, fit_scatter
from safeopt_hil.analysis.fit.steepness import Rise, fit_rise, responds
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.study import ModelSpec, Slope
from safeopt_hil.study.signals import STOP_SDS

EXAMPLE_LIMIT = 0.3
"""The share of the largest response that stands in for the limit, which only the lab can choose."""
TEN_PERCENT = math.log(1.1)
WORST_RISE, WORST_RELATIVE = 0.95, 0.45
"""What stands in where the data are too thin: the worst seen in a person, as shares of the response."""
TELLING_REACH = 0.5
"""A curve tells of the slope at the limit if it gets at least this share as near to it as the nearest curve does."""


def round_up(value: float) -> str:
    """To two significant digits. Up is the cautious side for a slope and for noise."""
    return f"{Context(2, ROUND_CEILING).create_decimal(f'{value:.6g}'):f}"


@dataclass(frozen=True)
class Limit:
    """A signal's upper limit, and a few words on where it came from."""

    value: float
    origin: str


@dataclass(frozen=True)
class SignalFit:
    """What to declare for one signal, in its own units.

    Attributes:
        rest, largest: Its mean at rest, and its largest mean response.
        slope: Of min(mean, limit). It holds for this limit and any lower one.
        stop_at: A halt level, if the study's default would lie above every reading of the pilot.
    """

    rest: float
    largest: float
    limit: float
    limit_origin: str
    stop_at: float | None
    noise: Noise
    slope: Slope
    worsens_with_amplitude: bool
    model: ModelSpec
    thin: bool
    notes: tuple[str, ...]
    curves: tuple[Curve, ...]
    rises: tuple[Rise, ...]
    scatter: Scatter

    @property
    def rises_over(self) -> float:
        """The share more amplitude over which the slope leads from rest to the limit."""
        return math.expm1(min((self.limit - self.rest) / self.slope.rate, math.log(100)))


def _slope(rises: Sequence[Rise], height: float) -> tuple[float, list[str]]:
    """The slope to declare, and a warning if most of the curves could be a jump."""
    nearest = max(rise.reach for rise in rises)
    telling = [rise for rise in rises if rise.reach >= TELLING_REACH * nearest]
    slope = max(pooled_slope(telling), *(rise.observed for rise in rises))
    if 2 * sum(rise.resolved for rise in telling) >= len(telling):
        return slope, []
    return max(slope, WORST_RISE * height / TEN_PERCENT), [
        "Too thin to tell how steep the rise is: the readings do not rule out a jump. The slope is a cautious "
        "stand-in. Cross the threshold in steps of 3% or less, with three readings at each."
    ]


def _stop_at(curves: Sequence[Curve], limit: float, noise: Noise, largest: float) -> float | None:
    """Wide scatter can put the default halt level above all that the muscle gives, so that it would never halt a run.

    This one lies halfway from the limit to the largest response, or else just above what safe settings gave.
    """
    highest = max(float(curve.readings.max()) for curve in curves)
    if largest <= limit or limit + STOP_SDS * noise.sd(limit) <= highest:
        return None
    of_safe_settings = (curve.readings[curve.isotonic[curve.level_of] <= limit] for curve in curves)
    return max((limit + largest) / 2, *(float(readings.max(initial=limit)) for readings in of_safe_settings))


def fit_signal(signal: str, curves: list[Curve], limit: Limit | None) -> SignalFit | None:
    """None if no curve shows a clear response. Raises InputError."""
    rest, largest = response_range(curves)
    if largest <= max(rest, 0.0):
        return None
    if limit is None:
        example = max(rest, 0.0) + EXAMPLE_LIMIT * (largest - max(rest, 0.0))
        limit = Limit(min(float(round_up(example)), (example + largest) / 2), "an example: give your own with --limit")
    elif limit.value <= rest:
        raise InputError(
            f"{signal} rests at {rest:.3g}, which is not below the limit of {limit.value:g}. Give the limit in the "
            "table's units."
        )
    scatter = fit_scatter(curves, limit.value)
    responding = [curve for curve in curves if responds(curve, scatter.typical)]
    rises = tuple(rise for curve in responding if (rise := fit_rise(curve, scatter.typical, rest, limit.value)))
    if not rises:
        return None
    rate, notes = _slope(rises, max(largest, limit.value) - rest)
    noise = scatter.cautious
    if scatter.dof < MIN_DOF:
        noise = Noise(noise.floor, max(min(noise.relative, 1.0), WORST_RELATIVE))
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
    if largest < limit.value:
        notes.append("The responses stayed below the limit, so the slope is scaled up to what it may be at the limit.")
    return SignalFit(
        rest=rest,
        largest=largest,
        limit=limit.value,
        limit_origin=limit.origin,
        stop_at=_stop_at(curves, limit.value, noise, largest),
        noise=noise,
        slope=Slope(rate, log=True),
        worsens_with_amplitude=not falls,
        model=fit_kernel(responding, scatter.typical, largest),
        thin=thin,
        notes=tuple(notes),
        curves=tuple(curves),
        rises=rises,
        scatter=scatter,
    )
