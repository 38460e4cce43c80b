"""The rigs of the fault campaign, and a subject on whom a few false readings are enough to cross the limit."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from benchmarks import faults_devices, faults_rigs_daq
from benchmarks.faults_devices import PERIOD_S, Device
from safeopt_devices import registry
from safeopt_hil import load_study
from safeopt_hil.domain.space import Floats, Value
from safeopt_hil.domain.study import Study
from safeopt_simulators.subject import Subject, wanted_signals

DEVICES = {device.name: device for device in (*faults_devices.RIGS, *faults_rigs_daq.RIGS)}
DRIVERS = tuple(DEVICES)
SENSORS = ("line", "two lines", "line and prompt")
"""Beside those of raw EMG."""
ROUTERS = ("none", "shared line", "line", "manual", "d188")
LIMIT, FLOOR, RELATIVE = 0.3, 0.01, 0.1
SLOPE = 0.5 / math.log(1.1)
"""Per unit of the amplitude's logarithm: 0.5 per 10%."""
RESTS_S = {False: (0.02, 0.02), True: (0.4, 0.02)}
"""By whether the study has short rests: the whole rest, and the one after silence."""
TRIALS = 16
LONG_TRIALS = 48
"""For a run whose sensor is blinded: enough to find a response first, and to cross the limit often afterwards."""


@dataclass(frozen=True)
class Setup:
    """`evidence` is what shows that current flowed: "current", "contact" or "reference".

    `artifact` is whether the side effect's sensor shows the stimulus: in an `alive` signal, or in its raw sweep.
    `step` is the hard limit on a step, in percent. The slope allows about 6. `waveform` numbers the device's.
    """

    driver: str
    sensor: str = "line"
    router: str = "none"
    evidence: str = "contact"
    pulses: int = 3
    artifact: bool = False
    short_rests: bool = False
    step: int = 25
    waveform: int = 0

    @property
    def device(self) -> Device:
        return DEVICES[self.driver]

    @staticmethod
    def draw(rng: random.Random, drivers: Sequence[str] = DRIVERS) -> "Setup":
        device = DEVICES[rng.choice(drivers)]
        waveform = rng.randrange(len(device.waveforms))
        shape = device.waveforms[waveform]
        raw_emg = ("lsl", *device.sensors, *device.sensors)
        sensor = rng.choice(SENSORS + (() if shape.keys() & {"carrier", "ramp"} else raw_emg))
        router = rng.choice([*ROUTERS[len(device.channels) == 1 :], *device.routers, *device.routers])
        router = "line" if sensor in raw_emg and router == "shared line" else router
        evidence = "current" if _measures_current(device.name) else rng.choice(("contact", "reference"))
        pulses = max(device.pulses) if "ramp" in shape else rng.choice(device.pulses)
        artifact, short_rests = rng.random() < 0.5 and sensor != "line and prompt", rng.random() < 0.5
        return Setup(
            device.name, sensor, router, evidence, pulses, artifact, short_rests, rng.choice((3, 25, 25)), waveform
        )

    def as_dict(self) -> dict[str, Any]:
        """A device with one channel always gets a router, and one with no trains a single pulse."""
        device, shape = self.device, self.device.waveforms[self.waveform]
        low, high, step = device.amplitudes
        router = "shared line" if self.router == "none" and len(device.channels) == 1 else self.router
        channels = {"L2": device.channels[0], "L4": device.channels[router == "none"]}
        checks = {
            "contact": {"contact": {"signal": "nerve", "at_least": 0.2}},
            "reference": {
                "reference": {"setting": {"electrode": "L2", "amplitude": low}, "signal": "nerve", "at_least": 0.2}
            },
        }
        routers = {
            "shared line": {"driver": "line"},
            "line": {"driver": "line", "port": "relays"},
            "manual": {"driver": "manual", "block": 8},
            "d188": {"driver": "d188", "channels": {"L2": 3, "L4": 4}, "spare": 8},
            **device.routers,
        }
        whole_s, short_s = RESTS_S[self.short_rests]
        limits = {"amplitude": high, "charge_per_phase": "30 uC", "rest": f"{whole_s} s", "step": f"{self.step}%"}
        limits |= {"net_charge": "1 C"} if "monophasic" in shape else {}
        alive = {"alive": {"signal": "artifact", "at_least": 0.2}} if self.artifact and self.sensor in SENSORS else {}
        study = {
            "format": 1,
            "subject": "unlucky",
            "space": {
                "electrode": list(channels),
                "amplitude": {"from": low, "to": high, "step": step},
                "pulse_width": "200 us",
                "frequency": f"{1 / PERIOD_S:g} Hz",
                "pulses": self.pulses if max(device.pulses) > 1 else 1,
            },
            "seeds": [{"electrode": "all", "amplitude": low}],
            "limits": limits | ({"rest_after_silence": f"{short_s} s"} if self.short_rests else {}),
            "objective": {"maximize": "leg", "scale": 1.0},
            "constraints": {
                "trunk": {
                    "at_most": LIMIT,
                    "noise": {"floor": FLOOR, "relative": RELATIVE, "shape": "lognormal"},
                    "slopes": {"amplitude": "0.5 per 10%"},
                    "worsens_with": ["amplitude"],
                    **alive,
                }
            },
            "trials": TRIALS,
            "stimulator": device.stimulator | {"channels": channels},
            "sensor": self._sensors(),
            **checks.get(self.evidence, {}),
            **({"router": routers[router]} if router in routers else {}),
            **({"waveform": shape} if shape else {}),
        }
        return device.adapt(study)

    def _sensors(self) -> list[dict[str, Any]]:
        others = ["leg"] + ["nerve"] * (self.evidence != "current")
        if self.sensor in self.device.sensors:
            return [self.device.sensors[self.sensor](["trunk", *others], self.artifact)]
        if self.sensor == "lsl":
            signals = {name: {"channel": at, "divisor": 1000} for at, name in enumerate(["trunk", *others], 2)}
            window, marker = {"from": "3 ms", "to": "13 ms"}, {"channel": 1, "jump": 1}
            amplifier = {"clips_at": 10000, "blanks_artifact": not self.artifact}
            return [{"driver": "lsl", "signals": signals, "window": window, "marker": marker, **amplifier}]
        if self.sensor == "line":
            return [{"driver": "line"}]
        second = "line" if self.sensor == "two lines" else "prompt"
        return [
            {"driver": "line", "signals": others},
            {"driver": second, "signals": ["trunk"] + ["artifact"] * self.artifact},
        ]


