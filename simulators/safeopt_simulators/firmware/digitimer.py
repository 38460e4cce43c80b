"""Stands in for Digitimer's libraries, behind real C function pointers with the signatures of the maker's headers.

Where the maker is silent, it does what is worst for a driver: a write leaves the cache of the unit's state as it was.
"""

import ctypes
from abc import abstractmethod
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_int32, c_void_p
from types import SimpleNamespace
from typing import Any

from safeopt_simulators.firmware.base import Cable, CallFailed, LibraryEmulator

CACHE_US = 100_000
BOOT_US = 2_000_000
"""Never measured on a unit."""
NOT_INITIALISED, ALREADY_INITIALISED, DISCONNECTED, BAD_PARAMETER, BAD_SIZE = 100002, 100016, 100018, 100019, 100020
_FAILURES = {"timeout": 100011, "damaged": 100012, "gone": DISCONNECTED}
_REFERENCE = 7

_OPEN_OR_CLOSE = CFUNCTYPE(c_int32, POINTER(c_int32), POINTER(c_int32), c_void_p, c_void_p)
_UPDATE = CFUNCTYPE(
    c_int32, c_int32, POINTER(c_int32), c_void_p, c_int32, c_void_p, POINTER(c_int32), c_void_p, c_void_p
)


def record_of(state: type[ctypes.Structure]) -> type[ctypes.Structure]:
    """The structure for one unit, which C aligns in its usual way."""
    fields = [("serial", c_int32), ("firmware", c_int32), ("error", c_int32), ("state", state)]
    return type("Record", (ctypes.Structure,), {"_fields_": fields})


class DigitimerEmulator(LibraryEmulator):
    """One unit, and the maker's background process, which outlives the programs that use it.

    Attributes:
        others: Further units of this model on the same computer.
        error: The unit's own error code.
    """

    prefix: str
    record: type[ctypes.Structure]

    def __init__(self, port: str | None) -> None:
        super().__init__()
        self.address = port if port and port.isdecimal() else "1234"
        self.firmware = 0x01020304
        self.error = 0
        self.others: list[DigitimerEmulator] = []
        self._cache, self._cached_us = b"", -CACHE_US
        self._booted_us = 0

    @abstractmethod
    def state(self) -> ctypes.Structure:
        """What the unit would answer now."""

    @abstractmethod
    def apply(self, state: Any) -> bool:
        """Take a written state. False if a value is refused, and nothing has changed."""

    def reboot(self) -> None:
        self._booted_us = self.now_us + BOOT_US

    def stand_in(self, cable: Cable) -> object:
        self.in_use = False

        def initialise(reference: Any) -> int:
            if self.in_use:
                return ALREADY_INITIALISED
            reference[0], self.in_use = _REFERENCE, True
            return 0

        def close(reference: Any) -> int:
            known, self.in_use = self.in_use and reference[0] == _REFERENCE, False
            return 0 if known else NOT_INITIALISED

        def update(reference: int, new: int | None, new_size: int, current: int | None, size: Any) -> int:
            if not self.in_use or reference != _REFERENCE:
                return NOT_INITIALISED
            written = ctypes.string_at(new, new_size) if new else b""
            try:
                code, buffer = cable.call(written, lambda: self._update(written, size[0] if current else None))
            except CallFailed as failure:
                return _FAILURES[failure.why]
            size[0] = len(buffer)
            if current and not code:
                ctypes.memmove(current, buffer, len(buffer))
            return code

        functions = {"Initialise": _export(_OPEN_OR_CLOSE, initialise), "Close": _export(_OPEN_OR_CLOSE, close)}
        functions["Update"] = _export(_UPDATE, update)
        return SimpleNamespace(**{f"{self.prefix}_{name}": function for name, function in functions.items()})

    def _update(self, written: bytes, room: int | None) -> tuple[int, bytes]:
        """The error code and the buffer. With no `room`, only the buffer's size is wanted."""
        connected = [unit for unit in (self, *self.others) if self.now_us >= unit._booted_us]
        units = {int(unit.address): unit for unit in connected}
        each = ctypes.sizeof(self.record)
        if room is None or room < 4 + each * len(units):
            return 0 if room is None else BAD_SIZE, bytes(4 + each * len(units))
        buffer = bytes(c_int32(len(units))) + b"".join(units[serial]._cached(self.now_us) for serial in sorted(units))
        if written and len(written) != 4 + each * c_int32.from_buffer_copy(written).value:
            return BAD_SIZE, buffer
        for at in range(4, len(written), each):
            record = self.record.from_buffer_copy(written, at)
            if record.serial not in units:
                return DISCONNECTED, buffer
            if not units[record.serial].apply(record.state):
                return BAD_PARAMETER, buffer
        return 0, buffer

    def _cached(self, now_us: int) -> bytes:
        if now_us - self._cached_us >= CACHE_US:
            self._cache = bytes(self.record(int(self.address), self.firmware, self.error, self.state()))
            self._cached_us = now_us
        return self._cache


def _export(prototype: Any, body: Callable[..., int]) -> Callable[..., int]:
    """Each call passes through C. `body` gets all but the error and the callback, and gives the error code."""

    def function(*arguments: object) -> int:
        raised: list[BaseException] = []

        def in_c(reference: object, error: Any, *others: object) -> int:
            try:
                error[0] = body(reference, *others[:-2])
            except BaseException as exception:  # ctypes would print it and go on
                raised.append(exception)
            return 0

        result: int = prototype(in_c)(*arguments)
        if raised:
            raise raised[0]
        return result

    return function
