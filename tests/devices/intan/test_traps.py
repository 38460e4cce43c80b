"""Each way in which RHX can mislead a client: first on the emulator, with typed bytes, and then on the driver."""

import math
import socket
from dataclasses import replace

import numpy as np
import pytest

from safeopt_devices import DeviceError, Interrupted, Train, TrainError
from safeopt_devices.host import Host
from safeopt_devices.intan import codec
from safeopt_devices.intan.stream import FrameDecoder, input_named, stim_stream
from safeopt_devices.protocols import ContactShare
from tests.devices.intan.rig import make_rig

TRAIN = Train(0, 150, 200, 0, 20_000, 3)
LONG = replace(TRAIN, pulses=20)
ARM = (
    b"set a-000.source keypressf1;set a-000.stimenabled true;set a-000.firstphaseamplitudemicroamps 100;"
    b"set a-000.secondphaseamplitudemicroamps 100;"
)
UPLOAD, RUN, STOP = b"execute uploadstimparameters a-000;", b"set runmode run;", b"set runmode stop;"
FIRE = b"execute manualstimtriggerpulse f1;"


@pytest.fixture
def rig():
    rig = make_rig()
    rig.driver.open()
    rig.wire.written.clear()
    return rig


def told(*packets, emulator=None, then_us=50_000):
    """The emulator after these packets, each of which has had time to take effect, and all that it answered."""
    emulator = emulator or make_rig().emulator
    for packet in packets:
        emulator.receive(packet)
        emulator.advance(emulator.now_us + then_us)
    return emulator, emulator.transmit()


def damage(rig, change):
    receive = rig.emulator.receive
    rig.emulator.receive = lambda data: receive(change(data))


def test_a_bipolar_train_on_the_wire(rig):
    pair = replace(TRAIN, gap_us=100, contacts=(ContactShare(0, 100), ContactShare(2, -100)))
    rig.deliver(pair)
    sets = [packet for packet in rig.wire.written if not packet.startswith(b"get")]
    cathode = (
        b"set a-000.source KeyPressF8;set a-000.shape BiphasicWithInterphaseDelay;"
        b"set a-000.firstphaseamplitudemicroamps 150;set a-000.secondphaseamplitudemicroamps 150;"
        b"set a-000.firstphasedurationmicroseconds 200;set a-000.secondphasedurationmicroseconds 200;"
        b"set a-000.numberofstimpulses 3;set a-000.pulsetrainperiodmicroseconds 20000;"
        b"set a-000.refractoryperiodmicroseconds 5000;set a-000.stimenabled True;get runmode;"
    )
    assert sets == [
        cathode,
        b"execute uploadstimparameters a-000;execute uploadstimparameters a-000;get runmode;",
        cathode.replace(b"a-000", b"a-002").replace(b"Delay;", b"Delay;set a-002.polarity PositiveFirst;"),
        b"execute uploadstimparameters a-002;execute uploadstimparameters a-002;get runmode;",
        b"execute clearalldataoutputs;get runmode;",
        b"set a-000.tcpdataoutputenabledstim True;set a-002.tcpdataoutputenabledstim True;get runmode;",
        b"set runmode run;",
        b"execute manualstimtriggerpulse f8;get runmode;",
        b"set runmode stop;get runmode;",
    ]


def test_replies_run_together_and_are_only_taken_once_whole():
    names = ["a-000.firstphaseamplitudemicroamps", "currenttimestamp"]
    reply = b"Return: FirstPhaseAmplitudeMicroAmps 150Return: 4096Return: RunMode Run"
    assert all(codec.take_replies(names, bytearray(reply[:cut])) is None for cut in range(len(reply)))
    assert codec.take_replies(names, bytearray(reply)) == (["150", "4096"], "Run")


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        (b"get a-000.nothing;", b"Unrecognized parameter"),
        (b"execute nothing;", b"Unrecognized action"),
        (
            b"set a-000.firstphaseamplitudemicroamps 2551;",
            b"Invalid value for FirstPhaseAmplitudeMicroAmps command. Acceptable: [ 0 , 2550 ]",
        ),
        (b"set a-000.triggeredgeorlevel x;", b"Invalid value for TriggerEdgeOrLevel command. Acceptable: Edge;Level;"),
        (b"set a-000.stimenabled x;", b"Invalid value for StimEnabled command. Acceptable: True;False"),
        (b"fetch type;", b"Error - Command 1: Unrecognized command"),
        (b"set runmode;", b"Error - Command 1: Set commands require a parameter and a value"),
        (STOP, b"Board must be running in order to stop"),
    ],
)
def test_each_complaint_is_an_error_wherever_it_comes(command, complaint):
    assert told(command)[1] == complaint
    for reply in (complaint + b"Return: Type X", b"Return: Type X" + complaint):
        with pytest.raises(DeviceError, match="not what was asked"):
            codec.take_replies(["type"], bytearray(reply + b"Return: RunMode Stop"))


