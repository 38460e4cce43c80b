import math

import pytest

from safeopt_devices.line.config import LineSensorConfig
from safeopt_devices.prompt import PromptConfig
from safeopt_hil.domain.study import Alive, Contact, Noise, Objective, Reference
from safeopt_hil.safety.repeats import Watch, watches
from tests.safety.journal import A1, NORMAL, Run, limit, person, study

NAN = math.nan
FINE = [1.0, 2.0, 3.0, 4.0]


def feed(watch, *trials):
    """What it says of each trial, which is a value for every signal or one for each."""
    rows = [each if isinstance(each, tuple) else (each,) * len(watch.signals) for each in trials]
    readings = [{name: y for name, y in zip(watch.signals, row, strict=True) if not math.isnan(y)} for row in rows]
    return [watch.see(number, each) for number, each in enumerate(readings, 1)]


def patience(signals, earlier, value):
    """How many equal trials are a fault."""
    said = feed(Watch(tuple(signals)), *earlier, *[value] * 30)[len(earlier) :]
    return next(count for count, repeat in enumerate(said, 1) if repeat and repeat.stuck)


@pytest.mark.parametrize(
    ("signals", "trials", "repeats"),
    [
        ("a", [1.0, 1.0, 2.0, 1.0], [2]),
        ("a", [NAN, NAN], []),
        ("a", [1.0, NAN, 1.0], [3]),
        ("ab", [(1.0, 2.0), (1.0, NAN), (1.0, 2.0)], [3]),
        ("ab", [(1.0, 2.0), (1.0, 3.0), (1.0, 3.0)], [3]),
        ("ab", [(1.0, NAN), (1.0, NAN)], []),
        ("abc", [(1.0, 2.0, 3.0), (1.0, 2.0, NAN)], [2]),
        ("abc", [(1.0, 2.0, NAN), (1.0, 2.0, 3.0), (1.0, 2.0, 4.0), (NAN, 2.0, 4.0)], [2, 3]),
    ],
)
def test_a_repeat_equals_the_first_of_its_run_in_at_least_two_signals_or_in_the_only_one(signals, trials, repeats):
    assert [number for number, repeat in enumerate(feed(Watch(tuple(signals)), *trials), 1) if repeat] == repeats


def test_a_value_with_no_declared_noise_may_repeat():
    assert feed(Watch(("a",), Noise(0.0, 0.25)), 0.0, 0.0, 4.0, 4.0) == [None, None, None, ((),)]


@pytest.mark.parametrize(
    ("signals", "earlier", "value", "count"),
    [
        ("a", [], 5.0, 14),
        ("ab", [], 5.0, 9),
        ("a", FINE[:3], 5.0, 14),
        ("a", FINE, 5.0, 8),
        ("ab", FINE, 5.0, 5),
        ("abc", [(y, y, 5.0) for y in FINE], 5.0, 5),
        ("ab", [(y, 5.0) for y in FINE], 5.0, 9),
        ("abc", FINE, (5.0, 5.0, NAN), 5),
        ("ab", [(y, NAN) for y in FINE], 5.0, 9),
        ("a", FINE, 2.0, 14),
        ("a", [], 0.123456789, 14),
        ("ab", [], 0.123456789, 2),
        ("ab", [], (0.123456789, 0.0), 2),
        ("ab", [(1.0, 0.0)], (0.123456789, 0.0), 9),
    ],
)
def test_patience_depends_on_how_fine_the_sensor_is_known_to_be(signals, earlier, value, count):
    assert patience(signals, earlier, value) == count


@pytest.mark.parametrize(
    ("earlier", "value", "count"),
    [
        ([], (1999.0, 999.0), 9),
        ([], (19.99, 9.99), 9),
        ([(101.0, 1.0), (1.0, 201.0)], (52.0, 2.0), 9),
        ([], (2001.0, 1001.0), 2),
        ([], (-2001.0, 10.01), 2),
        ([(102.0, 1.0), (1.0, 199.0)], (52.0, 2.0), 9),
        ([(102.0, 1.0), (1.0, 200.0)], (52.0, 2.0), 2),
        ([], (200001.0, 1.0), 2),
        ([], (199999.0, 1.0), 9),
    ],
)
def test_one_repeat_is_a_fault_if_its_chance_is_under_one_in_20000(earlier, value, count):
    """A signal's chance is its last digit over its scatter, which is at least a tenth of its value."""
    assert patience("ab", earlier, value) == count


