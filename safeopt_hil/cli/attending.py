"""What `run` and `serve` share: the options of a run, the operator at the terminal, and the exit status."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import reduce
from threading import Event
from typing import TYPE_CHECKING, Any, NoReturn

import click

from safeopt_hil.cli.options import PATH

if TYPE_CHECKING:
    from safeopt_hil.api import Outcome

STATUS = {"halted": 3, "fault": 4}
Start = Callable[..., AbstractContextManager["Outcome"]]
"""Takes the options of `run_study`. Entering what it gives does the run, and leaving that follows the summary."""
_OPTIONS = (
    click.option(
        "--trials", type=int, metavar="N", help="The trials in the whole run, in place of the study's number."
    ),
    click.option(
        "--seed", type=int, metavar="N", help="Seeds the strategy, and picks the simulated subject.  [default: 0]"
    ),
    click.option("--out", type=PATH, metavar="DIR", help="The new run folder.  [default: runs/SUBJECT-DATE-TIME]"),
    click.option("--yes", "-y", is_flag=True, help="Start without the operator's word, or the check of each signal."),
    click.option("--accept-no-stated-risk", is_flag=True, help="Consent to `certificate: lipschitz` on real ports."),
    click.option(
        "--confirm", is_flag=True, help="Deliver nothing beyond a range that you approve, also after a resume."
    ),
    click.option("--after", type=PATH, metavar="DIR", multiple=True, help="An earlier run, to guide this one."),
    click.option("--resume", type=PATH, metavar="DIR", help="Continue the run in this folder."),
    click.option("--reason", metavar="TEXT", help="With --resume: why it is safe to go on after a halt."),
)


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    return reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), command)


def attend(start: Start, yes: bool, options: dict[str, Any]) -> NoReturn:
    from safeopt_hil.runs.signals import stop_on_signals

    abort = Event()
    with stop_on_signals(abort) as caught:
        status = _status(start, yes, options, abort)
    sys.exit(128 + (caught[0] if caught else 2) if status is None else status)


def _status(start: Start, yes: bool, options: dict[str, Any], abort: Event) -> int | None:
    """None if the run was interrupted."""
    from safeopt_devices.errors import Interrupted
    from safeopt_hil.cli.console import ConsoleOperator
    from safeopt_hil.cli.run_messages import GoAhead, show_summary
    from safeopt_hil.cli.terminal import display

    operator = ConsoleOperator()
    if yes and options["reason"] is None and not (sys.stdin and sys.stdin.isatty()):
        options["reason"] = ""  # a script is not asked for one
    with ExitStack() as stack:
        try:
            with display(operator) as view:
                people = {"operator": view, "observer": view, "go_ahead": GoAhead(operator, yes), "attended": not yes}
                outcome = stack.enter_context(start(**options, **people, abort=abort))
        except Interrupted as error:
            operator.say(str(error) or "Stopped before any pulse.")
            return None
        finally:
            operator.flush()
        show_summary(outcome)
    ended = outcome.summary["ended"]
    return None if ended == "interrupted" else STATUS.get(ended, 4 if outcome.summary["problems"] else 0)
