"""The study sections of the `intan` stimulator and sensor."""

from fractions import Fraction
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.config import StimulatorConfig, shared_device
from safeopt_devices.emg.acquired import AcquiredSensor, AcquiredSettings
from safeopt_devices.host import Host
from safeopt_devices.intan import codec
from safeopt_devices.intan.driver import Intan
from safeopt_devices.intan.recorder import IntanRecorder
from safeopt_devices.intan.stream import input_named
from safeopt_devices.protocols import Sensor, Stimulator
from safeopt_devices.units import Hertz, Microamps, Number

SAMPLE_RATES_HZ = (20_000, 25_000, 30_000)
CURRENT_STEPS_UA = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)
LARGEST_CODE_UV = 6389
PORT_ADVICE = "the address of RHX's command socket, such as 127.0.0.1:5000"


def _numbered(channel: Any) -> Any:
    if not isinstance(channel, str) or channel.strip().isdecimal():
        return channel
    if (number := codec.channel_number(channel)) is None:
        raise ValueError(f"RHX has no channel called {channel!r:.40}. Write A-000 to D-031")
    return number


Channel = Annotated[int, BeforeValidator(_numbered), WithJsonSchema({"type": ["integer", "string"]})]
"""A name from A-000 to D-031, or its place among those: B-000 is 32."""


class IntanConfig(StimulatorConfig):
    """`sample_rate` and `current_step` are what was chosen when RHX started. `port` is its command socket."""

    driver: str = "intan"
    channels: dict[str, Channel] | None = None
    channel: Channel | None = None
    sample_rate: Hertz
    current_step: Microamps
    port_advice = PORT_ADVICE

    @field_validator("sample_rate")
    @classmethod
    def _offered_rate(cls, rate_hz: float) -> float:
        if rate_hz not in SAMPLE_RATES_HZ:
            raise ValueError("an RHS controller samples at 20, 25 or 30 kHz")
        return rate_hz

    @field_validator("current_step")
    @classmethod
    def _offered_step(cls, step_ua: float) -> float:
        if step_ua not in CURRENT_STEPS_UA:
            raise ValueError(f"an RHS controller's step is one of {', '.join(map(str, CURRENT_STEPS_UA))} uA")
        return step_ua

    def capabilities(self) -> Capabilities:
        return codec.capabilities(int(self.sample_rate), Fraction(str(self.current_step)))

    def build(self, host: Host) -> Stimulator:
        return Intan(host, self.port, int(self.sample_rate), Fraction(str(self.current_step)), self.used_channels())


class IntanSensorConfig(AcquiredSettings):
    """Each signal's `channel` is one of RHX's, such as B-000. With no `port`, it is on the stimulator's."""

    driver: str = "intan"
    port_advice: ClassVar[str] = PORT_ADVICE
    unit: Literal["uV"] = "uV"
    clips_at: Number = Field(5000.0, gt=0, le=LARGEST_CODE_UV)

    @model_validator(mode="after")
    def _has_its_channels(self) -> Self:
        if not self.on_pulse_clock:
            input_named(self.timing.channel)
        for signal in self.signals:
            if not input_named(self.channel_of(signal)).is_amplifier:
                raise ValueError(f"the channel of {signal} must be one of a headstage, such as B-000")
        return self

    def check_stimulator(self, stimulator: StimulatorConfig) -> None:
        super().check_stimulator(stimulator)
        if shared_device(self, [stimulator]) and not self.on_pulse_clock:
            raise ValueError("the controller's stream shows its own pulses. Leave out `marker` and `artifact`")

    def build(self, host: Host) -> Sensor:
        return AcquiredSensor(self, host, IntanRecorder(self, host))
