"""An A-M Systems Model 4100, from its maker's description of the commands.

Where that is silent, it does what is worst for a driver: a stop cuts a pulse short, a trigger during a train is
remembered, a count of 0 never ends, a refusal has no *, and a change of mode converts no amplitude. The wording of a
refusal, the time to start up and the settings at power-up are made up.
"""

import itertools
import math
import re
from collections.abc import Iterator

from safeopt_devices.ams4100.config import Ams4100Config
from safeopt_simulators.firmware.base import Emulator, Pulse
from safeopt_simulators.firmware.playback import Playback, held_to

BOOT_US, START_US = 2_000_000, 100
COMPLIANCE_V, WARNING_UV = 200, 50_000_000

MODE, AUTO, OUTPUT_OFF, SERIAL_NUMBER, LIBRARY = (0, 0), (0, 3), (0, 5), (1, 6), (4, 0)
TRAIN_TYPE, TRAIN_DELAY, TRAIN_DURATION, TRAIN_PERIOD, TRAINS, IS_OFFSET, LEVEL = ((7, item) for item in range(7))
SHAPE, DELAY, COUNT, PERIOD, DURATION_1, AMPLITUDE_1, GAP, DURATION_2, AMPLITUDE_2 = range(2, 11)


def _from(low: int, high: int = 90_000_000_000) -> range:
    return range(low, high + 1)


_AMPLITUDE = _from(-200_000_000, 200_000_000)
_EVENT = {
    SHAPE: (range(4), 0),
    DELAY: (_from(0), 0),
    COUNT: (_from(0, 99_999), 10),
    PERIOD: (_from(2), 10_000),
    DURATION_1: (_from(1), 1000),
    AMPLITUDE_1: (_AMPLITUDE, 5_000_000),
    GAP: (_from(0), 0),
    DURATION_2: (_from(0), 1000),
    AMPLITUDE_2: (_AMPLITUDE, -5_000_000),
}
_MENUS = {
    MODE: (range(6), 0),
    (0, 1): (range(8), 1),
    (0, 2): (range(2), 0),
    AUTO: (range(3), 2),
    OUTPUT_OFF: (range(2), 0),
    (1, 0): (range(2), 0),
    (1, 1): (range(9), 1),
    (1, 2): (range(9), 3),
    SERIAL_NUMBER: (range(0), 41_007),
    LIBRARY: (_from(1, 20), 2),
    TRAIN_TYPE: (range(2), 0),
    TRAIN_DELAY: (_from(0), 1000),
    TRAIN_DURATION: (_from(2), 100_000),
    TRAIN_PERIOD: (_from(2), 200_000),
    TRAINS: (_from(0, 99_999), 2),
    IS_OFFSET: (range(2), 0),
    LEVEL: (_AMPLITUDE, 0),
} | {(9 + library, item): entry for library in range(1, 21) for item, entry in _EVENT.items()}
"""By menu and item: the values that it takes, and the one at power-up."""


class _Refused(Exception):
    pass


def _keyword(word: str, *keywords: str) -> str:
    """A keyword may be cut to any prefix that only it has."""
    matches = [keyword for keyword in keywords if keyword.startswith(word)]
    if len(matches) != 1:
        raise _Refused
    return matches[0]


def _numbers(words: list[str], count: int) -> list[int]:
    if len(words) != count or not all(re.fullmatch(r"-?[0-9]{1,18}", word) for word in words):
        raise _Refused
    return [int(word) for word in words]


