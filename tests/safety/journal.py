"""A study with round numbers, and a supervisor that is told of a run through its records."""

import math

import numpy as np

from safeopt_devices.prompt import PromptConfig
from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Constraint, Limits, Noise, Objective, Slope, Study
from safeopt_hil.safety.refusal import Refused
from safeopt_hil.safety.snapshot import Place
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


def limit(
    value=10.0, sign=1, noise=NORMAL, signal="trunk", stop_at=None, worsens_with=("amplitude",), alive=None, **slopes
):
    """Unless slopes are given, a step of amplitude costs 4. So one reading near 0 certifies one step, and not two."""
    slopes = slopes or {"amplitude": 0.04}
    rates = {name: each if isinstance(each, Slope) else Slope(each) for name, each in slopes.items()}
    stop_at = value + sign * 4 * noise.sd(value) if stop_at is None else stop_at
    return Constraint(signal, value, sign, noise, stop_at, rates, frozenset(worsens_with), alive)


def study(*constraints, axes=AXES, allowed=True, seeds=(A1, B1), **changes):
    changes = {"limits": LIMITS, "objective": Objective({"leg": 1.0}, 1.0)} | changes
    return Study(Space(axes, allowed), np.array(seeds, dtype=np.intp), constraints=constraints or (limit(),), **changes)


def person(*signals):
    """The sensors of a study in which these signals are ratings."""
    return (PromptConfig(driver="prompt", signals=list(signals)),)


def above(value):
    return math.nextafter(value, math.inf)


def below(value):
    return math.nextafter(value, -math.inf)


def at_rest(mean, sd, count=25):
    """An odd number of readings with just this mean and SD."""
    return [mean, *[mean - sd, mean + sd] * (count // 2)]


class Run:
    """The header is at `t` = 0, and each trial starts 10 s after the record before it.

    Unless `rested` is false, readings at rest follow the header and each resume.
    """

    def __init__(self, *constraints, backend="python", format=r.FORMAT, rested=True, **changes):
        self.study = study(*constraints, **changes)
        self.supervisor = Supervisor(self.study)
        self.t, self.number = 0.0, 0
        self.tell(r.Header, **OPENING, **HEADER, backend=backend, format=format, risk=0.01, sigmas={})
        if rested:
            self.rest()

    def rest(self, **readings):
        """A constraint's signal that is not given rests at 0, or at a limit below that, with its declared floor."""
        usual = {each.signal: at_rest(min(each.limit, 0), each.noise.floor) for each in self.study.constraints}
        self.tell(r.Rest, readings=usual | readings)
        return self

    def tell(self, kind, **fields):
        return self.supervisor.apply(kind(t=self.t, wall=1000 + self.t, **fields))

    def intend(self, index, purpose="search", after_s=10.0, rated=True):
        self.t, self.number = self.t + after_s, self.number + 1
        setting = self.study.space.setting(index)
        fields = {"purpose": purpose, "setting": setting, "train": {}, "witnesses": [], "rated": rated}
        return self.tell(r.Intent, trial=self.number, **fields)

    def answer(self, pulses=None, current_ua="as asked", **readings):
        """A signal that is not given reads near 0, and differently each time. A constraint's shows its noise."""
        if current_ua == "as asked":
            current_ua = self.study.space.setting(self.supervisor.owed.index).get("amplitude")
        usual = dict.fromkeys(self.study.signals, self.number / 1024)
        for each in self.study.constraints:
            usual[each.signal] += each.noise.floor * (-1) ** self.number / 4
        readings = usual | readings
        fields = {"train_ended": self.t, "pulses": pulses, "current_ua": current_ua, "readings": readings}
        return self.tell(r.Result, trial=self.number, **fields)

    def trial(self, index, purpose="search", after_s=10.0, rated=True, **result):
        """Its findings. The supervisor is not asked first, as when a journal is read back."""
        self.intend(index, purpose, after_s, rated)
        return self.answer(**result)

    def read(self, index, *values):
        for value in values:
            self.trial(index, trunk=value)
        return self

    def resume(self, rested=True, **fields):
        findings = self.tell(r.Resume, **OPENING, **fields)
        if rested:
            self.rest()
        return findings

    def begin(self, length_s, start=None):
        """Open an epoch."""
        self.tell(r.Epoch, start=self.t if start is None else start, length_s=length_s)
        return self

    def veto(self, index):
        self.tell(r.Refusal, setting=self.study.space.setting(index), reason="vetoed", detail="")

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
    def snapshot(self):
        return self.supervisor.snapshot(Place())

    @property
    def entries(self):
        return [entry for batch in self.supervisor.observations.batches for entry in batch.entries]

    @property
    def counted(self):
        """The numbers of the trials that can gain evidence."""
        return [entry.number for entry in self.entries if entry.bets[0].trusted]
