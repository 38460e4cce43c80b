"""The `safeopt-hil` command. Each subcommand is `command` in the module of its name, imported only when called."""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from safeopt_hil.domain.errors import Halted, InputError
from safeopt_hil.domain.formatting import for_terminal

COMMANDS = {
    "run": "Tune the stimulation in a closed loop.",
    "serve": "Tune the stimulation of a rig that delivers its own pulses.",
    "init": "Write a commented study file.",
    "check": "Validate and explain a study, with no port opened.",
    "rehearse": "Try a study on many simulated subjects.",
    "fit": "Estimate slopes, noise and a kernel from pilot data.",
    "emulate": "Serve a virtual bench and print its ports.",
    "ports": "List the serial ports.",
    "monitor": "Show the sensors' readings without stimulating.",
    "bringup": "Check a stimulator on a dummy load.",
    "verify": "Re-derive every delivered pulse's certificate.",
    "report": "Write the report of one run, or compare several.",
    "export": "Write a run as an NWB file.",
    "paper": "Run an experiment of the SafeOpt paper.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *arguments: Any, **options: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):  # on Windows, a pipe would get a code page that lacks most letters
            if isinstance(stream, TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> object:
        """Turn what a user can cause into a message and the documented exit status."""
        from safeopt_devices.errors import DeviceError, Interrupted

        statuses = {InputError: 2, OSError: 2, Halted: 3, DeviceError: 4}
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except tuple(statuses) as error:
            click.echo(for_terminal(f"Error: {error}"), err=True)
            sys.exit(next(status for kind, status in statuses.items() if isinstance(error, kind)))
        except (KeyboardInterrupt, Interrupted):
            sys.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="safeopt-hil")
def main() -> None:
    """Tune spinal cord stimulation with SafeOpt. An interlock refuses every setting that is not certified safe.

    Research software, not a medical device. Start with: safeopt-hil run --device sim

    Exit status: 0 finished, 2 bad input, 3 halted for safety, 4 device fault, 128 + n on signal n.
    """
