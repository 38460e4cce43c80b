"""One signal's recruitment curves, chosen among those that obey the study's seeds and slopes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.space import Axis, Floats, Value
from safeopt_hil.domain.study import Slope, Study
from safeopt_simulators.effects import Effect
from safeopt_simulators.roles import CannotSimulate, Role

STEEPEST = 80.0
"""A logistic this steep in log amplitude rises by 0.95 in 10%, as the steepest recorded curve does."""
AT_THRESHOLD = math.log(1 / 9)
"""The logit of 0.1, the share of the plateau that defines the threshold."""
NO_CURRENT = -1e6
"""Stands for the logarithm of zero."""
REFERENCE_SDS = 3.5  # of the noise, between the reference seed's mean and the least response that passes
SEED_MARGIN = 0.2  # how far a seed stays above an `at_least` limit, as a share of the curve's longer side
MAX_SEED_RECRUITMENT = 0.9  # a seed never needs more than this share of the plateau
LEAST_DRIFT_S = 3600.0
"""A slope per amount holds while thresholds fall at the study's rate for this long, or for its duration."""
WEAKEST_WIDTH = 0.02
"""The least share of the strength-duration law that a slope on the pulse width may leave."""


def logistic(x: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(x / 2)


@dataclass(frozen=True)
class Anatomy:
    """One pool as drawn at random, before it is adjusted to the study. Arrays have one value for each electrode.

    Attributes:
        thresholds: ln µA at the middle of the other axes.
        losses: The share of the plateau that each electrode does not reach.
        slopes: The most that `thresholds` and `losses` change per unit of distance between electrodes.
        steepness: The logistic's k, used if the study declares no amplitude slope.
        shares: If it declares one, the share of that slope that each curve reaches.
    """

    thresholds: Floats
    losses: Floats
    slopes: tuple[float, float]
    steepness: Floats
    shares: Floats
    effects: Mapping[str, Effect]


class MotorPool:
    """mean = rest + height · Π (1 − loss) · logistic(k · (ln amplitude + Σ shift − ln threshold) + logit 0.1)

    Each axis but amplitude gives a shift and a loss, weakened as far as a declared slope on that axis needs.
    """

    def __init__(self, study: Study, role: Role, anatomy: Anatomy, *, steepness: float, obey: bool) -> None:
        self.role = role
        self._study = study
        self._space = space = study.space
        self._anatomy = anatomy
        self._constraints = role.constraints if obey else ()
        self._effects = {name: cache(effect) for name, effect in anatomy.effects.items()}
        self._tables = {
            name: np.array([effect(value) for value in space.axis(name).values]).T
            for name, effect in self._effects.items()
        }
        amplitudes = space.axis("amplitude").numbers
        self._log_amplitudes = np.log(amplitudes, out=np.full(len(amplitudes), NO_CURRENT), where=amplitudes > 0)
        self._seeds = dict(zip(space.names, np.unravel_index(study.seeds, space.shape), strict=True))
        self._seed_electrodes = self._seeds.get("electrode", np.zeros_like(study.seeds))
        self._electrodes_coupled = any("electrode" in (*each.slopes, *each.worsens_with) for each in self._constraints)
        self._weights = dict.fromkeys([*self._tables, "electrode"], 1.0)
        self._set_seed_bounds()
        self._steps = self._allowed_steps(space.axis("amplitude"))
        declared = self._declared_steepness()
        self._limit_effects(declared)
        too_steep = float(self._slope_used(declared).max())
        self.steepness = declared * steepness
        self.thresholds = self._placed_thresholds(self.steepness)
        if too_steep > 1:
            self._flatten(too_steep)
        self._check_seeds()
        if self._weights.get("pulse_width", 1.0) < WEAKEST_WIDTH:
            raise CannotSimulate(f"by its slopes {role.signal} hardly depends on the pulse width, as every muscle does")
        gains = 1 - self._weights["electrode"] * anatomy.losses
        self._curves = np.column_stack([self.thresholds, self.steepness, gains]).tolist()

    def mean(self, electrode: int, setting: Mapping[str, Value], fall: float) -> float:
        """At any setting, on the grid or off it. `fall` is the log of the factor by which thresholds have fallen."""
        threshold, steepness, gain = self._curves[electrode]
        amplitude = float(setting["amplitude"])
        drive = fall + (math.log(amplitude) if amplitude > 0 else NO_CURRENT)
        for name, effect in self._effects.items():
            shift, loss = effect(setting[name])
            drive += self._weights[name] * shift
            gain *= 1 - self._weights[name] * loss
        recruited = 0.5 + 0.5 * math.tanh((steepness * (drive - threshold) + AT_THRESHOLD) / 2)
        return float(self.role.rest + self.role.height * gain * recruited)

    def means(self, fall: float) -> Floats:
        """Over the whole grid."""
        space = self._space
        positions = dict(zip(space.names, np.indices(space.shape, sparse=True), strict=True))
        return np.broadcast_to(self._means(positions, fall), space.shape).flatten()

    def describe(self) -> str:
        role = self.role
        low, high = (f"{math.exp(value):.0f}" for value in (self.thresholds.min(), self.thresholds.max()))
        rest, top = (level(value, self._study.unit(role.signal)) for value in (role.rest, role.rest + role.height))
        weak = [f"{name} has {share:.0%}" for name, share in self._weights.items() if share < 0.995]
        return (
            f"{role.signal}: {role.purpose}, {'rated' if role.rating else 'measured'}, from {rest} at rest to {top}; "
            f"threshold {low if low == high else f'{low} to {high}'} uA."
        ) + (f" To keep to the slopes, {' and '.join(weak)} of its usual effect." if weak else "")

    def _means(self, positions: Mapping[str, np.ndarray], fall: float) -> Floats:
        drive, gain = self._drive(positions)
        electrodes = positions.get("electrode", 0)
        logit = self.steepness[electrodes] * (drive + fall - self.thresholds[electrodes]) + AT_THRESHOLD
        return self.role.rest + self.role.height * gain * logistic(logit)

    def _drive(self, positions: Mapping[str, np.ndarray]) -> tuple[Floats, Floats]:
        """The log of the equivalent amplitude, and the share of the full height that is the plateau."""
        drive = self._log_amplitudes[positions["amplitude"]]
        gain = 1 - self._weights["electrode"] * self._anatomy.losses[positions.get("electrode", 0)]
        for name, (shifts, losses) in self._tables.items():
            drive = drive + self._weights[name] * shifts[positions[name]]
            gain = gain * (1 - self._weights[name] * losses[positions[name]])
        return drive, gain

    def _set_seed_bounds(self) -> None:
        """The least and the most response, as distances from rest, that leave each seed comfortably safe."""
        role, reference = self.role, self._study.reference
        direction, size = math.copysign(1, role.height), abs(role.height)
        least, most = np.zeros(len(self._study.seeds)), math.inf
        for each in role.constraints:
            distance = direction * (each.limit - role.rest)
            if each.sign == direction:
                most = distance
            elif distance > 0:
                least[:] = distance + SEED_MARGIN * max(size - distance, distance)
                least[:] = np.minimum(least, (distance + self._ceiling()) / 2)
        if reference and reference.signal == role.signal and direction > 0:
            noise = role.noise
            sure = (reference.at_least + REFERENCE_SDS * noise.floor) * math.exp(REFERENCE_SDS * noise.relative)
            sure = min(sure - role.rest, (reference.at_least - role.rest + self._ceiling()) / 2)
            wanted = dict(zip(self._space.names, self._space.positions(reference.index), strict=True))
            same = [at == wanted[name] for name, at in self._seeds.items() if name != "electrode"]
            least = np.maximum(least, sure * np.all(same, axis=0))  # the reference must respond at every electrode
        self._least = least
        self._most = np.where(least > 0, (least + most) / 2, most / 4)
        needed = float((least / self._drive(self._seeds)[1]).max() / MAX_SEED_RECRUITMENT)
        asked = [each.limit for each in role.constraints if each.sign < 0]
        asked += [reference.at_least] if reference and reference.signal == role.signal else []
        if role.is_sized and max(asked, default=0.0) >= role.rest + size:
            raise CannotSimulate(f"a seed must evoke more of {role.signal} than objective.scale. Raise the scale")
        self.role = replace(role, height=direction * max(size, needed))

    def _ceiling(self) -> float:
        return min((each.limit - self.role.rest for each in self.role.constraints if each.sign > 0), default=math.inf)

    def _placed_thresholds(self, steepness: Floats) -> Floats:
        """The drawn thresholds, moved no further than the seeds need; all together if a slope joins the electrodes."""
        drawn = self._anatomy.thresholds
        drawn = drawn.mean() + self._weights["electrode"] * (drawn - drawn.mean())
        drive, gain = self._drive(self._seeds)
        at = self._seed_electrodes
        with np.errstate(divide="ignore"):
            shares = np.clip(np.array([self._most, self._least]) / (gain * abs(self.role.height)), 0.0, 1.0)
            logits = np.log(shares) - np.log1p(-shares)
        up, down = drive - (logits - AT_THRESHOLD) / steepness[at] - drawn[at]
        group = np.zeros_like(at) if self._electrodes_coupled else at
        lowest, highest = np.full(len(drawn), -np.inf), np.full(len(drawn), np.inf)
        np.maximum.at(lowest, group, up)
        np.minimum.at(highest, group, down)
        moves = np.maximum(np.minimum(0.0, highest), lowest)
        return np.asarray(drawn + (moves[0] if self._electrodes_coupled else moves))

    def _declared_steepness(self) -> Floats:
        """By bisection, the steepest curves that rise by no more than their share of the declared slope."""
        shares = self._anatomy.shares
        if np.isinf(self._steps).all():
            drawn = self._anatomy.steepness
            return np.full(len(drawn), np.median(drawn)) if self._electrodes_coupled else drawn
        low, high = np.ones(len(shares)), np.full(len(shares), STEEPEST)
        for _ in range(10):
            middle = np.sqrt(low * high)
            self._limit_effects(middle)
            used = self._slope_used(middle)
            fits = used.max() <= shares[0] if self._electrodes_coupled else used <= shares
            low, high = np.where(fits, middle, low), np.where(fits, high, middle)
        return low

    def _slope_used(self, steepness: Floats) -> Floats:
        """By electrode: the largest share of the amplitude slope that a step uses, wherever the other axes stand.

        That covers the part of a curve that lies above the grid, and that falling thresholds bring into it.
        """
        least = sum(self._weights[name] * shifts.min() for name, (shifts, _) in self._tables.items())
        most = sum(self._weights[name] * shifts.max() for name, (shifts, _) in self._tables.items())
        k, most = steepness[:, None], most + self._greatest_fall()
        above_half = self._log_amplitudes - self._placed_thresholds(steepness)[:, None] + AT_THRESHOLD / k
        before, after = above_half[:, :-1], above_half[:, 1:]
        shift = np.clip(-(before + after) / 2, least, most)
        height = abs(self.role.height) * (1 - self._weights["electrode"] * self._anatomy.losses[:, None])
        rises = height * (logistic(k * (after + shift)) - logistic(k * (before + shift)))
        return np.asarray((rises / np.maximum(self._steps, 1e-100)).max(axis=1, initial=0.0))

    def _greatest_fall(self) -> float:
        """In ln amplitude. A slope per percent is the same wherever a curve lies, so it holds after any fall."""
        if all(slope.log for slope in self._slopes("amplitude")):
            return math.inf
        duration_s = self._study.limits.duration_s if self._study.limits else None
        return -math.log1p(-self._study.drift) * max(duration_s or 0.0, LEAST_DRIFT_S) / 3600

    def _flatten(self, factor: float) -> None:
        """Even the flattest curve of this height is too steep. So the signal is smaller, if the study lets it be."""
        role = self.role
        if role.is_sized or self._least.any():
            raise CannotSimulate(
                f"no recruitment curve gives as much of {role.signal} as the study expects, and rises as slowly as its "
                "amplitude slope says. Check that slope and its unit"
            )
        self.role = replace(role, height=role.height / factor)

    def _limit_effects(self, steepness: Floats) -> None:
        """Scale down each axis's effect so that it keeps within that axis's slope even where a curve is steepest."""
        size = abs(self.role.height)
        per_shift = size * float(steepness.max()) / 4
        for name, (shifts, losses) in self._tables.items():
            changes = per_shift * np.abs(np.diff(shifts)) + size * np.abs(np.diff(losses))
            steps = self._allowed_steps(self._space.axis(name))
            self._weights[name] = float((steps / np.maximum(changes, 1e-12)).min(initial=1.0))
        change = per_shift * self._anatomy.slopes[0] + size * self._anatomy.slopes[1]
        rate = min((slope.rate for slope in self._slopes("electrode")), default=math.inf)
        self._weights["electrode"] = min(1.0, rate / max(change, 1e-12))
        for each in self._constraints:
            for name in each.worsens_with:
                if name == "electrode" or each.sign * self.role.height < 0:
                    self._weights[name] = 0.0

    def _slopes(self, name: str) -> list[Slope]:
        return [each.slopes[name] for each in self._constraints if name in each.slopes]

    def _allowed_steps(self, axis: Axis) -> Floats:
        """The most that the mean may change between neighbouring values."""
        steps = np.full(len(axis) - 1, np.inf)
        for slope in self._slopes(axis.name):
            apart = np.diff(np.log(axis.numbers) if slope.log else axis.numbers) if axis.ordered else 1.0
            steps = np.minimum(steps, slope.rate * apart)
        return steps

    def _check_seeds(self) -> None:
        means = self._means(self._seeds, 0.0)
        for each in self.role.constraints:
            if (each.excess(means) > 0).any():
                seed = self._space.describe(int(self._study.seeds[each.excess(means).argmax()]))
                raise CannotSimulate(
                    f"no recruitment curve keeps {each} at every seed ({seed}). Use seeds that are closer together, "
                    "or wider limits"
                )
