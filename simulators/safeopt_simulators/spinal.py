"""A model spinal cord: an electrode array over one motor pool for each of a study's signals."""

import math
from collections.abc import Mapping

import numpy as np

from safeopt_hil.domain.errors import InputError, SettingError
from safeopt_hil.domain.space import Floats, Space, Value
from safeopt_hil.domain.study import Study
from safeopt_simulators.doublets import Doublets
from safeopt_simulators.effects import draw_effect, waveform_shift
from safeopt_simulators.electrodes import ElectrodeArray
from safeopt_simulators.fields import Fields
from safeopt_simulators.pool import STEEPEST, Anatomy, MotorPool, logistic
from safeopt_simulators.roles import CannotSimulate, Role, roles_for
from safeopt_simulators.scatter import AllOrNone, ReadingNoise
from safeopt_simulators.subject import Subject

SHAPE_AXES = ("pulse_width", "frequency", "pulses", "gap", "polarity")

# The ranges from which a subject is drawn. docs/simulator.md compares such subjects with the recordings.
THRESHOLD_POSITION = (0.45, 0.7)  # from the lowest seed (0) to the top amplitude (1), by ratio
ELECTRODE_SD = (0.15, 0.55)  # of ln threshold
MUSCLE_SD = (0.02, 0.3)  # of ln threshold
MAP_CORRELATION = (0.45, 0.95)  # between two muscles' thresholds over the array
STEEPNESS = (7.0, 25.0)  # the subject's median k; see MotorPool
SLOPE_SHARE = (0.4, 1.0)  # of the declared amplitude slope
FULL_SPAN = 1.8  # in ln µA; a study with a narrower range of amplitudes gets thresholds that are closer together
STEEPNESS_SD, FLATTEST = 0.45, 4.0  # the SD of ln k across electrodes, and the least k
MAX_PLATEAU_LOSS = 0.3  # at the weakest electrode


class SpinalCord(Subject):
    """The subject that `seed` picks. It obeys the study's seeds, slopes, `worsens_with` and noise.

    Each option keeps the subject and breaks one of the study's assumptions. The seeds always start out safe.

    Args:
        steepness: Makes every curve this many times as steep, from the same threshold.
        noise: Multiplies the noise.
        all_or_none: Each trial gives nothing or a large response, with the same mean. The spread is the declared
            one or, if "human", that of the human recording.
        drift: The share by which thresholds fall in an hour.
        jump: A share by which thresholds fall at once, and the time in seconds at which they do.
        correlation: Between the log of a response's gain in one trial and in the next.
        as_recorded: Draws steepness and noise from the recordings' ranges, whatever the study declares.
        smooth: Leaves out all that is one electrode's own, as a search that trusts a kernel assumes.
    """

    def __init__(
        self,
        study: Study,
        seed: int = 0,
        *,
        steepness: float = 1.0,
        noise: float = 1.0,
        all_or_none: AllOrNone = False,
        drift: float = 0.0,
        jump: tuple[float, float] = (0.0, 0.0),
        correlation: float = 0.0,
        as_recorded: bool = False,
        smooth: bool = False,
    ) -> None:
        if not (0 < steepness < math.inf and 0 <= noise < math.inf and -math.inf < drift < 1 and seed >= 0):
            raise InputError("A simulated subject needs seed ≥ 0, steepness > 0, noise ≥ 0 and drift < 1.")
        if not (0 <= jump[0] < 1 and 0 <= correlation < 1):
            raise InputError("A simulated subject's jump and correlation lie from 0 up to, and not including, 1.")
        space = study.space
        if "amplitude" not in space.names or not set(space.names) <= {"electrode", "amplitude", *SHAPE_AXES}:
            raise CannotSimulate(
                f"its spinal cord needs an amplitude, and knows only electrode, {', '.join(SHAPE_AXES)} besides. "
                f"This study has {', '.join(space.names)}"
            )
        roles = roles_for(study)
        super().__init__(study, tuple(role.signal for role in roles), seed)
        rng = np.random.default_rng(seed)
        cord = _Cord(study, rng, obey=not as_recorded, smooth=smooth)
        self._pools = [
            MotorPool(study, role, cord.anatomy(role), steepness=steepness, obey=not as_recorded) for role in roles
        ]
        quantile = rng.random()
        self._noises = [
            ReadingNoise(pool.role, noise, all_or_none, as_recorded, quantile, correlation) for pool in self._pools
        ]
        self._doublets = Doublets(study, (pool.role for pool in self._pools), seed)
        self.signals += self._doublets.signals
        if study.doublets and steepness == 1 and not as_recorded:
            self._doublets.require_obeyed({pool.role.signal: pool.means(0.0) for pool in self._pools})
        self._jump, self._jump_s = jump
        self._fall_per_s = -math.log1p(-drift) / 3600
        self._defaults = {axis.name: axis.values[0] for axis in space.axes if len(axis) == 1}
        self._electrodes = {str(name): at for at, name in enumerate(cord.axis.values)} if cord.axis else None
        self.mapping = [f"Simulated subject {seed}: {cord.describe()}.", *(pool.describe() for pool in self._pools)]
        if "frequency" in space.names and len(space.axis("frequency")) > 1 and not _always_repeats(space):
            self.mapping.append("Frequency has no effect, because the study has trains of one pulse.")

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        means = {pool.role.signal: pool.means(self._fall(time_s)) for pool in self._pools}
        return means | self._doublets.truth(means)

    def means(self, setting: Mapping[str, Value], time_s: float = 0.0) -> dict[str, float]:
        """Each response's mean at one setting."""
        setting = {**self._defaults, **setting}
        electrode = self._electrodes.get(str(setting["electrode"])) if self._electrodes else 0
        if electrode is None:
            raise SettingError(f"The simulated subject has no electrode {setting['electrode']!r}.")
        means = {pool.role.signal: pool.mean(electrode, setting, self._fall(time_s)) for pool in self._pools}
        return means | self._doublets.means(means, electrode)

    def _fall(self, time_s: float) -> float:
        """The log of the factor by which thresholds have fallen."""
        return self._fall_per_s * time_s - (math.log1p(-self._jump) if time_s >= self._jump_s else 0.0)

    def _responses(self, setting: Mapping[str, Value] | None, time_s: float) -> dict[str, float]:
        means = (
            {pool.role.signal: pool.role.rest for pool in self._pools}
            if setting is None
            else self.means(setting, time_s)
        )
        shared = self._random.gauss()
        readings = {
            pool.role.signal: noise.reading(means[pool.role.signal], shared, self._random)
            for pool, noise in zip(self._pools, self._noises, strict=True)
        }
        return readings | self._doublets.readings(readings, means, self._random)


