from math import exp

import numpy as np
import pytest

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import Noise
from safeopt_hil.safety.readings import ReadingsBySetting
from safeopt_hil.safety.slopes import Slopes
from tests.safety.journal import A1, A2, A3, B1, B3, limit, study


def readings_of(constraint, *pairs):
    readings = ReadingsBySetting(constraint, Slopes(study().space, constraint))
    for number, (index, reading) in enumerate(pairs, 1):
        readings.add(Observation(number, index, {"trunk": reading}, 10.0 * number))
    return readings


def forecast(constraint, index, *pairs, aged=0.0):
    return readings_of(constraint, *pairs).forecast(index, constraint.noise, aged)


def test_readings_are_summed_by_setting():
    readings = readings_of(limit(), (B3, 1.0), (A2, 7.0), (B3, 2.0), (B3, 6.0))
    assert readings.positions.T.tolist() == [[1, 2, 0], [0, 1, 0]]
    assert readings.sums.T.tolist() == [[3, 3, pytest.approx(80 / 3)], [1, 7, 20]]
    assert len(readings) == 2


@pytest.mark.parametrize(("value", "sign", "first"), [(0.5, 1, 0), (0, 1, -8), (-3, 1, -11), (5, -1, 13)])
def test_the_first_forecast_is_silence_or_else_four_sds_inside_the_limit(value, sign, first):
    assert forecast(limit(value, sign, Noise(2.0)), A1) == first


def test_a_forecast_weighs_each_reading_by_the_dearer_of_its_two_costs():
    weights = [exp(-4 / 2), exp(-4 / 2), exp(-4 / 2), exp(-(4 + 3) / 2)]
    constraint = limit(noise=Noise(2.0), amplitude=0.04, electrode=3)
    expected = (weights[0] * (1 + 2 + 7) - weights[3] * 5) / sum(weights)
    assert forecast(constraint, A2, (A1, 1.0), (A1, 2.0), (A3, 7.0), (B1, -5.0)) == pytest.approx(expected)


def test_no_axis_sets_a_reading_further_off_than_twenty_sds():
    assert forecast(limit(noise=Noise(2.0)), A1, (A1, 0.0), (B1, 1.0)) == pytest.approx(exp(-20), rel=1e-6)


def test_with_no_noise_at_the_limit_all_readings_weigh_the_same():
    assert forecast(limit(0, noise=Noise(0.0, 0.25)), A1, (A1, 1.0), (B3, 2.0)) == 1.5


@pytest.mark.parametrize(("relative", "expected"), [(0.0, -2), (0.25, 0)])
def test_with_relative_noise_a_forecast_is_never_negative(relative, expected):
    assert forecast(limit(noise=Noise(1.0, relative)), A1, (A1, -2.0)) == expected


def test_with_relative_noise_a_forecast_starts_at_the_baseline_and_is_never_below_it():
    constraint = limit(noise=Noise(1.0, 0.25, rest=2.0))
    assert forecast(constraint, A1) == forecast(constraint, A1, (A1, 1.0)) == 2


@pytest.mark.parametrize(("age_cost", "sds"), [(6.0, 3), (50.0, 20)])
def test_age_sets_a_reading_further_off_by_up_to_twenty_sds(age_cost, sds):
    made = forecast(limit(noise=Noise(2.0)), A2, (A1, 1.0), (A3, 0.0), aged=np.array([age_cost, 0.0]))
    assert made == pytest.approx(exp(-sds) / (1 + exp(-sds)), rel=1e-9, abs=0)