def test_a_command_that_is_cut_in_two_runs_as_two_and_nothing_fires(rig):
    name = b"a-000.firstphaseamplitudemicroamps"
    assert told(b"set " + name + b" 1", b"50;", b"get " + name)[1].endswith(b"FirstPhaseAmplitudeMicroAmps 1")
    damage(rig, lambda data: data.replace(name + b" 150", name + b" 1"))
    with pytest.raises(DeviceError, match="is '1' but 150 was sent"):
        rig.deliver(TRAIN)
    assert not rig.pulses()


def test_every_packet_is_short_and_whole_and_none_is_one_of_those_never_to_send():
    rig = make_rig()
    rig.driver.open()
    rig.deliver(replace(TRAIN, pulses=1))
    rig.driver.stop()
    assert all(packet.endswith(b";") and len(packet) < 1400 for packet in rig.wire.written)
    commands = b"".join(rig.wire.written).split(b";")
    assert not {b"set", b"set a-000.numberofstimpulses 0"} & set(commands)
    assert not any(command.startswith(b"set stimstepsizemicroamps") for command in commands)
    assert all(packet == RUN for packet in rig.wire.written if b"runmode run" in packet)


def test_reading_back_does_not_prove_an_upload_and_one_that_is_ignored_is_made_good(rig):
    emulator, said = told(ARM, b"execute uploadstimparameters a-900;", b"get a-000.stimenabled;", RUN, FIRE)
    assert (said, emulator.pulses) == (b"Return: StimEnabled True", [])
    rig.deliver(replace(TRAIN, amplitude_ua=2000))
    damage(rig, lambda data: data.replace(b"parameters a-000", b"parameters a-900", 1))
    rig.assert_delivers(TRAIN)


def test_a_phase_above_255_steps_would_be_uploaded_as_nothing_and_is_refused():
    rig = make_rig(current_step="1 uA")
    told(ARM, b"set a-000.secondphaseamplitudemicroamps 256;", UPLOAD, RUN, FIRE, emulator=rig.emulator)
    assert rig.emulator.pulses[0].phases == ((-100, 100), (0, 100))
    rig.driver.check(replace(TRAIN, amplitude_ua=255))
    with pytest.raises(TrainError, match="Use 255 uA"):
        rig.driver.check(replace(TRAIN, amplitude_ua=256))


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"width_us": 210}, "200 us or 300 us"),
        ({"amplitude_ua": 155}, "150 uA or 160 uA"),
        ({"contacts": (ContactShare(0, 100), ContactShare(1, -50), ContactShare(2, -50))}, "140 uA or 160 uA"),
        ({"asymmetry": 4}, "120 uA or 160 uA"),
        ({"asymmetry": 3, "width_us": 2000}, "second phase of 6000 us"),
        ({"period_us": 400}, "does not fit in a period"),
    ],
)
def test_what_rhx_would_round_or_accept_without_a_word_is_refused(change, remedy):
    with pytest.raises(TrainError, match=remedy):
        make_rig().driver.check(replace(TRAIN, **change))


def test_a_count_of_zero_keeps_the_one_before():
    train = b"set a-000.pulseortrain pulsetrain;set a-000.numberofstimpulses 3;"
    emulator, _ = told(ARM, train, UPLOAD, b"set a-000.numberofstimpulses 0;", UPLOAD, RUN, FIRE)
    assert len(emulator.pulses) == 3
    assert 0 not in make_rig().config.capabilities().pulses


