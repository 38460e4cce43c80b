"""The D188's part of the library's buffer. No I/O."""

import struct
from typing import NamedTuple

from safeopt_devices.digitimer import Model

_LAYOUT = struct.Struct("<BBBH3x")
"""The four fields are packed, so the delay is unaligned. The record around them is not, and ends in padding."""
MODEL = Model("D188", "DGD188API.DLL", "DGD188", _LAYOUT.size)
CHANNELS = 8
USB_MODE = 1
MODES = range(4)
"""Off, USB, and two codings of the logic lines."""


class State(NamedTuple):
    """`mask` has a bit for each channel: 4 is channel 3."""

    mode: int
    mask: int
    lamps: int
    delay: int

    def selecting(self, channel: int | None) -> "State":
        """The lamps and the logic lines' delay stay as their owner set them."""
        return self._replace(mode=USB_MODE, mask=0 if channel is None else 1 << (channel - 1))

    def message(self) -> bytes:
        return _LAYOUT.pack(*self)

    def __str__(self) -> str:
        if self.mode != USB_MODE:
            return "its logic lines" if self.mode else "off"
        channels = [str(bit + 1) for bit in range(CHANNELS) if self.mask >> bit & 1]
        return f"channel {' and '.join(channels)}" if channels else "no channel"


def decode(state: bytes) -> State:
    return State(*_LAYOUT.unpack(state))
