"""What a study says of a sensor that has raw EMG. Levels are in the unit of the samples."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from safeopt_devices.config import Section, SensorConfig
from safeopt_devices.emg.levels import Unit, divisor_for, sample_unit
from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Train
from safeopt_devices.units import Microseconds, Number

Metric = Literal["peak_to_peak", "area"]
Delay = Annotated[Microseconds, Field(ge=-1e6, le=1e6)]
"""How much later a pulse shows on an EMG channel than on the timing channel."""
ARTIFACT = "_artifact"
"""The size of a signal's stimulus artifact is given under the signal's name plus this."""
LARGE_OF_FULL_SCALE = 0.1
"""Where no `divisor` says what a large response is, it is taken to be this share of the amplifier's full scale."""


class Window(Section):
    """Where the response lies, counted from the start of each pulse."""

    start_us: Microseconds = Field(alias="from", ge=0)
    end_us: Microseconds = Field(alias="to", le=1e6)


class Muscle(Section):
    """`channel` is a label, or a number from 1; without one, the signal's name is the label."""

    channel: str | None = None
    divisor: Number | None = Field(None, gt=0)
    window: Window | None = None
    delay: Delay | None = None
    blanks_artifact: bool | None = None


class Artifact(Section):
    """A pulse shows on `channel` as a change of at least `jump` from one sample to the next."""

    channel: str
    jump: Number = Field(gt=0)


class Marker(Artifact):
    """`channel` rises by at least `jump` at the start of each pulse or, with `per: train`, of the first alone."""

    per: Literal["pulse", "train"] = "pulse"


class EmgSettings(SensorConfig):
    """The keys that every raw-EMG sensor has. A muscle's own `window`, `delay` or `blanks_artifact` comes first."""

    knows_pulse_times: ClassVar[bool] = False
    """Whether the sensor samples on the stimulator's own clock, and so needs neither a marker nor an artifact."""

    signals: dict[str, Muscle] = Field(min_length=1)
    unit: Unit | None = None
    window: Window
    blank: Microseconds = Field(2000.0, ge=0)
    delay: Delay = 0.0
    blanks_artifact: bool = False
    metric: Metric = "peak_to_peak"
    marker: Marker | None = None
    artifact: Artifact | None = None
    clips_at: Number = Field(gt=0)
    flat_below: Number = Field(0.0, ge=0)
    jitter: Microseconds = Field(2000.0, ge=0, le=1e5)
    _conversions: dict[str, float] = PrivateAttr({})

    @field_validator("unit", mode="before")
    @classmethod
    def _any_spelling(cls, text: object) -> object:
        return sample_unit(str(text)) or text

    @model_validator(mode="after")
    def _can_measure(self) -> Self:
        if (self.marker and self.artifact) or not (self.marker or self.artifact or self.knows_pulse_times):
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

    def with_units(self, units: Mapping[str, str]) -> Self:
        if vague := [signal for signal, muscle in self.signals.items() if not (muscle.divisor or units.get(signal))]:
            raise ValueError(
                f"nothing says what a reading of 1 is for {vague[0]}. Give it a unit in the study, as in "
                f"signals: {{{vague[0]}: {{unit: mV}}}}, or a `divisor` here"
            )
        converting = self.model_copy()
        converting._conversions = {
            signal: divisor_for(signal, units[signal], self.unit, self.metric == "area", muscle.divisor)
            for signal, muscle in self.signals.items()
            if units.get(signal)
        }
        return converting

    def divisor(self, signal: str) -> float:
        """The metric of the samples that reads as 1."""
        return self._conversions.get(signal) or self.signals[signal].divisor or 1.0

    def large_response(self, signal: str) -> float:
        """Roughly, the height of this muscle's large response, in the unit of the samples."""
        if signal in self._conversions or self.signals[signal].divisor is None:
            return LARGE_OF_FULL_SCALE * self.clips_at
        start_us, end_us = self.window_us(signal)
        return self.divisor(signal) / ((end_us - start_us) / 1e3 if self.metric == "area" else 1)

    def channel_of(self, signal: str) -> str:
        return self.signals[signal].channel or signal

    def window_us(self, signal: str) -> tuple[float, float]:
        """The part of a signal's window that blanking leaves."""
        window = self.signals[signal].window or self.window
        return max(window.start_us, self.blank), window.end_us

    def delay_us(self, signal: str) -> float:
        own = self.signals[signal].delay
        return self.delay if own is None else own

    def check(self, train: Train) -> None:
        """Raise TrainError unless every window lies between one pulse's end and the next one's start."""
        if train.ramp and self.artifact:
            raise TrainError(
                "The first pulses of a ramp are too weak to be found by their artifact. Give the sensor a `marker`."
            )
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

    def alive_signals(self) -> Mapping[str, str]:
        names: dict[str, str] = {}
        for signal, muscle in self.signals.items():
            if not (self.blanks_artifact if muscle.blanks_artifact is None else muscle.blanks_artifact):
                name = signal + ARTIFACT
                while name in self.signals or name in names.values():  # the study has its own use for that name
                    name += ARTIFACT
                names[signal] = name
        return names