def test_what_shares_a_packet_with_the_start_waits_for_the_end_and_the_stop_still_gets_through(rig):
    emulator, said = told(RUN + b"get runmode;" + STOP)
    assert (said, told(b"get runmode;", emulator=emulator)[1]) == (b"", b"Return: RunMode Run")
    rig.driver.program(TRAIN)
    joined = [RUN]
    damage(rig, lambda data: joined.pop() + data if joined else data)
    assert rig.driver.stop() is True
    rig.assert_off()


def test_a_stop_is_reported_before_it_is_done_so_no_upload_follows_at_once(rig):
    emulator, said = told(ARM, UPLOAD, RUN)[0], b"Return: RunMode Stop"
    assert told(STOP + b"get runmode;", emulator=emulator, then_us=0)[1] == said
    assert emulator.output_on
    times = {}
    damage(rig, lambda data: (times.update({data[:16]: rig.clock.now()}), data)[1])
    rig.deliver(TRAIN)
    rig.driver.program(replace(TRAIN, amplitude_ua=160))
    assert times[b"execute uploadst"] - times[b"set runmode stop"] >= 0.1


def test_an_upload_in_mid_run_ends_stimulation_so_a_board_that_someone_has_started_gets_none(rig):
    assert told(ARM, RUN, UPLOAD, FIRE)[0].pulses == []
    rig.host.wait(0.1)
    rig.emulator.receive(RUN)
    with pytest.raises(DeviceError, match="has changed to Run"):
        rig.driver.program(TRAIN)
    assert not any(b"upload" in packet for packet in rig.wire.written)


@pytest.mark.parametrize("key", [b"f9", b"f7"])
def test_a_trigger_that_does_nothing_gives_no_error_and_is_not_sent_again(rig, key):
    emulator, said = told(ARM, UPLOAD, FIRE, RUN, b"execute manualstimtriggerpulse f9;")
    assert (emulator.pulses, said) == ([], b"")
    damage(rig, lambda data: data.replace(b"f8;", key + b";"))
    with pytest.raises(DeviceError, match="No pulse in the stream"):
        rig.deliver(TRAIN)
    assert sum(b"manualstimtrigger" in packet for packet in rig.wire.written) == 1


def test_a_channel_stays_armed_until_an_upload_so_each_that_is_left_gets_one(rig):
    assert len(told(ARM, UPLOAD, b"set a-000.stimenabled false;", RUN, FIRE)[0].pulses) == 1
    rig.deliver(TRAIN)
    rig.assert_delivers(replace(TRAIN, channel=2))


def test_the_key_in_rhxs_window_fires_nothing_in_a_rest_and_is_a_fault_before_a_train(rig):
    rig.driver.program(TRAIN)
    rig.emulator.press("F8")
    rig.assert_off()
    rig.driver.margins = (3000, 0)  # as a sensor asks for them
    rig.clock.watch = lambda: rig.emulator.press("F8")
    with pytest.raises(DeviceError, match="not requested"):
        rig.driver.fire(rig.host.abort)
    assert not any(b"manualstimtrigger" in packet for packet in rig.wire.written)


def test_a_trigger_that_comes_twice_gives_one_train(rig):
    damage(rig, lambda data: data.replace(b"f8;", b"f8;execute manualstimtriggerpulse f8;"))
    rig.assert_delivers(replace(TRAIN, pulses=1))


@pytest.mark.parametrize("change", [b"set a-000.firstphaseamplitudemicroamps 2000;" + UPLOAD, "restart"])
def test_a_change_during_the_rest_is_noticed_before_the_board_runs(rig, change):
    rig.driver.program(TRAIN)
    rig.emulator.reboot() if change == "restart" else rig.emulator.receive(change)
    with pytest.raises(DeviceError, match="Nothing was fired"):
        rig.driver.fire(rig.host.abort)
    assert RUN not in rig.wire.written


def test_a_train_that_a_stop_has_cut_goes_on_at_the_next_run_even_if_disabled():
    train = b"set a-000.pulseortrain pulsetrain;set a-000.numberofstimpulses 20;"
    emulator, _ = told(ARM, train, UPLOAD, RUN, FIRE, STOP, b"set a-000.stimenabled false;", UPLOAD)
    assert len(emulator.pulses) < 10
    assert len(told(RUN, emulator=emulator, then_us=500_000)[0].pulses) == 20


