"""Where output goes, so that nothing is ever overwritten."""

import itertools
import os
from pathlib import Path

Place = str | os.PathLike[str]


def free_name(stem: str, suffix: str = "") -> Path:
    """The first of stem, stem-2, stem-3 and so on that nothing has."""
    paths = (Path(f"{stem}-{number}{suffix}" if number > 1 else stem + suffix) for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def is_taken(folder: Path) -> bool:
    """Whether anything but an empty folder is there."""
    return os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir()))
