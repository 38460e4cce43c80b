"""Whether a run folder's other files bear out its journal.

trials.csv and summary.json are made from the journal when a run ends. After a crash they may hold less than the
journal, or be absent. If they hold more, or something else, the journal is no longer the whole record of that run.
"""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Space
from safeopt_hil.runs.files import SUMMARY, SUPERSEDED, TRIALS

SPREADSHEET_ROUNDING = 0.01
"""A spreadsheet that saves the table again may keep only three digits of a number."""
TIME_ROUNDING_S = 0.001
Row = dict[str, str]


def unsaved_readings(trial: int) -> str:
    """How a summary's problems own up to readings that the disk did not take."""
    return f"These readings of trial {trial} are not in the journal"


class Derived:
    """The files that were made from a journal. Read them before the journal, which a run may still be adding to.

    A file that cannot be read as ours says nothing against the journal.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rows = _rows(_contents(folder / TRIALS)) or []
        self._summary: dict[str, Any] = {}
        with suppress(ValueError, RecursionError):
            if isinstance(summary := json.loads(_contents(folder / SUMMARY)), dict):
                self._summary = summary

    def disagreement(self, space: Space, records: Sequence[r.Record]) -> str | None:
        """What speaks against this journal, with the remedy; None if nothing does."""
        if (note := self._folder / SUPERSEDED).exists():
            return f"{self._folder} was damaged while its run went on. Use the folder that {note} names."
        trials = _delivered(records)
        if (lost := self._lost(trials, records)) is not None:
            return (
                f"The journal of {self._folder} has lost records, and with them a part of the dose or the readings "
                f"so far: {lost}. Restore the journal from a copy."
            )
        for row in self._rows:
            if (column := _differing_column(space, row, *trials[int(row["trial"])])) is not None:
                return (
                    f"{TRIALS} and the journal of {self._folder} differ in {column} of trial {row['trial']}. Restore "
                    f"the journal from a copy. If it was {TRIALS} that you edited, move that out of the folder."
                )
        return None

    def _lost(self, trials: Mapping[int, object], records: Sequence[r.Record]) -> str | None:
        if beyond := [int(row["trial"]) for row in self._rows if int(row["trial"]) not in trials]:
            return f"it has {len(trials)} trials, and {TRIALS} has trial {beyond[-1]}"
        counts = {"trials": len(trials), "refused": sum(isinstance(record, r.Refusal) for record in records)}
        for key, count in counts.items():
            if isinstance(stated := self._summary.get(key), int) and stated > count:
                return f"{SUMMARY} says {key}: {stated}, and the journal has {count}"
        if records and isinstance(last := records[-1], r.Intent):
            was_read = any(int(row["trial"]) == last.trial and row.get("status") != "no result" for row in self._rows)
            if was_read and unsaved_readings(last.trial) not in str(self._summary.get("problems")):
                return f"it has no result of trial {last.trial}, and {TRIALS} has one"
        return None


def table_holds_more(old: bytes, new: bytes) -> bool:
    """Whether the old trials.csv has a cell filled in that the new one has not, or cannot be compared at all."""
    if (rows := _rows(old)) is None:
        return bool(old.strip())
    new_rows = {row["trial"]: row for row in _rows(new) or []}
    return any(cell and not new_rows.get(row["trial"], {}).get(name) for row in rows for name, cell in row.items())


def _contents(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _rows(data: bytes) -> list[Row] | None:
    """The table's trials, also as a spreadsheet saves them; None if it is no table of trials."""
    text = data.decode("utf-8-sig", errors="replace")
    delimiter = ";" if text.lstrip('"').removeprefix("trial").lstrip('"').startswith(";") else ","
    try:
        reader = csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter, restval="")
        if "trial" not in (reader.fieldnames or ()):
            return None
        return [row for row in reader if row["trial"].isdecimal() and len(row["trial"]) < 10]
    except csv.Error:
        return None


def _delivered(records: Sequence[r.Record]) -> dict[int, tuple[r.Intent, r.Result | None]]:
    trials: dict[int, tuple[r.Intent, r.Result | None]] = {}
    for record in records:
        if isinstance(record, r.Intent):
            trials[record.trial] = record, None
        elif isinstance(record, r.Result) and record.trial in trials:
            trials[record.trial] = trials[record.trial][0], record
        elif isinstance(record, r.Cancel):
            trials.pop(record.trial, None)
    return trials


def _differing_column(space: Space, row: Row, intent: r.Intent, result: r.Result | None) -> str | None:
    """A cell that is empty, or that a spreadsheet has turned into something else, is passed over."""
    if _differs(row.get("time_s"), intent.t, abs_tol=TIME_ROUNDING_S):
        return "time_s"
    for axis in space.axes:
        column = f"{axis.name}_{axis.unit}" if axis.unit else axis.name
        cell, value = row.get(column), intent.setting.get(axis.name)
        if (cell != value and cell in axis.values) if isinstance(value, str) else _differs(cell, value):
            return column
    for signal, reading in result.readings.items() if result else ():
        column = f"reading_{signal}" if f"reading_{signal}" in row else signal
        if _differs(row.get(column), reading):
            return column
    return None


def _differs(cell: str | None, value: float | None, abs_tol: float = 1e-9) -> bool:
    if not cell or value is None:
        return False
    try:
        return not math.isclose(float(cell.replace(",", ".")), value, rel_tol=SPREADSHEET_ROUNDING, abs_tol=abs_tol)
    except (ValueError, OverflowError):
        return False
