"""Bytes recorded from the maker's firmware, against the emulator and against the codec."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from safeopt_devices import Delivery, ProtocolError, Train
from safeopt_devices.stimjim import codec
from safeopt_devices.stimjim.codec import Slot
from safeopt_simulators.firmware.stimjim import StimJimEmulator

RECORDED = json.loads((Path(__file__).parent / "transcripts" / "stimjim.json").read_text(encoding="utf-8"))
STEPS = {entry["name"]: entry["steps"] for entry in RECORDED}
BIPHASIC = ((-500, 0, 200), (0, 0, 50), (500, 0, 200))
USUAL = Slot(0, (1, 3), 25_000, 100_000, BIPHASIC)
SLOTS = {
    "identify_default_slot": [Slot(99, (3, 3), 10_000, 500_000)],
    "configure_and_read_back": [USUAL, USUAL],
    "stop_mid_train": [replace(USUAL, number=1, duration_us=1_000_000)],
    "amplitude_wraps": [Slot(0, (1, 3), 25_000, 20_000, ((4000, 0, 200), (-4000, 0, 200)))],
    "truncated_stage_list": [Slot(0, (1, 3), 25_000, 20_000, BIPHASIC[:2])],
    "partial_header": [USUAL, replace(USUAL, modes=(3, 1), period_us=5000)],
    "period_zero": [Slot(0, (1, 3), 0, 100_000, BIPHASIC[::2])],
    "compliance_limited": [Slot(0, (1, 3), 25_000, 40_000, ((-1000, 0, 200), (1000, 0, 200)))],
    "edit_running_slot": [USUAL, replace(USUAL, stages=((-900, 0, 200), (0, 0, 50), (900, 0, 200)))],
    **{
        name: [USUAL]
        for name in ("fire_to_completion", "two_timers", "disable_triggers", "external_trigger", "bare_T_fires_slot_0")
    },
}


def side(key, name, *steps):
    return bytearray.fromhex("".join(STEPS[name][step].get(key, "") for step in steps or range(len(STEPS[name]))))


def sent(name, *steps):
    return side("host_hex", name, *steps)


def heard(name, *steps):
    return side("device_hex", name, *steps)


@pytest.mark.parametrize("piece", [1, 1000])
@pytest.mark.parametrize("entry", RECORDED, ids=list(STEPS))
def test_the_emulator_replays_every_byte_and_dac_code(entry, piece):
    emulator = StimJimEmulator()
    if entry["name"] == "boot_banner":
        emulator.reboot()
    for step in entry["steps"]:
        data = bytes.fromhex(step.get("host_hex", ""))
        for start in range(0, len(data), piece):
            emulator.receive(data[start : start + piece])
        emulator.load_ohm = step.get("load_ohm", emulator.load_ohm)
        if "trigger_input" in step:
            emulator.trigger(step["trigger_input"])
        emulator.advance(emulator.now_us + step.get("wait_us", 0))
        assert emulator.transmit() == bytes.fromhex(step["device_hex"])
    assert dict(zip("01", emulator.dac_codes, strict=True)) == entry["dac_codes"]
    assert not emulator.hazards


@pytest.mark.parametrize("name", STEPS)
def test_the_codec_reads_each_parameter_block_and_takes_nothing_else_for_one(name):
    slots = []
    for step in range(len(STEPS[name])):
        reply = heard(name, step)
        if reply.startswith(b"---"):
            assert all(codec.take_slot(reply[:end]) is None for end in range(len(reply)))
            slots.append(codec.take_slot(reply))
        elif reply:
            assert codec.skip_to_slot(0, reply) is None
            with pytest.raises(ProtocolError):
                codec.take_nothing(reply)
    assert slots == SLOTS.get(name, [])


@pytest.mark.parametrize("name", sorted(SLOTS.keys() - {"identify_default_slot", "truncated_stage_list", "two_timers"}))
def test_the_codec_writes_the_recorded_definitions(name):
    assert codec.define(SLOTS[name][0]) == sent(name, 1 if name == "compliance_limited" else 0)


def test_the_codec_writes_the_other_recorded_commands():
    assert codec.query(99) == sent("identify_default_slot")
    assert codec.start(0, "U") == sent("two_timers", 2)
    assert sent("disable_triggers", 2, 3) == codec.DISARM
    assert sent("stop_mid_train", 3) + b"U-1\n" + sent("ground_outputs") == codec.STOP


def test_a_train_becomes_the_documented_command():
    train = Train(0, 500, 200, 50, 25_000, 4)
    assert codec.define(codec.slot_for(train, 1)) == b"S1,1,3,25000,87500;-500,0,200;0,0,50;500,0,200;\n"
    other = replace(train, channel=1, gap_us=0, polarity="anodic")
    assert codec.define(codec.slot_for(other, 1)) == b"S1,3,1,25000,87500;0,500,200;0,-500,200;\n"


def test_the_codec_reads_the_recorded_confirmations():
    assert codec.take_lines(codec.DISARMED, heard("disable_triggers"))
    assert not codec.take_lines(codec.STOPPED, heard("two_timers") + heard("ground_outputs"))
    replies = heard("stop_mid_train") + b"Forcing U train to stop\r\n" + heard("ground_outputs")
    assert codec.take_lines(codec.STOPPED, replies)


@pytest.mark.parametrize(
    ("name", "steps", "delivery"),
    [
        ("fire_to_completion", (1, 3), Delivery(4, 499)),
        ("bare_T_fires_slot_0", (1, 2), Delivery(4, 499)),
        ("external_trigger", (2, 3), Delivery(4, 499)),
        ("compliance_limited", (2, 3), Delivery(2, 273)),
        ("edit_running_slot", (1, 4), Delivery(4, 699)),
        ("truncated_stage_list", (3, 4), Delivery(1, 499)),
    ],
)
def test_the_codec_reads_the_recorded_summaries(name, steps, delivery):
    reply, slot = heard(name, *steps), SLOTS[name][0]
    assert all(codec.take_delivery(slot, reply[:end]) is None for end in range(len(reply)))
    assert codec.take_delivery(slot, reply) == delivery


def test_the_codec_faults_on_the_recorded_failures():
    with pytest.raises(ProtocolError, match="sign is reversed"):
        codec.take_delivery(SLOTS["amplitude_wraps"][0], heard("amplitude_wraps", 1, 2))
    with pytest.raises(ProtocolError):
        codec.peek_start(0, heard("period_zero", 1))
    with pytest.raises(ProtocolError, match="restarted"):
        codec.take_slot(heard("boot_banner"))


def test_a_summary_may_land_anywhere_inside_another_reply():
    summary, start = heard("fire_to_completion", 3), heard("fire_to_completion", 1)
    for cut in range(len(start) + 1):
        mixed = start[:cut] + summary + start[cut:]
        for end in range(len(mixed)):
            codec.peek_start(0, mixed[:end])
            assert codec.take_delivery(USUAL, mixed[:end]) is None
        assert codec.peek_start(0, mixed)
        assert codec.take_delivery(USUAL, mixed) == Delivery(4, 499)
    block = heard("fire_to_completion", 0)
    for cut in range(len(block)):
        assert codec.skip_to_slot(0, block[:cut] + summary + block[cut:]) == USUAL
        with pytest.raises(ProtocolError, match="not requested"):
            codec.take_slot(block[:cut] + summary + block[cut:])
