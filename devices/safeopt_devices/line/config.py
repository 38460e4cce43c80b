"""The study sections of the `line` sensor and router."""

from typing import Annotated

from pydantic import AfterValidator, Field

from safeopt_devices.config import Baud, RouterConfig, Section, SensorConfig, Timeout
from safeopt_devices.host import Host
from safeopt_devices.line import codec
from safeopt_devices.line.driver import Board, LineRouter, LineSensor
from safeopt_devices.protocols import Router, Sensor


class _Connection(Section):
    """`timeout` is for each reply. `startup` is for the first, since opening a port restarts many boards."""

    port: str | None = None
    baud: Baud = 115200
    timeout: Timeout = 2.0
    startup: Timeout = 5.0

    def board(self, host: Host, device: str) -> Board:
        return Board(host, device, self.port, self.baud, self.timeout, self.startup)


class LineSensorConfig(_Connection, SensorConfig):
    """A board or program that answers ARM and READ. `signals` picks the readings to take from it."""

    driver: str = "line"
    signals: Annotated[tuple[Annotated[str, AfterValidator(codec.check_signal)], ...], Field(min_length=1)] | None = (
        None
    )

    def signal_names(self) -> tuple[str, ...] | None:
        return self.signals

    def build(self, host: Host) -> Sensor:
        return LineSensor(self.board(host, "line sensor"), self.signals)


class LineRouterConfig(_Connection, RouterConfig):
    """A relay board that answers SELECT."""

    driver: str = "line"

    def check_electrode(self, name: str) -> None:
        codec.check_electrode(name)

    def build(self, host: Host) -> Router:
        return LineRouter(self.board(host, "line router"))
