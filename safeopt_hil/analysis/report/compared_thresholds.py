"""The thresholds of several runs, fitted again at one level for each signal so that they can be compared."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from safeopt_devices.signal_units import factor
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.quantities import format_values
from safeopt_hil.analysis.report.threshold_table import interval
from safeopt_hil.domain.formatting import count
from safeopt_hil.domain.space import Setting
from safeopt_hil.engine.thresholds import Threshold, thresholds_of


class ComparedRow(NamedTuple):
    """One electrode, at one set of the other parameters. A run that did not try it has None."""

    place: str
    thresholds: list[Threshold | None]
    words: list[str]

    @property
    def found(self) -> int:
        return sum(each is not None and each.status == "found" for each in self.thresholds)

    @property
    def change(self) -> tuple[float, bool] | None:
        """From the first run to the last, as a share; and whether their intervals lie apart."""
        first, last = self.thresholds[0], self.thresholds[-1]
        if not (first and last and first.amplitude and last.amplitude):
            return None
        assert first.lower and first.upper and last.lower and last.upper  # noqa: PT018
        return last.amplitude / first.amplitude - 1, last.lower > first.upper or last.upper < first.lower


class ComparedSignal(NamedTuple):
    signal: str
    heading: str
    rows: list[ComparedRow]

    @property
    def summary(self) -> str:
        if not (changes := [row.change for row in self.rows if row.change]):
            return "No threshold was found in both the first run and the last."
        shares, clear = [share for share, _ in changes], sum(apart for _, apart in changes)
        spread = f" at the median ({min(shares):+z.1%} to {max(shares):+z.1%})" if len(shares) > 1 else ""
        return (
            f"From the first run to the last, the {count(len(shares), 'threshold')} found in both changed by "
            f"{median(shares):+z.1%}{spread}; {clear or 'none'} of them clearly."
        ).replace("-", "−")


def common_scales(runs: Sequence[Findings], signal: str) -> tuple[Findings, list[float | None]]:
    """The first run with this signal, and what turns each run's readings into its unit; None if nothing can."""
    has = [any(each.signal == signal for each in run.thresholds) or signal in run.names for run in runs]
    first = runs[has.index(True)]
    unit = first.study.unit(signal)
    scales = [1.0 if run.study.unit(signal) == unit else factor(run.study.unit(signal), unit) for run in runs]
    return first, [scale if given else None for scale, given in zip(scales, has, strict=True)]


def compare_thresholds(runs: Sequence[Findings]) -> list[ComparedSignal]:
    """At the latest level that a study asked for or, with none, at the highest of the runs' own."""
    own = [{each.signal: each.level for each in run.thresholds} for run in runs]
    headings, levels = {}, [dict[str, float]() for _ in runs]
    for signal in dict.fromkeys(signal for each in own for signal in each):
        first, scales = common_scales(runs, signal)
        scaled = {k: scale for k, scale in enumerate(scales) if scale and signal in own[k]}
        asked = [own[k][signal] * scale for k, scale in scaled.items() if signal in runs[k].study.objective.thresholds]
        level = asked[-1] if asked else max(own[k][signal] * scale for k, scale in scaled.items())
        headings[signal] = f"{signal} reaches {first.amount(signal, level)}"
        for k, scale in scaled.items():
            levels[k][signal] = level / scale
    fitted = [_by_place(run, runs, each) for run, each in zip(runs, levels, strict=True)]
    return [ComparedSignal(signal, heading, _rows(runs, fitted, signal)) for signal, heading in headings.items()]


def _by_place(run: Findings, runs: Sequence[Findings], levels: dict[str, float]) -> dict[tuple[str, str], Threshold]:
    """By signal and place. A place names every parameter in which any two of the runs' settings differ."""
    space, places = run.study.space, {}
    grids = [{axis.name: axis.values for axis in each.study.space.axes} for each in runs]
    fixed: Setting = {
        axis.name: axis.values[0]
        for axis in sorted(space.axes, key=lambda axis: axis.name)
        if axis.name not in ("electrode", "amplitude") and any(grid.get(axis.name) != axis.values[:1] for grid in grids)
    }
    for each in thresholds_of(run.state, levels):
        if each.signal in levels and len(each.readings.amplitudes):
            place = ", ".join(filter(None, [each.electrode, format_values(space, fixed | each.others)]))
            places[each.signal, place] = each
    return places


def _rows(runs: Sequence[Findings], fitted: list[dict[tuple[str, str], Threshold]], signal: str) -> list[ComparedRow]:
    order = {name: n for n, name in enumerate(dict.fromkeys(n for run in runs for n in run.study.space.electrodes))}
    places = {key: order[each.electrode] for run in fitted for key, each in run.items() if key[0] == signal}
    lacks = ["not tried" if scale else "not recorded in this unit" for scale in common_scales(runs, signal)[1]]
    rows = []
    for key in sorted(places, key=places.__getitem__):
        thresholds = [run.get(key) for run in fitted]
        words = [interval(runs[0], each) if each else lack for each, lack in zip(thresholds, lacks, strict=True)]
        rows.append(ComparedRow(key[1], thresholds, words))
    return rows
