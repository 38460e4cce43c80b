"""The recorded exchanges with the maker's firmware, against the emulator and against the codec."""

import json
import struct
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safeopt_devices import ProtocolError, Train
from safeopt_devices.pulsepal import codec
from safeopt_simulators.firmware.pulsepal import PulsePalEmulator
from tests.devices.pulsepal.rig import configure

TRANSCRIPTS = {t["name"]: t for t in json.loads(Path(__file__).with_name("transcripts.json").read_text("utf-8"))}


def replay(transcript, piece):
    """Each message takes one cycle; those that use the card are waited for."""
    device = PulsePalEmulator(configure())
    for step in transcript["steps"]:
        message = bytes.fromhex(step.get("host_hex", ""))
        for start in range(0, len(message), piece):
            device.receive(message[start : start + piece])
        if "trigger_input" in step:
            device.trigger(step["trigger_input"])
        device.advance(device.now_us + step.get("wait_us", 5000 if message[:2] in (b"\xd5\x5a", b"\xd5\x55") else 50))
        if step["device_hex"] and not device.outbox:  # stray bytes before it took a cycle each
            device.advance(device.now_us + 300)
        assert device.transmit().hex() == step["device_hex"]
    return sorted(((time, o.number, code) for o in device.outputs for time, code in o.changes), key=lambda c: c[:2])


@pytest.mark.parametrize("piece", [1, 1000])
@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_the_emulator_gives_the_same_replies_and_the_same_output(name, piece):
    changes = replay(TRANSCRIPTS[name], piece)
    assert [[time - changes[0][0], output, code] for time, output, code in changes] == TRANSCRIPTS[name]["output"]


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_the_codec_reads_every_reply_a_byte_at_a_time(name):
    readers = {"48": codec.take_build, "55": codec.take_file, "5a": codec.take_file}
    for step in TRANSCRIPTS[name]["steps"]:
        reply, buffer = bytes.fromhex(step["device_hex"]), bytearray()
        if not reply:
            continue
        take = readers.get(step.get("host_hex", "")[2:4], codec.take_ack)
        for byte in reply:
            assert take(buffer) is None
            buffer.append(byte)
        assert take(buffer) == (21 if take is codec.take_build else reply)
        assert not buffer


def test_the_codec_writes_the_recorded_commands():
    recorded = {step.get("host_hex") for each in TRANSCRIPTS.values() for step in each["steps"]}
    ours = [codec.HANDSHAKE, codec.SAVE, codec.DUMP, codec.fire(1), codec.clear_loop(1), codec.fire(1) + codec.ABORT]
    assert {message.hex() for message in ours} <= recorded


def test_the_codec_lays_out_the_recorded_block_and_file():
    """The recording leaves its idle outputs monophasic, which makes no difference at 0 V."""
    idle = codec.Output(20, 20, 200, 20000)
    settings = codec.Settings((codec.Output(4, 2, 490, 1200, 26214, 39321), idle, idle, idle))
    steps = TRANSCRIPTS["read_back_via_card"]["steps"]
    block, file = bytearray.fromhex(steps[3]["host_hex"]), bytearray.fromhex(steps[5]["device_hex"])
    for output in (1, 2, 3):
        block[2 + 152 + 4 * output] = file[42 * output + 32] = 1
    assert (settings.message(), settings.file()) == (block, file)


def test_d4_d5_every_field_lands_in_its_own_place_in_whole_cycles():
    block = codec.settings_for(Train(3, 12_500, 150, 50, 10_000, 7), Fraction(3125, 128)).message()[2:]
    assert struct.unpack_from("<8I", block, 64) == (3, 1, 3, 193, 0, 0, 6 * 200 + 7 + 96, 0)
    assert struct.unpack_from("<3H", block, 140) == (32768 - 8192, 32768 + 8192, 32768)


READERS = [codec.take_build, codec.take_ack, codec.take_file, codec.take_quiet, codec.take_halted]


@given(st.lists(st.binary(max_size=200) | st.sampled_from([b"K", b"\x01" * 4, codec.QUIET.file()])))
def test_the_readers_raise_only_our_error_and_take_only_from_the_front(chunks):
    for take in READERS:
        buffer = bytearray()
        for chunk in chunks:
            buffer += chunk
            before = bytes(buffer)
            try:
                reply = take(buffer)
            except ProtocolError:
                break
            assert before.endswith(buffer)
            assert (reply is None) == (before == buffer)
