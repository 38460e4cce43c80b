"""The devices that both stimulate and record, for the fault campaign and the latency benchmark."""

from functools import partial

from benchmarks.faults_devices import ASYMMETRIC, BURSTS, MONOPHASIC, PLAIN, RAMP, Device, Section
from safeopt_devices.digitimer import CACHE_S
from safeopt_devices.intan import codec, rhx
from safeopt_simulators.firmware import intan

ARRAY = {
    "contacts": {"a": [0], "b": [1], "c": [2], "d": [3]},
    "configurations": {
        "L2": {"cathodes": "a", "anodes": "b"},
        "L4": {"cathodes": "c", "anodes": {"b": "50%", "d": "50%"}},
    },
}


def _emg(section: Section, channel: str, signals: list[str], artifact: bool) -> Section:
    muscles = {name: {"channel": channel.format(at), "divisor": 1000} for at, name in enumerate(signals)}
    return section | {"signals": muscles, "window": {"from": "3 ms", "to": "13 ms"}, "blanks_artifact": not artifact}


def _with_contacts(study: Section) -> Section:
    """Where no router chooses between L2 and L4, they are configurations that share a contact."""
    if study.get("router"):
        return study
    channels = {contact: channel for channel, contact in enumerate(ARRAY["contacts"])}
    study = study | {"space": study["space"] | {"electrode": ARRAY}, "router": None}
    return study | {"stimulator": study["stimulator"] | {"channels": channels}}


def _writes_zero(call: tuple[object, ...]) -> bool:
    """An unclocked write starts by itself, and a train's never does."""
    return call[:2] == ("write", "ao") and call[-1] is True


_NI_EMG = {"nidaq": partial(_emg, {"driver": "nidaq", "gain": 1000, "unit": "uV", "clips_at": 10000}, "ai{}")}
_NI_LINES = {
    "nidaq": {"driver": "nidaq", "mode": "4:8", "lines": "port0/line0:3", "channels": {"L2": 3, "L4": 4}, "spare": 8}
}
RIGS = [
    Device(
        "nidaq",
        {"driver": "nidaq", "isolator": {"gain": "100 uA/V", "maximum": "1 mA"}},
        _writes_zero,
        waveforms=(PLAIN, PLAIN, MONOPHASIC, ASYMMETRIC, BURSTS, RAMP),
        routers=_NI_LINES,
        sensors=_NI_EMG,
        messages=40,
        cuts_pulse=_writes_zero,
    ),
    Device(
        "nidaq ds8r",
        {"driver": "nidaq", "ds8r": {"trigger": "ao0"}},
        _writes_zero,
        channels=(1,),
        amplitudes=("20 mA", "33 mA", "2%"),
        waveforms=(PLAIN, PLAIN, MONOPHASIC, ASYMMETRIC, {"carrier": "1 kHz", "burst": 3}),
        routers=_NI_LINES,
        sensors=_NI_EMG,
        messages=40,
        own_delay_s=lambda bench, train: 3 * CACHE_S,  # three times, the library's cache hides a write
    ),
    Device(
        "intan",
        {"driver": "intan", "sample_rate": "20 kHz", "current_step": "2 uA"},
        lambda data: data == codec.STOP,
        amplitudes=("208 uA", "336 uA", "2%"),
        waveforms=(PLAIN, PLAIN, MONOPHASIC, {"asymmetry": 2}),
        routers={"contacts": {}},
        sensors={"intan": partial(_emg, {"driver": "intan"}, "B-{:03d}")},
        adapt=_with_contacts,
        messages=24,
        cuts_pulse=lambda data: data.startswith(b"set runmode stop"),
        cuts_after_s=intan.HALT_US / 1e6,
        # It halts, and takes two uploads for each contact. The first samples and the train's last come in two writes.
        own_delay_s=lambda bench, train: (
            rhx.HALT_S
            + (2 * intan.UPLOAD_US * len(train.contacts) + intan.TRIGGER_US) / 1e6
            + 2 * rhx.BLOCKS_PER_WRITE * intan.FRAMES / bench.emulator.rate_hz
        ),
    ),
]
