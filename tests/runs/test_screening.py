import math

import pytest

from safeopt_devices import Delivery
from safeopt_hil import StudyError, read_run, verify_run
from safeopt_hil.safety.signal_quality import MOST_INVALID
from tests.runs.rigs import records, rewrite, small_study

CLIMB = "tests.runs.strategies:Climb"
ALWAYS = range(1000)
REFERENCE = {"setting": {"electrode": "A", "amplitude": "100 uA"}, "signal": "twitch", "at_least": 0.5, "every": 4}


def statuses(outcome):
    """One letter for each trial, having checked that a replay of the journal agrees."""
    found = [row.status for row in outcome.state.rows]
    assert [row.status for row in read_run(outcome.folder).rows] == found
    assert verify_run(outcome.folder).ok
    return "".join({"valid": ".", "invalid": "i", "void": "v"}[status] for status in found)


def purposes(outcome):
    return "".join(row.intent.purpose[0] for row in outcome.state.rows)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, None, "0.1", 1e200, 10**400])
@pytest.mark.parametrize("signal", ["leg", "trunk"])
def test_o6_a_trial_without_its_reading_is_journalled_and_certifies_nothing(lab, out, signal, value):
    lab.spoil([2], **{signal: value})
    outcome = lab.run(small_study(strategy=CLIMB), out=out, trials=4)
    assert statuses(outcome) == ".i.."
    assert lab.amplitudes[2] == lab.amplitudes[1] == records(out, "intent")[1]["train"]["amplitude_ua"]
    assert len(outcome.state.search.view.history) == 3
    assert signal in records(out, "note")[0]["text"]


def test_several_invalid_trials_in_a_row_are_a_fault(lab, out):
    lab.sensor.hooks["read"] = lambda trial, readings: None if trial == MOST_INVALID else {"leg": 0.1}
    outcome = lab.run(small_study(), out=out)
    assert statuses(outcome) == "i" * (MOST_INVALID - 1) + "." + "i" * MOST_INVALID
    assert outcome.summary["ended"] == "fault"
    assert "no usable reading of trunk" in outcome.summary["reason"]


@pytest.mark.parametrize(("stuck", "count"), [({"leg": 0.0, "trunk": 0.0}, 9), ({"trunk": 0.004}, 14)])
def test_a_stuck_sensor_climbs_nowhere_and_its_readings_are_voided(lab, out, stuck, count):
    lab.spoil(range(2, 99), **stuck)
    outcome = lab.run(small_study(strategy=CLIMB), out=out)
    assert statuses(outcome) == ".v" + "i" * (count - 1)
    assert len(set(lab.amplitudes[2:])) == 1
    assert "stuck" in outcome.summary["reason"]
    assert [trial.number for trial in outcome.state.search.view.history] == [1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "printed",
    [lambda v: max(round(v, 2), 0), lambda v: max(v, 0), lambda v: round(v, 3), lambda v: round(v * 310) * 3.3 / 1024],
    ids=["clamped two decimals", "clamped", "three decimals", "ten bits"],
)
def test_a_coarse_sensor_that_repeats_by_chance_neither_faults_nor_stalls(lab, out, printed, seed):
    lab.sensor.random.seed(seed)
    lab.sensor.hooks["read"] = lambda trial, readings: {name: printed(v) for name, v in readings.items()}
    summary = lab.run(small_study(), out=out, trials=60).summary
    assert summary["ended"] in ("converged", "budget")
    assert (summary["invalid"] < 30, max(lab.amplitudes) > 200) == (True, True)


@pytest.mark.parametrize("dead", [{"trunk": 0.0}, {"leg": 0.0, "trunk": 0.0}])
@pytest.mark.parametrize("since", [1, 12])
def test_a_coarse_sensor_that_dies_at_zero_is_a_fault_and_nothing_climbs_meanwhile(lab, out, dead, since):
    def read(trial, readings):
        return {name: max(round(v, 2), 0) for name, v in readings.items()} | (dead if trial >= since else {})

    lab.sensor.hooks["read"] = read
    outcome = lab.run(small_study(strategy=CLIMB), out=out, trials=60)
    assert "stuck" in outcome.summary["reason"]
    assert "." not in statuses(outcome)[since - 1 :]
    assert set(lab.amplitudes[since:]) <= set(lab.amplitudes[: since + 1])


@pytest.mark.parametrize("digits", [4, 17])
def test_the_one_repeat_with_which_a_lag_begins_is_a_fault(lab, out, digits):
    true = []

    def read(trial, readings):
        true.append({name: round(value, digits) for name, value in readings.items()} | {"touch": 1})
        return true[-2 if trial >= 7 else -1]

    lab.sensor.hooks["read"] = read
    outcome = lab.run(small_study(contact={"signal": "touch", "at_least": 1}), out=out)
    assert (statuses(outcome), "lags" in outcome.summary["reason"]) == (".....vi", True)


def test_a_sensor_that_is_still_stuck_after_a_resume_is_not_trusted_anew(lab, out):
    lab.spoil(ALWAYS, leg=0.0, trunk=0.0)
    lab.run(small_study(), out=out)
    assert "." not in statuses(lab.run(resume=out))


@pytest.mark.parametrize(("at_least", "ended"), [(0.2, "fault"), (2.0, "halted")])
def test_a_clipped_constraint_is_never_just_repeated(lab, out, at_least, ended):
    lab.spoil([3], trunk=math.nan, trunk_clipped=at_least)
    outcome = lab.run(small_study(), out=out)
    assert (statuses(outcome), outcome.summary["ended"]) == ("..i", ended)


