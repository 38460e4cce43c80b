"""The driver against the emulator, judged by what leaves the outputs."""

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from safeopt_devices import DeviceError, Interrupted, LinkError, ProtocolError, Train, TrainError
from safeopt_devices.pulsepal.config import PulsePalConfig
from tests.devices.binary_rig import DAMAGES, damage, once
from tests.devices.pulsepal.rig import TRAIN, WHOLE, configure, opened, unopened

GLITCH = ((-12_500, 5),)
"""What a double abort leaves of a train that has just been fired."""


def is_fire(data):
    return data.startswith(b"\xd5\x4d")


def output(rig):
    rig.rest(2)
    return [(pulse.channel, pulse.phases) for pulse in rig.emulator.pulses]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"baud": 1200}, "bootloader"),
        ({"gain": "5"}, "mA/V"),
        ({"gain": "5 mA"}, "mA/V"),
        ({"gain": "-5 mA/V"}, "greater than 0"),
        ({"maximum": "0 mA"}, "greater than 0"),
        ({"maximum": "20 uA"}, "leaves no current"),
    ],
)
def test_a_bad_section_is_refused(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        configure(**keys)


@pytest.mark.parametrize("keys", [{}, {"isolator": {"gain": "5 mA/V"}}, {"isolator": {"maximum": "5 mA"}}])
def test_the_isolator_has_no_defaults(keys):
    with pytest.raises(ValidationError, match="isolator"):
        PulsePalConfig(**keys)


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"amplitude_ua": 5000}, "4980 uA or 5005 uA"),
        ({"amplitude_ua": 25_000}, "Use 19995 uA"),
        ({"width_us": 40}, "Use 100 us"),
        ({"width_us": 120}, "100 us or 150 us"),
        ({"period_us": 33_333}, "33300 us or 33350 us"),
        ({"channel": 0}, "Use 1"),
        ({"channel": 5}, "Use 4"),
        ({"pulses": 144_001}, "Use 144000 pulses"),
    ],
)
def test_what_it_cannot_do_is_refused_with_nothing_written(change, remedy):
    rig = opened(maximum="20 mA")
    rig.sent.clear()
    with pytest.raises(TrainError, match=remedy):
        rig.driver.program(replace(TRAIN, **change))
    assert not rig.sent


@given(
    gain=st.sampled_from([10, 100, 204.8, 1000, 5000, 100_000]),
    share=st.floats(0, 1),
    channel=st.integers(1, 4),
    cycles=st.tuples(st.integers(2, 40), st.integers(0, 5), st.integers(1, 900)),
    pulses=st.integers(1, 5),
    polarity=st.sampled_from(["cathodic", "anodic"]),
)
def test_every_train_leaves_whole_balanced_and_as_asked(gain, share, channel, cycles, pulses, polarity):
    keys = {"gain": f"{gain} uA/V", "maximum": "1 A"}
    steps = configure(**keys).capabilities().amplitude_ua
    amplitude, (width, gap, interval) = steps.around(share * steps.high)[0], (50 * count for count in cycles)
    train = Train(channel, amplitude, width, gap, 2 * width + gap + interval, pulses, polarity)
    rig = opened(**keys)
    rig.deliver(train)
    assert not rig.emulator.output_on
    lead = rig.emulator.pulses[0].phases[0][0]
    assert lead == pytest.approx(amplitude if polarity == "anodic" else -amplitude, abs=0.501)
    assert output(rig) == [(channel, ((lead, width), *[(0, gap)] * bool(gap), (-lead, width)))] * pulses
    starts = [pulse.start_us for pulse in rig.emulator.pulses]
    assert starts == [starts[0] + k * train.period_us for k in range(pulses)]


def test_d3_nothing_of_an_earlier_train_remains():
    both, alone = opened(), opened()
    both.deliver(Train(4, 25_000, 1000, 0, 5000, 9, "anodic"))
    for rig in (both, alone):
        rig.driver.program(TRAIN)
    assert both.emulator.live == alone.emulator.live


def test_the_idle_tail_of_a_slow_train_is_not_waited_for():
    rig = opened()
    start = rig.clock.now()
    rig.deliver(replace(TRAIN, period_us=1_000_000, pulses=2))
    assert 1.0005 < rig.clock.now() - start < 1.01


