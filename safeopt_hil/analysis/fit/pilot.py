"""Fits every signal in a set of pilot tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from safeopt_devices.signal_units import factor, is_known, parse_level
from safeopt_devices.units import parse_number, typed_unit
from safeopt_hil.analysis.fit.curves import Curve, curves_of
from safeopt_hil.analysis.fit.estimate import Limit, SignalFit, fit_signal
from safeopt_hil.analysis.fit.study_yaml import as_yaml
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.folder import JOURNAL, stored_study
from safeopt_hil.study import size
from safeopt_hil.study.problems import folded, hint
from safeopt_hil.study.tables import Table, read_trials
from safeopt_hil.study.tables.headers import headers_for, split_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 2000
Limits = float | str | Mapping[str, float | str]


@dataclass(frozen=True)
class PilotFit:
    """The fit of each signal.

    Attributes:
        silent: The signals that showed no clear response, and so have no estimate.
        units: The unit of each signal whose tables give one.
        columns: For each table, sentences that say how its columns were used.
    """

    signals: dict[str, SignalFit]
    silent: dict[str, tuple[Curve, ...]]
    trials: int
    columns: dict[str, list[str]]
    units: dict[str, str]

    def yaml(self) -> str:
        """The `signals`, `constraints` and `model` sections of a study, with the notes as comments."""
        return as_yaml(self.signals, self.silent, self.trials, self.columns, self.units)

    def figure(self) -> "Figure":
        from safeopt_hil.analysis.fit.plot import draw

        return draw(self.signals, self.silent, self.units)


def _in_one_unit(tables: list[Table], signal: str) -> tuple[str, list[Table]]:
    headers = {table: found[0] for table in tables if len(found := headers_for(signal, table.signals)) == 1}
    units = [table.units[header] for table, header in headers.items()]
    if any(units) and not all(units):
        raise InputError(
            f"{list(headers)[units.index('')].name} does not say in which unit it has {signal}, and another table has "
            f"it in {max(units)}. Put the unit in its header, as in {signal} ({max(units)}), or fit them apart."
        )
    unit = next(iter(units), "")
    return unit, [table.in_unit(headers[table], unit) if table in headers else table for table in tables]


def _curves_by_signal(tables: list[Table], wanted: Sequence[str]) -> tuple[dict[str, list[Curve]], dict[str, str]]:
    """Each signal's curves from every table that has it, and their unit: that of the first such table."""
    spellings: dict[str, str] = {}
    for header in wanted or [header for table in tables for header in table.signals]:
        spellings.setdefault(folded(name := split_unit(header)[0]), name)
    if len(spellings) > size.CONSTRAINTS:
        raise InputError(
            f"There are {len(spellings)} signals, and the limit is {size.CONSTRAINTS}. Pick with --signal."
        )
    gathered, units = {}, dict[str, str]()
    for signal in spellings.values():
        curves, refusals = [], []
        unit, alike = _in_one_unit(tables, signal)
        units |= {signal: unit} if unit else {}
        for table in alike:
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
    return gathered, units


def _study_of(pilot: Path) -> Study | None:
    """The study of a run folder, or of the run that a table lies in."""
    folder = pilot if pilot.is_dir() else pilot.parent
    return stored_study(folder) if (folder / JOURNAL).is_file() else None


def _limits(signals: list[str], given: Limits, runs: list[Study], units: Mapping[str, str]) -> dict[str, Limit]:
    """The user's limit for a signal, or else the highest that it had in a run."""
    upper = sorted(
        (each.limit * (factor(each.unit, units.get(signal, "")) or 1.0), signal)
        for each in (each for study in runs for each in study.constraints if each.sign > 0)
        for signal in headers_for(each.signal, signals)
    )
    limits = {signal: Limit(limit, "as in the run") for limit, signal in upper}
    for name, typed in (given if isinstance(given, Mapping) else dict.fromkeys(signals, given)).items():
        if len(found := headers_for(split_unit(name)[0], signals)) != 1:
            raise InputError(f"There is no one signal {name} to limit. {hint(name, found or signals)}")
        limits[found[0]] = Limit(_limit(name, typed, units.get(found[0], "")), "as given")
    return limits


def _limit(signal: str, typed: float | str, unit: str) -> float:
    if not unit and is_known(typed_unit(typed)):
        raise InputError(
            f"The limit of {signal} is {typed}, but its table gives no unit. Put one in the header, as in {signal} "
            "(mV), or give the limit as a plain number."
        )
    wanted = f"The limit of {signal} must be a number above zero, in the table's units"
    try:
        limit = parse_level(typed, unit) if unit else parse_number(typed)
    except ValueError as error:
        raise InputError(f"{wanted}: {error}.") from None
    if limit <= 0:
        raise InputError(f"{wanted}; got {typed}.")
    return limit


def _require_columns(tables: list[Table], names: Iterable[str]) -> None:
    headers = list(dict.fromkeys(header for table in tables for header in table.uses))
    for name in names:
        if not any(headers_for(name, table.uses) for table in tables):
            raise InputError(f"There is no column {name}. {hint(name, headers)}")


def fit_pilot(
    pilots: str | PathLike[str] | Iterable[str | PathLike[str]],
    signals: Sequence[str] = (),
    *,
    limits: Limits | None = None,
    columns: Mapping[str, str] | None = None,
) -> PilotFit:
    """Fit every signal, or those named, in one or more tables or run folders. Raises InputError.

    Args:
        limits: Each signal's upper limit, or one for all: a number in the table's unit, or text such as "600 uV". The
            slope holds below it. Left out, it is the run's own, or else 30% of the way from rest to the largest
            response.
        columns: How to use some columns, by header: {"Lead": "electrode", "Level": "amplitude_mA", "Room": "ignore"}.
    """
    paths = dict.fromkeys(map(Path, [pilots] if isinstance(pilots, str | PathLike) else pilots))
    if not paths:
        raise InputError("Give at least one table or run folder to fit.")
    wanted = [signals] if isinstance(signals, str) else signals
    runs = [study for path in paths if (study := _study_of(path))]
    known = [*wanted, *(limits if isinstance(limits, Mapping) else ()), *(name for run in runs for name in run.signals)]
    tables = [read_trials(path, columns, known) for path in paths]
    _require_columns(tables, columns or ())
    checks = {name for run in runs for name in run.needed(False) if name not in (*run.signals, *wanted)}
    every, units = _curves_by_signal(tables, wanted)
    gathered = {name: curves for name, curves in every.items() if name not in checks}
    limit_of = _limits(list(gathered), {} if limits is None else limits, runs, units)
    fits = {name: fit for name, curves in gathered.items() if (fit := fit_signal(name, curves, limit_of.get(name)))}
    # If one muscle's responses sometimes fail, the same subject's other muscles may too, so no shape is assumed.
    if any(fit.scatter.heavy_tails for fit in fits.values()):
        fits = {signal: replace(fit, noise=replace(fit.noise, shape="any")) for signal, fit in fits.items()}
    silent = {signal: tuple(curves) for signal, curves in gathered.items() if signal not in fits}
    uses = {
        table.name: table.describe([header for name in gathered for header in headers_for(name, table.signals)])
        for table in tables
    }
    return PilotFit(
        fits, silent, sum(map(len, tables)), uses, {name: units[name] for name in gathered if name in units}
    )
