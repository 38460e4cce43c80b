"""The kernel and its lengthscales, by scikit-learn's marginal likelihood."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern
from threadpoolctl import threadpool_limits

from safeopt_hil.analysis.fit.curves import Curve
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.study import KernelName, ModelSpec

SMOOTHNESS: dict[KernelName, float] = {"se": np.inf, "matern52": 2.5, "matern32": 1.5}
MOST_POINTS = 150
MOST_CURVES = 12
MISFIT = 0.03
"""No smooth curve follows the flat part and the rise more closely than this share of the largest response."""
SITE_SPACING = 100.0
"""Sites are laid this far apart in ln(amplitude), which makes them independent."""


def fit_kernel(curves: Sequence[Curve], noise: Noise, largest: float) -> ModelSpec:
    """Lengthscales are in logarithms: that of amplitude, and of pulse width and frequency if they vary at a site."""
    curves = sorted(curves, key=lambda curve: -len(curve.readings))[:MOST_CURVES]
    sites = list(dict.fromkeys(curve.site for curve in curves))
    others = [
        name
        for name in ("pulse_width", "frequency")
        if all(curve.fixed.get(name, 0) > 0 for curve in curves)
        and len({(curve.site, curve.fixed[name]) for curve in curves}) > len(sites)
    ]
    rows = []
    for curve in curves:
        ln, means, counts = curve.pooled(len(curve.readings) * len(curves) // MOST_POINTS + 1)
        fixed = [np.full(len(ln), np.log(curve.fixed[name])) for name in others]
        variances = noise.variance(np.interp(ln, curve.log_levels, curve.isotonic)) / counts / largest**2 + MISFIT**2
        rows.append(np.column_stack([means / largest, variances, ln + SITE_SPACING * sites.index(curve.site), *fixed]))
    data = np.vstack(rows)
    fits = {}
    # scikit-learn warns when a lengthscale ends at its bound, which is a valid result here.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        for name, nu in SMOOTHNESS.items():
            kernel = ConstantKernel(0.25, (0.25**2, 1.0)) * Matern([0.3] * (1 + len(others)), (0.03, 1.0), nu)
            fits[name] = GaussianProcessRegressor(kernel, alpha=data[:, 1]).fit(data[:, 2:], data[:, 0])
    name = max(fits, key=lambda each: fits[each].log_marginal_likelihood_value_)
    size, shape = fits[name].kernel_.k1, fits[name].kernel_.k2
    lengthscales = dict(zip(["amplitude", *others], np.ravel(shape.length_scale).tolist(), strict=True))
    return ModelSpec(name, lengthscales, frozenset(lengthscales), sd=largest * float(size.constant_value) ** 0.5)
