"""journal.jsonl: one record on each line, each on disk before anything that depends on it happens."""

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from threading import Lock
from typing import BinaryIO, get_args

from pydantic import ValidationError

from safeopt_hil.domain.errors import JournalError
from safeopt_hil.domain.records import FORMAT, Header, Intent, Record
from safeopt_hil.runs.files import sync
from safeopt_hil.runs.record_copy import RecordCopy

MAX_LINE_BYTES = 1_000_000
_KINDS: dict[str, type[Record]] = {kind.model_fields["type"].default: kind for kind in get_args(Record)}


class WriteError(OSError):
    """A record did not reach the disk. The journal is as it was before."""


def encode(records: Iterable[Record]) -> bytes:
    lines = [json.dumps(record.model_dump()).encode() + b"\n" for record in records]
    if any(len(line) > MAX_LINE_BYTES for line in lines):
        raise WriteError(f"A record is over the journal's limit of {MAX_LINE_BYTES} bytes. Send fewer signals.")
    return b"".join(lines)


def read_journal(path: Path) -> list[Record]:
    """Every whole record, the header first; none if not even the header was written. Safe during a run."""
    with path.open("rb") as file:
        return [record for record, _ in _scan(file, path)]


def _scan(file: BinaryIO, path: Path) -> Iterator[tuple[Record, int]]:
    """Each record, and the offset at which its line ends. A last line that was cut short is left out."""
    started = False
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            raise _damaged(path, number, f"it is over {MAX_LINE_BYTES} bytes long")
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError) as error:
            if not line.endswith(b"\n"):
                return
            raise _damaged(path, number, "it is not JSON") from error
        record = _record(fields, path, number)
        if isinstance(record, Header) == started:
            raise _damaged(path, number, "the header must come first, and only once")
        started = True
        yield record, file.tell()


def _record(fields: object, path: Path, number: int) -> Record:
    if not isinstance(fields, dict) or not isinstance(name := fields.get("type"), str) or name not in _KINDS:
        raise _damaged(path, number, "it is no known type of record")
    if name in ("header", "resume") and fields.get("format", 1) not in range(1, FORMAT + 1):
        raise JournalError(
            f"{path} has format {fields.get('format')!r:.20}, and this release reads formats 1 to {FORMAT}. "
            "Upgrade safeopt-hil."
        )
    if name in ("header", "resume"):
        fields.setdefault("format", 1)  # in that format, a resume did not say
    try:
        return _KINDS[name].model_validate(fields, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, number, f"{'.'.join(map(str, first['loc']))!r:.80}: {first['msg']}") from error


def _damaged(path: Path, number: int, why: str) -> JournalError:
    return JournalError(f"Line {number} of {path} is damaged: {why}. Restore the journal from a copy.")


class Journal:
    """The one writer of a journal, which stays locked until `close`.

    If the journal or its study is deleted, moved, replaced or changed meanwhile, the whole record moves to a new
    folder. It then takes the records that end the run, but no intent, so that no further train fires.

    Attributes:
        path: Where the journal is now.
        damage: What happened to the folder, if anything, and where the record went.
        records: Those found on opening, and those added since.
        synced: Whether a record must outlive a power cut, and not only a crash.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.synced = True
        self.damage: str | None = None
        self._guard = Lock()
        self._file = path.open("ab", buffering=0)
        try:
            self._lock()
            with path.open("rb") as file:
                found = list(_scan(file, path))
                self._size = found[-1][1] if found else 0
                file.seek(0)
                content = file.read(self._size)
            self._unended = bool(found) and not content.endswith(b"\n")
            self._copy = RecordCopy(path.parent, content)
        except BaseException:
            self._file.close()
            raise
        self.records = [record for record, _ in found]
        self._ragged = True  # a torn line may follow the last record

    def damaged_file(self) -> str | None:
        """The name of a file of the record that is no longer as this writer left it, if there is one."""
        return self._copy.damaged_file(os.fstat(self._file.fileno()), torn=self._ragged)

    def append(self, *records: Record) -> None:
        """Write and sync all of these, or none."""
        with self._guard:
            if (name := self.damaged_file()) is not None:
                self._move_away(name)
            if self.damage is not None and any(isinstance(record, Intent) for record in records):
                raise WriteError(self.damage)
            data = (b"\n" if self._unended else b"") + encode(records)
            try:
                self._write(data)
            except OSError as error:
                with contextlib.suppress(OSError):
                    self._file.truncate(self._size)
                raise WriteError(
                    f"Cannot write to {self.path} ({error.strerror or error}). Free some disk space, then resume."
                ) from error
            self._size += len(data)
            self._copy.add(data, os.fstat(self._file.fileno()))
            self._unended = False
            self.records += records

    def close(self) -> None:
        self._file.close()

    def _move_away(self, name: str) -> None:
        what = f"{self.path.with_name(name)} was deleted, moved or changed during the run."
        try:
            path = self._copy.write_beside() / self.path.name
            file = path.open("ab", buffering=0)
        except OSError as error:
            self.damage = f"{what} The record could not be written again beside it ({error.strerror})."
            raise WriteError(self.damage) from error
        self._file.close()
        self.path, self._file = path, file
        self._lock()
        self.damage = f"{what} The whole record is now in {path.parent}. Resume from there."

    def _write(self, data: bytes) -> None:
        if self._ragged:
            self._file.truncate(self._size)
        self._ragged = True
        while data:
            data = data[os.write(self._file.fileno(), data) :]
        if self.synced:
            sync(self._file.fileno())
        self._ragged = False

    def _lock(self) -> None:
        """The system drops the lock when the process ends, however it ends."""
        try:
            if sys.platform == "win32":
                import msvcrt

                self._file.seek(2**31 - 2)  # past the end, since a locked byte cannot be read
                msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError) as error:
            raise JournalError(f"Another run is using {self.path.parent}. Stop that one first.") from error
