"""How each column of a table is used.

The user's word counts first, then the header. A column that neither explains is judged by its values. If they might
part the trials into different curves, the table is refused: curves that are pooled look less steep than they are.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from safeopt_devices.units import unit_of
from safeopt_hil.domain.errors import InputError
from safeopt_hil.study.axes import NUMERIC_AXES
from safeopt_hil.study.problems import hint, listed, spelled
from safeopt_hil.study.tables.cells import UNNAMED, Cells
from safeopt_hil.study.tables.headers import LABEL_WORDS, Header, headers_for, names_a_measure

GROUP, SIGNAL, IGNORE = "group", "signal", "ignore"
ROLES = (*NUMERIC_AXES, *LABEL_WORDS, GROUP, SIGNAL, IGNORE)

CURVE_TRIALS, LABELLED_SHARE = 3, 0.9
"""Numbers may be labels if this share of the rows have a value that comes at least this often."""
MOST_DECIMAL_LABELS, MOST_WHOLE_LABELS = 16, 256
"""More values than this, in no order, are rounded readings: depths are few, and numbered contacts may be many."""

_COUNTS = re.compile(r"(trial|sweep|repeat|repetition|rep|row)(index)?|index|t|time|timestamp|elapsed|charge")
_NOTES = re.compile(r"notes?|comments?|remarks?|measuredcurrent")
_IDENTIFIERS = re.compile(rf"id|no|nr|number|date|run|{UNNAMED}[0-9]*|")
_GROUP_WORDS = frozenset(["session", "day", "visit", "run", "block", "side", "anode", "cathode"])
_RATING_WORDS = frozenset(["rating", "score", "pain", "discomfort", "vas", "nrs"])


def columns_file(table: Path) -> Path:
    """Where the user may say how to use a table's columns, for every command that reads it."""
    return table.parent / f"{table.stem}.columns.yaml"


@dataclass(frozen=True)
class Use:
    """`role` is one of ROLES. `unit` is that of a setting's number, and `why` says why a column is ignored."""

    role: str
    unit: str = ""
    why: str = ""

    @classmethod
    def typed(cls, header: str, text: str) -> "Use":
        """From the user's words, such as `electrode` or `amplitude_mA`."""
        if role := spelled(text, ROLES):
            return cls(role, Header.of(header).unit, "as asked")
        parsed = Header.of(text)
        if role := spelled(parsed.name, NUMERIC_AXES):
            return cls(role, parsed.unit)
        raise InputError(f"Column {header} cannot be used as {text!r:.60}. {hint(text, ROLES)}")

    def __str__(self) -> str:
        if self.role == IGNORE:
            return f"ignored ({self.why})"
        if self.role in NUMERIC_AXES:
            return f"{self.role} in {self.unit}" if self.unit else self.role
        return SIGNAL if self.role == SIGNAL else f"{self.role} (separates curves)"


