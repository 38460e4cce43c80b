import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from safeopt_hil.domain.study import Noise, Objective
from safeopt_hil.safety.rest import READINGS, Resting
from tests.safety.journal import A1, A2, A3, B1, Run, above, at_rest, limit, person, study

RESPONSE = Noise(1.0, 0.25)
UNMEASURED = Noise(0.0, 0.25, measured=True)


def fault(constraint, readings, **changes):
    return Run(constraint, rested=False, **changes).rest(trunk=readings).supervisor.fault or ""


def test_a_signal_needs_fifteen_usable_readings_of_thirty():
    assert READINGS == 30
    unusable, usable = [None, above(1e30), -above(1e30)], at_rest(0.0, 1.0, 15)
    assert fault(limit(), usable + unusable) == ""
    assert "too few" in fault(limit(), usable[1:] + unusable)
    assert Run().rest(leg=[1e30] * 15).supervisor.quality.rest["leg"] == (1e30, 0, 15, 0)


def test_it_has_their_mean_and_sd():
    assert Run().rest(leg=at_rest(3.0, 0.5)).supervisor.quality.rest == {
        "leg": (3, 0.5, 25, 0.5),
        "trunk": (0, 1, 25, 1),
    }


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
    assert run.supervisor.quality.rest == {"leg": (0, sd, 0, 0), "trunk": (0, 2, 0, 0)}


def test_an_earlier_measurement_is_not_kept():
    assert Run().rest(leg=at_rest(3.0, 0.5)).rest().supervisor.quality.rest["leg"] == (0, 0.01, 0, 0)


def test_a_rating_is_never_measured_and_rests_at_exactly_zero():
    run = Run(sensors=person("trunk")).rest(trunk=at_rest(50.0, 9.0))
    assert (run.supervisor.quality.rest["trunk"], run.supervisor.fault) == ((0, 0, 0, 0), None)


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


def test_a_signal_that_clearly_rests_below_zero_counts_from_there():
    assert Run(limit(noise=RESPONSE)).rest(trunk=at_rest(-0.6, 1.0)).snapshot.noises[0].rest == 0
    assert Run(limit(noise=RESPONSE)).rest(trunk=at_rest(-0.7, 1.0)).snapshot.noises[0].rest == pytest.approx(-1.3)


def first_day(noise=UNMEASURED, **changes):
    """It goes from rest to its limit of 10 within 250 uA."""
    return replace(limit(noise=noise), rises_over=250.0, stop_sds=4, **changes)


def measured(run):
    return run.supervisor.study.constraints[0]


@pytest.mark.parametrize(("others", "turn", "chance"), [(0, 1, 2.5e-4), (1, 1, 1.25e-4), (0, 2, 2.5e-4 / 3)])
def test_a_floor_and_a_resting_level_are_bounds_that_share_a_tenth_of_the_risk(others, turn, chance):
    run = Run(first_day(), *[limit(signal="arm")] * others, rested=False)
    for _ in range(turn):
        run.rest(trunk=at_rest(2.0, 0.1))
    floor = 0.1 * (24 / stats.chi2.ppf(chance, 24)) ** 0.5
    rest = 2 - stats.norm.isf(chance) * floor / 5
    assert (run.snapshot.noises[0].floor, run.snapshot.noises[0].rest) == pytest.approx((floor, rest))
    assert measured(run).slopes["amplitude"].rate == pytest.approx((10 - rest) / 250)
    assert measured(run).stop_at == pytest.approx(10 + 4 * math.hypot(floor, 0.25 * (10 - rest)))
    assert run.supervisor.study.at_rest["trunk"] == pytest.approx((2, 0.1, 25, 0.1))
    assert run.supervisor.observations.chains.risk == pytest.approx(0.009)


def test_the_bounds_fail_no_more_often_than_their_share():
    rng, failed = np.random.default_rng(0), np.zeros(2)
    loose = study(first_day(), risk=0.8)  # so that each has a chance of 2%
    for _ in range(1500):
        resting = Resting(loose, True)
        resting.measure({"trunk": rng.normal(2, 0.1, READINGS).tolist()}, False)
        failed += resting.noise_of("trunk").floor < 0.1, resting.noise_of("trunk").rest > 2
    assert 15 < failed[0] < 45
    assert failed[1] < 30


def test_rises_over_counts_from_rest_with_no_relative_noise_too():
    run = Run(first_day(Noise(1.0))).rest(trunk=at_rest(5.6, 1.0))
    assert measured(run).slopes["amplitude"].rate == pytest.approx(5 / 250)


@pytest.mark.parametrize(
    ("sign", "mean", "sd", "words"),
    [
        (1, 1, 1, ""),
        (1, -1, 1, ""),
        (1, 0.999, 1, "under a thousandth"),
        (1, 1, 0.999, "under a thousandth"),
        (-1, 0, 1, ""),
        (1, 2000, 0, "cannot be measured"),
        (-1, 0, 0, "cannot be measured"),
    ],
)
def test_with_no_floor_a_signal_under_a_thousandth_of_its_limit_is_in_the_wrong_unit(sign, mean, sd, words):
    found = fault(limit(4000, sign, UNMEASURED), at_rest(mean, sd))
    assert words in found
    assert bool(found) == bool(words)