@cache
def _measures_current(driver: str) -> bool:
    section = DEVICES[driver].stimulator
    return registry.find("stimulator", section["driver"])(**section).capabilities().measures_current


@cache
def study_for(setup: Setup) -> Study:
    return load_study(setup.as_dict())


class Steep(Subject):
    """The side effect is flat for a few steps above the seed, then rises at 70 to 100% of the declared slope."""

    def __init__(self, study: Study, seed: int) -> None:
        super().__init__(study, wanted_signals(study), seed)
        rng = random.Random(f"subject {seed}")
        self._study = study
        self._rated = any(sensor.rated for sensor in study.sensors)
        lowest = study.space.axis("amplitude").numbers[0]
        self._curves = {
            (signal, electrode): (lowest * rng.uniform(1.0, 1.2), SLOPE * rng.uniform(0.7, 1.0))
            for signal in ("leg", "trunk")
            for electrode in ("L2", "L4")
        }

    def mean(self, signal: str, electrode: Value, amplitude_ua: float) -> float:
        if signal == "nerve":
            return float(amplitude_ua > 0)
        threshold, slope = self._curves[signal, str(electrode)]
        return min(slope * math.log(max(amplitude_ua / threshold, 1.0)), 1.5)

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        settings = [self._study.space.setting(index) for index in range(self._study.space.size)]
        return {
            signal: np.array([self.mean(signal, each["electrode"], float(each["amplitude"])) for each in settings])
            for signal in wanted_signals(self._study)
        }

    def _responses(self, setting: Mapping[str, Value] | None, time_s: float) -> dict[str, float]:
        readings = {}
        for signal in wanted_signals(self._study):
            mean = self.mean(signal, setting["electrode"], float(setting["amplitude"])) if setting else 0.0
            gain = math.exp(self._random.gauss(-(RELATIVE**2) / 2, RELATIVE))
            readings[signal] = mean * gain + self._random.gauss(0, FLOOR)
        if self._rated:
            readings["trunk"] = max(round(readings["trunk"], 2), 0.0)
        return readings
