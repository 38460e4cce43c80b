"""An array of contacts, drawn once for each of its leading configurations with their cathodes and anodes."""

import math

import numpy as np
from matplotlib.lines import Line2D

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.electrode_map import flattened
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.sites import Site

ROLES = {1: ("Cathode", "−", style.BLUE), -1: ("Anode", "+", style.RED), 0: ("Off", "", "white")}
"""By the sign of a contact's share of the current."""
LARGEST_PITCH, HEADING = 0.4, 0.36
"""In inches: between contacts, and above each drawing."""


def draw_array(found: Findings, sites: list[Site]) -> style.Figure:
    array = found.study.space.array
    assert array is not None
    points = flattened(array.places)
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    points = (points - points.min(axis=0)) / (apart.min(initial=np.ptp(points) or 1.0, where=apart > 0))
    across, down = points.max(axis=0) + 1
    columns = min(len(sites), max(int(frames.PAGE / (LARGEST_PITCH * max(across, 5) + 0.3)), 1))
    width = frames.PAGE if len(sites) > 1 else frames.COLUMN
    cell = width / columns
    pitch = min(LARGEST_PITCH, (cell - 0.3) / across)
    block = HEADING + pitch * down + 0.15
    with style.figure(width, (height := 0.3 + block * math.ceil(len(sites) / columns)), "none") as figure:
        axes = frames.place(figure, 0, 0, width, height)
        axes.set(xlim=(0, width), ylim=(height, 0))  # in inches
        axes.set_axis_off()
        for n, site in enumerate(sites):
            left, top = 0.1 + n % columns * cell, 0.3 + n // columns * block
            frames.fit(axes.text(left, top + 0.12, "", fontweight="bold"), _heading(found, site), cell - 0.2)
            frames.fit(axes.text(left, top + 0.26, "", fontsize=6.5), array.describe(site.name), cell - 0.2)
            places = (points + np.array([0.5, 0.35])) * pitch + [left, top + HEADING]
            percents = dict(array.configurations[site.name])
            roles = [ROLES[int(np.sign(percents.get(contact, 0)))] for contact in array.contacts]
            colours = [colour for _, _, colour in roles]
            axes.scatter(places[:, 0], places[:, 1], (36 * pitch) ** 2, colours, edgecolors=style.GREY, linewidths=0.5)
            for contact, (x, y), (_, sign, _) in zip(array.contacts, places.tolist(), roles, strict=True):
                if sign:
                    axes.text(x, y, sign, color="white", fontsize=24 * pitch, weight="bold", ha="center", va="center")
                if sign or n == 0:
                    text = axes.text(x, y + 0.3 * pitch, "", fontsize=6, color=style.SOFT, ha="center", va="top")
                    frames.fit(text, contact, pitch)
        keys = [
            (Line2D([], [], ls="", marker="o", ms=6, mfc=colour, mec=style.GREY, mew=0.5), role)
            for role, _, colour in ROLES.values()
        ]
        frames.legend(figure, keys)
    return figure


def _heading(found: Findings, site: Site) -> str:
    figure = f", {found.title(found.score)} {found.amount(found.score, site.best.mean)}" if site.best else ""
    return f"{site.name}{figure}{' (recommended)' if site.recommended else ''}"
