"""A threshold and its interval, from given readings."""

import csv
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safeopt_hil.domain.study import RestLevel
from safeopt_hil.model.recruitment import Curve
from safeopt_hil.model.thresholds import Readings, default_level, fit_signal, rest_under

REST = RestLevel(0.0, 0.01)
RAMP = np.repeat(100 * 1.02 ** np.arange(45), 2)


def logistic(x, threshold=200):
    return 1 / (1 + 9 * (x / threshold) ** -15.0)


def readings(means, amplitudes=RAMP, seed=0, relative=0.25, start_s=0.0):
    rng = np.random.default_rng(seed)
    values = means(amplitudes) * rng.gamma(relative**-2, relative**2, len(amplitudes))
    values += 0.01 * rng.normal(size=len(values))
    return list(zip(amplitudes, values, start_s + np.arange(len(values)), strict=True))


def estimate(trials, level=0.1, rest=REST):
    return fit_signal([Readings.of(trials)], level, rest)[0].estimate


def test_the_curve_is_the_published_one_and_passes_the_level_at_the_threshold():
    assert Curve(0.1, 100, 0.05, 0.2, 2)(140) == pytest.approx(0.1 - 0.2 + 2.2 / (1 + 10 * math.exp(-2)))
    assert Curve(0.1, 100, 0.05, 0.2, 2)(np.array([0, 100, 1e6])) == pytest.approx([0.1, 0.1, 2.1])
    curve = Curve.through(200.0, 12.0, 0.3, 5.0)
    assert (curve(200), (curve(200.02) - 1) / 1e-4) == pytest.approx((1, 12), rel=1e-3)


@pytest.mark.parametrize("means", [logistic, lambda x: np.clip(0.1 + 2 * (x / 200 - 1), 0, 1)])
def test_thresholds_are_close_and_their_intervals_hold_the_truth_as_often_as_they_say(means):
    shifts = np.random.default_rng(1).uniform(0.98, 1.02, 200)
    curves = [Readings.of(readings(means, RAMP * shift, seed)) for seed, shift in enumerate(shifts)]
    found = [fit.estimate for fit in fit_signal(curves, 0.1, REST)]
    assert np.median([abs(each.amplitude / 200 - 1) for each in found]) < 0.01
    assert 0.9 <= np.mean([each.lower <= 200 <= each.upper for each in found]) <= 0.98


def test_all_or_none_responses_give_the_threshold_of_their_mean():
    rng = np.random.default_rng(2)
    curves = [Readings(RAMP, 2 * logistic(RAMP) * (rng.random(90) < 0.5), RAMP * 0) for _ in range(60)]
    found = [fit.estimate for fit in fit_signal(curves, 0.1, REST) if fit.estimate.amplitude]
    assert np.median([each.amplitude for each in found]) == pytest.approx(200, rel=0.015)
    assert sum(each.lower <= 200 <= each.upper for each in found) >= 50


@pytest.mark.parametrize(
    ("trials", "status"),
    [
        ([], "not_tried"),
        (readings(logistic, RAMP[RAMP < 190]), "not_reached"),
        (readings(lambda x: np.minimum(logistic(x, 150), 0.07)), "not_reached"),
        (readings(lambda x: 0.5 * (np.arange(len(x)) == 20)), "not_reached"),
        (readings(logistic, RAMP[RAMP > 215]), "below_range"),
    ],
    ids=["no trials", "stopped short", "levels off", "one stray", "starts above"],
)
def test_nothing_is_extrapolated(trials, status):
    assert estimate(trials) == (status, None, None, None, None)


def test_the_unit_and_the_resting_level_change_nothing():
    trials = readings(logistic)
    other = estimate([(x, 40 + 1000 * y, t) for x, y, t in trials], 140, RestLevel(40, 10))
    assert other[1:] == pytest.approx(estimate(trials)[1:], rel=1e-4)


def test_a_reflex_that_falls_away_again_keeps_its_threshold():
    trials = readings(lambda x: logistic(x, 130) * (x < 155))
    assert estimate(trials).amplitude == pytest.approx(130, rel=0.02)


def test_a_later_visit_stands_alone_once_it_has_passed_the_level():
    first, later = readings(logistic), readings(lambda x: logistic(x, 170), seed=1, start_s=3000)
    assert estimate(first + later).amplitude == pytest.approx(170, rel=0.02)
    assert estimate(first + later).time_s > 3000
    assert estimate(first + later[:10]).amplitude == pytest.approx(200, rel=0.02)


def test_the_default_level_is_a_tenth_of_the_largest_response_and_clear_of_rest():
    flat = np.ones(len(RAMP))
    assert default_level([Readings(RAMP, 3.2 * flat, flat)], RestLevel(0.2, 0.01)) == 0.5
    assert default_level([Readings(RAMP, 0.3 * flat, flat)], RestLevel(0.2, 0.01)) == 0.25


def test_the_rats_thresholds_lie_where_its_readings_pass_the_level(recordings):
    with (recordings / "rat-cervical-epidural" / "trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    for muscle in (name for name in rows[0] if name.endswith("_auc")):
        curves = [
            Readings.of((row["amplitude_uA"], row[muscle], row["time_s"]) for row in rows if row["electrode"] == name)
            for name in ("C5L", "C5M")
        ]
        level = default_level(curves, rest := rest_under(curves))
        for (amplitudes, values, _), fit in zip(curves, fit_signal(curves, level, rest), strict=True):
            smooth = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
            first, last = amplitudes[1:-1][smooth > 0.8 * level][0], amplitudes[1:-1][smooth < 1.2 * level][-1]
            assert first - 12 <= fit.estimate.amplitude <= last + 12, muscle
            assert fit.curve(fit.estimate.amplitude) == pytest.approx(level)


SIZES = st.one_of(st.floats(-2, 2), st.sampled_from([0.0, 0.1, 1e-300, 1e30, -1e30, math.nan]))


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 2, 100, 101, 110, 1e5]), SIZES, st.floats(0, 1e4)), max_size=30), SIZES
)
def test_any_readings_give_a_threshold_within_them_or_none(trials, level):
    """Every run's summary waits for this fit, so it must never fail."""
    curves = [Readings.of(trials)]
    rest = rest_under(curves)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        (fit,) = fit_signal(curves, default_level(curves, rest) if math.isnan(level) else level, rest)
        _, amplitude, lower, upper, _ = fit.estimate
        if amplitude is not None:
            assert lower <= amplitude <= upper
            assert curves[0].amplitudes[0] <= amplitude <= curves[0].amplitudes[-1]
            assert np.isfinite(fit.curve).all()
