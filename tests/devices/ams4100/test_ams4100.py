"""The Model 4100's driver and emulator. Commands and replies are typed from the maker's description."""

from dataclasses import replace

import pytest

import safeopt_configs
from safeopt_devices import DeviceError, Interrupted, ProtocolError, Train, TrainError
from safeopt_devices.ams4100.config import Ams4100Config
from safeopt_devices.conformance import StimulatorConformance
from safeopt_hil import load_study
from safeopt_simulators.bench import Bench
from safeopt_simulators.firmware.ams4100 import Ams4100Emulator
from safeopt_simulators.spinal import SpinalCord
from tests.devices.binary_rig import DAMAGES, BinaryRig, damage, once

TRAIN = Train(channel=1, amplitude_ua=1000, width_us=200, gap_us=50, period_us=25_000, pulses=3, asymmetry=4)
WHOLE = ((-1000, 200), (0, 50), (250, 800))
FREE_RUNNING = b"1001 s t free\r1001 s a run\r"


def configure(**keys):
    return Ams4100Config(**{"port": "COM7", "maximum": "20 mA"} | keys)


class TestAms4100(StimulatorConformance):
    def make_config(self):
        return configure()

    def make_emulator(self, config):
        return Ams4100Emulator(config)

    def make_dirty(self, emulator):
        """It runs free on top of a direct current, and a trigger lacks only its CR."""
        emulator.receive(b"1001 s m 7 6 5000\r" + FREE_RUNNING + b"1001 s t one")


def unopened(**keys):
    return BinaryRig(configure(**keys), Ams4100Emulator(configure()))


def opened():
    rig = unopened()
    rig.driver.open()
    rig.written.clear()
    return rig


def said(rig):
    return [data.decode().removesuffix("\r") for data in rig.written]


def test_the_emulator_gives_the_makers_two_examples():
    emulator = Ams4100Emulator(configure())
    emulator.stored[11, 2] = 1
    emulator.receive(b"g m 11 2\r")
    assert emulator.transmit() == b"g m 11 2\r\r\n1\r\n*\r\n"
    emulator.receive(b"1001 s m 10 2 3\r")
    assert emulator.transmit() == b"1001 s m 10 2 3\r\r\n*\r\n"


def test_in_the_emulator_a_setting_takes_effect_only_at_the_next_run():
    emulator = Ams4100Emulator(configure())
    emulator.receive(b"1001 set active run\r1001 set menu,11,7,1000\r1001 s t one\r")
    emulator.advance(10**6)
    assert {pulse.phases for pulse in emulator.pulses} == {((5000, 1000),)}  # the 5 V of power-up, into 1 kilohm


def test_opening_uses_odd_parity_and_stops_before_it_sets_anything():
    rig = unopened()
    assert rig.driver.open().detail == "serial number 41007, firmware M2_F1"
    assert (rig.settings.baud, rig.settings.parity) == (115200, "O")
    assert said(rig)[:4] == ["g r", "1001 s a stop", "1001 s r open", "1001 s t none"]
    assert {"1001 s m 7 0 0", "1001 s m 0 0 1", "1001 s m 0 5 0", "1001 s m 7 6 0"} <= set(said(rig))
    assert not any(" s m 0 4" in line for line in said(rig))  # which would overwrite the owner's saved settings


def test_a_train_with_the_gap_in_item_8_and_the_second_phase_in_item_9():
    rig = opened()
    rig.driver.program(TRAIN)
    assert said(rig) == [
        *("1001 s m 10 7 -1000", "1001 s m 10 10 250", "1001 s m 7 2 75000", "1001 s m 7 3 75000", "1001 s m 10 4 3"),
        *("1001 s m 10 5 25000", "1001 s m 10 6 200", "1001 s m 10 8 50", "1001 s m 10 9 800"),
    ]
    rig.written.clear()
    rig.driver.fire(rig.host.abort)
    assert {"g m 0 0", "g m 10 7", "g m 10 10"} <= set(said(rig)[:19])
    assert said(rig)[19:23] == ["g c", "1001 s a run", "g c", "1001 s t one"]
    assert (set(said(rig)[23:-1]), said(rig)[-1]) == ({"g c"}, "1001 s a stop")
    assert [pulse.phases for pulse in rig.emulator.pulses] == [WHOLE] * 3


