"""A run's thresholds from its folder, and thresholds.csv."""

from collections.abc import Mapping

from safeopt_hil.engine.engine import Engine
from safeopt_hil.engine.thresholds import Threshold, thresholds_of
from safeopt_hil.runs.files import THRESHOLDS as THRESHOLDS
from safeopt_hil.runs.folder import read_run
from safeopt_hil.runs.paths import Place

_FIGURES = {
    "amplitude": "amplitude_uA",
    "lower": "lower_uA",
    "upper": "upper_uA",
    "status": "status",
    "level": "level",
    "time_s": "time_s",
    "trials": "trials",
    "lowest_tried": "lowest_tried_uA",
    "highest_tried": "highest_tried_uA",
}
_CURVE = ("curve_rest", "curve_onset_uA", "curve_growth_per_uA", "curve_offset", "curve_height")


def read_thresholds(folder: Place, levels: Mapping[str, float] | None = None) -> list[Threshold]:
    """Each signal's threshold and recruitment curve on each electrode, from any run's folder.

    `levels` gives, by signal and in its own unit, the mean response that counts as threshold.
    """
    return thresholds_of(read_run(folder), levels)


def threshold_table(state: Engine) -> list[list[str | float | None]]:
    """The headers, and a row for each threshold."""
    space, units, thresholds = state.study.space, state.study.units, thresholds_of(state)
    axes = [space.axis(name) for name in dict.fromkeys(name for each in thresholds for name in each.others)]
    others = [f"{axis.name}_{axis.unit}" if axis.unit else axis.name for axis in axes]
    rows: list[list[str | float | None]] = [["electrode", "signal", *others, *_FIGURES.values(), "unit", *_CURVE]]
    for each in thresholds:
        entry, curve = each.entry(), each.curve or [None] * len(_CURVE)
        where = [each.electrode, each.signal, *(each.others.get(axis.name) for axis in axes)]
        rows.append([*where, *(entry[name] for name in _FIGURES), units.get(each.signal), *curve])
    return rows
