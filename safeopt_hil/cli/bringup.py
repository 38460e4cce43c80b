"""`safeopt-hil bringup`: check a stimulator on a dummy load."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import click

from safeopt_hil.cli.options import PATH, router_port_option, stimulator_port_option
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.formatting import count, current

if TYPE_CHECKING:
    from safeopt_devices.protocols import Train
    from safeopt_hil.domain.records import Ports
    from safeopt_hil.domain.study import Study
    from safeopt_hil.runs.backends import Connection
    from safeopt_hil.runs.dummy_load import Shot


@click.command()
@click.argument("study", type=PATH, default="study.yaml")
@stimulator_port_option
@router_port_option
@click.option(
    "--electrode",
    "electrodes",
    metavar="NAME",
    multiple=True,
    help="An electrode to check.  [default: one on each channel]",
)
@click.option(
    "--load", type=click.IntRange(1, 10**6), metavar="OHMS", default=1000, show_default=True, help="The resistor."
)
def command(study: Path, port: str | None, router_port: str | None, electrodes: tuple[str, ...], load: int) -> None:
    """Fire the study's weakest and strongest trains into a resistor. Never with a subject connected.

    STUDY defaults to ./study.yaml.
    """
    from safeopt_devices.errors import Interrupted
    from safeopt_hil.domain.records import Ports
    from safeopt_hil.runs.signals import stop_on_signals
    from safeopt_hil.study.loader import load_study

    loaded, abort = load_study(study), Event()
    if loaded.limits is None or loaded.stimulator is None:
        raise InputError("The study needs `limits` and a `stimulator`. `safeopt-hil init` writes one that has both.")
    with stop_on_signals(abort) as caught, ExitStack() as stack:
        try:
            connection = _connect(stack, loaded, Ports(stimulator=port, router=router_port), abort)
            _bring_up(loaded, connection, electrodes, load)
        except Interrupted:
            sys.exit(128 + (caught[0] if caught else 2))


def _connect(stack: ExitStack, study: Study, ports: Ports, abort: Event) -> Connection:
    from safeopt_devices.host import Host
    from safeopt_hil.runs import backends
    from safeopt_hil.safety.interlock import Rig

    if ports.stimulator == backends.VIRTUAL:
        if ports.router is not None:
            raise InputError("The virtual bench has its own router. Leave out --router-port.")
        return stack.enter_context(backends.virtual_bench(study, backends.simulated_subject(study, 0, None), abort))
    host, wired = Host(abort=abort), backends.with_ports(study, ports)
    assert wired.stimulator is not None
    if not wired.stimulator.port:
        raise InputError(f"The stimulator has no port. Give one with --port: {wired.stimulator.port_advice}.")
    sensors = [sensor.build(host) for sensor in wired.sensors]  # never opened, but a router may be on one's board
    router = wired.router.build(host) if wired.router else None
    return backends.Connection(Rig(wired.stimulator.build(host), sensors, router), host)


def _bring_up(study: Study, connection: Connection, electrodes: tuple[str, ...], load_ohm: int) -> None:
    from safeopt_devices.errors import DeviceError
    from safeopt_hil.cli.console import ConsoleOperator
    from safeopt_hil.domain.stimulus import train_for
    from safeopt_hil.runs.dummy_load import DummyLoad, choose_settings
    from safeopt_hil.safety.refusal import Refused

    settings, console = choose_settings(study, electrodes), ConsoleOperator()
    bringup = DummyLoad(study, connection.rig, connection.host, settings)
    places = dict.fromkeys(_place(study.space.electrode_of(index), train_for(study, index)) for index in settings)
    if study.contact_channels:
        places = {f"each of channels {', '.join(map(str, study.contact_channels.values()))}, to the return": None}
    top_ua = max(train_for(study, index).amplitude_ua for index in settings)
    console.say(
        f"Bring-up fires {len(settings)} trains, of up to {current(top_ua)}. NO READING CERTIFIES THEM.\n"
        f"Put a resistor of {load_ohm} ohms in the subject's place on: {'; '.join(places)}.\n"
        f"It will see up to {top_ua * load_ohm / 1e6:.3g} V."
    )
    out = ConsoleOperator(sys.stdout)
    shots: list[Shot] = []

    def report(shot: Shot) -> None:
        shots.append(shot)
        out.say(_describe_shot(shot, load_ohm))

    try:
        for role, identity in bringup.open(console).items():
            out.say(", ".join(filter(None, [f"The {role}: {identity.model}", identity.detail])))
        bringup.fire(report)
    except Refused as refused:
        raise InputError(f"The interlock refused the next train: {refused} Check fewer electrodes at once.") from None
    finally:
        problems = bringup.interlock.close() if bringup.confirmed else []
        for problem in problems:
            console.say(problem)
        out.flush()
        console.flush()
    if problems:
        raise DeviceError("The stimulator did not shut down cleanly. Do not connect a subject to it.")
    measured = all(shot.delivery.current_ua is not None for shot in shots)
    unmeasured = "The current was NOT measured: only a scope can tell."
    verdict = "Each measured current was as asked." if measured else unmeasured
    click.echo(f"\nAll {len(shots)} trains were sent, and the output is off. {verdict}")


def _place(electrode: str, train: Train) -> str:
    shares = [f"{each.percent:+d}% on channel {each.channel}" for each in train.contacts]
    channels = ", ".join(shares) or f"channel {train.channel}"
    return f"{electrode} ({channels})" if electrode else channels


def _describe_shot(shot: Shot, load_ohm: int) -> str:
    train, delivery = shot.train, shot.delivery
    pulses = count(train.pulses, "burst" if train.burst > 1 else "pulse")
    pulses += f", {train.period_us / 1e3:.5g} ms apart" if train.pulses > 1 else ""
    reported = [
        "no measurement of the current" if delivery.current_ua is None else current(round(delivery.current_ua)),
        "no count" if delivery.pulses is None else f"a count of {delivery.pulses}",
    ]
    return (
        f"\n{_place(shot.electrode, train)}: {current(train.amplitude_ua)}, {pulses}\n"
        f"  reported    {', '.join(reported)}\n"
        f"  timing      {shot.took_s * 1e3:.1f} ms with the link, for a train of {train.duration_us / 1e3:.1f} ms\n"
        f"  on a scope  {_on_a_scope(train, load_ohm)}"
    )


def _on_a_scope(train: Train, load_ohm: int) -> str:
    volts = train.amplitude_ua * load_ohm / 1e6 * (-1 if train.polarity == "cathodic" else 1)
    gap = f", 0 V for {train.gap_us} us" if train.gap_us else ""
    second = f"{gap}, then {-volts / train.asymmetry:+.3g} V for {train.width_us * train.asymmetry} us"
    parts = [
        f"{volts:+.3g} V for {train.width_us} us{', and no second phase' if train.monophasic else second}",
        train.burst > 1 and f"{train.burst} times in each burst, {train.carrier_us} us apart",
        train.ramp and f"rising evenly to that over the first {train.ramp}",
        train.contacts and "on each channel, that times its share",
    ]
    return "; ".join(str(part) for part in parts if part)
