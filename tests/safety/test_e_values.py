"""The bets are fair: when the mean is at the null or beyond, a reading's expected evidence is at most 1."""

import itertools
import math

import numpy as np
import pytest
from scipy.stats import norm

from safeopt_hil.domain.study import Noise
from safeopt_hil.safety.e_values import SCALAR, Bet, log_e_value, log_evidence, z_score
from tests.safety.formulas import e_value, log_e_of_a_response, tangent_z

Z = np.linspace(-11, 11, 111)
WEIGHTS = norm.pdf(Z) / norm.pdf(Z).sum()


def expectation(noise, sign, null, forecast, responses, chances):
    """Over the responses, and the floor's normal noise."""
    readings = np.add.outer(responses, noise.floor * Z)
    return chances @ np.exp(log_e_value(np, noise, sign, readings, null, forecast)) @ WEIGHTS


@pytest.mark.parametrize(("floor", "relative"), [(0.01, 0.25), (0.0, 0.38), (0.05, 0.0), (0.03, 1.0)])
@pytest.mark.parametrize(("sign", "forecast"), [(1, 0.0), (1, 0.15), (-1, 0.3), (-1, 2.0)])
def test_lognormal_noise(floor, relative, sign, forecast):
    noise = Noise(floor, relative, "lognormal")
    for beyond in (1.0, 1.3):
        responses = 0.2 * beyond**sign * np.exp(relative * Z - relative**2 / 2)
        assert expectation(noise, sign, 0.2, forecast, responses, WEIGHTS) <= 1 + 1e-6


@pytest.mark.parametrize(("floor", "relative"), [(0.01, 0.25), (0.0, 0.38), (0.03, 1.0)])
def test_any_two_point_response_with_the_declared_spread(floor, relative):
    noise, largest = Noise(floor, relative), 0.0
    bets = [(1, 0.0), (1, 0.1), (1, 0.19), (-1, 0.25), (-1, 1.0)]
    for (sign, forecast), beyond, low in itertools.product(bets, (1.0, 1.1, 3.0), (0.0, 0.3, 0.6, 0.95)):
        mean = 0.2 * beyond**sign
        chance = relative**2 / (relative**2 + (1 - low) ** 2)
        high = mean * (1 - chance * low) / (1 - chance)
        largest = max(largest, expectation(noise, sign, 0.2, forecast, [low * mean, high], [chance, 1 - chance]))
    assert 0.99 < largest <= 1 + 1e-6


@pytest.mark.parametrize("mean", [0.02, 0.092, 0.3])
@pytest.mark.parametrize("share", [-0.2, 0.0, 0.2, 0.6, 0.9])
def test_the_score_bounds_the_true_tail_and_is_close_to_it(mean, share):
    fine = np.linspace(-14, 14, 5601)
    responses = mean * np.exp(0.25 * fine - 0.25**2 / 2)
    exact = norm.ppf(np.average(norm.cdf((share * mean - responses) / 0.01), weights=norm.pdf(fine)))
    assert exact <= z_score(SCALAR, Noise(0.01, 0.25, "lognormal"), share * mean, mean) <= exact + 0.15


@pytest.mark.parametrize("shape", ["any", "lognormal"])
@pytest.mark.parametrize("reading", [-1e30, -0.5, 0.0, 0.07, 5.0, 1e30])
def test_arrays_and_plain_floats_agree_and_stay_finite(shape, reading):
    noise, nulls = Noise(0.01, 0.25, shape), np.array([1e-17, 0.01, 0.092, 0.3])
    plain = [log_e_value(SCALAR, noise, 1, reading, null, 0.0) for null in nulls.tolist()]
    assert np.isfinite(plain).all()
    np.testing.assert_allclose(log_e_value(np, noise, 1, reading, nulls, 0.0), plain, atol=1e-11)


