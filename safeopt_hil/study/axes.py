"""From the `space` section to axes, and from a typed value to its place on one."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.units import is_percentage, parse_number, parse_quantity, parse_share, unit_of
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.space import Axis, Floats
from safeopt_hil.study import grids, size
from safeopt_hil.study.array import build_array
from safeopt_hil.study.problems import Keys, Problem, at, choose, folded, hint, repeated, spelled
from safeopt_hil.study.schema import AxisPart, Seed, StudyFile, as_list

NUMERIC_AXES = {
    "amplitude": ("uA", "amplitude_ua"),
    "pulse_width": ("us", "width_us"),
    "frequency": ("Hz", "period_us"),
    "pulses": ("", "pulses"),
    "gap": ("us", "gap_us"),
}
"""The ordered axes of a study that drives a device: each one's unit, and its field of Capabilities."""
STIMULATION_AXES = ("electrode", *NUMERIC_AXES, "polarity")


def amount(value: object, unit: str) -> float:
    """A typed value in an axis's unit, which is "" for plain numbers."""
    return parse_quantity(value, unit) if unit else parse_number(value)


def position(axis: Axis, value: object) -> int:
    """Where a typed value lies on an axis. Raises ValueError with the nearest values."""
    if not axis.ordered:
        with suppress(SettingError):
            return axis.position(str(value))
        word = _polarity(value) if axis.name == "polarity" else value
        return axis.position(choose(word, [str(each) for each in axis.values], axis.name))
    number = amount(value, axis.unit)
    with suppress(SettingError):
        return axis.position(number)
    above = int(np.searchsorted(axis.numbers, number))
    nearest = " or ".join(f"{near:.12g} {axis.unit}".rstrip() for near in axis.values[max(above - 1, 0) : above + 1])
    raise ValueError(f"{value} is not on the grid of {axis.name}. Use {nearest}, or change the grid")


def _polarity(word: object) -> str:
    return folded(word).removesuffix("first")


def _features(rows: Mapping[str, Any], keys: Keys) -> Floats:
    with suppress(ValueError, TypeError):  # the fast path; the loop below reads other spellings and names any fault
        quick = np.array(list(rows.values()), dtype=float)
        if quick.ndim == 2 and quick.size and (np.abs(quick) < 1e100).all():
            return quick
    parsed: list[list[float]] = []
    for name, row in rows.items():
        try:
            parsed.append([parse_number(each) for each in as_list(row)])
        except ValueError as error:
            raise Problem((*keys, name), f"features are plain numbers, such as [0, 1.5]: {error}") from None
        if len(parsed[-1]) != len(parsed[0]) or not parsed[0]:
            counts = f"it has {len(parsed[-1])} features, and the first option has {len(parsed[0])}"
            raise Problem((*keys, name), f"{counts}. Give every option the same number, at least one")
    return np.array(parsed)


def _options(name: str, typed: Any) -> Axis:
    if not isinstance(typed, dict | list):
        typed = [typed]
    grids.require_length(len(typed))
    if isinstance(typed, list) and typed and all(isinstance(each, list) for each in typed):
        typed = {str(number): row for number, row in enumerate(typed)}
    if not typed or any(each is None or each == "" or isinstance(each, dict | list) for each in typed):
        raise ValueError("options are names, such as [L2, L4], or names with features, such as {L2: [0], L4: [1]}")
    names = tuple(str(each) for each in typed)
    _require_distinct(names)
    if isinstance(typed, list) or all(row is None for row in typed.values()):
        return Axis(name, names)
    return Axis(name, names, features=_features(typed, ("space", name, "options")))


def _configurations(name: str, part: AxisPart) -> Axis:
    if name != "electrode" or not part.contacts or part.configurations is None:
        raise ValueError(
            "contacts and configurations go together, under electrode: "
            "{contacts: {A1: [0, 0], A2: [1, 0]}, configurations: bipolar}"
        )
    keys = ("space", name)
    places = _features({contact: each.place for contact, each in part.contacts.items()}, (*keys, "contacts"))
    array = build_array(part.contacts, places, part.configurations, keys)
    return Axis(name, tuple(array.configurations), array=array)


def _require_distinct(values: Iterable[object]) -> None:
    if twice := repeated(values):
        raise ValueError(f"{twice[0]:.60} appears twice. Keep one")


def _generated(name: str, part: AxisPart, unit: str) -> tuple[Floats, float, float]:
    if part.start is None or part.to is None or (part.step is None) == (part.count is None):
        raise ValueError("a range needs from, to, and one of step and count")
    with at("space", name, "from"):
        start = amount(part.start, unit)
    with at("space", name, "to"):
        if (end := amount(part.to, unit)) < start:
            raise ValueError(f"{part.to} lies below from, {part.start}. Swap them")
    if part.count is not None:
        with at("space", name, "count"):
            return grids.spaced(start, end, part.count), start, end
    with at("space", name, "step"):
        by_ratio = is_percentage(part.step)
        if (step := parse_share(part.step) if by_ratio else amount(part.step, unit)) <= 0:
            raise ValueError("the step must be above zero")
        return (grids.geometric if by_ratio else grids.stepped)(start, end, step), start, end


