"""A rehearsal's plots."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from safeopt_hil.analysis import style
from safeopt_hil.analysis.rehearsal.cases import METHODS, OURS, RAMP, Group, Groups, Optimum

COLOURS = dict(zip(METHODS, (style.BLUE, style.ORANGE, style.PURPLE, style.GREY), strict=True))


def shares_figure(groups: Mapping[str, Group]) -> style.Figure:
    """Both shares against trials, beside the runs that have crossed a limit."""
    with style.figure(8.4, 2.9) as figure:
        safe, reachable, crossed = figure.subplots(1, 3)
        _shares(safe, groups, "safe")
        _shares(reachable, groups, "reachable")
        _crossed(crossed, groups)
        safe.set(title="Share of the safe optimum", xlabel="Trials")
        reachable.set(title="Share of the reachable optimum", xlabel="Trials")
        crossed.set(title=f"Runs that have crossed a limit, of {len(groups[OURS])}", xlabel="Trials")
        figure.legend(*crossed.get_legend_handles_labels(), loc="outside lower center", ncols=len(groups))
    return figure


def wrong_figure(cases: Groups) -> style.Figure:
    """A column for each case: what is found, above the harm that is done."""
    with style.figure(9.6, 3.9) as figure:
        grid = figure.subplots(2, len(cases), sharex=True, sharey="row")
        for (case, groups), (above, below) in zip(cases.items(), grid.T, strict=True):
            pair = {name: groups[name] for name in (OURS, RAMP)}
            _shares(above, pair, "safe")
            _crossed(below, pair)
            halts = np.bincount([len(c.delivered) - 1 for c in pair[OURS].curves if c.halt], minlength=_trials(pair))
            below.plot(np.arange(1, len(halts) + 1), halts.cumsum(), ":", color=style.INK, label=f"{OURS}: halted")
            above.set_title(case.capitalize())
            below.set_xlabel("Trials")
        grid[0, 0].set_ylabel("Share of the safe optimum")
        grid[1, 0].set_ylabel(f"Runs past a limit, of {len(pair[OURS])}")
        figure.legend(*below.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _trials(groups: Mapping[str, Group]) -> int:
    return len(groups[OURS].curves[0].values)


def _shares(axes: Axes, groups: Mapping[str, Group], optimum: Optimum) -> None:
    highest = 1.0
    for name, group in groups.items():
        if share := group.share(optimum):
            share.draw(axes, COLOURS[name], name, zorder=3 if name == OURS else 2)
            highest = max(highest, float(share.mean.max()))
    if not axes.lines:
        axes.text(0.5, 0.5, "Nothing worth finding", ha="center", color=style.GREY, transform=axes.transAxes)
    axes.axhline(1, color=style.PALE, lw=0.8, zorder=0)
    axes.set(xlim=(0, _trials(groups)), ylim=(0, 1.04 * highest))


def _crossed(axes: Axes, groups: Mapping[str, Group]) -> None:
    trials, runs = _trials(groups), len(groups[OURS])
    for name, group in groups.items():
        firsts = np.bincount([curve.beyond.argmax() for curve in group.curves if curve.crossed], minlength=trials)
        (line,) = axes.plot(np.arange(1, trials + 1), firsts.cumsum(), color=COLOURS[name], label=name)
        if name == OURS:
            line.set_zorder(3)
        elif name == RAMP:
            line.set_linewidth(2.6)  # so that both show where they coincide
    axes.set(xlim=(0, trials), ylim=(-0.04 * runs, 1.04 * runs))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
