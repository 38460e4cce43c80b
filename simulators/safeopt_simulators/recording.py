"""A subject that answers from a table of recorded trials."""

import itertools
import math
import random
from collections.abc import Mapping
from os import PathLike

import numpy as np

from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.space import Axis, Floats, Mask, Value
from safeopt_hil.domain.study import Study
from safeopt_hil.study.problems import listed
from safeopt_hil.study.tables import Table, read_trials
from safeopt_simulators.roles import rating_scales
from safeopt_simulators.subject import Subject, wanted_signals

NOISE_NEIGHBOURS = 3
"""Noise is drawn from the trials within this many recorded amplitudes either side."""
DITHER = 0.02
"""Each drawn reading is moved by about this share, so that no two are equal, as no two real ones are."""
GRID_TOLERANCE = 0.01
"""A device's grid may move a value by this share, and it still counts as the recorded one."""


class Curve:
    """One signal against amplitude: a 3-point mean, then an isotonic fit, scaled from its floor (0) to its top (1).

    Repeats at one amplitude are averaged first. A curve that never doubles is divided by its floor instead, so that
    mere noise is not stretched into a response. Ratings keep their own scale.
    """

    def __init__(self, amplitudes: Floats, values: Floats, rating: tuple[float, float] | None) -> None:
        from scipy.optimize import isotonic_regression

        order = np.argsort(amplitudes, kind="stable")
        self.amplitudes, self._step, counts = np.unique(amplitudes[order], return_inverse=True, return_counts=True)
        values = values[order]
        window = np.ones(3)
        weights = np.convolve(counts, window)[1:-1]
        smooth = np.convolve(np.bincount(self._step, values), window)[1:-1] / weights
        self.fit: Floats = isotonic_regression(smooth, weights=counts).x
        self._floor = 0.0 if rating else float(self.fit[0])
        self._span = 1.0 if rating else float(max(self.fit[-1] - self.fit[0], abs(self.fit[0]))) or 1.0
        self._rating = rating
        self._by_ratio = bool((values > 0).all())
        self._errors = values / self.fit[self._step] if self._by_ratio else values - self.fit[self._step]
        self._starts = np.concatenate([[0], np.cumsum(counts)])

    def covers(self, amplitude: Floats | float) -> Mask:
        low, high = self.amplitudes[0] * (1 - GRID_TOLERANCE), self.amplitudes[-1] * (1 + GRID_TOLERANCE)
        return np.asarray((low <= amplitude) & (amplitude <= high))

    def means(self, amplitudes: Floats) -> Floats:
        """NaN outside the recorded range."""
        scaled = (np.interp(amplitudes, self.amplitudes, self.fit) - self._floor) / self._span
        return np.where(self.covers(amplitudes), scaled, np.nan)

    def reading(self, amplitude: float, pick: float, rng: random.Random) -> float:
        """`pick`, from 0 to 1, chooses the nearby trial. Their errors are centred, so the mean is the fit."""
        if not self.covers(amplitude):
            return math.nan
        level = float(np.interp(amplitude, self.amplitudes, self.fit))
        at = int(self.amplitudes.searchsorted(amplitude * (1 - GRID_TOLERANCE)))
        first, end = max(at - NOISE_NEIGHBOURS, 0), min(at + NOISE_NEIGHBOURS + 1, len(self.fit))
        errors = self._errors[self._starts[first] : self._starts[end]]
        error, usual = float(errors[int(pick * len(errors))]), float(errors.sum()) / len(errors)
        value = level * error / usual if self._by_ratio else level + error - usual
        if self._rating:
            return min(max(round(value, 1), self._rating[0]), self._rating[1])
        return (value - self._floor + DITHER * max(abs(value), 1e-6 * self._span) * rng.gauss()) / self._span


class Recording(Subject):
    """Each of the study's signals is a column of the table at `path`, with one `Curve` for each electrode and shape."""

    def __init__(self, study: Study, path: str | PathLike[str], seed: int = 0) -> None:
        table, space = read_trials(path), study.space
        if "amplitude" not in space.names:
            raise InputError("A recording answers to an amplitude, and this study has none.")
        headers = {signal: table.header(signal) for signal in wanted_signals(study)}
        super().__init__(study, tuple(headers), seed)
        self._space = space
        self._axes = [axis for axis in space.axes if axis.name != "amplitude"]
        ratings, own = rating_scales(study), _subject_rows(table, study)
        matches = [_matching_rows(table, axis, own) for axis in self._axes]
        self._amplitude_axis = space.names.index("amplitude")
        allowed = np.moveaxis(space.allowed.reshape(space.shape), self._amplitude_axis, -1)
        self._curves: dict[tuple[int, ...], dict[str, Curve]] = {}
        for key in itertools.product(*(range(len(axis)) for axis in self._axes)):
            rows = np.logical_and.reduce([own, *(match[at] for match, at in zip(matches, key, strict=True))])
            wanted = space.axes[self._amplitude_axis].numbers[allowed[key]]
            self._curves[key] = {
                signal: _curve(table, header, rows, wanted, ratings.get(signal), self._where(key))
                for signal, header in headers.items()
            }
        self.mapping = [f"Replaying {int(own.sum())} trials of {table.name}; each curve is scaled from 0 to 1."]
        self.mapping += [f"{signal}: column {header}." for signal, header in headers.items()]

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        amplitudes = self._space.axes[self._amplitude_axis].numbers
        truth = {}
        for signal in next(iter(self._curves.values())):
            means = np.array([curves[signal].means(amplitudes) for curves in self._curves.values()])
            truth[signal] = np.moveaxis(means.reshape(*map(len, self._axes), -1), -1, self._amplitude_axis).flatten()
        return truth

    def _responses(self, setting: Mapping[str, Value] | None, time_s: float) -> dict[str, float]:
        pick, rng = self._random.random(), self._random
        if setting is None:
            curves = next(iter(self._curves.values()))
            return {signal: curve.reading(curve.amplitudes[0], pick, rng) for signal, curve in curves.items()}
        curves = self._curves[tuple(_nearest(axis, setting.get(axis.name)) for axis in self._axes)]
        return {signal: curve.reading(float(setting["amplitude"]), pick, rng) for signal, curve in curves.items()}

    def _where(self, key: tuple[int, ...]) -> str:
        named = [f"{a.name} {a.label(a.values[at])}" for a, at in zip(self._axes, key, strict=True) if len(a) > 1]
        return f" at {', '.join(named)}" if named else ""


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
            raise InputError(f"{table.name} varies {name} ({_list(found)}). Add {name} to the study's space.")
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
) -> Curve:
    rows = rows & np.isfinite(table.signals[header])
    amplitudes = table.numbers["amplitude"][rows]
    if len(np.unique(amplitudes)) < 3:
        raise InputError(f"{table.name} has {header} at fewer than 3 amplitudes{where}. Leave that out of the study.")
    curve = Curve(amplitudes, table.signals[header][rows], rating)
    if not curve.covers(wanted).all():
        raise InputError(
            f"{table.name} has {header}{where} from {amplitudes.min():g} to {amplitudes.max():g} uA, and the study "
            f"goes from {wanted.min():g} to {wanted.max():g} uA. Keep the study's amplitudes within the recording's."
        )
    return curve


def _list(values: np.ndarray) -> str:
    return listed([f"{value:g}" if isinstance(value, float) else value for value in np.unique(values).tolist()])
