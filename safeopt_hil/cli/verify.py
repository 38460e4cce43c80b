"""`safeopt-hil verify`."""

from pathlib import Path

import click

from safeopt_hil.cli.options import PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
def command(folder: Path) -> None:
    """Re-derive, from the raw readings in a run folder, that every train was certified and within the limits.

    Exit status 3 names the first that was not, or a file of the folder that contradicts the journal.
    """
    from safeopt_hil.cli.console import echo
    from safeopt_hil.runs.verify import verify_run

    audit = verify_run(folder)
    if audit.problem is not None:
        echo(f"NOT VERIFIED. {audit.problem}")
        raise SystemExit(3)
    click.echo(f"Verified: all {audit.passed} trains were certified, rested and within the limits when they fired.")
