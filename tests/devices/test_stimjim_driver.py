import math
from dataclasses import replace
from datetime import date

import pytest
from pydantic import ValidationError

from safeopt_devices import Delivery, DeviceError, Interrupted, LinkError, ProtocolError, Train, TrainError
from safeopt_devices.conformance import Rig, StimulatorConformance
from safeopt_devices.host import Host
from safeopt_devices.stimjim.config import StimJimConfig
from safeopt_simulators.firmware.stimjim import StimJimEmulator
from tests.devices.scripted import rewrite_commands, rewrite_replies

TRAIN = Train(0, 500, 200, 50, 25_000, 4)
LONG = replace(TRAIN, pulses=400)
STOP = b"T-1\nU-1\nM0,3\nM1,3\n"


def live(slot):
    return b"S%d,1,1,2000,900000000;-900,900,200;900,-900,200;\n" % slot


class TestConformance(StimulatorConformance):
    def make_config(self):
        return StimJimConfig()

    def make_emulator(self, config):
        return StimJimEmulator(config)

    def make_dirty(self, emulator):
        emulator.receive(live(0) + live(3) + b"R0,0\nR1,3\nT0\nU3\nM1,0\nT")


def new(**options):
    return Rig(StimJimConfig(), StimJimEmulator(**options))


@pytest.fixture
def rig():
    rig = new()
    rig.driver.open()
    yield rig
    assert not rig.emulator.hazards


def test_a_trial_is_these_bytes_and_takes_only_the_train(rig):
    rig.wire.written.clear()
    start = rig.clock.now()
    assert rig.deliver(TRAIN) == Delivery(4, 499)
    assert rig.driver.stop()
    assert rig.wire.written == [b"S77,1,3,25000,87500;-500,0,200;0,0,50;500,0,200;\n", b"S77\n", b"T77\n", STOP]
    assert rig.clock.now() - start == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize("leftover", [b"T", b"T-", b"U", b"T0", b"T7", b"T77", b"R0,", b"M0,", b"S77,1,3,9,99;-5,0,2"])
def test_a_half_written_command_from_an_earlier_program_fires_nothing(leftover):
    rig = new()
    rig.emulator.receive(b"T99\n" + live(0) + live(7) + live(77) + leftover)
    rig.driver.open()
    rig.assert_off()
    assert not rig.pulses()
    assert not rig.emulator.hazards


@pytest.mark.parametrize("kept", [b"T", b"T7", b"T77"])
def test_the_stop_does_not_complete_a_half_written_fire(rig, kept):
    rewrite_commands(rig.emulator, lambda data: kept if data == b"T77\n" else data)
    with pytest.raises(LinkError):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    rig.assert_off()
    assert not rig.pulses()


@pytest.mark.parametrize("lost", range(len(STOP)))
def test_a_stop_that_loses_a_byte_fires_nothing_and_is_sent_again(lost):
    rig = new()
    rig.emulator.receive(live(0) + live(1))
    rig.driver.open()
    rig.driver.program(TRAIN)
    rewrite_commands(rig.emulator, lambda data: data[:lost] + data[lost + 1 :] if data == STOP else data)
    assert rig.driver.stop()
    rig.assert_off()
    assert not rig.pulses()


