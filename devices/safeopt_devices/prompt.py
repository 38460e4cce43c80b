"""The `prompt` sensor: ratings that the operator types."""

import math
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from safeopt_devices.config import Section, SensorConfig
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host, Operator
from safeopt_devices.protocols import Identity, Train
from safeopt_devices.units import Number, parse_number

MAX_TRIES = 20
"""No person mistypes this often in a row, so the answers must come from a script that is out of step."""


def operator_of(host: Host, device: str) -> Operator:
    if host.operator is None:
        raise DeviceError(f"The {device} needs a person to answer it. Give the run an operator.")
    return host.operator


class Scale(Section):
    """The ratings that can be given, both ends included."""

    low: Number = Field(0.0, alias="from")
    high: Number = Field(10.0, alias="to")

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high:
            raise ValueError("a rating's `from` must be below its `to`")
        return self

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


class PromptConfig(SensorConfig):
    """`signals` gives each rating its scale. A name alone, or a list of names, means 0 to 10."""

    rated: ClassVar[bool] = True
    signals: dict[str, Scale] = Field(default_factory=lambda: {"discomfort": Scale.model_validate({})}, min_length=1)

    @field_validator("signals", mode="before", json_schema_input_type=dict[str, Scale] | list[str] | str)
    @classmethod
    def _names_alone(cls, value: Any) -> Any:
        names = [value] if isinstance(value, str) else value
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            return {name: {} for name in names}
        return value

    def signal_names(self) -> tuple[str, ...]:
        return tuple(self.signals)

    def build(self, host: Host) -> "PromptSensor":
        return PromptSensor(self, host)


class PromptSensor:
    """A rating counts only once it has been typed twice alike, since one slip could certify a setting."""

    rated = True
    """A person gives the readings, so there are none to take while nothing fires."""

    def __init__(self, config: PromptConfig, host: Host) -> None:
        self._scales = config.signals
        self._host = host

    def open(self) -> Identity:
        operator_of(self._host, "prompt sensor")
        return Identity("Typed ratings", ", ".join(f"{name} {scale}" for name, scale in self._scales.items()))

    def arm(self, trial: int, train: Train | None) -> None:
        """A person needs no arming."""

    def read(self, trial: int) -> dict[str, float]:
        return {name: self._rating(trial, name, scale) for name, scale in self._scales.items()}

    def close(self) -> None:
        """Nothing is held."""

    def _rating(self, trial: int, name: str, scale: Scale) -> float:
        operator = operator_of(self._host, "prompt sensor")
        for _ in range(MAX_TRIES):
            try:
                first = _parse(operator.ask(f"Trial {trial}: rate {name} ({scale}, or skip):", self._host.idle), scale)
                if first is None:
                    return math.nan
                again = _parse(operator.ask(f"Trial {trial}: rate {name} again to confirm:", self._host.idle), scale)
            except _NotARating as slip:
                operator.say(str(slip))
                continue
            if again is None:
                return math.nan
            if again == first:
                return first
            operator.say(f"{first:g} and {again:g} differ, so neither counts.")
        raise DeviceError(f"No confirmed rating of {name} in {MAX_TRIES} tries. Type a number from {scale}, twice.")


class _NotARating(Exception):
    """Its message tells the operator what to type instead."""


def _parse(typed: str, scale: Scale) -> float | None:
    """The rating, or None for a skip."""
    if typed.strip().casefold() == "skip":
        return None
    try:
        rating = parse_number(typed)
    except ValueError:
        raise _NotARating(f"{typed[:40]!r} is not a rating. Type a number from {scale}, or skip.") from None
    if not scale.low <= rating <= scale.high:
        raise _NotARating(f"{rating:g} is off the scale, which runs from {scale}.")
    return rating
