"""What a run found at each electrode. A study with no electrode axis has one, with no name."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.steps import Estimate
from safeopt_hil.domain.space import Axis, Indices, Space
from safeopt_hil.engine.history import Row
from safeopt_hil.search.standing import assured


@dataclass(frozen=True)
class Site:
    """Amplitudes are in µA.

    Attributes:
        line: The settings of its recruitment curve, which differ on the `swept_axis` axis alone. They pass through the
            recommendation if it is here, and else through the most trials.
        ceiling: The highest amplitude of any setting that is certified now, and that the operator allows.
        reached: The same, counting certificates that have lapsed.
        best: Of the settings reached, the one that the run would recommend. None with no valid reading here, if none
            meets the conditions, or if the run recommends nothing.
        optimum: On the simulator, the best true score within the limits and the conditions.
    """

    name: str
    rows: list[Row]
    line: Indices
    ceiling: float | None
    reached: float | None
    best: Estimate | None
    optimum: float | None
    recommended: bool
    tried: bool


def swept_axis(space: Space) -> Axis:
    """The axis that a recruitment curve runs along: amplitude, unless that is fixed and another number varies."""
    ordered = [axis for axis in space.axes if axis.ordered and axis.name != "electrode"]
    return max(ordered, key=lambda axis: (len(axis) > 1, axis.name == "amplitude", len(axis)))


def sites_of(found: Findings) -> list[Site]:
    """In the study's order."""
    study, view = found.study, found.view
    space, axis = study.space, swept_axis(study.space)
    stride = space.strides[space.axes.index(axis)]

    def by_site(values: NDArray[Any]) -> NDArray[Any]:
        if "electrode" not in space.names:
            return values.reshape(1, -1)
        k = space.names.index("electrode")
        return np.moveaxis(values.reshape(space.shape), k, 0).reshape(space.shape[k], -1)

    def highest(values: NDArray[Any], among: NDArray[np.bool_]) -> list[float | None]:
        tops = by_site(np.where(among, values, -np.inf)).max(axis=1)
        return [top if top > -np.inf else None for top in tops.tolist()]

    def curve_start(index: int) -> int:
        return index - index // stride % len(axis) * stride

    every = np.arange(space.size)
    amplitudes = space.axis("amplitude").numbers[space.positions_on("amplitude", every)]
    ceilings, reached = highest(amplitudes, view.certified & view.wanted), highest(amplitudes, view.reached)
    truth, standings = found.truth, np.where(view.reached, assured(study, found.state.search.beliefs), -np.inf)
    optima = highest(found.sign * truth.means[found.score], truth.eligible) if truth else [None] * len(ceilings)
    optima = [each and found.sign * each for each in optima]
    members = by_site(every)
    leaders = by_site(standings).argmax(axis=1)
    trials: dict[str, list[Row]] = defaultdict(list)
    for row in found.state.rows:
        trials[space.electrode_of(row.index)].append(row)
    sites, measured = [], found.electrodes_tried & set(map(space.electrode_of, set(found.tried.tolist())))
    for k, leader in enumerate(members[np.arange(len(members)), leaders].tolist()):
        rows = trials[electrode := space.electrode_of(leader)]
        recommended = False
        if found.best and space.electrode_of(found.best.setting) == electrode:
            leader, recommended = found.best.setting, True
        known = found.best and (recommended or (standings[leader] > -np.inf and electrode in measured))
        starts = Counter(curve_start(row.index) for row in rows if not recommended)
        start = starts.most_common(1)[0][0] if starts else curve_start(leader)
        line = start + stride * np.arange(len(axis))
        best = found.estimate(leader) if known else None
        tried = electrode in found.electrodes_tried
        sites.append(Site(electrode, rows, line, ceilings[k], reached[k], best, optima[k], recommended, tried))
    return sites


def most_tried(sites: list[Site], most: int) -> list[Site]:
    """At most so many, still in the study's order, and always with the recommended one."""
    ranked = sorted(range(len(sites)), key=lambda k: (not sites[k].recommended, -len(sites[k].rows)))
    return [sites[k] for k in sorted(ranked[:most])]


def leading(found: Findings, sites: list[Site], most: int) -> list[Site]:
    """First the recommended one or, after a halt or a fault, the last that fired. Then the best, or the most tried."""
    last = found.state.rows[-1:] if found.troubled else []

    def rank(site: Site) -> tuple[bool, float, int]:
        first = site.recommended or any(row is site.rows[-1] for row in last if site.rows)
        return not first, -found.sign * site.best.mean if site.best else np.inf, -len(site.rows)

    return sorted(sites, key=rank)[:most]
