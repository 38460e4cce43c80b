"""The StimJim's commands and replies, with no I/O. Each `take_*` is for `Link.receive`."""

import re
from dataclasses import dataclass

from safeopt_devices.advice import advice_on
from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.errors import ProtocolError, TrainError
from safeopt_devices.protocols import Delivery, Train

CURRENT, GROUNDED = 1, 3
SHORTEST_STAGE_US, LONGEST_STAGE_US = 20, 100_000
MIN_IDLE_US = 50
"""Pulses that run back to back starve the serial input, and with it the stop command."""
LONGEST_TRAIN_US = 2**31 - 1
DETACHED_LEAD_UA = 10
"""With no lead, the StimJim measures up to this much current, of either sign."""

CAPABILITIES = Capabilities(
    channels=Steps(0, 1),
    amplitude_ua=Steps(0, 3300),  # a little higher, the output wraps to the opposite sign
    width_us=Steps(SHORTEST_STAGE_US, LONGEST_STAGE_US),
    gap_us=Steps(0, LONGEST_STAGE_US),
    period_us=Steps(2 * SHORTEST_STAGE_US + MIN_IDLE_US, 71_000_000),
    pulses=Steps(1, 1_000_000),
    measures_current=True,
    monophasic=True,
    asymmetry=Steps(2, 10),
    phase_step_ua=1,
)

LIVE_SLOT, LAST_SLOT = 77, 99
BLANK_SLOTS = (LIVE_SLOT, 7, 1, 0)
"""With a byte lost, T77 starts slot 7, and T-1 starts slot 1 or 0. So those are kept empty."""

CANCEL_LINE = b"100\n"
"""Ends a half-written line. A lone LF would let a leftover T or T77 fire; the digits make its slot number invalid."""
DISARM = b"R0,-1\nR1,-1\n"
DISARMED = ("Detaching interrupt to IN0\n", "Detaching interrupt to IN1\n")
STOP = b"T-1\nU-1\nM0,3\nM1,3\n"
STOPPED = (
    "Forcing T train to stop\n",
    "Forcing U train to stop\n",
    "Set channel 0 to mode 3\n",
    "Set channel 1 to mode 3\n",
)

_INT = r"-?[0-9]{1,10}"
_ROW = rf" +({_INT}) +({_INT}) usec +({_INT})(?:uA|mV) +({_INT})(?:uA|mV)\n"
_BLOCK = re.compile(
    rf"-{{34}}\nParameters for PulseTrain\[({_INT})\]\n"
    rf"  mode\[ch0\]: ({_INT}) \(.*\)\n  mode\[ch1\]: ({_INT}) \(.*\)\n"
    rf"  period: +({_INT}) usec \(.*\)\n  duration: +({_INT}) usec \(.*\)\n\n"
    rf"  stage +duration +output0 +output1\n((?:{_ROW})*)-{{34}}\n\n"
)
_MEANS = rf"Stage ([0-9]) *({_INT})(?:uA|mV), +({_INT})(?:uA|mV), *\n"
_SUMMARY = re.compile(
    rf"Train complete\. Delivered ({_INT}) pulses\.\nCurrent/Voltage by stage: *\n +Ch0 +Ch1 *\n((?:{_MEANS})*)"
)


@dataclass(frozen=True)
class Slot:
    """One stored waveform. A stage is (channel 0's µA, channel 1's µA, µs)."""

    number: int
    modes: tuple[int, int]
    period_us: int
    duration_us: int
    stages: tuple[tuple[int, int, int], ...] = ()


