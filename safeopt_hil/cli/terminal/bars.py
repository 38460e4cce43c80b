"""Bars, and the grid of the electrodes' ceilings."""

import numpy as np
from rich.text import Text

from safeopt_hil.cli.terminal.picture import Picture
from safeopt_hil.domain.formatting import for_terminal

GAP = 2
SHORTEST_BAR = 6
LONGEST_BAR = 24


def literal(text: str, style: str = "") -> Text:
    """One line in which neither markup nor a control character means anything."""
    return Text(for_terminal(text).replace("\n", " "), style)


def bar(share: float, cells: int, colour: str, ascii_only: bool) -> Text:
    """A bar and the gap after it, or nothing if it would be too short to read."""
    if (cells := min(cells, LONGEST_BAR)) < SHORTEST_BAR:
        return Text()
    full = round(min(max(share, 0), 1) * cells)
    solid, hollow = "#." if ascii_only else "━┈"
    return Text.assemble((solid * full, colour), (hollow * (cells - full), "dim"), "  ")


class CeilingGrid:
    """A cell for each electrode, in as few columns as fit the rows."""

    def __init__(self, picture: Picture, width: int, ascii_only: bool) -> None:
        self._picture, self._width, self._ascii = picture, width, ascii_only
        self._names = picture.study.space.electrodes
        self._amplitudes = picture.study.space.axis("amplitude")
        self._upcoming = self._electrode(picture.upcoming)
        self._name_width = min(max(len(name) for name in self._names), 16)
        self._value_width = max(len(self._amplitudes.label(self._amplitudes.values[-1])), len("none"))
        self._bare_width = 2 + self._name_width + 2 + self._value_width
        self._most_columns = max((width + GAP) // (self._bare_width + GAP), 1)
        self.fewest_rows = -(-len(self._names) // self._most_columns)
        """The fewest rows in which every electrode fits."""

    def lines(self, rows: int) -> list[Text]:
        """If not all fit, these show the next electrode, the best one and the highest of the others."""
        count = len(self._names)
        columns = min(-(-count // rows), self._most_columns)
        bar_cells = (self._width + GAP) // columns - GAP - self._bare_width - 2
        if rows >= self.fewest_rows:
            cells = [self._cell(at, bar_cells) for at in range(count)]
        else:
            rank, best = self._picture.ceilings.copy(), self._picture.verdict.best
            for bonus, at in enumerate((self._electrode(best), self._upcoming)):
                if at is not None:
                    rank[at] = len(self._amplitudes) + bonus
            shown = sorted(np.argsort(-rank, kind="stable")[: rows * columns - 1].tolist())
            cells = [*(self._cell(at, bar_cells) for at in shown), Text(f"  {count - len(shown):,} more", "dim")]
        used = -(-len(cells) // columns)
        return [Text(" " * GAP).join(cells[row::used]) for row in range(used)]

    def _cell(self, at: int, bar_cells: int) -> Text:
        amplitudes, position, is_next = self._amplitudes, int(self._picture.ceilings[at]), at == self._upcoming
        name = literal(self._names[at], "bold cyan" if is_next else "")
        name.truncate(self._name_width, overflow="crop" if self._ascii else "ellipsis", pad=True)
        value = "none" if position < 0 else amplitudes.label(amplitudes.values[position])
        share = 0 if position < 0 else amplitudes.numbers[position] / max(amplitudes.numbers[-1], 1)
        gauge = bar(share, bar_cells, "cyan" if is_next else "blue", self._ascii)
        mark = "* " if self._names[at] in self._picture.lowered else "  "
        return Text.assemble(
            ("> " if is_next else "  ", "bold cyan"), name, (mark, "yellow"), gauge, value.rjust(self._value_width)
        )

    def _electrode(self, index: int | None) -> int | None:
        space = self._picture.study.space
        if index is None or "electrode" not in space.names:
            return None
        return space.positions(index)[space.names.index("electrode")]
