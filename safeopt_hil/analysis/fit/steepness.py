"""How steep a recruitment curve may be, in response per unit of ln(amplitude)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from safeopt_hil.analysis.fit.curves import Curve
from safeopt_hil.space import Floats
from safeopt_hil.study.resolved import Noise

STEEPNESSES = np.geomspace(1.5, 90, 28)
"""Of a logistic in ln(amplitude). The last goes from a tenth to nine tenths within 5% of amplitude."""
QUANTILE = 0.9
MOST_POINTS = 120


@dataclass(frozen=True)
class Rise:
    """One curve's steepest rise within the amplitudes that were tried.

    Attributes:
        likely, upper: The median and a high quantile of the slopes of the curves that fit.
        seen: What neighbouring readings show, whatever the curve's shape; rises and falls both count.
        resolved: Whether the readings rule out a step.
        fitted: The best of them, at the curve's levels.
        steepest_at: ln(amplitude) where that is steepest.
    """

    curve: Curve
    likely: float
    upper: float
    seen: float
    resolved: bool
    falls: bool
    still_rising: bool
    fitted: Floats
    steepest_at: float


def responds(curve: Curve, noise: Noise) -> bool:
    """Whether the response differs between amplitudes by clearly more than its noise at the lower of them."""
    _, means, counts = curve.pooled(min(3, len(curve.readings) // 4))
    low = float(np.median(np.sort(means)[: max(len(means) // 4, 1)]))
    clear = (means - low > 5 * noise.sd(low) / np.sqrt(counts)) & (means > 2 * low)
    return len(curve.levels) >= 3 and bool(clear.any())


def _points(curve: Curve) -> tuple[Floats, Floats, Floats]:
    return curve.pooled(len(curve.readings) // MOST_POINTS + 1 if len(curve.levels) > MOST_POINTS else 1)


def _shape(x: Floats, straight: Floats) -> Floats:
    """From 0 to 1: a logistic, or the straight rise that is as steep. A logistic alone makes too much of a corner."""
    return np.where(straight, np.clip(0.5 + x / 4, 0, 1), expit(x))


def _fit_ends(shapes: Floats, means: Floats, counts: Floats, noise: Noise) -> tuple[Floats, Floats]:
    """For each row of shapes, the rest and the height, by least squares that are weighted by their own result."""
    weights = counts / noise.variance(np.maximum(means, means.mean())) * np.ones_like(shapes)
    for _ in range(4):
        weights /= weights.sum(axis=1, keepdims=True)
        centre, level = (weights * shapes).sum(axis=1), weights @ means
        spread = shapes - centre[:, None]
        height = np.maximum((weights * spread) @ means / ((weights * spread**2).sum(axis=1) + 1e-12), 0.0)
        rest = level - height * centre
        weights = counts / noise.variance(rest[:, None] + height[:, None] * shapes)
    return rest, height


def _quasi_likelihood(fitted: Floats, means: Floats, counts: Floats, noise: Noise) -> Floats:
    """The integral of (y − mean) / variance(mean), which trusts the noise's spread and not its shape."""
    floor, relative = noise.floor, noise.relative
    each = means / (floor * relative) * np.arctan(relative * fitted / floor)
    return np.asarray((each - np.log(noise.variance(fitted)) / (2 * relative**2)) @ counts)


def _changes(curve: Curve, noise: Noise) -> tuple[float, bool]:
    """The steepest change from one window of readings to the next, less its noise; and whether any window falls."""
    ln, means, counts = _points(curve)
    steepest, falls = 0.0, False
    for width in (width for width in (1, 2, 3, 5, 8, 13) if 2 * width <= len(ln)):
        held = np.convolve(counts, np.ones(width), "valid")
        x, y = (np.convolve(counts * each, np.ones(width), "valid") / held for each in (ln, means))
        enough = np.minimum(held[width:], held[:-width]) >= 3
        variances = noise.variance(y) / held
        changes = np.abs(y[width:] - y[:-width]) - 2 * np.sqrt(variances[width:] + variances[:-width])
        steepest = max(steepest, (changes / np.maximum(x[width:] - x[:-width], 1e-9))[enough].max(initial=0.0))
        peak = np.maximum.accumulate(np.where(held >= 3, y, y.min()))
        noisy = 4.5 * np.sqrt(noise.variance((peak + y) / 2) * (1 / held + 1 / np.maximum(held.min(), 3)))
        falls |= bool((peak - y > np.maximum(noisy, 0.2 * np.ptp(y))).any())
    return float(steepest), falls


def fit_rise(curve: Curve, noise: Noise) -> Rise:
    """Weigh a grid of curves by how well each fits. With no evidence, every steepness is as likely."""
    noise = Noise(noise.floor, max(noise.relative, 0.03))
    ln, means, counts = _points(curve)
    low = curve.ln[1] - 0.5 if curve.levels[0] == 0 else curve.ln[0]
    centres = np.linspace(low, ln[-1] + 0.15, int(np.clip((ln[-1] + 0.15 - low) / 0.012, 20, 200)))
    grid = np.reshape(np.meshgrid(STEEPNESSES, centres, [0, 1]), (3, -1))
    steepness, centre, straight = grid[:, grid[0] * (grid[1] - ln[-1]) < 1.8]  # those that have begun to rise
    shapes = _shape(steepness[:, None] * (ln - centre[:, None]), straight[:, None])
    rest, height = _fit_ends(shapes, means, counts, noise)
    fitted = rest[:, None] + height[:, None] * shapes
    score = _quasi_likelihood(fitted, means, counts, noise)
    best = int(score.argmax())
    misfit = float(counts @ ((means - fitted[best]) ** 2 / noise.variance(fitted[best]))) / max(len(ln) - 4, 1)
    weights = np.exp((score - score[best]) / max(misfit, 1.0))
    share = expit(steepness * np.minimum(ln[-1] - centre, 0))
    slopes = height * steepness * np.where(straight, 0.25, share * (1 - share))
    likely, upper = np.quantile(slopes, [0.5, QUANTILE], weights=weights, method="inverted_cdf")
    seen, falls = _changes(curve, noise)
    return Rise(
        curve,
        float(likely),
        float(upper),
        seen,
        resolved=bool(weights[steepness > STEEPNESSES[-4]].sum() < 0.08 * weights.sum()),
        falls=falls,
        still_rising=bool(shapes[best, -1] < 0.8),
        fitted=rest[best] + height[best] * _shape(steepness[best] * (curve.ln - centre[best]), straight[best]),
        steepest_at=float(min(centre[best], ln[-1])),
    )
