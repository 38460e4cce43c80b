"""A table of trials, and the steps that read it."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from safeopt_devices.signal_units import factor, unit_named
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Floats
from safeopt_hil.study import size, source
from safeopt_hil.study.axes import NUMERIC_AXES
from safeopt_hil.study.problems import Problem, folded, hint
from safeopt_hil.study.tables.cells import Cells
from safeopt_hil.study.tables.files import read_sheet
from safeopt_hil.study.tables.headers import LABEL_WORDS, Header, headers_for, split_unit
from safeopt_hil.study.tables.uses import GROUP, SIGNAL, Use, Uses, columns_file

MOST_COLUMNS = 1000


@dataclass(frozen=True, eq=False)
class Table:
    """Every column has one entry for each trial, in the file's order.

    Attributes:
        numbers: Those of amplitude (always there), pulse_width, frequency, pulses and gap, in µA, µs and Hz.
        labels: Those of electrode, polarity and subject, and under its header each other column that separates curves.
        signals: The responses, by header; NaN where a cell is empty.
        units: The unit of each response, by header; empty if the table does not say.
        uses: How each column of the file was used, by header.
        discarded: How many trials were left out because their status says that they do not count.
    """

    name: str
    numbers: dict[str, Floats]
    labels: dict[str, tuple[str, ...]]
    signals: dict[str, Floats]
    units: dict[str, str]
    uses: dict[str, Use]
    discarded: int

    def __len__(self) -> int:
        return len(self.numbers["amplitude"])

    def header(self, signal: str) -> str:
        """The column of a signal, forgiving letter case and a suffix such as `_auc` or ` (uV)`. Raises InputError."""
        alike = headers_for(signal, self.signals)
        if len(alike) != 1:
            raise InputError(f"{self.name} has no one column for {signal}. {hint(signal, alike or self.signals)}")
        return alike[0]

    def in_unit(self, header: str, unit: str) -> "Table":
        """With this response converted, if both units are known. Raises InputError if they are not alike."""
        if not (unit and (own := self.units[header])):
            return self
        if (by := factor(own, unit)) is None:
            raise InputError(f"{self.name} has {header} in {own}, which cannot be turned into {unit}. Check the unit.")
        signals = self.signals | {header: by * self.signals[header]}
        return replace(self, signals=signals, units=self.units | {header: unit})

    def describe(self, used: Collection[str]) -> list[str]:
        """A sentence for each use, with its columns. `used` holds the headers of the signals that were wanted."""
        columns: dict[str, list[str]] = {}
        for header, use in self.uses.items():
            unwanted = use.role == SIGNAL and header not in used
            columns.setdefault("signal, not asked for" if unwanted else str(use), []).append(header)
        lines = [f"{', '.join(headers)}: {use}." for use, headers in columns.items()]
        return lines + [f"Left out for their status: {self.discarded:,} trials."] * bool(self.discarded)


def read_trials(
    path: str | PathLike[str],
    columns: Mapping[str, str] | None = None,
    signals: Collection[str] = (),
    values: Mapping[str, Collection[str]] | None = None,
) -> Table:
    """Read a CSV file, a workbook or a run folder. Raises InputError with the line, the cause and the remedy.

    Args:
        columns: How to use some columns, by header: {"Lead": "electrode", "Level": "amplitude_mA", "Room": "ignore"}.
        signals: Names that are known to be signals.
        values: For a label such as the electrode, values by which to know its column.
    """
    file = Path(path) / "trials.csv" if Path(path).is_dir() else Path(path)
    given = {**_columns_beside(file), **(columns or {})}
    cells = Cells(str(file), read_sheet(file, partial(_header_score, {folded(name) for name in given})))
    if len(cells.columns) > MOST_COLUMNS:
        raise InputError(f"{file} has more than the limit of {MOST_COLUMNS:,} columns. Give one for each response.")
    uses = Uses(cells, given, signals, values or {})
    numbers, labels = {}, {}
    for header, use in uses.of.items():
        if use.role in NUMERIC_AXES:
            numbers[use.role] = cells.settings(header, use.role, NUMERIC_AXES[use.role][0], use.unit)
        elif use.role == GROUP or use.role in LABEL_WORDS:
            labels[header if use.role == GROUP or use.role in labels else use.role] = cells.labels(header)
    amplitudes = numbers["amplitude"]
    if amplitudes.min() < 0 < amplitudes.max():  # cathodic and anodic pulses have different thresholds
        labels["the amplitude's sign"] = tuple(np.where(amplitudes < 0, "negative", "positive").tolist())
    numbers["amplitude"] = np.abs(amplitudes)
    readings = {header: cells.readings(header) for header in uses.having(SIGNAL)}
    if not readings:
        raise InputError(f"{file} has no column of responses. Add one for each muscle, with a number for each trial.")
    of_run = _units_of_run(file)
    units = {header: of_run.get(header) or split_unit(header)[1] for header in readings}
    return Table(str(file), numbers, labels, readings, units, uses.of, cells.discarded)


def _units_of_run(table: Path) -> dict[str, str]:
    """A run's trials.csv names its columns by signal alone. Their units are in the summary beside it."""
    summary = table.parent / "summary.json"
    if not (table.stem.startswith("trials") and summary.is_file()):
        return {}
    try:
        units = json.loads(source.read_text(summary, size.FILE_BYTES)).get("units", {})
        return {signal: unit_named(unit) for signal, unit in units.items()}
    except (ValueError, AttributeError):
        raise InputError(f"{summary} is damaged. `safeopt-hil report` writes it again.") from None


def _header_score(named: Collection[str], row: Sequence[str]) -> int:
    """The number of names in a row, if it has two or more and one may be the amplitude's or was named by the user."""
    names = [cell for cell in row if re.match(r"\s*[^\W\d]", cell)]
    is_header = any(folded(name) in named or Header.of(name).amplitude_rank for name in names[:MOST_COLUMNS])
    return len(names) if is_header and len(names) > 1 else 0


def _columns_beside(table: Path) -> dict[str, str]:
    file = columns_file(table)
    if not table.is_file() or not file.is_file():
        return {}
    try:
        columns = source.parse(source.read_text(file, size.FILE_BYTES))
    except (source.YamlError, Problem):
        columns = None
    if not isinstance(columns, dict) or not all(isinstance(use, str) for use in columns.values()):
        raise InputError(f"{file} must have one line for each column that it names, as in `Lead: electrode`.")
    return columns
