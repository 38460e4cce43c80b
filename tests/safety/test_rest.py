import pytest

from safeopt_hil.domain.study import Noise, Objective
from safeopt_hil.safety.rest import READINGS
from tests.safety.journal import Run, above, at_rest, limit, person

RESPONSE = Noise(1.0, 0.25)


def fault(constraint, readings, **changes):
    return Run(constraint, rested=False, **changes).rest(trunk=readings).supervisor.fault or ""


def test_a_signal_needs_fifteen_usable_readings_of_thirty():
    assert READINGS == 30
    unusable, usable = [None, above(1e30), -above(1e30)], at_rest(0.0, 1.0, 15)
    assert fault(limit(), usable + unusable) == ""
    assert "too few" in fault(limit(), usable[1:] + unusable)
    assert Run().rest(leg=[1e30] * 15).supervisor.quality.rest["leg"] == (1e30, 0, 15)


def test_it_has_their_mean_and_sd():
    assert Run().rest(leg=at_rest(3.0, 0.5)).supervisor.quality.rest == {"leg": (3, 0.5, 25), "trunk": (0, 1, 25)}


@pytest.mark.parametrize(
    ("objective", "sd"),
    [
        (Objective({"leg": 1.0}, 50.0), 0.5),
        (Objective({"leg": 1.0}, 50.0, Noise(3.0)), 3),
        (Objective({"leg": 1.0}), 0),
    ],
)
def test_any_other_rests_at_zero_with_its_declared_floor(objective, sd):
    run = Run(limit(noise=Noise(2.0)), objective=objective, rested=False)
    assert run.supervisor.quality.rest == {"leg": (0, sd, 0), "trunk": (0, 2, 0)}


def test_an_earlier_measurement_is_not_kept():
    assert Run().rest(leg=at_rest(3.0, 0.5)).rest().supervisor.quality.rest["leg"] == (0, 0.01, 0)


def test_a_rating_is_never_measured_and_rests_at_exactly_zero():
    run = Run(sensors=person("trunk")).rest(trunk=at_rest(50.0, 9.0))
    assert (run.supervisor.quality.rest["trunk"], run.supervisor.fault) == ((0, 0, 0), None)


def test_nothing_is_checked_in_a_study_that_never_meets_a_subject():
    assert fault(limit(), [], certificate="gp", limits=None) == ""


def test_every_constraint_is_checked():
    assert "arm gave too few" in Run(limit(), limit(signal="arm")).rest(arm=[]).supervisor.fault


def test_a_signal_may_not_rest_past_its_upper_limit():
    assert fault(limit(), at_rest(10.0, 1.0)) == fault(limit(10, -1), at_rest(0.0, 1.0)) == ""
    assert "is past" in fault(limit(), at_rest(10.001, 1.0))


@pytest.mark.parametrize(
    ("constraint", "mean", "sd"),
    [(limit(), 0.0, 2.0), (limit(noise=Noise(3.0, 0.5)), 8.0, 10.0), (limit(-4000, -1), 0.0, 8.0)],
)
def test_it_may_scatter_by_twice_the_declared_noise_or_a_five_hundredth_of_the_limit(constraint, mean, sd):
    assert fault(constraint, at_rest(mean, sd)) == ""
    assert "quieten" in fault(constraint, at_rest(mean, sd + 0.001))


@pytest.mark.parametrize(
    ("sign", "mean", "sd", "too_quiet"),
    [
        (1, 0, 1, False),
        (1, 0, 0.999, True),
        (1, 1.999, 0, True),
        (1, 2, 0, False),
        (1, -2, 0, False),
        (-1, 0, 0, False),
    ],
)
def test_a_small_signal_with_under_a_fifth_of_its_noise_is_in_the_wrong_unit(sign, mean, sd, too_quiet):
    found = fault(limit(20, sign, Noise(5.0)), at_rest(mean, sd))
    assert "reads too small" in found if too_quiet else found == ""


@pytest.mark.parametrize(
    ("constraint", "readings", "baseline"),
    [
        (limit(noise=Noise(3.0, 0.25)), at_rest(8.0, 6.0), 8 - 3 * 3 / 5),
        (limit(noise=Noise(3.0, 0.25)), at_rest(8.0, 6.001), 0),
        (limit(noise=RESPONSE), at_rest(0.5, 1.0), 0),
        (limit(noise=RESPONSE), [], 0),
        (limit(), at_rest(8.0, 1.0), 0),
        (limit(1, -1, RESPONSE), at_rest(8.0, 1.0), 0),
    ],
)
def test_responses_count_from_three_standard_errors_below_a_quiet_resting_mean(constraint, readings, baseline):
    assert Run(constraint).rest(trunk=readings).snapshot.noises[0].rest == pytest.approx(baseline)
