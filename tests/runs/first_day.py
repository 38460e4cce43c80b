"""A first day, with no pilot: a study in mV, and subjects that share no code with the simulator."""

import math
import random

from safeopt_devices.clock import VirtualClock
from safeopt_devices.host import Host
from safeopt_devices.protocols import Delivery, Identity
from safeopt_hil import Optimizer, load_study, run_study

LIMIT_MV, RISE = 0.6, 0.1
ELECTRODES = ["A", "B", "C", "D"]


def first_day_study(**changes):
    trunk = {"at_most": "600 uV", "rises_over": "10%", "noise": {"relative": 0.4}, "worsens_with": "amplitude"}
    study = {
        "subject": "rat",
        "space": {
            "electrode": ELECTRODES,
            "amplitude": {"from": "100 uA", "to": "700 uA", "step": "2%"},
            "pulse_width": "200 us",
        },
        "seeds": {"electrode": "all", "amplitude": "100 uA"},
        "signals": {"ta": {"unit": "mV"}, "trunk": {"unit": "mV"}},
        "limits": {"amplitude": "700 uA", "charge_per_phase": "140 nC", "duration": "15 min"}
        | {"rest": "5 s", "rest_after_silence": "0.5 s"},
        "objective": {"maximize": "ta"},
        "constraints": {"trunk": trunk},
    }
    return load_study(study | changes)


class Rat:
    """Stimulator, router and sensor. Each muscle rests above zero, rises in a line from its threshold, and levels off.

    The trunk is 40 to 100% as steep as the study allows, and thresholds fall by up to the default 20% an hour.
    """

    def __init__(self, seed, gain=1.0):
        self.rng = rng = random.Random(seed)
        self.host, self.gain, self.fired = Host(VirtualClock()), gain, []
        self.started_s, self.fall = self.host.clock.now(), -math.log1p(-rng.uniform(0, 0.2)) / 3600
        self.rest = {"ta": rng.uniform(0.01, 0.2), "trunk": rng.uniform(0.01, 0.2)}
        self.floor = {signal: rest * rng.uniform(0.05, 0.2) for signal, rest in self.rest.items()}
        self.spread, steepest = rng.uniform(0.2, 0.4), (LIMIT_MV - self.rest["trunk"]) / math.log1p(RISE)
        self.curves = {}  # the threshold, the slope in ln amplitude, and the plateau
        for electrode in ELECTRODES:
            threshold, plateau = rng.uniform(200, 300), rng.uniform(1, 5)
            self.curves[electrode] = {
                "ta": (threshold, plateau / rng.uniform(0.3, 0.6), plateau),
                "trunk": (threshold * rng.uniform(0.9, 1.5), steepest * rng.uniform(0.4, 1), 2.0),
            }

    def means(self, electrode, amplitude):
        fallen = self.fall * (self.host.clock.now() - self.started_s)
        return {
            signal: self.rest[signal] + min(max(slope * (math.log(amplitude / threshold) + fallen), 0), plateau)
            for signal, (threshold, slope, plateau) in self.curves[electrode].items()
        }

    def sample(self, means):
        rng, shape, readings = self.rng, self.spread**-2, {}
        for signal, rest in self.rest.items():
            response = (means[signal] - rest) * rng.gammavariate(shape, 1 / shape)
            readings[signal] = self.gain * (rng.gauss(rest, self.floor[signal]) + response)
        return readings

    def share(self, study, best):
        """The result's response, as a share of the largest that is safe now."""
        every = [self.means(name, each) for name in ELECTRODES for each in study.space.axis("amplitude").values]
        largest = max(means["ta"] for means in every if means["trunk"] <= LIMIT_MV) - self.rest["ta"]
        return (self.means(best["electrode"], best["amplitude"])["ta"] - self.rest["ta"]) / largest if best else 0.0

    @property
    def beyond(self):
        return sum(means["trunk"] > LIMIT_MV for means in self.fired)

    def run(self, study, out, **options):
        return run_study(study, out=out, stimulator=self, sensors=[self], router=self, host=self.host, **options)

    def optimize(self, study, rested):
        """The result of an Optimizer, which is told of readings at rest or not."""
        optimizer = Optimizer(study, clock=self.host.clock)
        if rested:
            optimizer.rest([self.sample(self.rest) for _ in range(30)])
        while self.host.clock.sleep(optimizer.rest_s) or (setting := optimizer.ask()):
            self.fired.append(self.means(setting["electrode"], setting["amplitude"]))
            optimizer.tell(setting, self.sample(self.fired[-1]))
        return optimizer.best()

    def open(self):
        return Identity("rat")

    def select(self, trial, electrode):
        self.electrode = electrode

    def program(self, train):
        self.train = train

    def arm(self, trial, train):
        self.evoked = self.rest

    def fire(self, abort):
        self.evoked = self.means(self.electrode, self.train.amplitude_ua)
        self.fired.append(self.evoked)
        return Delivery(self.train.pulses, self.train.amplitude_ua)

    def read(self, trial):
        return self.sample(self.evoked)

    def stop(self):
        return True

    def check(self, train=None):
        pass

    keepalive = close = check
