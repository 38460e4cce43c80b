"""A study once it is loaded: checked, snapped to its device, and in the program's own units."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import yaml

from safeopt_devices.config import RouterConfig, SensorConfig, StimulatorConfig
from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.frozen import Frozen
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.objective import Objective
from safeopt_hil.domain.space import Indices, Space
from safeopt_hil.domain.waveform import Waveform

STRATEGIES = ("safeopt-goal", "safeopt", "safe-ucb", "gp-ucb", "ramp")
"""The shipped ones."""
SILENT_SDS = 3.5
"""A reading within this many SDs of rest is silent."""
Certificate = Literal["measured", "lipschitz", "gp"]
KernelName = Literal["se", "matern12", "matern32", "matern52", "linear"]


class RestLevel(NamedTuple):
    """A signal with no pulse. `readings` is 0 if it was never measured, and the study's figures stand in.

    `least_sd` is `sd`, or less if that is owed to a few strays: the scatter that later readings can be held to.
    """

    mean: float
    sd: float
    readings: int = 0
    least_sd: float = 0.0

    def is_silent(self, reading: float) -> bool:
        return abs(reading - self.mean) <= SILENT_SDS * self.sd


@dataclass(frozen=True)
class Slope:
    """The most that a mean can change: `rate` per unit of the axis or, if `log`, per unit of its logarithm."""

    rate: float
    log: bool = False


@dataclass(frozen=True)
class Alive:
    """A signal, such as the stimulus artifact, that shows in every trial that a constraint's sensor can see."""

    signal: str
    at_least: float


@dataclass(frozen=True)
class Constraint(Frozen):
    """sign · mean ≤ sign · limit. So `sign` is +1 for `at_most` and −1 for `at_least`, and larger is worse.

    Attributes:
        rises_over: If the amplitude slope was given so: the distance, on that slope's scale, from rest to the limit.
        stop_sds: Unless the study gives `stop_at`: the noise SDs by which that lies past the limit.
    """

    signal: str
    limit: float
    sign: Literal[1, -1]
    noise: Noise
    stop_at: float
    slopes: Mapping[str, Slope] = field(default_factory=dict)
    worsens_with: frozenset[str] = frozenset()
    alive: Alive | None = None
    unit: str = ""
    rises_over: float | None = None
    stop_sds: float | None = None

    def with_noise(self, noise: Noise) -> "Constraint":
        """With another floor and resting level, and the slope and `stop_at` that follow from them."""
        slopes, stop_at = dict(self.slopes), self.stop_at
        if self.rises_over is not None:
            slopes["amplitude"] = replace(slopes["amplitude"], rate=(self.limit - noise.rest) / self.rises_over)
        if self.stop_sds is not None:
            stop_at = self.limit + self.sign * self.stop_sds * noise.sd(self.limit)
        return replace(self, noise=noise, slopes=slopes, stop_at=stop_at)

    def level(self, value: float, digits: int = 3) -> str:
        """A value of its signal, with the unit."""
        return level(value, self.unit, digits)

    def excess(self, value: Any) -> Any:
        """How far past the limit a value lies, or each of an array; negative inside it."""
        return self.sign * (value - self.limit)

    def __str__(self) -> str:
        return f"{self.signal} {'at most' if self.sign > 0 else 'at least'} {self.limit:g} {self.unit}".rstrip()


@dataclass(frozen=True)
class Schedule:
    """Confidence bounds that hold together with chance 1 − `delta`, if the RKHS norm is at most `norm_bound`."""

    norm_bound: float
    delta: float


@dataclass(frozen=True)
class ModelSpec(Frozen):
    """What the study says of one signal's GP. The rest comes from the defaults in docs/method.md.

    A lengthscale is in its axis's unit or, on an axis in `log_axes` (typed as a percentage, p% being ln(1 + p/100)),
    in its logarithm. Options take one lengthscale, or one for each feature. `noise` is a standard deviation.
    """

    kernel: KernelName | None = None
    lengthscales: Mapping[str, float | tuple[float, ...]] = field(default_factory=dict)
    log_axes: frozenset[str] = frozenset()
    mean: float | None = None
    sd: float | None = None
    noise: float | None = None
    sigmas: float | Schedule | None = None

    @property
    def kernel_key(self) -> Hashable:
        """Equal for signals whose kernels are the same."""
        return self.kernel, frozenset(self.lengthscales.items()), self.log_axes


@dataclass(frozen=True)
class Contact:
    """A sensor's signal that shows that current flowed: it must lie within these bounds in every trial."""

    signal: str
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Reference:
    """A seed that is known to evoke a response. It is delivered every `every` trials, and must still evoke it."""

    index: int
    signal: str
    at_least: float
    every: int


