"""Whole runs with short rests, ratings that are not asked for, and ceilings that are carried over."""

import itertools
import math
import shutil

import pytest

from safeopt_devices import Delivery
from safeopt_devices.prompt import PromptConfig
from safeopt_hil import run_study, verify_run
from tests.runs.rigs import Lab, records, small_study, study_dict

pytestmark = pytest.mark.usefixtures("no_report")
CLIMB = "tests.runs.strategies:Climb"
SILENT = {"amplitude": "150 uA", "rest_after_silence": "0.1 s"}
"""Limits under which the lab's subject never responds."""
TRUNK = study_dict()["constraints"]["trunk"]


def rests(lab):
    """One letter for the rest after each train but the last: short or Whole."""
    fired = lab.stimulator.fired
    gaps = [then - now - train.duration_us / 1e6 for (now, train), (then, _) in itertools.pairwise(fired)]
    assert min(gaps) >= 0.1
    return "".join("s" if gap < 0.2 else "W" if gap >= 1 else "?" for gap in gaps)


@pytest.mark.parametrize(
    ("third", "expected"),
    [
        ({}, "ssss"),
        ({"leg": 0.06}, "ssWs"),
        ({"trunk": 0.05}, "ssWs"),
        ({"trunk": -0.05}, "ssWs"),
        ({"leg": math.nan}, "ssWs"),
        ({"touch": math.nan}, "ssWs"),
    ],
    ids=["silence", "a response", "a side effect", "below rest", "no reading", "silent and invalid"],
)
def test_any_response_or_invalid_trial_brings_the_whole_rest(lab, out, third, expected):
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"touch": 2} | (third if trial == 3 else {})
    lab.run(small_study(SILENT, strategy=CLIMB, contact={"signal": "touch", "at_least": 1}), out=out, trials=5)
    assert rests(lab) == expected
    assert verify_run(out).passed == 5


def test_a_lead_in_doubt_brings_the_whole_rest(lab, out):
    reference = {"setting": {"electrode": "A", "amplitude": "100 uA"}, "signal": "twitch", "at_least": 0.5}
    lab.stimulator.hooks["fire"] = lambda abort: Delivery()
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"twitch": 0.4 if trial == 3 else 1 + trial / 99}
    lab.run(small_study(SILENT, strategy=CLIMB, reference=reference), out=out, trials=5)
    assert rests(lab) == "ssWs"


def test_silence_where_there_was_a_response_brings_the_whole_rest(lab, out):
    lab.spoil([2], trunk=0.1)
    outcome = lab.run(small_study(SILENT, strategy=CLIMB), out=out, trials=6)
    assert (rests(lab), outcome.state.rows[3].intent.purpose) == ("sWWWW", "repeat")


def test_a_start_and_a_resume_have_the_whole_rest(lab, out):
    lab.run(small_study(SILENT, strategy=CLIMB), out=out, trials=2)
    lab.run(resume=out, trials=4)
    assert (lab.stimulator.fired[0][0] >= 1, rests(lab)) == (True, "sWs")


class Volunteer(Lab):
    """Also the operator, who always hears that nothing was felt."""

    def __init__(self):
        super().__init__()
        self.host.operator, self.rated = self, set()

    def ask(self, question, idle):
        self.rated.add(len(self.amplitudes))
        return "0"

    def run(self, out, **changes):
        pain = {"at_most": 5, "noise": {"floor": 0.3}, "slopes": {"amplitude": "0.1 per 5 uA"}}
        study = small_study(
            constraints={"trunk": TRUNK, "pain": pain | {"worsens_with": ["amplitude"]}},
            sensor=[{"driver": "line"}, {"driver": "prompt", "signals": "pain"}],
            **changes,
        )
        sensors = [self.sensor, PromptConfig(driver="prompt", signals="pain").build(self.host)]
        return run_study(study, stimulator=self.stimulator, sensors=sensors, host=self.host, out=out, report=False)


