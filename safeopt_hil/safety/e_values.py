"""How much one reading counts against too high a mean: docs/guarantee.md, "E-values" to "Dependent readings".

An e-value is never negative, and its expectation is at most 1 whenever the true mean is at the null mean or beyond it.
The bet is sized by a forecast made before the reading; a poor forecast loses evidence, and never validity.
The formulas serve both arrays (`ops` is numpy) and plain floats (`ops` is SCALAR, which is quicker for those).
"""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.domain.noise import Noise

SCALAR = SimpleNamespace(sqrt=math.sqrt, exp=math.exp, log=math.log, maximum=max, minimum=min)
UNSTAKED = 0.03
"""The share of the evidence that is never bet, so that one surprise cannot erase it all."""
LOWEST_FLOORS = 3
"""A response is never negative, so a reading counts as no lower than this many noise floors below zero."""
CAUTION = 1.5
"""Under `shape: any`, how much the forecast's own variance holds the stake back."""
BOLD_SHARE = 0.7
"""Under `shape: lognormal`, the share of the bet that is as bold as the forecast suggests. The rest is half as bold."""
BOLDEST, LARGEST_Z = 8.0, 40.0
DIP_FLOORS = 2
"""This many noise floors of a reading may be the floor's own, and no response."""
TINY, HUGE = 1e-100, 1e100
"""These keep the arithmetic finite."""


class Bet(NamedTuple):
    """One reading of a constraint, with what was fixed before it came; or several, as arrays.

    Attributes:
        previous: The reading in the trial before.
        independence: The share of an independent reading's worth that a response is known to have.
    """

    reading: Any
    trusted: Any
    forecast: Any
    previous: Any
    independence: Any


def log_evidence(noise: Noise, sign: int, bet: Bet, null_mean: Any) -> Any:
    """ln of what a reading multiplies an e-value by. It is never a bolder bet than `log_e_value`."""
    log_e = log_e_value(np, noise, sign, bet.reading, null_mean, bet.forecast)
    if noise.sticky:  # take off what a mere repeat of the last rating could have earned
        repeated = np.maximum(log_e_value(np, noise, sign, bet.previous, null_mean, bet.forecast), 0.0)
        log_e = log_e - np.logaddexp(math.log1p(-noise.sticky), math.log(noise.sticky) + repeated)
    elif noise.correlation and noise.relative and sign > 0:  # a run of small responses may be one long dip in the gain
        expected = log_e_value(np, noise, sign, bet.forecast, null_mean, bet.forecast)
        allowed = _dip_worth(noise, bet.independence, bet.forecast, null_mean)
        log_e = log_e * (allowed / np.maximum(expected, allowed + TINY))
        log_e = np.minimum(
            log_e, _dip_worth(noise, bet.independence, bet.reading - DIP_FLOORS * noise.floor, null_mean)
        )
    return np.where(bet.trusted, log_e, np.minimum(log_e, 0.0))


def _dip_worth(noise: Noise, independence: Any, response: Any, null_mean: Any) -> Any:
    """The most that one more response of this size can say, if the log of the gain is a correlated normal series."""
    ratio = (null_mean - noise.rest) / np.maximum(response - noise.rest, TINY)
    return independence * np.square(np.log(np.maximum(ratio, 1.0)) / noise.relative) / 2


def log_e_value(ops: Any, noise: Noise, sign: int, reading: Any, null_mean: Any, forecast: Any) -> Any:
    """ln e, against sign · mean ≥ sign · null_mean. The forecast must lie on the safe side of `null_mean`."""
    reading, null_mean, forecast = reading - noise.rest, null_mean - noise.rest, forecast - noise.rest
    if noise.relative and sign > 0:
        reading = ops.maximum(reading, -LOWEST_FLOORS * noise.floor)
    tangents_hold = noise.shape == "lognormal" and (sign > 0 or not noise.relative)
    bet = (_lognormal_bet if tangents_hold else _any_bet)(ops, noise, sign, reading, null_mean, forecast)
    return ops.log(UNSTAKED + (1 - UNSTAKED) * bet)


def spread_of(noise: Noise) -> float:
    """A response's SD as a share of its mean. Under `shape: lognormal`, `relative` is the SD of its logarithm."""
    return math.sqrt(math.expm1(noise.relative**2)) if noise.shape == "lognormal" else noise.relative


def _any_bet(ops: Any, noise: Noise, sign: int, reading: Any, null_mean: Any, forecast: Any) -> Any:
    """max(1 + λ·(m − y), 0)² / (1 + λ²σ²), for the stake λ."""
    variance = noise.floor**2 + (spread_of(noise) * null_mean) ** 2
    stake = sign * (null_mean - forecast) / (variance + CAUTION * noise.variance(forecast + noise.rest) + TINY)
    gain = ops.minimum(ops.maximum(1 + stake * sign * (null_mean - reading), 0.0), HUGE)
    return gain * gain / (1 + stake * stake * variance)


def _lognormal_bet(ops: Any, noise: Noise, sign: int, reading: Any, null_mean: Any, forecast: Any) -> Any:
    """A mixture of exp(θ·z − θ²/2) at two values of θ."""
    theta = ops.minimum(ops.maximum(-sign * z_score(ops, noise, forecast, null_mean), 0.0), BOLDEST)
    z = ops.minimum(-sign * z_score(ops, noise, reading, null_mean), LARGEST_Z)
    bold, wary = ops.exp(theta * (z - theta / 2)), ops.exp(theta / 2 * (z - theta / 4))
    return BOLD_SHARE * bold + (1 - BOLD_SHARE) * wary


def z_score(ops: Any, noise: Noise, reading: Any, mean: Any) -> Any:
    """A z for lognormal noise, such that P(a reading this low or lower) ≤ Φ(z).

    The response, mean · exp(r·z − r²/2), lies above each of its tangents, and a tangent plus the floor's noise is
    normal. Any tangent gives a valid z; the one that touches near the likeliest response gives the sharpest.
    """
    r, floor = noise.relative, noise.floor
    if not r:
        return (reading - mean) / floor
    mean = ops.maximum(mean, TINY)
    lowest = 1e-6 * mean
    touch = ops.maximum(ops.minimum(floor / r, mean / 2), ops.maximum(reading, lowest))
    for _ in range(2):  # towards touch · (touch − reading) = (floor / r)² · ln(mean / touch)
        pull = ops.maximum(ops.log(mean / touch), 0.0) * (floor / r) ** 2
        touch = ops.sqrt(touch * ops.maximum((reading + ops.sqrt(reading * reading + 4 * pull)) / 2, lowest))
    centre = touch * (1 - r * r / 2 - ops.log(touch / mean))
    return (reading - centre) / ops.sqrt((touch * r) ** 2 + floor * floor)
