"""Recruitment curves: for each electrode, a panel for the objective above one for each constrained signal."""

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
from safeopt_hil.analysis.report.quantities import axis_label, display_unit, format_setting
from safeopt_hil.analysis.report.sites import Site, swept_axis
from safeopt_hil.domain.space import Floats, Indices, Mask

COLUMNS = 4
GAP_X, GAP_Y = 0.14, 0.08
"""Between panels, in inches."""
MOST_POINTS = 300
"""Along one curve. The certified range is drawn from every setting."""
DOTS: dict[str, dict[str, Any]] = {
    "here": {"marker": "o", "ms": 2.7, "mew": 0, "color": style.INK, "alpha": 0.8},
    "other": {"marker": "o", "ms": 2.6, "mew": 0.5, "color": style.GREY, "mfc": "none"},
    "void": {"marker": "x", "ms": 4, "mew": 0.9, "color": style.PURPLE},
}


def draw_curves(found: Findings, sites: Sequence[Site]) -> style.Figure:
    """One electrode fills a column, and more fill a page. Each signal has one scale for the whole run."""
    panels = _Panels(found)
    columns = min(len(sites), 3 if len(sites) in (5, 6, 9) else COLUMNS)
    width, tall = (frames.COLUMN, 1.12) if columns == 1 else (frames.PAGE, 1.05 if columns < 4 else 0.8)
    pitch = (width - frames.LEFT - frames.RIGHT + GAP_X) / columns
    legend_columns, rows = 2 if columns == 1 else 4, math.ceil(len(sites) / columns)
    head = 0.06 + frames.LEGEND_ROW * math.ceil(panels.legend_length(sites) / legend_columns)
    titles = 0.34 if panels.fixed_values(sites[0]) else 0.24
    block = titles + len(panels.names) * (tall + GAP_Y)
    with style.figure(width, head + rows * block + frames.BOTTOM - GAP_Y, "none") as figure:
        for n, site in enumerate(sites):
            left, top = frames.LEFT + n % columns * pitch, head + n // columns * block + titles
            for k, name in enumerate(panels.names):
                axes = frames.place(figure, left, top + k * (tall + GAP_Y), pitch - GAP_X, tall)
                panels.draw(axes, site, name)
                lowest = k == len(panels.names) - 1 and n + columns >= len(sites)
                panels.scale(axes, name, x=lowest, y=n % columns == 0)
                if k == 0:
                    panels.title(axes, site, pitch - GAP_X)
        frames.legend(figure, panels.keys(), legend_columns)
    return figure


