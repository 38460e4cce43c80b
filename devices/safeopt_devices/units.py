"""Numbers and physical quantities as people type them. The field types at the end serve any study section."""

import math
import re
import unicodedata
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

_NUMBER = r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?"


def _decimal(text: str) -> Decimal:
    if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", text):
        raise ValueError(f"{text} is ambiguous: write {text.replace(',', '')} or {text.replace(',', '.')}")
    return Decimal(text.replace(",", "."))


def _plain(value: object) -> str:
    return unicodedata.normalize("NFKC", str(value)[:100]).replace("μ", "u").replace("−", "-").strip()


def _finite(number: Decimal, value: object) -> float:
    if not math.isfinite(result := float(number)):
        raise ValueError(f"{value!r} is too large")
    return result


def parse_number(value: object) -> float:
    """A finite number, with a decimal point or comma. Raises ValueError."""
    if not re.fullmatch(_NUMBER, text := _plain(value)):
        raise ValueError(f"{value!r} is not a finite number")
    return _finite(_decimal(text), value)


def parse_quantity(value: object, unit: str) -> float:
    """A quantity such as "1.5 mA", in `unit`, a key of UNITS. Raises ValueError."""
    factors = {name.lower(): Decimal(factor) for name, factor in UNITS[unit].items()}
    match = re.fullmatch(rf"({_NUMBER})\s*(.*)", _plain(value))
    if match is None or (typed := match[2].lower().replace("^", "").replace(" ", "")) not in factors:
        raise ValueError(f"{value!r} needs a number and one of these units: {', '.join(UNITS[unit])}")
    return _finite(_decimal(match[1]) * factors[typed], value)


def _typed(unit: str) -> BeforeValidator:
    return BeforeValidator(partial(parse_quantity, unit=unit))


_TEXT: Any = WithJsonSchema({"type": "string"})
Number = Annotated[float, BeforeValidator(parse_number)]
Microamps = Annotated[float, _typed("uA"), _TEXT]
Microseconds = Annotated[float, _typed("us"), _TEXT]
Seconds = Annotated[float, _typed("s"), _TEXT]
Hertz = Annotated[float, _typed("Hz"), _TEXT]
Picocoulombs = Annotated[float, _typed("pC"), _TEXT]
SquareCentimetres = Annotated[float, _typed("cm2"), _TEXT]
MicroampsPerVolt = Annotated[float, _typed("uA/V"), _TEXT]
