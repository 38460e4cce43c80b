"""From pilot tables to one cautious estimate for each signal, with a plain word wherever the data are thin."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from safeopt_hil.analysis.fit.curves import Curve, curves_of
from safeopt_hil.analysis.fit.kernel import fit_kernel
from safeopt_hil.analysis.fit.scatter import ENOUGH, ENOUGH_FOR_SHAPE, Scatter, fit_scatter
from safeopt_hil.analysis.fit.steepness import Rise, fit_rise, responds
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.study import ModelSpec, Noise, Slope
from safeopt_hil.runs.folder import JOURNAL, stored_study
from safeopt_hil.study import size
from safeopt_hil.study.problems import folded
from safeopt_hil.study.tables import Table, read_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARGIN = 1.2
"""The steepest curve of a pilot is multiplied by this, since the next day's or subject's may be steeper."""
TEN_PERCENT = math.log(1.1)
WORST_RISE, WORST_RELATIVE, WORST_FLOOR = 0.95, 0.45, 0.02
"""What stands in where the data are too thin: the larger of the two presets' figures, as shares of the response."""
MOST_CURVES = 2000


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


@dataclass(frozen=True)
class PilotFit:
    """`silent` names the signals that showed no clear response, and so have no estimate."""

    signals: dict[str, SignalFit]
    silent: dict[str, tuple[Curve, ...]]
    trials: int

    def yaml(self) -> str:
        """The `constraints` and `model` sections of a study, with the notes as comments."""
        from safeopt_hil.analysis.fit.wording import as_yaml

        return as_yaml(self)

    def figure(self) -> Figure:
        from safeopt_hil.analysis.fit.plot import draw

        return draw(self)


def _slope(rises: Sequence[Rise], height: float) -> tuple[float, str | None]:
    """A curve that may be a step says little: beside curves that are resolved, it counts with its likely slope."""
    steepest = max(rises, key=lambda rise: rise.likely)
    bounds = [MARGIN * max(rise.upper if rise.resolved else rise.likely, rise.seen) for rise in rises]
    if 2 * sum(rise.resolved for rise in rises) >= len(rises):
        return max(bounds), None
    return max(*bounds, steepest.upper, WORST_RISE * height / TEN_PERCENT), (
        "Too thin to tell how steep the rise is: the readings do not rule out a jump. The slope is a cautious "
        "stand-in. Cross the threshold in steps of 3% or less, with three readings at each."
    )


def _fit_signal(curves: list[Curve], limit: float | None) -> SignalFit | None:
    scatter = fit_scatter(curves)
    rises = [fit_rise(curve, scatter.typical) for curve in curves if responds(curve, scatter.typical)]
    if not rises or scatter.largest <= 0:
        return None
    largest = max(scatter.largest, *(float(fitted.max()) for rise in rises for _, fitted in rise.fitted))
    rate, coarse = _slope(rises, largest - scatter.rest)
    thin = [coarse] if coarse else []
    noise = scatter.cautious
    if scatter.freedom < ENOUGH:
        noise = Noise(max(scatter.typical.floor, WORST_FLOOR * largest), max(min(noise.relative, 1.0), WORST_RELATIVE))
        thin.append(
            "Too thin to tell the noise: the figures are cautious stand-ins. Take 20 or more readings above threshold."
        )
    notes = []
    if scatter.heavy_tails:
        notes.append("Responses are sometimes far from their mean, or all-or-none: keep shape any.")
    elif scatter.freedom < ENOUGH_FOR_SHAPE:
        notes.append("There are too few responses to vouch for the noise's shape: keep shape any.")
    elif not thin:
        noise = replace(noise, shape="lognormal")
    if falls := any(rise.falls for rise in rises):
        notes.append("The response falls at some higher amplitudes, so worsens_with is left out.")
    if limit is not None and limit > largest > scatter.rest:
        rate *= (limit - scatter.rest) / (largest - scatter.rest)  # the foot of a curve steepens as the response grows
        notes.append("The run stayed below its limit, so the slope is scaled up to what it may be at the limit.")
    elif any(rise.still_rising for rise in rises):
        notes.append(
            "Some curves were still rising at the last amplitude, and may be steeper above it. The slope holds only "
            "for a limit within the responses that were seen."
        )
    model = fit_kernel([rise.curve for rise in rises], scatter.typical, largest)
    slope = Slope(rate, log=True)
    return SignalFit(
        largest,
        limit,
        noise,
        slope,
        not falls,
        model,
        bool(thin),
        (*thin, *notes),
        tuple(curves),
        tuple(rises),
        scatter,
    )


def _gather(tables: list[Table], wanted: Sequence[str]) -> dict[str, list[Curve]]:
    """Each signal's curves from every table that has it."""
    spellings: dict[str, str] = {}
    for header in wanted or [header for table in tables for header in table.signals]:
        spellings.setdefault(folded(header), header)
    if len(spellings) > size.CONSTRAINTS:
        raise InputError(
            f"There are {len(spellings)} signals, and the limit is {size.CONSTRAINTS}. Pick with --signal."
        )
    gathered = {}
    for signal in spellings.values():
        curves, refusals = [], []
        for table in tables:
            try:
                curves += curves_of(table, table.header(signal))
            except InputError as error:
                refusals.append(error)
        if not curves:
            raise refusals[0]
        if len(curves) > MOST_CURVES:
            raise InputError(
                f"{signal} has {len(curves):,} curves, and the limit is {MOST_CURVES:,}. Give fewer tables."
            )
        gathered[signal] = curves
    return gathered


def _limits(tables: list[Table]) -> dict[str, float]:
    """The highest upper limit of each signal, by its folded name, among the pilots that are runs."""
    runs = [folder for table in tables if ((folder := Path(table.name).parent) / JOURNAL).is_file()]
    upper = [each for folder in runs for each in stored_study(folder).constraints if each.sign > 0]
    return {folded(each.signal): each.limit for each in sorted(upper, key=lambda each: each.limit)}


def fit_pilot(pilots: str | PathLike[str] | Iterable[str | PathLike[str]], signals: Sequence[str] = ()) -> PilotFit:
    """Fit every signal, or those named, in one or more tables or run folders. Raises InputError."""
    paths = [pilots] if isinstance(pilots, str | PathLike) else pilots
    tables = [read_trials(path) for path in dict.fromkeys(paths)]
    if not tables:
        raise InputError("Give at least one table or run folder to fit.")
    gathered = _gather(tables, [signals] if isinstance(signals, str) else signals)
    limits = _limits(tables)
    fits = {name: fit for name, curves in gathered.items() if (fit := _fit_signal(curves, limits.get(folded(name))))}
    if any(fit.scatter.heavy_tails for fit in fits.values()):  # one subject's muscles fail together
        fits = {signal: replace(fit, noise=replace(fit.noise, shape="any")) for signal, fit in fits.items()}
    silent = {signal: tuple(curves) for signal, curves in gathered.items() if signal not in fits}
    return PilotFit(fits, silent, sum(map(len, tables)))
