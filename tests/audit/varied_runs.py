"""Honest runs in which a seed decides the study, the subject and everything that goes wrong."""

import math
import random
from contextlib import suppress
from functools import partial

import numpy as np

from safeopt_devices import Delivery
from safeopt_hil import Observer, Optimizer, load_study, run_study
from safeopt_hil.domain.errors import Halted, InputError
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Noise
from tests.runs.rigs import Lab, records, rewrite, study_dict

SENSOR_MISHAPS = ("missing", "clipped", "stuck", "lag", "silent", "gain", "lead")
MISHAPS = (*SENSOR_MISHAPS, "harm", "high", "wide", "jump", "absent", "current", "pause", "stop")


class Edge:
    """Tries the edge of the safe set from both sides, so that an error in either direction shows in the journal."""

    def propose(self, view, rng):
        available = np.flatnonzero(view.available)
        if not len(available):
            return None
        step = view.space.strides[view.space.names.index("amplitude")]
        tops = np.setdiff1d(available, available - step)
        top = int(tops[0] if rng.random() < 0.5 else rng.choice(tops))
        anywhere = int(rng.integers(view.space.size))
        return int(rng.choice([top, (top + step) % view.space.size, anywhere], p=[0.6, 0.3, 0.1]))


def varied_study(rng):
    study = study_dict(certificate=rng.choice(["measured", "measured", "measured", "lipschitz", "gp"]))
    space, seeds = study["space"], study["seeds"][0]
    space["electrode"] = rng.choice([["A", "B"], {"options": {"A": [0, 0], "B": [1, 0], "C": [1, 1]}}, [*"ABCDEFG"]])
    seeds["amplitude"] = rng.choice(["100 uA", "100 uA", "115 uA"])
    study["limits"] |= rng.choice([{}, {}, {}, {"amplitude": "180 uA", "total_charge": "3 uC", "duration": "90 s"}])
    study["limits"] |= rng.choice([{}, {"rest": "4 s", "rest_after_silence": "1 s"}]) | rng.choice([{}, {"step": "8%"}])
    study |= rng.choice([{}, {}, {"drift": 0}, {"drift": "90% per h"}])
    slopes = {"amplitude": rng.choice(["0.02 per 4.9 uA", "0.1 per 10%"])}
    worsens_with = rng.choice([["amplitude"], ["amplitude"], []])
    if rng.random() < 0.3:
        slopes["electrode"] = 0.1
    if rng.random() < 0.5:
        space["pulse_width"], seeds["pulse_width"] = ["180 us", "200 us"], rng.choice(["all", "200 us"])
        slopes |= rng.choice([{}, {"pulse_width": "0.05 per 20 us"}])
        worsens_with += rng.choice([[], ["pulse_width"]])
    both = {"slopes": slopes, "worsens_with": worsens_with}
    study["constraints"] = {"trunk": {"at_most": 0.3, "noise": varied_noise(rng)} | both}
    study["constraints"]["trunk"] |= rng.choice([{}, {}, {"alive": {"signal": "artifact", "at_least": 0.05}}])
    if rng.random() < 0.3:  # as on a first day
        trunk = {"noise": {"relative": 0.2}, "rises_over": "25%", "slopes": slopes.copy()}
        del trunk["slopes"]["amplitude"]
        study["constraints"]["trunk"] |= trunk
    if rng.random() < 0.3:
        limits = rng.choice([{"at_least": 0.6}, {"at_least": 0.6, "at_most": 1.6}])
        study["constraints"]["breath"] = limits | {"noise": varied_noise(rng)} | both
    if study["certificate"] != "measured":
        kernel = rng.choice(["se", "matern12", "matern32", "matern52", "linear"])
        sigmas = rng.choice([2, 3, {"norm_bound": 1, "delta": 0.1}])
        study["model"] = {"trunk": {"kernel": kernel, "sigmas": sigmas, "sd": 0.3}}
    reference = {"setting": seeds | {"electrode": "A"}, "signal": "twitch", "at_least": 0.5, "every": rng.randint(2, 9)}
    if "pulse_width" in seeds:
        reference["setting"]["pulse_width"] = "200 us"
    study |= rng.choice([{}, {}, {"reference": reference}, {"contact": {"signal": "twitch", "at_least": 0.5}}])
    study |= rng.choice([{}, {}, {}, {"router": {"driver": "manual", "block": 8}}])
    study |= rng.choice([{}, {}, {"valid_for": "40 s"}])
    line = {"driver": "line", "signals": ["leg", "trunk", "breath", "twitch", "artifact"]}
    others = {"driver": "line", "signals": ["leg", "breath", "twitch", "artifact"]}
    rated = [others, {"driver": "prompt", "signals": ["trunk"]}]
    two = [others, {"driver": "line", "signals": ["trunk"]}]
    study |= rng.choice([{}, {"sensor": line}, {"sensor": rated}, {"sensor": two}])
    if study.get("sensor") is rated:
        study["constraints"]["trunk"]["noise"].setdefault("floor", 0.01)
    return study | {"strategy": rng.choice([f"{__name__}:Edge"] * 4 + ["safeopt-goal", "safeopt"])}


def varied_noise(rng):
    floor, relative = rng.choice([(0.01, 0), (0.01, 0.1), (0.01, 0.1), (0.01, 0.2), (0, 0.2)])
    correlation = rng.choice([0, 0.3, 0.8])
    return {"floor": floor, "relative": relative, "shape": rng.choice(["any", "lognormal"]), "correlation": correlation}


