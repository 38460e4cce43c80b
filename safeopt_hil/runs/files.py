"""The names of a run folder's files, and writing that outlives a power cut."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal

STUDY = "study.yaml"
JOURNAL = "journal.jsonl"
TRIALS = "trials.csv"
THRESHOLDS = "thresholds.csv"
SUMMARY = "summary.json"
REPORT = "report.html"
SWEEPS = "sweeps"
SUPERSEDED = "superseded.txt"
"""Left in a folder whose record was damaged in mid-run. It says where the whole record went."""


def sync(descriptor: int) -> None:
    """Put what was written on disk. On macOS, `fsync` leaves it in the drive's own cache."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # a network drive has no such call
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def write_synced(path: Path, mode: Literal["xb", "ab"], data: bytes) -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        sync(file.fileno())


def sync_names(folder: Path) -> None:
    """Put the folder's list of files on disk."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
