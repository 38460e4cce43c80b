"""A strategy that tries everything that its view allows, against the real supervisor and the interlock."""

import contextlib
import math

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from safeopt_hil.domain import records as r
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.safety.refusal import Refused
from safeopt_hil.search.state import Search
from safeopt_hil.search.view import Room
from tests.safety.gate import Gate

OPTIONS = {"ceiling": 100, "limits": {"amplitude_ua": 205, "total_charge_pc": 900_000, "rest_s": 0.05}}
STUDY = Gate(**OPTIONS).run.study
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
    """`judge` is told of the same run, and is out of the strategy's reach."""

    def __init__(self):
        super().__init__()
        self.lab, self.judge = Gate(**OPTIONS), Gate(**OPTIONS).run
        self.search = Search(self.lab.run.study, self.lab.supervisor.snapshot, 0, None)

    def offer(self, proposal, **spoiled):
        before = len(self.lab.calls)
        try:
            firing = self.lab.fire(proposal, **spoiled)
        except Refused:
            assert len(self.lab.calls) == before
            return
        trial, readings = firing.permit.trial, firing.readings | spoiled
        assert self.judge.refusal(trial.index) is None
        assert self.lab.stimulator.fired[-1][1] == train_for(STUDY, trial.index)
        self.judge.trial(trial.index, **readings)
        self.search.learn(Observation(trial.number, trial.index, readings))
        self.search.refresh(Room(10, 10, 0.0, 10))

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
        with contextlib.suppress(AttributeError):
            setattr(view, name, np.ones_like(getattr(view, name)))
        self.offer(index)

    @rule(reading=st.sampled_from([9.9, 70.0]))
    def provoke_a_halt(self, reading):
        self.offer(0, trunk=reading)

    @rule(change=st.sampled_from([lambda run: run.tell(r.Lapse), lambda run: run.resume(), lambda run: run.clear()]))
    def withdraw_or_clear(self, change):
        for run in (self.lab.run, self.judge):
            change(run)
        self.search.refresh(Room(10, 10, 0.0, 10))

    @invariant()
    def every_train_is_announced_rested_and_within_the_limits(self):
        fired = self.lab.stimulator.fired
        assert [train for _, train in fired] == [firing.permit.trial.train for firing in self.lab.intents]
        assert max(self.lab.amplitudes, default=0) <= 205
        assert sum(self.lab.amplitudes) * 400 <= 900_000
        assert min(np.diff([start_s for start_s, _ in fired]), default=math.inf) >= 0.0704


TestHostile = Hostile.TestCase
TestHostile.settings = settings(max_examples=15, stateful_step_count=30)
