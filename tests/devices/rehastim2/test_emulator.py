"""The documented traps that no transcript holds."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safeopt_simulators.firmware.rehastim2 import RehaStim2Emulator
from safeopt_simulators.firmware.rehastim2_frames import FrameReader, frame
from tests.devices.rehastim2.rig import CONFIG

LIST, START, STOP, SINGLE = 30, 32, 34, 36


def send(device, command, data="", wait_us=10_000):
    device.receive(frame(7, command, bytes.fromhex(data)))
    return heard(device, wait_us)


def heard(device, wait_us):
    device.advance(device.now_us + wait_us)
    return [(each.command, each.data.hex()) for each in FrameReader().feed(device.transmit())]


def connected():
    device = RehaStim2Emulator(CONFIG)
    assert heard(device, 0) == [(1, "01")]
    device.receive(bytes.fromhex("f0817f81560002000f"))
    return device


def running():
    device = connected()
    assert send(device, LIST, "0001000d003000") + send(device, START, "00012c14") == [(31, "00"), (33, "00")]
    return device


def test_init_is_repeated_and_commands_are_ignored_until_it_is_acknowledged():
    device = RehaStim2Emulator(CONFIG)
    assert send(device, SINGLE, "00012c14", 1_100_000) == [(1, "01")] * 3
    assert not device.pulses


def test_a_list_runs_on_until_the_watchdog_ends_it():
    device = running()
    assert heard(device, 1_500_000) == [(1, "01")]
    assert (len(device.pulses), device.mode, device.output_on) == (48, 0, False)
    assert {after.start_us - before.start_us for before, after in pairwise(device.pulses)} == {25_000}


@pytest.mark.parametrize(("packet", "fed"), [("f0811d815704040f", True), ("f0811c815704040f", False)])
def test_only_an_intact_packet_feeds_the_watchdog(packet, fed):
    device = running()
    heard(device, 1_000_000)
    device.receive(bytes.fromhex(packet))
    heard(device, 1_000_000)
    assert device.output_on == fed


def test_a_damaged_stop_leaves_the_list_running():
    device = running()
    device.receive(bytes.fromhex("f081af815701220f"))
    assert (heard(device, 10_000), device.output_on) == ([(35, "ff")], True)
    assert (send(device, STOP), device.output_on) == ([(35, "00")], False)


def test_a_new_start_byte_drops_what_came_before():
    device = connected()
    device.receive(bytes.fromhex("f081c2815301240001"))
    assert send(device, STOP, wait_us=100_000) == [(35, "00")]


def test_a_second_command_before_the_reply_is_busy():
    device = connected()
    send(device, SINGLE, "00012c14", 100)
    assert send(device, SINGLE, "00012c14", 50_000) == [(37, "00"), (37, "f8")]
    assert len(device.pulses) == 1


def test_a_pulse_is_accepted_before_it_is_given_and_may_then_fail():
    device = connected()
    device.load_ohm = float("inf")
    assert send(device, SINGLE, "00012c14") == [(37, "00")]
    assert (heard(device, 50_000), device.pulses) == ([(38, "fe")], [])


@pytest.mark.parametrize(
    ("data", "ohm", "phase"), [("07000515", 1000, (20_000, 20)), ("0701f47e", 2000, (77_000, 500))]
)
def test_widths_are_raised_currents_stepped_and_the_voltage_limited(data, ohm, phase):
    device = connected()
    device.load_ohm = ohm
    send(device, SINGLE, data, 50_000)
    assert [(pulse.channel, pulse.phases[1:]) for pulse in device.pulses] == [(8, ((0, 100), phase))]


def test_channels_follow_each_other_even_at_zero_current_and_doublets_are_spaced():
    device = connected()
    send(device, LIST, "00120001000000")
    send(device, START, "0000c800" + "0100c81e", 100_000)
    first = device.pulses[0].start_us
    assert [(pulse.channel, pulse.start_us - first) for pulse in device.pulses] == [(2, 0), (5, 1500), (5, 3500)]


@pytest.mark.parametrize(
    ("command", "data"), [(SINGLE, "08012c14"), (SINGLE, "0001f514"), (SINGLE, "00012c"), (LIST, "0001000d000d00")]
)
def test_values_out_of_range(command, data):
    assert send(connected(), command, data) == [(command + 1, "fe")]


@pytest.mark.parametrize(("command", "data"), [(SINGLE, "00012c14"), (LIST, "0001000d003000")])
def test_a_running_list_bars_other_stimulation(command, data):
    assert send(running(), command, data) == [(command + 1, "fd")]


@given(st.lists(st.tuples(st.sampled_from([2, 4, 10, LIST, START, STOP, SINGLE, 99]), st.binary(max_size=8))))
def test_any_input_can_be_stopped(commands):
    device = connected()
    for command, data in commands:
        send(device, command, data.hex())
    assert send(device, STOP, wait_us=30_000) == [(35, "00")]
    assert not device.output_on
