"""The `rehastim2` section of a study."""

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator
from safeopt_devices.rehastim2.codec import CAPABILITIES
from safeopt_devices.rehastim2.driver import RehaStim2


class RehaStim2Config(StimulatorConfig):
    """Channels are 1 to 8, as on the device's case."""

    driver: str = "rehastim2"

    def capabilities(self) -> Capabilities:
        return CAPABILITIES

    def build(self, host: Host) -> Stimulator:
        return RehaStim2(host, self.port)
