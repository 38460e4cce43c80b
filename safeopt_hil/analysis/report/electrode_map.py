"""The map of the electrodes."""

import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.sites import Site, most_tried
from safeopt_hil.domain.space import Floats

MOST_SITES = 1024
WIDTH = frames.COLUMN - 0.1


def layout(found: Findings, sites: list[Site]) -> tuple[list[Site], Floats, str]:
    """The electrodes that are shown, their (n, 2) places with the longer side across, and what those mean."""
    shown, space = most_tried(sites, MOST_SITES), found.study.space
    axis = space.axis("electrode") if "electrode" in space.names else None
    if axis is not None and axis.features is not None:
        points = axis.features[[axis.position(site.name) for site in shown]]
        points, how = points[:, np.ptp(points, axis=0) > 0], "at their features"
        if points.shape[1] > 2:
            points = points - points.mean(axis=0)
            points = points @ np.linalg.svd(points, full_matrices=False)[2][:2].T
            how = "on the first two principal components of their features"
        points = np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
        points = points[:, np.argsort(-np.ptp(points, axis=0), kind="stable")]
        if len(shown) > 1 and _least_spacing(points) > np.ptp(points) / 80:  # else one would hide another
            return shown, points, how
    columns = max(min(len(shown), 6), math.ceil(math.sqrt(2 * len(shown))) * (len(shown) > 6))
    rows, across = np.divmod(np.arange(len(shown)), columns)
    return shown, np.column_stack([across, rows]).astype(float), "in the study's order"


def _least_spacing(points: Floats) -> float:
    apart = np.abs(points[:, None] - points).max(axis=2)
    np.fill_diagonal(apart, np.inf)
    return float(apart.min())


def draw_map(found: Findings, sites: list[Site]) -> style.Figure:
    """Each electrode's best estimate and, on the simulator, its true safe optimum, on one scale of colour."""
    shown, points, _ = layout(found, sites)
    points = (points - points.min(axis=0)) / (_least_spacing(points) if len(points) > 1 else 1.0)
    across, down = points.max(axis=0) + 1
    cell = min(WIDTH / across, 0.85)
    tall = min(cell, 0.5) * down
    layers = {
        "Estimate at each one's best setting" if found.best else "No estimate: nothing is recommended": [
            site.best and site.best.mean for site in shown
        ]
    }
    if found.truth:
        layers["Simulator's truth: the safe optimum"] = [site.optimum for site in shown]
    known = [value for values in layers.values() for value in values if value is not None]
    shades = matplotlib.colormaps["YlGnBu"].resampled(40)  # with 50 or more, the colour bar is drawn as a bitmap
    colours = ScalarMappable(Normalize(*frames.padded(known, 0, 0)), shades)
    with style.figure(frames.COLUMN, len(layers) * (tall + 0.3) + 0.6, "none") as figure:
        for k, (title, values) in enumerate(layers.items()):
            axes = frames.place(figure, 0.05, 0.25 + k * (tall + 0.3), WIDTH, tall)
            middle, half = (across - 1) / 2, WIDTH / cell / 2
            axes.set(xlim=(middle - half, middle + half), ylim=(down - 0.4, -0.4))
            axes.set_axis_off()
            axes.set_title(title, fontsize=7.5)
            _contacts(axes, shown, points, colours.to_rgba(np.array(values, dtype=float)), cell)
        bar = frames.place(figure, 0.75, len(layers) * (tall + 0.3) + 0.1, frames.COLUMN - 1.5, 0.08)
        scale = figure.colorbar(colours, bar, orientation="horizontal", label=style.label(found.study.objective.name))
        bar.collections[-1].set_edgecolor("face")
        scale.ax.spines["outline"].set_visible(False)
        frames.ticks(bar.xaxis, *colours.get_clim())
    return figure


def _contacts(axes: Axes, sites: list[Site], points: Floats, faces: Floats, cell: float) -> None:
    """Names are written where there is room for them."""
    named = cell >= 0.3
    size = 72 * min(cell, 0.5) * (0.5 if named else 0.72)
    edges = [style.INK if alpha else "#B8C1CA" for alpha in faces[:, 3]]
    sizes = (size * (0.5 + faces[:, 3] / 2)) ** 2
    axes.scatter(points[:, 0], points[:, 1], sizes, faces, edgecolors=edges, linewidths=0.4, clip_on=False)
    for site, (x, y) in zip(sites, points.tolist(), strict=True):
        if site.recommended:
            axes.plot(x, y, "o", ms=size + 4, mfc="none", mec=style.RED, mew=1.3, clip_on=False)
        if named:
            axes.text(x, y + 0.33, style.label(site.name, int(cell * 18)), fontsize=6.5, ha="center", va="top")
