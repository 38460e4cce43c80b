from dataclasses import replace

import pytest
from pydantic import ValidationError

from safeopt_devices import Delivery, DeviceError, Interrupted, ProtocolError, Train, TrainError
from safeopt_devices.conformance import Rig, StimulatorConformance
from safeopt_devices.text.codec import Codec
from safeopt_devices.text.config import TextConfig
from safeopt_simulators.firmware.text import TextEmulator
from tests.devices.scripted import Scripted, rewrite_commands, rewrite_replies

RANGES = {
    "channel": {"from": 1, "to": 2},
    "amplitude": {"from": "0 mA", "to": "5 mA", "step": "10 uA"},
    "pulse_width": {"from": "50 us", "to": "1 ms", "step": "10 us"},
    "gap": {"from": "0 us", "to": "1 ms", "step": "50 us"},
    "period": {"from": "5 ms", "to": "2 s", "step": "1 ms"},
    "pulses": {"from": 1, "to": 100},
}
WAVE = "{channel} {polarity} {amplitude_ma} {width_us} {gap_ms} {period_s} {pulses}"
ARDUINO = {
    "ranges": RANGES,
    "polarities": {"cathodic": "NEG", "anodic": "POS"},
    "identify": {"send": "ID?", "expect": "STIM v{any}"},
    "setup": {"send": "TRIGGER OFF", "expect": "OK"},
    "program": [{"send": f"SET {WAVE}", "expect": "OK"}],
    "read_back": [{"send": "GET", "expect": WAVE}],
    "fire": {"send": "GO", "expect": "OK"},
    "done": "DONE {delivered_pulses} {measured_ma}",
    "stop": {"send": "STOP", "expect": "OK"},
}
INSTRUMENT = {
    "ranges": RANGES | {"channel": 0, "gap": "100 us"},
    "terminator": "CR LF",
    "reply_terminator": "\r",
    "identify": {"send": "*IDN?", "expect": "MAKER,{any}"},
    "program": [{"send": "CURR {amplitude_a}"}, {"send": "WIDT {width_s};FREQ {frequency_hz};NCYC {pulses}"}],
    "read_back": [
        {"send": "CURR?", "expect": "{amplitude_a}"},
        {"send": "WIDT?;FREQ?;NCYC?", "expect": "{width_s};{frequency_hz};{pulses}"},
    ],
    "fire": {"send": "*TRG;*OPC?", "expect": "1"},
    "stop": {"send": "ABOR;*OPC?", "expect": "1"},
}
ONE_LINE = ARDUINO | {"program": [], "read_back": [], "fire": {"send": f"FIRE {WAVE}"}}
TRAIN = Train(2, 1230, 150, 100, 25_000, 3)


class TestArduinoConformance(StimulatorConformance):
    section = ARDUINO

    def make_config(self):
        return TextConfig(**self.section)

    def make_emulator(self, config):
        return TextEmulator(config)

    def make_dirty(self, emulator):
        emulator.receive(b"SET 1 NEG 5 100 0 1 100\nGO\nGO")


class TestInstrumentConformance(TestArduinoConformance):
    section = INSTRUMENT

    def make_dirty(self, emulator):
        emulator.receive(b"CURR 0.005\r\nWIDT 0.001;FREQ 1;NCYC 100\r\n*TRG;*OPC?\r\n*TR")


class TestOneLineConformance(TestArduinoConformance):
    section = ONE_LINE

    def make_dirty(self, emulator):
        emulator.receive(b"FIRE 1 NEG 5 100 0 1 100\nFIRE 1 NEG 5 100 0 1 10")


def opened(section=ARDUINO):
    config = TextConfig(**section)
    rig = Rig(config, TextEmulator(config))
    rig.driver.open()
    return rig


def test_a_session_is_these_bytes_and_numbers_are_compared_by_value():
    replies = {
        b"STOP\nSTOP\nID?\n": b"OK\r\nOK\r\nSTIM v2\r\n",
        b"ID?\n": b"STIM v2\r\n",
        b"TRIGGER OFF\n": b"OK\r\n",
        b"STOP\n": b"OK\r\n",
        b"SET 2 NEG 1.23 150 0.1 0.025 3\n": b"OK\r\n",
        b"GET\n": b"2 NEG 1.230 150.0 .1 +2.5E-02 3\r\n",
        b"GO\n": b"OK\r\nDONE 3 -1.21\r\n",
    }
    port = Scripted(replies.__getitem__)
    driver = TextConfig(port="x", **ARDUINO).build(port.host)
    driver.open()
    driver.program(TRAIN)
    start = port.clock.now()
    assert driver.fire(port.host.abort) == Delivery(3, 1210)
    assert port.clock.now() - start == pytest.approx(TRAIN.duration_us / 1e6, abs=1e-5)
    assert port.written == [*list(replies)[:6], b"GET\n", b"GO\n"]


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{amplitude_ua} {amplitude_ma} {amplitude_a}", "1230 1.23 0.00123"),
        ("{width_us} {width_ms} {width_s}", "150 0.15 0.00015"),
        ("{period_us} {period_ms} {period_s} {frequency_hz}", "25000 25 0.025 40"),
    ],
)
def test_d2_units_are_converted_exactly(template, text):
    assert Codec(TextConfig(**ARDUINO)).command(template, TRAIN) == text.encode() + b"\n"


