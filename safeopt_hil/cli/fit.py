"""`safeopt-hil fit`: slopes, noise and a kernel from pilot data."""

from pathlib import Path

import click

from safeopt_hil.cli.options import FILE, PATH
from safeopt_hil.runs.paths import free_name

PICTURES = (".png", ".svg", ".pdf")


def _picture(context: click.Context, option: click.Parameter, path: Path | None) -> Path:
    if path is None:
        return free_name("fit", ".png")
    if path.suffix.lower() not in PICTURES or not path.parent.is_dir():
        raise click.BadParameter(f"name a {', '.join(PICTURES)} file in a folder that exists.")
    return path


@click.command("fit")
@click.argument("pilots", metavar="PILOT...", nargs=-1, required=True, type=PATH)
@click.option("--signal", "signals", multiple=True, metavar="NAME", help="Fit only this column. May be repeated.")
@click.option(
    "--plot",
    type=FILE,
    callback=_picture,
    help="Where to draw the fit.  [default: fit.png, or the next free name]",
)
def command(pilots: tuple[Path, ...], signals: tuple[str, ...], plot: Path) -> None:
    """Estimate cautious slopes, noise and a kernel, and print them as YAML to paste into a study.

    Each PILOT is a run folder, or a CSV table with a row for each trial and columns such as electrode, amplitude_uA
    and one for each muscle.
    """
    from safeopt_hil.analysis import style
    from safeopt_hil.analysis.fit import fit_pilot

    fit = fit_pilot(pilots, signals)
    click.echo(fit.yaml(), nl=False)
    style.save(fit.figure(), plot)
    click.echo(f"# The fit is drawn in {plot}. Look at it before you trust the figures.", err=True)
