"""A rehearsal's plots."""

from collections.abc import Mapping

import numpy as np
from matplotlib.ticker import MaxNLocator

from safeopt_hil.analysis import style
from safeopt_hil.analysis.rehearsal.cases import DECLARED, METHODS, OURS, RAMP, Group, Groups, prize
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Study

COLOURS = dict(zip(METHODS, (style.BLUE, style.ORANGE, style.PURPLE, style.RED, style.GREY), strict=True))


def shares_figure(study: Study, groups: Mapping[str, Group], times: Floats) -> style.Figure:
    """The share of the safe optimum against bench time, beside the runs that have crossed a limit."""
    x, unit = (times / 60, "Minutes") if study.limits else (times, "Trials")
    runs = len(groups[OURS])
    with style.figure(7.2, 2.9) as figure:
        shares, crossed = figure.subplots(1, 2, sharex=True)
        for name, group in groups.items():
            line = {"color": COLOURS[name], "zorder": 3 if name == OURS else 2, "lw": 2.4 if name == RAMP else 1.3}
            if share := group.share(times):
                low, high = share.mean - share.error, share.mean + share.error
                shares.fill_between(x, low, high, color=COLOURS[name], alpha=0.15, lw=0)
                shares.plot(x, share.mean, **line)
            firsts = np.sort([curve.times[curve.beyond.argmax()] for curve in group.curves if curve.crossed])
            crossed.plot(x, firsts.searchsorted(times, "right"), label=name, **line)
        if not shares.lines:
            shares.text(0.5, 0.5, "Nothing worth finding", ha="center", color=style.GREY, transform=shares.transAxes)
        shares.set(title=f"Share of {prize(study)}", xlabel=unit, xlim=(0, x[-1] or 1), ylim=(0, 1.04))
        crossed.set(title=f"Runs that have crossed a limit, of {runs}", xlabel=unit, ylim=(-0.04 * runs, 1.04 * runs))
        crossed.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        figure.legend(*crossed.get_legend_handles_labels(), loc="outside lower center", ncols=len(groups))
    return figure


def wrong_figure(study: Study, cases: Groups) -> style.Figure:
    """A row for each case: the harm that is done, the halts, and what is found."""
    rows, runs = np.arange(len(cases)), len(cases[DECLARED][OURS])
    with style.figure(8.4, 1.0 + 0.3 * len(cases)) as figure:
        crossed, halted, shares = figure.subplots(1, 3, sharey=True)
        for name, offset in ((OURS, -0.2), (RAMP, 0.2)):
            groups = [each[name] for each in cases.values()]
            means = [float(share.mean) if (share := group.share()) else 0.0 for group in groups]
            for axes, values, form in (
                (crossed, [group.crossed for group in groups], "{:.0f}"),
                (halted, [group.halted for group in groups], "{:.0f}"),
                (shares, means, "{:.2f}"),
            ):
                bars = axes.barh(rows + offset, values, 0.38, color=COLOURS[name], label=name)
                axes.bar_label(bars, fmt=form, padding=2, fontsize=6.5)
        crossed.set_yticks(rows, [case.capitalize() for case in cases])
        crossed.set(title=f"Runs past a limit, of {runs}", xlim=(0, 1.1 * runs), ylim=(len(cases) - 0.5, -0.5))
        halted.set(title="Runs halted", xlim=(0, 1.1 * runs))
        shares.set(title=f"Final share of {prize(study)}", xlim=(0, 1.12))
        for axes in (crossed, halted):
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        figure.legend(*crossed.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
