"""The audit of a run folder."""

from dataclasses import replace
from pathlib import Path

from safeopt_hil.audit import Audit, verify
from safeopt_hil.runs.cross_check import Derived
from safeopt_hil.runs.folder import open_journal
from safeopt_hil.runs.paths import Place


def verify_run(folder: Place) -> Audit:
    """Judge every train again from the raw records, then check the folder's other files against those records.

    Raises InputError if the folder cannot be read.
    """
    derived = Derived(Path(folder))
    study, records = open_journal(Path(folder))
    audit = verify(study, records)
    return replace(audit, problem=audit.problem or derived.disagreement(study.space, records))
