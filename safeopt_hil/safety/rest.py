"""What each signal reads with no pulse, and what that shows: docs/guarantee.md, "At rest"."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist, fmean, median, stdev

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.observation import LARGEST_READING
from safeopt_hil.domain.study import Constraint, RestLevel, Study

READINGS, FEWEST = 30, 15
"""How many are taken before the first pulse, and how many of them must be usable."""
TOO_QUIET, TOO_NOISY = 1 / 5, 2.0
"""The scatter at rest must lie between these multiples of the declared one."""
IN_SCALE = 0.1
"""A reading of at least this share of the limit shows by itself that the unit is right, however steady it is."""
NEGLIGIBLE = 1e-3
"""A scatter under this share of the limit is never too large. A signal that stays under it may be in V for mV."""
REACH_SDS = 3
"""A signal at rest stays within this many SDs of its mean."""
DEVIATIONS = 2.5
"""An SD of more than this many median deviations is put down to strays. That of normal noise is 1.5."""
MEAN_ERRORS = 3
"""With a declared floor, the standard errors that are taken off the resting mean, before responses count from it."""
UNDECLARED_FLOOR = 0.01
"""The share of its scale by which an objective is taken to scatter, if nothing says how much it does."""
REST_SHARE = 0.1
"""The share of `risk` that goes to the bounds on measured floors and on their resting levels."""
BLIND = "A sensor that reads too small takes every response for silence. Check its unit, its gain and its lead"
Samples = Mapping[str, Sequence[float | None]]


class Resting:
    """The signals at rest.

    Attributes:
        study: With the floors, resting levels and slopes of the last measurement that showed no fault.
        levels: Each signal's, as last measured or else as declared.
        has_floors: Whether every floor is declared or has been measured.
    """

    def __init__(self, study: Study, has_subject: bool) -> None:
        self.study, self.levels = study, declared_levels(study)
        self.has_floors = not study.measures_floor
        self._checked = {each.signal for each in study.constraints if has_subject} - study.rated
        self._measurements = 0
        self._last_sound: Mapping[str, RestLevel] = {}
        self._first_trials: list[Mapping[str, float]] = []

    @property
    def instruments(self) -> list[Constraint]:
        """The constraints whose sensors are checked: not ratings, nor any in a study that never meets a subject."""
        return [each for each in self.study.constraints if each.signal in self._checked]

    def noise_of(self, signal: str) -> Noise:
        return next(each.noise for each in self.study.constraints if each.signal == signal)

    def gather(self, readings: Mapping[str, float]) -> Samples | None:
        """Keep a valid trial in place of a reading at rest. Gives them all once there are enough."""
        self._first_trials.append(readings)
        if len(self._first_trials) < FEWEST:
            return None
        trials, self._first_trials = self._first_trials, []
        return {each.signal: [trial[each.signal] for trial in trials] for each in self.instruments}

    def measure(self, readings: Samples, at_seeds: bool) -> str | None:
        """Say why these readings are a fault, or else go on with what they show.

        Readings `at_seeds` may hold a response. They bound a floor from above, and do not show where a signal rests.
        """
        study, found = self.study, measured_levels(self.study, readings)
        self._measurements += 1
        for each in self.instruments:
            judged = not at_seeds or (each.noise.measured and bool(each.unit or not each.noise.relative))
            if judged and (problem := rest_problem(each, found.get(each.signal), self._last_sound.get(each.signal))):
                return problem
        share = REST_SHARE * study.risk / (self._measurements * (self._measurements + 1))
        constraints = tuple(
            each.with_noise(_noise_at(each, found[each.signal], share / (2 * len(study.constraints)), at_seeds))
            if each.signal in found
            else each
            for each in study.constraints
        )
        self._last_sound = {} if at_seeds else found
        self.study, self.has_floors = replace(study, constraints=constraints, at_rest=self._last_sound), True
        self.levels = declared_levels(self.study) | dict(self._last_sound)
        return None


def declared_levels(study: Study) -> dict[str, RestLevel]:
    objective = study.objective
    floor = objective.noise.floor if objective.noise else UNDECLARED_FLOOR * (objective.scale or 0.0)
    floors = dict.fromkeys(objective.signals, floor)
    floors |= {each.signal: 0.0 if each.noise.measured else each.noise.floor for each in study.constraints}
    return {signal: RestLevel(0.0, 0.0 if signal in study.rated else floor) for signal, floor in floors.items()}


def measured_levels(study: Study, readings: Samples) -> dict[str, RestLevel]:
    """For each of the study's signals that has enough usable readings."""
    levels = {}
    for signal in study.signals:
        values = [each for each in readings.get(signal, ()) if each is not None and abs(each) <= LARGEST_READING]
        if len(values) >= FEWEST and signal not in study.rated:
            levels[signal] = RestLevel(fmean(values), stdev(values), len(values), _without_strays(values))
    return levels


