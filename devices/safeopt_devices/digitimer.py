"""What the libraries of the DS8R and the D188 have in common: three functions, and a buffer with a record per unit."""

import ctypes
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from safeopt_devices.calls import Calls
from safeopt_devices.errors import DeviceError, LinkError, ProtocolError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Identity

AUTO = "auto"
CACHE_S = 0.102
"""The library asks a unit at most every 0.1 s, and repeats its last answer in between."""
START_S = 10.0
"""The first call may have to start the maker's background process."""
APPEAR_S = 2.0
"""A process that has just started may not have found its units yet."""
CALL_S = 2.0

_COUNT = struct.Struct("<i")
_HEAD = struct.Struct("<iIi")
"""Each record starts with the serial number, the firmware and the unit's own error."""
_CAUSES = {
    (100018,): "It is no longer connected. Check its USB cable and power.",
    (100019, 100035): "It refused a value. Check the current limit on its front panel, if it has one.",
    (100008, 100009, 100011, 100012, 100013, 100015): "Its reply was damaged or missing. Check its USB cable.",
    (100006, 100017, 100023, 100024, 100025, 100026): "Digitimer's software did not start. Install it again.",
}
_OTHER_CAUSE = "Digitimer's software has failed. End DGHost.exe, and switch the unit off and on again."


def _address(typed: str | None) -> str | None:
    address = typed and typed.strip().lower()
    if address and address not in (AUTO, "virtual") and not address.isdecimal():
        raise ValueError("Digitimer's library finds a unit by itself. Give its serial number as the port, or auto")
    return address


Address = Annotated[str | None, AfterValidator(_address)]
"""A unit's serial number, or `auto` for the only one that is connected."""


@dataclass(frozen=True)
class Model:
    """`prefix` starts the name of each of the library's functions. `state_bytes` follow each record's head."""

    name: str
    library: str
    prefix: str
    state_bytes: int


class _Record(NamedTuple):
    serial: int
    firmware: int
    error: int
    state: bytes


class Unit(Calls):
    """One unit, chosen by serial number. Each `idle` runs while its call waits, and may raise Interrupted."""

    def __init__(self, host: Host, model: Model, address: str | None) -> None:
        super().__init__(host, f"the {model.name}")
        self._model, self._address = model, (address or AUTO).strip().lower()
        self._library: Any = host.load_library(model.library)
        self._reference = ctypes.c_int32()
        self._initialised = False
        self.serial: int | None = None
        self.written_at = self.asked_at = host.clock.now()

    def open(self, idle: Callable[[], None]) -> Identity:
        self.call(partial(self._invoke, "Initialise", ctypes.byref(self._reference)), START_S, "word", idle)
        self._initialised = True
        deadline = self._host.clock.now() + APPEAR_S
        while not (records := self.call(self._update, CALL_S, "reply", idle)) and self._host.clock.now() < deadline:
            self._host.sleep_until(self._host.clock.now() + CACHE_S, idle)
        wanted = [each for each in records if self._address in (AUTO, str(each.serial).zfill(len(self._address)))]
        if not records:
            self.fail(LinkError(f"No {self._model.name} is connected. Check its USB cable and power."))
        if len(wanted) != 1:
            self.fail(
                LinkError(
                    f"The port {self._address} names no single {self._model.name}. Give as its port the serial number "
                    f"of one that is connected: {' or '.join(str(each.serial) for each in records)}."
                )
            )
        self.serial, self.name = wanted[0].serial, f"the {self._model.name} {wanted[0].serial}"
        return Identity(self._model.name, f"serial number {self.serial}, firmware {_version(wanted[0].firmware)}")

    def read(self, idle: Callable[[], None] = lambda: None, *, stopping: bool = False) -> bytes:
        """The unit's state, from after the last write. That takes CACHE_S from the write."""
        self._host.sleep_until(self.written_at + CACHE_S, idle)
        return self._exchange(None, idle, stopping)

    def write(self, state: bytes, idle: Callable[[], None] = lambda: None, *, stopping: bool = False) -> None:
        """The state that comes back may be an old one, and is dropped."""
        try:
            self._exchange(_COUNT.pack(1) + _HEAD.pack(self.serial, 0, 0) + state, idle, stopping)
        finally:
            self.written_at = self._host.clock.now()

    def close(self) -> None:
        if self._initialised:
            self._initialised = False
            with suppress(DeviceError):
                self.call_stop(partial(self._invoke, "Close", ctypes.byref(self._reference)), CALL_S, "word")
        super().close()

    def _exchange(self, new: bytes | None, idle: Callable[[], None], stopping: bool) -> bytes:
        self.asked_at = self._host.clock.now()
        records = (self.call_stop if stopping else self.call)(partial(self._update, new), CALL_S, "reply", idle)
        record = next((each for each in records if each.serial == self.serial), None)
        if record is None or record.error:
            self.fail(self._error(100018 if record is None else record.error))
        return record.state

    def _update(self, new: bytes | None = None) -> list[_Record]:
        """Units can come and go at any time, so the buffer's size is asked for afresh."""
        size = ctypes.c_int32()
        self._invoke("Update", self._reference, None, 0, None, ctypes.byref(size))
        current = ctypes.create_string_buffer(max(size.value, _COUNT.size))
        sent = None if new is None else ctypes.create_string_buffer(new, len(new))
        self._invoke("Update", self._reference, sent, len(new or b""), current, ctypes.byref(size))
        return self._records(current.raw)

    def _records(self, buffer: bytes) -> list[_Record]:
        (count,), each = _COUNT.unpack_from(buffer), _HEAD.size + self._model.state_bytes
        if len(buffer) != _COUNT.size + count * each:
            first = _HEAD.unpack_from(buffer.ljust(_COUNT.size + _HEAD.size, b"\0"), _COUNT.size)
            raise ProtocolError(
                f"With firmware {_version(first[1])}, {self._model.library} describes {count} units in {len(buffer)} "
                f"bytes, and not in {each} for each. This driver does not know that model or version."
            )
        starts = range(_COUNT.size, len(buffer), each)
        return [_Record._make((*_HEAD.unpack_from(buffer, at), buffer[at + _HEAD.size : at + each])) for at in starts]

    def _invoke(self, function: str, reference: object, *arguments: object) -> None:
        """With no callback, the call blocks. Success needs both the result and the error to be 0."""
        error = ctypes.c_int32()
        try:
            call = getattr(self._library, f"{self._model.prefix}_{function}")
            result = call(reference, ctypes.byref(error), *arguments, None, None)
        except (AttributeError, OSError) as failure:  # a missing function, or a crash inside the library
            raise LinkError(f"{self._model.library} cannot be used ({failure}). Install it again.") from failure
        if result or error.value:
            raise self._error(error.value or result)

    def _error(self, code: int) -> LinkError:
        cause = next((cause for codes, cause in _CAUSES.items() if code in codes), _OTHER_CAUSE)
        return LinkError(f"Error {code} from {self.name}. {cause}")


def _version(firmware: int) -> str:
    return ".".join(map(str, firmware.to_bytes(4, "big")))
