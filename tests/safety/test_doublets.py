"""The signals that follow from a pair of readings."""

import pytest

from safeopt_hil.domain import records as r
from tests.safety.journal import A1, Run, above, at_rest, limit

DERIVED = ("trunk", "trunk_ratio", "trunk_suppression")


def paired(*constraints, rest=at_rest(2.0, 0.5), **changes):  # noqa: B008
    """At rest the mean is 2 and F is 10."""
    run = Run(*constraints, rested=False, **{"doublets": ("trunk",)} | changes)
    run.supervisor.apply(run.supervisor.completed(r.Rest(t=0, wall=0, readings={"trunk": rest})))
    return run


def derived(run, first, second, **others):
    readings = {"trunk_first": first, "trunk_second": second, **others}
    result = r.Result(t=0, wall=0, trial=1, train_ended=0, pulses=2, current_ua=None, readings=readings)
    return [run.supervisor.completed(result).readings.get(name, "absent") for name in DERIVED]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (22, 7, [22, 0.25, 0.75]),
        (12, 17, [17, 1.5, -0.5]),
        (7, 4, [7, 0.2, 0.3]),
        (2, 2, [2, 0, 0]),
        (0, 2, [2, 0, -0.2]),
    ],
)
def test_the_ratio_counts_from_rest_and_fades_with_the_first_response(first, second, expected):
    assert derived(paired(), first, second) == pytest.approx(expected)


def test_the_muscle_reads_the_larger_pulse_or_the_sensor_s_own_figure_if_that_is_more():
    assert derived(paired(doublets=()), 3, 9, trunk=6) == [9, "absent", "absent"]
    assert derived(paired(), 3, 9, trunk=11)[0] == 11


def test_other_records_are_left_as_they_are():
    assert paired().supervisor.completed(lapse := r.Lapse(t=0, wall=0)) is lapse


@pytest.mark.parametrize("lost", [None, 1e31])
def test_one_pulse_alone_gives_no_reading_unless_it_halts_the_run(lost):
    run = paired(limit(stop_at=14.0), limit(0.0, -1), limit(signal="arm", stop_at=1.0))
    assert derived(run, 14, lost, trunk=7) == derived(run, lost, lost) == [None] * 3
    assert derived(run, lost, above(14)) == derived(run, above(14), lost) == [above(14), None, None]
    assert derived(paired(limit(signal="arm")), 99, lost) == [None] * 3


@pytest.mark.parametrize(
    ("rest", "has_ratio"),
    [([*at_rest(2, 0.5, 15), None], True), ([*at_rest(2, 0.5, 15)[1:], 1e31], False), ([2] * 30, False)],
)
def test_there_is_no_ratio_without_enough_readings_at_rest_that_scatter(rest, has_ratio):
    assert (derived(paired(rest=rest), 22, 7)[1] is not None) == has_ratio


@pytest.mark.parametrize(
    "given", [{"trunk": at_rest(2, 0.5)}, {"trunk_first": at_rest(2, 0.5), "trunk_second": [*at_rest(2, 0.5)[1:], 2]}]
)
def test_at_rest_two_readings_in_a_row_stand_for_a_pair(given):
    series = paired().supervisor.completed(r.Rest(t=0, wall=0, readings=given)).readings
    assert series["trunk_ratio"][:3] == pytest.approx([-0.05, 0.05, -0.05])
    assert series["trunk_suppression"][:3] == pytest.approx([0.05, -0.1, 0.1])
    assert series["trunk"] == given.get("trunk", [2, *[2.5] * 22, 2.5, 2.5])


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ({"trunk": [1, 2, 3]}, [2, 3, 1]),
        ({"trunk": [1, 2, 3], "trunk_first": [4, 5, 6], "trunk_second": [7, 8]}, [7, 8]),
        ({"leg": [1, 2, 3]}, None),
    ],
)
def test_at_rest_only_a_muscle_that_has_no_pairs_of_its_own_is_given_some(given, seconds):
    assert paired().supervisor.completed(r.Rest(t=0, wall=0, readings=given)).readings.get("trunk_second") == seconds


@pytest.mark.parametrize(("doublets", "is_fault"), [(("trunk",), False), ((), True)])
def test_a_ratio_may_lose_its_noise_as_the_first_response_grows(doublets, is_fault):
    run = Run(limit(), limit(signal="trunk_ratio"), doublets=doublets)
    for number in range(12):
        run.trial(A1, trunk_ratio=number / 1e4)
    assert (run.supervisor.fault is not None) == is_fault
