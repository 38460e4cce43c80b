"""What the RehaStim2's tests share."""

from safeopt_devices import Train
from safeopt_devices.rehastim2.config import RehaStim2Config
from safeopt_simulators.firmware.rehastim2 import RehaStim2Emulator
from safeopt_simulators.firmware.rehastim2_frames import frame
from tests.devices.binary_rig import BinaryRig

CONFIG = RehaStim2Config(driver="rehastim2", port="COM7")
TRAIN = Train(channel=3, amplitude_ua=20_000, width_us=240, gap_us=100, period_us=25_000, pulses=4)
WHOLE = ((-20_000, 240), (0, 100), (20_000, 240))


def unopened():
    return BinaryRig(CONFIG, RehaStim2Emulator(CONFIG))


def opened():
    rig = unopened()
    rig.driver.open()
    return rig


def start_a_list(emulator):
    """Connect at power-up as another program would, and leave channel 1 running at 40 Hz. Takes no time."""
    reply_us, emulator.reply_us = emulator.reply_us, 0
    emulator.advance(0)
    emulator.receive(frame(0, 2, b"\0") + frame(1, 30, bytes([0, 1, 0, 13, 0, 48, 0])) + frame(2, 32, b"\0\1\0\4"))
    emulator.reply_us = reply_us
    assert emulator.output_on
