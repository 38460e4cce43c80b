"""The driver against the emulator, judged by what leaves the outputs."""

import math
import random
import threading
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import pytest

from safeopt_devices import DeviceError, Interrupted, LinkError, ProtocolError, TrainError
from safeopt_devices.port import PortSettings
from safeopt_simulators.firmware.rehastim2_frames import FrameReader, frame
from tests.devices.binary_rig import DAMAGES, damage, once
from tests.devices.rehastim2.rig import TRAIN, WHOLE, opened, start_a_list, unopened

WATCHDOG, GET_MODE, STOP, SINGLE = 4, 10, 34, 36


def commands(rig):
    return [packet.command for _, data in rig.sent for packet in FrameReader().feed(data)]


def holds(command):
    return lambda data: any(packet.command == command for packet in FrameReader().feed(data))


def output(rig):
    rig.rest(2)
    return [(pulse.channel, pulse.phases) for pulse in rig.emulator.pulses]


def intervals(rig):
    return [after.start_us - before.start_us for before, after in pairwise(rig.emulator.pulses)]


def test_open_follows_the_documented_order_at_the_documented_settings():
    rig = opened()
    assert rig.settings == PortSettings("COM7", 460800, "E")
    assert commands(rig) == [2, STOP, GET_MODE]


def test_open_stays_silent_until_an_earlier_programs_list_has_timed_out():
    rig = unopened()
    start_a_list(rig.emulator)
    rig.driver.open()
    assert rig.sent[0][0] > 1.2
    assert not rig.emulator.output_on


@pytest.mark.parametrize("number", [0x0A, 0x0F, 0x55, 0x81, 0xF0])
def test_an_init_with_an_awkward_number_is_acknowledged(number):
    rig = unopened()
    rig.rest((number - 1) * 0.5 + 0.1)
    rig.driver.open()
    assert FrameReader().feed(rig.sent[0][1])[0].number == number


def test_a_silent_device_is_sent_nothing():
    rig = unopened()
    rig.incoming = lambda data: b""
    with pytest.raises(LinkError, match="Select ScienceMode2"):
        rig.driver.open()
    assert (rig.sent, rig.clock.now()) == ([], pytest.approx(2.5, abs=0.01))


def test_another_protocol_version_is_refused():
    rig = unopened()
    rig.emulator.version = 2
    with pytest.raises(ProtocolError, match="version 2"):
        rig.driver.open()
    assert FrameReader().feed(b"".join(rig.written))[0].data == b"\xfb"


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"amplitude_ua": 21_000}, "20000 uA or 22000 uA"),
        ({"amplitude_ua": 128_000}, "Use 126000 uA"),
        ({"width_us": 10}, "Use 20 us"),
        ({"width_us": 255}, "250 us or 260 us"),
        ({"width_us": 510}, "Use 500 us"),
        ({"gap_us": 0}, "Use 100 us"),
        ({"period_us": 19_500}, "Use 20000 us"),
        ({"channel": 0}, "Use 1"),
        ({"channel": 9}, "Use 8"),
        ({"polarity": "anodic"}, "Use cathodic"),
    ],
)
def test_what_it_cannot_do_is_refused_with_nothing_written(change, remedy):
    rig = opened()
    rig.sent.clear()
    with pytest.raises(TrainError, match=remedy):
        rig.driver.program(replace(TRAIN, **change))
    assert not rig.sent


@pytest.mark.parametrize(("period_us", "pulses", "reply_us"), [(20_000, 600, 19_000), (3_000_000, 3, 100_000)])
def test_every_pulse_leaves_on_time_as_packet_numbers_wrap_and_the_watchdog_is_fed(period_us, pulses, reply_us):
    rig = unopened()
    rig.emulator.reply_us, rig.emulator.latency_us = reply_us, 24_000
    rig.driver.open()
    rig.deliver(replace(TRAIN, period_us=period_us, pulses=pulses))
    assert not rig.emulator.output_on
    assert all(period_us <= interval <= period_us + 5 for interval in intervals(rig))
    assert output(rig) == [(3, WHOLE)] * pulses
    assert set(commands(rig)) <= {2, WATCHDOG, GET_MODE, STOP, SINGLE}


def test_reply_times_that_scatter_as_documented_do_not_spoil_a_train():
    rig, rng = opened(), random.Random(0)
    rig.outgoing = lambda data: setattr(rig.emulator, "reply_us", rng.randrange(2000, 20_000)) or data
    rig.deliver(replace(TRAIN, pulses=300))
    assert 25_000 <= sum(intervals(rig)) / 299 < 26_000


def test_a_short_stall_of_the_computer_is_not_made_up_by_bunching():
    rig = opened()
    rig.after(0.054, lambda: rig.clock.sleep(0.015))
    rig.deliver(TRAIN)
    assert intervals(rig) == pytest.approx([25_000, 39_000, 25_000], abs=5)


@pytest.mark.parametrize(("delay_s", "pulses"), [(0.015, 4), (0.1, 2)])
def test_a_command_that_is_held_up_on_its_way_is_not_followed_too_soon(delay_s, pulses):
    rig = opened()
    held = once(holds(SINGLE), lambda data: rig.after(delay_s, lambda: rig.emulator.receive(data)) or b"")
    rig.after(0.02, lambda: setattr(rig, "outgoing", held))
    with suppress(DeviceError):
        rig.deliver(TRAIN)
    assert len(output(rig)) == pulses
    assert min(intervals(rig)) >= 24_999


def test_a_long_stall_ends_the_train_with_no_late_pulse():
    rig = opened()
    rig.after(0.04, lambda: rig.clock.sleep(0.05))
    with pytest.raises(DeviceError, match="35 ms behind, and was ended after 2 of 4 pulses"):
        rig.deliver(TRAIN)
    assert len(output(rig)) == 2