def test_the_stop_is_written_at_once(rig):
    rig.on_first_pulse(rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.deliver(LONG)
    noticed = rig.clock.now()
    assert rig.driver.stop()
    assert (rig.wire.written[-1], rig.clock.now()) == (STOP, noticed)


def test_an_interrupted_open_stops_without_the_null_pointer():
    rig = new()
    rig.wire.deaf = True
    rig.host.abort.set()
    with pytest.raises(Interrupted):
        rig.driver.open()
    rig.wire.deaf = False
    assert rig.driver.stop()
    assert not rig.emulator.hazards


def test_slot_0_is_not_run_unless_it_reads_back_empty():
    rig = new()
    rig.emulator.receive(live(0))
    rewrite_commands(rig.emulator, lambda data: b"S0\n" if data.startswith(b"S0,") else data)
    with pytest.raises(ProtocolError, match="read back"):
        rig.driver.open()
    rig.driver.stop()
    assert not rig.pulses()


@pytest.mark.parametrize(
    ("old", "changed"),
    [
        (b";\n", b";9,0,200;\n"),
        (b"500,0,200;\n", b"500,0\n"),
        (b"-500", b"-900"),
        (b"87500", b"875000"),
        (b",1,", b",0,"),
    ],
)
def test_d1_any_difference_in_the_waveform_is_a_fault_before_the_fire(rig, old, changed):
    rewrite_commands(rig.emulator, lambda data: data.replace(old, changed))
    with pytest.raises(ProtocolError, match="read back"):
        rig.deliver(TRAIN)
    assert not rig.pulses()


def test_a_slot_changed_during_the_rest_is_not_fired(rig):
    rig.driver.program(TRAIN)
    rig.emulator.receive(live(77))
    rig.emulator.transmit()
    with pytest.raises(ProtocolError, match="read back"):
        rig.driver.fire(rig.host.abort)
    assert not rig.pulses()


def test_a_lost_start_line_is_a_fault_long_before_the_train_ends(rig):
    rewrite_replies(rig.emulator, lambda data: b"" if b"Started" in data else data)
    with pytest.raises(LinkError, match="started"):
        rig.deliver(LONG)
    assert rig.driver.stop()
    assert len(rig.pulses()) < 50


def test_a_doubled_fire_is_a_fault_at_once(rig):
    rewrite_commands(rig.emulator, lambda data: data * 2 if data == b"T77\n" else data)
    with pytest.raises(ProtocolError, match="not requested"):
        rig.deliver(LONG)
    assert len(rig.pulses()) == 2


@pytest.mark.parametrize(("load_ohm", "current_ua"), [(50_000, 273), (math.inf, 0)])
def test_d7_a_poor_contact_shows_in_the_delivery(rig, load_ohm, current_ua):
    rig.emulator.load_ohm = load_ohm
    assert rig.deliver(TRAIN) == Delivery(4, current_ua)


@pytest.mark.parametrize("offset", [-100, 99])
def test_the_largest_amplitude_does_not_wrap_on_any_unit(offset):
    rig = new(offset=offset)
    rig.driver.open()
    rig.assert_delivers(replace(TRAIN, amplitude_ua=3300))


def test_s4_a_unit_that_is_still_starting_opens():
    rig = new()
    rig.wire.deaf = True

    def start():
        if rig.wire.deaf and rig.clock.now() > 2:
            rig.wire.deaf = False
            rig.emulator.reboot()

    rig.clock.watch = start
    rig.driver.open()
    rig.assert_delivers(TRAIN)


def test_s4_a_restart_during_a_rest_is_a_fault(rig):
    rig.emulator.reboot()
    with pytest.raises(ProtocolError, match="restarted"):
        rig.host.wait(1)
    with pytest.raises(DeviceError):
        rig.deliver(TRAIN)


def test_s4_a_restart_during_a_train_is_a_fault(rig):
    rig.on_first_pulse(rig.emulator.reboot)
    with pytest.raises(ProtocolError, match="restarted"):
        rig.deliver(LONG)


def test_s7_an_unrequested_train_is_a_fault_and_is_stopped(rig):
    rig.emulator.receive(live(5) + b"R1,5\n")
    rig.emulator.transmit()
    rig.emulator.trigger(1)
    with pytest.raises(ProtocolError, match="not requested"):
        rig.driver.keepalive()
    assert rig.driver.stop()
    rig.assert_off()


def test_replies_may_come_a_byte_at_a_time_and_end_in_lf_alone():
    rig = new()
    pending, transmit = bytearray(), rig.emulator.transmit

    def trickle():
        pending.extend(transmit().replace(b"\r", b""))
        return bytes([pending.pop(0)]) if pending else b""

    rig.emulator.transmit = trickle
    rig.driver.open()
    assert rig.deliver(TRAIN) == Delivery(4, 499)
    assert rig.driver.stop()


def test_firmware_without_marker_outputs_works():
    rig = new(built=date(2021, 1, 1))
    rig.emulator.receive(b"R0,0\n")
    rig.driver.open()
    rig.assert_off()
    rig.assert_delivers(TRAIN)


def test_firmware_without_a_stop_command_is_refused():
    rig = new(built=date(2020, 10, 1))
    with pytest.raises(ProtocolError, match="update it"):
        rig.driver.open()
    assert not rig.driver.stop()
    assert not rig.pulses()


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"amplitude_ua": 3301}, "3300 uA"),
        ({"width_us": 19}, "20 us"),
        ({"gap_us": 19}, "0 us or 20 us"),
        ({"width_us": 50_001, "asymmetry": 2, "period_us": 10**6}, "100000 us at most"),
        ({"period_us": 499}, "at least 500 us"),
        ({"period_us": 72_000_000}, "71000000 us"),
        ({"pulses": 85_900}, "at most 85899 pulses"),
        ({"channel": 2}, "Use 1"),
    ],
)
def test_what_the_firmware_would_get_wrong_is_refused_with_what_works(change, remedy):
    with pytest.raises(TrainError, match=remedy):
        new().driver.check(replace(TRAIN, **change))


def test_the_baud_rate_that_starts_the_bootloader_is_refused():
    with pytest.raises(ValidationError, match="bootloader"):
        StimJimConfig(baud=134)


def test_no_port_says_what_to_do():
    with pytest.raises(LinkError, match="Add `port:`"):
        StimJimConfig().build(Host()).open()
