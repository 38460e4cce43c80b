"""Numbers, settings and dates as a paper would print them."""

import math
import re
from datetime import UTC, datetime, timedelta

from safeopt_hil.domain.formatting import count
from safeopt_hil.domain.space import Axis, Space, Value


def number(value: float, scale: float = 0.0) -> str:
    """Three significant digits, or all the whole ones; and no finer than the third digit of `scale`."""
    if 0 < scale < math.inf:
        value = round(float(value), 2 - math.floor(math.log10(scale))) + 0.0
    return (f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}").replace("-", "−")


def micro(amount: str) -> str:
    """Write uA, uC and us as µA, µC and µs."""
    return re.sub(r"\bu(?=[ACs]\b)", "µ", amount)


def unit_of(axis: Axis) -> tuple[float, str]:
    """What to divide the axis's numbers by, and the unit that leaves."""
    if axis.unit == "uA" and axis.numbers[-1] >= 2000:
        return 1000.0, "mA"
    return 1.0, micro(axis.unit)


def value_words(axis: Axis, value: Value) -> str:
    if isinstance(value, str):
        return value
    divisor, unit = unit_of(axis)
    return f"{value / divisor:.6g} {unit}".rstrip()


def axis_words(axis: Axis) -> str:
    return axis.name.replace("_", " ")


def setting_words(space: Space, index: int, without: tuple[str, ...] = (), *, fixed: bool = False) -> str:
    """Such as "L4, 210 µA, 40 Hz". The fixed parameters are left out unless `fixed`."""
    parts = []
    for axis, value in zip(space.axes, space.setting(index).values(), strict=True):
        if axis.name not in without and (fixed or len(axis) > 1 or axis.name == "amplitude"):
            words = value_words(axis, value)
            if axis.name == "pulses":
                words = count(int(value), "pulse")
            elif axis.name == "gap" or (axis.name == "electrode" and not words[:1].isalpha()):
                words = f"{axis.name} {words}"
            parts.append(words)
    return ", ".join(parts)


def date_words(wall: float) -> str:
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=wall):%Y-%m-%d %H:%M} UTC"


def clock_words(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
