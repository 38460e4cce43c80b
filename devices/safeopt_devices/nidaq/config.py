"""The study sections of the `nidaq` stimulator, sensor and router. Each `port` is a device's name in NI MAX."""

import re
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.config import Isolator, Section, StimulatorConfig
from safeopt_devices.d188.config import D188Config
from safeopt_devices.d188.wiring import fold
from safeopt_devices.digitimer import AUTO, Address
from safeopt_devices.emg.acquired import AcquiredSensor, AcquiredSettings
from safeopt_devices.emg.levels import VOLTS
from safeopt_devices.host import Host
from safeopt_devices.nidaq import codec
from safeopt_devices.nidaq.daq import FULL_SCALE_V
from safeopt_devices.nidaq.output import AnalogOutput
from safeopt_devices.nidaq.recorder import NidaqRecorder
from safeopt_devices.nidaq.router import LineSelector
from safeopt_devices.nidaq.triggered import TriggeredDs8r
from safeopt_devices.protocols import Router, Sensor, Stimulator
from safeopt_devices.units import Hertz, Microseconds, Number, Seconds

TIME_STEPS_US = (1, 2, 4, 5, 10, 20, 25, 50, 100)
"""Each divides a millisecond, and every model's timebase."""
PORT_ADVICE = "the device's name in NI MAX, such as Dev1"
TERMINALS = {"differential": "DIFF", "rse": "RSE", "nrse": "NRSE"}


def _output_number(typed: Any) -> Any:
    if (match := re.fullmatch(r"(?:ao ?)?([0-9]{1,2})", str(typed).strip().lower())) is None:
        raise ValueError(f"{typed!r:.40} is no analogue output. Write ao0, ao1 and so on, without the device's name")
    return int(match[1])


def _input_name(typed: str) -> str:
    if (match := re.fullmatch(r"ai ?([0-9]{1,3})", typed.strip().lower())) is None:
        raise ValueError(f"{typed!r:.40} is no analogue input. Give a `channel` such as ai0, without the device's name")
    return f"ai{int(match[1])}"


def _plain(typed: Any) -> str:
    return fold(str(typed))


Output = Annotated[int, BeforeValidator(_output_number), WithJsonSchema({"type": ["integer", "string"]})]


class Ds8rTriggers(Section):
    """`trigger` is the output that goes to the DS8R's rear trigger. `port` is the DS8R's serial number."""

    trigger: Output
    port: Address = AUTO


class NidaqConfig(StimulatorConfig):
    """An analogue output drives an `isolator`, or triggers a `ds8r`. With an isolator, channels are the outputs."""

    driver: str = "nidaq"
    channels: dict[str, Output] | None = None
    channel: Output | None = None
    isolator: Isolator | None = None
    ds8r: Ds8rTriggers | None = None
    time_step: Microseconds = 10.0
    port_advice = PORT_ADVICE

    @field_validator("time_step")
    @classmethod
    def _exact_step(cls, step_us: float) -> float:
        if step_us not in TIME_STEPS_US:
            raise ValueError(
                f"the output's samples lie {', '.join(map(str, TIME_STEPS_US))} us apart. Use one of those"
            )
        return step_us

    @model_validator(mode="after")
    def _drives_one_thing(self) -> Self:
        if (self.isolator is None) == (self.ds8r is None):
            raise ValueError(
                "say what the output drives: either isolator: {gain: 1 mA/V, maximum: 10 mA}, or ds8r: {trigger: ao0}"
            )
        if (amplitudes := self.capabilities().amplitude_ua).low > amplitudes.high:
            raise ValueError("the isolator's gain leaves no current up to its maximum. Check both, and their units")
        return self

    def capabilities(self) -> Capabilities:
        if (isolator := self.isolator) is None:
            return codec.ds8r_capabilities(int(self.time_step))
        top_ua = min(isolator.maximum, FULL_SCALE_V * isolator.gain)
        return codec.isolator_capabilities(self.used_channels() or [0], int(self.time_step), isolator.gain, top_ua)

    def build(self, host: Host) -> Stimulator:
        step_us = int(self.time_step)
        check = partial(codec.check_for_ds8r if self.ds8r else codec.check_for_isolator, self.capabilities(), step_us)
        output = partial(AnalogOutput, host, self.port, check, step_us=step_us)
        if self.ds8r is not None:
            triggers = output(outputs={1: self.ds8r.trigger}, volts=codec.trigger_volts)
            return TriggeredDs8r(host, triggers, self.ds8r.port)
        assert self.isolator is not None
        outputs = {channel: channel for channel in self.used_channels() or [0]}
        return output(outputs=outputs, volts=partial(codec.isolator_volts, ua_per_v=self.isolator.gain))


