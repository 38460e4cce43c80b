"""The amplitudes of an earlier run from which `carry_over` takes today's seeds: docs/running.md."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import NamedTuple

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Train
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.records import Values
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.history import Row

REPETITION = ("pulses", "frequency")
"""The axes that make another train of the same pulse."""
NEAR_REST, IN_A_TRAIN = 0.1, 0.8
"""Responses add up in a train, so only an amplitude that evoked next to nothing speaks for another one: at most this
share of the way from rest to each limit. It counts for this share: people's thresholds were 13% lower in trains."""
Levels = Mapping[float, Sequence[Row]]
"""The trials that differ in amplitude alone, by their amplitude."""


class Ceilings(NamedTuple):
    """Today's settings, each with the amplitude that was reached. `left` counts the earlier lines that give none."""

    same_train: list[Values]
    other_train: list[Values]
    left: int


def ceilings_for(study: Study, earlier: Study, rows: Sequence[Row], rests: Mapping[str, float]) -> Ceilings:
    """`rows` are the earlier run's valid trials and `rests` its resting levels, both in today's units."""
    lines: dict[tuple[object, ...], dict[float, list[Row]]] = {}
    for row in rows:
        if row.train is not None:
            line = tuple(value for name, value in row.intent.setting.items() if name != "amplitude")
            lines.setdefault(line, {}).setdefault(row.train.amplitude_ua, []).append(row)
    same: dict[int, float] = {}
    other: dict[int, float] = {}
    left = 0
    for levels in lines.values():
        row = next(iter(levels.values()))[0]
        feet = dict(_same_pulse(study, earlier, row))
        left += not feet
        if alike := [foot for foot, is_same_train in feet.items() if is_same_train]:
            same |= dict.fromkeys(alike, _highest(study, levels, rests, 1.0))
        elif feet:
            quiet = IN_A_TRAIN * _highest(study, levels, rests, NEAR_REST)
            other |= {foot: min(quiet, other.get(foot, quiet)) for foot in feet}

    def settings(found: Mapping[int, float]) -> list[Values]:
        return [{**study.space.setting(foot), "amplitude": highest} for foot, highest in found.items() if highest]

    return Ceilings(settings(same), settings({foot: other[foot] for foot in other if foot not in same}), left)


def _highest(study: Study, levels: Levels, rests: Mapping[str, float], share: float) -> float:
    """The highest amplitude with every constraint's reading, below any that used more than this share of its room."""
    highest, resting = 0.0, dict(rests)
    for amplitude in sorted(levels):
        is_complete = True
        for each in study.constraints:
            if not (values := [row.readings[each.signal] for row in levels[amplitude] if each.signal in row.readings]):
                is_complete = False
                continue
            rest = resting.setdefault(each.signal, 0.0 if each.sign > 0 else fmean(values))
            if each.excess(fmean(values)) > (1 - share) * min(each.excess(rest), 0.0):
                return highest
        highest = amplitude if is_complete else highest
    return highest


def _same_pulse(study: Study, earlier: Study, row: Row) -> Iterator[tuple[int, bool]]:
    """The foot of each of today's lines with that trial's pulse and contacts, and whether its train is the same too.

    The trains are compared, and not the settings: the same names may now mean a stronger stimulus.
    """
    assert row.train is not None
    space, was = study.space, row.train
    pulse = {name: value for name, value in row.intent.setting.items() if name not in REPETITION}
    repeated = [axis for axis in space.axes if axis.name in REPETITION]
    for values in product(*(axis.values for axis in repeated)):
        with suppress(SettingError, TrainError):
            train = {axis.name: value for axis, value in zip(repeated, values, strict=True)}
            foot = space.index(pulse | train | {"amplitude": space.axis("amplitude").values[0]})
            now = train_for(study, foot)
            if _pulse(study, foot, now) == _pulse(earlier, row.index, was):
                yield foot, now.pulses == was.pulses and (now.pulses == 1 or now.period_us == was.period_us)


def _pulse(study: Study, index: int, train: Train) -> tuple[object, ...]:
    """One pulse's shape, without its amplitude and its wiring; the train's ramp; and where it goes."""
    electrode, array = study.space.electrode_of(index), study.space.array
    shape = replace(train, channel=0, contacts=(), amplitude_ua=0, pulses=1, ramp=0, period_us=train.pulse_us + 1)
    return shape, train.ramp, set(array.configurations[electrode]) if array else electrode
