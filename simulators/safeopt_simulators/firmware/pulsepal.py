"""Pulse Pal 2 firmware (build 21) behind an ideal isolator.

Each 50 µs cycle drives the levels that are due, makes a scheduled fire pending, handles one message or stray byte,
and starts each idle output whose fire is pending. Cycles in which none of that happens are skipped.
Custom trains are accepted and never played.
"""

import math
import struct
from collections.abc import Iterable

from safeopt_devices.pulsepal.config import PulsePalConfig
from safeopt_simulators.firmware.base import Emulator
from safeopt_simulators.firmware.pulsepal_output import (
    CYCLE_US,
    LINK_1,
    LINK_2,
    NEVER,
    TRIGGER_MODE,
    ZERO_VOLTS,
    Output,
    Parameters,
)

CHANNELS = (1, 2, 3, 4)
JOYSTICK_CYCLES = 20_000
# These two were never measured on a unit.
CARD_CYCLES = 20
BOOT_CYCLES = 200

MESSAGE_START, FILE_BYTES = 0xD5, 178
HANDSHAKE, SET_ALL, SET_ONE, CUSTOM_1, CUSTOM_2, FIRE, DISPLAY, HOLD, ABORT, DISCONNECT, LOOP = range(72, 83)
DUMP, WRITE_PIN, READ_PIN, CLIENT_NAME, USE_CARD = 85, 86, 87, 89, 90

TIMES = range(4, 12)  # the parameter codes from WIDTH_1 to DELAY
LEVELS = (2, 3, 17)  # LEVEL_1, LEVEL_2 and RESTING
FLAGS = (1, 14, 15, 16)  # BIPHASIC, then the three settings of a custom train
FORMATS = dict.fromkeys(TIMES, "I") | dict.fromkeys(LEVELS, "H")
FORMATS |= dict.fromkeys((*FLAGS, LINK_1, LINK_2, TRIGGER_MODE), "B")
_PAYLOAD_BYTES = {SET_ALL: FILE_BYTES, FIRE: 1, HOLD: 3, LOOP: 2, WRITE_PIN: 2, READ_PIN: 1, CLIENT_NAME: 6}
_DEFAULT_FILE = b"default.pps"


def _each_output(*codes: int) -> list[tuple[int, int]]:
    return [(code, channel) for channel in CHANNELS for code in codes]


class Layout:
    """An order in which all parameters are sent or stored."""

    def __init__(self, *groups: Iterable[tuple[int, int]]) -> None:
        self._keys = [key for group in groups for key in group]
        self._struct = struct.Struct("<" + "".join(FORMATS.get(code, "B") for code, _ in self._keys))

    def read(self, block: bytes) -> Parameters:
        return dict(zip(self._keys, self._struct.unpack(block), strict=True))

    def write(self, values: Parameters) -> bytes:
        return self._struct.pack(*map(values.__getitem__, self._keys))


WIRE = Layout(
    _each_output(*TIMES),
    _each_output(*LEVELS),
    _each_output(*FLAGS),
    _each_output(LINK_1),
    _each_output(LINK_2),
    [(TRIGGER_MODE, 1), (TRIGGER_MODE, 2)],
)
_FILE = Layout(
    _each_output(*TIMES, FLAGS[0], *LEVELS, *FLAGS[1:]),
    [(TRIGGER_MODE, 1), *_each_output(LINK_1)],
    [(TRIGGER_MODE, 2), *_each_output(LINK_2)],
)
_FACTORY_VALUES = {2: 49152, 3: 16384, 4: 2, 5: 2, 6: 2, 7: 20, 10: 20000, LINK_1: 1, 17: ZERO_VOLTS}
_FACTORY = {key: _FACTORY_VALUES.get(key[0], 0) for key in WIRE.read(bytes(FILE_BYTES))}


