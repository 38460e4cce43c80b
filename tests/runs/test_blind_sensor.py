"""Whole runs in which the sensor cannot see, rests high, or is described in the wrong unit."""

import pytest

from safeopt_hil import verify_run
from tests.runs.rigs import records, small_study, study_dict

TRUNK = study_dict()["constraints"]["trunk"]
ALIVE = {"trunk": TRUNK | {"alive": {"signal": "artifact", "at_least": 0.2}}}
LIMIT_UA = 300


def blind(lab, misread):
    """Once trunk has been evoked to about 0.18, it and its artifact pass through `misread`. Gives those trials."""
    spoilt, noise = [], lab.sensor.random

    def read(trial, readings):
        readings = readings | {"artifact": noise.uniform(0.9, 1.1)}
        if max(lab.amplitudes[:-1], default=0) < 230:
            return readings
        spoilt.append(trial)
        return readings | {name: misread(readings[name]) for name in ("trunk", "artifact")}

    lab.sensor.hooks["read"] = read
    return spoilt


def require_noticed(outcome, lab, spoilt, has_alive):
    summary = outcome.summary
    assert (summary["ended"], summary["verdict"], summary["best"]) == ("fault", "in_doubt", None)
    assert "trunk" in summary["reason"]
    assert summary["certified"] == len(outcome.state.study.seeds)
    assert sum(amplitude > LIMIT_UA for amplitude in lab.amplitudes) <= (0 if has_alive else 10)
    assert len(spoilt) == 1 or not has_alive
    assert verify_run(outcome.folder).ok


@pytest.mark.parametrize(("factor", "words"), [(1e-3, "reads too small"), (1e3, "Check")])
def test_b1_a_sensor_in_the_wrong_unit_is_a_fault_before_any_pulse(lab, out, factor, words):
    lab.sensor.hooks["rest"] = lambda readings: readings | {"trunk": factor * readings["trunk"]}
    summary = lab.run(small_study(), out=out).summary
    assert (summary["ended"], summary["verdict"], lab.amplitudes) == ("fault", "in_doubt", [])
    assert ("unit" in summary["reason"], words in summary["reason"]) == (True, True)
    assert (lab.run(resume=out).summary["ended"], lab.amplitudes) == ("fault", [])
    del lab.sensor.hooks["rest"]
    assert lab.run(resume=out, trials=3).summary["trials"] == verify_run(out).passed == 3


@pytest.mark.parametrize("has_alive", [False, True])
def test_b2_a_recording_lead_that_comes_off_is_noticed_and_its_certificates_are_withdrawn(lab, out, has_alive):
    spoilt = blind(lab, lambda _: lab.sensor.random.gauss(0, 0.01))
    outcome = lab.run(small_study(constraints=ALIVE) if has_alive else small_study(), out=out, trials=100)
    require_noticed(outcome, lab, spoilt, has_alive)
    assert "valid" not in {row.status for row in outcome.state.rows if row.number in spoilt}


@pytest.mark.parametrize("has_alive", [False, True])
def test_b3_a_gain_that_drops_tenfold_is_noticed_and_its_certificates_are_withdrawn(lab, out, has_alive):
    spoilt = blind(lab, lambda value: value / 10)
    outcome = lab.run(small_study(constraints=ALIVE) if has_alive else small_study(), out=out, trials=100)
    require_noticed(outcome, lab, spoilt, has_alive)


def test_b2_a_resume_does_not_climb_past_a_response_that_is_still_missing(lab, out):
    blind(lab, lambda _: lab.sensor.random.gauss(0, 0.01))
    lab.run(small_study(), out=out, trials=100)
    fired = len(lab.amplitudes)
    assert lab.run(resume=out).summary["ended"] == "fault"
    assert max(lab.amplitudes[fired:]) <= LIMIT_UA


def rest_at(lab, **levels):
    def shifted(readings):
        return {name: value + levels.get(name, 0) for name, value in readings.items()}

    lab.sensor.hooks |= {"rest": shifted, "read": lambda trial, readings: shifted(readings)}


def test_b9_responses_count_from_a_rest_that_lies_near_the_limit(lab, out):
    rest_at(lab, trunk=0.2)
    summary = lab.run(small_study(), out=out, trials=80).summary
    assert (summary["verdict"], 150 < max(lab.amplitudes) <= 200) == ("found", True)
    assert verify_run(out).ok


def test_b9_an_objective_that_only_rests_high_is_no_response(lab, out):
    rest_at(lab, leg=0.2)
    summary = lab.run(small_study({"amplitude": "150 uA"}), out=out).summary
    assert (summary["verdict"], summary["best"]) == ("nothing_found", None)


def test_b9_a_rest_that_leaves_no_room_to_climb_ends_the_run_with_the_reason(lab, out):
    rest_at(lab, trunk=0.29)
    summary = lab.run(small_study(), out=out, trials=80).summary
    assert (summary["ended"], lab.amplitudes, "trunk" in summary["reason"]) == ("stalled", [], True)


@pytest.mark.parametrize("strategy", [{}, {"strategy": "tests.runs.strategies:Climb"}])
@pytest.mark.parametrize(("limits", "step"), [({}, 1.25), ({"step": "10%"}, 1.1)])
def test_e8_a_slope_in_the_wrong_unit_cannot_leap(lab, out, limits, step, strategy):
    """The limit, the floor and the sensor are in uV, and the slope is still in mV."""

    def in_uv(readings):
        return readings | {"trunk": 1000 * readings["trunk"]}

    lab.sensor.hooks |= {"rest": in_uv, "read": lambda trial, readings: in_uv(readings)}
    trunk = TRUNK | {"at_most": 300, "noise": TRUNK["noise"] | {"floor": 10}}
    lab.run(small_study(limits, constraints={"trunk": trunk}, **strategy), out=out)
    highest = {"A": 100, "B": 100}
    for setting in (intent["setting"] for intent in records(out, "intent")):
        assert setting["amplitude"] <= step * highest[setting["electrode"]]
        highest[setting["electrode"]] = max(highest[setting["electrode"]], setting["amplitude"])
    assert max(highest.values()) > 100 * step
    assert verify_run(out).ok
