"""Small studies, and slow readings of the definitions to hold the engine against."""

import itertools

import numpy as np

from safeopt_devices import Delivery
from safeopt_hil import load_study
from safeopt_hil.domain import records as r
from safeopt_hil.domain.stimulus import Trial
from safeopt_hil.engine import events
from safeopt_hil.engine.engine import Engine


def ladder(shape="any", relative=0.25, floor=0.01, electrodes=("A", "B"), **changes):
    """Electrodes with amplitudes 2% apart, one target and one side effect, in a subject that does not drift."""
    return load_study(
        {
            "space": {
                "electrode": {"options": list(electrodes)},
                "amplitude": {"from": "100 uA", "to": "300 uA", "step": "2%"},
            },
            "seeds": [{"electrode": "all", "amplitude": "100 uA"}],
            "objective": {"maximize": "target", "scale": 1},
            "constraints": {
                "side": {
                    "at_most": 0.3,
                    "noise": {"floor": floor, "relative": relative, "shape": shape},
                    "slopes": {"amplitude": "0.5 per 10%"},
                    "worsens_with": ["amplitude"],
                }
            },
            "trials": 300,
            "drift": 0,
        }
        | changes
    )


def rising(amplitude, threshold):
    """Flat, then rising by 0.45 per 10%."""
    return float(np.clip(0.45 * np.log(amplitude / threshold) / np.log(1.1), 0, 1))


def noisy(rng, mean, relative=0.25, floor=0.01):
    return mean * np.exp(relative * rng.normal() - relative**2 / 2) + floor * rng.normal()


def live(readings, number):
    """The same readings with a little jitter, so that they are not taken for those of a stuck or a blind sensor."""
    return {signal: value + 1e-3 * (-1) ** number + number * 1e-13 for signal, value in readings.items()}


class Fed(Engine):
    """An engine that is told of trials directly, whether or not it would have chosen them."""

    def __init__(self, study):
        super().__init__(study, events.header(study, "optimizer", 0))
        self.now = {"t": 0.0, "wall": 0.0}
        self.apply(self.header)
        self.wait(0)

    def wait(self, seconds):
        self.now = {key: value + seconds for key, value in self.now.items()}
        if renewal := self.renewal(self.now, self.now["t"]):
            self.apply(renewal)

    @property
    def certified(self):
        return self.search.safe_set.certified

    def tell(self, index, readings, purpose="search"):
        trial = Trial(len(self.rows) + 1, index, purpose, None, self.now["t"])
        for placed in self.placement(index, self.now):
            self.apply(placed)
        self.wait(0)
        self.apply(events.intent(self.study.space, trial, (), 0.0))
        self.apply(events.result(trial, Delivery(), trial.start_s, live(readings, trial.number), self.now))

    def lapse(self):
        self.apply(r.Lapse(**self.now))

    def resume(self):
        self.apply(r.Resume(**self.now, software="", trials=self.budget, devices={}, ports=r.Ports()))

    def clear_halt(self):
        self.apply(r.Cleared(**self.now, reason="a test"))

    def veto(self, setting):
        self.apply(r.Refusal(**self.now, setting=setting, reason="vetoed", detail=""))


def drive(optimizer, respond, trials, noisy=False):
    """Ask and tell, and give the settings tried. Readings get a little jitter, unless they have their own noise."""
    tried = []
    while len(tried) < trials and (setting := optimizer.ask()) is not None:
        tried.append(setting)
        optimizer.tell(setting, respond(setting) if noisy else live(respond(setting), len(tried)))
    return tried


def coordinates(space):
    """(N, dimensions), with options spelled out as their features."""
    rows = [axis.numbers[:, None] if axis.ordered else axis.features for axis in space.axes]
    return np.array([np.concatenate(parts) for parts in itertools.product(*rows)])


def cost_matrix(space, constraint):
    """[x, z]: the most that the mean can worsen from x to z."""
    total = np.zeros((space.size, space.size))
    for k, axis in enumerate(space.axes):
        at = np.unravel_index(np.arange(space.size), space.shape)[k]
        slope = constraint.slopes.get(axis.name)
        if slope is None:
            step = np.where(np.eye(len(axis)) > 0, 0, np.inf)
        elif axis.ordered:
            numbers = np.log(axis.numbers) if slope.log else axis.numbers
            step = slope.rate * np.abs(numbers[:, None] - numbers)
        elif axis.features is None:
            step = slope.rate * (1 - np.eye(len(axis)))
        else:
            step = slope.rate * np.linalg.norm(axis.features[:, None] - axis.features, axis=2)
        total += (np.triu(step) if axis.name in constraint.worsens_with else step)[np.ix_(at, at)]
    return total


def posterior(prior_covariance, tried, values, noise):
    """The mean and covariance over D, by a dense solve."""
    cross = prior_covariance[:, tried]
    gain = np.linalg.solve(cross[tried] + noise**2 * np.eye(len(tried)), cross.T).T
    return gain @ np.array(values), prior_covariance - gain @ cross.T
