"""A small study, and devices that write down every call made to them."""

import json
import random

from safeopt_devices import Delivery, Identity
from safeopt_devices.clock import VirtualClock
from safeopt_devices.host import Host
from safeopt_hil import load_study, run_study

LIMITS = {"amplitude": "400 uA", "charge_per_phase": "80 nC", "rest": "1 s"}


def study_dict(limits=None, **changes):
    return {
        "format": 1,
        "subject": "rat-1",
        "space": {
            "electrode": ["A", "B"],
            "amplitude": {"from": "100 uA", "to": "400 uA", "step": "5 uA"},
            "pulse_width": "200 us",
            "frequency": "50 Hz",
            "pulses": 2,
        },
        "seeds": [{"electrode": "all", "amplitude": "100 uA"}],
        "limits": LIMITS | (limits or {}),
        "objective": {"maximize": "leg", "scale": 1.0},
        "constraints": {
            "trunk": {
                "at_most": 0.3,
                "noise": {"floor": 0.01, "relative": 0.1, "shape": "lognormal"},
                "slopes": {"amplitude": "0.02 per 5 uA"},
                "worsens_with": ["amplitude"],
            }
        },
        "trials": 20,
    } | changes


def small_study(limits=None, **changes):
    return load_study(study_dict(limits, **changes))


class Device:
    """`hooks[name]` is called with a call's arguments. What it returns, unless None, replaces the call's answer."""

    def __init__(self, name, calls):
        self.name, self.calls, self.hooks = name, calls, {}

    def called(self, what, answer, *arguments):
        self.calls.append(f"{self.name}.{what}")
        hooked = self.hooks[what](*arguments) if what in self.hooks else None
        return answer if hooked is None else hooked

    def open(self):
        return self.called("open", Identity(self.name))

    def close(self):
        self.called("close", None)


class Stimulator(Device):
    def __init__(self, calls, clock):
        super().__init__("stimulator", calls)
        self.clock, self.train, self.fired, self.fed = clock, None, [], 0

    def check(self, train):
        self.hooks.get("check", lambda train: None)(train)

    def program(self, train):
        self.train = train
        self.called("program", None, train)

    def fire(self, abort):
        self.fired.append((self.clock.now(), self.train))
        self.clock.sleep(self.train.duration_us / 1e6)
        return self.called("fire", Delivery(self.train.pulses, self.train.amplitude_ua), abort)

    def keepalive(self):
        self.fed += 1

    def stop(self):
        return self.called("stop", True)


class Sensor(Device):
    """Both responses rise in a straight line, well within the study's slope. trunk reaches its limit at 300 uA."""

    def __init__(self, calls, name="sensor"):
        super().__init__(name, calls)
        self.random, self.resting, self.train = random.Random(0), random.Random(1), None

    def arm(self, trial, train):
        self.train = train
        if train is not None:
            self.called("arm", None, trial, train)

    def read(self, trial):
        if self.train is None:  # readings at rest are not written down, and have noise of their own
            resting = {signal: self.resting.gauss(0, 0.01) for signal in ("leg", "trunk")}
            return self.hooks.get("rest", lambda readings: readings)(resting)
        above = max(self.train.amplitude_ua - 150, 0)
        readings = {"leg": above / 250 + self.random.gauss(0, 0.01), "trunk": above / 500 + self.random.gauss(0, 0.01)}
        return self.called("read", readings, trial, readings)


class Router(Device):
    def select(self, trial, electrode):
        self.called("select", None, trial, electrode)


class Lab:
    def __init__(self, clock=None):
        self.calls = []
        self.host = Host(clock or VirtualClock(epoch=1.8e9))
        self.stimulator = Stimulator(self.calls, self.host.clock)
        self.sensor = Sensor(self.calls)
        self.router = Router("router", self.calls)

    def run(self, study=None, **options):
        self.host.abort.clear()
        options.setdefault("report", False)
        return run_study(
            study, stimulator=self.stimulator, sensors=[self.sensor], router=self.router, host=self.host, **options
        )

    def spoil(self, trials, **values):
        """In these trials the sensor gives these values instead."""
        self.sensor.hooks["read"] = lambda trial, readings: readings | values if trial in trials else None

    def at_train(self, number, action):
        self.stimulator.hooks["fire"] = lambda abort: action() if len(self.stimulator.fired) == number else None

    @property
    def amplitudes(self):
        return [train.amplitude_ua for _, train in self.stimulator.fired]


def raising(error):
    def action(*_):
        raise error

    return action


def records(folder, kind=None):
    lines = (folder / "journal.jsonl").read_text(encoding="utf-8").splitlines()
    return [record for record in map(json.loads, lines) if kind in (None, record["type"])]


def rewrite(folder, changed):
    """Leave the folder as a crash after these records would: with no tables."""
    for name in ("trials.csv", "summary.json"):
        (folder / name).unlink(missing_ok=True)
    (folder / "journal.jsonl").write_text("".join(json.dumps(each) + "\n" for each in changed), encoding="utf-8")
