"""From a CSV file or an .xlsx workbook to rows of text."""

import csv
import io
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from safeopt_hil.domain.errors import InputError
from safeopt_hil.study.problems import listed
from safeopt_hil.study.source import read_bytes

MOST_BYTES = 20_000_000
MOST_UNPACKED_BYTES = 50_000_000
MOST_CELLS = 2_000_000
TITLE_ROWS = 50
"""The header is looked for in this many rows."""
TITLE_CHARACTERS = 100_000
SEPARATORS = ",;\t|"

_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = {
    b"MATLAB ": "a MATLAB file",
    b"\x89HDF": "an HDF5 file",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"%PDF": "a PDF document",
    b"\x93NUMPY": "a NumPy file",
    b"PAR1": "a Parquet file",
    b"\x1f\x8b": "a gzip archive",
}
"""What a file is, by its first bytes."""
_OTHER_SUFFIXES = {
    ".mat": "a MATLAB file",
    ".xls": "an old Excel workbook (.xls)",
    ".xlsb": "a binary Excel workbook",
    ".xlsx": "a damaged workbook",
    ".ods": "an OpenDocument spreadsheet",
    ".numbers": "a Numbers spreadsheet",
    ".json": "a JSON file",
    ".zip": "a zip archive",
}

Row = tuple[int, list[str]]
"""The number of a line, and its cells."""
HeaderScore = Callable[[Sequence[str]], int]
"""How much a row looks like the header; 0 if it cannot be the header."""


@dataclass(frozen=True)
class Sheet:
    """The header and the rows below it, without the empty ones. A workbook has no `separator`."""

    rows: list[Row]
    separator: str = ""


def read_sheet(file: Path, score: HeaderScore) -> Sheet:
    """Raises InputError."""
    data = read_bytes(file, MOST_BYTES)
    if data.startswith(_ZIP):
        return _workbook(file, data, score)
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise _other_format(file, kind)
    return _csv(file, data, score)


def _other_format(file: Path, kind: str) -> InputError:
    return InputError(f"{file} is {kind}, which cannot be read. Export the trials as CSV or .xlsx, one row for each.")


def _no_header(file: Path) -> InputError:
    return InputError(
        f"{file} has no header with an amplitude and a response in its first {TITLE_ROWS} rows. Head the columns as in "
        "electrode, amplitude_uA, tibialis, or name the amplitude's column, as in --column 'Level=amplitude_mA'."
    )


def _header(rows: Iterable[Sequence[str]], score: HeaderScore) -> tuple[int, int]:
    """The best score among the first rows, and the position of the first row that has it."""
    scores = [score(row) for row in islice(rows, TITLE_ROWS)] or [0]
    return max(scores), scores.index(max(scores))


def _filled(file: Path, rows: Iterable[Row]) -> list[Row]:
    """The rows that hold anything, up to the limit on cells."""
    kept: list[Row] = []
    cells = 0
    for line, row in rows:
        if any(stripped := [cell.strip() for cell in row]):
            kept.append((line, stripped))
            cells += max(len(row), len(kept[0][1]))
            if cells > MOST_CELLS:
                raise InputError(f"{file} has more than the limit of {MOST_CELLS:,} cells. Give one row per trial.")
    return kept


def _csv(file: Path, data: bytes, score: HeaderScore) -> Sheet:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    kind = _OTHER_SUFFIXES.get(file.suffix.lower())
    if "\0" in text[:TITLE_CHARACTERS]:
        raise _other_format(file, kind or "a binary file, or UTF-16 text with no byte-order mark")

    def split(text: str, separator: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)

    try:
        headers = {separator: _header(split(text[:TITLE_CHARACTERS], separator), score) for separator in SEPARATORS}
        separator = max(headers, key=lambda each: headers[each][0])
        best, position = headers[separator]
        if not best or kind == _OTHER_SUFFIXES[".json"]:
            raise _other_format(file, kind) if kind else _no_header(file)
        return Sheet(_filled(file, islice(enumerate(split(text, separator), 1), position, None)), separator)
    except csv.Error as error:
        raise InputError(f"{file} is not a table ({error}). Save it as CSV.") from None


def _workbook(file: Path, data: bytes, score: HeaderScore) -> Sheet:
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions that it passes over
            sheets = dict(_sheets_of_trials(file, data, score))
    except InputError:
        raise
    except Exception:  # a damaged workbook raises whatever the zip and XML readers do
        raise _other_format(file, _OTHER_SUFFIXES.get(file.suffix.lower(), "a zip archive")) from None
    if len(sheets) > 1:
        raise InputError(f"{file} has several sheets of trials: {listed(sheets)}. Save each as a file of its own.")
    if not sheets:
        raise _no_header(file)
    return Sheet(sheets.popitem()[1])


def _sheets_of_trials(file: Path, data: bytes, score: HeaderScore) -> Iterator[tuple[str, list[Row]]]:
    """The title and the rows of each visible sheet that has a header."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{file} unpacks to more than the limit of {MOST_UNPACKED_BYTES // 10**6} MB. Save its trials as CSV."
            )
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some programs record the sheet's size wrongly
        rows = (_texts(row) for row in sheet.iter_rows(values_only=True))
        first = list(islice(rows, TITLE_ROWS))
        best, position = _header(first, score)
        if best and sheet.sheet_state == "visible":
            yield sheet.title, _filled(file, islice(enumerate(chain(first, rows), 1), position, None))


def _texts(row: Sequence[object]) -> list[str]:
    """A workbook's cells as text. The number 1.125 becomes 1.1250, which nobody could take for a thousand and more."""
    if row.count(None) == len(row):
        return []
    return [
        "" if cell is None else f"{cell}0" if isinstance(cell, float) and str(cell)[-4:-3] == "." else str(cell)
        for cell in row
    ]
