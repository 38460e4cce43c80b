"""Axes at fixed places, measured in inches. A layout engine would cost more than all the drawing."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from safeopt_hil.analysis import style

COLUMN, PAGE = 3.5, 7.2
"""The widths of a journal's column and page."""
LEFT, RIGHT, BOTTOM = 0.58, 0.14, 0.4
LEGEND_ROW = 0.165
DOTTED, DASHED = (0, (1, 1.4)), (0, (4, 2))
"""For the simulator's truth, and for a limit."""


def place(figure: style.Figure, left: float, top: float, width: float, height: float) -> Axes:
    """`top` is measured down from the figure's top."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def chart(figure: style.Figure, legend_rows: int) -> Axes:
    """The whole figure, below its legend."""
    (across, down), top = figure.get_size_inches(), 0.14 + LEGEND_ROW * legend_rows
    return place(figure, LEFT, top, across - LEFT - RIGHT, down - top - BOTTOM)


def legend(figure: style.Figure, keys: Sequence[tuple[Artist, str]], columns: int) -> None:
    """Along the top. The labels are given apart, since matplotlib hides an artist's own if it starts with "_"."""
    box = figure.legend(
        [artist for artist, _ in keys],
        ["-"] * len(keys),
        loc="upper center",
        ncols=columns,
        fontsize=7,
        borderaxespad=0.3,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.2,
        labelspacing=0.45,
    )
    for text, (_, words) in zip(box.get_texts(), keys, strict=True):
        text.set_text(words)


def padded(values: Sequence[float], below: float = 0.05, above: float = 0.1) -> tuple[float, float]:
    """Limits that hold these values and zero."""
    low, high = min(0.0, *values, 0.0), max(0.0, *values, 0.0)
    span = high - low if high - low > 1e-200 else 1.0
    return low - below * span, low + (1 + above) * span


def ticks(axis: Axis, low: float, high: float, most: int = 5, *, whole: bool = False) -> None:
    """Set fixed ticks. An automatic locator would compute them again many times in each drawing."""
    found = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
    axis.set_major_locator(FixedLocator(found[(low <= found) & (found <= high)].tolist()))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))


def _tick(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if 1e4 <= abs(value) < 1e9 and abs(value) >= size:
            return f"{value / size:.4g}{suffix}".replace("-", "−")
    return f"{value + 0.0:.4g}".replace("-", "−")


def set_y(axes: Axes, limits: tuple[float, float], title: str, most: int = 5, *, whole: bool = False) -> None:
    axes.set_ylim(limits)
    ticks(axes.yaxis, *limits, most, whole=whole)
    axes.set_ylabel(title)


def set_trials(axes: Axes, trials: int) -> None:
    axes.set_xlim(0, top := 1.02 * max(trials, 1))
    ticks(axes.xaxis, 0, top, 6, whole=True)
    axes.set_xlabel("Trial")
