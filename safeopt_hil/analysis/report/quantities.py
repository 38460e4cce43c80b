"""Numbers, settings and dates as a paper would print them."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from safeopt_hil.domain.formatting import count
from safeopt_hil.domain.space import Axis, Space, Value

_NUMBER = r"\d+(?:\.\d+)?(?:e[-+]\d+)?"
_CURRENT = re.compile(rf"(?<![\w.,-])((?:(?:{_NUMBER}, )+\.\.\., {_NUMBER}, )?{_NUMBER}) ((?:\S+ )?per )?([um])A\b")
"""One current, a slope, or an axis's values with the middle left out."""


def number(value: float, scale: float = 0.0) -> str:
    """Three significant digits, or all the whole ones; and no finer than the third digit of `scale`."""
    if 0 < scale < math.inf:
        value = round(float(value), 2 - math.floor(math.log10(scale))) + 0.0
    return (f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}").replace("-", "−")


def micro(amount: str) -> str:
    """Write uA, uC, uV and us with a µ, and mV*ms as mV·ms. The word "us" stays."""
    return re.sub(r"(?:^|(?<=\d )|(?<=per )|(?<= in ))u(?=[ACVs]\b)", "µ", amount).replace("V*", "V·")


def display_unit(axis: Axis) -> tuple[float, str]:
    """What to divide the axis's numbers by, and the unit that leaves."""
    if axis.unit == "uA" and axis.numbers[-1] >= 2000:
        return 1000.0, "mA"
    return 1.0, micro(axis.unit)


def in_display_units(text: str, amplitudes: Axis) -> str:
    """A message of the program's, with its currents in the one unit that the page uses for them."""
    divisor, unit = display_unit(amplitudes)

    def current(match: re.Match[str]) -> str:
        scale = (1000 if match[3] == "m" else 1) / divisor
        if match[2]:  # a slope
            return f"{float(match[1]) / scale:.4g} {match[2]}{unit}"
        return f"{re.sub(_NUMBER, lambda each: f'{float(each[0]) * scale:.6g}', match[1])} {unit}"

    return micro(_CURRENT.sub(current, text)).replace("pulse_width", "pulse width")


def format_value(axis: Axis, value: Value) -> str:
    if isinstance(value, str):
        return value
    divisor, unit = display_unit(axis)
    return f"{value / divisor:.6g} {unit}".rstrip()


def axis_label(axis: Axis) -> str:
    return axis.name.replace("_", " ")


def format_setting(space: Space, index: int, without: tuple[str, ...] = (), *, fixed: bool = False) -> str:
    """Such as "L4, 210 µA, 40 Hz". The fixed parameters are left out unless `fixed`."""
    shown = {axis.name for axis in space.axes if fixed or len(axis) > 1 or axis.name == "amplitude"} - set(without)
    return format_values(space, {name: value for name, value in space.setting(index).items() if name in shown})


def format_values(space: Space, values: Mapping[str, Value]) -> str:
    """Of some of the axes."""
    parts = []
    for name, value in values.items():
        words = format_value(space.axis(name), value)
        if name == "pulses":
            words = count(int(value), "pulse")
        elif name == "gap" or (name == "electrode" and not words[:1].isalpha()):
            words = f"{name} {words}"
        parts.append(words)
    return ", ".join(parts)


def joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def format_date(wall: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=wall):%Y-%m-%d %H:%M} UTC"


def format_elapsed(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
