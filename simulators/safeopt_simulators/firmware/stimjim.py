"""The StimJim's firmware, including the bugs that a driver must avoid."""

import math
import re
from dataclasses import dataclass, field
from datetime import date

from safeopt_devices.config import StimulatorConfig
from safeopt_simulators.firmware.base import Emulator, Pulse

MODE_NAMES = ("Voltage output", "Current output", "No output (high-Z)", "No output (grounded)")
VOLTAGE, CURRENT, HIGH_Z, GROUNDED = range(4)
SLOTS = 100
DAC_STEP = (0.4574, 0.1017)
ADC_STEP = (2.44, 0.85)
"""mV in mode 0, µA in mode 1."""
COMPLIANCE_UV = 13.7e6
LONGEST_PERIOD_US = 71_580_000
CRLF_SINCE, STOP_SINCE, MARKERS_SINCE = date(2020, 10, 3), date(2020, 10, 9), date(2024, 8, 21)
INVALID = "Invalid PulseTrain index."


@dataclass
class _Slot:
    modes: list[int] = field(default_factory=lambda: [GROUNDED, GROUNDED])
    period_us: int = 10_000
    duration_us: int = 500_000
    stages: list[list[int]] = field(default_factory=list)

    @property
    def channels(self) -> list[int]:
        return [channel for channel in (0, 1) if self.modes[channel] < HIGH_Z and self.stages]

    @property
    def pulse_us(self) -> int:
        return sum(us for _, _, us in self.stages)

    def unit(self, channel: int) -> str:
        return "mV" if self.modes[channel] == VOLTAGE else "uA"


@dataclass
class _Run:
    slot: _Slot
    burst: int
    start_us: int
    period_us: int
    tick_us: int
    count: int = 0
    sums: dict[tuple[int, int], int] = field(default_factory=dict)


def _scan(text: str) -> list[int]:
    """The leading integers of a comma-separated list, as C's sscanf would find them."""
    found = re.match(r"\s*[+-]?[0-9]{1,20}(?:,\s*[+-]?[0-9]{1,20})*", text, re.ASCII)
    return [int(part) for part in found[0].split(",")] if found else []


def _unsigned(value: int) -> int:
    return value % 2**32


