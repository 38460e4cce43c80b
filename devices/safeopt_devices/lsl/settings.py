"""What a study says of the `lsl` sensor, beyond what every raw-EMG sensor needs."""

from pydantic import Field, field_validator

from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.units import Seconds


class LslSettings(EmgSettings):
    """The keys of `LslConfig` and their checks. The sensor imports this class, and `LslConfig` the sensor."""

    stream: str | None = None
    timeout: Seconds = Field(2.0, gt=0, le=60)

    @field_validator("stream")
    @classmethod
    def _stays_text(cls, name: str | None) -> str | None:
        if name is not None and ("'" in name or not name.isprintable()):
            raise ValueError("LSL cannot look for a name with an apostrophe or a control character; rename the stream")
        return name
