"""The live view's lines, fitted to the terminal. Names from the study are only ever added as plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from safeopt_hil.cli.terminal.bars import CeilingGrid, bar, plain
from safeopt_hil.cli.terminal.controls import Question
from safeopt_hil.cli.terminal.picture import Picture
from safeopt_hil.cli.terminal.view import brief
from safeopt_hil.domain.formatting import charge
from safeopt_hil.domain.study import Constraint

LABEL = 10
WIDEST = 120
BACKENDS = {"sim": "simulator", "virtual": "virtual bench", "serial": "real stimulator"}
GRID_ROWS = 6
"""The ceilings may take this many rows from the details."""
FOOT_ROWS = 4
"""Kept free for notes and questions, so that the rest does not jump when they come and go."""


@dataclass(frozen=True)
class Moment:
    """A picture, `since_s` after it was taken. `fired` says that its upcoming train has gone out."""

    picture: Picture
    since_s: float = 0.0
    fired: bool = False
    paused: bool = False
    stopping: bool = False
    question: Question | None = None
    news: Sequence[str] = ()


class Need(IntEnum):
    """On a small terminal, the lines that are needed least go first."""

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
    need: Need
    text: Text
    continued: bool = False


SPACE = Line(Need.SPACE, Text())


class Layout:
    def __init__(self, moment: Moment, console: Console) -> None:
        self._moment, self._picture, self._study = moment, moment.picture, moment.picture.study
        self._console = console
        self._width, self._height = min(console.width, WIDEST), console.height
        self._ascii = console.options.ascii_only

    def frame(self) -> list[Text]:
        """One screenful, with the question and the keys at its foot."""
        above = [*self._heading(), SPACE, *self._upcoming(), SPACE, *self._readings(), SPACE, *self._best(), SPACE]
        below = [*self._news(), *self._question(), self._keys()]
        below[:0] = [SPACE] * max(FOOT_ROWS - len(below), 1)
        lines = [*above, *self._ceilings(above + below), *below]
        kept = sorted(sorted(range(len(lines)), key=lambda at: lines[at].need)[: self._height])
        cut = {at - 1 for at, line in enumerate(lines) if line.continued and at not in kept}
        frame = [self._fit(lines[at].text, at in cut) for at in kept]
        foot = len(frame) - len(below)
        frame[foot:foot] = [Text()] * (self._height - len(frame))
        return frame

    def farewell(self, warnings: list[str]) -> list[Text]:
        """What stays on the terminal once the view has gone."""
        return [
            *(plain(text, "yellow") for text in self._moment.news),
            *(plain(text, "bold red") for text in warnings),
        ]

    def _fit(self, line: Text, cut: bool) -> Text:
        """`cut` says that the line's continuation found no room."""
        line = line.copy()
        if cut or line.cell_len > self._width:
            line.truncate(max(self._width - 3, 0), overflow="crop")
            line.append("..."[: self._width], "dim")
        line.plain = line.plain.encode(self._console.encoding, "replace").decode(self._console.encoding)
        line.no_wrap = True
        return line

    def _row(self, label: str, text: Text, need: Need, rest: Need = Need.DETAIL) -> Iterator[Line]:
        """Wrapped text beside a label."""
        for at, line in enumerate(text.wrap(self._console, max(self._width - LABEL, 10))):
            line.rstrip()
            yield Line(rest if at else need, Text.assemble((f"{'' if at else label:{LABEL}}", "dim"), line), at > 0)

    def _heading(self) -> Iterator[Line]:
        moment, picture = self._moment, self._picture
        if moment.stopping:
            status = "STOPPING", "red"
        elif moment.paused or moment.question:
            status = "PAUSED" if moment.paused else "WAITING", "yellow"
        else:
            status = "RUNNING", "green"
        where = ", ".join(filter(None, [self._study.subject, BACKENDS.get(picture.backend)]))
        yield Line(
            Need.SETTING,
            Text.assemble((f"{status[0]:^{LABEL - 1}}", f"bold reverse {status[1]}"), " ", plain(where, "bold")),
        )
        facts = [
            f"{picture.delivered} of {picture.budget}",
            picture.time_left(moment.since_s),
            f"{picture.refused} refused" if picture.refused else "",
        ]
        yield self._gauge("Trials", picture.delivered / max(picture.budget, 1), ", ".join(filter(None, facts)))
        limit_pc = self._study.limits and self._study.limits.total_charge_pc
        if limit_pc:
            yield self._gauge(
                "Charge", picture.charge_pc / limit_pc, f"{charge(picture.charge_pc)} of {charge(limit_pc)}"
            )
        else:
            yield from self._row("Charge", Text(f"{charge(picture.charge_pc)} so far"), Need.TOTAL)

    def _gauge(self, label: str, share: float, words: str) -> Line:
        gauge = bar(share, self._width - LABEL - 54, "cyan", self._ascii)
        return Line(Need.TOTAL, Text.assemble((f"{label:{LABEL}}", "dim"), gauge, words))

    def _upcoming(self) -> Iterator[Line]:
        picture = self._picture
        if picture.upcoming is None:
            yield from self._row("Next", Text("being chosen", "dim"), Need.SETTING)
            return
        setting = plain(brief(self._study.space, picture.upcoming), "bold cyan")
        yield from self._row("Sent" if self._moment.fired else "Next", setting, Need.SETTING, Need.SETTING)
        for at, witness in enumerate(picture.witnesses):
            words = witness.words
            if witness.source is not None:
                words = words.replace(
                    self._study.space.describe(witness.source), brief(self._study.space, witness.source)
                )
            lines = list(self._row("" if at else "Why safe", plain(f"{witness.constraint}: {words}"), Need.REASON))
            yield from lines + [SPACE] * (2 - len(lines))

    def _readings(self) -> Iterator[Line]:
        row, study = self._picture.latest, self._study
        if row is None:
            yield from self._row("Latest", Text("no readings yet", "dim"), Need.DETAIL)
            return
        title = plain(f"trial {row.number}, {brief(study.space, row.index)}")
        if row.status != "valid":
            title = plain(f"trial {row.number} is {row.status}: {row.why}", "yellow")
        yield from self._row("Latest", title, Need.REASON)
        limited = {constraint.signal for constraint in study.constraints}
        others = [signal for signal in study.signals if signal not in limited]
        width = min(max(map(len, study.signals)), 20)

        def reading(signal: str) -> Text:
            name, value = plain(signal), row.readings.get(signal)
            name.truncate(width, pad=True)
            return Text.assemble(
                " " * (LABEL if self._width >= 50 else 0),
                name,
                (f" {'none' if value is None else f'{value:.3g}':>9}  ", "bold"),
            )

        for constraint in study.constraints:
            cells = self._width - LABEL - width - 40
            yield Line(
                Need.LIMIT,
                reading(constraint.signal) + self._against(constraint, row.readings.get(constraint.signal), cells),
            )
        for signal in others:
            yield Line(Need.DETAIL, reading(signal))

    def _against(self, constraint: Constraint, value: float | None, cells: int) -> Text:
        """The bar fills towards the limit, from whichever side is safe."""
        limit = f"{'at most' if constraint.sign > 0 else 'at least'} {constraint.limit:g}"
        if value is None:
            return Text(limit)
        share = 1 + constraint.excess(value) / (abs(constraint.limit) or abs(constraint.stop_at) or 1)
        colour = "red" if share > 1 else "yellow" if share > 0.75 else "green"
        return Text.assemble(bar(share, cells, colour, self._ascii), limit, (" EXCEEDED" * (share > 1), "bold red"))

    def _best(self) -> Iterator[Line]:
        if self._picture.best is None:
            yield from self._row("Best", Text("none yet", "dim"), Need.DETAIL)
            return
        index, mean, lower = self._picture.best
        yield from self._row("Best", plain(brief(self._study.space, index), "bold"), Need.TOTAL)
        estimate = f"{self._study.objective.name} about {mean:.2g}, with a lower bound of {lower:.2g}"
        yield from self._row("", plain(estimate), Need.DETAIL)

    def _ceilings(self, others: list[Line]) -> list[Line]:
        """They take the room that the other lines leave, and more from the details if not all would show."""
        indent = LABEL - 2 if self._width >= 70 else 0
        grid = CeilingGrid(self._picture, self._width - indent, self._ascii)
        room = self._height - 1 - sum(line.need < Need.GRID for line in others)
        rows = max(self._height - 1 - len(others), min(grid.fewest_rows, GRID_ROWS, room))
        if rows < 1:
            return []
        title = Text(f"{'Ceilings':{LABEL}}top amplitudes of the {self._picture.certified:,} certified settings", "dim")
        return [Line(Need.GRID, text) for text in (title, *(Text(" " * indent) + line for line in grid.lines(rows)))]

    def _news(self) -> Iterator[Line]:
        for at, text in enumerate(self._moment.news, 1 - len(self._moment.news)):
            need = Need.DETAIL if at else Need.LIMIT
            yield from self._row("Note", plain(text, "dim" if at else "yellow"), need)

    def _question(self) -> Iterator[Line]:
        if question := self._moment.question:
            text = plain(question.text, "bold yellow")
            if not question.yes_or_no:
                text = Text.assemble(text, " ", plain(question.typed, "bold"), ("_", "blink"))
            yield from (Line(Need.QUESTION, line) for line in text.wrap(self._console, self._width))

    def _keys(self) -> Line:
        question = self._moment.question
        if question is None:
            keys = {"q": "stop", "space": "resume" if self._moment.paused else "pause"}
        elif question.yes_or_no:
            keys = {"q": "stop", "y": "approve", "n": "veto"}
        else:
            keys = {"Esc": "stop", "Enter": "answer"}
        return Line(
            Need.KEYS,
            Text("  ").join(Text.assemble((f" {key} ", "reverse"), f" {does}") for key, does in keys.items()),
        )
