"""A Gaussian process posterior over the whole grid, updated one reading at a time."""

import math

import numpy as np

from safeopt_hil.model.kernels import GridKernel
from safeopt_hil.space import Floats, Indices

LEAST_NOISE = 1e-10
"""The smallest noise variance, as a share of the prior variance, that keeps repeated readings solvable."""


class GaussianProcess:
    """With K + diag(noise) = L·Lᵀ over the readings, a new one adds a row w to L⁻¹, and then

        v = K(D, X)·w,   mean += v · residual,   variance −= v².

    `mean` and `variance` are (N,), of the noise-free signal.
    """

    def __init__(self, kernel: GridKernel, mean: float, sd: float) -> None:
        self.kernel = kernel
        self.count = 0
        self.log_det = 0.0
        """ln det(I + K / noise): twice the information gained."""
        self._prior_mean = mean
        self._scale = sd * sd
        self.mean: Floats = np.full(kernel.size, float(mean))
        self.variance: Floats = self._scale * kernel.diagonal()
        self._inverse = np.zeros((0, 0))
        self._slots = np.zeros((2, 0), dtype=np.intp)
        self._residuals = np.zeros(0)

    def add(self, index: int, value: float, noise_variance: float) -> None:
        t = self.count
        if t == len(self._residuals):
            more = max(64, t // 2)
            self._inverse = np.pad(self._inverse, (0, more))
            self._slots = np.pad(self._slots, ((0, 0), (0, more)))
            self._residuals = np.pad(self._residuals, (0, more))
        self._slots[:, t] = self.kernel.slots(index)
        prior = self._scale * self.kernel.between(self._slots[:, : t + 1], index)
        noise_variance = max(noise_variance, LEAST_NOISE * prior[t])
        inverse = self._inverse[:t, :t]
        whitened = inverse @ prior[:t]
        pivot = math.sqrt(max(prior[t] - whitened @ whitened, 0.0) + noise_variance)
        row = self._inverse[t, : t + 1]
        row[:t] = whitened @ inverse / -pivot
        row[t] = 1 / pivot
        self._residuals[t] = residual = (value - self.mean[index]) / pivot
        self.log_det += math.log(pivot * pivot / noise_variance)
        self.count = t + 1
        change = self.kernel.times(self._slots[:, : t + 1], self._scale * row)
        for part in blocks(self.kernel.size):
            v, variance = change[part], self.variance[part]
            self.mean[part] += residual * v
            variance -= np.square(v, out=v)
            np.maximum(variance, 0.0, out=variance)

    def whiten(self, index: int | Indices) -> Floats:
        """L⁻¹·K(X, x): (t,) for one setting or (t, n) for several."""
        t = self.count
        return self._inverse[:t, :t] @ self.kernel.between(self._slots[:, :t], index) * self._scale

    def covariance(self, index: int) -> Floats:
        """The posterior covariance of one setting with all of D."""
        t = self.count
        result = self.kernel.row(index)
        if t:
            result -= self.kernel.times(self._slots[:, :t], self.whiten(index) @ self._inverse[:t, :t])
        result *= self._scale
        return result

    def prior_covariance(self, index: int, others: Indices) -> Floats:
        return self._scale * self.kernel.row(index, others)

    def past(self, index: int) -> tuple[Floats, Floats]:
        """One setting's mean and SD after 1, 2, … t readings, worked out afresh without the arrays over D."""
        whitened = self.whiten(index)
        variance = self.prior_covariance(index, np.array([index]))[0] - np.cumsum(whitened**2)
        return self._prior_mean + np.cumsum(whitened * self._residuals[: self.count]), np.sqrt(np.maximum(variance, 0))


def blocks(size: int, length: int = 32768) -> list[slice]:
    """Pieces of an array over D that stay in the processor's cache through several passes."""
    return [slice(start, start + length) for start in range(0, size, length)]
