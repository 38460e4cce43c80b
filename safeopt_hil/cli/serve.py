"""`safeopt-hil serve`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import click

from safeopt_hil.cli.attending import attend, run_options
from safeopt_hil.cli.options import PATH


@click.command()
@click.argument("study", required=False, type=PATH)
@click.option(
    "--result-within",
    "result_within_s",
    type=float,
    default=60.0,
    metavar="SECONDS",
    help="How long the rig has for a trial's result, which is then given up.  [default: 60]",
)
@run_options
def command(study: Path | None, yes: bool, **options: Any) -> None:
    """Tell your own rig what to deliver, over HTTP on this computer. It prints the address for the rig.

    The rig holds the stimulator: Ctrl-C permits no further train, but cannot stop one. STUDY defaults to ./study.yaml.
    """
    if study is None and options["resume"] is None:
        study = Path("study.yaml")

    def start(**options: Any) -> AbstractContextManager[Any]:
        from safeopt_hil.service import serving

        return serving(study, click.echo, **options)

    attend(start, yes, options)
