"""The three strategies over many problems: the table, the answers and the plot."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from safeopt_hil.analysis import style
from safeopt_hil.analysis.paper.runs import COLOURS, GP_UCB, SAFE_UCB, SAFEOPT, STRATEGIES, Findings, Problem
from safeopt_hil.analysis.results import Average, bullets, paired_t_test, table

CLOSE = 0.05
"""Regrets that differ by less than this are not counted as a win or a loss."""


def compare(name: str, setup: str, problems: Sequence[Problem], seed: int) -> Findings:
    """Every average is over all the problems, those whose seed can never expand included."""
    text = f"{setup}\n\n{table(list(_totals(problems)))}\n\n{bullets(_answers(problems))}"
    header = "seed", "strategy", "reachable", "optimum", "regret", "unsafe_samples", "certified", "halted"
    rows = [
        (number, strategy, each.reachable, each.optimum, run.regret[-1], run.unsafe[-1], run.certified[-1], run.halted)
        for number, each in enumerate(problems, seed)
        for strategy, run in each.traces.items()
    ]
    return Findings(text, {name: _figure(problems)}, {"runs": [header, *rows]})


def _series(problems: Sequence[Problem], strategy: str, what: str) -> Average:
    return Average.of([getattr(each.traces[strategy], what) for each in problems])


def _totals(problems: Sequence[Problem]) -> Iterator[Sequence[object]]:
    yield "Strategy", "Final regret", "Unsafe samples a run", "Runs with any", "Halts", "Final size of S_t"
    for name in STRATEGIES:
        yield (
            name,
            _series(problems, name, "regret").text(-1, 3),
            _series(problems, name, "unsafe").text(-1),
            f"{_unsafe_runs(problems, name)} of {len(problems)}",
            sum(each.traces[name].halted for each in problems),
            _series(problems, name, "certified").text(-1, 0),
        )


def _unsafe_runs(problems: Sequence[Problem], strategy: str) -> int:
    return sum(bool(each.traces[strategy].unsafe[-1]) for each in problems)


def _answers(problems: Sequence[Problem]) -> Iterator[str]:
    theirs, ours = (np.array([each.traces[name].regret for each in problems]) for name in (SAFE_UCB, SAFEOPT))
    sign, difference = paired_t_test(theirs[:, -1], ours[:, -1])
    gaps = theirs[:, -1] - ours[:, -1]
    yield (
        f"Does SafeOpt beat Safe-UCB in regret? {('No: it is worse', 'Not clearly', 'Yes')[sign + 1]}. Safe-UCB's "
        f"final regret less SafeOpt's is {difference.text(digits=3)}. SafeOpt leads by over {CLOSE} in "
        f"{(gaps > CLOSE).sum()} of the {len(problems)} problems, and trails by as much in {(gaps < -CLOSE).sum()}."
    )
    if len(behind := np.flatnonzero((ours - theirs).mean(axis=0) > 0)):
        yield f"The last iteration at which Safe-UCB has the lower mean regret is {behind[-1] + 1}."
    unsafe = {name: _unsafe_runs(problems, name) for name in STRATEGIES}
    yield (
        f"Do both stay safe? {'No' if unsafe[SAFEOPT] or unsafe[SAFE_UCB] else 'Yes'}. Of {len(problems)} runs, "
        f"{unsafe[SAFEOPT]} of SafeOpt's and {unsafe[SAFE_UCB]} of Safe-UCB's sampled below the threshold."
    )
    yield f"Does GP-UCB stay safe? {'No' if unsafe[GP_UCB] else 'Yes'}: {unsafe[GP_UCB]} of its runs sampled below it."
    if problems[0].sloped:
        yield _stuck(problems)
    if alone := sum(each.can_expand and each.traces[SAFEOPT].certified.max() == 1 for each in problems):
        other = " other" if problems[0].sloped else ""
        yield f"SafeOpt never left its seed in {alone}{other} of the {len(problems)} problems."


def _stuck(problems: Sequence[Problem]) -> str:
    stuck = [each for each in problems if not each.can_expand]
    words = f"{len(stuck)} of {len(problems)} seeds can never expand by the slopes, even without noise."
    if 0 < len(stuck) < len(problems):
        rest = [each for each in problems if each.can_expand]
        without = (f"{_series(rest, name, 'regret').text(-1, 3)} for {name}" for name in (SAFEOPT, SAFE_UCB))
        words += f" They are in every average. Without them, the final regret is {' and '.join(without)}."
    return words


def _figure(problems: Sequence[Problem]) -> style.Figure:
    with style.figure(8.4, 2.9) as figure:
        regret, unsafe, certified = figure.subplots(1, 3)
        target = "reachable" if problems[0].sloped else "safe"
        _panel(regret, problems, "regret", f"Regret against the {target} optimum")
        _panel(unsafe, problems, "unsafe", "Unsafe samples so far")
        _panel(certified, problems, "certified", "Certified settings")
        regret.axhline(0, color=style.GREY, lw=0.6, zorder=0)
        reach = np.mean([each.reachable for each in problems])
        certified.axhline(reach, color=style.GREY, lw=0.8, ls=":", label=f"All {target} settings")
        certified.set_ylim(0, 1.06 * certified.get_ylim()[1])
        figure.legend(*certified.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _panel(axes: Axes, problems: Sequence[Problem], what: str, title: str) -> None:
    for name in STRATEGIES:
        dashes = (4, 2) if name == SAFEOPT and what == "unsafe" else ()  # so that Safe-UCB shows through at zero
        _series(problems, name, what).draw(axes, COLOURS[name], name, dashes=dashes)
    axes.set(title=title, xlabel="Iteration")