@pytest.mark.parametrize(
    ("value", "doubled", "fine"),
    [
        *[(5.5, 2, True), (5.5, 3, True), (5.5, 4, False), (5.5, 7, False), (5.5, 8, True)],
        *[(0.5, 5, False), (0.5, 6, True), (10.5, 6, False), (10.5, 5, True)],
    ],
)
def test_a_sensor_is_judged_by_the_six_earlier_readings_around_the_value(value, doubled, fine):
    earlier = [float(y) for y in (doubled, doubled, *(y for y in range(1, 11) if y != doubled))]
    assert patience("a", earlier, value) == (8 if fine else 14 + 3)


def test_each_repeat_in_the_longest_run_that_ended_by_itself_adds_three():
    assert patience("a", [1.0] * 3 + [2.0] * 2, 5.0) == 14 + 6


def test_a_stuck_value_is_still_a_repeat_after_its_fault_and_earns_no_patience():
    watch = Watch(("a",))
    said = feed(watch, *[1.0] * 15)
    assert said[-3:] == [((),), (tuple(range(1, 15)),), ((),)]
    assert feed(watch, *[2.0] * 14)[-1].stuck


def test_after_the_fault_of_a_lag_the_count_starts_again():
    assert feed(Watch(("a", "b")), *[0.123456789] * 4) == [None, ((1, 2),), ((),), ((3, 4),)]


def watched(*constraints, **changes):
    return {watch.signals: watch.noise for watch in watches(study(*constraints, **changes))}


def line(*signals):
    return LineSensorConfig(signals=signals or None)


def test_each_constraint_each_sensor_and_all_the_signals_together_are_watched():
    checks = {"contact": Contact("touch", 1), "reference": Reference(A1, "twitch", 1, 5)}
    sensors = (line("trunk", "touch", "spare"), line("leg"), line())
    assert watched(limit(), limit(signal="arm"), sensors=sensors, **checks) == {
        ("trunk", "touch"): None,
        ("leg", "trunk", "arm", "touch", "twitch"): None,
        ("trunk",): NORMAL,
        ("arm",): NORMAL,
    }


def test_ratings_are_left_out():
    class Unnamed(PromptConfig):
        def signal_names(self):
            return None

    assert watched(sensors=(PromptConfig(driver="prompt", signals="trunk"),)) == {("leg",): None}
    assert (
        watched(sensors=(PromptConfig(driver="prompt", signals=["leg", "trunk"]),), contact=Contact("touch", 1)) == {}
    )
    assert watched(sensors=(Unnamed(driver="prompt"),)) == {}


def test_a_constraint_that_is_the_only_signal_keeps_its_noise():
    assert watched(objective=Objective({"trunk": 1.0})) == {("trunk",): NORMAL}


def test_nothing_is_watched_only_in_a_study_that_never_meets_a_subject():
    for changes, counted in (
        ({"certificate": "gp", "limits": None}, [1, 2]),
        ({"certificate": "gp"}, [1]),
        ({"limits": None}, [1]),
    ):
        assert Run(**changes).read(A1, 0.0, 0.0).counted == counted


def test_a_repeat_is_invalid_and_too_many_void_the_first_as_well():
    run = Run()
    findings = [run.trial(A1, leg=1.0, trunk=0.0) for _ in range(8)]
    assert [[each.status for each in found] for found in findings] == [["valid"]] + [["invalid"]] * 7
    assert (run.supervisor.fault, run.counted) == (None, [1])
    why = "the sensor was stuck"
    assert run.trial(A1, leg=1.0, trunk=0.0) == [("invalid", (9,), why), ("void", (1,), why)]
    assert "leg and trunk read exactly the same in 9 trials" in run.supervisor.fault
    assert run.counted == []


@pytest.mark.parametrize(
    ("ratings", "groups"),
    [
        (["leg"], {("trunk", "blip"): None, ("trunk",): NORMAL}),
        (["other"], {("trunk", "blip"): None, ("leg", "trunk", "blip"): None, ("trunk",): NORMAL}),
        (["trunk"], {("blip",): None, ("leg", "blip"): None}),
        (["trunk", "blip"], {("leg",): None}),
    ],
)
def test_a_constraint_is_watched_with_its_alive_signal_less_any_rating(ratings, groups):
    assert watched(limit(alive=Alive("blip", 1.0)), sensors=person(*ratings)) == groups
