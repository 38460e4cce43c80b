"""A RehaStim2 in ScienceMode2, as its maker's protocol document describes it. Its firmware is closed.

Where the document is silent, this takes the less forgiving reading: commands before InitAck are ignored, a repeated
packet is obeyed again, and a single pulse that was accepted still goes out after Stop.
"""

import heapq
import math
import struct
from collections.abc import Callable
from functools import partial
from itertools import count

from safeopt_devices.rehastim2.config import RehaStim2Config
from safeopt_simulators.firmware.base import Emulator, Pulse
from safeopt_simulators.firmware.rehastim2_frames import Frame, FrameReader, frame

INIT_EVERY_US = 500_000
WATCHDOG_US = 1_200_000
SLOT_US = 1500
GAP_US = 100
COMPLIANCE_V = 154
MAX_WIDTH_US, MAX_CURRENT_MA = 500, 130

INIT, INIT_ACK, UNKNOWN, WATCHDOG, GET_MODE, INIT_LIST, START, STOP, SINGLE, ERROR = 1, 2, 3, 4, 10, 30, 32, 34, 36, 38
ACCEPTED, DAMAGED, BAD_VALUE, WRONG_MODE, BUSY = 0, -1, -2, -3, -8
ELECTRODE_ERROR = -2


class RehaStim2Emulator(Emulator):
    """`reply_us` and `latency_us` are the delays from a command to its reply and to its pulse."""

    def __init__(self, config: RehaStim2Config) -> None:
        super().__init__()
        self.version = 1
        self.reply_us = 5000
        self.latency_us = 17_000
        self._order = count()
        self._lists = 0
        self._channels: list[int] = []
        self._groups: list[tuple[int, int, int]] = []
        self._period_us = self._spacing_us = 0
        self.reboot()

    def reboot(self) -> None:
        self.mode = 0
        self.connected = False
        self._reader = FrameReader()
        self._number = 0
        self._events: list[tuple[int, int, bool, Callable[[], None]]] = []
        self._busy_until = self._timer_us = self.now_us

    @property
    def output_on(self) -> bool:
        return any(stimulates for _, _, stimulates, _ in self._events)

    def receive(self, data: bytes) -> None:
        for packet in self._reader.feed(data):
            if self.connected:
                self._handle(packet)
            elif packet == Frame((self._number - 1) % 256, INIT_ACK, b"\x00", intact=True):
                self.connected = True
            if self.connected and packet.intact:
                self._timer_us = self.now_us + WATCHDOG_US

    def advance(self, until_us: int) -> None:
        while (due := self.next_event_us()) <= until_us:
            self.now_us = due
            if due < self._timer_us:
                heapq.heappop(self._events)[-1]()
            else:  # the watchdog has run out, or the last Init was not acknowledged
                self._end_output()
                self.connected = False
                self._timer_us = due + INIT_EVERY_US
                self.announce(INIT, bytes([self.version]))
        self.now_us = until_us

    def next_event_us(self) -> int:
        return min(self._timer_us, self._events[0][0]) if self._events else self._timer_us

    def trip(self, error: int) -> None:
        """A StimulationError: −1 the emergency switch, −2 an electrode, −3 the module. It is sent once."""
        self._end_output()
        self.announce(ERROR, error.to_bytes(signed=True))

    def announce(self, command: int, data: bytes) -> None:
        """Send an unprompted packet, numbered by the device's own counter."""
        self.outbox += frame(self._number, command, data)
        self._number = (self._number + 1) % 256

    def _handle(self, packet: Frame) -> None:
        if packet.command in (GET_MODE, INIT_LIST, START, STOP, SINGLE):
            result = self._obey(packet)
            mode = [self.mode] if (packet.command, result) == (GET_MODE, ACCEPTED) else []
            reply = frame(packet.number, packet.command + 1, bytes([result % 256, *mode]))
            self._busy_until = max(self._busy_until, self.now_us + self.reply_us)
            self._at(self._busy_until, partial(self.outbox.extend, reply), stimulates=False)
        elif packet.intact and packet.command not in (INIT_ACK, WATCHDOG):
            self.announce(UNKNOWN, bytes([packet.command]))

    def _obey(self, packet: Frame) -> int:
        if not packet.intact:
            return DAMAGED
        if packet.command == STOP:
            if self.mode:
                self._end_output()
            return ACCEPTED
        if self.now_us < self._busy_until:
            return BUSY
        if packet.command == GET_MODE:
            return BAD_VALUE if packet.data else ACCEPTED
        if (packet.command == START) == (self.mode == 0):
            return WRONG_MODE
        act = {SINGLE: self._single, INIT_LIST: self._init_list, START: self._start}[packet.command]
        return ACCEPTED if act(packet.data) else BAD_VALUE

    def _single(self, data: bytes) -> bool:
        if len(data) != 4:
            return False
        channel, width_us, current_ma = struct.unpack(">BHB", data)
        if channel > 7 or width_us > MAX_WIDTH_US or current_ma > MAX_CURRENT_MA:
            return False
        self._at(self.now_us + self.latency_us, partial(self._pulse, channel + 1, width_us, current_ma, None))
        return True

    def _init_list(self, data: bytes) -> bool:
        if len(data) != 7:
            return False
        factor, mask, _, spacing, period, _ = struct.unpack(">4BHB", data)
        if factor > 7 or not mask or 0 < period < 14 or period > 2048:
            return False
        self._channels = [bit + 1 for bit in range(8) if mask >> bit & 1]
        self._spacing_us = 1500 + 500 * spacing
        self._period_us = 1000 + 500 * period if period else 0
        self.mode = 1
        return True

    def _start(self, data: bytes) -> bool:
        if len(data) != 4 * len(self._channels):
            return False
        groups = list(struct.iter_unpack(">BHB", data))
        if any(extra > 2 or us > MAX_WIDTH_US or ma > MAX_CURRENT_MA for extra, us, ma in groups):
            return False
        self._groups = groups
        if self.mode == 1 or not (self._period_us or self.output_on):  # a one-shot Start that comes early is skipped
            self._lists += 1
            self._at(self.now_us + self.latency_us, self._run_list)
        self.mode = 2
        return True

    def _run_list(self) -> None:
        burst = self._lists if self._period_us else None
        for slot, (channel, (extra, width_us, current_ma)) in enumerate(zip(self._channels, self._groups, strict=True)):
            for repeat in range(extra + 1):
                due = self.now_us + slot * SLOT_US + repeat * self._spacing_us
                self._at(due, partial(self._pulse, channel, width_us, current_ma, burst))
        if self._period_us:
            self._at(self.now_us + self._period_us, self._run_list)

    def _pulse(self, channel: int, width_us: int, current_ma: int, burst: int | None) -> None:
        """The small test pulse that comes first is of unknown size, and is not recorded."""
        if math.isinf(self.load_ohm):
            self.trip(ELECTRODE_ERROR)
            return
        width_us = max(width_us, 20)
        current_ua = min(current_ma // 2 * 2000.0, COMPLIANCE_V * 1e6 / max(self.load_ohm, 1))
        phases = ((-current_ua, width_us), (0.0, GAP_US), (current_ua, width_us))
        self.pulses.append(Pulse(channel, self.now_us, phases, burst))

    def _at(self, time_us: int, act: Callable[[], None], stimulates: bool = True) -> None:
        heapq.heappush(self._events, (time_us, next(self._order), stimulates, act))

    def _end_output(self) -> None:
        self.mode = 0
        self._events = sorted(event for event in self._events if not event[2])
