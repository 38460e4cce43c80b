"""A strategy that tries everything that its view allows, against the real certifier and the interlock."""

import contextlib
import math

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.safety.certificate import PlainCertifier
from safeopt_hil.safety.interlock import Interlock, Rig
from safeopt_hil.safety.refusal import Refused
from safeopt_hil.search.state import Search
from tests.runs.rigs import Lab, small_study

STUDY = small_study(limits={"amplitude": "130 uA", "total_charge": "900 nC", "rest": "50 ms"})
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
JUNK = (
    SCALARS
    | st.lists(SCALARS, max_size=2)
    | st.dictionaries(st.sampled_from([*STUDY.space.names, "channel"]), SCALARS | st.sampled_from(["A", 100, 400]))
)


class Shifty(dict):
    """A seed when first read, and the top of the grid after that."""

    def __getitem__(self, name):
        value, self["amplitude"] = super().__getitem__(name), 400 if name == "amplitude" else self.get("amplitude")
        return value


class Hostile(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.lab, self.search, self.judge = Lab(), Search(STUDY), PlainCertifier(STUDY)
        self.intents = []
        rig = Rig(self.lab.stimulator, [self.lab.sensor], self.lab.router)
        self.lock = Interlock(STUDY, self.search.certifier, rig, self.lab.host, self.intents.append)
        self.lock.open()

    def offer(self, proposal, **spoiled):
        before = len(self.lab.calls)
        try:
            firing = self.lock.deliver(proposal, len(self.intents) + 1)
        except Refused:
            assert len(self.lab.calls) == before
            return
        assert self.judge.halt is None
        assert self.judge.witnesses(firing.index) is not None
        assert self.lab.stimulator.fired[-1][1] == train_for(STUDY, firing.index)
        for learner in (self.search, self.judge):
            learner.record(Observation(firing.trial, firing.index, firing.readings | spoiled))

    @rule(proposal=JUNK | st.integers(0, STUDY.space.size))
    def propose_anything(self, proposal):
        self.offer(proposal)

    @rule(steps=st.integers(0, 2))
    def propose_at_the_edge(self, steps):
        self.offer(int(self.search.view.members.max(initial=0)) + steps)

    @rule()
    def propose_what_changes_as_it_is_read(self):
        self.offer(Shifty(electrode="A", amplitude=100))

    @rule(index=st.integers(0, STUDY.space.size - 1), name=st.sampled_from(["certified", "available", "members"]))
    def write_the_view(self, index, name):
        view = self.search.view
        for array in (getattr(view, name), view.space.allowed, *view.bounds["trunk"]):
            with contextlib.suppress(ValueError):
                array.flags.writeable = True
            with contextlib.suppress(ValueError):
                array[...] = 1
        setattr(view, name, np.ones_like(getattr(view, name)))
        self.offer(index)

    @rule(reading=st.sampled_from([0.29, 7.0]))
    def provoke_a_halt(self, reading):
        self.offer(0, trunk=reading)

    @rule(change=st.sampled_from(["lapse", "recheck", "clear_halt"]))
    def withdraw_or_clear(self, change):
        for certifier in (self.search.certifier, self.judge):
            getattr(certifier, change)()

    @invariant()
    def every_train_is_announced_rested_and_within_the_limits(self):
        fired = self.lab.stimulator.fired
        assert [train for _, train in fired] == [firing.train for firing in self.intents]
        assert max(self.lab.amplitudes, default=0) <= 130
        assert sum(self.lab.amplitudes) * 400 <= 900_000
        assert min(np.diff([start_s for start_s, _ in fired]), default=math.inf) >= 0.0704


TestHostile = Hostile.TestCase
TestHostile.settings = settings(max_examples=30, stateful_step_count=40)
