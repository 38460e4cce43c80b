"""The live view's lines, fitted to the terminal. Names from the study are only ever added as literal text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from safeopt_hil.cli.terminal.bars import CeilingGrid, bar, literal
from safeopt_hil.cli.terminal.controls import GO_ON, Question
from safeopt_hil.cli.terminal.forms import OFFERED
from safeopt_hil.cli.terminal.picture import Picture, progress
from safeopt_hil.cli.terminal.view import short_setting
from safeopt_hil.domain.formatting import charge
from safeopt_hil.domain.study import Constraint

LABEL = 10
WIDEST = 120
BACKENDS = {"sim": "simulator", "virtual": "virtual bench", "serial": "real stimulator"}
GRID_ROWS = 6
"""The grid of ceilings may push out lines of detail until it has this many rows."""
FOOT_ROWS = 4
"""Kept free for notes and questions, so that the rest does not jump when they come and go."""


@dataclass(frozen=True)
class ViewState:
    """A picture, `since_s` after it was taken.

    Attributes:
        fired: Whether its upcoming train has gone out.
        is_entry: Whether the operator called the question up, to give an order.
        waiting: How many orders are not yet in the journal.
    """

    picture: Picture
    since_s: float = 0.0
    fired: bool = False
    paused: bool = False
    stopping: bool = False
    question: Question | None = None
    is_entry: bool = False
    waiting: int = 0
    notes: Sequence[str] = ()


class Priority(IntEnum):
    """On a small terminal, the lines with the highest numbers are dropped first."""

    KEYS = 0
    QUESTION = 1
    SETTING = 2
    LIMIT = 3
    REASON = 4
    TOTAL = 5
    GRID = 6
    DETAIL = 7
    SPACE = 8


class Line(NamedTuple):
    priority: Priority
    text: Text
    continued: bool = False


SPACE = Line(Priority.SPACE, Text())


class Layout:
    def __init__(self, view: ViewState, console: Console) -> None:
        self._view, self._picture, self._study = view, view.picture, view.picture.study
        self._console = console
        self._width, self._height = min(console.width, WIDEST), console.height
        self._ascii = console.options.ascii_only

    def frame(self) -> list[Text]:
        """One screenful, with the question and the keys at its foot."""
        above = [*self._heading(), SPACE, *self._upcoming(), SPACE, *self._readings(), SPACE]
        below = [*self._notes(), *self._question(), *self._keys()]
        below[:0] = [SPACE] * max(FOOT_ROWS - len(below), 1)
        lines = [*above, *self._ceilings(above + below), *below]
        kept = sorted(sorted(range(len(lines)), key=lambda at: lines[at].priority)[: self._height])
        cut = {at - 1 for at, line in enumerate(lines) if line.continued and at not in kept}
        frame = [self._fit(lines[at].text, at in cut) for at in kept]
        foot = len(frame) - len(below)
        frame[foot:foot] = [Text()] * (self._height - len(frame))
        return frame

    def _fit(self, line: Text, cut: bool) -> Text:
        """`cut` says that the line's continuation found no room."""
        line = line.copy()
        if cut or line.cell_len > self._width:
            line.truncate(max(self._width - 3, 0), overflow="crop")
            line.append("..."[: self._width], "dim")
        line.plain = line.plain.encode(self._console.encoding, "replace").decode(self._console.encoding)
        line.no_wrap = True
        return line

    def _row(self, label: str, text: Text, priority: Priority, rest: Priority = Priority.DETAIL) -> Iterator[Line]:
        """Wrapped text beside a label."""
        for at, line in enumerate(text.wrap(self._console, max(self._width - LABEL, 10))):
            line.rstrip()
            yield Line(rest if at else priority, Text.assemble((f"{'' if at else label:{LABEL}}", "dim"), line), at > 0)

    def _heading(self) -> Iterator[Line]:
        view, picture = self._view, self._picture
        if view.stopping:
            status = "STOPPING", "red"
        elif view.paused or view.question:
            status = "PAUSED" if view.paused else "WAITING", "yellow"
        else:
            status = "RUNNING", "cyan"
        where = ", ".join(filter(None, [self._study.subject, BACKENDS.get(picture.backend)]))
        badge = f"{status[0]:^{LABEL - 1}}", f"bold reverse {status[1]}"
        yield Line(Priority.SETTING, Text.assemble(badge, " ", literal(where, "bold")))
        objective = self._study.objective
        if objective.provided or objective.selective or objective.thresholds:  # else the result's line says it all
            yield from self._row("Aim", literal(objective.describe(self._study.units)), Priority.DETAIL)
        yield from self._verdict()
        facts = [picture.trials, picture.time_left(view.since_s), picture.refused and f"{picture.refused} refused"]
        gone = progress(self._study, picture.delivered, picture.budget, picture.session_s)
        yield self._gauge("Trials", gone, ", ".join(fact for fact in facts if fact))
        limit_pc = self._study.limits and self._study.limits.total_charge_pc
        if limit_pc:
            used = f"{charge(picture.charge_pc)} of {charge(limit_pc)}"
            yield self._gauge("Charge", picture.charge_pc / limit_pc, used)
        else:
            yield from self._row("Charge", Text(f"{charge(picture.charge_pc)} so far"), Priority.TOTAL)

    def _gauge(self, label: str, share: float, words: str) -> Line:
        gauge = bar(share, self._width - LABEL - 54, "cyan", self._ascii)
        return Line(Priority.TOTAL, Text.assemble((f"{label:{LABEL}}", "dim"), gauge, words))

    def _upcoming(self) -> Iterator[Line]:
        picture, space = self._picture, self._study.space
        if picture.upcoming is None:
            yield from self._row("Next", Text("being chosen", "dim"), Priority.SETTING)
            return
        setting = literal(short_setting(space, picture.upcoming), "bold cyan")
        yield from self._row("Sent" if self._view.fired else "Next", setting, Priority.SETTING, Priority.SETTING)
        for at, witness in enumerate(picture.witnesses):
            words = witness.words
            if witness.source is not None:
                words = words.replace(space.describe(witness.source), short_setting(space, witness.source))
            lines = list(
                self._row("" if at else "Why safe", literal(f"{witness.constraint}: {words}"), Priority.REASON)
            )
            yield from lines + [SPACE] * (2 - len(lines))

    def _readings(self) -> Iterator[Line]:
        row, study = self._picture.latest, self._study
        if row is None:
            yield from self._row("Latest", Text("no readings yet", "dim"), Priority.DETAIL)
            return
        title = literal(f"trial {row.number}, {short_setting(study.space, row.index)}")
        if row.status != "valid":
            title = literal(f"trial {row.number} is {row.status}: {row.why}", "yellow")
        yield from self._row("Latest", title, Priority.REASON)
        limited = {constraint.signal for constraint in study.constraints}
        width = min(max(map(len, study.signals)), 20)
        value_width = 9 + max(len(f" {study.unit(signal)}".rstrip()) for signal in study.signals)

        def reading(signal: str) -> Text:
            name, value = literal(signal), row.readings.get(signal)
            name.truncate(width, pad=True)
            return Text.assemble(
                " " * (LABEL if self._width >= 50 else 0),
                name,
                literal(f" {'none' if value is None else study.level(signal, value):>{value_width}}  ", "bold"),
            )

        for constraint in study.constraints:
            gauge = self._limit_gauge(constraint, row.readings.get(constraint.signal), self._width - LABEL - width - 40)
            yield Line(Priority.LIMIT, reading(constraint.signal) + gauge)
        yield from (Line(Priority.DETAIL, reading(signal)) for signal in study.signals if signal not in limited)

    def _limit_gauge(self, constraint: Constraint, value: float | None, cells: int) -> Text:
        """The bar fills towards the limit, from whichever side is safe."""
        limit = str(constraint).removeprefix(constraint.signal).strip()
        if value is None:
            return literal(limit)
        share = 1 + constraint.excess(value) / (abs(constraint.limit) or abs(constraint.stop_at) or 1)
        colour = "red" if share > 1 else "yellow" if share > 0.75 else "cyan"
        return Text.assemble(
            bar(share, cells, colour, self._ascii), literal(limit), (" EXCEEDED" * (share > 1), "bold red")
        )

    def _verdict(self) -> Iterator[Line]:
        """Always two lines or more, so that the rest does not jump when something is found."""
        picture, found = self._picture, self._picture.verdict
        if found.best is None:
            words = literal(picture.standing, "bold red" if found.kind == "in_doubt" else "")
            lines = list(self._row("Result", words, Priority.LIMIT if found.kind == "in_doubt" else Priority.TOTAL))
            yield from lines + [SPACE] * (2 - len(lines))
            return
        setting = literal(short_setting(self._study.space, found.best), "bold green" if found.confirmed else "bold")
        setting.append(" (confirmed)" if found.confirmed else " (not yet confirmed)")
        yield from self._row("Best", setting, Priority.TOTAL)
        yield from self._row("", literal(picture.estimate), Priority.DETAIL)

    def _ceilings(self, others: list[Line]) -> list[Line]:
        """They take the room that the other lines leave, and more from the details if not all would show."""
        indent = LABEL - 2 if self._width >= 70 else 0
        grid = CeilingGrid(self._picture, self._width - indent, self._ascii)
        room = self._height - 1 - sum(line.priority < Priority.GRID for line in others)
        rows = max(self._height - 1 - len(others), min(grid.fewest_rows, GRID_ROWS, room))
        if rows < 1:
            return []
        title = Text(f"{'Ceilings':{LABEL}}top amplitudes of the {self._picture.certified:,} certified settings", "dim")
        title.append(" (* under your ceiling)" if self._picture.lowered else "")
        return [
            Line(Priority.GRID, text) for text in (title, *(Text(" " * indent) + line for line in grid.lines(rows)))
        ]

    def _notes(self) -> Iterator[Line]:
        for at, text in enumerate(self._view.notes, 1 - len(self._view.notes)):
            priority = Priority.DETAIL if at else Priority.LIMIT
            yield from self._row("Note", literal(text, "dim" if at else "yellow"), priority)
        if self._view.waiting:
            yield from self._row("Taken", Text("It comes into force before the next train.", "yellow"), Priority.LIMIT)

    def _question(self) -> Iterator[Line]:
        if question := self._view.question:
            if question.problem:
                yield from self._row("Not taken", literal(question.problem, "red"), Priority.SETTING)
            text = literal(question.text, "bold yellow")
            if not question.choices:
                text = Text.assemble(text, " ", literal(question.typed, "bold"), ("_", "blink"))
            yield from (Line(Priority.QUESTION, line) for line in text.wrap(self._console, self._width))

    def _keys(self) -> list[Line]:
        """The way to stop comes first, and is never dropped. The keys for orders may go on to further lines."""
        view, question = self._view, self._view.question
        if question is None:
            keys = {"Esc/q": "stop", **({GO_ON: "go on"} if view.paused else {"space": "pause"})}
        elif question.choices:
            keys = {"Esc/q": "stop", **question.choices}
        else:
            keys = {"Esc": "stop", "Enter": "done; with nothing typed, go back" if view.is_entry else "answer"}
        rows = [Text("  ").join(_hints(keys))]
        for hint in _hints(OFFERED if question is None or (question.choices and not view.is_entry) else {}):
            if rows[-1].cell_len + 2 + hint.cell_len <= self._width:
                rows[-1] += Text("  ") + hint
            else:
                rows.append(hint)
        return [Line(Priority.TOTAL if at else Priority.KEYS, row) for at, row in enumerate(rows)]


def _hints(keys: Mapping[str, str]) -> list[Text]:
    return [Text.assemble((f" {key} ", "reverse"), f" {does}") for key, does in keys.items()]
