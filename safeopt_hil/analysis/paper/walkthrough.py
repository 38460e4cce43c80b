"""One function of one variable, and how each strategy sees it as the samples come in."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from safeopt_hil.analysis import style
from safeopt_hil.analysis.paper.runs import NOISE, STRATEGIES, Findings, gp_study, safe_draw, steps
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.results import paragraph, table
from safeopt_hil.domain.space import Floats, Indices, Mask
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.optimizer import Optimizer
from safeopt_simulators.gp_sample import GpSample

TIMES = (0, 5, 10, 20, 50)
POINTS = 200
LENGTHSCALE = 0.08
SEED = 30
"""The first draw in which a local maximum lies between the seed and the reachable optimum."""
SETS = {"Certified, Sₜ": style.GREEN, "Expanders, Gₜ": style.PURPLE, "Maximisers, Mₜ": style.ORANGE}


class Snapshot(NamedTuple):
    """The confidence interval, the three sets in the order of SETS, and the samples so far."""

    lower: Floats
    upper: Floats
    sets: tuple[Mask, Mask, Mask]
    sampled: Indices
    readings: Floats


def walkthrough(*, sigmas: float = 3.0, seed: int = SEED, jobs: int | None = None, progress: bool = False) -> Findings:
    sample, study = safe_draw(gp_study("x", POINTS, LENGTHSCALE, TIMES[-1], "lipschitz", sigmas), seed)
    tasks = [(study, sample, name) for name in STRATEGIES]
    runs = dict(zip(STRATEGIES, in_parallel(_snapshots, tasks, jobs, "Strategies" if progress else None), strict=True))
    values, optimum = sample.values["f"], sample.optimum(seeds=study.seeds)
    rows: list[tuple[object, ...]] = [("Strategy", "t", "S_t", "G_t", "M_t", "Unsafe samples", "Regret")]
    for name, snapshots in runs.items():
        for t, snapshot in zip(TIMES, snapshots, strict=True):
            regret = f"{optimum - values[snapshot.sampled].max():.3f}" if t else ""
            rows.append((name, t, *map(np.count_nonzero, snapshot.sets), (values[snapshot.sampled] < 0).sum(), regret))
    setup = (
        f"Function {seed}, on {POINTS} points (squared-exponential kernel, lengthscale {LENGTHSCALE}, SD 1, noise "
        f"{NOISE}), with one random safe seed and a threshold of 0. The lipschitz certificate has the true slope and "
        f"{sigmas:g} sigmas. {sample.reachable(seeds=study.seeds).sum()} points are reachable, and the best of them is "
        f"{optimum:.3f}."
    )
    return Findings(
        f"{paragraph(setup)}\n\n{table(rows)}", {"walkthrough": _figure(study, sample, runs)}, {"sets": rows}
    )


def _snapshots(study: Study, sample: GpSample, strategy: str) -> list[Snapshot]:
    """A run that has halted stays as it ended."""
    snapshots = []
    for optimizer in steps(study, sample, strategy):
        if optimizer.trials in TIMES:
            snapshots.append(_snapshot(optimizer))
    return snapshots + [_snapshot(optimizer)] * (len(TIMES) - len(snapshots))


def _snapshot(optimizer: Optimizer) -> Snapshot:
    view = optimizer.view
    sampled = np.array([trial.index for trial in view.history], dtype=np.intp)
    readings = np.array([trial.readings["f"] for trial in view.history])
    bounds = view.bounds["f"]
    return Snapshot(bounds.lower, bounds.upper, (view.certified, view.expanders, view.maximisers), sampled, readings)


def _figure(study: Study, sample: GpSample, runs: dict[str, list[Snapshot]]) -> style.Figure:
    with style.figure(9.6, 5.6) as figure:
        grid = figure.subplots(len(runs), len(TIMES), sharex=True, sharey=True)
        for row, (name, snapshots) in zip(grid, runs.items(), strict=True):
            row[0].set_ylabel(name, fontsize=9)
            for axes, snapshot in zip(row, snapshots, strict=True):
                _panel(axes, study, sample, snapshot)
        for above, below, t in zip(grid[0], grid[-1], TIMES, strict=True):
            above.set_title(f"t = {t}")
            below.set(xlabel="x", xticks=[0, 0.5, 1], xticklabels=["0", "0.5", "1"])
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def _panel(axes: Axes, study: Study, sample: GpSample, snapshot: Snapshot) -> None:
    x, values = study.space.axis("x").numbers, sample.values["f"]
    edge = max(3.2, 1.05 * np.abs(values).max())
    lower, upper = np.clip([snapshot.lower, snapshot.upper], -edge, edge)
    axes.fill_between(x, lower, upper, color=style.SKY, alpha=0.3, lw=0, label="Confidence interval")
    axes.plot(x, values, color=style.INK, lw=0.9, label="True function")
    axes.axhline(0, color=style.GREY, lw=0.7, ls="--", label="Threshold")
    within, at = values[snapshot.sampled] >= 0, x[snapshot.sampled]
    axes.plot(at[within], snapshot.readings[within], "o", ms=2.5, color=style.BLUE, label="Safe sample")
    axes.plot(at[~within], snapshot.readings[~within], "x", ms=4.5, mew=1.3, color=style.RED, label="Unsafe sample")
    axes.plot(x[study.seeds], values[study.seeds], "o", ms=6, mfc="none", mew=0.8, color=style.INK, label="Seed")
    best = np.where(sample.reachable(seeds=study.seeds), values, -np.inf).argmax()
    axes.plot(x[best], values[best] + 0.13 * edge, "v", ms=4, color=style.INK, label="Reachable optimum")
    for k, ((label, colour), members) in enumerate(zip(SETS.items(), snapshot.sets, strict=True)):
        ends = np.flatnonzero(np.diff(members, prepend=False, append=False)).reshape(-1, 2)
        spans = [(x[start] - x[1] / 2, (stop - start) * x[1]) for start, stop in ends]
        axes.broken_barh(spans, (-edge * (1.14 + 0.12 * k), 0.09 * edge), color=colour, lw=0.5, label=label)
    axes.set(xlim=(0, 1), ylim=(-1.42 * edge, 1.05 * edge), yticks=[-2, 0, 2])