@dataclass(frozen=True)
class Limits(Frozen):
    """`total_charge_pc` bounds the run's charge in one direction, and `net_charge_pc` what is never taken back.

    `rest_s` runs from the end of one train to the start of the next, and `duration_s` from the first to the last.
    `step` is the share by which an amplitude may exceed the highest that its electrode has had.
    `areas_cm2` takes the place of `contact_area_cm2` for each configuration of an array: it is the area of the one
    contact that, with all of the current, would be as near to Shannon's limit as the configuration's nearest.
    """

    amplitude_ua: float
    charge_per_phase_pc: float
    rest_s: float
    contact_area_cm2: float | None = None
    shannon_k: float | None = None
    total_charge_pc: float | None = None
    duration_s: float | None = None
    step: float | None = None
    rest_after_silence_s: float | None = None
    net_charge_pc: float = 0.0
    areas_cm2: Mapping[str, float] = field(default_factory=dict)

    @property
    def shannon_pc(self) -> float:
        """Shannon's limit where it is lowest."""
        return min(map(self.shannon_at, self.areas_cm2 or [""]))

    def shannon_at(self, electrode: str) -> float:
        """The largest charge per phase by Shannon's rule: Q in µC is at most √(area · 10^k)."""
        area_cm2 = self.areas_cm2.get(electrode, self.contact_area_cm2)
        if area_cm2 is None or self.shannon_k is None:
            return math.inf
        return float(1e6 * (area_cm2 * 10**self.shannon_k) ** 0.5)


@dataclass(frozen=True, eq=False)
class Study(Frozen):
    """The stimulation axes are named electrode, amplitude, pulse_width, frequency, pulses, gap and polarity.

    A study with `limits` can drive a device: it has amplitude and pulse_width, and no axis but those seven.

    Attributes:
        seeds: S_0, as sorted setting numbers, all within the hard limits.
        channels: The stimulator's channel for each electrode; the key is "" if the study has no electrode axis.
            Of a configuration whose contacts have channels of their own, it is the first contact's.
        contact_channels: The channel for each contact of an array, unless a router selects its configurations.
        drift: The largest share by which thresholds fall in an hour.
        carry_over: The share of an earlier run's ceilings, in the same subject, that becomes seeds.
        carried: The seeds that came so.
        doublets: The muscles whose two readings, after a pair of pulses, give a ratio.
        at_rest: By signal, its level with no pulse. Only the study that a run has measured has these.
        units: By signal, the unit of its readings and of its figures here, if the study names one.
    """

    space: Space
    seeds: Indices
    objective: Objective
    constraints: tuple[Constraint, ...]
    subject: str = ""
    trials: int = 150
    strategy: str = "safeopt-goal"
    certificate: Certificate = "measured"
    risk: float = 0.01
    epsilon: float | None = None
    valid_for_s: float = 7200.0
    drift: float = 0.0
    carry_over: float | None = None
    carried: tuple[int, ...] = ()
    doublets: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    at_rest: Mapping[str, RestLevel] = field(default_factory=dict)
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    limits: Limits | None = None
    stimulator: StimulatorConfig | None = None
    channels: Mapping[str, int] = field(default_factory=dict)
    contact_channels: Mapping[str, int] = field(default_factory=dict)
    waveform: Waveform = field(default_factory=Waveform)
    sensors: tuple[SensorConfig, ...] = ()
    router: RouterConfig | None = None
    contact: Contact | None = None
    reference: Reference | None = None
    _source: str | Mapping[str, Any] = field(default="", repr=False)

    @cached_property
    def text(self) -> str:
        """The study as YAML, to be stored with a run. Loading it gives this study again."""
        if isinstance(self._source, str):
            return self._source
        dumper, data = getattr(yaml, "CSafeDumper", yaml.SafeDumper), dict(self._source)
        return str(
            yaml.dump(data, Dumper=dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
        )

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The signals that every trial needs: the objective's, then the constraints'."""
        return tuple(dict.fromkeys([*self.objective.signals, *(each.signal for each in self.constraints)]))

    @cached_property
    def rated(self) -> frozenset[str]:
        """The signals that a person gives."""
        return frozenset(name for each in self.sensors if each.rated for name in each.signal_names() or self.signals)

    @property
    def artifacts(self) -> dict[str, str]:
        """By signal, the reading in which a sensor with the raw sweep gives that signal's stimulus artifact."""
        return {signal: name for sensor in self.sensors for signal, name in sensor.alive_signals().items()}

    @property
    def measures_floor(self) -> bool:
        return any(each.noise.measured for each in self.constraints)

    def unit(self, signal: str) -> str:
        """Empty if it has none. The objective, by its name, has the unit that all its signals share."""
        terms = self.objective.weights if signal == self.objective.name else [signal]
        shared = {self.units.get(each, "") for each in terms}
        return shared.pop() if len(shared) == 1 else ""

    def level(self, signal: str, value: float, digits: int = 3) -> str:
        """A value of this signal as people read it, such as "0.6 mV"."""
        return level(value, self.unit(signal), digits)

    def needed(self, in_reference: bool) -> tuple[str, ...]:
        """The signals without which a trial is invalid: `signals`, and those of the checks that it must pass."""
        checks = (self.contact, *(each.alive for each in self.constraints), self.reference if in_reference else None)
        return tuple(dict.fromkeys([*self.signals, *(check.signal for check in checks if check)]))

    @property
    def block_trials(self) -> int | None:
        """If a person moves the electrode: the fewest trials to spend at one position."""
        return self.router.block_trials() if self.router else None
