"""What a study says of the `lsl` sensor, beyond what every raw-EMG sensor needs."""

from typing import Literal

from pydantic import Field, field_validator

from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.units import Seconds

Unit = Literal["V", "mV", "uV", "counts"]

_SPELLINGS: dict[Unit, tuple[str, ...]] = {
    "V": ("v", "volt"),
    "mV": ("mv", "millivolt", "-3"),  # pylsl lets a sender give the power of ten; its 0 can also mean "no unit"
    "uV": ("uv", "μv", "microvolt", "-6"),
    "counts": ("count", "adc", "raw", "lsb"),
}


def unit_named(text: str) -> Unit | None:
    """The unit that a stream or a study means by this text, or None if it is none that we know."""
    word = text.strip().casefold().removesuffix("s")
    return next((unit for unit, spellings in _SPELLINGS.items() if word in spellings), None)


class LslSettings(EmgSettings):
    """The keys of `LslConfig` and their checks. The sensor imports this class, and `LslConfig` the sensor."""

    stream: str | None = None
    unit: Unit | None = None
    timeout: Seconds = Field(2.0, gt=0, le=60)

    @field_validator("unit", mode="before")
    @classmethod
    def _any_spelling(cls, text: object) -> object:
        return unit_named(str(text)) or text

    @field_validator("stream")
    @classmethod
    def _stays_text(cls, name: str | None) -> str | None:
        if name is not None and ("'" in name or not name.isprintable()):
            raise ValueError("LSL cannot look for a name with an apostrophe or a control character; rename the stream")
        return name
