"""Tables of trials as labs save them: one row for each trial, with its setting and its readings."""

import csv
import io
import math
import re
import unicodedata
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from safeopt_devices.units import parse_number, parse_quantity, unit_of
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Floats
from safeopt_hil.study.axes import NUMERIC_AXES
from safeopt_hil.study.problems import folded, hint, repeated, spelled
from safeopt_hil.study.source import read_text

MOST_BYTES = 20_000_000
MOST_CELLS = 2_000_000
TITLE_ROWS = 50

_AXIS_WORDS = {
    "amplitude": "amplitude amp current intensity stimamplitude stimcurrent stimintensity pulseamplitude",
    "pulse_width": "pulsewidth width pw phasewidth pulseduration phaseduration",
    "frequency": "frequency freq",
    "pulses": "pulses npulses pulsecount",
    "gap": "gap interphasegap",
    "electrode": "electrode configuration config site position contact channel",
    "polarity": "polarity",
    "subject": "subject animal participant",
}
"""What each column of the setting may be called. If a table has several of the names, the first here counts."""
_BOOKKEEPING = re.compile(
    r"(trial|sweep|repeat|row|run|session|day|index|id|no|nr)(no|nr|number|id|index)?"
    r"|t|time|timestamp|date|elapsed|charge|measuredcurrent|unnamed[0-9]*|"
)
_DISCARDED = ("invalid", "void", "no result")
"""A run's trials.csv keeps the readings of trials that do not count, with one of these under `status`."""
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|sd|std|sem):?", re.IGNORECASE)
_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—", "."])
_DECIMAL = re.compile(r"[+-]?[0-9]*([.,])[0-9]+")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9])")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,\s'’])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")


@dataclass(frozen=True, eq=False)
class Table:
    """Every column has one entry for each trial, in the file's order.

    Attributes:
        numbers: Those of amplitude (always there), pulse_width, frequency, pulses and gap, in µA, µs and Hz.
        labels: Those of electrode, polarity and subject.
        signals: Every other column of numbers, by its header; NaN where a cell is empty.
    """

    name: str
    numbers: dict[str, Floats]
    labels: dict[str, tuple[str, ...]]
    signals: dict[str, Floats]

    def __len__(self) -> int:
        return len(self.numbers["amplitude"])

    def header(self, signal: str) -> str:
        """The column of a signal, forgiving letter case and a suffix such as `_auc` or ` (uV)`. Raises InputError."""
        if found := spelled(signal, self.signals):
            return found
        alike = [header for header in self.signals if folded(_without_unit(header)) == folded(signal)]
        if len(alike) != 1:
            raise InputError(f"{self.name} has no one column for {signal}. {hint(signal, alike or self.signals)}")
        return alike[0]


def _without_unit(header: str) -> str:
    """A header without the measure and the unit at its end: `R_APB_pkpk_uV` is `R_APB`."""
    return re.sub(r"([\s_]+(auc|pkpk|p2p|area|[uµμm]?v)|\s*[(\[][^(\[]*[)\]])+$", "", header, flags=re.I) or header


@dataclass(frozen=True)
class _Column:
    header: str
    cells: list[str]


def _name_and_unit(header: str) -> tuple[str, str]:
    """`Amplitude (µA)`, `amplitude_uA` and `amplitudeUA` give the folded name, and the unit as typed."""
    words = re.findall(r"[^\W_]+", header[:200])
    if len(words) > 1 and unit_of(f"1 {words[-1]}"):
        return folded("".join(words[:-1])).removesuffix("in"), words[-1]
    name = folded("".join(words))
    if unit_of(f"1 {name[-2:]}") and any(name[:-2] in known.split() for known in _AXIS_WORDS.values()):
        return name[:-2], name[-2:]
    return name, ""


