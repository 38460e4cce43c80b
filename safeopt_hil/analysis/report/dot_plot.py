"""Amplitudes by electrode, such as thresholds or ceilings, for several signals or several days."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.engine.thresholds import Threshold

NOT_REACHED, BELOW_RANGE = "Not reached by there", "Reached below there"
ARROWS = {NOT_REACHED: ">", BELOW_RANGE: "<"}


class Dot(NamedTuple):
    """An amplitude in µA, with its interval. With one of the `ARROWS`, it only bounds the figure that is sought."""

    at: float
    lower: float
    upper: float
    arrow: str = ""

    @classmethod
    def of(cls, threshold: Threshold) -> "Dot | None":
        if threshold.amplitude and threshold.lower and threshold.upper:
            return cls(threshold.amplitude, threshold.lower, threshold.upper)
        if not len(tried := threshold.readings.amplitudes):
            return None
        at, arrow = (tried[0], BELOW_RANGE) if threshold.status == "below_range" else (tried[-1], NOT_REACHED)
        return cls(at, at, at, arrow)


def marker(k: int, size: float = 4) -> dict[str, Any]:
    """Shape as well as colour tells the series apart, also on a page in black and white."""
    colours = [colour for colour in style.COLOURS if colour != style.GREEN]  # which is kept for what is certified
    return {"color": colours[k % len(colours)], "marker": "os^DP"[k % 5], "ms": size, "mew": 0}


def draw_dots(
    names: Sequence[str], series: Mapping[str, Mapping[str, Dot | None]], title: str, unit: tuple[float, str]
) -> style.Figure:
    """A row for each name. Where a series has no dot, the row says that it was not tried."""
    every = [dot for dots in series.values() for name in names if (dot := dots.get(name))]
    keys = [(Line2D([], [], ls="", **marker(k)), name) for k, name in enumerate(series)]
    for words in dict.fromkeys(dot.arrow for dot in every if dot.arrow):
        keys.append((Line2D([], [], ls="", marker=ARROWS[words], ms=4, mfc="none", mec=style.GREY), words))
    left, top = (
        0.15 + frames.room_for(names, 0.4, 1.7),
        0.1 + frames.legend_shape([w for _, w in keys], frames.COLUMN)[1],
    )
    tall, ends = (
        0.1 + max(0.17, 0.1 * len(series)) * len(names),
        frames.padded([dot.upper / unit[0] for dot in every], 0),
    )
    with style.figure(frames.COLUMN, top + tall + frames.BOTTOM, "none") as figure:
        axes = frames.place(figure, left, top, frames.COLUMN - left - frames.RIGHT, tall)
        for k, dots in enumerate(series.values()):
            look, shift = marker(k), 0.8 * ((k + 0.5) / len(series) - 0.5)
            for y, name in enumerate(names):
                if (dot := dots.get(name)) is None:
                    axes.text(0.02 * ends[1], y + shift, "not tried", fontsize=6, va="center", color=look["color"])
                    continue
                hollow: dict[str, Any] = {"marker": ARROWS[dot.arrow], "mfc": "none", "mew": 0.7} if dot.arrow else {}
                x = [each / unit[0] for each in (dot.lower, dot.at, dot.upper)]
                axes.add_artist(Line2D(x, [y + shift] * 3, markevery=[1], lw=1, **look | hollow))
        for y, name in enumerate(names):
            if y % 2 == 0:
                axes.add_artist(Rectangle((0, y - 0.5), ends[1], 1, color=style.PALE, alpha=0.4, lw=0, zorder=0))
            text = axes.text(-0.02 * ends[1], y, "", fontsize=7, ha="right", va="center")
            frames.fit(text, name, left - 0.1)
        axes.set(xlim=ends, ylim=(len(names) - 0.5, -0.5), yticks=[])
        frames.fit(axes.xaxis.label, f"{title} ({unit[1]})", frames.COLUMN - left, 2)
        frames.ticks(axes.xaxis, *ends)
        frames.legend(figure, keys)
    return figure
