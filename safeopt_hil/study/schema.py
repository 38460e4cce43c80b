"""The keys of a study file. What depends on another section, such as a value on an axis, is left as typed."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from safeopt_devices.config import Section
from safeopt_devices.units import (
    Microamps,
    Microseconds,
    Number,
    Picocoulombs,
    Seconds,
    SquareCentimetres,
    Whole,
    parse_quantity,
    parse_share,
)
from safeopt_hil.domain.noise import Shape
from safeopt_hil.domain.study import Certificate, KernelName
from safeopt_hil.study import size

_SCALAR = {"type": ["number", "string"]}
_SCALARS = {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}
_KERNELS = {"matern": "matern52", "rbf": "se", "seard": "se", "squaredexponential": "se"}


def _kernel(value: Any) -> Any:
    word = re.sub(r"[\W_]", "", str(value).lower().replace("é", "e"))
    return _KERNELS.get(word, word)


def _hertz(value: Any) -> float:
    return parse_quantity(value, "Hz")


def _named_waveform(word: Any) -> dict[str, bool]:
    name = str(word).strip().casefold()
    if name not in ("biphasic", "monophasic"):
        raise ValueError("it is biphasic or monophasic, or has keys such as {asymmetry: 4} or {ramp: 2 s}")
    return {"monophasic": name == "monophasic"}


def _hourly(value: Any) -> float:
    """The share lost in an hour, from `20% per h` or `5% per 10 min`. Zero alone needs no time."""
    amount, *per = re.split(r"per|/|\ban?\b", str(value)[:200], maxsplit=1, flags=re.IGNORECASE)
    if (share := parse_share(amount)) == 0:
        return 0.0
    if not per or not 0 < share < 1:
        raise ValueError("give a share below 100% and its time, as in 20% per h; or 0 for a subject that cannot drift")
    span = per[0].strip()
    if (seconds := parse_quantity(f"1 {span}" if span[:1].isalpha() else span, "s")) <= 0:
        raise ValueError("its time must be above zero")
    return -math.expm1(math.log1p(-share) * 3600 / seconds)


def _shorthand(expand: Callable[[Any], Any], full: Any, short: Any) -> BeforeValidator:
    """Accept a bare value in place of a section, as in `noise: 0.01` for `noise: {floor: 0.01}`."""
    return BeforeValidator(lambda value: value if isinstance(value, dict) else expand(value), full | short)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _one_or_more(item: Any) -> BeforeValidator:
    return BeforeValidator(as_list, item | list[item])


@dataclass(frozen=True)
class Level:
    """Marks a level of a signal, typed with or without a unit. `figures.with_figures` turns it into a number."""

    signed: bool = True
    may_be_zero: bool = True

    def checked(self, value: float) -> float:
        if (value < 0 and not self.signed) or (value == 0 and not self.may_be_zero):
            raise ValueError(f"it must be greater than {'or equal to ' if self.may_be_zero else ''}0, not {value:g}")
        return value


Typed = Annotated[Any, WithJsonSchema(_SCALAR)]
TypedOrList = Annotated[Any, WithJsonSchema(_SCALARS)]
Figure = Annotated[Typed, Level()]
PositiveFigure = Annotated[Typed, Level(signed=False, may_be_zero=False)]
Share = Annotated[float, BeforeValidator(parse_share), WithJsonSchema(_SCALAR)]
Hourly = Annotated[float, BeforeValidator(_hourly), WithJsonSchema(_SCALAR)]
Positive = Annotated[Number, Field(gt=0)]
Chance = Annotated[Share, Field(gt=0, lt=1)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Driver = dict[str, Any]
Options = Annotated[
    Any,
    WithJsonSchema(
        {"anyOf": [{"type": "array", "items": _SCALARS}, {"type": "object", "additionalProperties": _SCALARS}]}
    ),
]


class Part(Section):
    """An empty key counts as left out, except where that would drop a limit."""

    model_config = ConfigDict(defer_build=True)
    holds_limits: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        empty = [key for key, value in data.items() if value is None and key in cls.model_fields]
        return {
            key: "" if key in empty else value for key, value in data.items() if cls.holds_limits or key not in empty
        }


class PlacePart(Part):
    """One contact of an array."""

    holds_limits = True
    place: TypedOrList = Field(description="Its coordinates, such as [0, 1], in any one unit.")
    area: Annotated[SquareCentimetres, Field(gt=0)] | None = Field(None, description="In place of contact_area.")


class ConfigurationPart(Part):
    """Each side is one contact, a list that shares the current alike, or each contact with its share."""

    cathodes: Any = Field(validation_alias=AliasChoices("cathodes", "cathode"))
    anodes: Any = Field(None, validation_alias=AliasChoices("anodes", "anode"))


class AxisPart(Part):
    """One of: `values`; `options`; `from` and `to` with `step` or `count`; or `contacts` and `configurations`."""

    values: TypedOrList = Field(None, description="Numbers, with their unit if they have one.")
    options: Options = Field(None, description="Names, or each name with its features.")
    start: Typed = Field(None, alias="from", description="The lowest value.")
    to: Typed = Field(None, description="No value lies above this.")
    step: Typed = Field(None, description="Such as 5 uA, or 2%.")
    count: Whole | None = Field(None, description="This many values, evenly spaced.")
    contacts: (
        dict[Name, Annotated[PlacePart, _shorthand(lambda place: {"place": place}, PlacePart, TypedOrList)]] | None
    ) = Field(None, description="Of an array, each with its place.")
    configurations: Any = Field(None, description="monopolar, bipolar, or by name with cathodes and anodes.")


class WaveformPart(Part):
    """Left out, pulses are symmetric and biphasic."""

    monophasic: bool = Field(False, description="No second phase. Needs limits.net_charge.")
    asymmetry: Whole = Field(1, ge=1, le=1000, description="The second phase is this many times weaker and longer.")
    carrier: Annotated[float, BeforeValidator(_hertz), WithJsonSchema(_SCALAR), Field(gt=0)] | None = None
    burst: Typed = Field(None, description="On a carrier: how long each burst is, or its pulses.")
    ramp: Microseconds = Field(0.0, ge=0, description="The time in which a train rises to its amplitude.")


class LimitsPart(Part):
    """Hard limits, which hold whatever is certified."""

    holds_limits = True
    amplitude: Microamps = Field(gt=0)
    charge_per_phase: Picocoulombs = Field(gt=0, description="Amplitude times pulse width, such as 120 nC.")
    rest: Seconds = Field(ge=0, description="The least time from the end of one train to the next.")
    contact_area: Annotated[SquareCentimetres, Field(gt=0)] | None = Field(None, description="Of the smallest contact.")
    shannon_k: Annotated[Number, Field(ge=-10, le=10)] | None = Field(None, description="Needs contact_area.")
    total_charge: Annotated[Picocoulombs, Field(gt=0)] | None = Field(None, description="Over the whole run.")
    net_charge: Annotated[Picocoulombs, Field(gt=0)] | None = Field(None, description="Left by monophasic pulses.")
    duration: Annotated[Seconds, Field(gt=0)] | None = Field(None, description="Of the whole run.")
    rest_after_silence: Annotated[Seconds, Field(ge=0)] | None = Field(None, description="If nothing responded.")
    step: Share = Field(0.25, gt=0, description="The most above an electrode's highest amplitude so far.")


class SignalPart(Part):
    """What a signal's readings are."""

    unit: str = Field(description="The unit of its readings, such as mV. Its figures may be typed in any like unit.")


