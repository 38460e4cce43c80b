"""`safeopt-hil export`."""

from pathlib import Path

import click

from safeopt_hil.cli.options import FILE, PATH


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--nwb", "path", required=True, type=FILE, metavar="FILE", help="The new NWB file.")
@click.option("--species", required=True, help="In Latin, or a common name such as rat or human.")
@click.option("--sex", required=True, help="F, M, O for other, or U for unknown.")
@click.option("--age", required=True, help="Such as '90 days', '34 years' or P90D.")
def command(folder: Path, path: Path, **subject: str) -> None:
    """Write a run's trials, stimuli, readings, raw sweeps and study as NWB. Needs the extra `nwb`."""
    from safeopt_hil.analysis.export import export_nwb
    from safeopt_hil.cli.console import echo

    echo(f"Wrote {export_nwb(folder, path, **subject)}")
