"""What one reading says against a null mean: "E-values" and the two shapes in docs/guarantee.md."""

import math
from dataclasses import replace

import numpy as np

from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Noise

Numbers = Floats | float

UNSTAKED = 0.03
FORECAST_VARIANCE_WEIGHT = 1.5
FULL_STAKE_WEIGHT = 0.7
MAX_THETA = 8
MAX_SCORE = 40
LOWEST_READING_FLOORS = 3


def log_e_value(noise: Noise, sign: int, reading: Numbers, null_mean: Numbers, forecast: Numbers) -> Floats:
    """ln e, for a forecast that lies strictly on the safe side of the null mean. Arrays broadcast."""
    if sign > 0 and noise.relative:
        reading = np.maximum(reading, -LOWEST_READING_FLOORS * noise.floor)
    if noise.shape == "lognormal" and (sign > 0 or not noise.relative):
        score = np.minimum(-sign * tangent_score(noise, reading, null_mean), MAX_SCORE)
        theta = np.clip(-sign * tangent_score(noise, forecast, null_mean), 0, MAX_THETA)
        full, half = (np.exp(stake * score - stake**2 / 2) for stake in (theta, theta / 2))
        bet = FULL_STAKE_WEIGHT * full + (1 - FULL_STAKE_WEIGHT) * half
    else:
        spread = math.sqrt(math.expm1(noise.relative**2)) if noise.shape == "lognormal" else noise.relative
        variance = replace(noise, relative=spread).variance(null_mean)
        stake = sign * (null_mean - forecast) / (variance + FORECAST_VARIANCE_WEIGHT * noise.variance(forecast))
        bet = np.maximum(1 + stake * sign * (null_mean - reading), 0) ** 2 / (1 + stake**2 * variance)
    return np.asarray(np.log(UNSTAKED + (1 - UNSTAKED) * bet))


def tangent_score(noise: Noise, reading: Numbers, mean: Numbers) -> Numbers:
    """T(y, m): under lognormal noise, a reading this low has a chance of at most Φ(T)."""
    floor, r = noise.floor, noise.relative
    if not r:
        return (reading - mean) / floor
    mean = np.maximum(mean, 1e-100)
    least = 1e-6 * mean
    response = np.maximum(np.maximum(np.minimum(floor / r, mean / 2), reading), least)
    for _ in range(2):
        pull = np.maximum(np.log(mean / response), 0) * (floor / r) ** 2
        response = np.sqrt(response * np.maximum((reading + np.sqrt(reading**2 + 4 * pull)) / 2, least))
    return np.asarray((reading - response * (1 - r**2 / 2 - np.log(response / mean))) / np.hypot(r * response, floor))
