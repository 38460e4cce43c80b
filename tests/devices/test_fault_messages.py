"""A device that reports a fault, or has firmware that we do not support, is not mistaken for a bad link."""

import re
from contextlib import contextmanager
from datetime import date

import pytest

from safeopt_devices import DeviceError
from safeopt_devices.conformance import Rig
from safeopt_devices.text.config import TextConfig
from safeopt_simulators.firmware.rehastim2_frames import frame
from safeopt_simulators.firmware.text import TextEmulator
from tests.devices import test_line as line
from tests.devices import test_stimjim_driver as stimjim
from tests.devices import test_text as text
from tests.devices.pulsepal import rig as pulsepal
from tests.devices.rehastim2 import rig as rehastim2
from tests.devices.scripted import Scripted, rewrite_replies


@contextmanager
def names(cause):
    """A DeviceError must match `cause`, and blame neither the cable nor the port."""
    with pytest.raises(DeviceError, match=cause) as fault:
        yield
    assert not re.search(r"\b(cable|port|baud)\b", str(fault.value))


@pytest.mark.parametrize(("build", "cause"), [(19, "Pulse Pal 1"), (23, "build 23 .* newer .* build 22")])
def test_u5_pulse_pal_firmware_that_is_not_supported(build, cause):
    rig = pulsepal.unopened()
    rig.emulator.build = build
    with names(cause):
        rig.driver.open()
    rig.driver.stop()
    assert b"".join(rig.written).hex() == "d548d550d550"


def test_u5_a_pulse_pal_that_falls_silent():
    rig = pulsepal.opened()
    rig.incoming = lambda data: b""
    with names("joystick.*COMM. FAILURE"):
        rig.deliver(pulsepal.TRAIN)


def test_u5_a_pulse_pal_says_which_output_changed():
    rig = pulsepal.opened()
    rig.incoming = lambda data: data[:50] + b"\x7f" + data[51:]
    with names(r"differ in output 2\.$"):
        rig.deliver(pulsepal.TRAIN)


@pytest.mark.parametrize(("error", "cause"), [(-1, "emergency switch"), (-2, "electrode"), (-3, "module"), (-9, "-9")])
def test_u5_a_rehastim2_error_names_the_channel_and_the_pulse(error, cause):
    rig = rehastim2.opened()
    rig.driver.program(rehastim2.TRAIN)
    rig.after(0.04, lambda: rig.emulator.trip(error))
    with names(f"{cause}.* 2 of 4, at 20 mA on channel 3"):
        rig.driver.fire(rig.host.abort)


@pytest.mark.parametrize(("result", "cause"), [(-2, "out of range"), (-3, "another mode"), (-8, "busy")])
def test_u5_a_rehastim2_refusal(result, cause):
    rig = rehastim2.opened()
    rig.driver.program(rehastim2.TRAIN)
    rig.incoming = lambda data: frame(rig.written[-1][5], 37, result.to_bytes(signed=True))
    with names(f"refused SINGLE_PULSE.*{cause}.*channel 3"):
        rig.driver.fire(rig.host.abort)


@pytest.mark.parametrize("built", [date(2020, 9, 1), date(2020, 10, 8)])
def test_u5_stimjim_firmware_that_is_too_old(built):
    with names("Firmware .* update it"):
        stimjim.new(built=built).driver.open()


def test_u5_a_stimjim_that_complains_is_quoted():
    rig = stimjim.new()
    rig.driver.open()
    rewrite_replies(rig.emulator, lambda data: b"Invalid PulseTrain index.\r\n")
    with names("Invalid PulseTrain index.*firmware"):
        rig.driver.program(stimjim.TRAIN)


def text_rig(old, new):
    config = TextConfig(**text.ARDUINO | {"port": "x"})
    rig = Rig(config, TextEmulator(config))
    rewrite_replies(rig.emulator, lambda data: data.replace(old, new))
    return rig


def test_u5_a_text_stimulator_with_other_firmware():
    with names("PULSER 3.*firmware"):
        text_rig(b"STIM v", b"PULSER 3 ").driver.open()


def test_u5_a_text_stimulators_own_fault_is_quoted_with_the_channel():
    rig = text_rig(b"DONE", b"ERR 12 compliance")
    rig.driver.open()
    with names("ERR 12 compliance.*1230 uA on channel 2.*manual"):
        rig.deliver(text.TRAIN)


def test_u5_a_text_stimulator_that_hangs_in_a_train():
    rig = text_rig(b"", b"")
    rig.driver.open()
    rewrite_replies(rig.emulator, lambda data: b"" if b"DONE" in data else data)
    with names("No reply 'DONE.*answered before"):
        rig.deliver(text.TRAIN)


def test_u5_a_text_stimulators_fault_between_trains():
    rig = text_rig(b"", b"")
    rig.driver.open()
    rig.emulator.outbox += b"FAULT overheated\n"
    with names("FAULT overheated.*manual"):
        rig.driver.keepalive()


@pytest.mark.parametrize("reply", ["17 error: amplifier 2 is saturated", "ERROR amplifier 2 is saturated"])
def test_u5_a_line_sensors_own_fault_is_quoted_whole(reply):
    with names("amplifier 2 is saturated"):
        line.armed(f"{reply}\n".encode())[1].read(17)


def test_u5_a_line_routers_own_fault_names_the_electrode():
    router = line.opened(Scripted(lambda data: b"3 error: relay stuck\n"), line.LineRouterConfig)
    with names("relay stuck.*L4"):
        router.select(3, "L4")


def test_what_arrives_garbled_is_still_blamed_on_the_link():
    with pytest.raises(DeviceError, match="cable and the baud rate"):
        line.armed(b"\xf8\x80\x00x\n")[1].read(17)
