"""The look of every plot. Nothing here uses pyplot or changes the user's own matplotlib settings."""

import io
import os
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import matplotlib
import matplotlib.figure
from cycler import cycler
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from safeopt_hil.domain.formatting import printable

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, SOFT, GREY, PALE = "#1F2933", "#52606D", "#7B8794", "#E4E7EB"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK, GREY)

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.color": INK,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8,
    "axes.formatter.use_mathtext": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares a costly search for one
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "savefig.dpi": 160,
    "svg.fonttype": "none",
    "svg.hashsalt": "safeopt-hil",
    "pdf.fonttype": 42,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {"color": GREY, "labelcolor": INK, "labelsize": 7, "major.size": 2.5, "major.pad": 2}.items()
    },
}
_RC_LOCK = threading.RLock()  # matplotlib's settings are shared by every thread


@contextmanager
def _styled() -> Iterator[None]:
    with _RC_LOCK, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script; an SVG still holds its text
        yield


class Figure(matplotlib.figure.Figure):
    """Keeps the style when it is drawn later, which is when ticks are made. It shows itself in a notebook."""

    def draw(self, renderer: RendererBase) -> None:
        with _styled():
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        with _styled():
            super().savefig(*args, **options)

    def _repr_png_(self) -> bytes:
        return render(self, "png")


@contextmanager
def figure(width: float, height: float, layout: Literal["constrained", "none"] = "constrained") -> Iterator[Figure]:
    """A figure of this size in inches. Text that is added inside the block is never read as mathtext."""
    with _styled():
        drawn = Figure(figsize=(width, height))
        drawn.set_layout_engine(layout)
        yield drawn


def label(text: object, width: int = 40) -> str:
    """A user's name for something, without the control characters that XML forbids.

    It is never cut, since two names may differ only at their ends. Lines of about `width` break between words.
    """
    return textwrap.fill(printable(str(text), " "), max(width, 1), break_long_words=False, break_on_hyphens=False)


def log_ticks(axis: Axis, low: float, high: float, most: int = 5) -> None:
    """Plain numbers on a logarithmic axis from `low` to `high`, whose own labels would need mathtext."""
    locators = [
        *([MaxNLocator(most, steps=[1, 2, 5, 10])] if high < 4 * low else []),
        *(LogLocator(subs=subs, numticks=99) for subs in ([1, 2, 4, 6], [1, 2, 5], [1, 3], [1])),
    ]
    for locator in locators:
        if len(ticks := [tick for tick in locator.tick_values(low, high) if low <= tick <= high]) <= most:
            break
    axis.set_major_locator(FixedLocator(ticks, nbins=most))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))


def render(drawn: matplotlib.figure.Figure, kind: str) -> bytes:
    """The file's bytes, as "svg", "pdf" or "png". They hold no date, so the same figure gives the same bytes."""
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    drawn.savefig(file := io.BytesIO(), format=kind, metadata=undated.get(kind))
    return file.getvalue()


def save(drawn: matplotlib.figure.Figure, path: str | os.PathLike[str]) -> None:
    """In the format that the name's ending gives."""
    Path(path).write_bytes(render(drawn, Path(path).suffix.lower().removeprefix(".")))
