"""A subject that answers from a table of recorded trials."""

import itertools
import math
from collections.abc import Mapping
from os import PathLike

import numpy as np

from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.space import Axis, Floats, Mask, Value
from safeopt_hil.domain.study import Study
from safeopt_hil.study.axes import STIMULATION_AXES
from safeopt_hil.study.problems import listed
from safeopt_hil.study.tables import Table, read_trials
from safeopt_simulators.recorded_curve import RecordedCurve
from safeopt_simulators.roles import rating_scales
from safeopt_simulators.subject import Subject, wanted_signals

GRID_TOLERANCE = 0.01
"""A device's grid may move a value by this share, and it still counts as the recorded one."""


class Recording(Subject):
    """Each of the study's signals is a column of the table at `path`, and answers in that column's units.

    Args:
        drift: The share by which thresholds fall in an hour.
        columns: How to use some of the table's columns, as for `fit_pilot`.
    """

    def __init__(
        self,
        study: Study,
        path: str | PathLike[str],
        seed: int = 0,
        *,
        drift: float = 0.0,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        space = study.space
        if "amplitude" not in space.names:
            raise InputError("A recording answers to an amplitude, and this study has none.")
        if not -math.inf < drift < 1:
            raise InputError("A recording needs drift < 1.")
        names = {axis.name: [str(value) for value in axis.values] for axis in space.axes if axis.name == "electrode"}
        table = read_trials(path, columns, wanted_signals(study), names | {"subject": [study.subject]})
        headers = {signal: table.header(signal) for signal in wanted_signals(study)}
        for signal, header in headers.items():
            table = table.in_unit(header, study.unit(signal))
        super().__init__(study, tuple(headers), seed)
        self._space = space
        self._fall_per_s = -math.log1p(-drift) / 3600
        self._axes = [axis for axis in space.axes if axis.name != "amplitude"]
        ratings, own = rating_scales(study), _subject_rows(table, study)
        matches = [_matching_rows(table, axis, own) for axis in self._axes]
        self._amplitude_axis = space.names.index("amplitude")
        allowed = np.moveaxis(space.allowed.reshape(space.shape), self._amplitude_axis, -1)
        self._curves: dict[tuple[int, ...], dict[str, RecordedCurve]] = {}
        for key in itertools.product(*(range(len(axis)) for axis in self._axes)):
            rows = np.logical_and.reduce([own, *(match[at] for match, at in zip(matches, key, strict=True))])
            wanted = space.axes[self._amplitude_axis].numbers[allowed[key]]
            self._curves[key] = {
                signal: _curve(table, header, rows, wanted, ratings.get(signal), self._where(key))
                for signal, header in headers.items()
            }
        self._quietest = {
            signal: min((curves[signal] for curves in self._curves.values()), key=lambda curve: curve.fit[0])
            for signal in headers
        }
        self.mapping = [f"Replaying {int(own.sum())} trials of {table.name}."]
        for signal, header in headers.items():
            means = np.concatenate([curves[signal].fit for curves in self._curves.values()])
            low, high = (level(each, table.units[header]) for each in (means.min(), means.max()))
            self.mapping.append(f"{signal}: column {header}, with means from {low} to {high}.")
        self.mapping.append(f"Columns: {' '.join(table.describe(headers.values()))}")

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        amplitudes = self._space.axes[self._amplitude_axis].numbers * math.exp(self._fall_per_s * time_s)
        truth = {}
        for signal in next(iter(self._curves.values())):
            means = np.array([curves[signal].means(amplitudes) for curves in self._curves.values()])
            truth[signal] = np.moveaxis(means.reshape(*map(len, self._axes), -1), -1, self._amplitude_axis).flatten()
        return truth

    def _responses(self, setting: Mapping[str, Value] | None, time_s: float) -> dict[str, float]:
        pick, rng = self._random.random(), self._random
        if setting is None:
            return {signal: curve.reading(0.0, pick, rng) for signal, curve in self._quietest.items()}
        curves = self._curves[tuple(_nearest(axis, setting.get(axis.name)) for axis in self._axes)]
        amplitude = float(setting["amplitude"])
        drifted = amplitude * math.exp(self._fall_per_s * time_s)  # lower thresholds act as a higher amplitude does
        return {
            signal: curve.reading(drifted, pick, rng) if _covers(curve, amplitude) else math.nan
            for signal, curve in curves.items()
        }

    def _where(self, key: tuple[int, ...]) -> str:
        named = [f"{a.name} {a.label(a.values[at])}" for a, at in zip(self._axes, key, strict=True) if len(a) > 1]
        return f" at {', '.join(named)}" if named else ""


def _covers(curve: RecordedCurve, amplitude: float) -> bool:
    return bool(curve.amplitudes[0] * (1 - GRID_TOLERANCE) <= amplitude <= curve.amplitudes[-1] * (1 + GRID_TOLERANCE))


def _nearest(axis: Axis, value: Value | None) -> int:
    if len(axis) == 1:
        return 0
    if axis.ordered and value is not None:
        return int(np.abs(axis.numbers - float(value)).argmin())
    return axis.position(value)


def _subject_rows(table: Table, study: Study) -> Mask:
    """The study's subject's rows. Whatever varies among them must be an axis of the study."""
    subjects = np.array(table.labels.get("subject", [""] * len(table)))
    own: Mask = np.char.lower(subjects) == (study.subject if len(set(subjects)) > 1 else subjects[0]).lower()
    if not own.any():
        raise InputError(f"{table.name} holds several subjects. Set the study's subject to one of: {_list(subjects)}.")
    for name, column in (*table.labels.items(), *table.numbers.items()):
        if name not in study.space.names and len(found := np.unique(np.array(column)[own])) > 1 and name != "subject":
            remedy = f"Add {name} to the study's space" if name in STIMULATION_AXES else "Keep the rows of one of them"
            raise InputError(f"{table.name} varies {name} ({_list(found)}). {remedy}.")
    return own


def _matching_rows(table: Table, axis: Axis, own: Mask) -> list[Mask]:
    """For each value of an axis, the rows that were recorded with it."""
    column = table.numbers.get(axis.name, table.labels.get(axis.name))
    if column is None:
        if len(axis) > 1:
            raise InputError(f"The study varies {axis.name}, and {table.name} has no such column. Give it one value.")
        return [own]
    recorded = np.array(column)
    if axis.name in table.numbers:
        matches = [own & np.isclose(recorded, value, rtol=GRID_TOLERANCE) for value in axis.numbers]
    else:
        matches = [own & (np.char.lower(recorded) == str(value).lower()) for value in axis.values]
    for value, rows in zip(axis.values, matches, strict=True):
        if not rows.any():
            raise InputError(
                f"{table.name} has no trial with {axis.name} {axis.label(value)}. "
                f"Use in the study what it has: {_list(recorded[own])} {axis.unit}".rstrip()
                + "."
            )
    return matches


def _curve(
    table: Table, header: str, rows: Mask, wanted: Floats, rating: tuple[float, float] | None, where: str
) -> RecordedCurve:
    rows = rows & np.isfinite(table.signals[header])
    amplitudes = table.numbers["amplitude"][rows]
    if len(np.unique(amplitudes)) < 3:
        raise InputError(f"{table.name} has {header} at fewer than 3 amplitudes{where}. Leave that out of the study.")
    curve = RecordedCurve(amplitudes, table.signals[header][rows], rating)
    if len(wanted) and not (_covers(curve, wanted.min()) and _covers(curve, wanted.max())):
        raise InputError(
            f"{table.name} has {header}{where} from {amplitudes.min():g} to {amplitudes.max():g} uA, and the study "
            f"goes from {wanted.min():g} to {wanted.max():g} uA. Keep the study's amplitudes within the recording's."
        )
    return curve


def _list(values: np.ndarray) -> str:
    return listed([f"{value:g}" if isinstance(value, float) else value for value in np.unique(values).tolist()])
