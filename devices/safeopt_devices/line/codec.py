"""The lines that a `line` sensor or router exchanges, with no I/O."""

import re

from safeopt_devices.errors import ProtocolError

_NUMBERED = re.compile(r"([0-9]{1,18})(?:[ \t]+(.*))?")
_READING = re.compile(
    r"([^=]+)=([+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity))", re.IGNORECASE | re.ASCII
)


def check_signal(name: str) -> str:
    if not (name.isprintable() and re.fullmatch(r"[^\s=]+", name)):
        raise ValueError(f"A line sensor cannot report {name!r}. Use a name without spaces or '='.")
    return name


def check_electrode(name: str) -> str:
    if not (name and name.isprintable() and name == name.strip()):
        raise ValueError(f"A line router cannot select {name!r}. Use a name of printable characters, on one line.")
    return name


def arm(trial: int) -> bytes:
    return f"ARM {trial:d}\n".encode()


def read(trial: int) -> bytes:
    return f"READ {trial:d}\n".encode()


def select(trial: int, electrode: str) -> bytes:
    return f"SELECT {trial:d} {check_electrode(electrode)}\n".encode()


def is_reply(line: str) -> bool:
    """Whether this is an answer, right or wrong, and not what a board prints as it starts."""
    return _NUMBERED.fullmatch(line.strip(" \t")) is not None


def check_answer(line: str, trial: int, expected: str) -> None:
    if _body(line, trial) != expected:
        raise ProtocolError(f"it is not '{trial} {expected}'")


def readings(line: str, trial: int) -> dict[str, float]:
    """NaN and infinities are passed on, and make the trial invalid further up."""
    found: dict[str, float] = {}
    for word in _body(line, trial).split():
        match = _READING.fullmatch(word)
        if match is None or not word.isprintable() or "\ufffd" in word:
            raise ProtocolError(f"{word[:80]!a} is not a reading such as tibialis=0.42")
        if match[1] in found:
            raise ProtocolError(f"{match[1][:80]!a} has two readings")
        found[match[1]] = float(match[2])
    return found


def _body(line: str, trial: int) -> str:
    match = _NUMBERED.fullmatch(line.strip(" \t"))
    if match is None:
        raise ProtocolError(f"it does not start with the trial's number, {trial}")
    if int(match[1]) != trial:
        raise ProtocolError(f"it answered for trial {match[1]} during trial {trial}")
    return match[2] or ""
