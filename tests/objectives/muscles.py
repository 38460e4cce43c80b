"""A small study, and a subject whose every threshold is written out."""

import math

import numpy as np

from safeopt_hil import Optimizer, load_study
from safeopt_hil.analysis.simulation import simulate

PROVIDED = {"maximize": "ta", "provided": {"sol": {"at_most": 0.3}}}
SELECTIVITY = {"selectivity": "ta", "against": ["sol", "trunk"]}
CHARGE = {"minimize": "charge", "provided": {"ta": {"at_least": 0.5}}}


def typed(objective, electrodes=("A",), widths=(200,), **changes):
    return {
        "space": {
            "electrode": {"options": list(electrodes)},
            "amplitude": {"from": "100 uA", "to": "400 uA", "step": "2%"},
            "pulse_width": {"values": [f"{each} us" for each in widths]},
        },
        "seeds": [{"electrode": "all", "amplitude": "100 uA", "pulse_width": "all"}],
        "objective": objective,
        "constraints": {
            "trunk": {
                "at_most": 0.6,
                "noise": {"floor": 0.01, "relative": 0.25},
                "slopes": {"amplitude": "0.5 per 10%"},
                "worsens_with": ["amplitude"],
            }
        },
        "limits": {
            "amplitude": "400 uA",
            "charge_per_phase": "200 nC",
            "rest": "5 s",
            "rest_after_silence": "0.5 s",
            "duration": "15 min",
        },
    } | changes


def study(*arguments, **changes):
    return load_study(typed(*arguments, **changes))


class Muscles:
    """Each mean rises from `rest` by 0.3 per 10%, up to 1. `thresholds` has a signal's, at 200 us, on each electrode.

    `spoil(signal, trial, reading, noise)` gives what the sensor reports instead.
    """

    def __init__(self, study, seed, rest=0.0, spoil=None, **thresholds):
        self.space, self.rng, self.rest, self.spoil, self.trials = (
            study.space,
            np.random.default_rng(seed),
            rest,
            spoil,
            0,
        )
        amplitudes, widths = (study.space.axis(name).numbers for name in ("amplitude", "pulse_width"))
        drive = amplitudes[:, None] * 2 / (1 + 200 / widths)
        self.sizes = {
            signal: np.clip(np.log(drive / np.reshape(each, (-1, 1, 1))) * 0.3 / math.log(1.1), 0, 1).ravel()
            for signal, each in thresholds.items()
        }

    def truth(self):
        return {signal: self.rest + sizes for signal, sizes in self.sizes.items()}

    def at_rest(self):
        return self._read(dict.fromkeys(self.sizes, 0.0))

    def sample(self, setting):
        self.trials += 1
        return self._read({signal: sizes[self.space.index(setting)] for signal, sizes in self.sizes.items()})

    def _read(self, sizes):
        readings = {}
        for signal, size in sizes.items():
            noise = self.rest + 0.01 * self.rng.normal()
            reading = noise + size * self.rng.lognormal(-(0.25**2) / 2, 0.25)
            readings[signal] = self.spoil(signal, self.trials, reading, noise) if self.spoil else reading
        return readings


def run(study, subject):
    """The run's curve, and its Optimizer."""
    optimizer = Optimizer(study)
    return simulate(study, subject, lambda *_: optimizer), optimizer
