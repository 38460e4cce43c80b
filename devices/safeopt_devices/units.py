"""Numbers and physical quantities as people type them. The field types at the end serve any study section."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

UNITS: dict[str, dict[str, str]] = {
    "uA": {"nA": "1e-3", "uA": "1", "mA": "1e3", "A": "1e6"},
    "us": {"us": "1", "ms": "1e3", "s": "1e6"},
    "s": {"us": "1e-6", "ms": "1e-3", "s": "1", "min": "60", "h": "3600"},
    "Hz": {"Hz": "1", "kHz": "1e3"},
    "pC": {"pC": "1", "nC": "1e3", "uC": "1e6", "mC": "1e9", "C": "1e12"},
    "cm2": {"um2": "1e-8", "mm2": "1e-2", "cm2": "1"},
    "uA/V": {"uA/V": "1", "mA/V": "1e3"},
}
"""For each unit that the program works in, the units that a user may type and their factors."""

LARGEST = 1e100
"""A larger number is refused, so that squares and products stay finite."""

_NUMBER = r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
_LOOKALIKES = str.maketrans("µμΜ−", "uuu-") | {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # full width
_SPELLED_OUT = {r"sec(ond)?s?$": "s", r"min(ute)?s?$": "min", r"(hr|hour)s?$": "h", "²": "2", r"[\s^]": ""}
_FACTORS = {unit: {name.lower(): Decimal(factor) for name, factor in each.items()} for unit, each in UNITS.items()}


def spelling(unit: str) -> str:
    """A unit in the spelling of `_FACTORS`."""
    unit = unit.translate(_LOOKALIKES).lower()
    for written, symbol in _SPELLED_OUT.items() if unit else ():
        unit = re.sub(written, symbol, unit)
    return unit


def _split(value: object) -> tuple[str, str] | None:
    """The number, and what follows it in the spelling of `_FACTORS`."""
    text = str(value)
    match = re.fullmatch(rf"({_NUMBER})(.*)", text.translate(_LOOKALIKES).strip()) if len(text) <= 100 else None
    return match and (match[1], spelling(match[2]))


def parse_scaled(value: object, size_of: Callable[[str], Decimal | None], wanted: str) -> float:
    """The number times the size of the unit that follows it. Raises ValueError, which says what was `wanted`."""
    number, unit = _split(value) or ("", None)
    if unit is None or (size := size_of(unit)) is None:
        raise ValueError(f"{value!r:.60} is not {wanted}" if value != "" else f"it is empty, and must be {wanted}")
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", number):
        raise ValueError(f"{number} is ambiguous: write {number.replace(',', '')} or {number.replace(',', '.')}")
    result = float(Decimal(number.replace(",", ".")) * size)
    if abs(result) > LARGEST or 0 < abs(result) < 1 / LARGEST:
        raise ValueError(f"{value!r} is too {'large' if abs(result) > 1 else 'small'}")
    return result


def parse_number(value: object) -> float:
    """A finite number, with a decimal point or comma. Raises ValueError."""
    return parse_scaled(value, {"": Decimal(1)}.get, "a finite number")


def parse_whole(value: object) -> int:
    if (number := parse_number(value)) != math.floor(number):
        raise ValueError(f"{value!r} is not a whole number")
    return int(number)


def parse_share(value: object) -> float:
    """0.25, or 25%."""
    return parse_scaled(value, {"": Decimal(1), "%": Decimal("0.01")}.get, "a finite number or a percentage")


def parse_quantity(value: object, unit: str) -> float:
    """A quantity such as "1.5 mA", in `unit`, a key of UNITS. Raises ValueError."""
    return parse_scaled(value, _FACTORS[unit].get, f"a number with its unit ({', '.join(UNITS[unit])})")


def typed_unit(value: object) -> str:
    """What follows the number, if anything does."""
    return (_split(value) or ("", ""))[1]


def is_percentage(value: object) -> bool:
    return typed_unit(value) == "%"


def unit_of(value: object) -> str | None:
    """The key of UNITS in which a quantity would be held, if it is one."""
    parts = _split(value)
    return next((unit for unit, factors in _FACTORS.items() if parts and parts[1] in factors), None)


def _typed(unit: str) -> BeforeValidator:
    return BeforeValidator(partial(parse_quantity, unit=unit))


_TEXT: Any = WithJsonSchema({"type": "string"})
Number = Annotated[float, BeforeValidator(parse_number), WithJsonSchema({"type": ["number", "string"]})]
Whole = Annotated[int, BeforeValidator(parse_whole)]
Microamps = Annotated[float, _typed("uA"), _TEXT]
Microseconds = Annotated[float, _typed("us"), _TEXT]
Seconds = Annotated[float, _typed("s"), _TEXT]
Hertz = Annotated[float, _typed("Hz"), _TEXT]
Picocoulombs = Annotated[float, _typed("pC"), _TEXT]
SquareCentimetres = Annotated[float, _typed("cm2"), _TEXT]
MicroampsPerVolt = Annotated[float, _typed("uA/V"), _TEXT]
