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
from safeopt_hil.domain.records import FORMAT, Header, Record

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

    Attributes:
        records: Those found on opening, and those added since.
        synced: Whether a record must outlive a power cut, and not only a crash.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.synced = True
        self._guard = Lock()
        self._file = path.open("ab", buffering=0)
        try:
            self._lock()
            with path.open("rb") as file:
                found = list(_scan(file, path))
                self._size = found[-1][1] if found else 0
                file.seek(max(self._size - 1, 0))
                self._unended = bool(found) and file.read(1) != b"\n"
        except BaseException:
            self._file.close()
            raise
        self.records = [record for record, _ in found]
        self._ragged = True  # a torn line may follow the last record

    def append(self, *records: Record) -> None:
        """Write and sync all of these, or none."""
        with self._guard:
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
            self._unended = False
            self.records += records

    def close(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        if self._ragged:
            self._file.truncate(self._size)
        self._ragged = True
        while data:
            data = data[os.write(self._file.fileno(), data) :]
        if self.synced:
            os.fsync(self._file.fileno())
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
