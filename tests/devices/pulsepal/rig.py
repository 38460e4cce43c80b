"""What the Pulse Pal's tests share."""

from safeopt_devices import Train
from safeopt_devices.pulsepal.config import PulsePalConfig
from safeopt_simulators.firmware.pulsepal import PulsePalEmulator
from tests.devices.binary_rig import BinaryRig

TRAIN = Train(channel=2, amplitude_ua=12_500, width_us=200, gap_us=100, period_us=25_000, pulses=3)
WHOLE = ((-12_500, 200), (0, 100), (12_500, 200))


def configure(gain="5 mA/V", maximum="50 mA", **keys):
    return PulsePalConfig(
        **{"driver": "pulsepal", "port": "COM7", "isolator": {"gain": gain, "maximum": maximum}} | keys
    )


def unopened(**keys):
    config = configure(**keys)
    return BinaryRig(config, PulsePalEmulator(config))


def opened(**keys):
    rig = unopened(**keys)
    rig.driver.open()
    return rig
