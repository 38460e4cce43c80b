"""The one place that finds drivers, ours included: by entry point."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal

Kind = Literal["stimulator", "sensor", "router", "emulator"]


@cache
def _installed() -> EntryPoints:
    found = entry_points()
    return EntryPoints(
        point for group in found.groups if group.startswith("safeopt_hil.") for point in found.select(group=group)
    )


def names(kind: Kind) -> list[str]:
    return sorted(_installed().select(group=f"safeopt_hil.{kind}s").names)


def find(kind: Kind, name: str) -> Any:
    """The config class of a driver, or the class of an emulator. Raises ValueError with the remedy."""
    if name not in names(kind):
        raise ValueError(f"There is no {kind} called {name!r}. Use one of: {', '.join(names(kind))}.")
    points = _installed().select(group=f"safeopt_hil.{kind}s", name=name)
    if len(rivals := sorted({point.value for point in points})) > 1:
        raise ValueError(
            f"Several packages offer a {kind} called {name!r}: {', '.join(rivals)}. Uninstall all but one."
        )
    try:
        return points[name].load()
    except Exception as error:
        raise ValueError(f"The {kind} {name!r} failed to load ({error!r}). Reinstall its package.") from error