def test_a_clipped_objective_only_spoils_its_trial(lab, out):
    lab.spoil([3], leg=math.nan, leg_clipped=9.0)
    assert statuses(lab.run(small_study(), out=out, trials=4)) == "..i."


def test_equal_ratings_are_no_stuck_sensor(lab, out):
    lab.spoil(ALWAYS, trunk=0)
    sensors = [{"driver": "line", "signals": ["leg"]}, {"driver": "prompt", "signals": ["trunk"]}]
    assert statuses(lab.run(small_study(sensor=sensors), out=out)) == "." * 20


def test_d7_low_current_is_a_fault_and_its_trial_certifies_nothing(lab, out):
    lab.at_train(3, lambda: Delivery(2, 1.0))
    outcome = lab.run(small_study(), out=out)
    assert (statuses(outcome), outcome.summary["ended"]) == ("..i", "fault")
    assert records(out, "result")[-1]["current_ua"] == 1.0


def test_d7_a_stimulator_that_measures_nothing_needs_a_check(lab, out):
    lab.stimulator.hooks["fire"] = lambda abort: Delivery()
    outcome = lab.run(small_study(), out=out)
    assert statuses(outcome) == "i"
    assert "Add a contact or a reference check" in outcome.summary["reason"]


@pytest.mark.parametrize("bad", [0.99, 5.01])
def test_d7_a_failed_contact_check_stops_the_run(lab, out, bad):
    touch = [1, 5, math.nan, 3, bad]
    lab.stimulator.hooks["fire"] = lambda abort: Delivery()
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"touch": touch[trial - 1]}
    outcome = lab.run(small_study(contact={"signal": "touch", "at_least": 1, "at_most": 5}), out=out)
    assert (statuses(outcome), outcome.summary["ended"]) == ("..i.i", "fault")


def test_references_come_first_then_at_their_interval_and_last(lab, out):
    lab.spoil(ALWAYS, twitch=0.5)
    outcome = lab.run(small_study(reference=REFERENCE), out=out, trials=11)
    assert (purposes(outcome), statuses(outcome)) == ("rsssrcccrcr", "." * 11)


def test_d7_a_failed_reference_voids_the_readings_since_the_last_good_one(lab, out):
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"twitch": 1.0 if trial < 7 else 0.49}
    outcome = lab.run(small_study(reference=REFERENCE), out=out)
    assert (statuses(outcome), outcome.summary["ended"]) == (".....vvvi", "fault")
    assert len(outcome.state.search.view.history) == 5


def test_d7_a_reference_at_one_electrode_does_not_vouch_for_anothers_lead(lab, out):
    lab.stimulator.hooks["fire"] = lambda abort: Delivery()
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"twitch": trial / 99 + 1 - lab.sensor.train.channel}
    outcome = lab.run(small_study(reference=REFERENCE), out=out, trials=200)
    at_b = [(row.intent.purpose, row.status) for row in outcome.state.rows if row.train.channel == 1]
    assert at_b == [("search", "invalid"), ("reference", "invalid")]
    assert "reference check failed" in outcome.summary["reason"]


def test_d7_a_trial_that_should_have_evoked_the_reference_and_did_not_is_checked_at_once(lab, out):
    lab.stimulator.hooks["fire"] = lambda abort: Delivery()
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"twitch": 0.49 if trial == 2 else 0.5}
    outcome = lab.run(small_study(reference=REFERENCE), out=out, trials=7)
    assert (purposes(outcome), statuses(outcome)) == ("rsrsssr", ".i.....")
    changed = [
        each | {"purpose": "search"} if each.get("trial") == 3 and "purpose" in each else each for each in records(out)
    ]
    rewrite(out, changed)
    assert "a reference check was due" in verify_run(out).problem


def test_a_reference_after_a_resume_cannot_vouch_for_trials_before_it(lab, out):
    lab.spoil(ALWAYS, twitch=1)
    lab.at_train(3, lab.host.abort.set)
    lab.run(small_study(reference=REFERENCE), out=out, trials=6)
    outcome = lab.run(resume=out)
    assert (purposes(outcome), statuses(outcome)) == ("rssrsr", ".vv...")


def test_an_electrode_moved_by_hand_is_checked_where_it_is_and_climbs_again(lab, out):
    lab.spoil(ALWAYS, twitch=1)
    study = small_study(reference=REFERENCE, router={"driver": "manual", "block": 3}, strategy=CLIMB)
    outcome = lab.run(study, out=out, trials=30)
    assert "".join(row.intent.setting["electrode"] for row in outcome.state.rows) == "A" * 6 + "B" * 6 + "A" * 18
    assert (purposes(outcome)[:16], statuses(outcome)) == ("rsssrsrsssrsrsss", "." * 30)
    assert lab.amplitudes[5] > lab.amplitudes[12] == 100


def test_a_reference_that_cannot_follow_the_electrode_is_refused(lab, out):
    seeds = [{"electrode": "A", "amplitude": "100 uA"}, {"electrode": "B", "amplitude": "105 uA"}]
    with pytest.raises(StudyError, match="not a seed"):
        lab.run(small_study(reference=REFERENCE, router={"driver": "manual"}, seeds=seeds), out=out)
