"""The keys of a study file. What depends on another section, such as a value on an axis, is left as typed.

The sections' docstrings and the keys' descriptions are the manual's: `python -m docs.generate` puts them in
docs/study-file.md. An inner section with no description of its own is listed there key by key.
"""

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


def _key(description: str, default: Any = None, **checks: Any) -> Any:
    """A key that may be left out. Its default is written as a user would type it."""
    return Field(default, description=description, validate_default=default is not None, **checks)


def _required(description: str, **checks: Any) -> Any:
    return Field(description=description, **checks)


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
    """For `electrode`: the contacts of [an array](stimuli.md#configurations)."""

    holds_limits = True
    place: TypedOrList = _required("Its coordinates, such as `[0, 1]`, in any one unit. It may stand alone.")
    area: Annotated[SquareCentimetres, Field(gt=0)] | None = _key("Its own, in place of `limits.contact_area`.")


class ConfigurationPart(Part):
    """Each side is one contact, a list that shares the current alike, or each contact with its share."""

    cathodes: Any = Field(validation_alias=AliasChoices("cathodes", "cathode"))
    anodes: Any = Field(None, validation_alias=AliasChoices("anodes", "anode"))


class AxisPart(Part):
    """Each [axis](#axes) takes `values`; `options`; `from` and `to` with `step` or `count`; or `contacts` and
    `configurations`. A bare list stands for its values or options, and a single value is a fixed parameter.
    """

    values: TypedOrList = _key("Numbers, with their unit if they have one: `[100 us, 200 us]`.")
    options: Options = _key(
        "Names, of which every pair is 1 apart: `[L2, L4]`. Or each with its features, between which distance is "
        "Euclidean: `{L2: [0, 0], L4: [1, 0]}`."
    )
    start: Typed = _key("The lowest value.", alias="from")
    to: Typed = _key("No value lies above this.")
    step: Typed = _key("An amount such as `6 uA` for equal steps, or a share such as `2%` for equal ratios.")
    count: Whole | None = _key("This many values, evenly spaced.")
    contacts: (
        dict[Name, Annotated[PlacePart, _shorthand(lambda place: {"place": place}, PlacePart, TypedOrList)]] | None
    ) = None
    configurations: Any = _key("Of those contacts: `monopolar`, `bipolar`, or your own by name.")


class WaveformPart(Part):
    """All of a study's trains have one [waveform](stimuli.md#waveforms). Left out, pulses are symmetric and biphasic.
    The keys combine, except for `monophasic` with `asymmetry`.
    """

    monophasic: bool = _key("No second phase; also `waveform: monophasic`. It needs `limits.net_charge`.", False)
    asymmetry: Whole = _key(
        "The second phase is this many times weaker and longer. `amplitude` and `pulse_width` are the first's.",
        1,
        ge=1,
        le=1000,
    )
    carrier: Annotated[float, BeforeValidator(_hertz), WithJsonSchema(_SCALAR), Field(gt=0)] | None = _key(
        "Each pulse becomes a burst at this rate, such as `10 kHz`. `pulse_width` is then that of one phase on the "
        "carrier, and `pulses` and `frequency` count bursts."
    )
    burst: Typed = _key("With `carrier`: how long each burst is, such as `1 ms`, or its number of pulses.")
    ramp: Microseconds = _key(
        "Each train rises evenly to its amplitude in this time, to the nearest pulse. The train must be longer.",
        "0 s",
        ge=0,
    )


class LimitsPart(Part):
    """Hard limits hold whatever is certified. Settings beyond them are not part of the search."""

    holds_limits = True
    amplitude: Microamps = _required("The highest current, such as `600 uA`.", gt=0)
    charge_per_phase: Picocoulombs = _required(
        "The most for amplitude times pulse width, or for [a whole monophasic burst](stimuli.md#the-dose), such as "
        "`120 nC`. In pC, nC, uC, mC or C.",
        gt=0,
    )
    rest: Seconds = _required("The least time from the end of one train to the next. In us, ms, s, min or h.", ge=0)
    rest_after_silence: Annotated[Seconds, Field(ge=0)] | None = _key(
        "The rest after a valid trial in which [nothing responded](guarantee.md#the-rest-and-the-step). At most "
        "`rest`. Left out, every rest is whole."
    )
    step: Share = _key(
        "The most above the highest amplitude that an electrode has had, or has as a seed, unless it is the grid's "
        "next value.",
        "25%",
        gt=0,
    )
    duration: Annotated[Seconds, Field(gt=0)] | None = _key(
        "From the start of the first train to the end of the last, with pauses and the gaps before resumes."
    )
    total_charge: Annotated[Picocoulombs, Field(gt=0)] | None = _key(
        "[The charge in one direction](stimuli.md#the-dose), summed over the run."
    )
    net_charge: Annotated[Picocoulombs, Field(gt=0)] | None = _key(
        "The most charge that a run of monophasic pulses may leave."
    )
    contact_area: Annotated[SquareCentimetres, Field(gt=0)] | None = _key(
        "Of the smallest contact, such as `6 mm2`. It goes with `shannon_k`."
    )
    shannon_k: Annotated[Number, Field(ge=-10, le=10)] | None = _key(
        "The charge per phase in µC is at most √(area in cm² × 10^k). On an array, that holds "
        "[for each contact](stimuli.md#what-holds-for-each-contact)."
    )


