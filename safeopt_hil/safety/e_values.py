"""How much one reading counts against a mean that would be too high. docs/guarantee.md has the argument.

Each function gives ln e, where e ≥ 0 has expectation at most 1 whenever the true mean is at `null` or beyond it.
The bet is sized by a forecast made before the reading; a poor forecast loses evidence, and never validity.
The formulas serve both arrays (`ops` is numpy) and plain floats (`ops` is SCALAR).
"""

import math
from types import SimpleNamespace
from typing import Any

from safeopt_hil.domain.study import Noise

SCALAR = SimpleNamespace(sqrt=math.sqrt, exp=math.exp, log=math.log, maximum=max, minimum=min)
UNSTAKED = 0.03
"""The share of the evidence that is never bet, so that one surprise cannot erase it all."""


def log_evidence(ops: Any, noise: Noise, sign: int, reading: float, null: Any, forecast: float) -> Any:
    """Against sign · mean ≥ sign · null. The forecast must lie on the safe side of `null`."""
    if noise.relative and sign > 0:
        reading = max(reading, -3 * noise.floor)  # an impossible reading is no better than a silent one
    if noise.shape == "lognormal" and (sign > 0 or not noise.relative):
        expected = ops.minimum(ops.maximum(-sign * score(ops, noise, forecast, null), 0.0), 8.0)
        seen = ops.minimum(-sign * score(ops, noise, reading, null), 40.0)
        bold = ops.exp(expected * (seen - expected / 2))
        wary = ops.exp(expected / 2 * (seen - expected / 4))
        return ops.log(UNSTAKED + (1 - UNSTAKED) * (0.7 * bold + 0.3 * wary))
    relative = math.sqrt(math.expm1(noise.relative**2)) if noise.shape == "lognormal" else noise.relative
    variance = noise.floor**2 + (relative * null) ** 2
    stake = sign * (null - forecast) / (variance + 1.5 * noise.variance(forecast) + 1e-300)
    gain = ops.minimum(ops.maximum(1 + stake * sign * (null - reading), 0.0), 1e100)
    return ops.log(UNSTAKED + (1 - UNSTAKED) * gain * gain / (1 + stake * stake * variance))


def score(ops: Any, noise: Noise, reading: float, mean: Any) -> Any:
    """A z for lognormal noise, such that P(a reading this low or lower) ≤ Φ(z).

    The response, mean · exp(r·z − r²/2), lies above each of its tangents, and a tangent plus the floor's noise is
    normal. Any tangent gives a valid z; the one that touches near the likeliest response gives the sharpest.
    """
    r, floor = noise.relative, noise.floor
    if not r:
        return (reading - mean) / floor
    mean = ops.maximum(mean, 1e-100)
    touch = ops.maximum(ops.minimum(floor / r, mean / 2), ops.maximum(reading, 1e-6 * mean))
    for _ in range(2):  # towards touch · (touch − reading) = (floor / r)² · ln(mean / touch)
        pull = ops.maximum(ops.log(mean / touch), 0.0) * (floor / r) ** 2
        touch = ops.sqrt(touch * ops.maximum((reading + ops.sqrt(reading * reading + 4 * pull)) / 2, 1e-6 * mean))
    centre = touch * (1 - r * r / 2 - ops.log(touch / mean))
    return (reading - centre) / ops.sqrt((touch * r) ** 2 + floor * floor)
