"""Firmware 22 of the Pulse Pal 2 and 3, from its maker's protocol description and source.

It plays trains as build 21 does. Messages are read beside the timer, so a message in pieces freezes no output until it
is given up. The levels that were filled in then stay on the outputs, which on a unit depends on a race.
"""

import struct

from safeopt_devices.pulsepal.config import PulsePalConfig
from safeopt_simulators.firmware import pulsepal as older
from safeopt_simulators.firmware.pulsepal import CHANNELS, FLAGS, FORMATS, LEVELS, TIMES, Layout, PulsePalEmulator
from safeopt_simulators.firmware.pulsepal_output import CYCLE_US, LINK_1, LINK_2, RESTING, TRIGGER_MODE, Parameters

SET_EACH, SET_BLOCK, SEND_LIVE, SEND_HARDWARE, STOP_SOME = 91, 92, 93, 94, 98
LOOPING, PARAM_SYNC = 18, 3
QUIET_US = 100_000
DONE, REJECTED = b"\x01", b"\x00"


def _layout(*codes: int) -> Layout:
    return Layout(
        [(code, channel) for code in (*codes, LINK_1, LINK_2) for channel in CHANNELS],
        [(TRIGGER_MODE, 1), (TRIGGER_MODE, 2)],
    )


_LIVE, _BLOCK = _layout(*TIMES, *LEVELS, *FLAGS), _layout(*TIMES, *LEVELS, *FLAGS, LOOPING)


def emulator_for(config: PulsePalConfig) -> PulsePalEmulator:
    """The firmware that the study names, or else build 21."""
    return PulsePal22Emulator(config) if config.firmware == 22 else PulsePalEmulator(config)


class PulsePal22Emulator(PulsePalEmulator):
    """`waiting` is a block of settings that trigger mode 3 holds back until an edge."""

    message_timeout_cycles = QUIET_US // CYCLE_US
    reads_in_timer = False

    def __init__(self, config: PulsePalConfig) -> None:
        super().__init__(config)
        self.build, self.hardware, self.cycle_us = 22, 3, CYCLE_US
        self.waiting: Parameters | None = None
        self._discard_until_us: int | None = None

    def receive(self, data: bytes) -> None:
        if self._discard_until_us is None:
            super().receive(data)
        else:
            self._discard_until_us = self.now_us + QUIET_US

    def advance(self, until_us: int) -> None:
        super().advance(until_us)
        if self._discard_until_us is not None and self._discard_until_us <= until_us:
            self._discard_until_us = None
            self.outbox += REJECTED

    def next_event_us(self) -> int | None:
        return min((due for due in (super().next_event_us(), self._discard_until_us) if due is not None), default=None)

    def reboot(self) -> None:
        """It always starts with the factory values."""
        self.card.clear()
        self.waiting = self._discard_until_us = None
        super().reboot()

    def trigger(self, line: int) -> None:
        if self.live[TRIGGER_MODE, line] != PARAM_SYNC:
            super().trigger(line)
        elif self.waiting is not None:
            self._program(self.waiting)

    def _message_bytes(self, start: bytes | bytearray) -> int:
        op, code = bytes(start[1:3]).ljust(2, b"\0")
        if start[0] != older.MESSAGE_START or op not in (SET_EACH, SET_BLOCK, STOP_SOME):
            return super()._message_bytes(start) + (start[0] == older.MESSAGE_START and (op, code) == (74, LOOPING))
        values = struct.calcsize("<" + FORMATS.get(code, "B" * (code == LOOPING))) * (2 if code == TRIGGER_MODE else 4)
        return {SET_EACH: 3 + values, SET_BLOCK: 184, STOP_SOME: 3}[op]

    def _handle(self, op: int, payload: bytes) -> bytes:
        reply = self._obey(op, payload)
        return b"" if self.failed else reply

    def _obey(self, op: int, payload: bytes) -> bytes:
        if op == SEND_LIVE:
            return _LIVE.write(self.live)
        if op == SEND_HARDWARE:
            return struct.pack("<BIBI", self.hardware, self.cycle_us, 2 * self.hardware - 2, 5000)
        if op in (older.SET_ONE, SET_EACH):
            return self._set_parameter(payload[0], payload[1:], each=op == SET_EACH)
        if op == SET_BLOCK and PARAM_SYNC in (self.live[TRIGGER_MODE, 1], self.live[TRIGGER_MODE, 2]):
            self.waiting = _BLOCK.read(payload)
            return DONE
        if op in (older.SET_ALL, SET_BLOCK):
            return self._program((_BLOCK if op == SET_BLOCK else older.WIRE).read(payload))
        if op in (older.HOLD, older.LOOP) and (payload[0] not in CHANNELS or (op == older.LOOP and payload[1] > 1)):
            return REJECTED
        if op == older.LOOP and payload[1]:  # unlike build 21, it does not fire
            return self._program({(LOOPING, payload[0]): 1})
        if op == STOP_SOME:
            for output in self.outputs:
                if payload[0] >> (output.number - 1) & 1:
                    output.abort(self._cycle)
        if op == older.USE_CARD:
            loaded = super()._handle(op, payload)
            return DONE if payload[0] in (1, 3) or loaded else REJECTED
        return super()._handle(op, payload)

    def _set_parameter(self, code: int, data: bytes, each: bool) -> bytes:
        if code not in (*FORMATS, LOOPING):  # its length is not known either
            self._inbox.clear()
            self._discard_until_us = self.now_us + QUIET_US
            return b""
        channels = CHANNELS[:2] if code == TRIGGER_MODE else CHANNELS
        if each:
            values = struct.unpack(f"<{len(channels)}{FORMATS.get(code, 'B')}", data)
            return self._program({(code, channel): value for channel, value in zip(channels, values, strict=True)})
        if data[0] not in channels:
            return REJECTED
        return self._program({(code, data[0]): int.from_bytes(data[1:], "little")})

    def _program(self, values: Parameters) -> bytes:
        """A flag that is out of range becomes 0. A resting level is driven at once."""
        most = dict.fromkeys(FLAGS, 1) | {FLAGS[1]: 2 * self.hardware - 2, TRIGGER_MODE: self.hardware}
        wrong = {key: 0 for key, value in values.items() if value > most.get(key[0], value)}
        for (code, channel), value in (values | wrong).items():
            output = self.outputs[channel - 1]
            if code != LOOPING:
                self.live[code, channel] = value
            elif output.looping and not value:
                output.abort(self._cycle)
            if code == LOOPING:
                output.looping = bool(value)
            elif code == RESTING:
                output.hold(self._cycle, value)
        if PARAM_SYNC not in (self.live[TRIGGER_MODE, 1], self.live[TRIGGER_MODE, 2]):
            self.waiting = None
        return REJECTED if wrong else DONE
