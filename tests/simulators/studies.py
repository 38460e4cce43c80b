"""Studies for the simulator's tests, and a way to drive a bench with no search."""

from contextlib import contextmanager
from dataclasses import replace

from safeopt_hil import load_study
from safeopt_hil.domain.records import Ports, Rest, Resume
from safeopt_hil.engine import events
from safeopt_hil.runs.run_clock import RunClock
from safeopt_hil.safety.interlock import Interlock, Rig
from safeopt_hil.safety.supervisor import Supervisor

TRUNK = {
    "at_most": 0.3,
    "noise": {"floor": 0.01, "relative": 0.25, "shape": "lognormal"},
    "slopes": {"amplitude": "0.5 per 10%"},
    "worsens_with": ["amplitude"],
}
EMG = {
    "driver": "lsl",
    "signals": {"tibialis": {"channel": 1, "divisor": 2000}, "trunk": {"channel": 3, "divisor": 2000}},
    "window": {"from": "2 ms", "to": "8 ms"},
    "blank": "1 ms",
    "marker": {"channel": 2, "jump": 1},
    "clips_at": 10000,
}


def make_study(space=None, trunk=None, **changes):
    """None in place of a value leaves its key out."""
    space = {
        "electrode": ["A", "B", "C"],
        "amplitude": {"from": "100 uA", "to": "700 uA", "step": "2%"},
        "pulse_width": "200 us",
        "frequency": "100 Hz",
        "pulses": 2,
        **(space or {}),
    }
    space = _present(space)
    study = {
        "format": 1,
        "subject": "test",
        "space": space,
        "seeds": [{**dict.fromkeys(space, "all"), "amplitude": "100 uA"}],
        "limits": {"amplitude": "700 uA", "charge_per_phase": "1 uC", "rest": "20 ms"},
        "objective": {"maximize": "tibialis", "scale": 1.0},
        "constraints": {"trunk": _present({**TRUNK, **(trunk or {})})},
        **changes,
    }
    return load_study(_present(study))


def _present(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


class AllSeeds(Interlock):
    """The interlock of a study in which every setting is a seed. It is its own run, and judges no readings."""

    def __init__(self, study, rig, host):
        seeds = study.space.allowed.nonzero()[0]
        seeded = replace(study, seeds=seeds, constraints=(), drift=0.0, router=None, reference=None)
        self.supervisor, self.clock = Supervisor(seeded), RunClock(host.clock, None)
        self.now_s, self.aside, self.paused = self.clock.now_s, lambda job: job(), lambda: False
        super().__init__(self.supervisor, rig, host, self)

    def deliver(self, index, trial):
        self.supervisor.apply(Resume(**self.clock.stamp(), software="", trials=1, devices={}, ports=Ports()))
        self.supervisor.apply(Rest(**self.clock.stamp(), readings={}))
        self.supervisor._delivered = trial - 1
        return super().deliver(index, "confirm")  # which always asks for the ratings

    def intend(self, firing):
        self.supervisor.apply(events.intent(self.supervisor.study.space, *firing.permit, 0.0))


@contextmanager
def driving(bench):
    """The real drivers behind the real interlock, on the bench's ports."""
    host, study = bench.host(), bench.study
    rig = Rig(study.stimulator.build(host), bench.sensors(host), study.router and study.router.build(host))
    interlock = AllSeeds(study, rig, host)
    try:
        interlock.open()
        yield interlock
    finally:
        interlock.close()
