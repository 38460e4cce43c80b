"""The StimJim's section of a study."""

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.config import Baud, StimulatorConfig
from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator
from safeopt_devices.stimjim.codec import CAPABILITIES
from safeopt_devices.stimjim.driver import StimJim


class StimJimConfig(StimulatorConfig):
    """An Open Ephys StimJim in current mode."""

    driver: str = "stimjim"
    baud: Baud = 115200

    def capabilities(self) -> Capabilities:
        return CAPABILITIES

    def build(self, host: Host) -> Stimulator:
        return StimJim(host, self.port, self.baud)