def _spans(x: Floats, mask: Mask) -> list[tuple[float, float]]:
    """The first and the last x of each unbroken stretch."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(x[edges[::2]].tolist(), x[edges[1::2] - 1].tolist(), strict=True))


class _Panels:
    """What the panels share. They add plain artists, which spares matplotlib's rescaling after each one."""

    def __init__(self, found: Findings) -> None:
        self._found, self._view, self._space = found, found.view, found.study.space
        self._axis = swept_axis(self._space)
        divisor, self._unit = display_unit(self._axis)
        self._x = x = self._axis.numbers / divisor
        self._log = len(x) > 2 and x[0] > 0 and x[-1] > 2 * x[0] and x[-1] - x[-2] > 1.5 * (x[1] - x[0])
        self._drawn = np.unique(np.linspace(0, len(x) - 1, MOST_POINTS).round().astype(int))
        self.names = list(found.view.bounds)
        self._ranges = {name: self._range(name) for name in self.names}
        self._keys: dict[str, Artist] = {}
        steers = found.study.certificate == "measured"
        self._labels = {
            "here": "Reading",
            "other": "Other parameters",
            "void": "Invalid or void",
            "model": "Model (only steers)" if steers else "Model and its bounds",
            "truth": "Simulator's truth",
            "certified": "Certified range",
            "lapsed": "Certified earlier",
            "limit": "Limit on the mean",
            "best": "Recommended",
        }

    def _range(self, name: str) -> tuple[float, float]:
        found = self._found
        values = found.readings[name].values.tolist()
        values += [1.3 * each.limit for each in found.study.constraints if each.signal == name]
        if name == found.study.objective.name:
            values += [found.best.upper] if found.best else [found.view.scale]
            values += [found.summary.get("truth", {}).get("safe_optimum") or 0.0]
        return frames.padded(values, 0.12)

    def legend_length(self, sites: Sequence[Site]) -> int:
        """Known before anything is drawn, so that room can be left for the legend."""
        view, rows = self._view, [(row, site) for site in sites for row in site.rows]
        extras = [
            self._found.truth is not None,
            any(site.recommended for site in sites),
            any((view.reached[site.line] & ~view.certified[site.line]).any() for site in sites),
            any(row.index not in site.line for row, site in rows),
            any(row.status != "valid" for row, _ in rows),
        ]
        return 4 + sum(extras)

    def keys(self) -> list[tuple[Artist, str]]:
        return [(self._keys[key], words) for key, words in self._labels.items() if key in self._keys]

    def _add(self, axes: Axes, key: str, artist: Artist) -> None:
        self._keys.setdefault(key, axes.add_artist(artist))

    def draw(self, axes: Axes, site: Site, name: str) -> None:
        found, view, x, (low, high) = self._found, self._view, self._x, self._ranges[name]
        certified, reached = view.certified[site.line], view.reached[site.line]
        for key, mask, colour in (
            ("lapsed", reached & ~certified, style.ORANGE),
            ("certified", certified, found.colour),
        ):
            for first, last in _spans(x, mask):
                axes.add_artist(Rectangle((first, low), last - first, high - low, color=colour, alpha=0.07, lw=0))
                self._add(axes, key, Rectangle((first, low), last - first, 0.045 * (high - low), color=colour, lw=1.5))
        along, line = x[self._drawn], site.line[self._drawn]
        if len(x) == 1:
            along, line = x[0] + np.array([-0.02, 0.02]) * (x[0] or 1.0), line.repeat(2)
        if known := [row.index for row in site.rows if row.status == "valid"]:
            tried = self._space.positions_on(self._axis.name, np.array(known))
            last = max([*tried, *np.flatnonzero(reached)]) + len(x) // 40  # a little past the last reading
            near = slice(0, max(int(self._drawn.searchsorted(last)) + 1, 2))
            self._model(axes, name, along[near], line[near])
        if found.truth:
            truth = found.truth.means[name][line]
            self._add(axes, "truth", Line2D(along, truth, color=style.INK, lw=1, ls=frames.DOTTED))
        for limit in (each.limit for each in found.study.constraints if each.signal == name):
            self._add(axes, "limit", Line2D(self._xlim(), [limit, limit], color=style.RED, lw=1.1, ls=frames.DASHED))
        self._readings(axes, site, name)
        if site.recommended and site.best and name == found.study.objective.name:
            at = x[site.line == site.best.setting]
            star = Line2D(at, [site.best.mean], ls="", marker="*", ms=11, mfc=style.ORANGE, mec=style.INK, mew=0.5)
            self._add(axes, "best", star)

    def _model(self, axes: Axes, name: str, x: Floats, line: Indices) -> None:
        """Only as far as the readings go: past them a GP sinks back to its prior, which would look like safety."""
        bounds, (low, high) = self._view.bounds[name], self._ranges[name]
        edge = np.concatenate([bounds.lower[line], bounds.upper[line][::-1]]).clip(2 * low - high, 2 * high - low)
        axes.add_artist(Polygon(np.column_stack([[*x, *x[::-1]], edge]), color=style.BLUE, alpha=0.15, lw=0, zorder=0))
        self._add(axes, "model", Line2D(x, bounds.mean[line], color=style.BLUE, lw=1.1))

    def _readings(self, axes: Axes, site: Site, name: str) -> None:
        study, beliefs = self._found.study, self._found.state.search.beliefs
        needed = study.objective.weights.keys() if name == study.objective.name else {name}
        rows = [row for row in site.rows if needed <= row.readings.keys()]
        indices = np.array([row.index for row in rows], dtype=np.intp)
        at = self._space.positions_on(self._axis.name, indices)
        values = np.array([beliefs.value(name, row.readings) for row in rows])
        valid, here = np.array([row.status == "valid" for row in rows], dtype=bool), site.line[at] == indices
        values = np.clip(values, *self._ranges[name])  # only an invalid one can lie outside, and is drawn at the edge
        for key, mask in (("other", valid & ~here), ("here", valid & here), ("void", ~valid)):
            if mask.any():
                self._add(axes, key, Line2D(self._x[at[mask]], values[mask], ls="", **DOTS[key]))

    def _xlim(self) -> tuple[float, float]:
        low, high = float(self._x[0]), float(self._x[-1])
        if self._log:
            return low / (margin := (high / low) ** 0.03), high * margin
        margin = 0.03 * (high - low) or 0.2 * high or 1.0
        return low - margin, high + margin

    def scale(self, axes: Axes, name: str, *, x: bool, y: bool) -> None:
        """Only the outer panels have ticks."""
        if self._log:
            axes.set_xscale("log")
        axes.set_xlim(ends := self._xlim())
        frames.set_y(axes, self._ranges[name], style.label(name, 13), 4)
        (style.log_ticks if self._log else frames.ticks)(axes.xaxis, *ends, 5)
        axes.set_xlabel(axis_label(self._axis).capitalize() + (f" ({self._unit})" if self._unit else ""))
        axes.xaxis.set_visible(x)
        axes.yaxis.set_visible(y)

    def fixed_values(self, site: Site) -> str:
        """The values that the curve holds fixed, of the parameters that the study varies."""
        return format_setting(self._space, int(site.line[0]), ("electrode", "amplitude", self._axis.name))

    def title(self, axes: Axes, site: Site, inches: float) -> None:
        others = self.fixed_values(site)
        axes.set_title(style.label(site.name, int(inches * 13)), fontweight="bold", pad=11 if others else 4)
        if others:
            words = style.label(others, int(inches * 18))
            axes.text(0, 1.03, words, transform=axes.transAxes, fontsize=6.5, color="#52606D", va="bottom")