class NoisePart(Part):
    """The scatter of single readings about their mean."""

    floor: Annotated[Typed, Level(signed=False)] = Field(None, description="The SD at rest. Left out, it is measured.")
    relative: Share = Field(0.0, ge=0, le=100, description="The standard deviation as a share of the mean.")
    shape: Shape = "any"
    correlation: Share = Field(0.8, ge=0, lt=1, description="The most between one response's size and the next.")


NoiseOrFloor = Annotated[NoisePart, _shorthand(lambda floor: {"floor": floor}, NoisePart, Typed)]


class ConditionPart(Part):
    """What one signal's mean must meet in the result. A test pulse may pass it."""

    holds_limits = True
    at_most: Figure = None
    at_least: Figure = None


class ObjectivePart(Part):
    """One of `maximize`, `minimize`, `weights`, `selectivity` and `thresholds`."""

    maximize: Name | None = None
    minimize: Name | None = Field(None, description="A signal; or, with provided, charge or amplitude.")
    weights: dict[Name, Number] | None = Field(None, description="Maximise this weighted sum of signals.")
    selectivity: Name | None = Field(None, description="Maximise this signal less the mean of those under against.")
    against: Annotated[list[Name], _one_or_more(Name)] = Field([], description="The signals that should stay quiet.")
    thresholds: dict[Name, Typed] | None = Field(None, description="Find where each signal reaches this level.")
    provided: dict[Name, ConditionPart] = Field({}, description="By signal, what the result must meet.")
    scale: PositiveFigure = Field(None, description="A large response.")
    noise: NoiseOrFloor | None = None


