"""P1: the page says whether a reading, a mean or a train passed a limit."""

import math

import pytest

from safeopt_devices import Delivery
from tests.report.pages import Page, opening
from tests.runs.rigs import records, rewrite, small_study, study_dict

AT_THE_SEED = {"electrode": ["A"], "amplitude": "100 uA", "pulse_width": "200 us"}


def told(folder):
    top = opening(folder)
    return top.limits, *(kind.text for kind in top.kinds_of_limit)


def test_a_quiet_run_says_so_right_after_its_verdict(simulated):
    text, rows = Page(simulated.folder / "report.html").text, simulated.state.rows
    assert text.index("Found and confirmed.") < text.index("No limit was passed.") < text.index("trials delivered")
    highest = max(rows, key=lambda row: row.readings["trunk"])
    assert f"the highest was {highest.readings['trunk']:.2g}" in text or f"in trial {highest.number} (" in text
    assert f"current {max(row.train.amplitude_ua for row in rows)} µA (at most 400 µA)" in text


def test_one_reading_past_the_limit_is_told_apart_from_a_mean(lab, out):
    trunk = study_dict()["constraints"]["trunk"] | {"noise": {"floor": 0.01, "relative": 0.9}}
    lab.spoil([9], trunk=0.31)
    lab.run(small_study(space=AT_THE_SEED, constraints={"trunk": trunk}, strategy="safe-ucb"), trials=12, out=out)
    answer, readings, means, _ = told(out)
    assert answer[:2] == ("plain", "Single readings passed a limit, but no mean did")
    assert readings == "1 of 12 readings of trunk passed 0.3; the highest was 0.31, in trial 9 (100 µA)."
    assert means.startswith("No average of trunk passed 0.3")


@pytest.mark.parametrize(
    ("level", "head"), [(0.31, "A mean may have passed its limit"), (0.345, "A mean passed its limit")]
)
def test_a_long_safe_past_does_not_hide_the_latest_readings(lab, out, level, head):
    lab.sensor.hooks["read"] = lambda trial, readings: (
        readings | {"trunk": (level if trial > 16 else 0.2) + (-1) ** trial / 500 + trial / 1e5}
    )
    lab.run(small_study(space=AT_THE_SEED, strategy="safe-ucb"), trials=20, out=out)
    answer, _, means, _ = told(out)
    assert answer.head == head
    assert f"{level}, over 4 readings at 100 µA" in means
    assert opening(out).verdict.tone != "good"


@pytest.mark.parametrize(
    "spoilt", [{"trunk": 5.0}, {"trunk": math.nan, "trunk_clipped": 5.0}, {"trunk": 5.0, "leg": math.nan}]
)
def test_a_reading_that_halts_is_told_even_if_its_trial_was_invalid(lab, out, spoilt):
    lab.spoil([4], **spoilt)
    lab.run(small_study(), out=out)
    answer, readings, _, _ = told(out)
    assert answer[:2] == ("bad", "A reading passed the level that halts the run")
    assert "the highest was 5, in trial 4" in readings


def test_a_limit_from_below_is_passed_downwards(lab, out):
    breathing = {"at_least": 60, "stop_at": 20, "noise": {"floor": 3}, "slopes": {"amplitude": "0.1 per 5 uA"}}
    lab.sensor.hooks["rest"] = lambda readings: readings | {"breathing": lab.sensor.random.gauss(80, 3)}
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"breathing": 59 if trial == 1 else 70 + trial}
    lab.run(small_study(constraints={"breathing": breathing}), trials=3, out=out)
    assert "1 of 3 readings of breathing passed 60; the lowest was 59, in trial 1" in told(out)[1]


def test_with_no_reading_to_trust_it_does_not_say_that_none_was_passed(lab, out):
    lab.spoil(range(9), trunk=math.nan)
    lab.run(small_study(), trials=2, out=out)
    assert told(out)[0][:2] == ("warn", "No limit was seen to be passed")


def test_a_measured_current_past_the_hard_limit_is_told(lab, out):
    lab.at_train(3, lambda: Delivery(2, 900.0))
    lab.run(small_study(), out=out)
    answer, _, _, trains = told(out)
    assert (answer[:2], "measured 900 µA in trial 3" in trains) == (("bad", "A hard limit was passed"), True)


def test_trains_that_the_journal_shows_to_be_too_close_or_too_strong_are_told(lab, out):
    lab.run(small_study({"step": "10%"}), trials=2, out=out)
    journal, (first, second) = records(out), records(out, "intent")
    changed = second | {"t": first["t"] + 0.5, "setting": second["setting"] | {"amplitude": 200}}
    rewrite(out, [changed if each == second else each for each in journal])
    answer, _, _, trains = told(out)
    assert answer.head == "A hard limit was passed"
    assert "rest between trains was to be at least 1 s, and came to 0.48 s" in trains
    assert "came to 1 larger" in trains
