"""Shipped studies and presets: each is a commented YAML file in this folder."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.yaml"))


def path(name: str) -> Path:
    """Raises ValueError for a name that is not one of `names()`."""
    if name not in names():
        raise ValueError(f"There is no shipped study called {name!r}. Use one of: {', '.join(names())}.")
    return _FOLDER / f"{name}.yaml"
