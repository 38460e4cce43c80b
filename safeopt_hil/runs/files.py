"""The names of a run folder's files, and writing that outlives a power cut."""

import os
import sys
from pathlib import Path
from typing import Literal

STUDY = "study.yaml"
JOURNAL = "journal.jsonl"
TRIALS = "trials.csv"
SUMMARY = "summary.json"
REPORT = "report.html"
SUPERSEDED = "superseded.txt"
"""Left in a folder whose record was damaged in mid-run. It says where the whole record went."""


def write_synced(path: Path, mode: Literal["xb", "ab"], data: bytes) -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def sync_names(folder: Path) -> None:
    """Put the folder's list of files on disk."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
