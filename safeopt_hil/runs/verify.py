"""The audit of a run folder."""

from pathlib import Path

from safeopt_hil.audit import Audit, verify
from safeopt_hil.runs.folder import open_run
from safeopt_hil.runs.paths import Place


def verify_run(folder: Place) -> Audit:
    """Judge every train again from the raw records. Raises InputError if the folder cannot be read."""
    return verify(*open_run(Path(folder)))
