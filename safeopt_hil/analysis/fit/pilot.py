"""Fits every signal in a set of pilot tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from safeopt_hil.analysis.fit.curves import Curve, curves_of
from safeopt_hil.analysis.fit.estimate import SignalFit, fit_signal
from safeopt_hil.analysis.fit.wording import as_yaml
from safeopt_hil.domain.errors import InputError
from safeopt_hil.runs.folder import JOURNAL, stored_study
from safeopt_hil.study import size
from safeopt_hil.study.problems import folded
from safeopt_hil.study.tables import Table, read_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 2000


@dataclass(frozen=True)
class PilotFit:
    """`silent` names the signals that showed no clear response, and so have no estimate."""

    signals: dict[str, SignalFit]
    silent: dict[str, tuple[Curve, ...]]
    trials: int

    def yaml(self) -> str:
        """The `constraints` and `model` sections of a study, with the notes as comments."""
        return as_yaml(self.signals, self.silent, self.trials)

    def figure(self) -> "Figure":
        from safeopt_hil.analysis.fit.plot import draw

        return draw(self.signals, self.silent)


def _curves_by_signal(tables: list[Table], wanted: Sequence[str]) -> dict[str, list[Curve]]:
    """Each signal's curves from every table that has it."""
    spellings: dict[str, str] = {}
    for header in wanted or [header for table in tables for header in table.signals]:
        spellings.setdefault(folded(header), header)
    if len(spellings) > size.CONSTRAINTS:
        raise InputError(
            f"There are {len(spellings)} signals, and the limit is {size.CONSTRAINTS}. Pick with --signal."
        )
    gathered = {}
    for signal in spellings.values():
        curves, refusals = [], []
        for table in tables:
            try:
                curves += curves_of(table, table.header(signal))
            except InputError as error:
                refusals.append(error)
        if not curves:
            raise refusals[0]
        if len(curves) > MOST_CURVES:
            raise InputError(
                f"{signal} has {len(curves):,} curves, and the limit is {MOST_CURVES:,}. Give fewer tables."
            )
        gathered[signal] = curves
    return gathered


def _limits_of_runs(tables: list[Table]) -> dict[str, float]:
    """The highest upper limit of each signal, by its folded name, among the pilots that are runs."""
    runs = [folder for table in tables if ((folder := Path(table.name).parent) / JOURNAL).is_file()]
    upper = [each for folder in runs for each in stored_study(folder).constraints if each.sign > 0]
    return {folded(each.signal): each.limit for each in sorted(upper, key=lambda each: each.limit)}


def fit_pilot(pilots: str | PathLike[str] | Iterable[str | PathLike[str]], signals: Sequence[str] = ()) -> PilotFit:
    """Fit every signal, or those named, in one or more tables or run folders. Raises InputError."""
    paths = [pilots] if isinstance(pilots, str | PathLike) else pilots
    tables = [read_trials(path) for path in dict.fromkeys(paths)]
    if not tables:
        raise InputError("Give at least one table or run folder to fit.")
    gathered = _curves_by_signal(tables, [signals] if isinstance(signals, str) else signals)
    limits = _limits_of_runs(tables)
    fits = {name: fit for name, curves in gathered.items() if (fit := fit_signal(curves, limits.get(folded(name))))}
    # If one muscle's responses sometimes fail, the same subject's other muscles may too, so no shape is assumed.
    if any(fit.scatter.heavy_tails for fit in fits.values()):
        fits = {signal: replace(fit, noise=replace(fit.noise, shape="any")) for signal, fit in fits.items()}
    silent = {signal: tuple(curves) for signal, curves in gathered.items() if signal not in fits}
    return PilotFit(fits, silent, sum(map(len, tables)))