def test_nothing_is_written_while_pulses_flow_and_the_owners_file_is_kept():
    rig = unopened()
    default = rig.emulator.card[b"default.pps"]
    rig.driver.open()
    rig.deliver(TRAIN)
    first, *_, last = rig.emulator.pulses
    assert not [time for time, _ in rig.sent if first.start_us <= time * 1e6 <= last.start_us + TRAIN.pulse_us]
    assert rig.driver.stop()
    assert rig.emulator.card[b"default.pps"] == default


@pytest.mark.parametrize(
    "left", ["", "d5520301", "d5520201d550d550", "d54f0200c0", "d54a11020000d550", "d54d0fd54d0f", "d54a0d0101", "d548"]
)
def test_open_tames_whatever_an_earlier_program_left(left):
    rig = unopened()
    rig.emulator.receive(bytes.fromhex(left))
    assert rig.driver.open().model == "Pulse Pal 2"
    rig.emulator.pulses.clear()
    rig.emulator.trigger(1)
    rig.emulator.trigger(2)
    assert not rig.emulator.output_on
    assert not any(each.looping for each in rig.emulator.outputs)
    rig.deliver(TRAIN)
    assert output(rig) == [(2, WHOLE)] * 3


def test_open_never_drives_a_resting_level_that_it_finds():
    rig = unopened()
    rig.emulator.live[17, 1] = 0
    rig.driver.open()
    assert output(rig) == []


def test_a_pulse_pal_1_is_refused_and_is_sent_no_settings():
    rig = unopened()
    rig.emulator.build = 19
    with pytest.raises(ProtocolError, match="Pulse Pal 1"):
        rig.driver.open()
    assert not rig.driver.stop()
    assert b"".join(rig.written).hex() == "d548d550d550"


def test_another_device_is_refused():
    rig = unopened()
    rig.incoming = lambda data: b"ERROR\r\n"
    with pytest.raises(ProtocolError, match="not a Pulse Pal's handshake"):
        rig.driver.open()


MEDDLING = {
    "restart": lambda device: device.reboot(),
    "level": lambda device: device.live.update({(2, 2): 0}),
    "resting level": lambda device: device.live.update({(17, 4): 0}),
    "trigger link": lambda device: device.live.update({(13, 1): 1}),
}


@pytest.mark.parametrize("programmed", [False, True])
@pytest.mark.parametrize("meddle", MEDDLING.values(), ids=MEDDLING)
def test_s4_a_restart_or_an_edit_is_noticed_before_the_fire(meddle, programmed):
    rig = opened()
    if programmed:
        rig.driver.program(TRAIN)
    meddle(rig.emulator)
    rig.rest(2)
    with pytest.raises(ProtocolError, match="restarted, its joystick"):
        rig.driver.fire(rig.host.abort) if programmed else rig.driver.program(TRAIN)
    assert rig.driver.stop()
    assert (output(rig), rig.emulator.output_on) == ([], False)
    with pytest.raises(DeviceError):
        rig.driver.program(TRAIN)


def test_a_loop_flag_set_during_the_rest_does_not_lengthen_the_train():
    rig = opened()
    rig.driver.program(replace(TRAIN, period_us=1000))
    rig.emulator.outputs[1].looping = True
    rig.driver.fire(rig.host.abort)
    assert output(rig) == [(2, WHOLE)] * 3


def test_an_idle_output_set_looping_does_not_play_the_next_settings():
    rig = opened()
    rig.emulator.receive(bytes.fromhex("d5520201"))
    rig.rest(0.01)
    rig.emulator.transmit()
    rig.driver.program(TRAIN)
    assert {current for _, phases in output(rig) for current, _ in phases} == {0}


@pytest.mark.parametrize("accident", ["reboot", "click_joystick"])
def test_a_train_that_the_device_cut_short_is_a_fault(accident):
    rig = opened()
    rig.after(0.015, getattr(rig.emulator, accident))
    with pytest.raises(DeviceError):
        rig.deliver(TRAIN)
    assert output(rig) == [(2, WHOLE)]


def test_s6_a_link_that_dies_in_a_train_is_a_fault_and_the_stop_is_written_but_unconfirmed():
    rig = opened()
    rig.after(0.015, lambda: setattr(rig, "incoming", lambda data: b""))
    with pytest.raises(LinkError, match="reply after the train"):
        rig.deliver(TRAIN)
    rig.sent.clear()
    now = rig.clock.now()
    assert not rig.driver.stop()
    assert rig.sent[0] == (now, b"\xd5\x50\xd5\x50")


