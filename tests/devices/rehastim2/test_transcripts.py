"""Exchanges built from a public client's bytes and the maker's document, against the emulator and the codec."""

import json
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from safeopt_devices import ProtocolError, Train
from safeopt_devices.rehastim2 import codec
from safeopt_devices.rehastim2.codec import Command, Packet
from safeopt_simulators.firmware.rehastim2 import RehaStim2Emulator
from safeopt_simulators.firmware.rehastim2_frames import Frame, FrameReader, frame
from tests.devices.rehastim2.rig import CONFIG

TRANSCRIPTS = {t["name"]: t for t in json.loads(Path(__file__).with_name("transcripts.json").read_text("utf-8"))}
DAMAGED_STOP = "f081af815701220f"
OVER_ESCAPED = "f081f9815d012000008100815f0f"


def decode(text):
    buffer = bytearray()
    for byte in bytes.fromhex(text):
        assert codec.take_packet(buffer) is None
        buffer.append(byte)
    packet = codec.take_packet(buffer)
    assert not buffer
    return packet


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_the_emulator_gives_the_same_replies(name):
    device = RehaStim2Emulator(CONFIG)
    for step in TRANSCRIPTS[name]["steps"]:
        for byte in bytes.fromhex(step.get("host_hex", "")):
            device.receive(bytes([byte]))
        if "fault" in step:
            device.load_ohm = float("inf")
        device.advance(device.now_us + step.get("wait_us", 30_000))
        assert device.transmit().hex() == step["device_hex"]


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_the_codec_reads_and_writes_every_packet(name):
    packets = {step.get(side) for step in TRANSCRIPTS[name]["steps"] for side in ("host_hex", "device_hex")}
    for text in packets - {None, "", DAMAGED_STOP, OVER_ESCAPED}:
        assert decode(text).encode().hex() == text


def test_a_wrong_checksum_is_refused_and_any_escape_is_undone():
    with pytest.raises(ProtocolError, match="damaged"):
        decode(DAMAGED_STOP)
    assert decode(OVER_ESCAPED) == Packet(1, 32, bytes([0, 0, 85, 10]))


def test_the_documented_packets():
    assert codec.crc8(b"123456789") == 0xF4
    assert decode("f0810f81568523000f") == Packet(0x85, 35, b"\x00")  # its checksum looks like an end byte
    assert codec.init_ack(Packet(0, Command.INIT, b"\x01"), 0).encode().hex() == "f0817f81560002000f"
    assert Packet(4, Command.WATCHDOG).encode().hex() == "f0811d815704040f"
    assert Packet(1, Command.GET_MODE).encode().hex() == "f081768157010a0f"
    data = codec.pulse_data(Train(1, 20_000, 300, 100, 25_000, 1))
    assert Packet(1, Command.SINGLE_PULSE, data).encode().hex() == "f081c28153012400012c140f"


@pytest.mark.parametrize(
    ("name", "command", "cause"),
    [
        ("parameter_error", Command.SINGLE_PULSE, "out of range"),
        ("transfer_error", Command.STOP, "damaged on its way"),
        ("unknown_command", Command.GET_MODE, "does not know command 63"),
        ("electrode_error", Command.GET_MODE, "electrode failed"),
        ("watchdog_expiry", Command.GET_MODE, "dropped the connection"),
    ],
)
def test_each_recorded_failure_is_put_into_words(name, command, cause):
    with pytest.raises(ProtocolError, match=cause):
        codec.take_reply(Packet(1, command), bytearray.fromhex(TRANSCRIPTS[name]["steps"][-1]["device_hex"]))


def test_packet_numbers_skip_the_five_of_unknown_effect():
    assert set(range(256)) - set(islice(codec.packet_numbers(), 600)) == {0x0A, 0x0F, 0x55, 0x81, 0xF0}


BYTES = st.integers(0, 255) | st.sampled_from([0xF0, 0x0F, 0x81, 0x55])
PACKETS = st.builds(Packet, BYTES, BYTES | st.sampled_from(Command), st.lists(BYTES, max_size=60).map(bytes))


@given(PACKETS)
def test_the_codec_and_the_emulator_frame_alike(packet):
    wire = frame(packet.number, packet.command, packet.data)
    assert decode(wire.hex()) == packet
    assert FrameReader().feed(packet.encode()) == [Frame(packet.number, packet.command, packet.data, intact=True)]


@given(st.lists(st.lists(BYTES, max_size=150).map(bytes) | PACKETS.map(Packet.encode), max_size=6), PACKETS)
def test_the_readers_raise_only_our_error_and_find_their_feet_again(chunks, last):
    buffer = bytearray(b"".join(chunks))
    for _ in range(len(buffer) + 1):
        try:
            if codec.take_reply(Packet(1, Command.STOP), buffer) is None:
                break
        except ProtocolError:
            continue
    assert len(buffer) < 130
    assert codec.take_wanted(last.__eq__, bytearray(b"".join(chunks) + 2 * last.encode())) == last
