"""Several runs side by side. They need not share a study: electrodes and signals are matched by name."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.findings import Findings, Step
from safeopt_hil.analysis.report.quantities import unit_of
from safeopt_hil.analysis.report.sites import Site

MOST_ELECTRODES = 32
MOST_SIGNALS = 12
Runs = Mapping[str, tuple[Findings, list[Site]]]


def _marker(k: int) -> dict[str, Any]:
    """Shape as well as colour tells the runs apart, also on a page in black and white."""
    return {"color": style.COLOURS[k % len(style.COLOURS)], "marker": "os^Dv"[k % 5], "ms": 4, "mew": 0}


def _legend_rows(runs: Runs, columns: int) -> int:
    return math.ceil(len(runs) / columns)


def _legend(figure: style.Figure, runs: Runs, columns: int) -> None:
    names = [name if len(name) <= 22 else f"…{name[-21:]}" for name in runs]  # a folder's name ends with its date
    frames.legend(figure, [(Line2D([], [], **_marker(k)), style.label(name)) for k, name in enumerate(names)], columns)


def _against_trials(runs: Runs, title: str, value: Callable[[Step], float | None]) -> style.Figure:
    rows, values = _legend_rows(runs, 2), []
    with style.figure(frames.COLUMN, 2.1 + rows * frames.LEGEND_ROW, "none") as figure:
        axes = frames.chart(figure, rows)
        for k, (found, _) in enumerate(runs.values()):
            if points := [(step.trial, y) for step in found.steps if (y := value(step)) is not None]:
                axes.plot(*zip(*points, strict=True), markevery=[-1], **_marker(k))
                values += [y for _, y in points]
        frames.set_y(axes, frames.padded(values), title)
        frames.set_trials(axes, max(len(found.state.rows) for found, _ in runs.values()))
        _legend(figure, runs, 2)
    return figure


def draw_best(runs: Runs) -> style.Figure:
    names = {found.study.objective.name for found, _ in runs.values()}
    title = style.label(names.pop(), 26) if len(names) == 1 else "Each run's objective"
    return _against_trials(runs, title, lambda step: step.best.mean if step.best else None)


def draw_growth(runs: Runs) -> style.Figure:
    return _against_trials(runs, "Settings certified", lambda step: step.certified)


def _electrodes(runs: Runs, most: int) -> list[str]:
    """The recommended and then the most tried, in the studies' order."""
    trials: Counter[str] = Counter()
    for _, sites in runs.values():
        trials.update({site.name: len(site.rows) + 10**9 * site.recommended for site in sites})
    chosen = dict(trials.most_common(most))
    return [name for name in trials if name in chosen]


def _amplitude_unit(runs: Runs) -> tuple[float, str]:
    return max(unit_of(found.study.space.axis("amplitude")) for found, _ in runs.values())


def draw_ceilings(runs: Runs) -> style.Figure:
    """The highest amplitude that each run certified at each electrode."""
    names, (divisor, unit), rows = _electrodes(runs, MOST_ELECTRODES), _amplitude_unit(runs), _legend_rows(runs, 2)
    top, tall, values = 0.1 + rows * frames.LEGEND_ROW, 0.1 + 0.17 * len(names), []
    with style.figure(frames.COLUMN, top + tall + frames.BOTTOM, "none") as figure:
        axes = frames.place(figure, 0.85, top, frames.COLUMN - 0.85 - frames.RIGHT, tall)
        for k, (_, sites) in enumerate(runs.values()):
            reached = {site.name: site.reached for site in sites}
            x = np.array([reached.get(name) for name in names], dtype=float) / divisor
            axes.plot(x, np.arange(len(names)) + 0.5 * ((k + 0.5) / len(runs) - 0.5), ls="", **_marker(k))
            values += x[np.isfinite(x)].tolist()
        axes.set_yticks(range(len(names)), [style.label(name, 12) for name in names])
        axes.set(xlim=frames.padded(values, 0), ylim=(len(names) - 0.4, -0.6), axisbelow=True)
        axes.set_xlabel(f"Highest amplitude certified ({unit})")
        axes.grid(axis="y", color=style.PALE, lw=0.6)
        frames.ticks(axes.xaxis, *axes.get_xlim())
        _legend(figure, runs, 2)
    return figure


def draw_readings(runs: Runs) -> style.Figure:
    """Each run's valid readings against amplitude, at the four electrodes that matter most."""
    names, (divisor, unit) = _electrodes(runs, 4), _amplitude_unit(runs)
    signals = list(dict.fromkeys(name for found, _ in runs.values() for name in found.study.signals))[:MOST_SIGNALS]
    rows = [[{site.name: site.rows for site in sites}.get(name, []) for name in names] for _, sites in runs.values()]
    every = [row for run in rows for site in run for row in site if row.status == "valid"]
    ends = frames.padded([float(row.intent.setting["amplitude"]) / divisor for row in every], 0)
    width, columns = (frames.PAGE, 4) if len(names) > 1 else (frames.COLUMN, 2)
    head, pitch = 0.3 + _legend_rows(runs, columns) * frames.LEGEND_ROW, (width - frames.LEFT) / len(names)
    with style.figure(width, head + 1.2 * len(signals) + frames.BOTTOM - 0.1, "none") as figure:
        for j, signal in enumerate(signals):
            limits = {
                each.limit for found, _ in runs.values() for each in found.study.constraints if each.signal == signal
            }
            heights = frames.padded([*limits, *(row.readings.get(signal, 0.0) for row in every)])
            for n, name in enumerate(names):
                axes = frames.place(figure, frames.LEFT + n * pitch, head + 1.2 * j, pitch - frames.RIGHT, 1.1)
                for k, run in enumerate(rows):
                    read = [row for row in run[n] if row.status == "valid" and signal in row.readings]
                    x, y = (
                        [float(row.intent.setting["amplitude"]) / divisor for row in read],
                        [row.readings[signal] for row in read],
                    )
                    axes.plot(x, y, **{**_marker(k), "ms": 3}, ls="", alpha=0.7)
                for limit in limits:
                    axes.axhline(limit, color=style.RED, lw=1, ls=frames.DASHED)
                frames.set_y(axes, heights, style.label(signal, 16), 4)
                axes.set(xlim=ends, xlabel=f"Amplitude ({unit})")
                frames.ticks(axes.xaxis, *ends, 4)
                axes.set_title("" if j else style.label(name, 18), fontweight="bold")
                axes.xaxis.set_visible(j == len(signals) - 1)
                axes.yaxis.set_visible(n == 0)
        _legend(figure, runs, columns)
    return figure
