"""Recruitment curves: one signal's readings at settings that differ in amplitude alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.study.axes import NUMERIC_AXES
from safeopt_hil.study.tables import Table

MEAN_OF = 3
"""A mean is of at least this many readings."""
START_SHARE = 0.05
"""The start of a curve is this share of its readings."""


@dataclass(frozen=True, eq=False)
class Curve:
    """`levels` are the distinct amplitudes in µA, rising, and `level_of` gives each reading's level.

    `site` is the table and its labels, such as the electrode. `fixed` holds the other numbers, such as the pulse width.
    """

    label: str
    site: tuple[str, ...]
    fixed: Mapping[str, float]
    levels: Floats
    level_of: Indices
    readings: Floats

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.level_of)

    def average(self, values: Floats) -> Floats:
        """One value for each reading, averaged at each level."""
        return np.bincount(self.level_of, values) / self.counts

    @cached_property
    def means(self) -> Floats:
        return self.average(self.readings)

    @cached_property
    def isotonic(self) -> Floats:
        """The nearest curve to the means that never falls."""
        return np.asarray(isotonic_regression(self.means, weights=self.counts).x)

    @cached_property
    def start(self) -> Floats:
        """The readings at its lowest amplitudes."""
        last = np.cumsum(self.counts).searchsorted(max(START_SHARE * len(self.readings), MEAN_OF))
        return self.readings[self.level_of <= last]

    @cached_property
    def log_levels(self) -> Floats:
        """ln(amplitude), with zero put far below the rest."""
        return np.log(np.maximum(self.levels, 1e-4 * max(self.levels[-1], 1e-9)))

    def pooled(self, least: int) -> tuple[Floats, Floats, Floats]:
        """Neighbouring levels joined until each holds `least` readings: their ln(amplitude), means and counts."""
        group = np.empty(len(self.levels), dtype=np.intp)
        number = held = 0
        for k, count in enumerate(self.counts.tolist()):
            group[k], held = number, held + count
            if held >= least:
                number, held = number + 1, 0
        group = np.minimum(group, max(number - 1, 0))
        counts = np.bincount(group, self.counts).astype(float)
        ln, means = (np.bincount(group, self.counts * each) / counts for each in (self.log_levels, self.means))
        return ln, means, counts


def response_range(curves: Sequence[Curve]) -> tuple[float, float]:
    """The mean at rest, and the largest mean. Some curves may start above threshold, so the lower starts count."""
    rest = np.quantile([np.median(curve.start) for curve in curves], 0.25, method="nearest")
    return float(rest), max(float(curve.pooled(MEAN_OF)[1].max()) for curve in curves)


def curves_of(table: Table, header: str) -> list[Curve]:
    readings = table.signals[header]
    others = {name: values.tolist() for name, values in table.numbers.items() if name != "amplitude"}
    varied = [name for name, values in {**table.labels, **others}.items() if len(set(values)) > 1]
    rows: dict[tuple[tuple[str, ...], tuple[float, ...]], list[int]] = defaultdict(list)
    for row in np.flatnonzero(np.isfinite(readings)).tolist():
        site = tuple(each[row] for each in table.labels.values())
        rows[site, tuple(each[row] for each in others.values())].append(row)
    curves = []
    for (site, numbers), members in sorted(rows.items()):
        fixed = dict(zip(others, numbers, strict=True))
        words = dict(zip(table.labels, site, strict=True))
        words |= {name: f"{value:.4g} {NUMERIC_AXES[name][0] or name}" for name, value in fixed.items()}
        levels, level_of = np.unique(table.numbers["amplitude"][members], return_inverse=True)
        label = ", ".join(words[name] for name in varied)
        curves.append(Curve(label, (table.name, *site), fixed, levels, level_of, readings[members]))
    return curves