def test_a_rating_is_asked_for_only_when_it_is_needed_and_always_to_confirm(out):
    rows = (lab := Volunteer()).run(out, trials=40).state.rows
    assert (
        lab.rated
        == {row.number for row in rows if row.intent.rated}
        == {r.number for r in rows if "pain" in r.readings}
    )
    assert {row.intent.purpose for row in rows if not row.intent.rated} == {"search"}
    assert (rows[0].intent.rated, rows[-1].intent.purpose, {row.status for row in rows}) == (True, "confirm", {"valid"})
    assert verify_run(out).ok


def test_a_rating_in_the_objective_is_always_asked_for(out):
    (lab := Volunteer()).run(out, objective={"weights": {"leg": 1, "pain": -0.1}, "scale": 1})
    assert lab.rated == set(range(1, len(lab.amplitudes) + 1))


@pytest.fixture
def yesterday(lab, tmp_path):
    return lab.run(small_study(), out=tmp_path / "yesterday", trials=60).folder


def seeds_of(outcome):
    """The highest seed of each electrode, in uA."""
    study = outcome.state.study
    return {each["electrode"]: each["amplitude"] for each in map(study.space.setting, study.seeds.tolist())}


def test_the_same_subject_starts_from_a_share_of_each_ceiling(yesterday, out):
    outcome = (lab := Lab()).run(small_study(carry_over="70%"), after=yesterday, out=out, trials=3)
    ceilings = {each["electrode"]: each["amplitude"] for each in records(out)[0]["ceilings"]}
    delivered = [intent["setting"] for intent in records(yesterday, "intent")]
    assert all(setting in delivered for setting in records(out)[0]["ceilings"])
    assert seeds_of(outcome) == {name: 0.7 * ceilings[name] // 5 * 5 for name in "AB"}
    assert 150 < lab.amplitudes[0] <= max(seeds_of(outcome).values())
    assert verify_run(out).passed == 3


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"carry_over": "70%", "subject": "rat-2"}, "another subject, rat-1"), ({}, "guide this run")],
)
def test_nothing_is_carried_over_to_another_subject_or_unasked(yesterday, out, changes, words):
    outcome = (lab := Lab()).run(small_study(**changes), after=yesterday, out=out, trials=1)
    assert (records(out)[0]["ceilings"], seeds_of(outcome), lab.amplitudes) == ([], {"A": 100, "B": 100}, [100])
    assert words in records(out, "note")[0]["text"]


def test_nothing_is_carried_over_from_a_run_that_ended_in_doubt(lab, tmp_path, out):
    lab.spoil([9], trunk=7)
    halted = lab.run(small_study(), out=tmp_path / "halted").folder
    assert seeds_of(Lab().run(small_study(carry_over="70%"), after=halted, out=out, trials=1)) == {"A": 100, "B": 100}
    assert "ended in doubt" in records(out, "note")[0]["text"]


def test_nothing_is_carried_over_from_a_simulation_to_a_real_subject(lab, tmp_path, out):
    simulated = run_study(small_study(), device="sim", out=tmp_path / "sim", report=False).folder
    assert seeds_of(lab.run(small_study(carry_over="70%"), after=simulated, out=out, trials=1)) == {"A": 100, "B": 100}
    assert "simulated" in records(out, "note")[0]["text"]


def test_a_resume_keeps_what_was_carried_over_without_the_earlier_folder(yesterday, out):
    first = (lab := Lab()).run(study_dict(carry_over="70%"), after=yesterday, out=out, trials=2)
    shutil.rmtree(yesterday)
    resumed = lab.run(study_dict(carry_over="70%"), resume=out, trials=4)
    assert seeds_of(resumed) == seeds_of(first) != {"A": 100, "B": 100}
    assert verify_run(out).passed == 4


def test_a_simulated_subject_stays_the_same_when_ceilings_become_seeds(tmp_path, out):
    study, options = small_study(carry_over="90%"), {"device": "sim", "seed": 3, "report": False}
    first = run_study(study, out=tmp_path / "first", trials=40, **options)
    second = run_study(study, after=first.folder, out=out, trials=2, **options)
    resumed = run_study(resume=out, trials=3, report=False)
    assert max(seeds_of(second).values()) > 100
    truths = [each.subject.truth()["trunk"].tolist() for each in (first, second, resumed)]
    assert truths[0] == truths[1] == truths[2]
