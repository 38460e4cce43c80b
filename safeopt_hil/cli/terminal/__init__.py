"""What the operator sees of a run: a live view on a terminal, and plain lines anywhere else."""

import contextlib
import os
import sys

from safeopt_hil.cli.console import ConsoleOperator
from safeopt_hil.cli.terminal.lines import LinesView
from safeopt_hil.cli.terminal.view import RunView


def display(console: ConsoleOperator) -> contextlib.closing[RunView]:
    """The run's observer and operator."""
    if not _owns_a_terminal():
        return contextlib.closing(LinesView(console))
    from safeopt_hil.cli.terminal.screen import ScreenView  # only a terminal pays for importing rich

    return contextlib.closing(ScreenView(console))


def _owns_a_terminal() -> bool:
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)):
        return False
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(sys.stdin.fileno()) != os.getpgrp():
                return False  # a background job that touched the keyboard would be frozen in mid-run
    return os.environ.get("TERM", "").lower() not in ("dumb", "unknown")
