"""`safeopt-hil run`."""

import sys
from pathlib import Path
from threading import Event
from typing import Any

import click

from safeopt_hil.cli.options import PATH, default_study, router_port_option, sensor_ports_option, stimulator_port_option

STATUS = {"halted": 3, "fault": 4}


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
@click.option("--trials", type=int, metavar="N", help="The trials in the whole run, in place of the study's number.")
@click.option(
    "--seed", type=int, metavar="N", help="Seeds the strategy, and picks the simulated subject.  [default: 0]"
)
@click.option("--out", type=PATH, metavar="DIR", help="The new run folder.  [default: runs/SUBJECT-DATE-TIME]")
@click.option("--yes", "-y", is_flag=True, help="Start without the operator's word, or the check of each signal.")
@click.option("--accept-no-stated-risk", is_flag=True, help="Consent to `certificate: lipschitz` on real ports.")
@click.option("--confirm", is_flag=True, help="Approve or veto each new highest dose, also after a resume.")
@click.option("--recording", type=PATH, metavar="FILE", help="Simulate the subject from a table of recorded trials.")
@click.option("--after", type=PATH, metavar="DIR", multiple=True, help="An earlier run, to guide this one.")
@click.option("--resume", type=PATH, metavar="DIR", help="Continue the run in this folder.")
@click.option("--reason", metavar="TEXT", help="With --resume: why it is safe to go on after a halt.")
def command(study: Path | None, yes: bool, **options: Any) -> None:
    """Tune the stimulation in a closed loop. Ctrl-C or Ctrl-Z stops the output; on a terminal, q does too.

    STUDY defaults to ./study.yaml. Without one, --device sim and --port virtual run the shipped demo.
    """
    from safeopt_hil.runs.signals import stop_on_signals

    abort = Event()
    with stop_on_signals(abort) as caught:
        status = _run(study, yes, options, abort)
    sys.exit(128 + (caught[0] if caught else 2) if status is None else status)


def _run(study: Path | None, yes: bool, options: dict[str, Any], abort: Event) -> int | None:
    """The exit status, or None if the run was interrupted."""
    from safeopt_devices.errors import Interrupted
    from safeopt_hil.api import run_study
    from safeopt_hil.cli.console import ConsoleOperator
    from safeopt_hil.cli.run_messages import GoAhead, show_summary
    from safeopt_hil.cli.terminal import display

    operator = ConsoleOperator()
    try:
        if study is None and options["resume"] is None:
            study = default_study(options["device"] == "sim" or options["port"] == "virtual")
        if yes and options["reason"] is None and not (sys.stdin and sys.stdin.isatty()):
            options["reason"] = ""  # a script is not asked for one
        with display(operator) as view:
            go_ahead = GoAhead(operator, yes)
            outcome = run_study(
                study, **options, operator=view, abort=abort, observer=view, go_ahead=go_ahead, attended=not yes
            )
    except Interrupted as error:
        operator.say(str(error) or "Stopped before any pulse.")
        return None
    finally:
        operator.flush()
    show_summary(outcome)
    ended = outcome.summary["ended"]
    return None if ended == "interrupted" else STATUS.get(ended, 4 if outcome.summary["problems"] else 0)
