"""The `rehastim2` section of a study, and the trains that the device can produce."""

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator

GAP_US = 100

CAPABILITIES = Capabilities(
    channels=Steps(1, 8),
    amplitude_ua=Steps(0, 126_000, 2000),
    width_us=Steps(20, 500, 10),  # the maker's documents give steps of 1 us and of 10 us: these suit both
    gap_us=Steps(GAP_US, GAP_US),
    period_us=Steps(20_000, 10_000_000, 500),  # each pulse waits for the reply to the last, which can take 20 ms
    pulses=Steps(1, 10_000),
    measures_current=False,
    default_gap_us=GAP_US,
    polarities=("cathodic",),  # the device has one order of phases, and no command to change it
)


class RehaStim2Config(StimulatorConfig):
    """Channels are 1 to 8, as on the device's case."""

    driver: str = "rehastim2"

    def capabilities(self) -> Capabilities:
        return CAPABILITIES

    def build(self, host: Host) -> Stimulator:
        from safeopt_devices.rehastim2.driver import RehaStim2

        return RehaStim2(self, host)