class _Cord:
    """What all of one subject's pools have in common."""

    def __init__(self, study: Study, rng: np.random.Generator, *, obey: bool, smooth: bool) -> None:
        space = study.space
        self._space, self._rng, self._obey = space, rng, obey
        self.axis = space.axis("electrode") if "electrode" in space.names else None
        self._sloped = obey and any("electrode" in each.slopes for each in study.constraints)
        self._array = ElectrodeArray(self.axis, rng, smooth=smooth or self._sloped)
        self._steepness_sd = 0.0 if smooth else STEEPNESS_SD
        bottom, top = _log_range(study)
        span = top - bottom
        self._threshold_scale = min(span / FULL_SPAN, 1.0) if span else 1.0
        self._lowest = bottom + 0.2 * span if span else -math.inf
        self._centre = bottom + span * rng.uniform(*THRESHOLD_POSITION) if span else top - 0.2
        self._electrode_sd = _log_uniform(rng, *ELECTRODE_SD)
        self._muscle_sd = rng.uniform(*MUSCLE_SD)
        self._map_correlation = rng.uniform(*MAP_CORRELATION)
        self._steepness = _log_uniform(rng, *STEEPNESS)
        self._shared = self._array.draw()
        self._centre -= self._threshold_scale * waveform_shift(study.waveform)
        self._fields = Fields(space.array, rng, smooth=smooth) if space.array else None

    def anatomy(self, role: Role) -> Anatomy:
        rng, array = self._rng, self._array
        shared, shared_gradient = self._shared
        own, own_gradient = array.draw()
        depth, depth_gradient = array.draw()
        a, b = self._threshold_scale * self._electrode_sd * np.sqrt([self._map_correlation, 1 - self._map_correlation])
        offset = self._threshold_scale * self._muscle_sd * rng.standard_normal()
        thresholds = self._centre + offset + a * shared + b * own
        losses = MAX_PLATEAU_LOSS * logistic(2 * depth)
        if self._fields:
            thresholds, losses = self._fields.of_configurations(thresholds - self._fields.usual_shift, losses)
        thresholds, losses, count = np.maximum(thresholds, self._lowest), losses - losses.min(), len(losses)
        slopes = (0.0, 0.0)
        if self._sloped:
            gradient = a * shared_gradient + b * own_gradient
            slopes = array.slope(thresholds, gradient), array.slope(losses, MAX_PLATEAU_LOSS / 2 * depth_gradient)
        steepness = np.clip(self._steepness * np.exp(rng.normal(0, self._steepness_sd, count)), FLATTEST, STEEPEST)
        worsens = {name for each in role.constraints for name in each.worsens_with} if self._obey else set()
        effects = {
            axis.name: draw_effect(axis, rng, rising=axis.name in worsens)
            for axis in self._space.axes
            if axis.name in SHAPE_AXES and (axis.name != "frequency" or _always_repeats(self._space))
        }
        return Anatomy(thresholds, losses, slopes, steepness, rng.uniform(*SLOPE_SHARE, count), effects)

    def describe(self) -> str:
        if self.axis is None or len(self.axis) == 1:
            return "one electrode"
        if self.axis.array:
            return f"{len(self.axis)} configurations of {len(self.axis.array.contacts)} contacts, whose fields add up"
        placed = "in a row, in the study's order" if self.axis.features is None else "placed at their features"
        return f"{len(self.axis)} electrodes {placed}"


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _always_repeats(space: Space) -> bool:
    """A lone pulse has no frequency: nothing on the wire to the electrode shows one."""
    return "pulses" in space.names and bool(space.axis("pulses").numbers[0] > 1)


def _log_range(study: Study) -> tuple[float, float]:
    """In ln µA: from the lowest seed, or an eighth of the top if that is more, to the top allowed amplitude."""
    space = study.space
    k = space.names.index("amplitude")
    others = tuple(other for other in range(len(space.axes)) if other != k)
    amplitudes = space.axes[k].numbers
    top = max(float(amplitudes[space.allowed.reshape(space.shape).any(axis=others)].max()), 1e-9)
    lowest_seed = float(amplitudes[np.unravel_index(study.seeds, space.shape)[k]].min())
    return math.log(max(lowest_seed, top / 8)), math.log(top)
