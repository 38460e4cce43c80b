"""What several commands take in the same way."""

from pathlib import Path

import click

import safeopt_configs
from safeopt_hil.domain.errors import InputError

PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)

sensor_ports_option = click.option(
    "--sensor-port", "sensor_ports", metavar="PORT", multiple=True, help="A sensor's port. Repeat it for each sensor."
)
stimulator_port_option = click.option(
    "--port", metavar="PORT", help="The stimulator's port, or `virtual` for an emulated bench."
)
router_port_option = click.option(
    "--router-port", metavar="PORT", help="The router's port, if it does not share the sensor's."
)


def default_study(simulated: bool) -> Path:
    if Path("study.yaml").exists():
        return Path("study.yaml")
    if simulated:
        return safeopt_configs.path("demo")
    raise InputError(
        "There is no study.yaml here, and a real port never runs the demo. Write a study with `safeopt-hil init`, "
        "or try the demo with --device sim, or with --device serial --port virtual."
    )
