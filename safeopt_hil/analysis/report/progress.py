"""A run against its trials: the estimate so far, the growth of the safe set, and the constraints' readings."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import frames
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.domain import records as r

HEIGHT = 2.35
Keys = list[tuple[Artist, str]]


def _level(axes: Axes, value: float, colour: str, dashes: object) -> Artist:
    return axes.axhline(value, color=colour, lw=1, ls=dashes)


def _breaks(axes: Axes, found: Findings) -> Keys:
    """An upright line at each halt and resume."""
    trials = {trial for trial, record in found.events if isinstance(record, r.Halt | r.Resume)}
    lines = [axes.axvline(trial, color=style.PURPLE, lw=0.8) for trial in sorted(trials)]
    return [(line, "Halt or resume") for line in lines[:1]]


def draw_best(found: Findings) -> style.Figure:
    name, steps = found.score, [(step.trial, step.best) for step in found.steps if step.best]
    trials, settings = [trial for trial, _ in steps], [best.setting for _, best in steps]
    mean, lower, upper = np.array([best[1:] for _, best in steps]).reshape(-1, 3).T
    values = [*mean, *upper[-1:], *lower[-1:]]
    with style.figure(frames.COLUMN, HEIGHT, "none") as figure:
        axes = frames.chart(figure, 2 * frames.LEGEND_ROW)
        keys: Keys = [
            (axes.plot(trials, mean, color=style.BLUE, marker="o", ms=3, markevery=[-1] * bool(steps))[0], "Estimate"),
            (axes.fill_between(trials, lower, upper, color=style.BLUE, alpha=0.14, lw=0), "Its bounds"),
        ]
        if found.truth:
            values += [*(true := found.truth.means[name][settings])]
            keys.append((axes.plot(trials, true, color=style.INK, lw=1, ls=frames.DOTTED)[0], "Truth there"))
            if (optimum := found.optimum) is not None:
                values.append(optimum)
                keys.append((_level(axes, optimum, found.colour, frames.DASHED), "Safe optimum"))
        frames.set_y(axes, frames.padded(values), found.label(name))
        frames.set_trials(axes, len(found.state.rows))
        frames.legend(figure, keys + _breaks(axes, found))
    return figure


def draw_growth(found: Findings) -> style.Figure:
    trials, sizes = [step.trial for step in found.steps], [step.certified for step in found.steps]
    with style.figure(frames.COLUMN, HEIGHT, "none") as figure:
        axes = frames.chart(figure, 2 * frames.LEGEND_ROW)
        axes.fill_between(trials, sizes, color=found.colour, alpha=0.16, lw=0)
        keys: Keys = [(axes.plot(trials, sizes, color=found.colour, marker="o", ms=3, markevery=[-1])[0], "Certified")]
        safe = int(np.count_nonzero(found.truth.safe)) if found.truth else 0
        if found.truth:
            keys.append((_level(axes, safe, style.INK, frames.DOTTED), "Truly safe"))
        frames.set_y(axes, frames.padded([*sizes, safe], 0), "Settings certified", whole=True)
        frames.set_trials(axes, len(found.state.rows))
        frames.legend(figure, keys + _breaks(axes, found))
    return figure


def draw_readings(found: Findings) -> style.Figure:
    """Every finite reading of each constraint, valid or not."""
    constraints = found.study.constraints
    tall = frames.room_for([each.signal for each in constraints], HEIGHT - 0.87 if len(constraints) == 1 else 0.95, 2)
    keys: dict[str, Artist] = {}
    with style.figure(frames.COLUMN, 0.35 + len(constraints) * (tall + 0.12) + frames.BOTTOM, "none") as figure:
        for k, constraint in enumerate(constraints):
            axes = frames.place(
                figure, frames.LEFT, 0.47 + k * (tall + 0.12), frames.COLUMN - frames.LEFT - frames.RIGHT, tall
            )
            rows = [row for row in found.state.rows if constraint.signal in row.readings]
            trials = np.array([row.number for row in rows], dtype=float)
            values = np.array([row.readings[constraint.signal] for row in rows])
            valid = np.array([row.status == "valid" for row in rows], dtype=bool)
            dots = frames.thinned(trials[valid], values[valid])
            keys["Reading"] = axes.plot(*dots, "o", ms=2.2, mew=0, color=style.INK, alpha=0.7)[0]
            if not valid.all():
                keys["Invalid or void"] = axes.plot(trials[~valid], values[~valid], "x", ms=4, color=style.PURPLE)[0]
            keys["Limit on the mean"] = _level(axes, constraint.limit, style.RED, frames.DASHED)
            keys["Halts the run"] = _level(axes, constraint.stop_at, style.RED, "-")
            limits = frames.padded([*values, constraint.limit, constraint.stop_at])
            frames.set_y(axes, limits, found.label(constraint.signal), 4)
            frames.set_trials(axes, len(found.state.rows))
            axes.xaxis.set_visible(k == len(constraints) - 1)
        frames.legend(figure, [(artist, words) for words, artist in keys.items()])
    return figure
