"""What a rehearsal and the paper's experiments share: averages with error bars, tables, and the output folder."""

import csv
import itertools
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Floats
from safeopt_hil.runs.paths import Place, free_name, is_taken

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Average(NamedTuple):
    """A mean over runs, and its standard error, which is NaN for a single run."""

    mean: Floats
    error: Floats

    @classmethod
    def of(cls, rows: Sequence[Any] | Floats) -> "Average":
        runs = np.array(rows, dtype=float)
        mean = runs.mean(axis=0)
        return cls(mean, runs.std(axis=0, ddof=1) / len(runs) ** 0.5 if len(runs) > 1 else np.nan * mean)

    def text(self, at: Any = (), digits: int = 2) -> str:
        mean, error = self.mean[at], self.error[at]
        return f"{mean:.{digits}f}" + ("" if np.isnan(error) else f" ± {error:.{digits}f}")

    def draw(self, axes: "Axes", colour: str, label: str, **line: Any) -> None:
        """Against trials from 1, in a band of one standard error."""
        trials = np.arange(1, len(self.mean) + 1)
        axes.fill_between(trials, self.mean - self.error, self.mean + self.error, color=colour, alpha=0.18, lw=0)
        axes.plot(trials, self.mean, color=colour, label=label, **line)
        axes.set_xlim(0, len(trials))


def lead(first: Sequence[float] | Floats, second: Sequence[float] | Floats) -> tuple[int, Average]:
    """A paired t-test at 5%: the sign of first − second if it is significant, else 0; and the mean difference."""
    from scipy.special import stdtrit

    difference = Average.of(np.subtract(first, second))
    clear = len(first) > 1 and abs(difference.mean) > stdtrit(len(first) - 1, 0.975) * difference.error
    return int(np.sign(difference.mean)) * bool(clear), difference


def table(rows: Sequence[Sequence[object]]) -> str:
    """Markdown that also reads well as plain text. The first row is the header."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def paragraph(text: str, first: str = "") -> str:
    return textwrap.fill(text, 110, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(paragraph(item, "- ") for item in items)


def unused_folder(given: Place | None, name: str) -> Path:
    """`given`, which must be new or empty; or else the first of name, name-2 and so on that is free."""
    folder = free_name(name) if given is None else Path(given)
    if is_taken(folder):
        raise InputError(f"{folder} already exists, and nothing is ever overwritten. Choose another --out.")
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot make {folder}: {nearest} is not a folder that can be written. Choose another --out.")
    return folder


def write(
    folder: Path, text: str, figures: Mapping[str, "Figure"], tables: Mapping[str, Iterable[Sequence[object]]]
) -> None:
    """summary.md, each figure as PNG and PDF, and each table as CSV."""
    from safeopt_hil.analysis.style import save

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "summary.md").open("x", encoding="utf-8") as file:
        file.write(text + "\n")
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("x", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    for (name, figure), kind in itertools.product(figures.items(), ("png", "pdf")):
        save(figure, folder / f"{name}.{kind}")
