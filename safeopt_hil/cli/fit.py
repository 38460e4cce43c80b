"""`safeopt-hil fit`: slopes, noise and a kernel from pilot data."""

from pathlib import Path

import click

from safeopt_devices.units import parse_number, typed_unit
from safeopt_hil.cli.options import FILE, PATH
from safeopt_hil.runs.paths import free_name

PICTURES = (".png", ".svg", ".pdf")


def _picture(context: click.Context, option: click.Parameter, path: Path | None) -> Path:
    if path is None:
        return free_name("fit", ".png")
    if path.suffix.lower() not in PICTURES or not path.parent.is_dir():
        raise click.BadParameter(f"name a {', '.join(PICTURES)} file in a folder that exists.")
    return path


def _limits(context: click.Context, option: click.Parameter, typed: tuple[str, ...]) -> str | dict[str, str]:
    limits = {name.strip(): value for name, _, value in (each.rpartition("=") for each in typed)}
    try:
        for value in limits.values():
            if not typed_unit(value):
                parse_number(value)
    except ValueError as error:
        raise click.BadParameter(
            f"{error}. Write it as 0.3 or trunk=0.3 in the table's units, or as trunk=600uV."
        ) from None
    if len(limits) < len(typed) or ("" in limits and len(limits) > 1):
        raise click.BadParameter("give one number for all signals, or NAME=VALUE once for each.")
    return limits.get("", limits)


def _columns(context: click.Context, option: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    columns = {header.strip(): use.strip() for header, _, use in (each.rpartition("=") for each in typed)}
    if "" in columns:
        raise click.BadParameter("write it as HEADER=USE, as in Lead=electrode.")
    return columns


@click.command("fit")
@click.argument("pilots", metavar="PILOT...", nargs=-1, required=True, type=PATH)
@click.option("--signal", "signals", multiple=True, metavar="NAME", help="Fit only this column. May be repeated.")
@click.option(
    "--limit",
    "limits",
    multiple=True,
    callback=_limits,
    metavar="[NAME=]VALUE",
    help="A signal's limit, such as 600uV or a number in the table's unit: the slope is fitted below it. "
    "May be repeated.  [default: the run's, or 30% of the largest response]",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_columns,
    metavar="HEADER=USE",
    help="Use a column as electrode, subject, polarity, group (it separates curves), signal, ignore, or a number of "
    "the setting with its unit, such as amplitude_mA. May be repeated.",
)
@click.option(
    "--plot",
    type=FILE,
    callback=_picture,
    help="Where to draw the fit.  [default: fit.png, or the next free name]",
)
def command(
    pilots: tuple[Path, ...],
    signals: tuple[str, ...],
    limits: str | dict[str, str],
    columns: dict[str, str],
    plot: Path,
) -> None:
    """Estimate cautious slopes, noise and a kernel, and print them as YAML to paste into a study.

    Each PILOT is a run folder, or a CSV or .xlsx table with a row for each trial and columns such as electrode,
    amplitude_uA and one for each muscle.
    """
    from safeopt_hil.analysis import style
    from safeopt_hil.analysis.fit import fit_pilot

    fit = fit_pilot(pilots, signals, limits=limits, columns=columns)
    click.echo(fit.yaml(), nl=False)
    style.save(fit.figure(), plot)
    click.echo(f"# The fit is drawn in {plot}. Look at it before you trust the figures.", err=True)
