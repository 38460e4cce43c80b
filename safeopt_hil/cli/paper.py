"""`safeopt-hil paper`: the experiments of the SafeOpt paper."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from safeopt_hil.cli.options import PATH
from safeopt_hil.study import size

COUNT = click.IntRange(1, 10_000)
ITERATIONS = click.IntRange(1, size.TRIALS)
WALKTHROUGH_SEED = 30
"""The first draw in which a local maximum lies between the safe seed and the reachable optimum."""
OPTIONS = [
    click.option("--sigmas", type=click.FloatRange(1, 100), metavar="N", default=3, help="Multiplies the GP's SD."),
    click.option(
        "--seed", type=click.IntRange(0), metavar="N", help="Picks the function or subject; any others follow it."
    ),
    click.option(
        "--jobs", type=click.IntRange(1), metavar="N", help="The most processes to use.  [default: all cores]"
    ),
    click.option("--out", type=PATH, metavar="DIR", help="A new folder.  [default: paper-NAME]"),
]


def _shared_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(OPTIONS):
        function = option(function)
    return function


def _run(name: str, out: Path | None, **options: Any) -> None:
    from safeopt_hil.analysis.results import unused_folder, write

    unused_folder(out, f"paper-{name}")  # refuse a folder that is taken before the work starts
    findings = getattr(import_module(f"safeopt_hil.analysis.paper.{name}"), name)(**options)
    click.echo(findings.text)
    write(folder := unused_folder(out, f"paper-{name}"), *findings)
    click.echo(f"\nThe plots and tables are in {folder}.", err=True)


@click.group("paper", context_settings={"show_default": True})
def command() -> None:
    """Run an experiment of Sui, Gotovos, Burdick and Krause (2015): SafeOpt beside Safe-UCB and GP-UCB."""


@command.command(context_settings={"default_map": {"seed": WALKTHROUGH_SEED}})
@_shared_options
def walkthrough(**options: Any) -> None:
    """Draw the bounds and the sets in one dimension.

    They are shown for each strategy after 0, 5, 10, 20 and 50 samples.
    """
    _run("walkthrough", **options)


@command.command(context_settings={"default_map": {"seed": 0}})
@click.option("--functions", type=COUNT, metavar="N", default=100, help="How many to draw.")
@click.option("--iterations", type=ITERATIONS, metavar="N", default=100, help="The samples in each run.")
@click.option("--certificate", type=click.Choice(["lipschitz", "gp"]), default="lipschitz", help="What certifies.")
@_shared_options
def synthetic(**options: Any) -> None:
    """Compare the strategies on random functions.

    Each is drawn from a Gaussian process on a 50 x 50 grid, and has one random safe seed.
    """
    _run("synthetic", **options)


@command.command(context_settings={"default_map": {"seed": 1}})
@click.option("--subjects", type=COUNT, metavar="N", default=40, help="How many to simulate.")
@click.option("--iterations", type=ITERATIONS, metavar="N", default=300, help="The samples in each run.")
@_shared_options
def spinal(**options: Any) -> None:
    """Choose a cathode and an anode on the simulator.

    The muscle's activity must stay above a threshold, and the kernel is fitted to a pilot.
    """
    _run("spinal", **options)
