"""The expander test of the `gp` certificate, in closed form."""

from collections.abc import Iterator

from safeopt_hil.model.beliefs import Belief
from safeopt_hil.space import Floats, Indices, Mask
from safeopt_hil.study.resolved import Constraint


class Lift:
    """Would a reading at x, as good as its interval allows, bring a setting z outside S_t within the limit?

    With c the posterior covariance of x and z, and s² the variance of a reading at x, that reading moves
    mean(z) by c · (reading − mean(x)) / s², and takes c² / s² from variance(z).
    """

    def __init__(self, belief: Belief, constraint: Constraint, outside: Mask) -> None:
        self._belief = belief
        self._constraint = constraint
        gp = belief.gp
        self._targets = outside.nonzero()[0]
        self._excess = constraint.excess(gp.mean[self._targets])
        self._variance = gp.variance[self._targets]

    def __call__(self, index: int) -> bool:
        belief, sign = self._belief, self._constraint.sign
        hoped = (belief.lower if sign > 0 else belief.upper)[index]
        spread = belief.gp.variance[index] + belief.noise_variance(index)
        covariance: Floats = belief.gp.covariance(index)[self._targets]
        excess = self._excess + covariance * (sign * (hoped - belief.gp.mean[index]) / spread)
        variance = self._variance - covariance**2 / spread
        return bool(((excess <= 0) & (excess**2 >= belief.multiplier**2 * variance)).any())


def lifting(lifts: list[Lift], candidates: Indices) -> Iterator[int]:
    """The candidates that pass for every constraint, in their order and only as far as the caller reads."""
    return (index for index in candidates.tolist() if all(lift(index) for lift in lifts))
