"""What a `text` stimulator can produce, as its study declares it."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from safeopt_devices.capabilities import Steps
from safeopt_devices.config import Section
from safeopt_devices.units import Microamps, Microseconds


def _whole(value: float) -> float:
    if value != int(value) or not 0 <= value <= 10**12:
        raise ValueError("this must be a whole number of uA or us, and not negative")
    return value


class _Range(Section):
    low: float
    high: float
    step: float

    @model_validator(mode="after")
    def _on_the_steps(self) -> Self:
        if self.low > self.high or self.step <= 0:
            raise ValueError("`from` must not exceed `to`, and `step` must be above zero")
        if self.low < self.high and (self.low % self.step or self.high % self.step):
            raise ValueError("`from` and `to` must be multiples of `step`")
        return self

    def steps(self) -> Steps:
        return Steps(int(self.low), int(self.high), int(self.step))


class Counts(_Range):
    low: int = Field(alias="from", ge=0)
    high: int = Field(alias="to", le=10**9)
    step: int = 1


class Currents(_Range):
    low: Annotated[Microamps, AfterValidator(_whole)] = Field(alias="from")
    high: Annotated[Microamps, AfterValidator(_whole)] = Field(alias="to")
    step: Annotated[Microamps, AfterValidator(_whole)] = 1


class Times(_Range):
    low: Annotated[Microseconds, AfterValidator(_whole)] = Field(alias="from")
    high: Annotated[Microseconds, AfterValidator(_whole)] = Field(alias="to")
    step: Annotated[Microseconds, AfterValidator(_whole)] = 1


def _or_one_value(kind: type[_Range]) -> BeforeValidator:
    def widen(value: Any) -> Any:
        return value if isinstance(value, dict | _Range) else {"from": value, "to": value}

    return BeforeValidator(widen, json_schema_input_type=kind | str | int)


class Ranges(Section):
    """Each is `{from, to, step}`, or one value if the device is fixed at it."""

    channel: Annotated[Counts, _or_one_value(Counts)] = Counts.model_validate({"from": 0, "to": 0})
    amplitude: Annotated[Currents, _or_one_value(Currents)]
    pulse_width: Annotated[Times, _or_one_value(Times)]
    gap: Annotated[Times, _or_one_value(Times)] = Times.model_validate({"from": "0 us", "to": "0 us"})
    period: Annotated[Times, _or_one_value(Times)]
    pulses: Annotated[Counts, _or_one_value(Counts)]

    @model_validator(mode="after")
    def _above_zero(self) -> Self:
        if not (self.pulses.low and self.pulse_width.low and self.period.low):
            raise ValueError("pulses, pulse_width and period must start above zero, which often means 'for ever'")
        return self

    def by_field(self) -> dict[str, Steps]:
        """Keyed by the names of a train's fields."""
        return {
            "channel": self.channel.steps(),
            "amplitude_ua": self.amplitude.steps(),
            "width_us": self.pulse_width.steps(),
            "gap_us": self.gap.steps(),
            "period_us": self.period.steps(),
            "pulses": self.pulses.steps(),
        }
