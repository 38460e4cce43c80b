"""The firmware's traps that no transcript records."""

from datetime import date

import pytest

from safeopt_simulators.firmware.stimjim import StimJimEmulator

LIVE = b"S0,1,3,25000,100000;-500,0,200;500,0,200;\n"


def after(commands, wait_us=0, **options):
    emulator = StimJimEmulator(**options)
    emulator.receive(commands)
    emulator.advance(wait_us)
    return emulator


@pytest.mark.parametrize("command", [b"T\n", b"T-\n", b"TS99\n"])
def test_t_without_a_number_fires_slot_0(command):
    assert len(after(LIVE + command, 10**6).pulses) == 4


@pytest.mark.parametrize(("asked", "offset", "given"), [(3332, 0, 3332), (3333, 0, -3332), (3330, 99, -3335)])
def test_the_amplitude_wraps_at_an_edge_that_the_offset_moves(asked, offset, given):
    (pulse,) = after(b"S0,1,3,1000,500;%d,0,100;\nT0\n" % asked, offset=offset).pulses
    assert pulse.phases[0][0] == pytest.approx(given, abs=0.6)


def test_a_decimal_drops_its_stage_and_all_later_ones():
    (pulse,) = after(b"S0,1,3,1000,500; -750, 0, 100;750.0,0,100;1,0,100;\nT0\n").pulses
    assert len(pulse.phases) == 1


def test_a_negative_stage_length_is_long_dc():
    assert after(b"S0,1,3,1000,500;100,0,-1;\nT0\n").pulses[0].phases[0][1] == 2**32 - 1


@pytest.mark.parametrize("command", [b"R\n", b"M\n", b"M1,1\n"])
def test_bare_commands_arm_or_connect_with_no_time_limit(command):
    assert after(command, 10**9).output_on


def test_a_steady_level_flows_once_connected():
    emulator = after(b"V0,1000\nM0,0\nE0,0\nA0,40000\n")
    assert emulator.dac_codes[0] == [2186]
    assert emulator.transmit().endswith(b"Read value: 410 (1000mV)\r\n40000 is out of range.\r\n")


def test_grounding_does_not_stop_a_train():
    assert len(after(LIVE + b"T0\nM0,3\n", 10**6).pulses) == 4


def test_a_second_start_restarts_and_the_summary_counts_only_the_new_train():
    emulator = after(LIVE + b"T0\n", 30_000)
    emulator.receive(b"T0\n")
    emulator.advance(10**6)
    assert [pulse.burst for pulse in emulator.pulses] == [1, 1, 2, 2, 2, 2]
    assert b"Delivered 4 pulses" in emulator.transmit()


def test_pulses_longer_than_the_period_starve_the_stop():
    emulator = after(b"S0,1,3,100,4000;-500,0,200;500,0,200;\nT0\nT-1\n", 3999)
    assert b"Forcing" not in emulator.transmit()
    emulator.advance(4000)
    assert len(emulator.pulses) == 10
    assert b"Forcing" in emulator.transmit()


@pytest.mark.parametrize(
    "command",
    [b"T-1", b"U-5", b"C", b"D", b"A0,5", b"S0,1,3,9,0;\nT0", b"S0,1,3,9,9;" + b"1,1,1;" * 11, b"S" + b" " * 1000],
    ids=range(8),
)
def test_crashes_and_harmful_commands_are_noted(command):
    assert len(after(command + b"\n").hazards) == 1


def test_older_firmware_arms_where_newer_disarms():
    assert after(b"R0,0,1\n", built=date(2023, 1, 1)).output_on
    assert not after(b"R0,0,1\n").output_on


def test_the_oldest_firmware_has_live_slots_and_no_stop():
    emulator = after(b"T5\nT-1\n", 10**6, built=date(2020, 1, 1))
    assert emulator.output_on
    assert emulator.transmit() == b"\nStarted T train with parameters of PulseTrain 5\n"