def _is_seeded(number: float, name: str, unit: str, seeds: list[Seed]) -> bool:
    """Whether a seed names this number on this axis."""
    for value in (value for seed in seeds for key, value in seed.items() if folded(key) == folded(name)):
        for each in as_list(value):
            with suppress(ValueError):
                if amount(each, unit) == number:
                    return True
    return False


def _ordered(name: str, part: AxisPart, unit: str, device: grids.Resolution | None, seeds: list[Seed]) -> Axis:
    aliases: dict[float, float] = {}
    if (typed := _listed_values(part)) is None:
        numbers, start, end = _generated(name, part, unit)
        if device:
            numbers, aliases = device.snap(numbers, start, end, _is_seeded(start, name, unit, seeds))
    else:
        grids.require_length(len(typed))
        made = []
        for k, each in enumerate(typed):
            with at("space", name, "values", k) if len(typed) > 1 else at("space", name):
                number = amount(each, unit)
                made.append((number, device.exact(number) if device else number))
        _require_distinct(number for number, _ in made)
        numbers, aliases = np.array([near for _, near in made]), {a: b for a, b in made if a != b}
    values = tuple(
        int(each) if each.is_integer() and abs(each) < 1e15 else each for each in np.unique(numbers * 1.0).tolist()
    )
    return Axis(name, values, unit, aliases=aliases)


def _listed_values(part: AxisPart) -> list[Any] | None:
    typed = part.options if part.values is None else part.values
    return None if typed is None else as_list(typed)


def _is_number(value: object) -> bool:
    """Whether it starts as a number does. `3:4` and `1-2` are names."""
    with suppress(ValueError):
        parse_number(value)
        return True
    return not isinstance(value, str) or unit_of(value) is not None


def _axis(name: str, part: AxisPart, file: StudyFile, device: tuple[Capabilities, str] | None) -> Axis:
    is_range = any(each is not None for each in (part.start, part.to, part.step, part.count))
    is_array = part.contacts is not None or part.configurations is not None
    forms = [part.values is not None, part.options is not None, is_range, is_array]
    if sum(forms) != 1 or (typed := _listed_values(part)) == []:
        raise ValueError(
            "give it exactly one of: a value; values: [...]; options: [...]; from and to with step or count; "
            "or contacts and configurations"
        )
    if is_array:
        return _configurations(name, part)
    if device and name in NUMERIC_AXES:
        unit, steps = NUMERIC_AXES[name]
        return _ordered(name, part, unit, grids.Resolution(getattr(device[0], steps), unit, device[1]), file.seeds)
    if device and typed is None:
        raise ValueError("this axis takes names. List them, as in options: [a, b]")
    if device and name == "polarity" and typed:
        polarities = [choose(_polarity(each), device[0].polarities, f"polarity on {device[1]}") for each in typed]
        return _options(name, polarities)
    if part.options is not None:
        return _options(name, part.options)
    if typed and (device or folded(name) == "electrode" or not (name in NUMERIC_AXES or _is_number(typed[0]))):
        return _options(name, typed)
    unit = unit_of(typed[0] if typed else part.start) or ""
    if unit and name in NUMERIC_AXES:
        unit = NUMERIC_AXES[name][0]
    return _ordered(name, part, unit, None, file.seeds)


def build_axes(file: StudyFile, device: tuple[Capabilities, str] | None, asymmetry: int = 1) -> list[Axis]:
    """`device` is what the stimulator can make, and its name; None for a study that serves the Python API alone."""
    axes: dict[str, Axis] = {}
    with at("space"):
        size.require_at_most(len(file.space), size.AXES, "axes", "Use fewer.")
    order = {}
    for typed, part in sorted(file.space.items(), key=lambda each: each[1].contacts is None):
        with at("space", typed):
            name = spelled(typed, STIMULATION_AXES) if device else typed
            if name is None:
                raise ValueError(f"a study with limits has no such axis. {hint(typed, STIMULATION_AXES)}")
            if name in axes:
                raise ValueError(f"{name} appears twice, in different spellings. Keep one")
            if device and name == "amplitude":  # the configurations, which come first, can make its steps coarser
                device = _with_exact_phases(device, asymmetry, None if file.router else axes.get("electrode"))
            axes[name] = order[typed] = _axis(name, part, file, device)
    with at("space"):
        lengths = [len(axis) for axis in axes.values()]
        product = " × ".join(f"{length:,}" for length in lengths if length > 1)
        size.require_at_most(math.prod(lengths), size.SETTINGS, f"settings ({product})", "Use fewer values.")
    return [order[typed] for typed in file.space]


def _with_exact_phases(
    device: tuple[Capabilities, str], asymmetry: int, electrode: Axis | None
) -> tuple[Capabilities, str]:
    """The device, with only the amplitudes at which it makes each phase on each contact exactly."""
    configurations = electrode.array.configurations.values() if electrode and electrode.array else ()
    steps = device[0].amplitudes(asymmetry, {percent for each in configurations for _, percent in each})
    if steps.low > steps.high:
        raise ValueError(
            f"{device[1]} has no amplitude that it can divide exactly into these shares and this asymmetry. "
            "Use simpler ones, such as halves or quarters"
        )
    return replace(device[0], amplitude_ua=steps), device[1]