def _rows(text: str, name: str) -> tuple[list[tuple[int, list[str]]], str]:
    """The header and the rows below it, with their lines; and the separator that splits the header best."""
    candidates = [(0, "", 0)]
    try:
        for separator in ",;\t|":
            for k, row in enumerate(islice(csv.reader(io.StringIO(text[:100_000]), delimiter=separator), TITLE_ROWS)):
                if any(_name_and_unit(cell)[0] in _AXIS_WORDS["amplitude"].split() for cell in row):
                    candidates.append((sum(bool(re.match(r"\s*[^\W\d]", cell)) for cell in row), separator, -k))
        names, separator, minus_row = max(candidates)  # the row with the most names, and the earliest of equals
        if names < 2:
            raise InputError(
                f"{name} has no header with an amplitude and a response in its first {TITLE_ROWS} rows. Name the "
                "columns as in electrode, amplitude_uA, tibialis, and part them with commas, semicolons or tabs."
            )
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows: list[tuple[int, list[str]]] = []
        cells = 0
        for row in islice(reader, -minus_row, None):
            row = [cell.strip() for cell in row]
            if any(row) and not (rows and (row == rows[0][1] or row[0].startswith("#"))):
                rows.append((reader.line_num, row))
                if (cells := cells + max(len(row), len(rows[0][1]))) > MOST_CELLS:
                    raise InputError(f"{name} has more than the limit of {MOST_CELLS:,} cells. Give one row per trial.")
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}). Save it as CSV.") from None
    return rows, separator