def test_a_gain_that_is_turned_down_during_a_pause_is_a_fault_until_it_is_put_back():
    run = Run(first_day(), rested=False).rest(trunk=at_rest(0.5, 5 / 16))
    for sd, is_fault in [(0.062, True), (0.062, True), (1 / 16, False)]:
        run.resume(rested=False)
        assert ("and earlier by 0.31" in (run.rest(trunk=at_rest(0.5, sd)).supervisor.fault or "")) == is_fault


def test_a_floor_that_readings_have_raised_is_not_lowered_at_the_next_rest():
    run = Run(first_day(Noise(0.1, measured=True)), rested=False).rest(trunk=at_rest(1.0, 0.1))
    first = run.snapshot.noises[0].floor
    assert run.rest(trunk=at_rest(1.0, 0.05)).snapshot.noises[0].floor < first
    run.read(A1, *[1 + (0.3 + k / 100) * (-1) ** k for k in range(14)])
    assert (raised := run.snapshot.noises[0].floor) > first
    assert run.rest(trunk=at_rest(1.0, 0.05)).snapshot.noises[0].floor == raised


def test_once_its_floor_is_measured_a_signal_may_not_repeat_a_zero():
    run = Run(limit(noise=UNMEASURED), rested=False).rest(trunk=at_rest(0.0, 0.1))
    assert run.read(A1, 0.0, 0.0).counted == [1]


def test_an_optimizer_with_no_rest_takes_the_floor_from_fifteen_trials_that_certify_nothing():
    run, values = Run(first_day(), backend="optimizer", rested=False), at_rest(1.0, 0.1, 15)
    run.read(A1, *values[:14], None)
    assert (run.counted, run.certified, run.snapshot.noises[0].floor) == ([], [A1, B1], 0)
    noise = run.read(A1, values[14]).snapshot.noises[0]
    assert (noise.floor, noise.rest) == pytest.approx((0.1 * (14 / stats.chi2.ppf(2.5e-4, 14)) ** 0.5, 0))
    assert (run.supervisor.quality.rest["trunk"], run.supervisor.study.at_rest) == ((0, 0, 0, 0), {})
    assert A2 in run.read(A1, *values[:6]).certified


@pytest.mark.parametrize(
    ("constraint", "is_fault"),
    [(first_day(unit="mV"), True), (first_day(Noise(0.1, measured=True)), True), (first_day(), False)],
)
def test_those_trials_are_checked_if_the_signal_has_a_unit_or_no_other_noise(constraint, is_fault):
    run = Run(constraint, limit(signal="arm", noise=Noise(1e-3)), backend="optimizer", rested=False)
    assert bool(run.read(A1, *at_rest(1e-3, 1e-4, 15)).supervisor.fault) == is_fault


def test_a_journal_of_format_1_waits_for_no_floor():
    assert Run(first_day(), backend="optimizer", format=1, rested=False).read(A1, 0.1).counted == [1]


@pytest.mark.parametrize(("size", "is_heard"), [(2.5, True), (2.499, False)])
@pytest.mark.parametrize("unit", [1, 1 / 1024])
def test_with_a_measured_floor_a_known_response_is_heard_in_half_of_its_size(size, is_heard, unit):
    run = Run(limit(10 * unit, noise=UNMEASURED, stop_at=99.0), rested=False).rest(trunk=at_rest(0.0, 0.46875 * unit))
    assert 2.5 / 3.5 < run.snapshot.noises[0].floor / unit < 5 / 5.5
    assert run.read(A1, 5.0 * unit, size * unit).supervisor.quality.known["trunk"].warned != is_heard


def test_each_signal_has_its_own_noise():
    assert Resting(study(limit(), limit(signal="arm", noise=Noise(3.0))), True).noise_of("arm").floor == 3


@pytest.mark.parametrize(
    ("noise", "is_judged"), [(Noise(1.0), False), (Noise(0.0, measured=True), True), (UNMEASURED, False)]
)
def test_first_trials_are_judged_only_if_a_measured_floor_is_all_the_noise(noise, is_judged):
    problem = Resting(study(limit(noise=noise)), True).measure({"trunk": at_rest(1e-3, 1e-4)}, at_seeds=True)
    assert (problem is not None) == is_judged


def test_a_run_that_holds_the_stimulator_never_takes_its_floor_from_its_trials():
    assert Run(first_day(), rested=False).read(A1, *at_rest(1.0, 0.1, 15)).snapshot.noises[0].floor == 0


@pytest.mark.parametrize(("sd", "is_fault"), [(10.0, False), (10.001, True)])
def test_a_second_rest_may_scatter_as_much_as_the_first_might_have(sd, is_fault):
    run = Run(limit(noise=Noise(3.0, 0.5)), rested=False).rest(trunk=at_rest(8.0, 6.0))
    assert bool(run.rest(trunk=at_rest(8.0, sd)).supervisor.fault) == is_fault


def test_with_a_measured_floor_even_a_rest_at_zero_is_only_a_bound():
    assert Run(first_day(), rested=False).rest(trunk=at_rest(0.0, 0.1)).snapshot.noises[0].rest < 0


def test_certificates_use_the_slope_that_counts_from_rest():
    """From a rest of 5 a step costs 2, where from 0 it would cost 4."""
    run = Run(first_day(Noise(1.0)), rested=False).rest(trunk=at_rest(5.6, 1.0))
    assert A3 in run.read(A1, *at_rest(4.0, 0.5, 21)).certified
    assert run.supervisor.observations.study is run.supervisor.study
