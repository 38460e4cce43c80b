"""What each signal reads with no pulse, and what that shows: docs/guarantee.md, "Silence must be earned"."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from safeopt_hil.domain.observation import LARGEST_READING
from safeopt_hil.domain.study import Constraint, Study

READINGS = 30
"""How many are taken before the first pulse. At least half must be usable."""
TOO_QUIET, TOO_NOISY = 1 / 5, 2.0
"""The scatter at rest must lie between these multiples of the declared one."""
IN_SCALE = 0.1
"""A reading of at least this share of the limit shows by itself that the unit is right, however steady it is."""
NEGLIGIBLE = 1e-3
"""A scatter under this share of the limit is never too large."""
SILENT_SDS = 3.5
"""A reading within this many SDs of rest is silent."""
MEAN_ERRORS = 3
"""The standard errors that are taken off the resting mean, before responses are counted from it."""
UNDECLARED_FLOOR = 0.01
"""The share of its scale by which an objective is taken to scatter, if nothing says how much it does."""


class RestLevel(NamedTuple):
    """`readings` is 0 if it was never measured, and the study's figures stand in."""

    mean: float
    sd: float
    readings: int = 0

    def is_silent(self, reading: float) -> bool:
        return abs(reading - self.mean) <= SILENT_SDS * self.sd


def declared_levels(study: Study) -> dict[str, RestLevel]:
    objective = study.objective
    floor = objective.noise.floor if objective.noise else UNDECLARED_FLOOR * (objective.scale or 0.0)
    floors = dict.fromkeys(objective.signals, floor) | {each.signal: each.noise.floor for each in study.constraints}
    return {signal: RestLevel(0.0, 0.0 if signal in study.rated else floor) for signal, floor in floors.items()}


def measured_levels(study: Study, readings: Mapping[str, Sequence[float | None]]) -> dict[str, RestLevel]:
    """For each of the study's signals that has enough usable readings."""
    levels = {}
    for signal in study.signals:
        values = [each for each in readings.get(signal, ()) if each is not None and abs(each) <= LARGEST_READING]
        if 2 * len(values) >= READINGS and signal not in study.rated:
            levels[signal] = RestLevel(fmean(values), stdev(values), len(values))
    return levels


def rest_problem(constraint: Constraint, level: RestLevel | None) -> str | None:
    """Why this constraint's sensor cannot be believed, with the remedy."""
    signal, noise, size = constraint.signal, constraint.noise, abs(constraint.limit)
    if level is None:
        return f"At rest, {signal} gave too few usable readings. Check the sensor with `safeopt-hil monitor`."
    if constraint.sign > 0 and constraint.excess(level.mean) > 0:
        return f"At rest, {signal} reads {level.mean:.3g}, which is past '{constraint}'. Check its unit and its offset."
    found = f"At rest, {signal} scatters by {level.sd:.2g}, where the study declares {noise.sd(level.mean):.2g}."
    if level.sd > TOO_NOISY * max(noise.sd(level.mean), NEGLIGIBLE * size):
        return f"{found} Check the sensor's unit and quieten the recording, or raise the noise floor."
    if constraint.sign > 0 and level.sd < TOO_QUIET * noise.floor and abs(level.mean) < IN_SCALE * size:
        return (
            f"{found} A sensor that reads too small takes every response for silence. Check its unit, its gain and "
            "its lead; if they are right, lower the noise floor."
        )
    return None


def baseline(constraint: Constraint, level: RestLevel) -> float:
    """The level from which this constraint's responses count: 0, unless it clearly rests higher with no more noise."""
    noise = constraint.noise
    if constraint.sign < 0 or not noise.relative or level.sd > TOO_NOISY * noise.floor:
        return 0.0
    return max(level.mean - MEAN_ERRORS * noise.floor / level.readings**0.5, 0.0)
