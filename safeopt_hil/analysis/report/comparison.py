"""Several runs side by side. They need not share a study: electrodes and signals are matched by name."""

from collections import Counter
from collections.abc import Callable, Iterable, Set
from pathlib import Path

import numpy as np
from matplotlib.lines import Line2D

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.compared_thresholds import ComparedSignal, common_scales, compare_thresholds
from safeopt_hil.analysis.report.documents import Report, overview
from safeopt_hil.analysis.report.dot_plot import Dot, draw_dots, marker
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.page import COMPARISON, numbered, write_page
from safeopt_hil.analysis.report.quantities import display_unit
from safeopt_hil.analysis.report.steps import Step
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.records import SIMULATED
from safeopt_hil.domain.space import Floats
from safeopt_hil.runs.folder import fingerprint
from safeopt_hil.runs.outputs import Cell
from safeopt_hil.runs.paths import Place

MOST_ELECTRODES = 32
MOST_SIGNALS = 8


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
        self._amplitude_unit = display_unit(self._findings[0].study.space.axis("amplitude"))
        self._thresholds = compare_thresholds(self._findings)

    def trials(self) -> list[dict[str, Cell]]:
        """Every run's trials, with its name under `run`."""
        return [{"run": name, **row} for name, report in self._runs.items() for row in report.trials()]

    def plot_thresholds(self, signal: str | None = None) -> style.Figure:
        """Each run's thresholds of a signal, by default the first, all at one level."""
        by_name = {each.signal: each for each in self._thresholds}
        if (compared := by_name.get(signal or next(iter(by_name), ""))) is None:
            raise InputError(f"These runs have no thresholds of {signal}. They have {', '.join(by_name) or 'none'}.")
        return self._draw_thresholds(compared)

    def plot_best(self) -> style.Figure:
        labels = {found.label(found.score) for found in self._findings}
        title = " or ".join(sorted(labels))
        return self._against_trials(title, lambda step: step.best.mean if step.best else None)

    def plot_growth(self) -> style.Figure:
        return self._against_trials("Settings certified", lambda step: step.certified)

    def plot_ceilings(self) -> style.Figure:
        """The highest amplitude that each run certified at each electrode that it tried."""
        series = {
            name: {site.name: Dot(top, top, top) for site in report.sites if site.tried and (top := site.reached)}
            for name, report in self._runs.items()
        }
        return draw_dots(self._electrodes(MOST_ELECTRODES), series, "Highest certified", self._amplitude_unit)

    def plot_curves(self) -> style.Figure:
        """Each run's valid readings against amplitude, at the four electrodes that matter most."""
        names, (divisor, unit) = self._electrodes(4), self._amplitude_unit
        signals = list(dict.fromkeys(name for found in self._findings for name in found.study.signals))[:MOST_SIGNALS]
        width, tall = frames.PAGE if len(names) > 1 else frames.COLUMN, frames.room_for(signals, 1.1, 2.2)
        head, pitch = 0.3 + frames.legend_shape(list(self._runs), width)[1], (width - frames.LEFT) / len(names)
        with style.figure(width, head + (tall + 0.1) * len(signals) + frames.BOTTOM - 0.1, "none") as figure:
            for j, signal in enumerate(signals):
                first, scales = common_scales(self._findings, signal)
                runs = list(zip(self._findings, scales, strict=True))
                dots = [[_readings(found, name, signal, scale) for found, scale in runs] for name in names]
                limits = {
                    each.limit * by
                    for run, by in runs
                    for each in run.study.constraints
                    if each.signal == signal and by
                }
                heights = frames.padded([*limits, *(value for panel in dots for _, y in panel for value in y)])
                ends = frames.padded([value / divisor for panel in dots for x, _ in panel for value in x], 0)
                for n, name in enumerate(names):
                    left, top = frames.LEFT + n * pitch, head + (tall + 0.1) * j
                    axes = frames.place(figure, left, top, pitch - frames.RIGHT, tall)
                    for k, (x, y) in enumerate(dots[n]):
                        axes.plot(*frames.thinned(x / divisor, y), **marker(k, size=3), ls="", alpha=0.7)
                    for limit in limits:
                        axes.axhline(limit, color=style.RED, lw=1, ls=frames.DASHED)
                    if not any(len(x) for x, _ in dots[n]):
                        frames.note(axes, "not tried")
                    frames.set_y(axes, heights, first.label(signal), 4)
                    axes.set(xlim=ends, xlabel=f"Amplitude ({unit})")
                    frames.ticks(axes.xaxis, *ends, 4)
                    frames.fit(axes.set_title("", fontweight="bold"), "" if j else name, pitch - frames.RIGHT)
                    axes.xaxis.set_visible(j == len(signals) - 1)
                    axes.yaxis.set_visible(n == 0)
            self._legend(figure)
        return figure

    def figures(self) -> dict[str, style.Figure]:
        drawn = [self._draw_thresholds(each) for each in self._thresholds if any(row.found for row in each.rows)]
        figures = numbered("thresholds", drawn[:MOST_SIGNALS]) | {
            "curves": self.plot_curves(),
            "ceilings": self.plot_ceilings(),
        }
        if any(step.best for found in self._findings for step in found.steps):
            figures["best"] = self.plot_best()
        return {f"comparison-{name}": figure for name, figure in (figures | {"growth": self.plot_growth()}).items()}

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
        sites = [site for report in self.reports for site in report.sites]
        tried = {site.name for site in sites if site.tried}
        untried = list(dict.fromkeys(site.name for site in sites if site.name not in tried))
        path = Path(self._findings[-1].folder if out is None else out, COMPARISON)
        return write_page(
            path, self.figures(), pdf, runs=runs, differences=differences, untried=untried, thresholds=self._thresholds
        )

    def _draw_thresholds(self, compared: ComparedSignal) -> style.Figure:
        rows = sorted(compared.rows, key=lambda row: -row.found)[:MOST_ELECTRODES]
        series = {
            name: {row.place: Dot.of(each) for row in rows if (each := row.thresholds[k])}
            for k, name in enumerate(self._runs)
        }
        names = [row.place for row in compared.rows if row in rows]
        return draw_dots(names, series, f"Amplitude at which {compared.heading}", self._amplitude_unit)

    def _against_trials(self, title: str, value: Callable[[Step], float | None]) -> style.Figure:
        (_, legend_height), values = frames.legend_shape(list(self._runs), frames.COLUMN), []
        with style.figure(frames.COLUMN, 2.1 + legend_height, "none") as figure:
            axes = frames.chart(figure, legend_height)
            for k, found in enumerate(self._findings):
                if points := [(step.trial, y) for step in found.steps if (y := value(step)) is not None]:
                    axes.plot(*zip(*points, strict=True), markevery=[-1], **marker(k))
                    values += [y for _, y in points]
            frames.set_y(axes, frames.padded(values), title)
            frames.set_trials(axes, max(len(found.state.rows) for found in self._findings))
            self._legend(figure)
        return figure

    def _electrodes(self, most: int) -> list[str]:
        """The recommended and then the most tried, in the studies' order. None that no run tried, if there is any."""
        trials: Counter[str] = Counter()
        for report in self.reports:
            trials.update({site.name: site.tried * len(site.rows) + 10**9 * site.recommended for site in report.sites})
        chosen = dict((+trials).most_common(most) or trials.most_common(1))
        return [name for name in trials if name in chosen]

    def _legend(self, figure: style.Figure) -> None:
        frames.legend(figure, [(Line2D([], [], **marker(k)), name) for k, name in enumerate(self._runs)])


def _readings(found: Findings, electrode: str, signal: str, scale: float | None) -> tuple[Floats, Floats]:
    """The amplitudes in µA, and the readings times `scale`."""
    space, scale = found.study.space, scale if electrode in found.electrodes_tried else None
    rows = [
        row for row in found.valid if scale and signal in row.readings and space.electrode_of(row.index) == electrode
    ]
    return np.array([row.intent.setting["amplitude"] for row in rows], float), found.values(signal, rows) * (scale or 0)
