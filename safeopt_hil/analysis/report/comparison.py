"""Several runs side by side. They need not share a study: electrodes and signals are matched by name."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Set
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.documents import Report, overview
from safeopt_hil.analysis.report.page import write_page
from safeopt_hil.analysis.report.quantities import display_unit
from safeopt_hil.analysis.report.steps import Step
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.records import SIMULATED
from safeopt_hil.engine.history import Row
from safeopt_hil.runs.folder import fingerprint
from safeopt_hil.runs.outputs import Cell
from safeopt_hil.runs.paths import Place

COMPARISON = "comparison.html"
MOST_ELECTRODES = 32
MOST_SIGNALS = 12


def _marker(k: int, size: int = 4) -> dict[str, Any]:
    """Shape as well as colour tells the runs apart, also on a page in black and white."""
    return {"color": style.COLOURS[k % len(style.COLOURS)], "marker": "os^Dv"[k % 5], "ms": size, "mew": 0}


class Comparison:
    """Several runs, such as one subject's days, in the order given."""

    def __init__(self, runs: Iterable[Place | Report]) -> None:
        self.reports = [run if isinstance(run, Report) else Report(run) for run in runs]
        if not self.reports:
            raise InputError("Give the run folders to compare.")
        self._findings = [report.found for report in self.reports]
        names = [found.name for found in self._findings]
        if len(set(names)) < len(names):
            names = [f"{found.folder.resolve().parent.name}/{found.name}" for found in self._findings]
        if len(set(names)) < len(names):
            names = [f"{name} ({n})" for n, name in enumerate(names, 1)]
        self._runs = dict(zip(names, self.reports, strict=True))
        self._amplitude_unit = max(display_unit(found.study.space.axis("amplitude")) for found in self._findings)

    def trials(self) -> list[dict[str, Cell]]:
        """Every run's trials, with its name under `run`."""
        return [{"run": name, **row} for name, report in self._runs.items() for row in report.trials()]

    def plot_best(self) -> style.Figure:
        names = {found.study.objective.name for found in self._findings}
        title = style.label(names.pop(), 26) if len(names) == 1 else "Each run's objective"
        return self._against_trials(title, lambda step: step.best.mean if step.best else None)

    def plot_growth(self) -> style.Figure:
        return self._against_trials("Settings certified", lambda step: step.certified)

    def plot_ceilings(self) -> style.Figure:
        """The highest amplitude that each run certified at each electrode."""
        names, (divisor, unit) = self._electrodes(MOST_ELECTRODES), self._amplitude_unit
        top, tall, values = 0.1 + self._legend_rows(2) * frames.LEGEND_ROW, 0.1 + 0.17 * len(names), []
        with style.figure(frames.COLUMN, top + tall + frames.BOTTOM, "none") as figure:
            axes = frames.place(figure, 0.85, top, frames.COLUMN - 0.85 - frames.RIGHT, tall)
            for k, report in enumerate(self.reports):
                reached = {site.name: site.reached for site in report.sites}
                x = np.array([reached.get(name) for name in names], dtype=float) / divisor
                axes.plot(x, np.arange(len(names)) + 0.5 * ((k + 0.5) / len(self.reports) - 0.5), ls="", **_marker(k))
                values += x[np.isfinite(x)].tolist()
            axes.set_yticks(range(len(names)), [style.label(name, 12) for name in names])
            axes.set(xlim=frames.padded(values, 0), ylim=(len(names) - 0.4, -0.6), axisbelow=True)
            axes.set_xlabel(f"Highest amplitude certified ({unit})")
            axes.grid(axis="y", color=style.PALE, lw=0.6)
            frames.ticks(axes.xaxis, *axes.get_xlim())
            self._legend(figure, 2)
        return figure

    def plot_curves(self) -> style.Figure:
        """Each run's valid readings against amplitude, at the four electrodes that matter most."""
        names, (divisor, unit) = self._electrodes(4), self._amplitude_unit
        studies = [found.study for found in self._findings]
        signals = list(dict.fromkeys(name for study in studies for name in study.signals))[:MOST_SIGNALS]
        rows = [[{site.name: site.rows for site in run.sites}.get(name, []) for name in names] for run in self.reports]
        every = [row for run in rows for site in run for row in site if row.status == "valid"]
        ends = frames.padded([_amplitude(row) / divisor for row in every], 0)
        width, columns = (frames.PAGE, 4) if len(names) > 1 else (frames.COLUMN, 2)
        head, pitch = 0.3 + self._legend_rows(columns) * frames.LEGEND_ROW, (width - frames.LEFT) / len(names)
        with style.figure(width, head + 1.2 * len(signals) + frames.BOTTOM - 0.1, "none") as figure:
            for j, signal in enumerate(signals):
                limits = {each.limit for study in studies for each in study.constraints if each.signal == signal}
                heights = frames.padded([*limits, *(row.readings.get(signal, 0.0) for row in every)])
                for n, name in enumerate(names):
                    axes = frames.place(figure, frames.LEFT + n * pitch, head + 1.2 * j, pitch - frames.RIGHT, 1.1)
                    for k, run in enumerate(rows):
                        read = [row for row in run[n] if row.status == "valid" and signal in row.readings]
                        x = [_amplitude(row) / divisor for row in read]
                        axes.plot(x, [row.readings[signal] for row in read], **_marker(k, size=3), ls="", alpha=0.7)
                    for limit in limits:
                        axes.axhline(limit, color=style.RED, lw=1, ls=frames.DASHED)
                    frames.set_y(axes, heights, style.label(signal, 16), 4)
                    axes.set(xlim=ends, xlabel=f"Amplitude ({unit})")
                    frames.ticks(axes.xaxis, *ends, 4)
                    axes.set_title("" if j else style.label(name, 18), fontweight="bold")
                    axes.xaxis.set_visible(j == len(signals) - 1)
                    axes.yaxis.set_visible(n == 0)
            self._legend(figure, columns)
        return figure

    def figures(self) -> dict[str, style.Figure]:
        plots = {"best": self.plot_best, "growth": self.plot_growth}
        plots |= {"ceilings": self.plot_ceilings, "curves": self.plot_curves}
        return {f"comparison-{name}": plot() for name, plot in plots.items()}

    def write(self, out: Place | None = None, *, pdf: bool = False) -> Path:
        """Write comparison.html and figures/ in the last run's folder, or in the folder `out`."""
        traits: dict[str, Set[object]] = {
            "subject": {found.study.subject for found in self._findings},
            "study file": {fingerprint(found.study) for found in self._findings},
            "backend": {found.header.backend for found in self._findings},
            "devices": {str(found.header.devices) for found in self._findings},
            "software version": {found.header.software for found in self._findings},
            "simulated subject": {found.header.seed for found in self._findings if found.header.backend in SIMULATED},
        }
        runs = [{"name": name, **overview(report)} for name, report in self._runs.items()]
        differences = [trait for trait, values in traits.items() if len(values) > 1]
        path = Path(self._findings[-1].folder if out is None else out, COMPARISON)
        return write_page(path, self.figures(), pdf, runs=runs, differences=differences)

    def _against_trials(self, title: str, value: Callable[[Step], float | None]) -> style.Figure:
        rows, values = self._legend_rows(2), []
        with style.figure(frames.COLUMN, 2.1 + rows * frames.LEGEND_ROW, "none") as figure:
            axes = frames.chart(figure, rows)
            for k, found in enumerate(self._findings):
                if points := [(step.trial, y) for step in found.steps if (y := value(step)) is not None]:
                    axes.plot(*zip(*points, strict=True), markevery=[-1], **_marker(k))
                    values += [y for _, y in points]
            frames.set_y(axes, frames.padded(values), title)
            frames.set_trials(axes, max(len(found.state.rows) for found in self._findings))
            self._legend(figure, 2)
        return figure

    def _electrodes(self, most: int) -> list[str]:
        """The recommended and then the most tried, in the studies' order."""
        trials: Counter[str] = Counter()
        for report in self.reports:
            trials.update({site.name: len(site.rows) + 10**9 * site.recommended for site in report.sites})
        chosen = dict(trials.most_common(most))
        return [name for name in trials if name in chosen]

    def _legend_rows(self, columns: int) -> int:
        return math.ceil(len(self.reports) / columns)

    def _legend(self, figure: style.Figure, columns: int) -> None:
        """A long name keeps its end, which is where a run folder has its date."""
        names = [style.label(name if len(name) <= 22 else f"…{name[-21:]}") for name in self._runs]
        frames.legend(figure, [(Line2D([], [], **_marker(k)), name) for k, name in enumerate(names)], columns)


def _amplitude(row: Row) -> float:
    return float(row.intent.setting["amplitude"])
