"""The firmware's traps that no transcript holds. Messages are typed from the protocol."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safeopt_simulators.firmware.pulsepal import PulsePalEmulator
from tests.devices.pulsepal.rig import configure

FIRE = "d54d01"


def send(device, message, wait_us=2000):
    device.receive(bytes.fromhex(message))
    device.advance(device.now_us + wait_us)
    return device.transmit().hex()


@pytest.fixture
def device():
    """Output 1 holds two biphasic pulses of 25 mA: 100 us phases and gap, and a period of 1300 us."""
    device = PulsePalEmulator(configure())
    assert send(device, "d54a010101" + "d54a0a0128000000") == "0101"
    return device


def test_pulses_are_recorded_in_microamps_with_their_train(device):
    send(device, FIRE, 5000)
    send(device, FIRE, 5000)
    assert {pulse.phases for pulse in device.pulses} == {((25_000, 100), (0, 100), (-25_000, 100))}
    assert [(pulse.channel, pulse.burst) for pulse in device.pulses] == [(1, 1), (1, 1), (1, 2), (1, 2)]
    assert device.pulses[1].start_us - device.pulses[0].start_us == 1300


def test_an_abort_in_a_phase_leaves_the_pulse_unbalanced(device):
    send(device, FIRE, 150)
    send(device, "d550")
    assert [pulse.phases for pulse in device.pulses] == [((25_000, 50),)]


def test_a_fire_during_a_train_gives_one_more_train(device):
    send(device, FIRE, 500)
    send(device, FIRE * 3, 50_000)
    assert [pulse.burst for pulse in device.pulses] == [1, 1, 2, 2]


def test_no_gap_and_no_interval_are_valid(device):
    send(device, "d54a050100000000" + "d54a070100000000" + FIRE, 5000)
    assert [pulse.phases for pulse in device.pulses] == [((25_000, 100), (-25_000, 100))] * 10


def test_a_second_phase_of_no_length_is_direct_current(device):
    send(device, "d54a060100000000" + FIRE, 5000)
    assert [pulse.phases for pulse in device.pulses] == [((25_000, 100), (0, 100), (-25_000, 1800))]


def test_new_levels_apply_from_the_next_phase_and_a_new_duration_does_not(device):
    send(device, FIRE, 500)
    send(device, "d54a020100a0" + "d54a0a01ff000000", 50_000)
    assert [pulse.phases[0][0] for pulse in device.pulses] == [25_000, 12_500]


def test_bursts_leave_pulses_out(device):
    send(device, "d54a0a01c8000000" + "d54a08011e000000" + "d54a090146000000" + FIRE, 50_000)
    assert [pulse.start_us - device.pulses[0].start_us for pulse in device.pulses] == [0, 1300, 5000, 6300]


def test_a_resting_level_is_driven_only_by_an_abort_or_an_edge_and_is_then_direct_current(device):
    send(device, "d54a11010090")
    assert device.outputs[0].level == 32768
    send(device, "d550", 10_000)
    send(device, "d54a11010080" + "d550")
    assert [pulse.phases for pulse in device.pulses] == [((6250, 10_050),)]


def test_the_converter_has_twelve_bits_and_the_isolator_a_maximum():
    device = PulsePalEmulator(configure(maximum="10 mA"))
    for level in ("0f80", "1080", "ffff", "0080"):
        send(device, "d54f01" + level)
    assert [pulse.phases[0][0] for pulse in device.pulses] == [5000 * 20 / 4096, 10_000]


def test_a_detached_lead_carries_nothing(device):
    device.load_ohm = math.inf
    send(device, FIRE, 5000)
    assert {current for pulse in device.pulses for current, _ in pulse.phases} == {0}


def test_a_message_cut_short_freezes_the_output_is_acknowledged_and_needs_the_joystick(device):
    send(device, "d54a0c0100" + FIRE, 200)
    assert send(device, "d54a0201", 499_000) == ""
    assert send(device, "", 2000) == "01"
    assert (device.failed, device.live[2, 1], device.outputs[0].level) == (True, 0, 49152)
    assert send(device, "d550d548", 1_000_000) == ""
    device.click_joystick()
    assert device.pulses[0].phases[0][1] > 1_500_000
    assert (send(device, "d548"), device.live[12, 1]) == ("4b15000000", 1)


def test_a_message_that_arrives_in_pieces_stretches_the_phase(device):
    send(device, FIRE, 150)
    send(device, "d5", 3000)
    send(device, "48", 5000)
    assert device.pulses[0].phases[0][1] == pytest.approx(3100, abs=50)


def test_a_card_command_cut_short_waits_for_ever(device):
    send(device, "d55a0106", 60_000_000)
    assert (device.failed, device.next_event_us()) == (False, None)


def test_loading_a_missing_file_silently_applies_the_factory_values(device):
    send(device, "d54a0c0100")
    assert send(device, "d55a020178") == ""
    assert (device.live[12, 1], device.live[1, 1]) == (1, 0)


def test_the_loop_flag_survives_a_disconnect(device):
    send(device, "d5520101")
    send(device, "d551" + FIRE, 100_000)
    assert device.outputs[0].running


@pytest.mark.parametrize("message", ["d54a010001", "d54a010501", "d5520500"])
def test_channels_are_not_checked(device, message):
    assert (send(device, message), device.memory_overwritten) == ("01", True)


@pytest.mark.parametrize(("mode", "pulses"), [("00", 2), ("01", 1)])
def test_an_edge_during_a_train_is_ignored_or_toggles(device, mode, pulses):
    send(device, "d54a8001" + mode + FIRE, 800)
    device.trigger(1)
    send(device, "", 50_000)
    assert sum(pulse.channel == 1 for pulse in device.pulses) == pulses


def test_a_click_aborts_a_train_and_blocks_for_a_second(device):
    send(device, FIRE, 800)
    device.click_joystick()
    assert send(device, "d548", 990_000) == ""
    assert (send(device, "", 20_000), len(device.pulses)) == ("4b15000000", 1)


def test_a_restart_relinks_the_trigger(device):
    send(device, "".join(f"d54a0c0{output}00" for output in "1234"))
    assert not device.output_on
    device.reboot()
    assert device.output_on


OPS = st.sampled_from([bytes([0xD5, op]) for op in range(72, 91)])


@given(st.lists(OPS | st.binary(max_size=6), max_size=30))
def test_any_input_leaves_time_running_forwards(chunks):
    device = PulsePalEmulator(configure())
    for chunk in chunks:
        send(device, chunk.hex(), 730)
        assert (device.next_event_us() or math.inf) > device.now_us
    assert all(length > 0 for pulse in device.pulses for _, length in pulse.phases)