def test_d4_a_frequency_that_cannot_be_written_exactly_is_refused():
    with pytest.raises(TrainError, match=r"Use 31\.25 Hz or 40 Hz"):
        Codec(TextConfig(**INSTRUMENT)).check(replace(TRAIN, channel=0, period_us=30_000))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stop": None}, "stop"),
        ({"stop": {"send": "STOP"}}, "expect"),
        ({"stop": {"send": "STOP", "expect": "{any}"}}, "any reply"),
        ({"stop": {"send": "STOP {channel}", "expect": "OK"}}, "no placeholders"),
        ({"stop": {"send": "GO", "expect": "OK"}}, "only `fire`"),
        ({"fire": {"send": "GO\nGO"}}, "printable"),
        ({"fire": {"send": "GO\x1b"}}, "printable"),
        ({"fire": {"send": "GO {pulses.__class__}"}}, "cannot stand"),
        ({"fire": {"send": "GO {pulses:>9999}"}}, "cannot stand"),
        ({"fire": {"send": "GO {{pulses}}"}}, "braces"),
        ({"fire": {"send": "GO {pulses}{channel}"}}, "between"),
        ({"fire": {"send": "GO"}, "done": None}, "nothing confirms the fire"),
        ({"program": {"send": f"SET {WAVE}"}, "read_back": []}, "nothing confirms"),
        ({"program": {"send": "SET " + WAVE.replace("{gap_ms}", "0")}}, "sends {gap_us}"),
        ({"program": {"send": "SET " + WAVE.replace("{polarity}", "NEG")}}, "sends {polarity}"),
        ({"program": {"send": WAVE.replace("{pulses}", "")}, "ranges": RANGES | {"pulses": 1}, "done": None}, "finite"),
        ({"ranges": RANGES | {"pulses": {"from": 0, "to": 9}}}, "for ever"),
        ({"ranges": RANGES | {"gap": 50}}, "unit"),
        ({"ranges": RANGES | {"gap": "0.5 us"}}, "whole"),
        ({"ranges": RANGES | {"gap": {"from": "5 us", "to": "50 us", "step": "10 us"}}}, "multiples"),
        ({"polarities": {"cathodic": "A;GO"}}, "pattern"),
        ({"polarities": {"cathodic": "A", "anodic": "A"}}, "different"),
    ],
)
def test_an_unsafe_description_is_refused(change, message):
    with pytest.raises(ValidationError) as caught:
        TextConfig(**ARDUINO | change)
    assert message in str(caught.value)


def test_a_config_survives_being_copied_with_a_port():
    config = TextConfig(**INSTRUMENT)
    assert config.model_copy(update={"port": "x"}).capabilities() == config.capabilities()


def test_d1_a_value_that_reads_back_differently_is_not_fired():
    rig = opened()
    rewrite_commands(rig.emulator, lambda data: data.replace(b"1.23", b"4.23"))
    with pytest.raises(ProtocolError, match=r"4\.23.*1\.23"):
        rig.deliver(TRAIN)
    assert not rig.pulses()


def test_a_half_written_fire_is_never_completed():
    rig = opened()
    rewrite_commands(rig.emulator, lambda data: data.replace(b"GO\n", b"GO"))
    with pytest.raises(DeviceError):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    rig.emulator.receive(b"GO")
    rig.new_driver().open()
    assert not rig.pulses()


def test_s3_a_late_ok_does_not_confirm_a_stop():
    rig = opened()
    rig.on_first_pulse(rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.deliver(replace(TRAIN, pulses=100))
    rewrite_replies(rig.emulator, lambda data: b"OK\n")
    assert not rig.driver.stop()


def test_s4_a_board_that_restarts_on_open_works_but_not_in_mid_run():
    rig = opened()
    start = rig.clock.now()
    rig.clock.watch = lambda: setattr(rig.wire, "deaf", rig.clock.now() < start + 2)
    rig.wire.deaf = True
    rig.new_driver().open()
    rig.assert_delivers(TRAIN)
    rig.emulator.reboot()
    with pytest.raises(ProtocolError, match="restarted"):
        rig.driver.keepalive()


def test_another_device_is_never_set_up_or_programmed():
    port = Scripted(lambda data: b"THERMOMETER\n")
    with pytest.raises(DeviceError, match="THERMOMETER"):
        TextConfig(port="x", **ARDUINO).build(port.host).open()
    assert set(port.written) == {b"STOP\nSTOP\nID?\n"}
