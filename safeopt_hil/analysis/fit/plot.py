"""The fit beside the readings that it came from."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from safeopt_hil.analysis import style
from safeopt_hil.analysis.fit.curves import Curve
from safeopt_hil.analysis.fit.pilot import TEN_PERCENT, PilotFit, SignalFit
from safeopt_hil.analysis.fit.wording import digits

MOST_LABELS = 6


def _unit(curves: Sequence[Curve]) -> tuple[float, str]:
    return (1000.0, "mA") if max(curve.levels[-1] for curve in curves) >= 2000 else (1.0, "µA")


def _readings(axes: Axes, title: str, curves: Sequence[Curve]) -> None:
    factor, unit = _unit(curves)
    for k, curve in enumerate(curves):
        label = style.label(curve.label) if len(curves) <= MOST_LABELS else None
        axes.plot(
            curve.levels[curve.at] / factor, curve.readings, ".", color=f"C{k}", ms=4, alpha=0.6, label=label or None
        )
    axes.set(xlabel=f"Amplitude ({unit})", ylabel="Response")
    axes.set_title(style.label(title, 60), loc="left")


def _curves(axes: Axes, signal: str, fit: SignalFit) -> None:
    _readings(axes, f"{signal} (too thin)" if fit.thin else signal, fit.curves)
    factor = _unit(fit.curves)[0]
    for rise in fit.rises:
        for ln, fitted in rise.fitted:
            axes.plot(np.exp(ln) / factor, fitted, color=f"C{fit.curves.index(rise.curve)}", lw=1.2)
    steepest = max(fit.rises, key=lambda rise: rise.likely)
    level = np.interp(steepest.steepest_at, *np.hstack(steepest.fitted))
    heights = np.linspace(fit.scatter.rest, fit.largest, 20)
    amplitudes = np.exp(steepest.steepest_at + (heights - level) / fit.slope.rate)
    axes.plot(
        amplitudes / factor, heights, "k--", lw=1.2, label=f"Slope: {digits(fit.slope.rate * TEN_PERCENT)} per 10%"
    )
    axes.legend(edgecolor="none", loc="best" if sum(len(curve.at) for curve in fit.curves) < 2000 else "upper left")


def _noise(axes: Axes, fit: SignalFit) -> None:
    found = fit.scatter.residuals
    axes.plot(found.level, np.abs(found.value), ".", color="0.5", ms=4, alpha=0.6, label="Single deviations")
    levels = np.linspace(0, found.level.max(initial=fit.largest), 50)
    label = f"Floor {digits(fit.noise.floor)}, relative {digits(fit.noise.relative)}"
    axes.plot(levels, np.sqrt(fit.noise.variance(levels)), "k--", lw=1.2, label=label)
    axes.set(xlabel="Mean response", ylabel="Deviation")
    axes.set_title(f"Noise, shape {fit.noise.shape}", loc="left")
    axes.legend(frameon=False, loc="upper left")


def draw(pilot: PilotFit) -> Figure:
    """Two panels for each fitted signal, and one for each silent one."""
    panels = 2 * len(pilot.signals) + len(pilot.silent)
    columns = min(panels, 4)
    rows = math.ceil(panels / columns)
    with style.figure(3.6 * columns, 2.7 * rows) as figure:
        places = (figure.add_subplot(rows, columns, k + 1) for k in range(panels))
        for signal, fit in pilot.signals.items():
            _curves(next(places), signal, fit)
            _noise(next(places), fit)
        for signal, curves in pilot.silent.items():
            _readings(next(places), f"{signal} (no clear rise)", curves)
    return figure
