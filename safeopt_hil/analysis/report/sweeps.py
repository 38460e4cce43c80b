"""Raw sweeps, stacked by amplitude, so that a reader can see what each number was measured from."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from safeopt_devices.protocols import FIRST, SECOND
from safeopt_devices.signal_units import factor
from safeopt_devices.sweeps import Sweeps
from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.quantities import micro
from safeopt_hil.analysis.report.sites import Site
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.space import Floats
from safeopt_hil.engine.history import Row

MOST_TRACES, ACROSS, MOST_POINTS = 8, 3, 400
"""The amplitudes in a panel, the signals in a row of panels, and the points in a trace."""
TRACE_HEIGHT, LEFT, RIGHT = 0.27, 0.62, 0.62
"""In inches: between traces, and beside them for the amplitude and the reading."""
CUT_AT = 0.75
"""A trace is cut off this far from its baseline, in the distance between traces. Only an artifact goes further."""
PULSES = {"First pulse": style.INK, "Second pulse": style.ORANGE, "Later pulses": "#B8C1CA"}
Stored = Mapping[int, Mapping[str, Sweeps]]


class Trace(NamedTuple):
    row: Row
    sweeps: Mapping[str, Sweeps]


def traces(found: Findings, site: Site, stored: Stored) -> list[Trace]:
    """The latest trial at each of a few amplitudes, rising. A damaged file is passed over.

    Most of a climb is silent, so they are spread from a little below the lowest threshold to the top. The lowest
    amplitude, the recommendation and the run's last trial are always among them.
    """
    line = set(site.line.tolist())
    present = [row for row in site.rows if row.number > found.state.moved_after]
    rows = [row for row in present if row.number in stored and (row.index in line or row is found.state.rows[-1])]
    latest = sorted({row.index: row for row in rows}.values(), key=_amplitude)
    onset = min((each.lower for each in found.thresholds if each.electrode == site.name and each.lower), default=0.0)
    start = max(sum(_amplitude(row) < onset for row in latest) - 3, 0)
    wanted = [k for k, row in enumerate(latest) if found.best and row.index == found.best.setting]
    wanted += [k for k, row in enumerate(latest) if k == 0 or row is found.state.rows[-1]]
    wanted += (
        np.linspace(len(latest) - 1, start, (MOST_TRACES - len(wanted)) * bool(latest)).round().astype(int).tolist()
    )
    chosen = []
    for k in sorted(set(wanted)):
        with suppress(InputError):
            chosen.append(Trace(latest[k], stored[latest[k].number]))
    return [trace for trace in chosen if trace.sweeps]


def _amplitude(row: Row) -> float:
    return float(row.intent.setting["amplitude"])


def draw_sweeps(found: Findings, site: Site, shown: list[Trace]) -> style.Figure:
    signals = list(dict.fromkeys(signal for trace in shown for signal in trace.sweeps))
    columns = min(len(signals), ACROSS)
    width = frames.PAGE if columns > 1 else frames.COLUMN
    tall, pitch = TRACE_HEIGHT * (len(shown) + 1), (width - LEFT) / columns
    block, keys = tall + 0.3 + frames.BOTTOM, dict[str, Artist]()
    with style.figure(width, 0.55 + block * -(-len(signals) // columns), "none") as figure:
        where = found.setting(int(site.line[0]), ("amplitude",))
        frames.fit(figure.text(0.01, 1 - 0.5 / figure.get_figheight(), "", fontweight="bold"), where, width)
        for n, signal in enumerate(signals):
            axes = frames.place(figure, LEFT + n % columns * pitch, 0.8 + n // columns * block, pitch - RIGHT, tall)
            keys |= _panel(axes, found, signal, shown, pitch - 0.1)
            for y, trace in enumerate(shown if n % columns == 0 else []):
                words = f"{found.current(_amplitude(trace.row))}\ntrial {trace.row.number}"
                axes.text(-0.03, y, words, transform=axes.get_yaxis_transform(), fontsize=6, ha="right", va="center")
        frames.legend(figure, [(artist, words) for words, artist in keys.items()])
    return figure


def _panel(axes: Axes, found: Findings, signal: str, shown: list[Trace], inches: float) -> dict[str, Artist]:
    """One signal, on one scale. Returns the legend's keys."""
    given = {y: trace.sweeps[signal] for y, trace in enumerate(shown) if signal in trace.sweeps}
    centred = {y: _centred(sweeps) for y, sweeps in given.items()}
    apart = 1.4 * max(_largest_in_window(given[y], centred[y]) for y in given) or 1.0
    keys: dict[str, Artist] = {}
    for y, sweeps in given.items():
        for k, samples in reversed(list(enumerate(centred[y]))):
            words, colour = list(PULSES.items())[min(k, len(PULSES) - 1)]
            times_ms, heights = _outline(sweeps.times_ms, np.clip(samples / apart, -CUT_AT, CUT_AT))
            line = axes.add_artist(Line2D(times_ms, y + heights, color=colour, lw=0.6))
            keys[words if sweeps.pulses_s else "No pulse was found"] = line
        axes.text(
            1.03,
            y,
            _reading(found, signal, shown[y].row),
            transform=axes.get_yaxis_transform(),
            fontsize=6,
            va="center",
        )
    for window_s in {sweeps.window_s for sweeps in given.values() if sweeps.window_s and sweeps.pulses_s}:
        keys["Measured window"] = axes.axvspan(*1e3 * np.array(window_s), color=style.SKY, alpha=0.18, lw=0)
    times_ms = np.concatenate([[0.0], *(sweeps.times_ms for sweeps in given.values())])
    axes.set(xlim=(ends := (times_ms.min(), times_ms.max() or 1.0)), ylim=(-1, len(shown)), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.set_xlabel("Time from the pulse (ms)")
    frames.ticks(axes.xaxis, *ends)
    unit = next(iter(given.values())).unit
    if (scale := factor(unit, found.study.unit(signal)) if unit and found.study.unit(signal) else None) is not None:
        apart, unit = scale * apart, found.study.unit(signal)
    frames.fit(axes.set_title("", fontsize=7.5), f"{signal}: traces {level(apart, micro(unit), 2)} apart", inches)
    return dict(sorted(keys.items(), key=lambda key: [*PULSES, key[0]].index(key[0])))


def _centred(sweeps: Sweeps) -> Floats:
    finite = sweeps.samples[np.isfinite(sweeps.samples)]
    return np.asarray(sweeps.samples - (np.median(finite) if finite.size else 0.0), dtype=float)


def _largest_in_window(sweeps: Sweeps, centred: Floats) -> float:
    low_ms, high_ms = 1e3 * np.array(sweeps.window_s or (-np.inf, np.inf))
    inside = np.abs(centred[:, (low_ms <= sweeps.times_ms) & (sweeps.times_ms <= high_ms)])
    return float(inside.max(initial=0.0, where=np.isfinite(inside)))


def _outline(times_ms: Floats, samples: Floats) -> tuple[Floats, Floats]:
    """Of a long sweep, the least and the greatest of each short stretch, so that no peak is lost."""
    if len(samples) <= MOST_POINTS:
        return times_ms, samples
    starts = np.linspace(0, len(samples), MOST_POINTS // 2, endpoint=False).astype(int)
    extremes = np.column_stack([np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)])
    return times_ms[starts].repeat(2), extremes.ravel()


def _reading(found: Findings, signal: str, row: Row) -> str:
    words = found.amount(signal, row.readings[signal]) if signal in row.readings else "no reading"
    if signal + FIRST in row.readings and signal + SECOND in row.readings:
        first, second = (row.readings[signal + pulse] for pulse in (FIRST, SECOND))
        words = f"{found.amount(signal, first)}\nthen {found.number(signal, second)}"
    return words if row.status == "valid" else f"{words}\n{row.status}"
