"""From rows of text to columns, and from a column's cells to numbers or labels."""

import math
import re
import unicodedata

import numpy as np

from safeopt_devices.signal_units import is_known
from safeopt_devices.units import parse_number, parse_quantity, unit_of
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Floats
from safeopt_hil.study.problems import repeated
from safeopt_hil.study.tables.files import Row, Sheet
from safeopt_hil.study.tables.headers import Header, split_unit

SAMPLE_ROWS = 1000
"""A column's kind and its decimal mark are judged on this many cells."""
UNNAMED = "unnamed"
"""A column with no header is called this, with its position."""

_DISCARDED = ("invalid", "void", "no result")
"""A run's trials.csv keeps the readings of trials that do not count, with one of these under `status`."""
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|sd|std|sem):?", re.IGNORECASE)
_MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—", "."])
_NUMBER = re.compile(r"[+−-]?[.,]?\d[\d.,\s'’]*([eE][+-]?\d+)?")
_PLAIN = re.compile(r"-?(0|[0-9]{1,15}(?!\.[0-9]{3}$))(\.[0-9]{1,30})?")
"""A number that can be read only one way, which `float` does far more quickly. 1.234 is not one."""
_DECIMAL = re.compile(r"[+-]?[0-9]*([.,])[0-9]+")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9])")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,\s'’])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")


def _adds_a_unit(header: str, unit: str) -> bool:
    return bool(unit_of(f"1 {unit}") or is_known(unit)) and not (Header.of(header).unit or split_unit(header)[1])


def _headers_and_trials(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Without repeated headers, comments, a row of units, rows of totals and closing notes."""
    (_, headers), *body = rows
    body = [(line, row) for line, row in body if row != headers]
    body = [(line, row) for line, row in body if not row[0].startswith("#")] or body  # or else #1 is a label
    if body and not any(re.match(r"[+-]?[.,]?[0-9]", cell) for cell in body[0][1]):
        units = [cell.strip("()[]") for cell in body.pop(0)[1]] + [""] * len(headers)
        headers = [
            f"{header} ({unit})" if _adds_a_unit(header, unit) else header
            for header, unit in zip(headers, units, strict=False)
        ]
    while body and not any(body[-1][1][1:]) and not body[-1][1][0][0].isdigit():
        body.pop()
    return headers, [(line, row) for line, row in body if not _SUMMARY.fullmatch(next(filter(None, row)))]


class Cells:
    """A table's trials as text. `columns` holds each column by its header, and `discarded` counts invalid trials."""

    def __init__(self, name: str, sheet: Sheet) -> None:
        headers, trials = _headers_and_trials(sheet.rows)
        body = trials
        for k in (k for k, header in enumerate(headers) if header.lower() == "status"):
            body = [(line, row) for line, row in body if "".join(row[k : k + 1]).lower() not in _DISCARDED]
        if not body:
            raise InputError(f"{name} has a header and no valid trials.")
        for line, row in body if sheet.separator else ():
            if any(row[len(headers) :]):
                raise InputError(
                    f"{name}, line {line}: it has {len(row)} cells under {len(headers)} headers. If the numbers have "
                    "decimal commas, save the table with semicolons between the cells."
                )
        if twice := repeated(filter(None, headers)):
            raise InputError(f"{name} has two columns called {twice[0]}. Rename one.")
        self.name, self.discarded = name, len(trials) - len(body)
        self.columns: dict[str, list[str]] = {}
        for k, header in enumerate(headers + [""] * (max(len(row) for _, row in body) - len(headers))):
            cells = [row[k] if k < len(row) else "" for _, row in body]
            if header or any(cells):
                self.columns[header or f"{UNNAMED} {k + 1}"] = cells
        self._lines = [line for line, _ in body]
        self._separator = sheet.separator
        marks = {
            match[1]
            for cells in self.columns.values()
            for cell in cells[:SAMPLE_ROWS]
            if (match := _DECIMAL.fullmatch(cell)) and not _THOUSANDS.match(cell)
        }
        self._decimal_mark = marks.pop() if len(marks) == 1 else None
        """The table's decimal point or comma, if all its unambiguous numbers use the same one."""

    def sample(self, header: str) -> list[str]:
        """Cells from all along a column, without those that stand for a missing value."""
        present = [cell for cell in self.columns[header] if cell.lower() not in _MISSING]
        return present[:: len(present) // SAMPLE_ROWS + 1]

    def is_numeric(self, header: str) -> bool:
        """Whether it holds at least as many numbers as words."""
        sample = self.sample(header)
        return 2 * sum(_NUMBER.fullmatch(cell) is not None for cell in sample) >= len(sample) > 0

    def labels(self, header: str) -> tuple[str, ...]:
        """An empty cell repeats the one above, as merged cells do. Names that differ only in case are one name."""
        spellings: dict[str, str] = {}
        label_of = {}
        for cell in dict.fromkeys(self.columns[header]):
            key = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            label_of[cell] = spellings.setdefault(key, cell.removeprefix("'"))
        labels = [""]
        for cell in self.columns[header]:
            labels.append(label_of[cell] if cell else labels[-1])
        return tuple(labels[1:])

    def settings(self, header: str, axis: str, unit: str, typed_unit: str) -> Floats:
        """An axis's values in `unit`. A cell with no unit of its own is in `typed_unit`."""
        cells = self.columns[header]
        values = {}
        for cell in dict.fromkeys(cells):
            try:
                number = self._without_thousands(cell)
                if not cell:
                    raise ValueError("it is empty. Give every trial its setting, or remove the row")
                if unit and not unit_of(number):
                    parse_number(number)
                    if not typed_unit:
                        raise ValueError(
                            f"{cell} has no unit. Put it in the header, as in {axis}_{unit}, or give it as in "
                            f"--column '{header}={axis}_{unit}'"
                        )
                    number = f"{number} {typed_unit}"
                values[cell] = parse_quantity(number, unit) if unit else parse_number(number)
            except ValueError as error:
                raise self._refusal(header, cell, str(error)) from None
        return np.array([values[cell] for cell in cells])

    def readings(self, header: str) -> Floats:
        """NaN where one is missing."""
        cells = self.columns[header]
        values = {}
        for cell in dict.fromkeys(cells):
            if _PLAIN.fullmatch(cell):
                values[cell] = float(cell)
                continue
            try:
                values[cell] = math.nan if cell.lower() in _MISSING else parse_number(self._without_thousands(cell))
            except ValueError as error:
                raise self._refusal(header, cell, f"{error}. Correct the cell, or leave it empty") from None
        return np.array([values[cell] for cell in cells])

    def _without_thousands(self, cell: str) -> str:
        """Without thousands separators. 1,234 and 1.234 are read as the rest of the table shows."""
        if (alone := _THOUSANDS.match(cell)) and cell[alone.end() : alone.end() + 1] not in (".", ","):
            if self._decimal_mark is None and alone[1] == "." and self._separator == ";":
                raise ValueError(f"{cell} is ambiguous: write {cell.replace('.', '')} or {cell}0")
            if self._decimal_mark is None:
                return cell
            return cell.replace(alone[1], "." if alone[1] == self._decimal_mark else "")
        return cell.replace(grouped[1], "") if (grouped := _GROUPED.fullmatch(cell)) else cell

    def _refusal(self, header: str, cell: str, cause: str) -> InputError:
        line = self._lines[self.columns[header].index(cell)]
        return InputError(f"{self.name}, line {line}, column {header}: {cause}.")
