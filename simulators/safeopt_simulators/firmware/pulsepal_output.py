"""One output of the Pulse Pal emulator: its waveform, edge by edge, and the pulses that result."""

import math
from collections.abc import Callable
from enum import Enum, auto

from safeopt_simulators.firmware.base import Pulse

CYCLE_US = 50
GLITCH_US = 5
"""How long a level lasts when it is aborted in the very cycle that drives it."""
ZERO_VOLTS = 32768
NEVER = math.inf

BIPHASIC, LEVEL_1, LEVEL_2, WIDTH_1, GAP, WIDTH_2, INTERVAL, BURST, BURST_INTERVAL, DURATION, DELAY = range(1, 12)
LINK_1, LINK_2, RESTING, TRIGGER_MODE = 12, 13, 17, 128

Parameters = dict[tuple[int, int], int]
"""Values by parameter code and channel."""


class Stage(Enum):
    IDLE = auto()
    BETWEEN = auto()
    PHASE_1 = auto()
    GAP = auto()
    PHASE_2 = auto()


class Output:
    """Times are cycles. `changes` lists every level that was driven, as (µs, level code)."""

    def __init__(
        self, number: int, live: Parameters, current_ua: Callable[[int], float], record: Callable[[Pulse], None]
    ) -> None:
        self.number = number
        self.looping = False
        self.scheduled = False
        self.pending = False
        self.level = ZERO_VOLTS
        self.changes: list[tuple[int, int]] = []
        self._live = live
        self._current_ua = current_ua
        self._record = record
        self._stage = Stage.IDLE
        self._origin = self._edge = self._end = NEVER
        self._burst = 0
        self._since = 0
        self._phases: list[tuple[float, int]] = []
        self._pulse_start = 0

    @property
    def running(self) -> bool:
        return self._stage is not Stage.IDLE

    @property
    def next_cycle(self) -> float:
        return self._edge if self.looping else min(self._edge, self._end)

    def start(self, cycle: int, burst: int) -> None:
        """A level reaches the converter one cycle after it is chosen."""
        self._stage = Stage.BETWEEN
        self._burst = burst
        self._origin = self._edge = cycle + 1 + self._value(DELAY)
        self._end = self._origin + self._value(DURATION)

    def abort(self, cycle: int) -> None:
        """Drop to the resting level, even inside a pulse. Fires that wait, and the loop flag, are left alone."""
        self.halt(cycle, self._value(RESTING))

    def halt(self, cycle: int, level: int) -> None:
        self._origin = self._edge = self._end = NEVER
        self._enter(Stage.IDLE, cycle, level)

    def hold(self, cycle: int, level: int) -> None:
        """Drive a level until the next edge or abort."""
        self._enter(self._stage, cycle, level)

    def delay(self, cycles: int) -> None:
        """The timer stood still for this long."""
        self._origin += cycles
        self._edge += cycles
        self._end += cycles

    def step(self, cycle: int) -> None:
        """Take the edge that is due. The end of the train goes before any other."""
        if not self.looping and cycle >= self._end:
            self.abort(cycle)
        elif self._stage is Stage.BETWEEN:
            self._begin_pulse(cycle)
        elif self._stage is Stage.PHASE_2 or not self._value(BIPHASIC):
            self._enter(Stage.BETWEEN, cycle, self._value(RESTING))
            self._edge = cycle + self._value(INTERVAL)
        elif self._stage is Stage.PHASE_1 and self._value(GAP):
            self._enter(Stage.GAP, cycle, self._value(RESTING))
            self._edge = cycle + self._value(GAP)
        else:
            self._enter(Stage.PHASE_2, cycle, self._value(LEVEL_2))
            self._edge = cycle + (self._value(WIDTH_2) or NEVER)

    def _begin_pulse(self, cycle: int) -> None:
        on, off = self._value(BURST), self._value(BURST_INTERVAL)
        if on and off and (into := (cycle - self._origin) % (on + off)) >= on:
            self._edge = cycle + on + off - into
        else:
            self._enter(Stage.PHASE_1, cycle, self._value(LEVEL_1))
            self._edge = cycle + (self._value(WIDTH_1) or NEVER)

    def _enter(self, stage: Stage, cycle: int, level: int) -> None:
        """Close the stretch that ends now. Current outside a pulse is recorded as a pulse of one phase."""
        outside = (Stage.IDLE, Stage.BETWEEN)
        current_ua = self._current_ua(self.level)
        if self._stage not in outside or current_ua:
            if not self._phases:
                self._pulse_start = self._since
            self._phases.append((current_ua, (cycle - self._since) * CYCLE_US or GLITCH_US))
            if stage in outside or self._stage in outside:
                self._record(Pulse(self.number, self._pulse_start * CYCLE_US, tuple(self._phases), self._burst))
                self._phases.clear()
        if level != self.level:
            self.changes.append((cycle * CYCLE_US, level))
        self._stage, self._since, self.level = stage, cycle, level

    def _value(self, code: int) -> int:
        return self._live[code, self.number]
