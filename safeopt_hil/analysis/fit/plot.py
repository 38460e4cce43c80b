"""The fit beside the readings that it came from."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from safeopt_hil.analysis import style
from safeopt_hil.analysis.fit.curves import Curve
from safeopt_hil.analysis.fit.estimate import TEN_PERCENT, SignalFit, round_up

MOST_LABELS = 6


def _unit(curves: Sequence[Curve]) -> tuple[float, str]:
    return (1000.0, "mA") if max(curve.levels[-1] for curve in curves) >= 2000 else (1.0, "µA")


def _labelled(words: str, unit: str) -> str:
    return f"{words} ({style.label(unit)})" if unit else words


def _readings(axes: Axes, title: str, curves: Sequence[Curve], response_unit: str) -> None:
    factor, unit = _unit(curves)
    for k, curve in enumerate(curves):
        label = style.label(curve.label) if len(curves) <= MOST_LABELS else None
        axes.plot(curve.levels[curve.level_of] / factor, curve.readings, ".", c=f"C{k}", ms=4, alpha=0.6, label=label)
    axes.set(title=style.label(title, 60), xlabel=f"Amplitude ({unit})", ylabel=_labelled("Response", response_unit))


def _curves(axes: Axes, signal: str, fit: SignalFit, unit: str) -> None:
    _readings(axes, f"{signal} (too thin)" if fit.thin else signal, fit.curves, unit)
    factor = _unit(fit.curves)[0]
    for rise in fit.rises:
        for stage in rise.stages:
            axes.plot(np.exp(stage.ln) / factor, stage.fitted, color=f"C{fit.curves.index(rise.curve)}", lw=1.2)
    steepest = max(fit.rises, key=lambda rise: rise.median).curve
    heights = np.linspace(fit.rest, fit.limit, 20)
    level = min(fit.limit, steepest.isotonic[-1])  # the line passes through the steepest curve here
    amplitudes = np.exp(np.interp(level, steepest.isotonic, steepest.log_levels) + (heights - level) / fit.slope.rate)
    axes.axhline(fit.limit, color="k", ls=":", lw=1, label=f"Limit: {fit.limit:g}")
    label = f"Slope: {round_up(fit.slope.rate * TEN_PERCENT)} per 10%"
    axes.plot(amplitudes / factor, heights, "k--", lw=1.2, label=label)
    crowded = sum(len(curve.readings) for curve in fit.curves) >= 2000  # finding the best place would be slow
    axes.legend(loc="upper left" if crowded else "best")


def _noise(axes: Axes, fit: SignalFit, unit: str) -> None:
    residuals = fit.scatter.residuals
    axes.plot(residuals.level, np.abs(residuals.value), ".", color="0.5", ms=4, alpha=0.6, label="Single deviations")
    levels = np.linspace(0, residuals.level.max(initial=fit.largest), 50)
    label = f"Floor {round_up(fit.noise.floor)}, relative {round_up(fit.noise.relative)}"
    axes.plot(levels, np.sqrt(fit.noise.variance(levels)), "k--", lw=1.2, label=label)
    axes.set(title=f"Noise, shape {fit.noise.shape}", xlabel=_labelled("Mean response", unit))
    axes.set(ylabel=_labelled("Deviation", unit))
    axes.legend(loc="upper left")


def draw(signals: Mapping[str, SignalFit], silent: Mapping[str, Sequence[Curve]], units: Mapping[str, str]) -> Figure:
    """Two panels for each fitted signal, and one for each silent one."""
    panels = 2 * len(signals) + len(silent)
    columns = min(panels, 4)
    rows = math.ceil(panels / columns)
    with style.figure(3.6 * columns, 2.7 * rows) as figure:
        places = (figure.add_subplot(rows, columns, k + 1) for k in range(panels))
        for signal, fit in signals.items():
            _curves(next(places), signal, fit, units.get(signal, ""))
            _noise(next(places), fit, units.get(signal, ""))
        for signal, curves in silent.items():
            _readings(next(places), f"{signal} (no clear rise)", curves, units.get(signal, ""))
    return figure
