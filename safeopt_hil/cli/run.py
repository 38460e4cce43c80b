"""`safeopt-hil run`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from safeopt_hil.cli.attending import attend, run_options
from safeopt_hil.cli.options import PATH, default_study, router_port_option, sensor_ports_option, stimulator_port_option


@click.command()
@click.argument("study", required=False, type=PATH)
@click.option(
    "--device",
    type=click.Choice(["sim", "serial"], case_sensitive=False),
    help="The simulator, or the study's drivers.",
)
@stimulator_port_option
@sensor_ports_option
@router_port_option
@click.option("--recording", type=PATH, metavar="FILE", help="Simulate the subject from a table of recorded trials.")
@run_options
def command(study: Path | None, yes: bool, **options: Any) -> None:
    """Tune the stimulation in a closed loop. Ctrl-C or Ctrl-Z stops the output; on a terminal, q does too.

    STUDY defaults to ./study.yaml. Without one, --device sim and --port virtual run the shipped demo.
    """
    if study is None and options["resume"] is None:
        study = default_study(options["device"] == "sim" or options["port"] == "virtual")

    def start(**options: Any) -> nullcontext[Any]:
        from safeopt_hil.api import run_study

        return nullcontext(run_study(study, **options))

    attend(start, yes, options)