def test_a_burst_on_a_carrier_is_one_of_the_units_trains():
    rig = opened()
    rig.driver.program(Train(1, 1000, 40, 0, 33_333, 30, burst=10, carrier_us=100))
    wanted = {"7 2 1000", "7 3 33333", "7 4 30", "10 4 10", "10 5 100"}
    assert wanted <= {line.removeprefix("1001 s m ") for line in said(rig)}


def test_5_v_left_from_voltage_mode_never_stands_as_a_current():
    rig, seen = unopened(), []
    rig.emulator.stored[4, 0] = 1
    rig.incoming = lambda data: seen.append((rig.emulator.stored[0, 0], rig.emulator.stored[10, 7])) or data
    rig.driver.open()
    assert (seen[0], seen[-1]) == ((0, 5_000_000), (1, 0))
    assert (1, 5_000_000) not in seen


@pytest.mark.parametrize("left", [b"1001 s m 7 6 5000\r", b"1001 s m 0 0 3\r"])
def test_a_direct_current_or_an_analogue_input_is_out_of_force_before_the_relay_closes(left):
    rig, live = unopened(), []
    rig.emulator.receive(left + b"1001 s a run\r1001 s a stop\r1001 s r open\r")
    rig.incoming = lambda data: live.append(rig.emulator.output_on and not rig.emulator.relay_open) or data
    rig.driver.open()
    assert not any(live)
    assert not rig.emulator.relay_open


def test_the_trigger_input_is_dead_during_the_rest():
    rig = opened()
    rig.driver.program(TRAIN)
    rig.emulator.trigger()
    rig.rest(1.0)
    assert not rig.emulator.pulses


MEDDLING = {
    "mode read back": lambda unit: unit.stored.update({(0, 0): 0}),
    "second amplitude read back": lambda unit: unit.stored.update({(10, 10): 1000}),
    "free run": lambda unit: setattr(unit, "free_run", True),
    "enable button out": lambda unit: setattr(unit, "button_in", False),
    "relay open": lambda unit: setattr(unit, "relay_open", True),
    "restarted": lambda unit: unit.reboot(),
}


@pytest.mark.parametrize("words", MEDDLING)
def test_a_change_during_the_rest_is_a_fault_before_timing_starts(words):
    rig = opened()
    rig.driver.program(TRAIN)
    MEDDLING[words](rig.emulator)
    rig.rest(3.0)
    with pytest.raises(ProtocolError, match=words):
        rig.driver.fire(rig.host.abort)
    assert "1001 s a run" not in said(rig)


def test_a_restart_within_a_long_train_is_a_fault():
    rig = opened()
    rig.after(0.1, rig.emulator.reboot)
    with pytest.raises(ProtocolError, match="timing stopped"):
        rig.deliver(replace(TRAIN, pulses=120))


@pytest.mark.parametrize("reply", [b"Warning: over 50 V\r\n", b"Warning: over 50 V\r\n*\r\n", b"?", b"BAD\r\n"])
def test_a_warning_or_a_refusal_after_run_is_never_answered_and_nothing_is_triggered(reply):
    rig = opened()
    rig.incoming = once(lambda data: b"s a run" in data, lambda data: b"1001 s a run\r\r\n" + reply)
    with pytest.raises(DeviceError, match=r"50 V|refused"):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    assert said(rig)[-5:] == ["1001 s a run", "1001 s a stop", "1001 s r open", "1001 s t none", "g c"]


def test_a_trigger_whose_reply_is_lost_is_never_sent_again():
    rig = opened()
    rig.incoming = once(lambda data: b"s t one" in data, lambda data: b"")
    with pytest.raises(DeviceError, match="No reply"):
        rig.deliver(TRAIN)
    assert rig.driver.stop()
    assert (said(rig).count("1001 s t one"), len(rig.emulator.pulses)) == (1, 3)


