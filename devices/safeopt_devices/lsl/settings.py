"""What a study says of the `lsl` sensor. Levels are in the stream's own unit."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from safeopt_devices.config import Section, SensorConfig
from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Train
from safeopt_devices.units import Microseconds, Number, Seconds

Metric = Literal["peak_to_peak", "area"]


class Window(Section):
    """Where the response lies, counted from the start of each pulse."""

    start_us: Microseconds = Field(alias="from", ge=0)
    end_us: Microseconds = Field(alias="to", le=1e6)


class Muscle(Section):
    """`channel` is a label, or a number from 1; without one, the signal's name is the label."""

    channel: str | None = None
    divisor: Number = Field(gt=0)
    window: Window | None = None


class Artifact(Section):
    """A pulse shows on `channel` as a change of at least `jump` from one sample to the next."""

    channel: str
    jump: Number = Field(gt=0)


class Marker(Artifact):
    """`channel` rises by at least `jump` at the start of each pulse or, with `per: train`, of the first alone."""

    per: Literal["pulse", "train"] = "pulse"


class LslSettings(SensorConfig):
    """The keys of `LslConfig` and their checks. The sensor imports this class, and `LslConfig` the sensor."""

    stream: str | None = None
    signals: dict[str, Muscle] = Field(min_length=1)
    window: Window
    blank: Microseconds = Field(2000.0, ge=0)
    metric: Metric = "peak_to_peak"
    marker: Marker | None = None
    artifact: Artifact | None = None
    clips_at: Number = Field(gt=0)
    flat_below: Number = Field(0.0, ge=0)
    jitter: Microseconds = Field(2000.0, ge=0, le=1e5)
    timeout: Seconds = Field(2.0, gt=0, le=60)

    @field_validator("stream")
    @classmethod
    def _stays_text(cls, name: str | None) -> str | None:
        if name is not None and ("'" in name or not name.isprintable()):
            raise ValueError("LSL cannot look for a name with an apostrophe or a control character; rename the stream")
        return name

    @model_validator(mode="after")
    def _can_measure(self) -> Self:
        if (self.marker is None) == (self.artifact is None):
            raise ValueError("give either `marker` or `artifact`, so that the pulses can be found in the stream")
        for signal in self.signals:
            start_us, end_us = self.window_us(signal)
            if start_us >= end_us:
                raise ValueError(f"the window of {signal} must end after its own start and after `blank`")
        return self

    @property
    def timing(self) -> Artifact:
        """Whichever of the marker and the artifact shows the pulses."""
        found = self.marker or self.artifact
        assert found is not None
        return found

    def channel_of(self, signal: str) -> str:
        return self.signals[signal].channel or signal

    def window_us(self, signal: str) -> tuple[float, float]:
        """The part of a signal's window that blanking leaves."""
        window = self.signals[signal].window or self.window
        return max(window.start_us, self.blank), window.end_us

    def check(self, train: Train) -> None:
        """Raise TrainError unless every window lies between one pulse's end and the next one's start."""
        for signal in self.signals:
            start_us, end_us = self.window_us(signal)
            if start_us < train.pulse_us:
                raise TrainError(
                    f"The window of {signal} starts at {start_us / 1e3:g} ms, inside a pulse that lasts "
                    f"{train.pulse_us / 1e3:g} ms. Set the sensor's `blank` to at least that."
                )
            if train.pulses > 1 and end_us >= train.period_us:
                raise TrainError(
                    f"The window of {signal} ends at {end_us / 1e3:g} ms, but the next pulse comes at "
                    f"{train.period_us / 1e3:g} ms. End it sooner, or keep the frequency below {1e6 / end_us:.4g} Hz."
                )

    def signal_names(self) -> tuple[str, ...]:
        return tuple(self.signals)
