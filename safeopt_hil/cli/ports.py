"""`safeopt-hil ports`."""

import click
from serial.tools import list_ports

from safeopt_hil.cli.console import echo

HINTS = {
    (0x16C0, 0x0483): "a Teensy: could be a StimJim (driver: stimjim)",
    (0x2341, 0x003E): "an Arduino Due: could be a Pulse Pal (driver: pulsepal)",
    (0x2341, None): "an Arduino: could be a line sensor or router, or a text stimulator",
    (0x0403, None): "an FTDI bridge: could be a RehaStim2 (driver: rehastim2), or any RS-232 instrument",
}
"""By USB vendor and product; None is any product. An id names the chip, and so proves nothing."""


@click.command()
def command() -> None:
    """List the serial ports, with a guess at what is on each. None is opened."""
    ports = sorted(list_ports.comports(), key=lambda port: (port.vid is None, port))
    if not ports:
        click.echo(
            "No serial ports. Plug the device in with a data cable and switch it on.\n"
            "To try a run with no hardware: safeopt-hil run --device serial --port virtual"
        )
        return
    width = max(len(port.device) for port in ports)
    for port in ports:
        facts = [] if port.description in ("", "n/a") else [port.description]
        facts.append("not USB" if port.vid is None or port.pid is None else f"USB {port.vid:04X}:{port.pid:04X}")
        if port.serial_number:
            facts.append(f"serial number {port.serial_number}")
        echo(f"{port.device:{width}}  {', '.join(facts)}")
        if port.vid is not None and (hint := HINTS.get((port.vid, port.pid)) or HINTS.get((port.vid, None))):
            click.echo(f"{'':{width}}  {hint}")
    click.echo("\nTo be sure which is which, unplug one device and list the ports again.")
