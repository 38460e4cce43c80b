"""The `text` stimulator's section of a study."""

from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator
from safeopt_devices.text.description import Description
from safeopt_devices.text.driver import TextStimulator


class TextConfig(Description):
    """A stimulator that takes lines of text. `done` is the line that it sends unasked when a train has ended."""

    def build(self, host: Host) -> Stimulator:
        return TextStimulator(host, self)
