"""The `ds8r` section of a study."""

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.digitimer import Address
from safeopt_devices.ds8r.codec import CAPABILITIES
from safeopt_devices.ds8r.driver import Ds8r
from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator


class Ds8rConfig(StimulatorConfig):
    """A Digitimer DS8R, for single pulses. `port` is its serial number, or `auto` for the only one."""

    driver: str = "ds8r"
    port: Address = None
    port_advice = "the DS8R's serial number, or auto for the only one that is connected"

    def capabilities(self) -> Capabilities:
        return CAPABILITIES

    def build(self, host: Host) -> Stimulator:
        return Ds8r(host, self.port)
