"""The `ams4100` section of a study."""

from typing import Annotated

from pydantic import Field, StringConstraints

from safeopt_devices.ams4100.codec import LONGEST_US, MOST_PULSES
from safeopt_devices.ams4100.driver import Ams4100
from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator
from safeopt_devices.units import Microamps, Whole


class Ams4100Config(StimulatorConfig):
    """An A-M Systems Model 4100 in current mode. `port` is a serial port, or socket://ADDRESS:23 for Ethernet.

    `maximum` is the most that the unit can deliver: it accepts far larger numbers. `firmware` admits a revision that
    the driver does not know.
    """

    driver: str = "ams4100"
    maximum: Microamps = Field(ge=1, le=200_000_000)
    pin: Whole = Field(default=1001, ge=1, le=99_999)
    firmware: Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True)] | None = None

    def capabilities(self) -> Capabilities:
        return Capabilities(
            channels=Steps(1, 1),
            amplitude_ua=Steps(0, int(self.maximum)),
            width_us=Steps(1, LONGEST_US),
            gap_us=Steps(0, LONGEST_US),
            period_us=Steps(2, LONGEST_US),
            pulses=Steps(1, MOST_PULSES),
            measures_current=False,
            monophasic=True,
            asymmetry=Steps(2, LONGEST_US),
            burst=Steps(2, MOST_PULSES),
            carrier_us=Steps(2, LONGEST_US),
            phase_step_ua=1,
        )

    def build(self, host: Host) -> Stimulator:
        return Ams4100(host, self.port, self.capabilities(), self.pin, self.firmware)
