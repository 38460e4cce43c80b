"""Each way in which an NI device can mislead a client: on the stand-in with typed calls, and then on the driver."""

import sys
from dataclasses import replace

import pytest

from safeopt_devices import DeviceError, Interrupted, Train, TrainError
from safeopt_devices.errors import LinkError
from safeopt_devices.library import load_library
from safeopt_devices.nidaq import codec
from safeopt_devices.nidaq.config import NidaqRouterConfig
from safeopt_simulators.firmware.nidaqmx_stand_in import DaqError
from tests.devices.nidaq.rig import DS8R, make_rig

TRAIN = Train(0, 2000, 200, 0, 20_000, 3)
WIDE = Train(0, 2000, 4000, 0, 25_000, 10)
DS8R_TRAIN = Train(1, 20_000, 200, 1, 20_000, 5)


@pytest.fixture
def rig():
    rig = make_rig()
    rig.driver.open()
    rig.wire.calls.clear()
    return rig


def output_task(rig, library=None):
    task = (library or rig.host.load_library("nidaqmx")).Task()
    task.ao_channels.add_ao_voltage_chan("Dev1/ao0", min_val=-10.0, max_val=10.0)
    return task


def names(rig):
    return [" ".join(call[:2]).strip() for call in rig.wire.calls]


def test_a_buffer_starts_and_ends_at_zero_and_each_phase_is_whole_samples():
    volts = codec.isolator_volts(Train(0, 2000, 100, 50, 1000, 1, asymmetry=2), 50, 1000, 1000.0)
    assert volts.tolist() == [0] * 20 + [-2, -2, 0, 1, 1, 1, 1] + [0] * 20


def test_an_output_keeps_its_last_voltage_when_it_is_stopped():
    rig = make_rig()
    task = output_task(rig)
    task.timing.cfg_samp_clk_timing(1000.0, samps_per_chan=4)
    task.write([0.0, -2.0, 2.0, 0.0])
    task.start()
    rig.wire.sleep(0.0015)
    task.close()
    rig.wire.sleep(1.0)
    assert rig.emulator.output_on
    assert rig.emulator.volts[0] == -2


@pytest.mark.parametrize("after_s", [0.0005, 0.003, 0.006, 0.012, 0.0245, 0.028])
def test_a_stop_at_any_moment_waits_for_the_pulse_and_then_writes_zero(rig, after_s):
    def interrupt():
        rig.clock.watch = lambda: None
        rig.clock.sleep(after_s)
        rig.host.abort.set()

    rig.driver.program(WIDE)
    rig.clock.watch = interrupt
    with pytest.raises(Interrupted):
        rig.driver.fire(rig.host.abort)
    asked_s = rig.clock.now()
    assert rig.driver.stop() is True
    assert rig.clock.now() - asked_s <= 0.013
    assert names(rig)[-6:] == ["abort ao", "abort ao", "add", "write ao", "abort ao", "abort ao"]
    assert {pulse.phases for pulse in rig.pulses()} == {((-2000, 4000), (0, 0), (2000, 4000))}
    rig.assert_off()


@pytest.mark.parametrize("call", range(8))
def test_whichever_call_fails_once_the_output_ends_at_zero(rig, call):
    rig.wire.loses_reply = lambda: len(rig.wire.calls) == call + 1
    with pytest.raises(DeviceError):
        rig.deliver(replace(WIDE, period_us=8010, pulses=200))  # nearly always inside a pulse
    assert rig.driver.stop() is True
    rig.assert_off()
    assert rig.emulator.volts == [0, 0, 0, 0]