@pytest.mark.parametrize("shape", ["any", "lognormal"])
@pytest.mark.parametrize(("floor", "relative"), [(0.01, 0.25), (0.0, 0.38), (0.05, 0.0), (0.3, 0.1)])
@pytest.mark.parametrize(("sign", "forecasts"), [(1, (0.0, 0.15, 0.199)), (-1, (0.21, 0.3, 2.0))])
def test_each_e_value_is_the_documented_one(shape, floor, relative, sign, forecasts):
    noise = Noise(floor, relative, shape)
    for reading, forecast in itertools.product((-5.0, -0.02, 0.0, 0.004, 0.1, 0.2, 0.35, 5.0), forecasts):
        expected = math.log(e_value(noise, sign, reading, 0.2, forecast))
        assert log_e_value(SCALAR, noise, sign, reading, 0.2, forecast) == pytest.approx(expected, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize(("floor", "mean"), [(0.01, 0.2), (0.3, 0.2), (0.0, 0.2), (1e-7, 0.2), (0.0, 0.0), (0.0, -1.0)])
def test_the_score_is_the_documented_one(floor, mean):
    noise = Noise(floor, 0.25, "lognormal")
    for reading in (-0.02, 0.0, 1e-7, 0.004, 0.1, 0.35):
        assert z_score(SCALAR, noise, reading, mean) == pytest.approx(tangent_z(noise, reading, mean), rel=1e-9)


def test_a_silent_reading_earns_17_at_a_relative_noise_of_a_quarter():
    assert math.exp(log_e_value(SCALAR, Noise(0.0, 0.25), 1, 0.0, 0.2, 0.0)) == pytest.approx(0.03 + 0.97 * 17)


def test_a_bet_with_no_variance_or_a_vast_gain_stays_finite():
    assert log_e_value(SCALAR, Noise(0.0, 0.25), -1, 1.0, 0.0, 0.0) == 0
    capped = 1e100**2 / (1e130**2 * 1e-120)  # a stake of 1e130 would gain 2e160, whose square overflows
    assert log_e_value(SCALAR, Noise(1e-60), 1, -1e30, 1e30, 0.0) == pytest.approx(math.log(0.97 * capped))


@pytest.mark.parametrize("shape", ["any", "lognormal"])
def test_responses_count_from_the_baseline(shape):
    noise = Noise(0.01, 0.25, shape, rest=0.1)
    for reading in (0.0, 0.08, 0.15, 0.3):
        assert log_e_value(SCALAR, noise, 1, reading, 0.3, 0.16) == pytest.approx(
            math.log(e_value(noise, 1, reading, 0.3, 0.16))
        )


@pytest.mark.parametrize(("reading", "trusted", "counts"), [(0.0, True, True), (0.0, False, False), (7.0, False, True)])
def test_an_untrusted_reading_can_lose_evidence_and_never_gain_it(reading, trusted, counts):
    noise = Noise(1.0)
    expected = math.log(e_value(noise, 1, reading, 6.0, 1.0)) if counts else 0
    assert log_evidence(noise, 1, Bet(reading, trusted, 1.0, 0.0, 1.0), 6.0) == pytest.approx(expected)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("previous", [0.0, 4.0, 7.0])
def test_a_rating_is_discounted_by_what_a_repeat_of_the_last_would_have_earned(sign, previous):
    noise = Noise(1.0, 0.1, correlation=0.8, sticky=1 / 3)
    y, last, m, f = (sign * each for each in (2.0, previous, 6.0, 1.0))
    expected = e_value(noise, sign, y, m, f) / (2 / 3 + max(e_value(noise, sign, last, m, f), 1) / 3)
    assert log_evidence(noise, sign, Bet(y, True, f, last, 0.1), m) == pytest.approx(math.log(expected))


@pytest.mark.parametrize("shape", ["any", "lognormal"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_rating_that_sticks_up_to_a_third_of_the_time_has_an_expected_e_value_of_at_most_one(shape, sign):
    noise, null, expected = Noise(1.0, 0.0, shape, sticky=1 / 3), 5.0, []
    for lead, last, beyond, sticks in itertools.product((0.5, 2, 5), (-5, -1, 0, 3), (0, 1), (0, 0.2, 1 / 3)):
        forecast, previous = null - sign * lead, null + sign * last
        readings = np.append(null + sign * beyond + Z, previous)
        e = np.exp(log_evidence(noise, sign, Bet(readings, True, forecast, previous, 1.0), null))
        expected.append(e @ np.append((1 - sticks) * WEIGHTS, sticks))
    assert 0.99 < max(expected) <= 1 + 1e-6


@pytest.mark.parametrize("shape", ["any", "lognormal"])
@pytest.mark.parametrize("rest", [0.0, 0.1])
def test_a_correlated_response_says_no_more_than_a_dip_in_the_gain_allows_and_stays_the_weaker_bet(shape, rest):
    noise = Noise(0.01, 0.25, shape, correlation=0.8, rest=rest)
    for y, f, kappa in itertools.product((0.0, 0.03, 0.1, 0.19, 0.3), (0.0, 0.02, 0.1, 0.18), (1 / 9, 1.0)):
        log_e = log_evidence(noise, 1, Bet(rest + y, True, rest + f, 0.0, kappa), rest + 0.2)
        assert log_e == pytest.approx(log_e_of_a_response(noise, kappa, rest + y, rest + 0.2, rest + f))
        assert log_e <= max(log_e_value(SCALAR, noise, 1, rest + y, rest + 0.2, rest + f), 0) + 1e-12


def test_that_rule_stays_finite_for_a_null_mean_at_rest():
    assert log_evidence(Noise(0.01, 0.25, correlation=0.8), 1, Bet(0.0, True, 0.0, 0.0, 0.1), 0.0) == 0


@pytest.mark.parametrize(
    ("noise", "sign"),
    [(Noise(0.01, 0.25), 1), (Noise(0.01, correlation=0.8), 1), (Noise(0.01, 0.25, correlation=0.8), -1)],
)
def test_no_other_signal_is_discounted(noise, sign):
    y = 0.2 - sign * 0.1
    assert log_evidence(noise, sign, Bet(y, True, y, 0.0, 0.01), 0.2) == pytest.approx(
        math.log(e_value(noise, sign, y, 0.2, y))
    )