class Ams4100Emulator(Emulator):
    """Changing `stored` stands for the front panel. `in_force` is what was stored when timing was last started.

    Mixed trains, ramps and the analogue input are accepted and never played.
    """

    def __init__(self, config: Ams4100Config) -> None:
        super().__init__()
        self.revision, self.pin = config.firmware or "M2_F1", config.pin
        self.button_in = True
        self._most_ua = config.maximum
        self._playback = Playback(self._record)
        self._triggers = 0
        self._power_up()
        self._booted_us = 0

    def _power_up(self) -> None:
        self.stored = {key: value for key, (_, value) in _MENUS.items()}
        self.in_force = dict(self.stored)
        self.running = self.free_run = self.relay_open = self._remembered = False
        self._busy_until_us: float | None = None
        self._line = b""

    @property
    def output_on(self) -> bool:
        unprompted = self.in_force[LEVEL] != 0 or self.in_force[MODE] > 1
        return self.running or (unprompted and self._connected)

    @property
    def in_train(self) -> bool:
        return self._busy_until_us is not None

    def receive(self, data: bytes) -> None:
        if self.now_us < self._booted_us:
            return
        *lines, self._line = (self._line + data).split(b"\r")
        for line in lines:
            try:
                answer = "".join(f"{value}\r\n" for value in (*self._obey(line.decode("latin-1")), "*"))
            except _Refused as refusal:
                answer = f"{str(refusal) or 'Bad command ?'}\r\n"
            self.outbox += line + b"\r\r\n" + answer.encode()

    def advance(self, until_us: int) -> None:
        while self._busy_until_us is not None and self._busy_until_us <= until_us:
            self.now_us, self._busy_until_us = int(self._busy_until_us), None
            self._playback.advance(self.now_us)
            self._playback.cut(self.now_us)
            if self.free_run or self._remembered:
                self._remembered = False
                self.trigger()
        self._playback.advance(until_us)
        self.now_us = until_us

    def next_event_us(self) -> int | None:
        due = min(self._playback.next_event_us or math.inf, self._busy_until_us or math.inf)
        return None if due == math.inf else int(due)

    def reboot(self) -> None:
        self._playback.cut(self.now_us)
        self._power_up()
        self._booted_us = self.now_us + BOOT_US

    def trigger(self) -> None:
        """The command, or an edge on the trigger input."""
        if self.in_train:
            self._remembered = True
        elif self.running:
            self._triggers += 1
            held, start_us = self.in_force, self.now_us + START_US + self.in_force[TRAIN_DELAY]
            last_us = (held[TRAINS] - 1) * held[TRAIN_PERIOD] if held[TRAINS] else math.inf
            self._busy_until_us = start_us + last_us + held[TRAIN_DURATION]
            self._playback.play(self._pulses(start_us, self._triggers))

    @property
    def _connected(self) -> bool:
        return self.button_in and not self.relay_open and not self.in_force[OUTPUT_OFF]

    def _obey(self, line: str) -> list[object]:
        words = line.replace(",", " ").split()
        pin = words.pop(0) if words and words[0].isdecimal() else None
        if len(words) < 2:
            raise _Refused
        if _keyword(words[0], "get", "set") == "get":
            return [self._get(_keyword(words[1], "revision", "menu", "condition"), words[2:])]
        if pin != (None if self.revision.startswith("M1_") else str(self.pin)):
            raise _Refused
        self._set(_keyword(words[1], "menu", "active", "trigger", "relay"), words[2:])
        return []

    def _get(self, what: str, words: list[str]) -> object:
        numbers = _numbers(words, 2 if what == "menu" else 0)
        if what == "revision":
            return self.revision
        if what == "condition":
            first = self.button_in | self.running << 1 | self.in_train << 2
            return chr(0x40 | first) + chr(0x40 | self.free_run << 1 | self.relay_open << 2)
        if (key := (numbers[0], numbers[1])) not in self.stored:
            raise _Refused
        return self.stored[key]

    def _set(self, what: str, words: list[str]) -> None:
        if what == "menu":
            menu, item, value = _numbers(words, 3)
            if (menu, item) not in _MENUS or value not in _MENUS[menu, item][0]:
                raise _Refused
            self.stored[menu, item] = value
        elif len(words) != 1:
            raise _Refused
        elif what == "relay":
            self.relay_open = _keyword(words[0], "open", "close") == "open"
        elif what == "active":
            self._time(_keyword(words[0], "run", "stop") == "run")
        elif (kind := _keyword(words[0], "one", "free", "none")) == "one":
            self.trigger()
        else:
            self.free_run = kind == "free"
            if self.free_run and not self.in_train:
                self.trigger()

    def _time(self, run: bool) -> None:
        self._playback.cut(self.now_us)
        self.running, self._remembered, self._busy_until_us = False, False, None
        if run:
            if self.stored[MODE] == 0 and abs(self.stored[9 + self.stored[LIBRARY], AMPLITUDE_1]) > WARNING_UV:
                raise _Refused("Output over 50 V. Send OK to go on")
            self.in_force, self.running = dict(self.stored), True
            if self.free_run:
                self.trigger()

    def _pulses(self, start_us: int, number: int) -> Iterator[Pulse]:
        held = self.in_force
        event = {item: held[9 + held[LIBRARY], item] for item in _EVENT}
        if held[MODE] > 1 or held[TRAIN_TYPE] or event[SHAPE] == 3:
            return
        first, mirrored = (event[AMPLITUDE_1], event[DURATION_1]), (-event[AMPLITUDE_1], event[DURATION_1])
        second = mirrored if event[SHAPE] == 1 else (event[AMPLITUDE_2], event[DURATION_2])
        stretches = [first, (0, event[GAP]), second] if event[SHAPE] else [first]
        phases = tuple((float(level), length) for level, length in stretches if length)
        offsets = range(event[DELAY], held[TRAIN_DURATION], event[PERIOD])
        offsets = offsets[: event[COUNT]] if event[COUNT] and held[AUTO] != 2 else offsets
        for train in range(held[TRAINS]) if held[TRAINS] else itertools.count():
            if not offsets:
                return
            for offset_us in offsets:
                yield Pulse(1, start_us + train * held[TRAIN_PERIOD] + offset_us, phases, number)

    def _record(self, pulse: Pulse) -> None:
        """In voltage mode the same numbers are microvolts."""
        if self._connected:
            if self.in_force[MODE] == 0:
                phases = tuple((uv / self.load_ohm, us) for uv, us in pulse.phases)
                pulse = Pulse(pulse.channel, pulse.start_us, phases, pulse.burst)
            self.pulses.append(held_to(pulse, min(self._most_ua, COMPLIANCE_V * 1e6 / self.load_ohm)))
