"""An interlock between a real supervisor and devices that write down every call."""

from dataclasses import replace

import pytest

from safeopt_hil.domain.space import Axis
from safeopt_hil.safety.interlock import Interlock, Rig
from safeopt_hil.safety.refusal import Refused
from tests.runs.rigs import Lab
from tests.safety.journal import LIMITS, Run

AMPLITUDES = (100, 195, 200, 205, 300, 400)
AXES = (
    Axis("electrode", ("A", "B")),
    Axis("amplitude", AMPLITUDES, "uA"),
    *(Axis("pulse_width", (200,)), Axis("frequency", (50,)), Axis("pulses", (2,))),
)


def at(amplitude, electrode="B"):
    return {"electrode": electrode, "amplitude": amplitude}


class Gate(Lab):
    """It is also the run that the interlock serves. Every amplitude up to `ceiling` is a seed."""

    def __init__(self, ceiling=400, limits=None, opened=True, sensors=(), paused=lambda: False, **changes):
        super().__init__()
        self.host.clock.sleep(64)  # so that the run's clock is not the host's
        seeds = [index for index, amplitude in enumerate(AMPLITUDES * 2) if amplitude <= ceiling]
        self.run = Run(axes=AXES, seeds=seeds, limits=replace(LIMITS, **(limits or {})), **changes)
        self.supervisor, self.paused, self.intents, self.asides = self.run.supervisor, paused, [], 0
        self.on_intent = lambda: None
        rig = Rig(self.stimulator, (self.sensor, *sensors), self.router)
        self.lock = Interlock(self.supervisor, rig, self.host, self)
        if opened:
            self.lock.open()
            self.calls.clear()

    def now_s(self):
        return self.host.clock.now() - 64

    def aside(self, job):
        self.asides += 1
        return job()

    def intend(self, firing):
        self.calls.append("intent")
        self.intents.append(firing)
        self.on_intent()
        trial = firing.permit.trial
        self.run.t = trial.start_s
        self.run.intend(trial.index, trial.purpose, after_s=0, rated=trial.rated)

    def fire(self, proposal, **readings):
        """Deliver a train, and record its result."""
        firing = self.lock.deliver(proposal, "search")
        self.run.t = firing.end_s
        self.run.answer(**firing.readings | readings)
        return firing

    def refusal(self, proposal):
        """The reason, having checked that no device heard of the proposal."""
        before = list(self.calls)
        with pytest.raises(Refused) as refusal:
            self.fire(proposal)
        assert self.calls == before
        assert str(refusal.value).endswith(".")
        return refusal.value.reason