def _without_strays(values: Sequence[float]) -> float:
    """Their SD, unless most of them lie far closer together. If most are equal, that says nothing."""
    middle = median(values)
    return min(stdev(values), DEVIATIONS * median(abs(each - middle) for each in values) or math.inf)


def rest_problem(constraint: Constraint, level: RestLevel | None, earlier: RestLevel | None = None) -> str | None:
    """Why this constraint's sensor cannot be believed, with the remedy. `earlier` is from before a resume."""
    signal, noise, shown = constraint.signal, constraint.noise, constraint.level
    if level is None:
        return f"At rest, {signal} gave too few usable readings. Check the sensor with `safeopt-hil monitor`."
    if constraint.sign > 0 and constraint.excess(level.mean) > 0:
        past = f"At rest, {signal} reads {shown(level.mean)}, which is past '{constraint}'."
        return f"{past} Check its unit and its offset."
    if noise.measured:
        return _unmeasurable(constraint, level, earlier)
    declared = noise.sd(level.mean + noise.rest)  # as declared, the relative part counts from 0
    found = f"At rest, {signal} scatters by {shown(level.sd, 2)}, where the study declares {shown(declared, 2)}."
    if level.sd > TOO_NOISY * max(declared, NEGLIGIBLE * abs(constraint.limit)):
        return f"{found} Check the sensor's unit and quieten the recording, or raise the noise floor."
    if _has_shrunk(constraint, level, noise.floor):
        return f"{found} {BLIND}; if they are right, lower the noise floor, or leave it out to have it measured."
    return None


def _unmeasurable(constraint: Constraint, level: RestLevel, earlier: RestLevel | None) -> str | None:
    """With no declared floor, only the limit and an earlier measurement show how large the signal should be."""
    shown, reach = constraint.level, abs(level.mean) + REACH_SDS * level.sd
    found = f"At rest, {constraint.signal} reads {shown(level.mean)} and scatters by {shown(level.sd, 2)}"
    if not level.sd:
        return f"{found}, so its floor cannot be measured. Check the sensor; if it rounds or clamps, give noise.floor."
    if constraint.sign > 0 and reach < NEGLIGIBLE * abs(constraint.limit):
        return f"{found}, under a thousandth of '{constraint}'. {BLIND}; if they are right, give noise.floor."
    if earlier and _has_shrunk(constraint, level, earlier.least_sd):
        return f"{found}, and earlier by {shown(earlier.sd, 2)}. {BLIND}; if they are right, start anew with --after."
    return None


def _has_shrunk(constraint: Constraint, level: RestLevel, sd: float) -> bool:
    return constraint.sign > 0 and level.sd < TOO_QUIET * sd and abs(level.mean) < IN_SCALE * abs(constraint.limit)


def _noise_at(constraint: Constraint, level: RestLevel, chance: float, at_seeds: bool) -> Noise:
    """An upper bound on the floor, unless that is declared, and a lower bound on the level from which responses count.

    For normal noise, each of the two fails with at most this chance.
    """
    noise, errors = constraint.noise, float(MEAN_ERRORS)
    if noise.measured:
        from scipy.special import gammaincinv  # slow to import

        half = (level.readings - 1) / 2  # half of a chi-square is a gamma variable
        noise = replace(noise, floor=level.sd * math.sqrt(half / gammaincinv(half, chance)))
        errors = -NormalDist().inv_cdf(chance)
    is_response = constraint.sign > 0 and (noise.relative or constraint.rises_over)
    if at_seeds or not is_response or level.sd > TOO_NOISY * noise.floor:
        return replace(noise, rest=0.0)
    margin = errors * noise.floor / math.sqrt(level.readings)
    may_be_zero = abs(level.mean) <= margin and not noise.measured
    return replace(noise, rest=0.0 if may_be_zero else level.mean - margin)
