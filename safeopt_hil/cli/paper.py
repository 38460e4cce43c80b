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
OPTIONS = [
    click.option("--sigmas", type=click.FloatRange(1, 100), metavar="N", help="Multiplies the GP's SD.  [default: 3]"),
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

    unused_folder(out, f"paper-{name}")
    experiment = getattr(import_module(f"safeopt_hil.analysis.paper.{name}"), name)
    findings = experiment(progress=True, **{key: value for key, value in options.items() if value is not None})
    click.echo(findings.text)
    write(folder := unused_folder(out, f"paper-{name}"), *findings)
    click.echo(f"\nThe plots and tables are in {folder}.", err=True)


@click.group("paper")
def command() -> None:
    """Run an experiment of Sui, Gotovos, Burdick and Krause (2015): SafeOpt beside Safe-UCB and GP-UCB."""


@command.command()
@_shared_options
def walkthrough(**options: Any) -> None:
    """Draw the bounds and the sets in one dimension.

    They are shown for each strategy after 0, 5, 10, 20 and 50 samples.
    """
    _run("walkthrough", **options)


@command.command()
@click.option("--functions", type=COUNT, metavar="N", help="How many to draw.  [default: 100]")
@click.option("--iterations", type=ITERATIONS, metavar="N", help="The samples in each run.  [default: 100]")
@click.option("--certificate", type=click.Choice(["lipschitz", "gp"]), help="What certifies.  [default: lipschitz]")
@_shared_options
def synthetic(**options: Any) -> None:
    """Compare the strategies on random functions.

    Each is drawn from a Gaussian process on a 50 x 50 grid, and has one random safe seed.
    """
    _run("synthetic", **options)


@command.command()
@click.option("--subjects", type=COUNT, metavar="N", help="How many to simulate.  [default: 40]")
@click.option("--iterations", type=ITERATIONS, metavar="N", help="The samples in each run.  [default: 300]")
@_shared_options
def spinal(**options: Any) -> None:
    """Choose a cathode and an anode on the simulator.

    The muscle's activity must stay above a threshold, and the kernel is fitted to a pilot.
    """
    _run("spinal", **options)
