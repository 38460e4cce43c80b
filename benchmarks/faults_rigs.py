"""The rigs of the fault campaign, and a subject on whom a few false readings are enough to cross the limit."""

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from safeopt_hil import load_study
from safeopt_hil.domain.space import Floats, Value
from safeopt_hil.domain.study import Study
from safeopt_simulators.subject import Subject, wanted_signals

DRIVERS = ("stimjim", "text", "pulsepal", "rehastim2")
SENSORS = ("line", "two lines", "line and prompt", "lsl")
ROUTERS = ("none", "shared line", "line", "manual")
LIMIT, FLOOR, RELATIVE = 0.3, 0.01, 0.1
SLOPE = 0.5 / math.log(1.1)
"""Per unit of the amplitude's logarithm: 0.5 per 10%."""
RESTS_S = {False: (0.02, 0.02), True: (0.4, 0.02)}
"""By whether the study has short rests: the whole rest, and the one after silence."""
TRIALS = 16
LONG_TRIALS = 48
"""For a run whose sensor is blinded: enough to find a response first, and to cross the limit often afterwards."""

_TEXT = {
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
_EXTRAS: dict[str, dict[str, Any]] = {
    "text": _TEXT,
    "pulsepal": {"isolator": {"gain": "100 uA/V", "maximum": "1 mA"}},
}


@dataclass(frozen=True)
class Setup:
    """`evidence` is what shows that current flowed: "current", "contact" or "reference".

    `artifact` is whether the side effect's sensor shows the stimulus: in an `alive` signal, or in its raw sweep.
    `step` is the hard limit on a step, in percent. The slope allows about 6.
    """

    driver: str
    sensor: str = "line"
    router: str = "none"
    evidence: str = "contact"
    pulses: int = 3
    artifact: bool = False
    short_rests: bool = False
    step: int = 25

    @staticmethod
    def draw(rng: random.Random) -> "Setup":
        driver, sensor, router = rng.choice(DRIVERS), rng.choice(SENSORS), rng.choice(ROUTERS)
        evidence = "current" if driver in ("stimjim", "text") else rng.choice(("contact", "reference"))
        router = "line" if (sensor, router) == ("lsl", "shared line") else router
        pulses, artifact = rng.choice((1, 3)), rng.random() < 0.5 and sensor != "line and prompt"
        return Setup(driver, sensor, router, evidence, pulses, artifact, rng.random() < 0.5, rng.choice((3, 25, 25)))

    def as_dict(self) -> dict[str, Any]:
        low, high, step = ("80 mA", "126 mA", "2 mA") if self.driver == "rehastim2" else ("200 uA", "330 uA", "2%")
        first = int(self.driver in ("pulsepal", "rehastim2"))
        channels = {"L2": first, "L4": first + (self.router == "none")}
        checks = {
            "contact": {"contact": {"signal": "nerve", "at_least": 0.2}},
            "reference": {
                "reference": {"setting": {"electrode": "L2", "amplitude": low}, "signal": "nerve", "at_least": 0.2}
            },
        }
        routers = {
            "shared line": {"router": {"driver": "line"}},
            "line": {"router": {"driver": "line", "port": "relays"}},
            "manual": {"router": {"driver": "manual", "block": 8}},
        }
        whole_s, short_s = RESTS_S[self.short_rests]
        limits = {"amplitude": high, "charge_per_phase": "30 uC", "rest": f"{whole_s} s", "step": f"{self.step}%"}
        alive = {"alive": {"signal": "artifact", "at_least": 0.2}} if self.artifact and self.sensor != "lsl" else {}
        return {
            "format": 1,
            "subject": "unlucky",
            "space": {
                "electrode": list(channels),
                "amplitude": {"from": low, "to": high, "step": step},
                "pulse_width": "200 us",
                "frequency": "50 Hz",
                "pulses": self.pulses,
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
            "stimulator": {"driver": self.driver, "channels": channels, **_EXTRAS.get(self.driver, {})},
            "sensor": self._sensors(),
            **checks.get(self.evidence, {}),
            **routers.get(self.router, {}),
        }

    def _sensors(self) -> list[dict[str, Any]]:
        others = ["leg"] + ["nerve"] * (self.evidence != "current")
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
