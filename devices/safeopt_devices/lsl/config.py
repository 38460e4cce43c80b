"""The `lsl` sensor's section of a study."""

from safeopt_devices.host import Host
from safeopt_devices.lsl.sensor import LslSensor
from safeopt_devices.lsl.settings import LslSettings
from safeopt_devices.protocols import Sensor


class LslConfig(LslSettings):
    """`stream` names the stream; without it, there must be just one of type EMG."""

    def build(self, host: Host) -> Sensor:
        return LslSensor(self, host)
