"""The run folder: making one, which never overwrites another, and opening one."""

import hashlib
import re
import secrets
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from safeopt_hil.domain.errors import InputError, JournalError
from safeopt_hil.domain.records import Header, Opening, Record
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.engine import Engine, replay
from safeopt_hil.runs.cross_check import Derived, table_holds_more
from safeopt_hil.runs.files import JOURNAL as JOURNAL
from safeopt_hil.runs.files import REPORT as REPORT
from safeopt_hil.runs.files import STUDY as STUDY
from safeopt_hil.runs.files import SUMMARY as SUMMARY
from safeopt_hil.runs.files import TRIALS as TRIALS
from safeopt_hil.runs.files import sync_names, write_synced
from safeopt_hil.runs.journal import encode, read_journal
from safeopt_hil.runs.paths import Place, free_name, is_taken
from safeopt_hil.study import size
from safeopt_hil.study.as_run import under_format_1, with_ceilings
from safeopt_hil.study.loader import load_study
from safeopt_hil.study.signal_names import any_signal_names


def fingerprint(study: Study) -> str:
    return hashlib.sha256(study.text.replace("\r\n", "\n").encode()).hexdigest()


def software() -> str:
    return version("safeopt-hil")


def signed(header: Header, study: Study) -> Header:
    """The header with what ties a journal to its study file and to this release."""
    return header.model_copy(update={"software": software(), "study_sha256": fingerprint(study)})


def default_folder(study: Study) -> Path:
    """runs/SUBJECT-DATE-TIME, with a number added if that is taken."""
    subject = re.sub(r"[^\w-]+", "-", study.subject).strip("-")[:40] or "run"
    return free_name(f"runs/{subject}-{time.strftime('%Y%m%d-%H%M%S')}")


def require_unused(folder: Path) -> None:
    if is_taken(folder):
        remedy = f", or continue that run with --resume {folder}" if (folder / JOURNAL).exists() else ""
        raise InputError(f"{folder} already exists, and a run never overwrites anything. Choose another --out{remedy}.")


def create(folder: Path, study: Study, opening: list[Record]) -> None:
    """A new folder appears whole, with its study and its header, so that a crash at any moment can be resumed."""
    require_unused(folder)
    existed = folder.is_dir()
    draft = folder if existed else folder.with_name(f".{folder.name[:100]}.{secrets.token_hex(4)}")
    try:
        draft.mkdir(parents=True, exist_ok=existed)
        (draft / JOURNAL).touch(exist_ok=False)
        write_synced(draft / STUDY, "xb", study.text.encode())
        write_synced(draft / JOURNAL, "ab", encode(opening))
        sync_names(draft)
        if not existed:
            draft.rename(folder)
            sync_names(folder.parent)
    except OSError as error:
        if not existed:
            shutil.rmtree(draft, ignore_errors=True)
        raise InputError(
            f"Cannot make {folder} ({error.strerror}). No pulse was sent. Choose another --out."
        ) from error


def reopen(folder: Path) -> None:
    """The run goes on, so remove what tells of its ending."""
    for name in (SUMMARY, REPORT):
        (folder / name).unlink(missing_ok=True)


def stored_study(folder: Path) -> Study:
    for name in (JOURNAL, STUDY):
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a run folder: it has no {name}. Give the folder that `run` made.")
    with any_signal_names():
        return load_study(folder / STUDY)


def header_of(folder: Path, study: Study, records: list[Record]) -> Header | None:
    """The header of a locked journal, once the rest of the folder bears it out. None if the run never began."""
    header = _own_header(folder, study, records)
    _require_agreement(Derived(folder), study, records)
    return header


def _require_agreement(derived: Derived, study: Study, records: list[Record]) -> None:
    if (problem := derived.disagreement(study.space, records)) is not None:
        raise JournalError(problem)


def _own_header(folder: Path, study: Study, records: list[Record]) -> Header | None:
    if not records:
        if (folder / TRIALS).exists():
            raise JournalError(f"The journal of {folder} has been lost, and with it the dose so far. Restore it.")
        return None
    assert isinstance(records[0], Header)
    if fingerprint(study) != records[0].study_sha256:
        raise JournalError(
            f"{folder / STUDY} has been changed since the run began, so the journal is not its own. Put the original "
            "back. For a changed study, start a new run with --after."
        )
    return records[0]


def open_run(folder: Path) -> tuple[Study, list[Record]]:
    """The study and the records, of which the first is the header, once the rest of the folder bears them out."""
    derived = Derived(folder)
    study, records = open_journal(folder)
    _require_agreement(derived, study, records)
    return study, records


def open_journal(folder: Path) -> tuple[Study, list[Record]]:
    """As `open_run`, with no look at the files that were made from the journal."""
    study = stored_study(folder)
    records = read_journal(folder / JOURNAL)
    if not records or (header := _own_header(folder, study, records)) is None:
        raise JournalError(f"{folder} has no records in {JOURNAL}. Give the folder of a run that has begun.")
    trials = max(record.trials for record in records if isinstance(record, Opening))
    if all(record.format == 1 for record in records if isinstance(record, Opening)):
        study = under_format_1(study)
    return as_run(study, header, min(trials, size.TRIALS)), records


def read_run(folder: Place, each: Callable[[Engine], None] = lambda state: None) -> Engine:
    """Read a run folder back, also while the run goes on. Opens no port, and runs no code that the study names.

    `each` is called after every record, which is then `state.last`.
    """
    return replay(*open_run(Path(folder)), each)


def as_run(study: Study, header: Header, trials: int) -> Study:
    """The study with the run's trials and carried seeds, and the channels that a virtual bench lent it."""
    if header.backend == "virtual" and study.stimulator is None:
        from safeopt_simulators.layout import Layout

        study = replace(study, channels=Layout(study).study.channels)
    return replace(with_ceilings(study, header.ceilings), trials=trials)


def replace_file(path: Path, data: bytes) -> Path:
    """For the files that are made from the journal. A reader sees the old one or the new one, never a part.

    A table of trials that holds anything which the new one lacks is kept under another name. On Windows a file that
    a spreadsheet holds open cannot be replaced, so the new one then goes beside it. Returns where it went.
    """
    if path.name == TRIALS and path.is_file() and table_holds_more(old := path.read_bytes(), data):
        write_synced(free_name(str(path.with_name("trials-earlier")), path.suffix), "xb", old)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        write_synced(draft, "xb", data)
        try:
            return draft.replace(path)
        except PermissionError:
            return draft.replace(free_name(str(path.with_name(f"{path.stem}-latest")), path.suffix))
    finally:
        draft.unlink(missing_ok=True)