def test_replies_too_slow_for_the_frequency_are_reported():
    rig = unopened()
    rig.emulator.reply_us = 35_000
    rig.driver.open()
    with pytest.raises(DeviceError, match="lower the frequency"):
        rig.deliver(TRAIN)


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
def test_a_pulse_is_never_resent(direction):
    rig = opened()
    setattr(rig, direction, once(holds(SINGLE + (direction == "incoming")), lambda data: b""))
    with pytest.raises(LinkError, match="No reply to SINGLE_PULSE"):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    assert commands(rig).count(SINGLE) == 1


def test_keepalive_feeds_the_watchdog_through_a_long_rest_and_no_thread_does():
    threads = threading.active_count()
    rig = opened()
    rig.host.keepalive = rig.driver.keepalive
    rig.host.wait(30)
    rig.deliver(TRAIN)
    assert 30 / 0.4 < commands(rig).count(WATCHDOG) <= 30 / 0.3
    assert threading.active_count() == threads
    rig.rest(1.3)
    with pytest.raises(ProtocolError, match="heard nothing"):
        rig.driver.keepalive()


@pytest.mark.parametrize(("error", "cause"), [(-1, "emergency"), (-2, "electrode"), (-3, "module"), (-9, "error -9")])
@pytest.mark.parametrize("after_s", [0.001, 0.007, 0.02, 0.09, 0.104], ids=lambda s: f"at {s} s")
def test_an_error_ends_the_train_whenever_it_comes(error, cause, after_s):
    rig = opened()
    rig.after(after_s, lambda: rig.emulator.trip(error))
    due = rig.clock.now() + after_s
    with pytest.raises(ProtocolError, match=cause):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    rig.rest(1)
    assert all(pulse.start_us / 1e6 <= due for pulse in rig.emulator.pulses)


def test_d7_a_detached_lead_is_noticed_even_in_the_last_pulse():
    rig = opened()
    rig.emulator.load_ohm, rig.emulator.latency_us = math.inf, 24_000
    with pytest.raises(ProtocolError, match="electrode"):
        rig.deliver(replace(TRAIN, pulses=1))


def test_s4_a_restart_in_the_rest_is_a_fault_and_is_never_acknowledged():
    rig = opened()
    rig.driver.program(TRAIN)
    rig.emulator.reboot()
    with pytest.raises(ProtocolError, match="restarted"):
        rig.driver.fire(rig.host.abort)
    assert rig.driver.stop()
    assert (commands(rig).count(2), commands(rig).count(SINGLE)) == (1, 0)


def test_a_list_set_up_by_another_program_is_a_fault():
    rig = opened()
    rig.emulator.mode = 1
    with pytest.raises(ProtocolError, match="channel list"):
        rig.driver.program(TRAIN)


def test_s3_a_reply_with_another_number_acknowledges_nothing():
    rig = opened()
    rig.incoming = once(holds(SINGLE + 1), lambda data: frame(200, SINGLE + 1, b"\0"))
    with pytest.raises(ProtocolError, match="not asked for"):
        rig.deliver(TRAIN)


def test_a_trainers_packets_are_skipped():
    rig = unopened()
    rig.incoming = lambda data: frame(0xF0, 60, bytes(range(16))) + data + frame(0x0F, 60, b"\x81")
    rig.driver.open()
    rig.deliver(TRAIN)
    assert rig.driver.stop()
    assert output(rig) == [(3, WHOLE)] * 4


def test_a_stop_is_not_confirmed_before_a_held_up_pulse_has_left():
    rig, held = opened(), []
    rig.outgoing = once(holds(SINGLE), lambda data: held.append(data) or b"")
    with pytest.raises(LinkError):
        rig.deliver(TRAIN)
    rig.outgoing = once(bool, lambda data: held[0] + data)
    assert rig.driver.stop()
    assert (len(rig.emulator.pulses), rig.emulator.output_on) == (1, False)


def spoil(data):
    return data[:2] + bytes([data[2] ^ 1]) + data[3:]


@pytest.mark.parametrize(("tamper", "confirmed", "stops"), [(once(bool, spoil), True, 2), (spoil, False, 3)])
def test_a_stop_answered_with_minus_one_is_repeated(tamper, confirmed, stops):
    rig = opened()
    rig.sent.clear()
    rig.outgoing = tamper
    assert (rig.driver.stop(), commands(rig).count(STOP)) == (confirmed, stops)


@pytest.mark.parametrize("after_s", [0.001, 0.007, 0.02, 0.031, 0.5])
def test_an_abort_is_heeded_within_10_ms_and_the_stop_is_written_at_once(after_s):
    rig = opened()
    rig.after(after_s, rig.host.abort.set)
    due = rig.clock.now() + after_s
    with pytest.raises(Interrupted):
        rig.deliver(replace(TRAIN, pulses=100))
    rig.sent.clear()
    assert rig.driver.stop()
    assert (commands(rig)[0], rig.sent[0][0]) == (STOP, pytest.approx(due, abs=0.01))
    assert not rig.emulator.output_on


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
@pytest.mark.parametrize("change", DAMAGES.values(), ids=DAMAGES)
def test_no_one_damaged_byte_gives_a_wrong_pulse_or_hides_a_missing_one(change, direction):
    faults = 0
    for position in range(120):
        rig = unopened()
        setattr(rig, direction, damage(position, change))
        try:
            rig.driver.open()
            rig.deliver(TRAIN)
            least = 4
        except DeviceError:
            least, faults = 0, faults + 1
        assert rig.driver.stop(), position
        assert not rig.emulator.output_on, position
        assert output(rig) in [[(3, WHOLE)] * count for count in range(least, 5)], position
    assert faults > 40
