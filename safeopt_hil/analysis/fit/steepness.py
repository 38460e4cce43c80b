"""How steep a recruitment curve may be below a limit, in response per unit of ln(amplitude)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from safeopt_hil.analysis.fit.curves import MEAN_OF, Curve
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.space import Floats
from safeopt_hil.model.gp import blocks

STEEPNESSES = np.geomspace(1.5, 90, 28)
"""Of a logistic in ln(amplitude). The last goes from a tenth to nine tenths within 5% of amplitude."""
QUANTILE = 0.9
MOST_POINTS = 80
MIN_RELATIVE = 0.03
"""The least relative noise that a fit assumes. The quasi-likelihood divides by it."""
BLOCK_VALUES = 12_000
"""Candidate curves are fitted in blocks of this many values, which fit in the processor's cache."""
SECOND_STAGE_GAIN = 10.0
"""The gain in log likelihood for which a second rise is believed."""
PAST_LIMIT, LEAST_POINTS = 0.15, 8
"""A curve is fitted up to this much ln(amplitude) past the limit, but on no fewer points than this."""
NOISE_SDS = 3
"""A change between neighbouring readings counts for what is left of it after this many standard errors."""
JUMP_STEEPNESS, JUMP_CHANCE = STEEPNESSES[-4], 0.08
"""The readings rule out a jump if curves steeper than this hold less than this share of the posterior."""