class StimJimEmulator(Emulator):
    """`built` picks the firmware's age and `offset` is the unit's own zero for current, in DAC codes.

    `hazards` lists what real firmware would have met with a crash or a harmful output, and `dac_codes` lists every
    change of each channel's output.
    """

    _input: bytes

    def __init__(self, config: StimulatorConfig | None = None, built: date = MARKERS_SINCE, offset: int = 0) -> None:
        super().__init__()
        self.hazards: list[str] = []
        self.dac_codes: tuple[list[int], list[int]] = ([], [])
        self._built = built
        self._offsets = (0, offset)
        self._bursts = 0
        self._power_up()

    def receive(self, data: bytes) -> None:
        self._input += data
        self._read_lines()

    def advance(self, until_us: int) -> None:
        while (tick_us := self.next_event_us()) is not None and tick_us <= until_us:
            self.now_us = tick_us
            self._tick(next(timer for timer, run in self._runs.items() if run.tick_us == tick_us))
            self._read_lines()
        self.now_us = until_us

    def next_event_us(self) -> int | None:
        return min((run.tick_us for run in self._runs.values()), default=None)

    def reboot(self) -> None:
        self._power_up()
        self._say("Booting StimJim on Teensy 3.5!", "Initializing triggers inputs...")
        self._say("ADC offsets (+-2.5V): 0.000000, 0.000000", "ADC offsets (+-10V): 0.000000, 0.000000")
        self._say(f"current offsets: {self._offsets[1]}, {self._offsets[1]}", "voltage offsets: 0, 0")
        self._say("", "Ready to go!", "", "")

    @property
    def output_on(self) -> bool:
        running = any(run.slot.channels for run in self._runs.values())
        return running or bool(self._armed) or min(self._modes) < HIGH_Z

    def trigger(self, number: int) -> None:
        """An edge on BNC input 0 or 1."""
        if number in self._armed:
            self._start("TU"[number], self._armed[number])

    def _power_up(self) -> None:
        self._slots = [_Slot() for _ in range(SLOTS)]
        if self._built < STOP_SINCE:  # live for 10 s; the amplitudes are made up
            self._slots = [_Slot([1, 1], 10_000, 10**7, [[100, 100, 100], [-100, -100, 100]]) for _ in range(SLOTS)]
        self._runs: dict[str, _Run] = {}
        self._have_run: set[str] = set()
        self._armed: dict[int, int] = {}
        self._modes = [GROUNDED, GROUNDED]
        self._steady_codes = [0, 0]
        self._input = b""

    def _read_lines(self) -> None:
        while b"\n" in self._input and not self._starved():
            line, _, self._input = self._input.partition(b"\n")
            if len(line) > 1000:
                self.hazards.append("a long line overwrote memory")
            else:
                self._obey(line.removesuffix(b"\r").decode("latin-1"))

    def _starved(self) -> bool:
        """Pulses that run back to back leave the firmware no time to read its serial input."""
        return any(run.slot.pulse_us > run.period_us for run in self._runs.values())

    def _say(self, *lines: str) -> None:
        ending = "\r\n" if self._built >= CRLF_SINCE else "\n"
        self.outbox += "".join(line + ending for line in lines).encode("ascii")

    def _obey(self, line: str) -> None:
        letter, rest = line[:1], line[1:]
        first, second, third = [*_scan(rest), 0, 0, 0][:3]
        if letter == "S":
            self._define(first, rest)
        elif letter in ("T", "U"):
            self._start_or_stop(letter, first)
        elif letter in ("R", "M", "E", "A", "V") and first not in (0, 1):
            self.hazards.append(f"{letter} named a channel that does not exist")
        elif letter == "R":
            self._route_trigger(first, second, third)
        elif letter == "M":
            self._modes[first] = second if 0 <= second <= GROUNDED else GROUNDED
            self._output(first, self._steady_codes[first] if self._modes[first] < HIGH_Z else 0)
            self._say(f"Set channel {first} to mode {second}")
        elif letter == "E":
            mode = CURRENT if second else VOLTAGE
            level = self._level(mode, self._steady_codes[first]) if self._modes[first] == mode else 0
            raw = round(level / ADC_STEP[mode])
            self._say(f"Read value: {raw} ({int(raw * ADC_STEP[mode])}{'uA' if mode else 'mV'})")
        elif letter in ("A", "V"):
            self._hold(first, second, in_millivolts=letter == "V")
        elif letter in ("C", "D"):
            self.hazards.append("C swept a voltage across the electrodes" if letter == "C" else "D overran its buffer")

    def _define(self, number: int, text: str) -> None:
        if not 0 <= number < SLOTS:
            self._say(INVALID)
            return
        slot = self._slots[number]
        header, *groups = text.split(";")
        given = _scan(header)[1:5]
        values = given + [*slot.modes, slot.period_us, slot.duration_us][len(given) :]
        slot.modes = [mode if 0 <= mode <= GROUNDED else GROUNDED for mode in values[:2]]
        slot.period_us, slot.duration_us = map(_unsigned, values[2:])
        if len(given) == 4:
            slot.stages = []
            for stage in map(_scan, groups):
                if len(stage) < 3:
                    break
                slot.stages.append([stage[0], stage[1], _unsigned(stage[2])])
            if len(slot.stages) > 10:
                self.hazards.append("more than ten stages overwrote memory")
        self._describe(number, slot)

    def _describe(self, number: int, slot: _Slot) -> None:
        hertz = 1e6 / slot.period_us if slot.period_us else math.inf
        self._say("-" * 34, f"Parameters for PulseTrain[{number}]")
        self._say(*(f"  mode[ch{channel}]: {mode} ({MODE_NAMES[mode]})" for channel, mode in enumerate(slot.modes)))
        self._say(f"  period:    {slot.period_us} usec ({slot.period_us / 1e6:.3f} sec, {hertz:.3f} Hz)")
        self._say(f"  duration:  {slot.duration_us} usec ({slot.duration_us / 1e6:.3f} sec)")
        self._say("", "  stage    duration     output0   output1")
        for j, (first, second, us) in enumerate(slot.stages):
            self._say(f"   {j:2}  {us:7} usec {first:8}{slot.unit(0)} {second:8}{slot.unit(1)}")
        self._say("-" * 34, "")

    def _start_or_stop(self, timer: str, number: int) -> None:
        if number >= SLOTS:
            self._say(INVALID)
        elif number >= 0:
            self._start(timer, number)
        elif self._built >= STOP_SINCE:
            if timer not in self._have_run:
                self.hazards.append(f"stopping timer {timer} before it had run followed a null pointer")
            self._runs.pop(timer, None)
            self._say(f"Forcing {timer} train to stop")

    def _route_trigger(self, number: int, slot: int, as_output: int) -> None:
        markers = self._built >= MARKERS_SINCE
        if slot >= SLOTS:
            self._say(INVALID)
        elif slot >= 0 and not (as_output and markers):
            self._armed[number] = slot
            self._say(f"Attaching interrupt to IN{number} to run PulseTrain[{slot}]")
        else:
            self._armed.pop(number, None)
            self._say(f"Detaching interrupt to IN{number}")
            if markers:
                self._say(f"Programming IN{number} as output that indicates activity on output {number}")

    def _hold(self, channel: int, value: int, in_millivolts: bool) -> None:
        code = int(value / DAC_STEP[0]) if in_millivolts else value
        if not -(2**15) <= code < 2**15:
            self._say(f"{code} is out of range.")
            return
        self.hazards.append("a steady level was set")
        self._steady_codes[channel] = code
        self._output(channel, code if self._modes[channel] < HIGH_Z else 0)
        self._say(f"Set channel {channel} to amplitude {value}" + (f" mV (dac value {code})." if in_millivolts else ""))

    def _start(self, timer: str, number: int) -> None:
        slot = self._slots[number]
        timed = 0 < slot.period_us <= LONGEST_PERIOD_US
        self._bursts += 1
        self._have_run.add(timer)
        self._runs[timer] = _Run(slot, self._bursts, self.now_us, slot.period_us, self.now_us)
        if not timed:
            name = f"IT{'TU'.index(timer)}"
            self._say(f"start{name}: failure to initiate IntervalTimer {name}")
        self._say("", f"Started {timer} train with parameters of PulseTrain {number}")
        self._tick(timer)
        if not timed:
            self._runs.pop(timer, None)

    def _tick(self, timer: str) -> None:
        run = self._runs[timer]
        if self.now_us - run.start_us >= run.slot.duration_us:
            self._summarise(self._runs.pop(timer))
            return
        for channel in run.slot.channels:
            self._pulse(run, channel)
        run.count += 1
        run.tick_us += max(run.period_us, run.slot.pulse_us)

    def _pulse(self, run: _Run, channel: int) -> None:
        mode = run.slot.modes[channel]
        phases = []
        for j, stage in enumerate(run.slot.stages):
            code = (int(stage[channel] / DAC_STEP[mode] + self._offsets[mode]) + 2**15) % 2**16 - 2**15
            self._output(channel, code)
            level = self._level(mode, code)
            phases.append((level if mode else 1000 * level / self.load_ohm, stage[2]))
            sample = round(max(-10_000, min(level, 10_000)) / ADC_STEP[mode]) * ADC_STEP[mode]
            run.sums[j, channel] = int(run.sums.get((j, channel), 0) + sample)
        self._modes[channel] = GROUNDED
        self._output(channel, 0)
        self.pulses.append(Pulse(channel, self.now_us, tuple(phases), run.burst))

    def _level(self, mode: int, code: int) -> float:
        """mV or µA. A current is held down by the voltage that the output can reach."""
        level = (code - self._offsets[mode]) * DAC_STEP[mode]
        return math.copysign(min(abs(level), COMPLIANCE_UV / self.load_ohm), level) if mode else level

    def _output(self, channel: int, code: int) -> None:
        codes = self.dac_codes[channel]
        if code != (codes[-1] if codes else 0):
            codes.append(code)

    def _summarise(self, run: _Run) -> None:
        if not run.count:
            self.hazards.append("the summary of a train with no pulse divided by zero")
        self._say(f"Train complete. Delivered {run.count} pulses.", "Current/Voltage by stage: ")
        self._say("           Ch0                Ch1 ")
        for j in range(len(run.slot.stages)):
            means = [int(run.sums.get((j, channel), 0) / max(run.count, 1)) for channel in (0, 1)]
            self._say(f"Stage {j}" + "".join(f"{means[c]:6}{run.slot.unit(c)},{'':10}" for c in (0, 1)))