def test_a_fire_that_is_held_up_is_not_cut_by_the_closing_abort():
    rig = opened()
    rig.outgoing = once(is_fire, lambda data: rig.after(0.04, lambda: rig.emulator.receive(data)) or b"")
    rig.deliver(TRAIN)
    assert output(rig) == [(2, WHOLE)] * 3


def test_a_bad_reply_to_the_fire_does_not_get_the_first_pulse_cut():
    rig = opened()
    rig.outgoing = once(is_fire, lambda data: 2 * data)
    with pytest.raises(ProtocolError, match="Unrequested"):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    assert [phases for _, phases in output(rig)] == [WHOLE, GLITCH]


def test_a_doubled_fire_gives_no_second_train():
    rig = opened()
    rig.outgoing = once(is_fire, lambda data: data[:3] + data)
    rig.deliver(TRAIN)
    assert [phases for _, phases in output(rig)] == [WHOLE] * 3 + [GLITCH]


@pytest.mark.parametrize("after_s", [0.0001, 0.0015, 0.003, 0.0037, 0.02, 0.5])
def test_an_abort_is_heeded_within_10_ms_and_the_stop_is_confirmed(after_s):
    rig = opened()
    rig.after(after_s, rig.host.abort.set)
    due = rig.clock.now() + after_s
    with pytest.raises(Interrupted):
        rig.deliver(replace(TRAIN, pulses=100))
    assert rig.clock.now() - due <= 0.01
    assert rig.driver.stop()
    assert not rig.emulator.output_on
    rig.rest(3)
    assert all(pulse.start_us / 1e6 < due + 0.01 for pulse in rig.emulator.pulses)


def test_an_abort_just_after_a_byte_was_lost_drives_no_resting_level():
    """The stop's own bytes would otherwise complete the shifted block, in which the resting level is -10 V."""
    rig = opened()
    rig.outgoing = once(lambda data: data[1] == 73, lambda data: data[:9] + data[10:])
    rig.after(0.1, rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    assert output(rig) == []


def whole_run(rig):
    """Open, deliver and stop. Gives whether the train was reported as delivered, and whether the stop was confirmed."""
    delivered = False
    with suppress(DeviceError):
        rig.driver.open()
        delivered = rig.deliver(TRAIN) is not None
    return delivered, rig.driver.stop()


@pytest.mark.parametrize("direction", ["outgoing", "incoming"])
@pytest.mark.parametrize("change", DAMAGES.values(), ids=DAMAGES)
def test_no_one_damaged_byte_gives_a_wrong_pulse_or_a_false_confirmation(change, direction):
    clean, stream = unopened(), bytearray()
    setattr(clean, direction, lambda data: stream.extend(data) or data)
    assert whole_run(clean) == (True, True)
    fire = stream.find(b"\xd5\x4d")
    for position in (at for at, byte in enumerate(stream) if byte or direction == "outgoing"):
        rig = unopened()
        setattr(rig, direction, damage(position, change))
        delivered, confirmed = whole_run(rig)
        assert not (confirmed and rig.emulator.output_on), position
        assert all(each.level == 32768 for each in rig.emulator.outputs), position
        pulses = [(channel, phases) for channel, phases in output(rig) if phases[0][0] and phases != GLITCH]
        lost_fire = direction == "outgoing" and fire <= position < fire + 3  # of which the protocol tells nothing
        if delivered and not lost_fire:
            assert pulses == [(2, WHOLE)] * 3, position
        assert pulses in [[(2, WHOLE)] * count for count in range(4)], position


def test_a_stop_waits_for_the_pulse_that_is_under_way():
    counts = set()
    for after_us in range(20_000, 34_000, 200):
        rig = opened()
        rig.driver.program(TRAIN)
        asked_s = rig.clock.now() + after_us / 1e6
        rig.after(after_us / 1e6, rig.host.abort.set)
        with pytest.raises(Interrupted):
            rig.driver.fire(rig.host.abort)
        assert rig.clock.now() - asked_s < 0.005
        assert rig.driver.stop()
        assert {pulse.phases for pulse in rig.emulator.pulses} == {WHOLE}
        counts.add(len(rig.emulator.pulses))
    assert counts == {1, 2}
