"""Axes at fixed places, measured in inches. A layout engine would cost more than all the drawing."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from safeopt_hil.analysis import style
from safeopt_hil.domain.space import Floats

COLUMN, PAGE = 3.5, 7.2
"""The widths of a journal's column and page."""
LEFT, RIGHT, BOTTOM = 0.66, 0.14, 0.4
LEGEND_ROW = 0.165
DOTTED, DASHED = (0, (1, 1.4)), (0, (4, 2))
"""For the simulator's truth, and for a limit."""
SMALL_TYPE = 6.5
"""In points. A label is broken into lines before it is made smaller than this."""
MANY_DOTS, CELLS_ACROSS, CELLS_DOWN = 300, 50, 24
"""Of more dots than so many, one is drawn in each cell of a grid."""


def place(figure: style.Figure, left: float, top: float, width: float, height: float) -> Axes:
    """`top` is measured down from the figure's top."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def legend_shape(names: Sequence[str], width: float) -> tuple[int, float]:
    """The columns that a legend of these names can have, and its height in inches."""
    columns = max(int(width / (room_for(names, 0.5, width) + 0.4)), 1)
    return columns, LEGEND_ROW * math.ceil(len(names) / columns)


def chart(figure: style.Figure, legend_height: float) -> Axes:
    """The whole figure, below its legend."""
    (across, down), top = figure.get_size_inches(), 0.14 + legend_height
    return place(figure, LEFT, top, across - LEFT - RIGHT, down - top - BOTTOM)


def legend(figure: style.Figure, keys: Sequence[tuple[Artist, str]]) -> None:
    """Along the top. The labels are given apart, since matplotlib hides an artist's own if it starts with "_"."""
    columns, _ = legend_shape([words for _, words in keys], figure.get_size_inches()[0])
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
        fit(text, words, figure.get_size_inches()[0] / columns - 0.25)


def fit(text: Text, words: str, inches: float, lines: int = 1) -> None:
    """Write all of these words within a length: in smaller type if need be, and then on up to so many lines."""
    size = float(text.get_fontsize())
    em = 0.68 if text.get_fontweight() == "bold" else 0.6  # the width of an average letter
    room = 72 * inches / em
    width = int(room / min(size, SMALL_TYPE))
    while (broken := style.label(words, width)).count("\n") >= lines:
        width += 1 + width // 10
    text.set(text=broken, fontsize=min(size, room / max(1, *map(len, broken.split("\n")))))


def room_for(names: Iterable[str], least: float, most: float) -> float:
    """The inches that the longest of these takes in small type."""
    return min(max(least, *(0.6 * SMALL_TYPE / 72 * len(name) for name in names), least), most)


def thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Of a great many dots, those that others would not hide. Each dot costs time and bytes."""
    if len(x) <= MANY_DOTS:
        return x, y
    across, down = ((each - each.min()) / (np.ptp(each) or 1.0) for each in (x, y))
    kept = np.unique(across * CELLS_ACROSS // 1 * (CELLS_DOWN + 1) + down * CELLS_DOWN // 1, return_index=True)[1]
    return x[kept], y[kept]


def note(axes: Axes, words: str) -> None:
    """In the middle of a panel that has nothing to show."""
    axes.text(0.5, 0.5, words, transform=axes.transAxes, ha="center", va="center", color=style.GREY, fontsize=7)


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
    fit(axes.yaxis.label, title, axes.bbox.height / axes.figure.dpi + 0.06, 2)


def set_trials(axes: Axes, trials: int) -> None:
    axes.set_xlim(0, top := 1.02 * max(trials, 1))
    ticks(axes.xaxis, 0, top, 6, whole=True)
    axes.set_xlabel("Trial")
