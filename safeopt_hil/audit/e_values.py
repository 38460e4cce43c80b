"""What one reading says against a null mean: "E-values" to "Dependent readings" in docs/guarantee.md."""

import math
from dataclasses import replace

import numpy as np

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.space import Floats

Numbers = Floats | float

UNSTAKED = 0.03
FORECAST_VARIANCE_WEIGHT = 1.5
FULL_STAKE_WEIGHT = 0.7
MAX_THETA = 8
MAX_SCORE = 40
LOWEST_READING_FLOORS = 3
DIP_MARGIN_FLOORS = 2
TINY = 1e-100


def log_e_value_with_dependence(
    noise: Noise, sign: int, reading: Floats, null_mean: Floats, forecast: Floats, previous: Floats, correlation: Floats
) -> Floats:
    """ln e, weakened for a rating that may repeat the `previous` one, or for responses with this `correlation`."""
    log_e = log_e_value(noise, sign, reading, null_mean, forecast)
    if noise.sticky:
        if_repeated = np.maximum(log_e_value(noise, sign, previous, null_mean, forecast), 0)
        return np.asarray(log_e - np.logaddexp(math.log1p(-noise.sticky), math.log(noise.sticky) + if_repeated))
    if not (sign > 0 and noise.relative and noise.correlation):
        return log_e

    def long_run_worth(response: Floats) -> Floats:
        """W(u)."""
        ratio = np.maximum(null_mean - noise.rest, TINY) / np.maximum(response - noise.rest, TINY)
        kappa = (1 - correlation) / (1 + correlation)
        return np.asarray(kappa * np.log(np.maximum(ratio, 1)) ** 2 / (2 * noise.relative**2))

    expected = long_run_worth(forecast)
    power = expected / np.maximum(log_e_value(noise, sign, forecast, null_mean, forecast), expected + TINY)
    return np.asarray(np.minimum(power * log_e, long_run_worth(reading - DIP_MARGIN_FLOORS * noise.floor)))


def log_e_value(noise: Noise, sign: int, reading: Numbers, null_mean: Numbers, forecast: Numbers) -> Floats:
    """ln e, for a forecast that lies strictly on the safe side of the null mean. Arrays broadcast."""
    if noise.rest:
        return log_e_value(
            replace(noise, rest=0.0), sign, *(each - noise.rest for each in (reading, null_mean, forecast))
        )
    if sign > 0 and noise.relative:
        reading = np.maximum(reading, -LOWEST_READING_FLOORS * noise.floor)
    if noise.shape == "lognormal" and (sign > 0 or not noise.relative):
        score = np.minimum(-sign * tangent_score(noise, reading, null_mean), MAX_SCORE)
        theta = np.clip(-sign * tangent_score(noise, forecast, null_mean), 0, MAX_THETA)
        full, half = (np.exp(stake * score - stake**2 / 2) for stake in (theta, theta / 2))
        bet = FULL_STAKE_WEIGHT * full + (1 - FULL_STAKE_WEIGHT) * half
    else:
        variance = noise.floor**2 + (true_spread(noise) * null_mean) ** 2
        stake = sign * (null_mean - forecast) / (variance + FORECAST_VARIANCE_WEIGHT * noise.variance(forecast))
        bet = np.maximum(1 + stake * sign * (null_mean - reading), 0) ** 2 / (1 + stake**2 * variance)
    return np.asarray(np.log(UNSTAKED + (1 - UNSTAKED) * bet))


def true_spread(noise: Noise) -> float:
    """A response's SD as a share of its mean."""
    return math.sqrt(math.expm1(noise.relative**2)) if noise.shape == "lognormal" else noise.relative


def tangent_score(noise: Noise, reading: Numbers, mean: Numbers) -> Numbers:
    """T(y, m): under lognormal noise, a reading this low has a chance of at most Φ(T)."""
    floor, r = noise.floor, noise.relative
    if not r:
        return (reading - mean) / floor
    mean = np.maximum(mean, TINY)
    least = 1e-6 * mean
    response = np.maximum(np.maximum(np.minimum(floor / r, mean / 2), reading), least)
    for _ in range(2):
        pull = np.maximum(np.log(mean / response), 0) * (floor / r) ** 2
        response = np.sqrt(response * np.maximum((reading + np.sqrt(reading**2 + 4 * pull)) / 2, least))
    return np.asarray((reading - response * (1 - r**2 / 2 - np.log(response / mean))) / np.hypot(r * response, floor))
