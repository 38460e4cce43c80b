"""Recruitment curves: for each electrode, a panel for the goal above one for each other signal of the study."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon, Rectangle

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.quantities import axis_label, display_unit
from safeopt_hil.analysis.report.sites import Site, swept_axis
from safeopt_hil.domain.space import Floats, Mask

COLUMNS = 4
GAP_X, GAP_Y = 0.14, 0.1
"""Between panels, in inches."""
MOST_POINTS = 150
"""Along one curve. The certified range is drawn from every setting."""
DOTS: dict[str, dict[str, Any]] = {
    "here": {"marker": "o", "ms": 2.7, "mew": 0, "color": style.INK, "alpha": 0.7},
    "other": {"marker": "o", "ms": 2.6, "mew": 0.5, "color": style.GREY, "mfc": "none"},
    "moved": {"marker": "+", "ms": 3, "mew": 0.5, "color": style.GREY},
    "void": {"marker": "x", "ms": 4, "mew": 0.9, "color": style.PURPLE},
}
LEGEND = {
    "here": "Reading",
    "other": "Other parameters",
    "moved": "Before it moved",
    "void": "Invalid or void",
    "fit": "Fitted curve",
    "threshold": "Threshold (95%)",
    "model": "Model and bounds",
    "truth": "Simulator's truth",
    "certified": "Certified range",
    "lapsed": "Certified earlier",
    "limit": "Limit on the mean",
    "provided": "Asked of the result",
    "best": "Recommended",
}


def draw_curves(found: Findings, sites: Sequence[Site]) -> style.Figure:
    """One electrode fills a column, and more fill a page. Each signal has one scale for the whole run."""
    panels, names = _Panels(found, sites), found.names
    drawn = [[panels.artists(site, name) for name in names] for site in sites]
    keys = {key: artist for column in drawn for panel in column for key, artist in panel}
    legend = [(keys[key], words) for key, words in LEGEND.items() if key in keys]
    columns = min(len(sites), 3 if len(sites) in (5, 6, 9) else COLUMNS)
    width, tall = (frames.COLUMN, 1.12) if columns == 1 else (frames.PAGE, 1.05 if columns < 4 else 0.8)
    tall = frames.room_for(names, tall, 2 * tall)
    pitch = (width - frames.LEFT - frames.RIGHT + GAP_X) / columns
    head = 0.06 + frames.legend_shape([words for _, words in legend], width)[1]
    titles = 0.34 if panels.fixed_values(sites[0]) else 0.24
    block, rows = titles + len(names) * (tall + GAP_Y), math.ceil(len(sites) / columns)
    with style.figure(width, head + rows * block + frames.BOTTOM - GAP_Y, "none") as figure:
        for n, site in enumerate(sites):
            left, top = frames.LEFT + n % columns * pitch, head + n // columns * block + titles
            for k, name in enumerate(names):
                axes = frames.place(figure, left, top + k * (tall + GAP_Y), pitch - GAP_X, tall)
                for _, artist in drawn[n][k]:
                    axes.add_artist(artist)
                panels.scale(axes, name, x=k == len(names) - 1 and n + columns >= len(sites), y=n % columns == 0)
                if not site.tried:
                    frames.note(axes, "not tried")
                if k == 0:
                    panels.title(axes, site, pitch - GAP_X)
        frames.legend(figure, legend)
    return figure


def _spans(x: Floats, mask: Mask) -> list[tuple[float, float]]:
    """The first and the last x of each unbroken stretch."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(x[edges[::2]].tolist(), x[edges[1::2] - 1].tolist(), strict=True))


Artists = list[tuple[str, Artist]]
"""Each with its key in the legend."""