class SignalPart(Part):
    """By signal, what its readings are."""

    unit: str = _required("The [unit](#units) in which its sensor gives them, such as `mV`.")


class NoisePart(Part):
    """One reading's SD is √(floor² + (relative × response)²), where the response counts from rest. A bare number is
    the floor. It is required, except with `rises_over`, or where `lipschitz` or `gp` can take the model's `noise`.
    """

    floor: Annotated[Typed, Level(signed=False)] = _key(
        "The SD with no response. Left out, it is [measured at rest](guarantee.md#at-rest), which a rating cannot be."
    )
    relative: Share = _key("With `rises_over` and no floor, the default is 0.45.", 0, ge=0, le=100)
    shape: Shape = _key("Or `lognormal`: [what is assumed](choosing.md#noise) beyond that SD.", "any")
    correlation: Share = _key("The most by which one response's size follows the last; below 1.", 0.8, ge=0, lt=1)


NoiseOrFloor = Annotated[NoisePart, _shorthand(lambda floor: {"floor": floor}, NoisePart, Typed)]


class ConditionPart(Part):
    """By signal, what its mean must meet [in the result](objectives.md#conditions). A test pulse may pass it."""

    holds_limits = True
    at_most: Figure = _key("The highest mean.")
    at_least: Figure = _key("The lowest mean.")


class ObjectivePart(Part):
    """Give one of `maximize`, `minimize`, `weights`, `selectivity` and `thresholds`. A bare name is maximised."""

    maximize: Name | None = _key("A signal.")
    minimize: Name | None = _key(
        "A signal; or, with `provided`, [`charge` or `amplitude`](objectives.md#least-charge-or-amplitude)."
    )
    weights: dict[Name, Number] | None = _key("A weighted sum to maximise, such as `{ta: 1, sol: -0.5}`.")
    selectivity: Name | None = _key("Maximise [this signal less the mean of others](objectives.md#selectivity).")
    against: Annotated[list[Name], _one_or_more(Name)] = _key("Those others.", [])
    thresholds: dict[Name, Typed] | None = _key("By signal, the level whose [threshold](thresholds.md) is sought.")
    provided: dict[Name, ConditionPart] = Field({})
    scale: PositiveFigure = _key(
        "A large value of the objective, which sizes its model. Left out, it follows the largest response so far."
    )
    noise: NoiseOrFloor | None = _key("That of each of its signals, written as for a constraint.")


class AlivePart(Part):
    """Shows in every trial that this signal's sensor can see. [If it fails](guarantee.md#silence-must-be-earned), the
    run stops. A sensor with the raw sweep supplies its own.
    """

    holds_limits = True
    signal: Name = _required("Another signal, such as this one's stimulus artifact.")
    at_least: PositiveFigure = _required("Its least reading.")


class ConstraintPart(Part):
    """Each is keyed by its signal, which may be the objective's too. A limit is on the mean: single responses can
    exceed it.
    """

    holds_limits = True
    at_most: Figure = _key("The highest mean. Give this, `at_least` or both.")
    at_least: Figure = _key("The lowest mean.")
    slopes: dict[str, Typed] = _key(
        "By axis, the most that the mean can change as far as the limit: `0.5 per 10%`, `0.1 per 10 uA`, or a number "
        "per unit (µA, µs, Hz, or distance between options). `s per 10%` allows s × ln(b/a) / ln 1.1 between a and b, "
        "so it is refused on an axis that holds zero. No certificate crosses an axis that has no slope.",
        {},
    )
    rises_over: Typed = _key(
        "In place of an amplitude slope, for an `at_most` above zero: how much more amplitude could take the mean "
        "from its measured rest to the limit, as `10%` or `20 uA`. With a limit of 0.6 and a rest of 0.1, `10%` is "
        "`0.5 per 10%`."
    )
    worsens_with: Annotated[list[str], _one_or_more(str)] = _key(
        "Ordered axes on which turning down never makes it worse. With both limits, it applies to `at_most` alone.", []
    )
    stop_at: Figure = _key("One reading past this halts the run. Left out, it is 4 noise SDs past the limit.")
    noise: NoiseOrFloor | None = None
    alive: AlivePart | None = None


class SchedulePart(Part):
    """Confidence bounds from a bound on the RKHS norm."""

    norm_bound: Positive
    delta: Chance


