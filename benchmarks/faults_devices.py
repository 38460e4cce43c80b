"""The stimulators of the fault campaign and of the latency benchmark. A `Device` is all that they know of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from safeopt_devices.digitimer import CACHE_S
from safeopt_devices.ds8r.codec import DISABLE
from safeopt_devices.pulsepal.codec import QUIET, clear_loop
from safeopt_simulators.bench import Bench
from safeopt_simulators.delivered_trains import SeenTrain
from safeopt_simulators.firmware import rehastim2
from safeopt_simulators.firmware.rehastim2_frames import FrameReader

Section = dict[str, Any]
PERIOD_S = 0.02
PLAIN, MONOPHASIC, ASYMMETRIC = {}, {"monophasic": True}, {"asymmetry": 4}
BURSTS, RAMP = {"carrier": "2 kHz", "burst": 3}, {"ramp": "20 ms"}


@dataclass(frozen=True)
class Device:
    """A request is the bytes of one write to the stimulator, or what its library's stand-in gave to `Cable.call`.

    Attributes:
        name: Its column in the tables.
        stimulator: Its section of a study, less `channels`.
        is_stop: Whether a request is the one that turns the output off.
        channels: The two on which the electrodes L2 and L4 are. With one, there is always a router.
        amplitudes: The grid's from, to and step. The top is about 1.6 times the bottom.
        pulses, waveforms: What a run draws from. Pulses are 200 us wide and PERIOD_S apart.
        routers: By name, further routers that need this stimulator.
        sensors: By name, further raw-EMG sensors. Each gives its section from the signals' names, the side effect's
            first, and from whether the artifact is to show. A response of 1 must read as 1.
        adapt: Makes any last change to the study.
        messages: About how many requests one trial takes. Faults strike anywhere among them.
        cuts_pulse: Whether a request is a stop that the device obeys even inside a pulse.
        cuts_after_s: How long after such a request it does so.
        within_ua: By how much its converter may exceed the amplitude that was asked for.
        own_delay_s: The device's own part of the time from the end of one train to the start of the next.
    """

    name: str
    stimulator: Section
    is_stop: Callable[[Any], bool]
    channels: tuple[Any, ...] = (0, 1)
    amplitudes: tuple[str, str, str] = ("200 uA", "330 uA", "2%")
    pulses: tuple[int, ...] = (1, 3)
    waveforms: tuple[Section, ...] = (PLAIN,)
    routers: Mapping[str, Section] = field(default_factory=dict)
    sensors: Mapping[str, Callable[[list[str], bool], Section]] = field(default_factory=dict)
    adapt: Callable[[Section], Section] = lambda study: study
    messages: int = 8
    cuts_pulse: Callable[[Any], bool] = lambda request: False
    cuts_after_s: float = 0.0
    within_ua: float = 0.5
    own_delay_s: Callable[[Bench, SeenTrain], float] = lambda bench, train: 0.0


_TEXT = {
    "driver": "text",
    "ranges": {
        "channel": {"from": 0, "to": 1},
        "amplitude": {"from": "0 uA", "to": "2 mA", "step": "1 uA"},
        "pulse_width": {"from": "50 us", "to": "1 ms", "step": "10 us"},
        "period": {"from": "5 ms", "to": "1 s", "step": "100 us"},
        "pulses": {"from": 1, "to": 100},
    },
    "identify": {"send": "ID?", "expect": "STIM {any}"},
    "program": {"send": "SET {channel} {amplitude_ua} {width_us} {period_us} {pulses}", "expect": "OK"},
    "read_back": {"send": "GET", "expect": "{channel} {amplitude_ua} {width_us} {period_us} {pulses}"},
    "fire": {"send": "FIRE", "expect": "FIRING"},
    "done": "DONE {delivered_pulses} {measured_ua}",
    "stop": {"send": "STOP", "expect": "STOPPED"},
}
_PULSE_PAL = Device(
    "pulsepal",
    {"driver": "pulsepal", "isolator": {"gain": "100 uA/V", "maximum": "1 mA"}},
    lambda data: QUIET.message() in data,  # it follows the abort, which every trial also sends
    channels=(1, 2),
    waveforms=(PLAIN, PLAIN, MONOPHASIC, ASYMMETRIC),
    cuts_pulse=lambda data: data.endswith(b"\xd5\x50"),
)
RIGS = [
    Device(
        "stimjim",
        {"driver": "stimjim"},
        lambda data: b"T-1\n" in data,
        waveforms=(PLAIN, PLAIN, MONOPHASIC, ASYMMETRIC),
        # It reports a whole period after the last pulse starts.
        own_delay_s=lambda bench, train: PERIOD_S - (train.end_s - train.start_s),
    ),
    Device("text", _TEXT, lambda data: b"STOP\n" in data),
    _PULSE_PAL,
    replace(
        _PULSE_PAL,
        name="pulsepal 22",
        stimulator=_PULSE_PAL.stimulator | {"firmware": 22},
        is_stop=lambda data: clear_loop(4) in data,  # this too
    ),
    Device(
        "rehastim2",
        {"driver": "rehastim2"},
        lambda data: any(frame.command == rehastim2.STOP for frame in FrameReader().feed(data)),
        channels=(1, 2),
        amplitudes=("80 mA", "126 mA", "2 mA"),
        # The delay of its output, and two replies about its mode.
        own_delay_s=lambda bench, train: (bench.emulator.latency_us + 2 * bench.emulator.reply_us) / 1e6,
    ),
    Device(
        "ds8r",
        {"driver": "ds8r"},
        lambda buffer: buffer.endswith(DISABLE),
        channels=(1,),
        amplitudes=("20 mA", "33 mA", "2%"),
        pulses=(1,),
        waveforms=(PLAIN, PLAIN, MONOPHASIC, ASYMMETRIC),
        messages=16,
        # Three times, the library's cache hides a write. The pulse falls within one of them.
        own_delay_s=lambda bench, train: 3 * CACHE_S - (train.end_s - train.start_s),
    ),
    Device(
        "ams4100",
        {"driver": "ams4100", "maximum": "10 mA"},
        lambda data: b"s a stop\r" in data,
        channels=(1,),
        waveforms=(PLAIN, MONOPHASIC, ASYMMETRIC, BURSTS),
        messages=28,
        cuts_pulse=lambda data: b"s a stop\r" in data,
    ),
]
