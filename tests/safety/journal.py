"""A study with round numbers, and a supervisor that is told of a run through its records."""

import math

import numpy as np

from safeopt_devices.prompt import PromptConfig
from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Constraint, Limits, Noise, Objective, Slope, Study
from safeopt_hil.safety.refusal import Refused
from safeopt_hil.safety.supervisor import Supervisor

AXES = (Axis("electrode", ("A", "B")), Axis("amplitude", (100, 200, 300, 400, 500), "uA"), Axis("pulse_width", (200,)))
A1, A2, A3, A4, A5, B1, B2, B3, B4, B5 = range(10)
"""The settings, by electrode and hundreds of microamps."""
NORMAL = Noise(1.0, 0.0, "lognormal")
LIMITS = Limits(amplitude_ua=500, charge_per_phase_pc=1e6, rest_s=1.0)
RATED = (PromptConfig(driver="prompt", signals=["leg", "trunk", "arm"]),)
"""Sensors whose readings may repeat."""
OPENING = {"software": "", "trials": 99, "devices": {}, "ports": r.Ports()}
HEADER = {"subject": "", "study_sha256": "", "seed": 0, "recording": None, "strategy": "", "certificate": ""}


def limit(value=10.0, sign=1, noise=NORMAL, signal="trunk", stop_at=None, worsens_with=("amplitude",), **slopes):
    """Unless slopes are given, a step of amplitude costs 4. So one reading near 0 certifies one step, and not two."""
    rates = {name: Slope(rate) for name, rate in (slopes or {"amplitude": 0.04}).items()}
    stop_at = value + sign * 4 * noise.sd(value) if stop_at is None else stop_at
    return Constraint(signal, value, sign, noise, stop_at, rates, frozenset(worsens_with))


def study(*constraints, axes=AXES, allowed=True, seeds=(A1, B1), **changes):
    changes = {"limits": LIMITS, "objective": Objective({"leg": 1.0}, 1.0)} | changes
    return Study(Space(axes, allowed), np.array(seeds, dtype=np.intp), constraints=constraints or (limit(),), **changes)


def above(value):
    return math.nextafter(value, math.inf)


def below(value):
    return math.nextafter(value, -math.inf)


class Run:
    """The header is at `t` = 0, and each trial starts 10 s after the record before it."""

    def __init__(self, *constraints, backend="python", format=r.FORMAT, **changes):
        self.study = study(*constraints, **changes)
        self.supervisor = Supervisor(self.study)
        self.t, self.epoch, self.number = 0.0, 1000.0, 0
        self.tell(r.Header, **OPENING, **HEADER, backend=backend, format=format, risk=0.01, sigmas={})

    def tell(self, kind, **fields):
        return self.supervisor.apply(kind(t=self.t, wall=self.epoch + self.t, **fields))

    def intend(self, index, purpose="search", after_s=10.0):
        self.t, self.number = self.t + after_s, self.number + 1
        setting = self.study.space.setting(index)
        return self.tell(r.Intent, trial=self.number, purpose=purpose, setting=setting, train={}, witnesses=[])

    def answer(self, pulses=None, current_ua="as asked", **readings):
        """A signal that is not given reads near 0, and differently each time."""
        if current_ua == "as asked":
            current_ua = self.study.space.setting(self.supervisor.owed.index).get("amplitude")
        readings = dict.fromkeys(self.study.signals, self.number / 1024) | readings
        fields = {"train_ended": self.t, "pulses": pulses, "current_ua": current_ua, "readings": readings}
        return self.tell(r.Result, trial=self.number, **fields)

    def trial(self, index, purpose="search", **result):
        """Its findings. The supervisor is not asked first, as when a journal is read back."""
        self.intend(index, purpose)
        return self.answer(**result)

    def read(self, index, *values):
        for value in values:
            self.trial(index, trunk=value)
        return self

    def resume(self, **fields):
        return self.tell(r.Resume, **OPENING, **fields)

    def clear(self):
        return self.tell(r.Cleared, reason="seen")

    def refusal(self, proposal, purpose="search", at_s=None, ask="permit"):
        """The reason, or None if it may fire."""
        try:
            getattr(self.supervisor, ask)(proposal, purpose, self.t + 10 if at_s is None else at_s)
        except Refused as refused:
            return refused.reason
        return None

    @property
    def certified(self):
        return [index for index in range(self.study.space.size) if self.supervisor.certificate.holds(index)]

    @property
    def entries(self):
        return self.supervisor.snapshot().entries

    @property
    def counted(self):
        """The numbers of the trials that count."""
        return [entry.observation.number for entry in self.entries]