class ModelPart(Part):
    """Each entry replaces parts of [the default Gaussian process](method.md#the-default-model) for one signal, or for
    `objective`. A weighted objective has one model, for the sum. Under `measured` a model only steers. Under the other
    certificates, a prior whose bounds would meet a limit with no readings is refused.
    """

    kernel: Annotated[KernelName, BeforeValidator(_kernel, KernelName | Literal["matern"])] | None = _key(
        "`se`, `matern12`, `matern32`, `matern52` (or `matern`) or `linear`, as a product over the axes."
    )
    lengthscales: Annotated[
        dict[str, TypedOrList], _shorthand(lambda each: {"": each}, dict[str, TypedOrList], float)
    ] = _key(
        "By axis: an amount (`80 uA`), a percentage (`30%`, in the logarithm), or a list with one for each feature. "
        "One number serves every axis.",
        {},
    )
    mean: Figure = _key("Of the prior.")
    sd: PositiveFigure = _key("Of the prior.")
    noise: PositiveFigure = _key("One reading's SD, in place of the declared noise.")
    sigmas: Annotated[Any, BeforeValidator(lambda value: value, float | SchedulePart)] = _key(
        "What multiplies the posterior's SD: a number, or `{norm_bound, delta}` for a schedule from a bound on the "
        "RKHS norm."
    )


class ContactPart(Part):
    """A signal that must lie within its bounds in every trial, as evidence that current flowed."""

    holds_limits = True
    signal: Name = _required("Such as a stimulus artifact.")
    at_least: Figure = _key("Its least reading. Give this, `at_most` or both.")
    at_most: Figure = _key("Its largest reading.")


class ReferencePart(Part):
    """A seed that is repeated, and [must still evoke its response](guarantee.md#which-readings-count). With a manual
    router, or as the only evidence that current flowed, it must be a seed at every electrode, and evoke
    the response there.
    """

    setting: dict[str, Typed] = _required("The seed, such as `{electrode: L4, amplitude: 100 uA}`.")
    signal: Name = _required("The signal that it evokes.")
    at_least: Figure = _required("Its least reading.")
    every: Whole = _key("The trials from one reference to the next.", 10, ge=2)


Seed = dict[str, TypedOrList]


class StudyFile(Part):
    """A safeopt-hil study."""

    format: Literal[1] = _key("The version of this format.", 1)
    subject: str = _key("Certificates belong to this one subject. Required with a stimulator.", "", max_length=200)
    space: dict[Name, Annotated[AxisPart, _shorthand(lambda values: {"values": values}, AxisPart, TypedOrList)]] = (
        _required("The axes of the search.", min_length=1)
    )
    seeds: Annotated[list[Seed], _one_or_more(Seed)] = _required(
        "[Settings that are known to be safe](#seeds).", min_length=1
    )
    signals: dict[Name, Annotated[SignalPart, _shorthand(lambda unit: {"unit": unit}, SignalPart, str)]] = _key(
        "Each signal's unit.", {}
    )
    doublets: Annotated[list[Name], _one_or_more(Name)] = _key(
        "The muscles whose responses to [a pair of pulses](doublets.md) give a ratio.", []
    )
    waveform: Annotated[WaveformPart, _shorthand(_named_waveform, WaveformPart, str)] | None = _key(
        "Asymmetric or monophasic pulses, bursts on a carrier, ramps."
    )
    limits: LimitsPart | None = _key("Hard limits. Required with a stimulator or a router.")
    objective: Annotated[ObjectivePart, _shorthand(lambda signal: {"maximize": signal}, ObjectivePart, str)] = (
        _required("What to find.")
    )
    constraints: dict[Name, ConstraintPart] = _required("Limits on harm, which bind every pulse.", min_length=1)
    trials: Whole = _key(
        f"The most trials to deliver. With both `duration` and `rest_after_silence`, the default is {size.TRIALS:,}. "
        "The search plans for whichever runs out first: these, the duration or the total charge.",
        150,
        ge=1,
    )
    strategy: str = _key("[How the next trial is chosen](method.md).", "safeopt-goal")
    certificate: Certificate = _key(
        "Or `lipschitz` or `gp`: [what lets a setting join the safe set](guarantee.md#the-claim).", "measured"
    )
    risk: Chance = _key(
        "Under `measured`, the chance over the whole run that an unsafe setting is certified, if the study is true.",
        0.01,
    )
    epsilon: Annotated[Number, Field(ge=0)] | None = _key(
        "Stop once [every interval that matters](method.md) is narrower than this."
    )
    valid_for: Seconds = _key("Readings stop certifying after this long.", "2 h", gt=0)
    drift: Hourly = _key(
        "The fastest that thresholds fall: a share and its time, such as `5% per 10 min`; or `0`. Under `measured`, "
        "[old readings then certify less and less](guarantee.md#drift).",
        "20% per h",
        ge=0,
        lt=1,
    )
    carry_over: Chance | None = _key(
        "A share, such as `50%`. With `--after` and the same subject, amplitudes up to this share of the highest that "
        "the earlier run delivered within the limits become seeds."
    )
    model: dict[Name, ModelPart] = _key("Each signal's Gaussian process.", {})
    stimulator: Driver | None = _key("The [device](#devices) that makes the trains.")
    sensor: Annotated[list[Driver], _one_or_more(Driver)] = _key(
        "The device that gives the readings, or a list of them.", [], max_length=size.SENSORS
    )
    router: Driver | None = _key("The device, or the person, that selects the electrode.")
    contact: ContactPart | None = _key("Evidence that current flowed, in every trial.")
    reference: ReferencePart | None = _key("Evidence that current flowed, from a known response.")
