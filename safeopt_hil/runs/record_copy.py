"""A copy in memory of a running study's record, to notice damage to the one on disk and to write it again."""

import os
from contextlib import suppress
from pathlib import Path

from safeopt_hil.runs.files import JOURNAL, STUDY, SUPERSEDED, sync_names, write_synced
from safeopt_hil.runs.paths import free_name


class RecordCopy:
    """What the folder's study and journal must hold. Whoever adds to the journal calls `add`."""

    def __init__(self, folder: Path, journal: bytes) -> None:
        self._folder = folder.absolute()  # the program may change its directory later
        self._folder_status = self._folder.stat()
        self._contents = {STUDY: bytearray((folder / STUDY).read_bytes()), JOURNAL: bytearray(journal)}
        self._changed_ns: dict[str, int] = {}  # each file's time of change when it was last known to be right

    def add(self, data: bytes, journal_status: os.stat_result) -> None:
        self._contents[JOURNAL] += data
        self._changed_ns[JOURNAL] = journal_status.st_mtime_ns

    def damaged_file(self, journal_status: os.stat_result, torn: bool) -> str | None:
        """The name of a file that has been deleted, moved, replaced or changed, if there is one.

        Args:
            journal_status: That of the journal which is open for writing. An equal copy in its place will not do,
                since later records would not reach it.
            torn: Whether a part of a line may follow the journal's last record.
        """
        for name, content in self._contents.items():
            try:
                status = (self._folder / name).stat()
                if name == JOURNAL and not os.path.samestat(status, journal_status):
                    return name
                if (status.st_size, status.st_mtime_ns) == (len(content), self._changed_ns.get(name)):
                    continue
                found = (self._folder / name).read_bytes()
            except OSError:
                return name
            if not (found.startswith(content) if torn and name == JOURNAL else found == content):
                return name
            self._changed_ns[name] = status.st_mtime_ns
        return None

    def write_beside(self) -> Path:
        """Write the record to a new folder, next to where the old one was, and return that folder."""
        new = free_name(f"{os.path.normpath(self._folder)}-recovered")
        new.mkdir(parents=True)
        for name, content in self._contents.items():
            write_synced(new / name, "xb", bytes(content))
        sync_names(new)
        sync_names(new.parent)
        with suppress(OSError):
            if os.path.samestat(self._folder.stat(), self._folder_status):  # never write in someone else's folder
                write_synced(self._folder / SUPERSEDED, "xb", f"The whole record is in {new}.\n".encode())
        self._folder, self._changed_ns = new, {}
        self._folder_status = new.stat()
        return new