def _headers_and_trials(rows: list[tuple[int, list[str]]]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The headers and the trials: without a row of units, rows of totals, closing notes and discarded trials."""
    (_, headers), *body = rows
    if body and not any(re.match(r"[+-]?[.,]?[0-9]", cell) for cell in body[0][1]):
        units = [cell.strip("()[]") for cell in body.pop(0)[1]] + [""] * len(headers)
        headers = [
            f"{header} ({unit})" if unit_of(f"1 {unit}") and not _name_and_unit(header)[1] else header
            for header, unit in zip(headers, units, strict=False)
        ]
    while body and not any(body[-1][1][1:]) and not body[-1][1][0][0].isdigit():
        body.pop()
    body = [(line, row) for line, row in body if not _SUMMARY.fullmatch(next(filter(None, row)))]
    for k in (k for k, header in enumerate(headers) if header.lower() == "status"):
        body = [(line, row) for line, row in body if "".join(row[k : k + 1]).lower() not in _DISCARDED]
    return headers, body


class _Reader:
    def __init__(self, name: str, rows: list[tuple[int, list[str]]], separator: str) -> None:
        headers, body = _headers_and_trials(rows)
        self.name, self.separator = name, separator
        self.lines = [line for line, _ in body]
        if not body:
            raise InputError(f"{name} has a header and no valid trials.")
        for line, row in body:
            if any(row[len(headers) :]):
                raise InputError(
                    f"{name}, line {line}: it has {len(row)} cells under {len(headers)} headers. If the numbers have "
                    "decimal commas, save the table with semicolons between the cells."
                )
        if twice := repeated(filter(None, headers)):
            raise InputError(f"{name} has two columns called {twice[0]}. Rename one.")
        self.columns = [
            _Column(header, [row[k] if k < len(row) else "" for _, row in body])
            for k, header in enumerate(headers)
            if header
        ]
        marks = {
            match[1]
            for column in self.columns
            for cell in column.cells[:1000]
            if (match := _DECIMAL.fullmatch(cell)) and not _THOUSANDS.match(cell)
        }
        self.decimal_mark = marks.pop() if len(marks) == 1 else None
        """The table's decimal point or comma, if all its unambiguous numbers use the same one."""

    def take(self, axis: str) -> _Column | None:
        """Remove and return an axis's column. A `contact` or `position` that holds decimals is a signal instead."""
        for word in _AXIS_WORDS[axis].split():
            found = [column for column in self.columns if _name_and_unit(column.header)[0] == word]
            if len(found) > 1:
                raise InputError(f"{self.name} gives {axis} twice: {found[0].header} and {found[1].header}. Keep one.")
            if found and not (word in ("contact", "position") and any(map(_DECIMAL.fullmatch, found[0].cells))):
                self.columns.remove(found[0])
                return found[0]
        return None

    def _without_thousands(self, cell: str) -> str:
        """Without thousands separators. 1,234 and 1.234 are read as the rest of the table shows."""
        if (alone := _THOUSANDS.match(cell)) and cell[alone.end() : alone.end() + 1] not in (".", ","):
            if self.decimal_mark is None and alone[1] == "." and self.separator == ";":
                raise ValueError(f"{cell} is ambiguous: write {cell.replace('.', '')} or {cell}0")
            if self.decimal_mark is None:
                return cell
            return cell.replace(alone[1], "." if alone[1] == self.decimal_mark else "")
        return cell.replace(grouped[1], "") if (grouped := _GROUPED.fullmatch(cell)) else cell

    def _refusal(self, column: _Column, k: int, cause: object) -> InputError:
        return InputError(f"{self.name}, line {self.lines[k]}, column {column.header}: {cause}.")

    def axis(self, column: _Column, unit: str) -> Floats:
        typed_unit = _name_and_unit(column.header)[1]
        values = {}
        for k, cell in enumerate(column.cells):
            if cell not in values:
                try:
                    number = self._without_thousands(cell)
                    if not cell:
                        raise ValueError("it is empty. Give every trial its setting, or remove the row")
                    if unit and not unit_of(number):
                        parse_number(number)
                        if not typed_unit:
                            raise ValueError(f"{cell} has no unit. Put it in the header, as in {column.header}_{unit}")
                        number = f"{number} {typed_unit}"
                    values[cell] = parse_quantity(number, unit) if unit else parse_number(number)
                except ValueError as error:
                    raise self._refusal(column, k, error) from None
        return np.array([values[cell] for cell in column.cells])

    def signal(self, column: _Column) -> Floats | None:
        """None for a column of notes: one with fewer numbers than words."""
        values = np.full(len(column.cells), math.nan)
        faults: list[tuple[int, ValueError]] = []
        for k, cell in enumerate(column.cells):
            if cell.lower() not in _MISSING:
                try:
                    values[k] = parse_number(self._without_thousands(cell))
                except ValueError as error:
                    faults.append((k, error.with_traceback(None)))
        numbers = int(np.isfinite(values).sum())
        if faults and (numbers >= len(faults) or _THOUSANDS.fullmatch(column.cells[faults[0][0]])):
            raise self._refusal(column, faults[0][0], f"{faults[0][1]}. Correct the cell, or leave it empty")
        return values if numbers and not faults else None


def read_trials(path: str | PathLike[str]) -> Table:
    """Read a CSV file, or the trials.csv of a run folder. Raises InputError with the line, the cause and the remedy."""
    file = Path(path) / "trials.csv" if Path(path).is_dir() else Path(path)
    if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{file} is a workbook. Save the sheet as CSV UTF-8.")
    reader = _Reader(str(file), *_rows(read_text(file, MOST_BYTES), str(file)))
    numbers, labels = {}, {}
    for axis in _AXIS_WORDS:
        if (column := reader.take(axis)) is None or not (any(column.cells) or axis == "amplitude"):
            continue
        if axis in NUMERIC_AXES:
            numbers[axis] = reader.axis(column, NUMERIC_AXES[axis][0])
        else:
            labels[axis] = _labels(column.cells)
    signals = {
        column.header: values
        for column in reader.columns
        if not _BOOKKEEPING.fullmatch(_name_and_unit(column.header)[0])
        and (values := reader.signal(column)) is not None
    }
    if not signals:
        raise InputError(f"{file} has no column of responses. Add one for each muscle, with a number for each trial.")
    return Table(str(file), numbers, labels, signals)


def _labels(cells: list[str]) -> tuple[str, ...]:
    """An empty cell repeats the one above, as merged cells do. Names that differ only in case are one name."""
    spellings: dict[str, str] = {}
    labels = [""]
    for cell in cells:
        key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
        labels.append(spellings.setdefault(key, cell.removeprefix("'")) if cell else labels[-1])
    return tuple(labels[1:])
