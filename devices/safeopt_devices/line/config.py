"""The study sections of the `line` sensor and router."""

from typing import Annotated

from pydantic import AfterValidator, Field

from safeopt_devices.config import RouterConfig, SensorConfig
from safeopt_devices.host import Host
from safeopt_devices.line import codec
from safeopt_devices.line.driver import Board, BoardSettings, LineRouter, LineSensor
from safeopt_devices.protocols import Router, Sensor

SignalName = Annotated[str, AfterValidator(codec.check_signal)]


class LineSensorConfig(BoardSettings, SensorConfig):
    """A board or program that answers ARM and READ. `signals` picks the readings to take from it."""

    driver: str = "line"
    signals: Annotated[tuple[SignalName, ...], Field(min_length=1)] | None = None

    def signal_names(self) -> tuple[str, ...] | None:
        return self.signals

    def build(self, host: Host) -> Sensor:
        return LineSensor(Board(host, "line sensor", self), self.signals)


class LineRouterConfig(BoardSettings, RouterConfig):
    """A relay board that answers SELECT."""

    driver: str = "line"

    def check_electrode(self, name: str) -> None:
        codec.check_electrode(name)

    def build(self, host: Host) -> Router:
        return LineRouter(Board(host, "line router", self))