def responds(curve: Curve, noise: Noise) -> bool:
    """Whether the response differs between amplitudes by clearly more than its noise at the lower of them."""
    _, means, counts = curve.pooled(min(3, len(curve.readings) // 4))
    low = float(np.median(np.sort(means)[: max(len(means) // 4, 1)]))
    clear = (means - low > 5 * noise.sd(low) / np.sqrt(counts)) & (means > 2 * low)
    return len(curve.levels) >= 3 and bool(clear.any())


def _points(curve: Curve, highest: float = np.inf) -> tuple[Floats, Floats, Floats]:
    """As `Curve.pooled`, up to a ln(amplitude), and few enough to be fitted quickly."""
    wanted = curve.log_levels <= highest
    ln, means, counts = curve.pooled(curve.counts[wanted].sum() // MOST_POINTS + 1 if wanted.sum() > MOST_POINTS else 1)
    kept = slice(max(int(np.count_nonzero(ln <= highest)), LEAST_POINTS))
    return ln[kept], means[kept], counts[kept]


def _shape(x: Floats, straight: Floats) -> Floats:
    """From 0 to 1: a logistic, or the straight rise that is as steep. A logistic overstates a ramp's slope."""
    return np.where(straight, np.clip(0.5 + x / 4, 0, 1), expit(x))


def _fit(shapes: Floats, means: Floats, counts: Floats, noise: Noise) -> Floats:
    """Rows of the baseline, the height and the score of each shape, by iteratively reweighted least squares."""
    variances = noise.variance(np.maximum(means, means.mean())) * np.ones_like(shapes)
    sums = np.column_stack([counts, counts * means])
    for _ in range(4):
        precisions = 1 / variances
        total, level = (precisions @ sums).T
        level, centre = level / total, (precisions * shapes) @ counts / total
        spread = shapes - centre[:, None]
        weighted = precisions * spread
        height = np.maximum(weighted @ sums[:, 1] / ((weighted * spread) @ counts + 1e-12 * total), 0.0)
        baseline = level - height * centre
        fitted = baseline[:, None] + height[:, None] * shapes
        variances = noise.variance(fitted)
    return np.array([baseline, height, _quasi_likelihood(fitted, means, counts, noise)])


def _quasi_likelihood(fitted: Floats, means: Floats, counts: Floats, noise: Noise) -> Floats:
    """The integral of (y − mean) / variance(mean), which trusts the noise's spread and not its shape."""
    floor, relative = noise.floor, noise.relative
    each = means / (floor * relative) * np.arctan(relative * fitted / floor)
    return np.asarray((each - np.log(noise.variance(fitted)) / (2 * relative**2)) @ counts)


def _observed_slope(curve: Curve, noise: Noise, limit: float) -> tuple[float, bool]:
    """The steepest sure change below the limit from one window of readings to the next; and whether any falls."""
    ln, means, counts = _points(curve)
    steepest, falls = 0.0, False
    for width in (width for width in (1, 2, 3, 5, 8, 13) if 2 * width <= len(ln)):
        held = np.convolve(counts, np.ones(width), "valid")
        x, y = (np.convolve(counts * each, np.ones(width), "valid") / held for each in (ln, means))
        enough = np.minimum(held[width:], held[:-width]) >= 3
        variances = noise.variance(y) / held
        doubt = NOISE_SDS * np.sqrt(variances[width:] + variances[:-width])
        low, high = np.minimum(y[width:], y[:-width]), np.maximum(y[width:], y[:-width])
        changes = np.minimum(high - doubt, limit - NOISE_SDS * np.sqrt(noise.variance(low) / held[width:])) - low
        steepest = max(steepest, (changes / np.maximum(x[width:] - x[:-width], 1e-9))[enough].max(initial=0.0))
        peak = np.maximum.accumulate(np.where(held >= 3, y, y.min()))
        noisy = 4.5 * np.sqrt(noise.variance((peak + y) / 2) * (1 / held + 1 / np.maximum(held.min(), 3)))
        falls |= bool((peak - y > np.maximum(noisy, 0.2 * np.ptp(y))).any())
    return float(steepest), falls


class Stage:
    """One rise, fitted by weighing a grid of curves by their likelihood. Every steepness has the same prior weight.

    Attributes:
        slopes: A low quantile, the median and a high quantile of the slope below the limit, as far as the curve went.
        resolved: Whether the readings rule out a jump.
        fits_within_noise: Whether the best curve leaves no more scatter than the noise explains.
        ln, fitted: The best curve: ln(amplitude), and the response there.
    """

    def __init__(self, ln: Floats, means: Floats, counts: Floats, noise: Noise, limit: float) -> None:
        low, high = max(ln[0], ln[1] - 0.5), ln[-1] + 0.15
        centres = np.linspace(low, high, int(np.clip((high - low) / 0.012, 20, 200)))
        grid = np.reshape(np.meshgrid(STEEPNESSES, centres, [0, 1]), (3, -1))
        steepness, centre, straight = grid[:, grid[0] * (grid[1] - ln[-1]) < 1.8]  # drop those still flat at the top

        def shapes(at: slice) -> Floats:
            return _shape(steepness[at, None] * (ln - centre[at, None]), straight[at, None])

        parts = blocks(len(centre), BLOCK_VALUES // len(ln) + 1)
        baseline, height, scores = np.hstack([_fit(shapes(part), means, counts, noise) for part in parts])
        best = int(scores.argmax())
        shape = shapes(slice(best, best + 1))[0]
        self.score, self.ln, self.fitted = float(scores[best]), ln, baseline[best] + height[best] * shape
        misfit = float(counts @ ((means - self.fitted) ** 2 / noise.variance(self.fitted))) / max(len(ln) - 4, 1)
        self.fits_within_noise = misfit <= 1
        weights = np.exp((scores - self.score) / max(misfit, 1.0))
        share_at_limit = np.maximum(limit - baseline, 0) / np.maximum(height, 1e-100)
        share = np.minimum(expit(steepness * np.minimum(ln[-1] - centre, 0)), share_at_limit)
        slopes = height * steepness * np.where(straight, 0.25 * (share > 0), share * (1 - share))
        self.slopes = np.quantile(slopes, [1 - QUANTILE, 0.5, QUANTILE], weights=weights, method="inverted_cdf")
        self.resolved = bool(weights[steepness > JUMP_STEEPNESS].sum() < JUMP_CHANCE * weights.sum())


def _stages(ln: Floats, means: Floats, counts: Floats, noise: Noise, limit: float) -> list[Stage]:
    """One rise, or two if they fit far better: a second group of fibres often joins in above a plateau."""
    best = [whole := Stage(ln, means, counts, noise, limit)]
    if whole.fits_within_noise:
        return best
    score = whole.score + SECOND_STAGE_GAIN
    begun = int(np.argmax(whole.fitted > whole.fitted[0] + 0.1 * np.ptp(whole.fitted)))
    for split in np.linspace(begun, len(ln), 5)[1:-1].astype(int).tolist():
        if min(split, len(ln) - split) >= LEAST_POINTS:
            parts = [Stage(ln[at], means[at], counts[at], noise, limit) for at in (slice(split), slice(split, None))]
            if (both := parts[0].score + parts[1].score) > score:
                best, score = parts, both
    return best


@dataclass(frozen=True)
class Rise:
    """One curve below the limit.

    Attributes:
        lower, median, upper: Quantiles of its slope.
        reach: The share of the way from rest to the limit that it went, up to 1.
        resolved: Whether the readings rule out a jump.
        observed: The steepest rise or fall between neighbouring readings, whatever the curve's shape.
    """

    curve: Curve
    stages: list[Stage]
    lower: float
    median: float
    upper: float
    reach: float
    resolved: bool
    observed: float
    falls: bool


def fit_rise(curve: Curve, noise: Noise, rest: float, limit: float) -> Rise | None:
    """None if the curve starts beyond the limit."""
    noise = Noise(noise.floor, max(noise.relative, MIN_RELATIVE))
    if curve.isotonic[0] >= limit and curve.means.min() >= limit:
        return None
    beyond = curve.log_levels[curve.isotonic > limit]
    stages = _stages(*_points(curve, beyond.min(initial=np.inf) + PAST_LIMIT), noise, limit)
    steepest = max(stages, key=lambda stage: stage.slopes[1])
    top = max(curve.pooled(MEAN_OF)[1].max(), curve.isotonic[-1])
    reach = float(np.clip((top - rest) / (limit - rest), 1e-9, 1))
    # Low on a sigmoid the slope grows in proportion to the response, so a curve that stopped short is scaled up.
    lower, median, upper = (np.maximum(steepest.slopes, 1e-3 * reach * (limit - rest)) / reach).tolist()
    return Rise(curve, stages, lower, median, upper, reach, steepest.resolved, *_observed_slope(curve, noise, limit))
