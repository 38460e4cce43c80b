"""Whatever a device sends, the parsers raise only our own errors."""

from contextlib import suppress
from functools import partial

from hypothesis import given, settings
from hypothesis import strategies as st

from safeopt_devices import DeviceError
from safeopt_devices.conformance import Rig
from safeopt_devices.line import codec as line
from safeopt_devices.link import take_line
from safeopt_devices.stimjim import codec as stimjim
from safeopt_devices.stimjim.config import StimJimConfig
from safeopt_devices.text.codec import Codec
from safeopt_devices.text.config import TextConfig
from safeopt_simulators.firmware.stimjim import StimJimEmulator
from safeopt_simulators.firmware.text import TextEmulator
from tests.devices.scripted import rewrite_commands
from tests.devices.test_stimjim_transcripts import USUAL, heard
from tests.devices.test_text import ARDUINO, TRAIN, WAVE

NASTY = st.binary(max_size=4) | st.sampled_from([b"9" * 5000, b"e999", b"-", b".", b"\n", b" ", b"=", "²٣ı".encode()])


@st.composite
def damaged(draw, *samples):
    data = bytearray(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 3))] = draw(NASTY)
    return data


@settings(max_examples=300)
@given(damaged(heard("fire_to_completion", 0), heard("fire_to_completion", 1, 3)))
def test_stimjim_replies(data):
    for take in (
        stimjim.take_slot,
        stimjim.take_nothing,
        partial(stimjim.skip_to_slot, 0),
        partial(stimjim.take_lines, stimjim.STOPPED),
        partial(stimjim.take_blank_run, "T"),
        partial(stimjim.peek_start, 0),
        partial(stimjim.take_delivery, USUAL),
    ):
        try:
            take(data.copy())
        except DeviceError as error:
            message = str(error)
        else:
            continue
        assert message.isprintable()


@settings(max_examples=300)
@given(damaged(b"17 tibialis=0.42 trunk=-5e-2 x=inf", b"17 ready"))
def test_line_replies(data):
    text = take_line(data + b"\n")
    with suppress(DeviceError):
        line.check_answer(text, 17, "ready")
        assert text.split()[1:] == ["ready"]
    with suppress(DeviceError):
        assert len(line.readings(text, 17)) == text.count("=")


@settings(max_examples=300)
@given(damaged(b"2 NEG 1.23 150 0.1 2.5e-2 3", b"DONE 3 1.21"))
def test_text_replies(data):
    codec, text = Codec(TextConfig(**ARDUINO)), take_line(data + b"\n")
    if codec.match(WAVE, text, TRAIN):
        assert [float(word) for word in text.split()[2:]] == [1.23, 150, 0.1, 0.025, 3]
    if delivery := codec.match(ARDUINO["done"], text, TRAIN):
        assert 0 <= delivery.current_ua < float("inf")


@given(st.booleans(), st.integers(0, 60), st.integers(0, 2), NASTY)
def test_a_damaged_definition_fires_the_right_train_or_none(text, start, length, junk):
    config = TextConfig(**ARDUINO) if text else StimJimConfig()
    rig = Rig(config, (TextEmulator if text else StimJimEmulator)(config))
    rig.driver.open()
    rewrite_commands(
        rig.emulator, lambda data: data[:start] + junk + data[start + length :] if len(data) > 20 else data
    )
    try:
        rig.assert_delivers(rig.train())
    except DeviceError:
        assert not rig.pulses()
