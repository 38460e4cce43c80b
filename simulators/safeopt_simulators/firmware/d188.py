"""A Digitimer D188 under control by USB, from the maker's manual and header."""

from collections.abc import Callable
from ctypes import Structure, c_uint8, c_uint16
from typing import Any

from safeopt_devices.d188.config import D188Config
from safeopt_simulators.firmware.digitimer import DigitimerEmulator, record_of

SWITCH_US = 1000
"""The channel before stays connected for up to this long."""


class State(Structure):
    _pack_, _layout_ = 1, "ms"
    _fields_ = (("mode", c_uint8), ("select", c_uint8), ("indicator", c_uint8), ("delay", c_uint16))


class D188Emulator(DigitimerEmulator):
    """`connect` is told of each switch: the electrode that the study puts on that channel, or None.

    Attributes:
        channel: The one that is connected now, if any.
    """

    library, prefix, record = "DGD188API.DLL", "DGD188", record_of(State)

    def __init__(self, config: D188Config, connect: Callable[[str | None], object]) -> None:
        super().__init__(config.port)
        self.live = State(mode=2, indicator=1, delay=10)
        self.channel: int | None = None
        self._electrodes: dict[int | None, str] = {channel: name for name, channel in config.channels.items()}
        self._connect = connect
        self._switch_us: int | None = 0

    @property
    def output_on(self) -> bool:
        return False

    def state(self) -> State:
        return self.live

    def apply(self, state: Any) -> bool:
        if state.mode > 3 or state.delay > 10_000:
            return False
        self.live, self._switch_us = State.from_buffer_copy(state), self.now_us + SWITCH_US
        return True

    def press_key(self, channel: int) -> None:
        """A number key on the maker's control panel."""
        self.apply(State(1, 1 << (channel - 1), self.live.indicator, self.live.delay))

    def advance(self, until_us: int) -> None:
        self.now_us = until_us
        if self._switch_us is not None and self._switch_us <= until_us:
            mask = self.live.select if self.live.mode == 1 else 0
            self.channel = (mask & -mask).bit_length() or None  # of several bits, only the first counts
            self._switch_us = None
            self._connect(self._electrodes.get(self.channel))

    def next_event_us(self) -> int | None:
        return self._switch_us

    def reboot(self) -> None:
        """The mode and the options survive, and the selection does not."""
        super().reboot()
        self.live.select, self._switch_us = 0, self.now_us
