"""Firmware 22. Bytes are typed from the maker's PROTOCOL.md."""

import struct
from contextlib import suppress
from dataclasses import replace

import pytest

from safeopt_devices import DeviceError, Interrupted, ProtocolError
from safeopt_devices.conformance import StimulatorConformance
from safeopt_simulators.firmware.pulsepal22 import PulsePal22Emulator
from tests.devices.binary_rig import BinaryRig, damage, once
from tests.devices.pulsepal import rig as build_21
from tests.devices.pulsepal.rig import TRAIN, WHOLE, configure


class TestPulsePal22(StimulatorConformance):
    def make_config(self):
        return configure()

    def make_emulator(self, config):
        return PulsePal22Emulator(config)

    def make_dirty(self, emulator):
        """Output 1 loops, output 2 rests at -10 V, and trigger input 2 is in mode 3."""
        emulator.receive(bytes.fromhex("d54a11020000" + "d54a120101" + "d54d01" + "d54a800203"))


def unopened(**keys):
    return BinaryRig(configure(**keys), PulsePal22Emulator(configure()))


def opened():
    rig = unopened()
    rig.driver.open()
    rig.written.clear()
    return rig


def answer(emulator, message):
    emulator.receive(bytes.fromhex(message))
    emulator.advance(emulator.now_us + 5000)
    return emulator.transmit()


@pytest.mark.parametrize(
    ("message", "reply"),
    [
        ("d548", "4b16000000"),
        ("d55e", "03" + "32000000" + "04" + "88130000"),
        ("d55a0106" + b"rb.pps".hex(), "01"),
        ("d54a02050080", "00"),
        ("d54a010102", "00"),
        ("d5520102", "00"),
        ("d55b800000", "01"),
        ("d5620f", ""),
    ],
)
def test_the_emulator_answers_as_the_protocol_says(message, reply):
    assert answer(PulsePal22Emulator(configure()), message).hex() == reply


def test_op_93_gives_each_parameter_for_all_four_outputs_in_turn():
    times = [value for value in (2, 2, 2, 20, 0, 0, 20000, 0) for _ in range(4)]
    levels = [value for value in (49152, 16384, 32768) for _ in range(4)]
    factory = struct.pack("<32I12H", *times, *levels) + bytes(16) + b"\x01" * 4 + bytes(6)
    assert answer(PulsePal22Emulator(configure()), "d55d") == factory


def test_a_train_is_sent_as_the_parameters_that_change_and_the_card_is_never_used():
    rig = unopened()
    assert rig.driver.open().model == "Pulse Pal 3"
    rig.driver.program(TRAIN)
    assert rig.written[-1].hex() == (
        "d54a040204000000" + "d54a060204000000" + "d54a0702ea010000" + "d54a0a02e7040000"
    ) + ("d54a02020060" + "d54a030200a0" + "d55d")
    rig.driver.fire(rig.host.abort)
    assert rig.driver.stop()
    assert [pulse.phases for pulse in rig.emulator.pulses] == [WHOLE] * 3
    assert list(rig.emulator.card) == [b"default.pps"]
    assert not any(op in data for data in rig.written for op in (b"\xd5\x49", b"\xd5\x5c", b"\xd5\x4a\x11"))


def test_trigger_mode_3_is_cleared_so_that_no_stored_block_can_come_into_force():
    rig = unopened()
    assert answer(rig.emulator, "d54a800103" + "d55c" + "00" * 182) == b"\x01\x01"
    assert (rig.emulator.waiting is not None, rig.emulator.live[2, 1]) == (True, 49152)
    rig.driver.open()
    assert any(bytes.fromhex("d54a800100") in data for data in rig.written)
    rig.driver.program(TRAIN)
    rig.emulator.trigger(1)
    rig.driver.fire(rig.host.abort)
    assert [pulse.phases for pulse in rig.emulator.pulses] == [WHOLE] * 3


def test_a_stop_waits_for_a_long_second_phase_to_end():
    rig = opened()
    rig.driver.program(replace(TRAIN, amplitude_ua=12_500, width_us=2000, asymmetry=8))
    rig.after(0.002, rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.driver.fire(rig.host.abort)
    assert rig.driver.stop()
    assert [pulse.phases for pulse in rig.emulator.pulses] == [((-12_500, 2000), (0, 100), (1562.5, 16_000))]


def test_a_confirm_byte_of_0_is_a_fault():
    rig = opened()
    rig.incoming = once(lambda data: data.startswith(b"\x01"), lambda data: b"\x00" + data[1:])
    with pytest.raises(ProtocolError, match="rejected a value"):
        rig.deliver(TRAIN)
    assert not rig.emulator.pulses


def test_a_pause_of_100_ms_inside_a_message_silences_it_and_the_message_says_what_to_do():
    rig = opened()
    rig.emulator.receive(bytes.fromhex("d54a02"))
    rig.rest(0.101)
    with pytest.raises(DeviceError, match=r"COMM\. FAILURE"):
        rig.deliver(TRAIN)
    assert not rig.driver.stop()


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [("build", 23, "build 23"), ("hardware", 4, "Pulse Pal 4"), ("cycle_us", 25, "cycle of 25 us")],
)
def test_an_unknown_firmware_or_model_is_refused_by_name_and_is_sent_no_setting(field, value, words):
    rig = unopened()
    setattr(rig.emulator, field, value)
    with pytest.raises(ProtocolError, match=words):
        rig.driver.open()
    assert not rig.driver.stop()
    assert {data.hex() for data in rig.written} <= {"d548", "d55e", "d550d550"}


@pytest.mark.parametrize("build", [20, 21])
def test_an_older_build_is_refused_only_if_the_study_names_another(build):
    free, pinned = build_21.unopened(), build_21.unopened(firmware="22")
    free.emulator.build = pinned.emulator.build = build
    free.driver.open()
    free.deliver(TRAIN)
    assert [pulse.phases for pulse in free.emulator.pulses] == [WHOLE] * 3
    with pytest.raises(ProtocolError, match=f"is build {build}"):
        pinned.driver.open()


@pytest.mark.parametrize("bit", range(8))
def test_no_wrong_bit_in_a_trial_gives_any_current_but_its_train(bit):
    """One bit turns the handshake or a fire into op 73, and op 93 into op 92. Both would be filled in with -10 V."""

    def after_another_train():
        rig = opened()
        rig.deliver(replace(TRAIN, amplitude_ua=25_000))
        rig.written.clear()
        rig.emulator.pulses.clear()
        return rig

    clean = after_another_train()
    clean.deliver(TRAIN)
    for position in range(len(b"".join(clean.written))):
        rig = after_another_train()
        rig.outgoing = damage(position, lambda byte: bytes([byte ^ 1 << bit]))
        with suppress(DeviceError):
            rig.deliver(TRAIN)
        rig.driver.stop()
        rig.rest(1.0)
        flowed = [pulse.phases for pulse in rig.emulator.pulses if pulse.phases[0][0]]
        was_fired = any(data.startswith(b"\xd5\x4d") for data in rig.written)
        assert flowed == [WHOLE] * min(len(flowed), 3 * was_fired), position
        assert [output.level for output in rig.emulator.outputs] == [32768] * 4, position