class PulsePalEmulator(Emulator):
    """Changing `live` stands for an edit by joystick. `failed` is the COMM. FAILURE screen: every byte is ignored."""

    message_timeout_cycles = 10_000
    reads_in_timer = True
    """Whether every output is frozen while the rest of a message is awaited."""

    def __init__(self, config: PulsePalConfig) -> None:
        super().__init__()
        self.build = config.firmware or 21
        self.live = dict(_FACTORY)
        self.card = {_DEFAULT_FILE: _FILE.write(_FACTORY)}
        self.failed = False
        self.memory_overwritten = False
        self.outputs = [Output(number, self.live, self._current_ua, self.pulses.append) for number in CHANNELS]
        self._isolator = config.isolator
        self._file = _DEFAULT_FILE
        self._inbox = bytearray()
        self._cycle = -1
        self._bursts = 0
        self._booted = 0
        self._blocked_until = 0
        self._waiting_since: int | None = None

    @property
    def output_on(self) -> bool:
        armed = any(self.live[key] for key in _each_output(LINK_1, LINK_2))
        return armed or any(o.running or o.scheduled or o.pending or self._steps(o.level) for o in self.outputs)

    def receive(self, data: bytes) -> None:
        if self.now_us >= self._booted * CYCLE_US and not self.failed:
            self._inbox += data

    def advance(self, until_us: int) -> None:
        while (due := self._next_cycle()) * CYCLE_US <= until_us:
            self._cycle = int(due)
            self.now_us = max(self.now_us, self._cycle * CYCLE_US)
            self._run_cycle()
        self.now_us = until_us

    def next_event_us(self) -> int | None:
        due = self._next_cycle()
        return None if due == NEVER else int(due) * CYCLE_US

    def reboot(self) -> None:
        """The outputs go to 0 V and default.pps is loaded. Bytes that arrive meanwhile are lost."""
        now = self._coming_cycle()
        for output in self.outputs:
            output.halt(now, ZERO_VOLTS)
            output.looping = output.scheduled = output.pending = False
        self._reset_link(_DEFAULT_FILE)
        self._load()
        self._booted = self._blocked_until = now + BOOT_CYCLES

    def trigger(self, line: int) -> None:
        """A rising edge on trigger input 1 or 2, which stays high. In mode 1 it ends a running train."""
        for output in self.outputs:
            if not self.live[LINK_1 if line == 1 else LINK_2, output.number]:
                continue
            if not output.running:
                output.pending = True
            elif self.live[TRIGGER_MODE, line] == 1:
                output.abort(self._coming_cycle())

    def click_joystick(self) -> None:
        """Leaves the failure screen by restoring the factory values, or aborts a train. The host is not told."""
        if self.failed:
            self._reset_link(_DEFAULT_FILE)
            self.live.update(_FACTORY)
            self.card[_DEFAULT_FILE] = _FILE.write(_FACTORY)
        elif any(output.running for output in self.outputs):
            self._blocked_until = self._coming_cycle() + JOYSTICK_CYCLES
        else:
            return
        for output in self.outputs:
            output.abort(self.now_us // CYCLE_US)

    def _message_bytes(self, start: bytes | bytearray) -> int:
        """The length of the message that starts with these bytes. It can grow as more of them arrive."""
        if start[0] != MESSAGE_START:
            return 1
        op, first, second = bytes(start[1:4]).ljust(3, b"\0")
        if op == SET_ONE:
            return 4 + struct.calcsize("<" + FORMATS.get(first, ""))
        if op in (CUSTOM_1, CUSTOM_2):
            return 6 + 6 * min(int.from_bytes(start[2:6], "little"), 5000)
        return {DISPLAY: 3 + first, USE_CARD: 4 + second}.get(op, 2 + _PAYLOAD_BYTES.get(op, 0))

    def _reset_link(self, file: bytes) -> None:
        self._inbox.clear()
        self._file, self._waiting_since, self.failed = file, None, False

    def _coming_cycle(self) -> int:
        return max(self._cycle + 1, math.ceil(self.now_us / CYCLE_US), self._blocked_until)

    def _next_cycle(self) -> float:
        if self.failed:
            return NEVER
        due = NEVER
        if self._waiting_since is not None and len(self._inbox) < self._message_bytes(self._inbox):
            due = self._waiting_since + self.message_timeout_cycles
            if self.reads_in_timer:
                return NEVER if self._inbox[1:2] == bytes([USE_CARD]) else due
        elif self._inbox:
            return self._coming_cycle()
        for output in self.outputs:
            if output.scheduled or (output.pending and not output.running):
                return self._coming_cycle()
            if output.running:
                due = min(due, output.next_cycle)
        return due

    def _run_cycle(self) -> None:
        if self._waiting_since is None or not self.reads_in_timer:
            for output in self.outputs:
                while output.running and output.next_cycle <= self._cycle:
                    output.step(self._cycle)
                output.pending |= output.scheduled
                output.scheduled = False
        if self._inbox and not self._serve() and (self.reads_in_timer or self.failed):
            return
        for output in self.outputs:
            if output.pending and not output.running:
                self._bursts += 1
                output.pending = False
                output.start(self._cycle, self._bursts)

    def _serve(self) -> bool:
        """Handle one message. False if the firmware is waiting for the rest of it, or has given up."""
        size = self._message_bytes(self._inbox)
        if len(self._inbox) < size:
            if self._waiting_since is None:
                self._waiting_since = self._cycle
            if self._cycle < self._waiting_since + self.message_timeout_cycles:
                return False
            self.failed = True
        message = bytes(self._inbox[:size]).ljust(size, b"\0")
        del self._inbox[:size]
        if self._waiting_since is not None:
            self._stall((self._cycle - self._waiting_since) * self.reads_in_timer)
            self._waiting_since = None
        if size > 1:
            self.outbox += self._handle(message[1], message[2:])
        return not self.failed

    def _stall(self, cycles: int) -> None:
        for output in self.outputs:
            output.delay(cycles)

    def _handle(self, op: int, payload: bytes) -> bytes:
        if op == HANDSHAKE:
            return b"K" + self.build.to_bytes(4, "little")
        if op == DUMP:
            return self.card.get(self._file, b"\xff" * FILE_BYTES)
        if op == USE_CARD:
            return self._use_card(payload[0], payload[2:])
        if op == READ_PIN:
            return b"\x00"
        if op == SET_ALL:
            self.live.update(WIRE.read(payload))
        elif op == SET_ONE:
            self._set(payload[0], payload[1], int.from_bytes(payload[2:], "little"))
        elif op == FIRE:
            for output in self.outputs:
                output.scheduled = bool(payload[0] >> (output.number - 1) & 1)
        elif op in (HOLD, LOOP):
            self._command_output(op, payload[0], int.from_bytes(payload[1:], "little"))
        elif op in (ABORT, DISCONNECT):
            for output in self.outputs:
                output.abort(self._cycle)
        return b"\x01" if op in (SET_ALL, SET_ONE, CUSTOM_1, CUSTOM_2, HOLD, LOOP) else b""

    def _set(self, code: int, channel: int, value: int) -> None:
        if (code, channel) in self.live:
            self.live[code, channel] = value
        elif code in FORMATS:
            self.memory_overwritten = True

    def _command_output(self, op: int, channel: int, value: int) -> None:
        if channel not in CHANNELS:
            self.memory_overwritten = True
            return
        output = self.outputs[channel - 1]
        if op == HOLD:
            output.hold(self._cycle, value)
        elif value:
            output.looping = output.scheduled = True
        else:
            output.looping = False
            output.abort(self._cycle)

    def _use_card(self, action: int, name: bytes) -> bytes:
        self._file = name
        self._stall(CARD_CYCLES)
        self._blocked_until = self._cycle + 1 + CARD_CYCLES
        if action == 1:
            self.card[name] = _FILE.write(self.live)
        elif action == 2 and self._load():
            return WIRE.write(self.live)
        elif action == 3:
            self.card.pop(name, None)
        return b""

    def _load(self) -> bool:
        """Apply the current file or, if there is none, the factory values."""
        stored = self.card.get(self._file)
        self.live.update(_FACTORY if stored is None else _FILE.read(stored))
        return stored is not None

    @staticmethod
    def _steps(level: int) -> int:
        """The converter has 12 bits."""
        return (level >> 4) - 2048

    def _current_ua(self, level: int) -> float:
        if not (steps := self._steps(level)) or math.isinf(self.load_ohm):
            return 0.0
        return math.copysign(min(abs(steps) * 20 / 4096 * self._isolator.gain, self._isolator.maximum), steps)