@pytest.mark.parametrize("next_run", ["the same", "another", "the operator's"])
def test_after_our_stop_the_rest_of_a_train_never_comes(rig, next_run):
    rig.on_first_pulse(rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.deliver(LONG)
    assert rig.driver.stop()
    rig.host.abort.clear()
    if next_run == "the operator's":
        rig.emulator.receive(RUN)
        rig.assert_off()
        return
    if next_run == "another":
        rig.new_driver().open()
    rig.assert_delivers(TRAIN)
    assert len(rig.pulses()) < LONG.pulses


def test_the_compliance_flag_is_a_fault_that_names_the_contact(rig):
    rig.emulator.load_ohm = math.inf
    with pytest.raises(DeviceError, match="compliance limit on A-002"):
        rig.deliver(replace(LONG, channel=2))
    assert rig.driver.stop()
    assert len(rig.pulses()) <= 2


@pytest.mark.parametrize(("extra", "is_accepted"), [(1, True), (2, False), (-1, False)])
def test_the_period_may_be_one_sample_long_and_no_more(rig, extra, is_accepted):
    rig.emulator.board.extra_samples = extra
    if is_accepted:
        assert rig.deliver(TRAIN).pulses == 3
    else:
        with pytest.raises(DeviceError, match="not those of the train"):
            rig.deliver(TRAIN)


@pytest.mark.parametrize(
    ("about", "named"),
    [
        ({"Type": "ControllerRecordUSB3"}, "ControllerRecordUSB3"),
        ({"Version": "3.5.0"}, "RHX '3.5.0'"),
        ({"Synthetic": "True"}, "demonstration"),
        ({"Playback": "True"}, "playback"),
        ({"HeadstagePresent": "False"}, "no headstage"),
        ({"SampleRateHertz": "20000"}, "started with 20000 Hz"),
        ({"StimStepSizeMicroAmps": "0.5"}, "steps of 0.5 uA"),
    ],
)
def test_another_controller_version_or_mode_is_refused_by_name(about, named):
    rig = make_rig()
    rig.emulator.about |= about
    with pytest.raises(DeviceError, match=named):
        rig.driver.open()


def test_a_channel_that_is_not_plugged_in_is_refused_on_opening():
    rig = make_rig(channels={"a": "A-000", "b": "b7"})
    rig.emulator.headstages["b"] = 0
    with pytest.raises(DeviceError, match="no channel B-007"):
        rig.driver.open()


def test_rhx_that_has_stopped_listening_is_explained():
    with socket.socket() as ours:  # bound and not listening, as RHX is once its one client has left
        ours.bind(("127.0.0.1", 0))
        config = make_rig().config.model_copy(update={"port": f"127.0.0.1:{ours.getsockname()[1]}"})
        with pytest.raises(DeviceError, match="press Connect"):
            config.build(Host()).open()


def block(first, words):
    frames = (count.to_bytes(4, "little") + bytes.fromhex(words) for count in range(first, first + 128))
    return bytes.fromhex("08 7a f0 2e") + b"".join(frames)


def test_a_block_as_the_maker_lays_it_out():
    names = ("DIGITAL-IN-03", "analog-in-1", "B-000", "A-001")
    streams = sorted([*map(input_named, names), stim_stream(1)])
    assert [each.switch for each in streams] == [
        "a-001.tcpdataoutputenabled",
        "a-001.tcpdataoutputenabledstim",
        "b-000.tcpdataoutputenabled",
        "analog-in-1.tcpdataoutputenabled",
        "digital-in-03.tcpdataoutputenabled",
    ]
    data, decoder = block(7, "e883 0f81 187c 808c 0400"), FrameDecoder(5)
    words = np.concatenate([decoder.feed(data[:1000]), decoder.feed(data[1000:])])
    assert words.shape == (128, 5)
    assert [streams[at].decode(words[:, at])[0] for at in (0, 2, 3, 4)] == pytest.approx([195, -195, 1, 1])
    assert words[0, 1] == 0x8000 + 0x100 + 15


@pytest.mark.parametrize("second", [block(256, "0000"), block(128, "0000 0000"), block(128, "0000")[1:] + b"\0"])
def test_a_gap_or_another_layout_in_the_stream_is_a_fault(second):
    decoder = FrameDecoder(1)
    decoder.feed(block(0, "0000"))
    with pytest.raises(DeviceError, match="has a gap"):
        decoder.feed(second)
