"""The units of signals. Any name is a unit; those listed here also convert to their like."""

import re
from decimal import Decimal
from functools import lru_cache

from safeopt_devices.units import parse_scaled, spelling

_VOLTS = {"nV": "1e-9", "uV": "1e-6", "mV": "1e-3", "V": "1"}
_TIMES = {"us": "1e-6", "ms": "1e-3", "s": "1"}
_FAMILIES: tuple[dict[str, Decimal], ...] = (
    {f"{volt}*{time}": Decimal(v) * Decimal(t) for volt, v in _VOLTS.items() for time, t in _TIMES.items()},
    *(
        {name: Decimal(size) for name, size in family.items()}
        for family in (
            _VOLTS,
            _TIMES,
            {"nA": "1e-9", "uA": "1e-6", "mA": "1e-3", "A": "1"},
            {"ohm": "1", "kohm": "1e3"},
            {"mN": "1e-3", "cN": "1e-2", "N": "1", "kN": "1e3"},
            {"N*mm": "1e-3", "mN*m": "1e-3", "N*cm": "1e-2", "N*m": "1"},
            {"um": "1e-6", "mm": "1e-3", "cm": "1e-2", "m": "1"},
            {"Pa": "1", "kPa": "1e3", "mmHg": "133.322", "cmH2O": "98.0665"},
            {"deg": "1", "rad": "57.29577951308232"},
            {"counts": "1"},
        )
    ),
)
"""Like units, each with its size. A voltage times a time is the area under a rectified sweep."""
_WORDS = {
    r"^nano": "n",
    r"^micro": "u",
    r"^milli": "m",
    r"^kilo": "k",
    r"volts?": "v",
    r"newtons?": "n",
    r"(ohms|ω)$": "ohm",
    r"^(°|degrees?)$": "deg",
    r"^count$": "counts",
    r"[*·⋅×.]|(?<=v)[x-](?=[um]?s$)": "",
}
LONGEST = 20


@lru_cache(maxsize=1024)
def _key(text: str) -> str:
    """Equal for the ways of writing one unit: `µV ms`, `uV*ms` and `microvolt·ms`."""
    key = spelling(text)
    for word, symbol in _WORDS.items():
        key = re.sub(word, symbol, key)
    return key


_KNOWN = {_key(name): (name, family) for family in _FAMILIES for name in family}


def unit_named(text: object) -> str:
    """The usual spelling of a unit, or the text itself if it is a lab's own. Raises ValueError."""
    name = str(text).strip()
    if not 0 < len(name) <= LONGEST or not name.isprintable() or re.match(r"[-+=@\d.,]", name):
        raise ValueError(f"{text!r:.60} is not a unit. Give its name alone, in at most {LONGEST} letters, such as mV")
    return _KNOWN[_key(name)][0] if _key(name) in _KNOWN else name


def is_known(text: str) -> bool:
    return _key(text) in _KNOWN


def _like(unit: str) -> dict[str, Decimal]:
    """How many of `unit` make one of each unit that is like it."""
    name, family = _KNOWN.get(_key(unit), (unit, {unit: Decimal(1)}))
    return {each: size / family[name] for each, size in family.items()}


@lru_cache(maxsize=1024)
def factor(source: str, target: str) -> float | None:
    """What turns a value in `source` into one in `target`. None if they measure different things."""
    return next((float(size) for name, size in _like(target).items() if _key(name) == _key(source)), None)


def parse_level(typed: object, unit: str) -> float:
    """A plain number, which is in `unit` already, or a number with a like unit. Raises ValueError."""
    like = _like(unit)
    sizes = {_key(name): size for name, size in like.items()} | {"": Decimal(1)}
    wanted = f"a number in {unit}" + (f" or a like unit ({', '.join(like)})" if len(like) > 1 else "")
    return parse_scaled(typed, lambda rest: sizes.get(_key(rest) or rest), wanted)
