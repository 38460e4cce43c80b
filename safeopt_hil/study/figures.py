"""The units that a study gives its signals, and the figures that are typed in them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from safeopt_devices.signal_units import is_known, parse_level, unit_named
from safeopt_devices.units import parse_number, typed_unit
from safeopt_hil.domain.objective import DOSE_UNITS
from safeopt_hil.domain.study import Study
from safeopt_hil.study.problems import Keys, at, spelled
from safeopt_hil.study.schema import Level, Part, StudyFile

Units = Mapping[str, str]
P = TypeVar("P", bound=Part)


def build_units(file: StudyFile) -> dict[str, str]:
    units = {}
    for signal, part in file.signals.items():
        with at("signals", signal, "unit"):
            units[signal] = unit_named(part.unit)
    return units


def unit_for(signal: str, units: Units) -> str:
    """Empty if the signal has none. Under `signals`, its name may be in another letter case."""
    return units.get(spelled(signal, units) or "", "")


def parse_figure(typed: Any, signal: str, units: Units) -> float:
    """A level of this signal, such as `600 uV` or `0.6`, in the signal's unit. Raises ValueError.

    A figure's own unit never stands in for the signal's: `600 uV` does not say that the sensor reads in uV.
    """
    if unit := unit_for(signal, units):
        return parse_level(typed, unit)
    if is_known(given := typed_unit(typed)):
        raise ValueError(
            f"{typed} has a unit, but the study does not say in which unit {signal} is read. "
            f"Add signals: {{{signal}: {{unit: {unit_named(given)}}}}}, with the unit that its sensor gives"
        )
    return parse_number(typed)


def shared_unit(signals: Iterable[str], units: Units) -> str:
    """The unit of a weighted sum of these signals. Empty unless they all have the same one."""
    each = {unit_for(signal, units) for signal in signals}
    return each.pop() if len(each) == 1 else ""


def with_figures(part: P, signal: str, units: Units, keys: Keys) -> P:
    """This section, and those inside it, with each `Figure` as a number in the unit of its signal. Raises Problem."""
    signal = getattr(part, "signal", signal)
    numbers: dict[str, Any] = {}
    for key, field in type(part).model_fields.items():
        typed, kind = getattr(part, key), next((each for each in field.metadata if isinstance(each, Level)), None)
        if isinstance(typed, Part):
            numbers[key] = with_figures(typed, signal, units, (*keys, key))
        elif kind and typed is not None:
            with at(*keys, key):
                numbers[key] = kind.checked(parse_figure(typed, signal, units))
    return part.model_copy(update=numbers)


def in_signal_units(file: StudyFile, units: Units) -> StudyFile:
    """The study with every figure of a signal as a plain number."""
    goal = file.objective
    terms = [name for name in (goal.maximize, goal.minimize, goal.selectivity, *(goal.weights or ())) if name]
    if goal.provided and spelled(goal.minimize or "", DOSE_UNITS):
        terms = [name for name, each in goal.provided.items() if each.at_least is not None][:1]
    terms = terms or list(goal.thresholds or ())[:1]
    lead = terms[0] if len(terms) == 1 else "objective"
    units = {"objective": shared_unit(terms, units), **units}
    sections: dict[str, Any] = {
        key: {name: with_figures(part, name, units, (key, name)) for name, part in getattr(file, key).items()}
        for key in ("constraints", "model")
    }
    for key in ("objective", "contact", "reference"):
        if (part := getattr(file, key)) is not None:
            sections[key] = with_figures(part, lead, units, (key,))
    return file.model_copy(update=sections)


def with_units(study: Study, typed: Units) -> Study:
    """With its units, under its own spelling of each signal. A sensor that knows its unit converts to them."""
    used = {*study.needed(in_reference=True), *(name for each in study.sensors for name in each.signal_names() or ())}
    units, sensors = {spelled(name, used) or name: unit for name, unit in typed.items()}, []
    for k, sensor in enumerate(study.sensors):
        with at("sensor", k):
            sensors.append(sensor.with_units(units))
    return replace(study, units=units, sensors=tuple(sensors))