def test_a_wrong_pin_is_found_on_opening_and_the_stop_is_not_confirmed():
    rig = unopened(pin="1204")
    with pytest.raises(ProtocolError, match="`pin`"):
        rig.driver.open()
    assert rig.clock.now() < 0.2  # no wait for a * that never comes
    assert not rig.driver.stop()


def test_firmware_m1_is_sent_no_pin():
    rig = unopened()
    rig.emulator.revision = "M1_F1"
    rig.driver.open()
    rig.deliver(TRAIN)
    assert "s t one" in said(rig)


@pytest.mark.parametrize("revision", ["M3_F2", "Model 3800"])
def test_an_unknown_firmware_is_refused_by_name_unless_the_study_names_it(revision):
    rig, vouched = unopened(), unopened(firmware=revision.lower())
    rig.emulator.revision = vouched.emulator.revision = revision
    with pytest.raises(ProtocolError, match=f"(?i)'{revision}'"):
        rig.driver.open()
    assert said(rig) == ["g r"]
    assert vouched.driver.open().detail.endswith(revision.upper())


@pytest.mark.parametrize("after_ms", [0.2, 9, 24, 26, 40])
def test_a_stop_lands_between_pulses_within_50_ms(after_ms):
    rig = opened()
    rig.after(after_ms / 1000, rig.host.abort.set)
    began = rig.clock.now()
    with pytest.raises(Interrupted):
        rig.deliver(replace(TRAIN, width_us=2000))
    assert rig.driver.stop()
    assert rig.sent[-4][0] - began - after_ms / 1000 < 0.05
    assert {pulse.phases for pulse in rig.emulator.pulses} == {((-1000, 2000), (0, 50), (250, 8000))}


@pytest.mark.parametrize("kind", DAMAGES)
def test_no_one_damaged_byte_in_a_trial_or_its_stop_gives_a_wrong_pulse_or_leaves_it_on(kind):
    clean = opened()
    clean.deliver(TRAIN)
    clean.driver.stop()
    stream = b"".join(clean.written)
    for position in (*range(0, stream.index(b"g c"), 7), *range(stream.index(b"g c"), len(stream))):
        rig = opened()
        rig.outgoing = damage(position, DAMAGES[kind])
        try:
            rig.deliver(TRAIN)
        except DeviceError:
            assert len(rig.emulator.pulses) <= 3
        assert rig.driver.stop(), position
        assert not rig.emulator.output_on
        assert {pulse.phases for pulse in rig.emulator.pulses} <= {WHOLE}


@pytest.mark.parametrize(
    ("train", "words"),
    [
        (replace(TRAIN, amplitude_ua=1001), "Use 1000 uA or 1004 uA"),
        (replace(TRAIN, amplitude_ua=20_004), "Use 20000 uA"),
        (Train(1, 1000, 40, 0, 990, 2, burst=10, carrier_us=100), "at least 1000 us"),
        (replace(TRAIN, period_us=10**6, pulses=9361), "at most 9360 pulses"),
    ],
)
def test_what_it_cannot_make_is_refused_with_what_it_can(train, words):
    with pytest.raises(TrainError, match=words):
        unopened().driver.check(train)


def test_over_tcp_a_late_greeting_is_discarded():
    rig = unopened(port="socket://127.0.0.1:23")  # never opened: the rig is the port
    rig.after(0.9, lambda: rig.emulator.outbox.extend(b"\xff\xfb\x01Welcome?\r\n"))
    rig.driver.open()
    assert rig.sent[0][0] > 1.0


def test_a_train_over_a_real_socket():
    study = load_study(safeopt_configs.path("ams4100"))
    with Bench(study, SpinalCord(study)).serve(sockets=True) as bench:
        host = bench.host()
        driver = bench.study.stimulator.build(host)
        driver.open()
        driver.program(TRAIN)
        driver.fire(host.abort)
        assert driver.stop()
        driver.close()
    assert [pulse.phases for pulse in bench.emulator.pulses] == [WHOLE] * 3
