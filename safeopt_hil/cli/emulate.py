"""`safeopt-hil emulate`: serve a virtual bench for a run in another process."""

from pathlib import Path

import click

from safeopt_hil.cli.options import FILE, default_study
from safeopt_simulators.faults import KINDS


@click.command()
@click.argument("study", required=False, type=FILE)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    default=0,
    help="Picks the subject, its noise and faults' details.",
)
@click.option(
    "--fault",
    "faults",
    multiple=True,
    metavar="[LINK-]KIND@TRIAL",
    help=f"Inject a fault, such as lost@5 or sensor-stuck@12; may be repeated. Kinds: {', '.join(KINDS)}.",
)
@click.option("--socket", "sockets", is_flag=True, help="Serve on socket://127.0.0.1, not on pseudo-terminals.")
@click.option("--log", type=FILE, help="Append each train to this file, as a line of JSON.")
@click.option("--recording", type=click.Path(), metavar="FILE", help="Answer from this table of recorded trials.")
def command(
    study: Path | None, seed: int, faults: tuple[str, ...], sockets: bool, log: Path | None, recording: str | None
) -> None:
    """Serve a virtual bench: the study's stimulator, sensors and relays, emulated around a simulated subject.

    STUDY defaults to ./study.yaml, or else the demo. Ctrl-C ends it.
    """
    from safeopt_hil.cli.serving import serve

    serve(study or default_study(simulated=True), seed, faults, sockets, log, recording)
