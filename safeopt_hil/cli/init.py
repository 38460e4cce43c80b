"""`safeopt-hil init`: write a commented study to edit."""

from pathlib import Path

import click

import safeopt_configs
from safeopt_hil.cli.options import PATH
from safeopt_hil.domain.errors import InputError


@click.command("init", epilog=f"\b\nPresets:\n  {(chr(10) + '  ').join(safeopt_configs.names())}")
@click.argument("path", metavar="[FILE]", default="study.yaml", type=PATH)
@click.option(
    "--preset",
    metavar="NAME",
    type=click.Choice(safeopt_configs.names(), case_sensitive=False),
    default="stimjim",
    show_default=True,
    help="The shipped study to start from.",
)
def command(path: Path, preset: str) -> None:
    """Write a commented study to FILE (default: study.yaml). An existing file is never overwritten.

    With no pilot data, start from rat-epidural or human-transcutaneous, which give the source of each figure.
    """
    path = path / "study.yaml" if path.is_dir() else path
    text = safeopt_configs.path(preset).read_text(encoding="utf-8")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(
            f"{path} exists already, and was left alone. Name another file: safeopt-hil init new.yaml"
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Name a file in a folder that you can write to."
        ) from None
    click.echo(f"Wrote {path}. Edit it, then try:\n  safeopt-hil check {path}\n  safeopt-hil run {path} --device sim")