class NidaqSensorConfig(AcquiredSettings):
    """Each signal's `channel` is an input, such as ai0. Levels are at the muscle, before the amplifier's `gain`.

    A `marker`'s jump is in volts at its input. With no `port`, the inputs are on the stimulator's device.
    """

    driver: str = "nidaq"
    port_advice: ClassVar[str] = PORT_ADVICE
    gain: Number = Field(gt=0)
    rate: Hertz = Field(10_000.0, ge=1000, le=1e6, multiple_of=1000)
    terminals: Annotated[Literal["differential", "rse", "nrse"], BeforeValidator(_plain)] = "differential"

    @model_validator(mode="after")
    def _fits_the_inputs(self) -> Self:
        if self.unit not in VOLTS:
            raise ValueError("give the `unit` of the levels at the muscle: V, mV or uV")
        if (range_v := self.clips_at * self.unit_v) > FULL_SCALE_V * (1 + 1e-9):
            raise ValueError(
                f"with this gain, `clips_at` is {range_v:g} V at an input that ends at {FULL_SCALE_V:g} V. "
                f"Make it {FULL_SCALE_V / self.unit_v:g} at most"
            )
        timing, *muscles = (name for name, _ in self._columns())
        if self.marker and timing in muscles:
            raise ValueError(f"{timing} cannot be both the marker and a muscle")
        return self

    @property
    def unit_v(self) -> float:
        """The volts at an input for one `unit` at the muscle."""
        return VOLTS[self.unit or "V"] * self.gain

    def build(self, host: Host) -> Sensor:
        columns = self._columns()
        ranges_v = {name: min(self.clips_at * self.unit_v, FULL_SCALE_V) for name, _ in columns if name}
        if self.marker:
            ranges_v[_input_name(self.marker.channel)] = FULL_SCALE_V
        recorder = NidaqRecorder(host, self.port, int(self.rate), TERMINALS[self.terminals], ranges_v, columns)
        return AcquiredSensor(self, host, recorder)

    def _columns(self) -> list[tuple[str | None, float]]:
        timing = None if self.on_pulse_clock else _input_name(self.timing.channel)
        muscles = [(_input_name(self.channel_of(signal)), self.unit_v) for signal in self.signals]
        return [(timing, 1.0 if self.marker else self.unit_v), *muscles]


class NidaqRouterConfig(D188Config):
    """Logic lines to a D188 that has been set to this `mode` and `delay`. The first of `lines` goes to its D0.

    With no `port`, the lines are on the stimulator's device, or else the sensor's.
    """

    driver: str = "nidaq"
    port: str | None = None
    port_advice: ClassVar[str] = PORT_ADVICE
    mode: Annotated[codec.Coding, BeforeValidator(_plain)]
    lines: Annotated[str, BeforeValidator(_plain)]
    delay: Seconds = Field(0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _has_its_lines(self) -> Self:
        if len(self.line_names()) != (count := codec.LINES[self.mode]):
            raise ValueError(f"mode {self.mode} takes {count} lines of one port, as in lines: port0/line0:{count - 1}")
        return self

    def line_names(self) -> list[str]:
        match = re.fullmatch(r"(port[0-9]{1,2}/line)([0-9]{1,2}):([0-9]{1,2})", self.lines)
        return [f"{match[1]}{line}" for line in range(int(match[2]), int(match[3]) + 1)] if match else []

    def build(self, host: Host) -> Router:
        return LineSelector(host, self.port, self.line_names(), self.mode, self.wiring(), self.delay)