class _Panels:
    """What the panels share. They are made of plain artists, which spares matplotlib's rescaling after each one."""

    def __init__(self, found: Findings, sites: Sequence[Site]) -> None:
        self._found, self._view, self._space = found, found.view, found.study.space
        self._axis = swept_axis(self._space)
        self._divisor, self._unit = display_unit(self._axis)
        self._x = x = self._axis.numbers / self._divisor
        last = max(self._last(site) for site in sites)
        last = min(last + max(last // 6, 2), len(x) - 1)  # a little past the readings
        self._drawn = np.unique(np.linspace(0, last, MOST_POINTS).round().astype(int))
        self._log = last > 1 and x[0] > 0 and x[last] > 2 * x[0] and x[last] - x[last - 1] > 1.5 * (x[1] - x[0])
        self._ends = self._xlim(float(x[0]), float(x[last]))
        self._ranges = {name: self._range(name) for name in found.names}
        self._thresholds = {(each.electrode, each.signal, *each.others.values()): each for each in found.thresholds}

    def _last(self, site: Site) -> int:
        """The highest position on the axis that was tried or certified there."""
        tried = self._space.positions_on(self._axis.name, np.array([row.index for row in site.rows], dtype=np.intp))
        return int(max(tried.max(initial=0), np.flatnonzero(self._view.reached[site.line]).max(initial=0)))

    def _xlim(self, low: float, high: float) -> tuple[float, float]:
        if self._log:
            return low / (margin := (high / low) ** 0.03), high * margin
        margin = 0.03 * (high - low) or 0.2 * high or 1.0
        return low - margin, high + margin

    def _range(self, name: str) -> tuple[float, float]:
        found = self._found
        valid = [row for row in found.state.rows if row.status == "valid"]
        values = found.readings_of(name, valid).values.tolist()
        for levels in (found.study.constraints, found.study.objective.provided):
            values += [1.3 * each.limit for each in levels if each.signal == name]
        values += [1.3 * each.level for each in found.thresholds if each.signal == name][:1]
        values += [found.goal_at(found.best.setting)] if found.best and name == found.goal else []
        return frames.padded(values, 0.12)

    def artists(self, site: Site, name: str) -> Artists:
        found = self._found
        artists = self._certified(site, name) + self._model(site, name) + self._fit(site, name)
        if found.truth and name in found.truth.means and site.tried:
            truth = found.truth.means[name][site.line[self._drawn]]
            artists.append(("truth", Line2D(self._x[self._drawn], truth, color=style.INK, lw=1, ls=frames.DOTTED)))
        for key, levels, colour in (
            ("limit", found.study.constraints, style.RED),
            ("provided", found.study.objective.provided, style.PURPLE),
        ):
            for level in (each.limit for each in levels if each.signal == name):
                artists.append((key, Line2D(self._ends, [level, level], color=colour, lw=1.1, ls=frames.DASHED)))
        artists += self._readings(site, name)
        if site.recommended and site.best and name == found.goal:
            at = self._x[site.line == site.best.setting]
            star = Line2D(
                at,
                [found.goal_at(site.best.setting)],
                ls="",
                marker="*",
                ms=11,
                mfc=style.ORANGE,
                mec=style.INK,
                mew=0.5,
            )
            star.set_zorder(4)
            artists.append(("best", star))
        return artists

    def _certified(self, site: Site, name: str) -> Artists:
        certified, reached = (
            self._view.certified[site.line] & self._view.wanted[site.line],
            self._view.reached[site.line],
        )
        (low, high), artists = self._ranges[name], Artists()
        for key, mask, colour in (
            ("lapsed", reached & ~certified, style.ORANGE),
            ("certified", certified, self._found.colour),
        ):
            for first, last in _spans(self._x, mask):
                artists.append(("", Rectangle((first, low), last - first, high - low, color=colour, alpha=0.07, lw=0)))
                artists.append((key, Rectangle((first, low), last - first, 0.045 * (high - low), color=colour, lw=1.5)))
        return artists

    def _model(self, site: Site, name: str) -> Artists:
        """Where a GP certifies, and only as far as the readings go: past them it sinks back to its prior."""
        study = self._found.study
        if study.certificate == "measured" or not site.rows or all(each.signal != name for each in study.constraints):
            return []
        at, (low, high) = self._drawn[self._drawn <= self._last(site)], self._ranges[name]
        x, line, belief = self._x[at], site.line[at], self._found.state.search.beliefs[name]
        edge = np.concatenate([belief.lower[line], belief.upper[line][::-1]]).clip(2 * low - high, 2 * high - low)
        band = Polygon(np.column_stack([[*x, *x[::-1]], edge]), color=style.SKY, alpha=0.25, lw=0, zorder=0)
        return [("model", band)]

    def _fit(self, site: Site, name: str) -> Artists:
        """Over the amplitudes that were tried."""
        setting = self._space.setting(int(site.line[0]))
        others = [
            setting[axis.name]
            for axis in self._space.axes
            if len(axis) > 1 and axis.name not in ("electrode", "amplitude")
        ]
        threshold = self._thresholds.get((site.name, name, *others))
        if self._axis.name != "amplitude" or threshold is None or (curve := self._found.curve(threshold)) is None:
            return []
        ua = np.linspace(threshold.readings.amplitudes[0], threshold.readings.amplitudes[-1], MOST_POINTS // 2)
        bar = np.array([threshold.lower, threshold.amplitude, threshold.upper]) / self._divisor
        look: dict[str, Any] = {"marker": "D", "markevery": [1], "ms": 4, "mfc": "white", "lw": 2.2, "zorder": 3}
        return [
            ("fit", Line2D(ua / self._divisor, curve(ua), color=style.BLUE, lw=1.2, zorder=2.5)),
            ("threshold", Line2D(bar, [threshold.level] * 3, color=style.BLUE, solid_capstyle="butt", **look)),
        ]

    def _readings(self, site: Site, name: str) -> Artists:
        indices = np.array([row.index for row in site.rows], dtype=np.intp)
        at = self._space.positions_on(self._axis.name, indices)
        values = self._found.values(name, site.rows)
        valid, here = np.array([row.status == "valid" for row in site.rows], dtype=bool), site.line[at] == indices
        values = np.clip(values, *self._ranges[name])  # only an invalid one can lie outside, and is drawn at the edge
        moved = valid & np.array([row.number <= self._found.state.moved_after for row in site.rows], dtype=bool)
        masks = {"moved": moved, "other": valid & ~moved & ~here, "here": valid & ~moved & here, "void": ~valid}
        return [
            (key, Line2D(*frames.thinned(self._x[at[given]], values[given]), ls="", **DOTS[key]))
            for key, mask in masks.items()
            if (given := mask & ~np.isnan(values)).any()
        ]

    def scale(self, axes: Axes, name: str, *, x: bool, y: bool) -> None:
        """Only the outer panels have ticks."""
        if self._log:
            axes.set_xscale("log")
        axes.set_xlim(self._ends)
        frames.set_y(axes, self._ranges[name], self._found.label(name), 4)
        (style.log_ticks if self._log else frames.ticks)(axes.xaxis, *self._ends, 5)
        axes.set_xlabel(axis_label(self._axis).capitalize() + (f" ({self._unit})" if self._unit else ""))
        axes.xaxis.set_visible(x)
        axes.yaxis.set_visible(y)

    def fixed_values(self, site: Site) -> str:
        """The values that the curve holds fixed, of the parameters that the study varies."""
        return self._found.setting(int(site.line[0]), ("electrode", "amplitude", self._axis.name))

    def title(self, axes: Axes, site: Site, inches: float) -> None:
        others = self.fixed_values(site)
        frames.fit(axes.set_title("", fontweight="bold", pad=11 if others else 4), site.name, inches)
        if others:
            text = axes.text(0, 1.03, "", transform=axes.transAxes, fontsize=6.5, color=style.SOFT, va="bottom")
            frames.fit(text, others, inches)
