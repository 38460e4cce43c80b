"""`safeopt-hil rehearse`: try a study on many simulated subjects."""

from pathlib import Path
from typing import Any

import click

from safeopt_hil.cli.options import PATH
from safeopt_hil.domain.formatting import for_terminal


@click.command("rehearse")
@click.argument("study", default="study.yaml", type=PATH)
@click.option("--subjects", type=int, metavar="N", default=20, show_default=True, help="How many to simulate.")
@click.option("--minutes", type=float, metavar="N", help="Each run's bench time, in place of the study's duration.")
@click.option("--trials", type=int, metavar="N", help="The trials in each run, in place of the study's number.")
@click.option(
    "--seed", type=int, metavar="N", default=1, show_default=True, help="Picks the first subject; the others follow."
)
@click.option("--recording", type=PATH, metavar="FILE", help="Replay a table of recorded trials, with fresh noise.")
@click.option("--wrong/--no-wrong", default=True, help="Also try each assumption broken.  [default: wrong]")
@click.option("--gp", is_flag=True, help="Also compare with a GP bound of 2 sigmas as the certificate.")
@click.option("--jobs", type=int, metavar="N", help="The most processes to use.  [default: all cores]")
@click.option("--out", type=PATH, metavar="DIR", help="A new folder.  [default: rehearsal]")
def command(study: Path, out: Path | None, **options: Any) -> None:
    """Try STUDY (default: study.yaml) on simulated subjects, beside a ramp by hand. No port is opened.

    It reports the runs that crossed a limit, halted or stalled, how much of the optimum was found in how many
    minutes, and what happens if curves are steeper, noise is worse, a sensor goes blind, or thresholds drift or jump.
    """
    from safeopt_hil.analysis.rehearsal import rehearse
    from safeopt_hil.analysis.results import unused_folder

    unused_folder(out, "rehearsal")
    rehearsal = rehearse(study, progress=True, **options)
    click.echo(for_terminal(rehearsal.summary()))
    click.echo(f"\nThe plots and tables are in {rehearsal.save(out)}.", err=True)
