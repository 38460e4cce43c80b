"""The map of the electrodes: what each gave, and which were never tried."""

import math
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.sites import Site, most_tried
from safeopt_hil.domain.array import Array
from safeopt_hil.domain.space import Floats

MOST_SITES = 1024
WIDTH, MARGIN = frames.COLUMN - 0.1, 0.55
"""In inches. A table of cathodes and anodes has the margin, to its left and above it, for their names."""


class Layout(NamedTuple):
    """The electrodes that are shown, their (n, 2) places, what those mean, and any names of rows and columns."""

    sites: list[Site]
    points: Floats
    how: str
    contacts: tuple[str, ...] = ()


def flattened(points: Floats) -> Floats:
    """In a plane, with the longer side across. Beyond two coordinates, these are the principal components."""
    points = points[:, np.ptp(points, axis=0) > 0]
    if points.shape[1] > 2:
        points = points - points.mean(axis=0)
        points = points @ np.linalg.svd(points, full_matrices=False)[2][:2].T
    points = np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    return points[:, np.argsort(-np.ptp(points, axis=0), kind="stable")]


def layout(found: Findings, sites: list[Site]) -> Layout:
    shown, space = most_tried(sites, MOST_SITES), found.study.space
    features = space.axis("electrode").features if "electrode" in space.names else None
    if space.array is not None and (pairs := _pairs(space.array, shown)) is not None:
        return pairs
    if features is not None:
        features = features[[space.axis("electrode").position(site.name) for site in shown]]
        points, flat = flattened(features), np.count_nonzero(np.ptp(features, axis=0)) <= 2
        if len(shown) > 1 and _least_spacing(points) > np.ptp(points) / 80:  # else one would hide another
            how = "at their features" if flat else "on the first two principal components of their features"
            return Layout(shown, points, how)
    columns = max(min(len(shown), 6), math.ceil(math.sqrt(2 * len(shown))) * (len(shown) > 6))
    rows, across = np.divmod(np.arange(len(shown)), columns)
    return Layout(shown, np.column_stack([across, rows]).astype(float), "in the study's order")


def _pairs(array: Array, sites: list[Site]) -> Layout | None:
    """If there are more configurations than contacts, and each has one cathode and at most one anode."""
    used = [array.configurations[site.name] for site in sites]
    if len(sites) <= len(array.contacts) or any(abs(percent) < 100 for each in used for _, percent in each):
        return None
    points = [[array.contacts.index(each[k][0]) for k in (-1, 0)] for each in used]
    how = "by cathode (rows) and anode (columns)"
    how += ", with a distant return on the diagonal" if any(len(each) == 1 for each in used) else ""
    return Layout(sites, np.array(points, dtype=float), how, array.contacts)


def _least_spacing(points: Floats) -> float:
    apart = np.abs(points[:, None] - points).max(axis=2)
    np.fill_diagonal(apart, np.inf)
    return float(apart.min())


def draw_map(found: Findings, sites: list[Site]) -> style.Figure:
    """Each electrode's best estimate and, on the simulator, its true safe optimum, on one scale of colour."""
    shown, points, _, contacts = layout(found, sites)
    if not contacts:
        points = (points - points.min(axis=0)) / (_least_spacing(points) if len(points) > 1 else 1.0)
    across, down = (len(contacts),) * 2 if contacts else points.max(axis=0) + 1
    margin = MARGIN * bool(contacts)
    cell = min((WIDTH - margin) / across, 0.85)
    tall = min(cell, 0.5) * down + margin
    layers = {
        "Estimate at each one's best setting" if found.best else "Which were tried": [
            site.best and site.best.mean for site in shown
        ]
    }
    if found.truth and found.best:
        layers["Simulator's truth: the safe optimum"] = [site.optimum for site in shown]
    known = [value for values in layers.values() for value in values if value is not None]
    shades = matplotlib.colormaps["YlGnBu"].resampled(40)  # with 50 or more, the colour bar is drawn as a bitmap
    colours = ScalarMappable(Normalize(*frames.padded(known, 0, 0)), shades)
    with style.figure(frames.COLUMN, len(layers) * (tall + 0.3) + (0.6 if known else 0.1), "none") as figure:
        for k, (title, values) in enumerate(layers.items()):
            axes = frames.place(figure, 0.05, 0.25 + k * (tall + 0.3), WIDTH, tall)
            middle, half = (across - 1 - margin / cell) / 2, WIDTH / cell / 2
            axes.set(xlim=(middle - half, middle + half), ylim=(down - 0.4, -0.4 - margin / min(cell, 0.5)))
            axes.set_axis_off()
            axes.set_title(title, fontsize=7.5)
            faces = colours.to_rgba(np.array(values, dtype=float))
            faces[[k == 0 and site.tried and not site.best for site in shown]] = to_rgba(style.GREY)
            _contacts(axes, shown, points, faces, cell, named=cell >= 0.3 and not contacts)
            for n, contact in enumerate(contacts):
                size = min(6.0, 60 * cell)
                frames.fit(axes.text(-0.7, n, "", fontsize=size, ha="right", va="center"), contact, margin - 0.1)
                frames.fit(axes.text(n, -0.7, "", fontsize=size, ha="center", rotation=90), contact, margin - 0.1)
        if known:
            bar = frames.place(figure, 0.75, len(layers) * (tall + 0.3) + 0.1, frames.COLUMN - 1.5, 0.08)
            figure.colorbar(colours, bar, orientation="horizontal").ax.spines["outline"].set_visible(False)
            bar.collections[-1].set_edgecolor("face")
            frames.fit(bar.xaxis.label, found.label(found.score), WIDTH)
            frames.ticks(bar.xaxis, *colours.get_clim())
    return figure


def _contacts(axes: Axes, sites: list[Site], points: Floats, faces: Floats, cell: float, *, named: bool) -> None:
    size = 72 * min(cell, 0.5) * (0.5 if named else 0.8)
    edges = [style.INK if alpha else "#B8C1CA" for alpha in faces[:, 3]]
    sizes = (size * (0.4 + 0.6 * faces[:, 3])) ** 2
    axes.scatter(points[:, 0], points[:, 1], sizes, faces, edgecolors=edges, linewidths=0.4, clip_on=False)
    for site, (x, y) in zip(sites, points.tolist(), strict=True):
        if site.recommended:
            axes.plot(x, y, "o", ms=size + 4, mfc="none", mec=style.RED, mew=1.3, clip_on=False)
        if named:
            frames.fit(axes.text(x, y + 0.33, "", fontsize=6.5, ha="center", va="top"), site.name, cell, 2)
