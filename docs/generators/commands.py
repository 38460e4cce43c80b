"""The command reference, from the same text that `--help` prints."""

import inspect
from collections.abc import Iterator

import click

from safeopt_hil.cli import main


def reference() -> str:
    described: dict[tuple[str, str], str] = {}
    commands = _commands(click.Context(main, info_name="safeopt-hil"))
    return "\n\n".join(_section(context, described) for context in commands)


def _commands(parent: click.Context) -> Iterator[click.Context]:
    """Each command of a group, followed by its own subcommands."""
    group = parent.command
    if isinstance(group, click.Group):
        for name in group.list_commands(parent):
            command = group.get_command(parent, name)
            assert command is not None
            context = click.Context(command, parent=parent, info_name=name)
            yield context
            yield from _commands(context)


def _section(context: click.Context, described: dict[tuple[str, str], str]) -> str:
    """`described` gives the command under which an option was first described, so that it is described only once."""
    command = context.command
    name = context.command_path.split(" ", 1)[1]
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    rows: list[str] = []
    shared: dict[str, list[str]] = {}
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    for option in filter(None, (each.get_help_record(context) for each in options)):
        flags, meaning = option
        first = described.setdefault(option, name)
        if first == name:
            rows.append(f"| `{_cell(flags)}` | {_cell(meaning)} |")
        else:
            shared.setdefault(first, []).append(f"`{flags.split(', ')[-1].split()[0]}`")
    parts = [f"## {name}", f"`{usage}`", inspect.cleandoc(command.help or "")]
    if rows:
        parts.append("\n".join(["| Option | Meaning |", "| --- | --- |", *rows]))
    parts += [f"As for `{first}`: {', '.join(flags)}." for first, flags in shared.items()]
    return "\n\n".join(parts)


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
