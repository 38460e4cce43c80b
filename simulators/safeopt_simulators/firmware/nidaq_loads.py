"""What can be on the other end of a DAQ's analogue outputs: isolators, or a DS8R's rear trigger."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from safeopt_simulators.firmware.base import Pulse
from safeopt_simulators.firmware.ds8r import Ds8rEmulator
from safeopt_simulators.firmware.nidaqmx_stand_in import Floats
from safeopt_simulators.firmware.playback import Playback

LOGIC_HIGH_V = 3.0


class Isolators:
    """One on each output. Its current follows the voltage, also a voltage that is left standing."""

    def __init__(self, ua_per_v: float, record: Callable[[Pulse], None]) -> None:
        self._ua_per_v, self._record = ua_per_v, record
        self._ended: list[Pulse] = []
        self._playback = Playback(self._ended.append)
        self._standing: dict[int, Pulse] = {}  # each one's last phase goes on
        self._bursts = 0

    @property
    def is_on(self) -> bool:
        return bool(self._standing) or self.next_event_us() is not None

    def next_event_us(self) -> int | None:
        return self._playback.next_event_us

    def advance(self, until_us: int) -> None:
        self._playback.advance(until_us)
        while self._ended:
            self._record(self._ended.pop(0))

    def play(self, output: int, start_us: int, volts: Floats, rate_hz: float) -> None:
        self.hold(output, start_us, 0.0)
        self._bursts += 1
        self._playback.play(self._pulses(output, start_us, volts, rate_hz))

    def freeze(self, output: int, now_us: int, volts: float) -> None:
        """The buffer stops, and the output stays at this voltage."""
        self._playback.cut(now_us)
        if volts and self._ended:
            self._standing[output] = self._ended.pop()
        else:
            self.hold(output, now_us, volts)
        self.advance(now_us)

    def hold(self, output: int, now_us: int, volts: float) -> None:
        if pulse := self._standing.pop(output, None):
            *before, (current_ua, _) = pulse.phases
            length_us = max(now_us - pulse.start_us - sum(us for _, us in before), 1)
            self._record(replace(pulse, phases=(*before, (current_ua, length_us))))
        if volts:
            self._standing[output] = Pulse(output, now_us, ((volts * self._ua_per_v, 0),), self._bursts)

    def _pulses(self, output: int, start_us: int, volts: Floats, rate_hz: float) -> Iterator[Pulse]:
        """A phase, and the next one if that has the other sign, are one pulse."""
        edges = np.flatnonzero(np.diff(volts, prepend=0.0, append=0.0))
        times = [start_us + round(edge * 1e6 / rate_hz) for edge in edges.tolist()]
        levels = (volts[edges[:-1]] * self._ua_per_v).tolist()
        phases = deque(each for each in zip(levels, times, times[1:], strict=False) if each[0])
        while phases:
            current_ua, begin_us, end_us = phases.popleft()
            shape = [(current_ua, end_us - begin_us)]
            if phases and phases[0][0] * current_ua < 0:
                second_ua, second_us, last_us = phases.popleft()
                shape += [(0.0, second_us - end_us), (second_ua, last_us - second_us)]
            yield Pulse(output, begin_us, tuple(shape), self._bursts)


class RearTrigger:
    """One output goes to a DS8R, which fires on each rising edge."""

    def __init__(self, ds8r: Ds8rEmulator, output: int) -> None:
        self._ds8r, self._output = ds8r, output
        self._edges_us: deque[int] = deque()

    @property
    def is_on(self) -> bool:
        return bool(self._edges_us) or self._ds8r.next_event_us() is not None

    def next_event_us(self) -> int | None:
        return self._edges_us[0] if self._edges_us else self._ds8r.next_event_us()

    def advance(self, until_us: int) -> None:
        while self._edges_us and self._edges_us[0] <= until_us:
            self._ds8r.advance(self._edges_us.popleft())
            self._ds8r.rear_trigger()
        self._ds8r.advance(until_us)

    def play(self, output: int, start_us: int, volts: Floats, rate_hz: float) -> None:
        if output == self._output:
            rises = np.flatnonzero(np.diff((volts >= LOGIC_HIGH_V).astype(int), prepend=0) > 0)
            self._edges_us = deque(start_us + round(rise * 1e6 / rate_hz) for rise in rises.tolist())

    def freeze(self, output: int, now_us: int, volts: float) -> None:
        self._edges_us.clear()

    def hold(self, output: int, now_us: int, volts: float) -> None:
        if output == self._output and volts >= LOGIC_HIGH_V:
            self._ds8r.rear_trigger()
