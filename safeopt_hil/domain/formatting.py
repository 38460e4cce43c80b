"""Amounts and the user's own text, as the commands and the report show them."""

import math


def printable(text: str, instead: str | None = None) -> str:
    """With `instead`, or else its escape, for each character that a terminal would obey or that XML forbids."""
    return "".join(each if each.isprintable() else instead or repr(each)[1:-1] for each in text)


def for_terminal(text: str) -> str:
    """Lines that may hold text from a study or a device."""
    return "\n".join(printable(line, "?") for line in text.split("\n"))


def count(many: int, thing: str) -> str:
    return f"{many:,} {thing}{'' if many == 1 else 's'}"


def amount(value: float, units: tuple[str, ...]) -> str:
    """In the largest of these units, each 1,000 times the one before, that leaves at least 1."""
    power = min(int(math.log10(max(value, 1)) // 3), len(units) - 1)
    return f"{value / 1000**power:.5g} {units[power]}"


def level(value: float, unit: str = "", digits: int = 3) -> str:
    """A value of a signal, with the signal's unit if it has one. From 1,000 up it is whole, as in 1234 uV."""
    number = f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"
    return f"{number} {unit}".rstrip()


def current(current_ua: float) -> str:
    return amount(current_ua, ("uA", "mA"))


def charge(charge_pc: float) -> str:
    return amount(charge_pc, ("pC", "nC", "uC", "mC"))


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.0f} s"
    return f"{round(seconds / 60, 1):g} min" if seconds < 6000 else f"{seconds / 60:,.0f} min"
