"""The `ds8r` section of a study."""

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.digitimer import AUTO, Address
from safeopt_devices.ds8r.codec import CAPABILITIES
from safeopt_devices.ds8r.driver import Ds8r
from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator


class Ds8rConfig(StimulatorConfig):
    """A Digitimer DS8R, for single pulses. `port` is its serial number, needed only if several are connected."""

    driver: str = "ds8r"
    port: Address = AUTO

    def capabilities(self) -> Capabilities:
        return CAPABILITIES

    def build(self, host: Host) -> Stimulator:
        return Ds8r(host, self.port)
