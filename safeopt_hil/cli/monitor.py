"""`safeopt-hil monitor`: read the sensors with the stimulator closed."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import click

from safeopt_hil.cli.options import PATH, sensor_ports_option
from safeopt_hil.domain.errors import InputError

if TYPE_CHECKING:
    from safeopt_hil.domain.study import Study


@click.command()
@click.argument("study", type=PATH, default="study.yaml")
@click.option(
    "--count",
    type=click.IntRange(0, 10**6),
    metavar="N",
    default=30,
    show_default=True,
    help="Readings to take; 0 goes on until Ctrl-C.",
)
@click.option("--port", metavar="virtual", help="Read an emulated bench's sensors.")
@sensor_ports_option
def command(study: Path, count: int, port: str | None, sensor_ports: tuple[str, ...]) -> None:
    """Show the sensors' readings, and their spread against the declared noise. The stimulator is never opened.

    STUDY defaults to ./study.yaml.
    """
    from safeopt_hil.runs.backends import VIRTUAL
    from safeopt_hil.runs.signals import stop_on_signals
    from safeopt_hil.study.loader import load_study

    if port not in (None, VIRTUAL):
        raise InputError("monitor never opens the stimulator. Give a sensor's port with --sensor-port.")
    if port and sensor_ports:
        raise InputError("The virtual bench has its own sensors. Leave out --sensor-port or --port.")
    loaded, abort = load_study(study), Event()
    with stop_on_signals(abort) as caught:
        _monitor(loaded, count, port is not None, sensor_ports, abort)
    sys.exit(128 + caught[0] if caught else 0)


def _monitor(study: Study, count: int, virtual: bool, sensor_ports: tuple[str, ...], abort: Event) -> None:
    from safeopt_devices.errors import DeviceError, Interrupted
    from safeopt_devices.host import Host
    from safeopt_hil.cli.console import ConsoleOperator, echo
    from safeopt_hil.domain.doublets import doublet_signals
    from safeopt_hil.domain.records import Ports
    from safeopt_hil.runs import backends, resting

    rows: list[dict[str, float]] = []
    muscles = doublet_signals(study.doublets)  # those signals need a pair of pulses, so their muscle stands for them
    needed = list(dict.fromkeys(muscles.get(name, name) for name in study.needed(in_reference=True)))
    with ExitStack() as stack, suppress(Interrupted):
        if virtual:
            bench = stack.enter_context(
                backends.virtual_bench(study, backends.simulated_subject(study, 0, None), abort)
            )
            host, sensors = bench.host, list(bench.rig.sensors)
        else:
            host = Host(operator=ConsoleOperator(), abort=abort)
            sensors = backends.build_sensors(backends.with_ports(study, Ports(sensors=list(sensor_ports))), host)
        # With no stimulation there is nothing to rate, so skip the sensors that ask a person, unless all of them do.
        if not all(config.rated for config in study.sensors):
            sensors = [sensor for sensor, config in zip(sensors, study.sensors, strict=True) if not config.rated]
            rated = {name for config in study.sensors if config.rated for name in config.signal_names() or ()}
            needed = [name for name in needed if name not in rated]
        for identity in resting.open_sensors(stack, sensors):
            echo(", ".join(filter(None, [f"Reading: {identity.model}", identity.detail])))
        echo("Nothing is stimulated. Ctrl-C stops.\n")
        try:
            for readings in islice(resting.readings_at_rest(sensors, host), count or None):
                if not rows:
                    names = list(dict.fromkeys([*needed, *readings]))
                    echo(_columns("", names, names))
                    if any(units := [study.unit(name) for name in names]):
                        echo(_columns("", units, names))
                rows.append({name: readings.get(name, math.nan) for name in names})
                cells = ("none" if math.isnan(value) else f"{value:.4g}" for value in rows[-1].values())
                echo(_columns(len(rows), cells, names))
        finally:
            echo("")
            for name in rows[0] if rows else ():
                echo(f"{name}: {resting.describe(study, name, [row[name] for row in rows])}")
    if rows and (absent := [name for name in needed if all(math.isnan(row[name]) for row in rows)]):
        raise DeviceError(f"The study needs {', '.join(absent)}, which no sensor gave. A run would end as a fault.")


def _columns(label: object, cells: Iterable[str], names: list[str]) -> str:
    return f"{label!s:>5}" + "".join(f"  {cell:>{max(len(name), 10)}}" for cell, name in zip(cells, names, strict=True))