class AlivePart(Part):
    """A signal that shows in every trial that this constraint's sensor can see, such as its stimulus artifact."""

    holds_limits = True
    signal: Name
    at_least: PositiveFigure


class ConstraintPart(Part):
    """A limit on the mean of one signal."""

    holds_limits = True
    at_most: Figure = None
    at_least: Figure = None
    noise: NoiseOrFloor | None = None
    slopes: dict[str, Typed] = Field({}, description="By axis, the most it can change: 0.5 per 10%, 0.1 per 10 uA.")
    rises_over: Typed = Field(None, description="In place of an amplitude slope: from rest to the limit, as in 10%.")
    alive: AlivePart | None = None
    worsens_with: Annotated[list[str], _one_or_more(str)] = Field([], description="Turning these down never harms.")
    stop_at: Figure = Field(None, description="One reading past this halts the run.")


class SchedulePart(Part):
    """Confidence bounds from a bound on the RKHS norm."""

    norm_bound: Positive
    delta: Chance


class ModelPart(Part):
    """One signal's Gaussian process."""

    kernel: Annotated[KernelName, BeforeValidator(_kernel, KernelName | Literal["matern"])] | None = None
    lengthscales: Annotated[
        dict[str, TypedOrList], _shorthand(lambda each: {"": each}, dict[str, TypedOrList], float)
    ] = Field({}, description="By axis: an amount, a percentage, or one for each feature.")
    mean: Figure = None
    sd: PositiveFigure = None
    noise: PositiveFigure = Field(None, description="A standard deviation.")
    sigmas: Annotated[Any, BeforeValidator(lambda value: value, float | SchedulePart)] = None


class ContactPart(Part):
    """A signal that shows in every trial that current flowed."""

    holds_limits = True
    signal: Name
    at_least: Figure = None
    at_most: Figure = None


class ReferencePart(Part):
    """A seed that is delivered again and again, and must still evoke its response."""

    setting: dict[str, Typed]
    signal: Name
    at_least: Figure
    every: Whole = Field(10, ge=2, description="Trials from one reference to the next.")


Seed = dict[str, TypedOrList]


class StudyFile(Part):
    """A safeopt-hil study."""

    format: Literal[1] = 1
    subject: str = Field("", max_length=200, description="Certificates belong to this one subject.")
    space: dict[Name, Annotated[AxisPart, _shorthand(lambda values: {"values": values}, AxisPart, TypedOrList)]] = (
        Field(min_length=1, description="The axes. An entry with one value is a fixed parameter.")
    )
    seeds: Annotated[list[Seed], _one_or_more(Seed)] = Field(min_length=1, description="Settings known to be safe.")
    signals: dict[Name, Annotated[SignalPart, _shorthand(lambda unit: {"unit": unit}, SignalPart, str)]] = Field(
        {}, description="By signal."
    )
    doublets: Annotated[list[Name], _one_or_more(Name)] = Field(
        [], description="Muscles whose two pulses give a ratio."
    )
    waveform: Annotated[WaveformPart, _shorthand(_named_waveform, WaveformPart, str)] | None = None
    limits: LimitsPart | None = None
    objective: Annotated[ObjectivePart, _shorthand(lambda signal: {"maximize": signal}, ObjectivePart, str)]
    constraints: dict[Name, ConstraintPart] = Field(min_length=1, description="By signal.")
    trials: Whole = Field(
        150, ge=1, description=f"At most {size.TRIALS}, which is the default with short rests and a duration."
    )
    strategy: str = Field("safeopt-goal", description="A shipped strategy, or pkg.module:Class.")
    certificate: Certificate = "measured"
    risk: Chance = Field(0.01, description="The chance, over the run, that an unsafe setting is certified.")
    epsilon: Annotated[Number, Field(ge=0)] | None = Field(None, description="Stop once every interval is narrower.")
    valid_for: Seconds = Field(7200.0, gt=0, description="Certificates lapse after this; 2 h unless given.")
    drift: Hourly = Field(0.2, ge=0, lt=1, description="The fastest that thresholds fall; 20% per h unless given.")
    carry_over: Chance | None = Field(None, description="With --after: this share of each ceiling becomes a seed.")
    model: dict[Name, ModelPart] = Field({}, description="By signal, or `objective`.")
    stimulator: Driver | None = None
    sensor: Annotated[list[Driver], _one_or_more(Driver)] = Field([], max_length=16)
    router: Driver | None = None
    contact: ContactPart | None = None
    reference: ReferencePart | None = None
