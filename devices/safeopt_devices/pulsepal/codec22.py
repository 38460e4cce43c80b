"""What firmware 22 adds, on a Pulse Pal 2 or 3. No I/O.

It drives a resting level as soon as it is sent one, so one damaged byte in a whole block of settings could give direct
current. Only the parameters that must change are sent, each by itself. That also serves a Pulse Pal 3 that was left in
trigger mode 3, in which a block is stored and not obeyed.
"""

import struct
from typing import NamedTuple

from safeopt_devices.pulsepal import codec

BUILD = 22
READ = b"\xd5\x5d"
"""Op 93: send the live settings."""
HARDWARE = b"\xd5\x5e"
FILLER = b"\x00\x80" * 91
"""Ignored, unless a damaged op has left the firmware waiting for data, in which it reads as levels of 0 V.

After 0.1 s the firmware would fill in zeros, which are levels of -10 V.
"""
AFTER_FIRE = FILLER[:3]
"""With one wrong bit, a fire holds its output at the level in the next two bytes. The third keeps FILLER aligned."""

_TIMES, _LEVELS, _CUSTOM = range(4, 12), (2, 3, 17), (14, 15, 16)
_BIPHASIC, _LINKS, _TRIGGER_MODE = 1, {1: 12, 2: 13}, 128
_Key = tuple[int, int]
"""A parameter's code and channel."""
_LIVE_ORDER = [
    *(
        (code, output)
        for code in (*_TIMES, *_LEVELS, _BIPHASIC, *_CUSTOM, *_LINKS.values())
        for output in codec.OUTPUTS
    ),
    *((_TRIGGER_MODE, line) for line in _LINKS),
]
_FILE_ORDER = [
    *((code, output) for output in codec.OUTPUTS for code in (*_TIMES, _BIPHASIC, *_LEVELS, *_CUSTOM)),
    *(key for line, link in _LINKS.items() for key in ((_TRIGGER_MODE, line), *((link, at) for at in codec.OUTPUTS))),
]
_HARDWARE = struct.Struct("<BI5x")


class Hardware(NamedTuple):
    version: int
    cycle_us: int


def take_hardware(buffer: bytearray) -> Hardware | None:
    reply = codec.take(buffer, _HARDWARE.size)
    return None if reply is None else Hardware(*_HARDWARE.unpack(reply))


def take_file(buffer: bytearray) -> bytes | None:
    """Remove the reply to READ, and give it in the order of a settings file."""
    if (reply := codec.take(buffer, codec.FILE_BYTES)) is None:
        return None
    return b"".join(map(_values(reply, _LIVE_ORDER).__getitem__, _FILE_ORDER))


def changes(held: bytes, wanted: bytes) -> list[bytes]:
    """An op 74 for each parameter in which two settings files differ. Each is answered with ACK."""
    before, after = _values(held, _FILE_ORDER), _values(wanted, _FILE_ORDER)
    return [bytes([0xD5, 0x4A, *key]) + value for key, value in after.items() if value != before[key]]


def _values(block: bytes, order: list[_Key]) -> dict[_Key, bytes]:
    values, start = {}, 0
    for code, channel in order:
        end = start + (4 if code in _TIMES else 2 if code in _LEVELS else 1)
        values[code, channel], start = block[start:end], end
    return values
