"""A study once it is loaded: checked, snapped to its device, and in the program's own units."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from safeopt_hil.space import Indices, Space
from safeopt_hil.study.source import dump

if TYPE_CHECKING:
    from safeopt_devices.config import RouterConfig, SensorConfig, StimulatorConfig
    from safeopt_hil.safety.limits import Limits

Shape = Literal["any", "lognormal"]
Certificate = Literal["measured", "lipschitz", "gp"]
KernelName = Literal["se", "matern12", "matern32", "matern52", "linear"]


@dataclass(frozen=True)
class Noise:
    """The scatter of single readings about their mean. `floor` and `relative` are not both zero."""

    floor: float
    relative: float = 0.0
    shape: Shape = "any"

    def variance(self, mean: Any) -> Any:
        """For one mean, or an array of them."""
        return self.floor**2 + (self.relative * mean) ** 2

    def sd(self, mean: float) -> float:
        return float(self.variance(mean) ** 0.5)


@dataclass(frozen=True)
class Slope:
    """The most that a mean can change: `rate` per unit of the axis or, if `log`, per unit of its logarithm."""

    rate: float
    log: bool = False


@dataclass(frozen=True)
class Constraint:
    """sign · mean ≤ sign · limit. So `sign` is +1 for `at_most` and −1 for `at_least`, and larger is worse."""

    signal: str
    limit: float
    sign: Literal[1, -1]
    noise: Noise
    stop_at: float
    slopes: Mapping[str, Slope] = field(default_factory=dict)
    worsens_with: frozenset[str] = frozenset()

    def excess(self, value: Any) -> Any:
        """How far past the limit a value lies, or each of an array; negative inside it."""
        return self.sign * (value - self.limit)

    def __str__(self) -> str:
        return f"{self.signal} {'at most' if self.sign > 0 else 'at least'} {self.limit:g}"


@dataclass(frozen=True)
class Objective:
    """Maximise a weighted sum of signals. `scale` is a large value of it, and `noise` that of each signal."""

    weights: Mapping[str, float]
    scale: float | None = None
    noise: Noise | None = None

    @property
    def name(self) -> str:
        """The signal's own name if it is maximised as it is, else "objective". This is its key under `model`."""
        return next(iter(self.weights)) if list(self.weights.values()) == [1] else "objective"

    def value(self, readings: Mapping[str, Any]) -> Any:
        """For one set of readings, or for arrays of them."""
        return sum(weight * readings[signal] for signal, weight in self.weights.items())


@dataclass(frozen=True)
class Schedule:
    """Confidence bounds that hold together with chance 1 − `delta`, if the RKHS norm is at most `norm_bound`."""

    norm_bound: float
    delta: float


@dataclass(frozen=True)
class ModelSpec:
    """What the study says of one signal's GP. The rest comes from `safeopt_hil.model.defaults`.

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


@dataclass(frozen=True, eq=False)
class Study:
    """The stimulation axes are named electrode, amplitude, pulse_width, frequency, pulses, gap and polarity.

    A study with `limits` can drive a device: it has amplitude and pulse_width, and no axis but those seven.

    Attributes:
        seeds: S_0, as sorted setting numbers, all within the hard limits.
        channels: The stimulator's channel for each electrode; the key is "" if the study has no electrode axis.
        source: The file's text, or a plain copy of the dict.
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
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    limits: Limits | None = None
    stimulator: StimulatorConfig | None = None
    channels: Mapping[str, int] = field(default_factory=dict)
    sensors: tuple[SensorConfig, ...] = ()
    router: RouterConfig | None = None
    contact: Contact | None = None
    reference: Reference | None = None
    source: str | Mapping[str, Any] = field(default="", repr=False)

    @cached_property
    def text(self) -> str:
        """The study as YAML, to be stored with a run. Loading it gives this study again."""
        return self.source if isinstance(self.source, str) else dump(self.source)

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The signals that every trial needs: the objective's, then the constraints'."""
        return tuple(dict.fromkeys([*self.objective.weights, *(each.signal for each in self.constraints)]))

    @property
    def block_trials(self) -> int | None:
        """If a person moves the electrode: the fewest trials to spend at one position."""
        return self.router.block_trials() if self.router else None