def test_closing_in_mid_train_with_no_stop_leaves_zero_too(rig):
    rig.on_first_pulse(rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.deliver(replace(WIDE, period_us=8010, pulses=200))
    rig.driver.close()
    rig.assert_off()


def test_a_lost_abort_is_sent_again(rig):
    rig.on_first_pulse(rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.deliver(replace(TRAIN, pulses=200))
    rig.wire.deaf, began_s = True, rig.clock.now()
    rig.clock.watch = lambda: setattr(rig.wire, "deaf", rig.clock.now() < began_s + 0.4)
    assert rig.driver.stop() is True
    rig.assert_off()
    assert len(rig.pulses()) < 30


def test_opening_writes_zero_to_each_output_and_needs_no_reset():
    rig = make_rig(channels={"a": "ao0", "b": "AO 2"})
    for output in range(3):
        rig.emulator.set_output(output, 1.0)
    rig.driver.open()
    assert rig.emulator.volts == [0, 1, 0, 0]


def test_one_sample_starts_a_task_by_default_so_a_train_is_written_not_to(rig):
    other = make_rig()
    output_task(other).write(1.5)
    assert other.emulator.volts[0] == 1.5
    rig.driver.program(TRAIN)
    assert names(rig) == ["add", "clock ao", "write ao"]
    assert rig.wire.calls[-1][-1] is False


def test_a_buffer_is_played_again_to_fill_the_default_count_so_the_count_is_given(rig):
    other = make_rig()
    task = output_task(other)
    task.timing.cfg_samp_clk_timing(1000.0)
    task.write([0.0, -1.0, 1.0, 0.0])
    task.start()
    other.wire.sleep(2.0)
    assert len(other.pulses()) == 250
    rig.driver.program(TRAIN)
    assert rig.wire.calls[1] == ("clock", "ao", 100_000, True, 100 + 4040 + 100)


def test_a_rate_that_is_granted_otherwise_is_refused(rig, monkeypatch):
    monkeypatch.setattr("safeopt_simulators.firmware.nidaq.TIMEBASE_HZ", 1_050_000)
    with pytest.raises(DeviceError, match="would make 105000"):
        rig.driver.program(TRAIN)
    assert "write ao" not in names(rig)


def test_a_train_that_never_ends_is_a_fault(rig):
    rig.emulator.on_generated = lambda task: 7
    with pytest.raises(DeviceError, match="did not end"):
        rig.deliver(TRAIN)


def test_a_restart_during_the_rest_is_a_fault_and_fires_nothing(rig):
    rig.driver.program(TRAIN)
    rig.emulator.reboot()
    with pytest.raises(DeviceError, match="-201003"):
        rig.driver.fire(rig.host.abort)
    assert rig.driver.stop() is True
    assert not rig.pulses()


@pytest.mark.parametrize(
    ("about", "named"),
    [
        ({"is_simulated": True}, "simulated device"),
        ({"product_type": "USB-6008"}, "not an NI USB-6008"),
        ({"product_type": "NI 9264"}, "9264"),
        ({"ao_samp_clk_supported": False}, "USB-6363 has no clock"),
        ({"ao_voltage_rngs": [0.0, 5.0]}, "no output of ±10 V"),
        ({"ao_max_rate": 5000.0}, "at most 5000 samples"),
    ],
)
def test_a_model_that_is_unknown_or_unable_is_refused_by_name(about, named):
    rig = make_rig()
    vars(rig.emulator.about).update(about)
    with pytest.raises(DeviceError, match=named):
        rig.driver.open()


@pytest.mark.parametrize(
    ("code", "remedy"),
    [(-200220, "NI MAX as the `port`"), (-201003, "cable"), (-50103, "Another program"), (-200621, "did not keep up")],
)
def test_an_error_comes_with_its_remedy(rig, code, remedy):
    def fail(task):
        raise DaqError("NI's words.", code)

    rig.emulator.on_start = fail
    with pytest.raises(LinkError, match=f"{code}.*NI's words.*{remedy}"):
        rig.deliver(TRAIN)


def test_without_the_package_the_extra_is_named(monkeypatch):
    rig = make_rig()
    monkeypatch.setitem(sys.modules, "nidaqmx", None)
    rig.host.load_library = load_library
    with pytest.raises(LinkError, match=r"\.\[nidaq\]"):
        rig.driver.open()
    assert rig.driver.stop() is False


def test_a_train_that_no_buffer_holds_is_refused(rig):
    with pytest.raises(TrainError, match="within 60 s"):
        rig.driver.check(replace(TRAIN, pulses=3002))


def test_a_ds8rs_triggers_are_timed_by_the_device_and_it_is_enabled_only_meanwhile():
    rig = make_rig(DS8R)
    rig.driver.open()
    rig.driver.program(DS8R_TRAIN)
    [volts] = rig.wire.calls[-1][2]
    assert (volts.max(), volts.min(), volts.sum()) == (5, 0, 5 * 5 * 5)  # five triggers of 5 V and 50 us
    assert not rig.emulator.output_on
    assert rig.driver.fire(rig.host.abort).pulses == 5
    starts = [pulse.start_us for pulse in rig.pulses()]
    assert starts == list(range(starts[0], starts[0] + 100_000, 20_000))
    assert not rig.emulator.output_on


@pytest.mark.parametrize(
    "change", [{"period_us": 990}, {"burst": 2, "carrier_us": 500}, {"burst": 2, "carrier_us": 1000, "period_us": 1500}]
)
def test_triggers_faster_than_a_ds8r_takes_are_refused(change):
    with pytest.raises(TrainError, match=r"1000 us|1 kHz"):
        make_rig(DS8R).driver.check(replace(DS8R_TRAIN, **change))


def test_a_trigger_cable_that_is_off_shows_in_the_ds8rs_count():
    rig = make_rig(DS8R)
    rig.driver.open()
    rig.emulator.parts["ds8r"].rear_trigger = lambda: None
    with pytest.raises(DeviceError, match="0 pulses"):
        rig.deliver(DS8R_TRAIN)


def test_when_the_daq_is_lost_in_mid_train_the_ds8r_is_disabled_at_once():
    rig = make_rig(DS8R)
    rig.driver.open()
    rig.on_first_pulse(lambda: setattr(rig.wire, "unplugged", True))
    with pytest.raises(DeviceError):
        rig.deliver(replace(DS8R_TRAIN, pulses=100))
    assert rig.driver.stop() is False
    rig.assert_off()
    assert len(rig.pulses()) <= 2


@pytest.mark.parametrize(
    ("mode", "lines", "fifth", "spare"),
    [("4:8", "port0/line0:3", "1010", "0001"), ("1 : 1", "Port1/Line0:7", "00001000", "00000001")],
)
def test_a_d188s_lines_change_together_and_rest_on_the_spare(rig, mode, lines, fifth, spare):
    config = NidaqRouterConfig(port="Dev1", mode=mode, lines=lines, channels={"L 2": 5}, spare=8, delay="20 ms")
    router = config.build(rig.host)
    router.open()
    began_s = rig.clock.now()
    router.select(1, "l2")
    assert rig.clock.now() - began_s == pytest.approx(0.021)
    router.close()
    written = ["".join(f"{level:.0f}" for level in call[2].ravel()) for call in rig.wire.calls if call[0] == "write"]
    assert written == [spare, fifth, spare]
    rig.assert_delivers(TRAIN)  # the stimulator on the same device is still open


def test_a_phase_of_a_few_steps_of_the_converter_is_refused_as_it_could_not_be_balanced():
    driver = make_rig({"isolator": {"gain": "10 mA/V", "maximum": "100 mA"}}).driver
    with pytest.raises(TrainError, match="Use 156 uA"):
        driver.check(replace(TRAIN, amplitude_ua=152))
    with pytest.raises(TrainError, match="at least 624 uA"):
        driver.check(replace(TRAIN, amplitude_ua=620, asymmetry=4))
    driver.check(replace(TRAIN, amplitude_ua=624, asymmetry=4))