class TroubledLab(Lab, Observer):
    """A rig on which a mishap begins now and then and lasts a few trials, with an operator who sometimes vetoes."""

    def __init__(self, study, rng):
        super().__init__()
        self.study, self.rng, self.previous, self.mishap, self.left = study, rng, {}, None, 0
        self.mishaps, self.mishap_chance = rng.sample(MISHAPS, 4), rng.choice([0.02, 0.1])
        self.digits = rng.choice([2, 3, 17, 17])
        self.measures_current = not (study.contact or study.reference) or rng.random() < 0.5
        self.baseline, self.threshold_ua = rng.choice([0, 0, 0.04]), rng.choice([60, 95, 120])
        self.fall_per_s = rng.choice([0, 0, 0.003])
        self.stimulator.hooks["fire"] = self.fire
        self.sensor.hooks |= {"read": self.read, "rest": lambda _: self.sample(0)}

    def approve(self, state, index, host):
        return self.rng.random() > self.mishap_chance / 2

    def fire(self, abort):
        self.left -= 1
        if self.left <= 0:
            self.mishap = self.rng.choice(self.mishaps) if self.rng.random() < self.mishap_chance else None
            self.left = self.rng.choice([1, 1, 3, 16]) if self.mishap else 0
        if self.mishap == "pause":
            self.host.clock.sleep(15)
        if self.mishap == "stop":
            abort.set()
        if self.mishap == "current":
            return Delivery(2, 1.0)
        return None if self.measures_current else Delivery()

    def sample(self, amplitude_ua):
        rise = max(amplitude_ua - self.threshold_ua, 0) / 400
        means = {"leg": 2 * rise, "trunk": rise, "breath": 1.1 - rise, "twitch": 1.0, "artifact": amplitude_ua / 100}
        readings = {name: self.scattered(name, mean) for name, mean in means.items()}
        readings["trunk"] += self.baseline
        return {name: round(reading, self.digits) for name, reading in readings.items()}

    def read(self, trial, _):
        excitability = math.exp(self.fall_per_s * self.host.clock.now()) * (1.4 if self.mishap == "jump" else 1)
        readings = self.sample(self.sensor.train.amplitude_ua * excitability)
        readings |= {
            "missing": {self.rng.choice(list(readings)): math.nan},
            "harm": self.rng.choice([{"trunk": 2.0}, {"trunk": -1.0}, {"trunk": 2.0, "breath": 0.0, "leg": math.nan}]),
            "clipped": {"trunk": math.nan, "trunk_clipped": self.rng.choice([0.2, 2.0])},
            "stuck": {"trunk": self.previous.get("trunk")},
            "lag": self.previous,
            "high": {"trunk": self.rng.uniform(0.3, 0.34)},
            "silent": {"trunk": self.rng.gauss(0, 0.01)},
            "absent": {"trunk": readings["trunk"] * 2 if self.rng.random() < 0.5 else self.rng.gauss(0, 0.01)},
            "gain": {name: readings[name] / 10 for name in ("trunk", "artifact")},
            "lead": {"twitch": self.rng.random() / 4},
        }.get(self.mishap, {})
        self.previous = readings
        return readings

    def scattered(self, name, mean):
        noise = next((each.noise for each in self.study.constraints if each.signal == name), Noise(0.01))
        spread = 3 if self.mishap == "wide" else 1
        return mean * math.exp(self.rng.gauss(0, spread * noise.relative)) + self.rng.gauss(0, spread * noise.floor)


def varied_run(seed, folder, trials=60):
    """The run is resumed until it has its trials: after halts, faults, crashes and jumps of the clock."""
    rng = random.Random(seed)
    typed = varied_study(rng)
    if typed["certificate"] == "gp":  # it runs only on the simulator, which has no signal that falls with current
        typed["constraints"].pop("breath", None)
    study = load_study(typed)
    lab = TroubledLab(study, rng)
    run = partial(run_study, device="sim", report=False) if study.certificate == "gp" else lab.run
    outcome = run(study, out=folder, trials=rng.randint(trials // 2, trials), observer=lab)
    for _ in range(8):
        if outcome.summary["trials"] >= trials:
            break
        if rng.random() < 0.3:
            rewrite(folder, records(folder)[: -rng.randint(1, 3)])
        lab.host.clock.epoch += rng.choice([0, 0, 0, 30])
        outcome = run(resume=folder, trials=trials, observer=lab, reason="The rat moved.")
    return outcome


def optimizer_run(seed, folder, trials=60):
    """The caller owns the loop: it dawdles, asks twice, lapses, and goes on after halts."""
    rng = random.Random(seed)
    study = load_study(varied_study(rng) | {"trials": trials})
    lab = TroubledLab(study, rng)
    clock = lab.host.clock
    for _ in range(4):
        with Optimizer(study, clock=clock, journal=folder, reason="The rat moved.") as optimizer, suppress(Halted):
            if rng.random() < 0.5:
                optimizer.rest([lab.sample(0) for _ in range(30)])
            while True:
                clock.sleep(optimizer.rest_s + rng.choice([0, 0, 0, 0, 0, 0, 5, 30]))
                if (setting := optimizer.ask()) is None:
                    return
                if rng.random() < 0.02:
                    optimizer.lapse()
                if rng.random() < 0.95:  # else the next `ask` cancels it
                    lab.sensor.train = train_for(study, study.space.index(setting))
                    lab.fire(lab.host.abort)
                    readings = lab.read(None, None)
                    if not optimizer.wants_ratings and rng.random() < 0.7:
                        del readings["trunk"]
                    with suppress(InputError):
                        optimizer.tell(setting, readings)
