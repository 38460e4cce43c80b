"""Every signal's threshold on every electrode, in words and as a small recruitment curve."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.quantities import display_unit, format_values, number
from safeopt_hil.domain.space import Floats
from safeopt_hil.engine.thresholds import Threshold

SIGNALS_ACROSS = 3
"""No more fit the width of a printed page."""
SKETCH_WIDTH, SKETCH_HEIGHT, CURVE_POINTS = 200, 64, 24
"""A small curve is drawn in whole numbers on a grid of this size."""


class Sketch(NamedTuple):
    """The `d` of three SVG paths."""

    readings: str
    curve: str
    level: str


class Table(NamedTuple):
    """A heading for each signal, and a row for each electrode that was tried."""

    headings: list[str]
    rows: list[tuple[str, list[tuple[str, bool, Sketch]]]]


def place(found: Findings, threshold: Threshold) -> str:
    """The electrode, with the values of whatever else the study varies."""
    others = format_values(found.study.space, threshold.others)
    return ", ".join(filter(None, [threshold.electrode, others]))


def interval(found: Findings, threshold: Threshold, about: str = "") -> str:
    """Such as "186 µA (180 to 193)", or why there is no figure."""
    divisor, unit = display_unit(found.study.space.axis("amplitude"))
    tried = threshold.readings.amplitudes
    if threshold.amplitude and threshold.lower and threshold.upper:
        middle, low, high = (number(ua / divisor) for ua in (threshold.amplitude, threshold.lower, threshold.upper))
        return f"{middle} {unit} ({about}{low} to {high})"
    if not len(tried):
        return "not tried"
    if threshold.status == "below_range":
        return f"below {found.current(tried[0])}"
    return f"not reached by {found.current(tried[-1])}"


def untried(found: Findings) -> list[str]:
    """The electrodes that the tables leave out."""
    listed = {each.electrode for each in found.thresholds if len(each.readings.amplitudes)}
    return [name for name in found.study.space.electrodes if name and name not in listed]


def tables(found: Findings) -> list[Table]:
    by_signal = defaultdict(list)
    tried = {(each.electrode, *each.others.values()) for each in found.thresholds if len(each.readings.amplitudes)}
    for each in found.thresholds:
        if (each.electrode, *each.others.values()) in tried:
            by_signal[each.signal].append(each)
    columns, made = list(by_signal.values()), []
    for start in range(0, len(columns), SIGNALS_ACROSS):
        some = columns[start : start + SIGNALS_ACROSS]
        headings = [f"{column[0].signal} reaches {found.amount(column[0].signal, column[0].level)}" for column in some]
        cells = zip(*(_cells(found, column) for column in some), strict=True)
        made.append(
            Table(headings, [(place(found, each), list(row)) for each, row in zip(some[0], cells, strict=True)])
        )
    return made


def _cells(found: Findings, column: list[Threshold]) -> list[tuple[str, bool, Sketch]]:
    """One signal's curves share their scales."""
    amplitudes = np.concatenate([each.readings.amplitudes for each in column])
    values = np.concatenate([[0.0, column[0].level], *(each.readings.values for each in column)])
    left, right = (amplitudes.min(), amplitudes.max()) if len(amplitudes) else (0.0, 1.0)
    top, across, down = values.max(), SKETCH_WIDTH / (right - left or 1.0), SKETCH_HEIGHT / (np.ptp(values) or 1.0)

    def points(x: Floats, y: Floats) -> list[str]:
        pairs = zip(((x - left) * across).astype(int).tolist(), ((top - y) * down).astype(int).tolist(), strict=True)
        return [f"{x} {y}" for x, y in dict.fromkeys(pairs)]

    def sketch(each: Threshold) -> Sketch:
        x, curve = each.readings.amplitudes, ""
        if (fitted := found.curve(each)) is not None:
            along = np.linspace(x[0], x[-1], CURVE_POINTS)
            curve = "M" + " ".join(points(along, fitted(along)))
        dots = "".join(f"M{point}h0" for point in points(x, each.readings.values))
        return Sketch(dots, curve, f"M0 {(top - each.level) * down:.0f}h{SKETCH_WIDTH}")

    return [(interval(found, each), each.status == "found", sketch(each)) for each in column]
