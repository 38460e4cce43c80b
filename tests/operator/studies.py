"""A small study for the operator's commands, and a bench for it that is served from the test."""

from contextlib import contextmanager

import yaml

from safeopt_hil import load_study
from safeopt_simulators.bench import Bench
from safeopt_simulators.spinal import SpinalCord

STUDY = {
    "format": 1,
    "subject": "rat",
    "space": {
        "electrode": ["L2", "S1"],
        "amplitude": {"from": "100 uA", "to": "400 uA", "step": "2%"},
        "pulse_width": {"values": ["100 us", "200 us"]},
        "frequency": "100 Hz",
        "pulses": 2,
    },
    "seeds": [{"electrode": "all", "amplitude": "100 uA", "pulse_width": "all"}],
    "limits": {"amplitude": "400 uA", "charge_per_phase": "60 nC", "rest": "20 ms"},
    "objective": {"maximize": "tibialis", "scale": 1},
    "constraints": {
        "trunk": {
            "at_most": 0.3,
            "noise": {"floor": 0.01, "relative": 0.25, "shape": "lognormal"},
            "slopes": {"amplitude": "0.5 per 10%"},
            "worsens_with": ["amplitude", "pulse_width"],
        }
    },
    "trials": 1000,
    "stimulator": {"driver": "stimjim", "channels": {"L2": 0, "S1": 1}},
    "sensor": {"driver": "line"},
}


def write_study(folder, **changes):
    path = folder / "study.yaml"
    path.write_text(yaml.safe_dump(STUDY | changes, sort_keys=False), encoding="utf-8")
    return str(path)


@contextmanager
def served(path, *faults):
    study = load_study(path)
    with Bench(study, SpinalCord(study, 0), faults=faults).serve() as bench:
        yield bench