class Uses:
    """Gives every column its `Use`, in `of`. Raises InputError.

    Args:
        given: The user's word on some columns, by header.
        signals: Names that are known to be signals.
        values: For a label such as the electrode, values that its column is known to hold.
    """

    def __init__(
        self, cells: Cells, given: Mapping[str, str], signals: Collection[str], values: Mapping[str, Collection[str]]
    ) -> None:
        self._cells = cells
        self._headers = {header: Header.of(header) for header in cells.columns}
        self.of: dict[str, Use] = {}
        self._take_given(given)
        self._take_run_records()
        self._take_numbers()
        for signal in signals:
            self.of |= {header: Use(SIGNAL) for header in headers_for(signal, self._open())}
        self._take_labels()
        self._take_the_rest(values)
        self.of = {header: self.of[header] for header in cells.columns}

    def having(self, *roles: str) -> list[str]:
        return [header for header, use in self.of.items() if use.role in roles]

    def _open(self) -> list[str]:
        return [header for header in self._headers if header not in self.of]

    def _take_given(self, given: Mapping[str, str]) -> None:
        for name, text in given.items():
            self.of |= {header: Use.typed(header, text) for header in headers_for(name, self._headers)}
        for axis in NUMERIC_AXES:
            if len(twice := self.having(axis)) > 1:
                raise InputError(f"{self._cells.name}: {listed(twice)} are each given as {axis}. Keep one.")
        self.of |= {header: Use(IGNORE, why="empty") for header in self._open() if not self._cells.sample(header)}

    def _take_run_records(self) -> None:
        """A run's trials.csv has its own records under `date`, and from `status` on."""
        headers = list(self._headers)
        if "status" in headers and "status_reason" in headers:
            records = {"date", *headers[headers.index("status") :]}
            self.of |= {header: Use(IGNORE, why="the run's own record") for header in self._open() if header in records}

    def _take_numbers(self) -> None:
        for axis in (axis for axis in NUMERIC_AXES if not self.having(axis)):
            ranks = {header: self._rank(header, axis) for header in self._open()}
            highest = max(ranks.values(), default=0)
            best = [header for header, rank in ranks.items() if rank == highest > 0]
            if len(best) > 1:
                raise InputError(
                    f"{self._cells.name}: each of {listed(best)} could be the {axis}. Name the one that is, as in "
                    f"--column '{best[0]}={axis}'."
                )
            self.of |= {header: Use(axis, self._headers[header].unit) for header in best}
        if not self.having("amplitude"):
            raise InputError(
                f"{self._cells.name} has no amplitudes. Name their column, as in --column 'Level=amplitude_mA'."
            )

    def _rank(self, header: str, axis: str) -> int:
        """How surely a column holds an axis's values. But for the amplitude's, it needs a unit to be taken."""
        parsed = self._headers[header]
        if axis == "amplitude":
            return parsed.amplitude_rank
        has_unit = parsed.unit or not NUMERIC_AXES[axis][0] or unit_of(self._cells.sample(header)[0])
        return bool(parsed.names(axis) and has_unit)

    def _take_labels(self) -> None:
        """A `contact` or a `position` that holds measurements is no label."""
        for role, words in LABEL_WORDS.items():
            for word in words.split():
                for header in (header for header in self._open() if self._headers[header].words[-1] == word):
                    numbered = self._headers[header].name == word and (word == role or self._is_whole(header))
                    if numbered or not self._cells.is_numeric(header) or self._has_few_values(header):
                        self.of[header] = Use(GROUP if self.having(role) else role)

    def _take_the_rest(self, values: Mapping[str, Collection[str]]) -> None:
        doubtful = []
        for header in self._open():
            if use := self._plain_use(header):
                self.of[header] = use
            elif role := next((role for role in values if self._holds(header, role, values[role])), None):
                self.of[header] = Use(role)
            elif self._headers[header].words[-1] in _GROUP_WORDS:
                self.of[header] = Use(GROUP)
            else:
                doubtful.append(header)
        numeric = [header for header in doubtful if self._cells.is_numeric(header)]
        if len(numeric) == 1 and not self.having(SIGNAL):  # nothing else could be the response
            self.of[numeric[0]] = Use(SIGNAL)
        fixed = self.having(*(NUMERIC_AXES.keys() - {"amplitude"}), *LABEL_WORDS, GROUP)
        curves = [self._cells.labels(header) for header in fixed] if doubtful else []
        count = len(set(zip(*curves, strict=True))) or 1
        for header in self._open():
            if len(set(zip(self._cells.labels(header), *curves, strict=True))) == count:
                self.of[header] = Use(IGNORE, why="the same throughout each curve")
        if self._open():
            raise self._refusal(self._open())

    def _plain_use(self, header: str) -> Use | None:
        """None if the column might separate curves."""
        parsed, numeric = self._headers[header], self._cells.is_numeric(header)
        if _NOTES.fullmatch(parsed.name):
            return Use(IGNORE, why="a note")
        if _COUNTS.fullmatch(parsed.name) and re.search(r"[0-9]", "".join(self._cells.sample(header))):
            return Use(IGNORE, why="bookkeeping")
        if numeric and (names_a_measure(header) or _RATING_WORDS.intersection(parsed.words)):
            return Use(SIGNAL)
        if self._has_few_values(header) and self._spans_amplitudes(header):
            return None
        if not numeric or _IDENTIFIERS.fullmatch(parsed.name):
            return Use(IGNORE, why="it differs from trial to trial")
        return Use(SIGNAL)

    def _is_whole(self, header: str) -> bool:
        return all(re.fullmatch(r"[+-]?[0-9]+([.,]0+)?", cell) for cell in self._cells.sample(header))

    def _has_few_values(self, header: str) -> bool:
        """Whether its values come again and again, as labels do and readings do not."""
        labels = self._cells.labels(header)
        counts = Counter(labels)
        if not self._cells.is_numeric(header):
            return 2 * len(counts) <= len(labels)
        if sum(count for count in counts.values() if count >= CURVE_TRIALS) < LABELLED_SHARE * len(labels):
            return False
        in_blocks = sum(above != below for above, below in pairwise(labels)) < 2 * len(counts)
        return in_blocks or len(counts) <= (MOST_WHOLE_LABELS if self._is_whole(header) else MOST_DECIMAL_LABELS)

    def _spans_amplitudes(self, header: str) -> bool:
        """Whether any of its values goes with several amplitudes. A step's number does not, and so is no curve."""
        labels, amplitudes = self._cells.labels(header), self._cells.columns[self.having("amplitude")[0]]
        return len(set(zip(labels, amplitudes, strict=True))) > len(set(labels))

    def _holds(self, header: str, role: str, values: Collection[str]) -> bool:
        held = {label.casefold() for label in set(self._cells.labels(header))}
        return not self.having(role) and held >= {value.casefold() for value in values}

    def _refusal(self, headers: list[str]) -> InputError:
        shown = [f"{header} ({listed(dict.fromkeys(self._cells.labels(header)), 4):.80})" for header in headers]
        return InputError(
            f"{self._cells.name}: it is not clear how to use the column {listed(shown)}. It may separate curves, "
            f"which look less steep if they are pooled. Say what it is with --column '{headers[0]}=USE', where USE is "
            f"electrode, subject, {GROUP} (it separates curves), {SIGNAL} or {IGNORE}. For --recording, write "
            f"`{headers[0]}: USE` in {columns_file(Path(self._cells.name))}."
        )