def check(train: Train) -> None:
    CAPABILITIES.require(train, "StimJim")
    if 0 < train.gap_us < SHORTEST_STAGE_US:
        raise TrainError(
            f"The StimJim cannot do gap {train.gap_us} us. Nothing was sent. Use 0 us or {SHORTEST_STAGE_US} us."
        )
    if train.asymmetry * train.width_us > LONGEST_STAGE_US:
        raise TrainError(
            f"With a second phase of {train.asymmetry * train.width_us} us the StimJim would be slow to hear a stop. "
            f"Nothing was sent. Lower the asymmetry or the pulse width, to make it {LONGEST_STAGE_US} us at most."
        )
    if train.period_us < (least_us := train.pulse_us + MIN_IDLE_US):
        raise TrainError(
            f"With a period of {train.period_us} us the StimJim could not hear a stop command between pulses. "
            f"Nothing was sent. Use a period of at least {least_us} us."
        )
    if train.pulses > (most := LONGEST_TRAIN_US // train.period_us):
        raise TrainError(f"The StimJim cannot time so long a train. Nothing was sent. Use at most {most} pulses.")


def slot_for(train: Train, number: int = LIVE_SLOT) -> Slot:
    """The duration ends half-way through the last period, so that jitter cannot add or drop a pulse."""
    check(train)
    lead_ua = -train.amplitude_ua if train.polarity == "cathodic" else train.amplitude_ua
    second_us = 0 if train.monophasic else train.asymmetry * train.width_us
    phases = ((lead_ua, train.width_us), (0, train.gap_us), (-lead_ua // train.asymmetry, second_us))
    stages = tuple((0, ua, us) if train.channel else (ua, 0, us) for ua, us in phases if us)
    modes = (GROUNDED, CURRENT) if train.channel else (CURRENT, GROUNDED)
    return Slot(number, modes, train.period_us, train.pulses * train.period_us - train.period_us // 2, stages)


def blank(number: int) -> Slot:
    return Slot(number, (GROUNDED, GROUNDED), 1000, 500)


def define(slot: Slot) -> bytes:
    groups = [(slot.number, *slot.modes, slot.period_us, slot.duration_us), *slot.stages]
    return ("S" + "".join(",".join(f"{value:d}" for value in group) + ";" for group in groups) + "\n").encode("ascii")


def query(number: int) -> bytes:
    return f"S{number:d}\n".encode("ascii")


def start(number: int, timer: str = "T") -> bytes:
    return f"{timer}{number:d}\n".encode("ascii")


def started(number: int, timer: str = "T") -> str:
    return f"\nStarted {timer} train with parameters of PulseTrain {number:d}\n"


def take_lines(wanted: tuple[str, ...], buffer: bytearray) -> bool | None:
    """Wait for these lines in this order, whatever else arrives."""
    text = _without_summaries(buffer)
    for line in wanted:
        _, found, text = text.partition(line)
        if not found:
            return None
    buffer.clear()
    return True


def skip_to_slot(number: int, buffer: bytearray) -> Slot | None:
    """Wait for this slot's parameter block, whatever else arrives."""
    for match in _BLOCK.finditer(_without_summaries(buffer)):
        if (slot := _slot(match)).number == number:
            buffer.clear()
            return slot
    return None


def take_blank_run(timer: str, buffer: bytearray) -> bool | None:
    """Wait until slot 0 has run on this timer."""
    return take_lines((started(0, timer),), buffer) if _SUMMARY.search(_text(buffer)) else None


def take_slot(buffer: bytearray) -> Slot | None:
    """One parameter block, and nothing else."""
    text = _text(buffer)
    if match := _BLOCK.fullmatch(text):
        buffer.clear()
        return _slot(match)
    if _diagnosis(text) or text.count("-" * 34 + "\n\n"):
        raise _unexpected(text)
    return None


def peek_start(number: int, buffer: bytearray) -> bool | None:
    """Whether the train is known to have started. The text stays in the buffer, for `take_delivery`."""
    text = _without_summaries(buffer)
    if text.startswith(started(number)):
        return True
    if text.count("\n") >= 2 and "Train complete" not in text:
        raise _unexpected(text)
    return None


def take_delivery(slot: Slot, buffer: bytearray) -> Delivery | None:
    """The start line and the summary, which has no terminator and may land in the middle of that line."""
    text = _text(buffer)
    unrequested = text.replace("Started", "", 1).replace("Train complete", "", 1)
    if _diagnosis(unrequested):
        raise _unexpected(unrequested)
    if text.count("\n") < 5 + len(slot.stages):
        return None
    match = _SUMMARY.search(text)
    rows = re.findall(_MEANS, match[2]) if match else []
    whole = [int(row[0]) for row in rows] == list(range(len(slot.stages)))
    if not match or not whole or text.replace(match[0], "", 1) != started(slot.number):
        raise _garbled(text.removeprefix(started(slot.number)))
    buffer.clear()
    channel = slot.modes.index(CURRENT)
    phases = [(slot.stages[j][channel], int(rows[j][1 + channel])) for j in (0, -1)]
    return Delivery(int(match[1]), _worst_current(phases, channel))


def take_nothing(buffer: bytearray) -> None:
    """Fault on anything that the StimJim says unasked."""
    if buffer:
        raise _unexpected(_text(buffer))


def _worst_current(phases: list[tuple[int, int]], channel: int) -> float:
    """Given each phase's (asked, measured) µA: the measured magnitude that is farthest from what was asked.

    A weaker second phase is scaled up to the first.
    """
    for asked, measured in phases:
        if asked * measured < 0 and abs(measured) > max(abs(asked) / 2, DETACHED_LEAD_UA):
            raise ProtocolError(
                f"The StimJim measured {measured} uA in a phase of {asked} uA on channel {channel}: "
                "the sign is reversed. Check it on a dummy load with `safeopt-hil bringup`."
            )
    lead_ua = phases[0][0]
    scaled = [(lead_ua, measured * lead_ua / asked) if asked else (0, measured) for asked, measured in phases]
    return float(abs(max(scaled, key=lambda phase: abs(phase[0] - phase[1]))[1]))


def _text(buffer: bytearray) -> str:
    return buffer.decode("latin-1").replace("\r", "")


def _without_summaries(buffer: bytearray) -> str:
    """A summary is printed from an interrupt, so it can split any other line."""
    return _SUMMARY.sub("", _text(buffer))


def _slot(match: re.Match[str]) -> Slot:
    number, mode0, mode1, period_us, duration_us = map(int, match.groups()[:5])
    stages = tuple((int(ua0), int(ua1), int(us)) for _, us, ua0, ua1 in re.findall(_ROW, match[6]))
    return Slot(number, (mode0, mode1), period_us, duration_us, stages)


def _diagnosis(text: str) -> str | None:
    if "Booting" in text or "Ready to go" in text:
        return "The StimJim restarted. Check its USB cable and power."
    if "Started" in text or "Train complete" in text:
        return "The StimJim ran a train that was not requested. Unplug its trigger inputs and close other programs."
    return None


def _unexpected(text: str) -> ProtocolError:
    return ProtocolError(cause) if (cause := _diagnosis(text)) else _garbled(text)


def _garbled(text: str) -> ProtocolError:
    return ProtocolError(f"The StimJim sent {text[:80]!a}, which is not the reply that was due. {advice_on(text)}")
