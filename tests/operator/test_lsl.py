"""The sensor on hand-made recordings, and on the simulator's fake amplifier."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from safeopt_devices import DeviceError, Interrupted, Train, TrainError
from safeopt_devices.clock import VirtualClock
from safeopt_devices.emg.metrics import response
from safeopt_devices.host import Host
from safeopt_devices.lsl.config import LslConfig
from safeopt_devices.lsl.description import column
from safeopt_devices.lsl.inlet import Stream
from safeopt_devices.lsl.sensor import LslSensor
from safeopt_simulators.sweeps import FakeAmplifier
from tests.operator.people import Scripted

TRAIN = Train(channel=0, amplitude_ua=500, width_us=200, gap_us=0, period_us=50_000, pulses=2)
ARTIFACT = {"marker": None, "artifact": {"channel": "soleus", "jump": 500}}


def config(**keys):
    return LslConfig.model_validate(
        {
            "driver": "lsl",
            "signals": {"soleus": {"divisor": 200}, "trunk": {"channel": 2, "divisor": 100}},
            "window": {"from": "5 ms", "to": "45 ms"},
            "marker": {"channel": "sync", "jump": 1},
            "clips_at": 1000,
            **keys,
        }
    )


class Tape:
    """One second at 1 kHz, with pulses at 300 and 350 ms, played `delay_s` late."""

    def __init__(self, delay_s=0.0):
        self.clock, self.delay_s, self.at = VirtualClock(), delay_s, 0
        self.stamps = np.arange(1000) / 1000
        self.samples = np.tile([30.0, -10.0, 0.0], (1000, 1))
        for start, size in ((300, 60), (350, 40)):
            self.samples[start] += [900, 1010, 5]
            self.samples[start + 10 : start + 15, 0] += size
            self.samples[start + 15 : start + 20, 0] -= size
            self.samples[start + 45, 1] += 10
            self.samples[start + 46, 1] += 300

    def open(self):
        return Stream("tape", 1000.0, ("Soleus", "", "sync"))

    def now(self):
        return self.clock.now()

    def pull(self):
        start, self.at = self.at, int(np.searchsorted(self.stamps, self.now() - self.delay_s))
        return self.samples[start : self.at], self.stamps[start : self.at]

    def flush(self):
        self.pull()

    def drop(self, rows):
        self.stamps, self.samples = np.delete(self.stamps, rows), np.delete(self.samples, rows, axis=0)


def measure(tape, train=TRAIN, armed_s=0.0, **keys):
    operator = Scripted()
    sensor = LslSensor(config(**keys), Host(clock=tape.clock, operator=operator), tape)
    sensor.open()
    tape.clock.sleep(armed_s)
    sensor.arm(1, train)
    tape.clock.sleep(0.351 - tape.now())
    return responses(sensor.read(1)), " ".join(operator.said)


def responses(readings):
    """Without the last digits, which only tell one sweep from another."""
    details = ("_artifact", "_first", "_second")
    return {name: round(value, 8) for name, value in readings.items() if not name.endswith(details)}


@pytest.mark.parametrize("timing", [{}, ARTIFACT])
@pytest.mark.parametrize("delay_s", [0, 0.12])
def test_peak_to_peak_is_timed_by_the_stream_and_leaves_out_the_artifact(timing, delay_s):
    assert measure(Tape(delay_s), **timing) == ({"soleus": 120 / 200, "trunk": 10 / 100}, "")


def test_whole_numbers_with_one_range_read_alike_only_if_their_sweeps_are_alike():
    def reading(tape):
        return response(tape.samples[None, 305:345, 0], "peak_to_peak", 30, 1000)

    other = Tape()
    other.samples[330, 0] += 1
    assert reading(Tape()) == reading(Tape()) != reading(other) == pytest.approx(120)


def test_the_area_is_rectified_about_the_baseline_in_units_times_ms():
    assert measure(Tape(), metric="area")[0] == pytest.approx({"soleus": 600 / 200, "trunk": 5 / 100})


def test_blanking_cuts_the_start_of_a_window_and_a_muscle_may_have_its_own():
    signals = {"soleus": {"divisor": 200, "window": {"from": "0 ms", "to": "14 ms"}}}
    assert measure(Tape(), signals=signals)[0] == {"soleus": 60 / 200}


@pytest.mark.parametrize("timing", [{}, ARTIFACT])
def test_a_pulse_that_the_host_sent_late_is_still_found(timing):
    assert measure(Tape(), Train(0, 500, 200, 0, 46_000, 2), jitter="0 ms", **timing)[0]["soleus"] == 0.6


def test_one_marker_can_stand_for_a_whole_train():
    tape = Tape()
    tape.samples[300:351, 2] = 5
    assert measure(tape, marker={"channel": 3, "jump": 1, "per": "train"})[0]["soleus"] == 0.6


@pytest.mark.parametrize(
    ("rows", "value", "why"),
    [
        (362, 1000, "clipped"),
        (312, -995, "clipped"),
        (slice(351, 400), 30, "flat"),
        (320, np.nan, "missing"),
        (290, np.inf, "missing"),
    ],
)
def test_o6_one_bad_sweep_leaves_that_muscle_without_a_reading(rows, value, why):
    tape = Tape()
    tape.samples[rows, 0] = value
    readings, said = measure(tape)
    assert math.isnan(readings["soleus"])
    assert readings["trunk"] == 0.1
    assert why in said


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        (slice(360, 370), "gap"),
        (slice(280, 299), "gap"),
        (slice(370, None), "stopped"),
        (slice(200, None), "no pulse"),
        (slice(310, 320), "pulse 2 of 2"),
    ],
)
def test_o6_lost_samples_give_no_readings_within_the_timeout(rows, why):
    tape = Tape()
    tape.drop(rows)
    readings, said = measure(tape)
    assert np.isnan(list(readings.values())).all()
    assert why in said
    assert tape.now() < 2.7


@pytest.mark.parametrize("pulses", [1, 2])
@pytest.mark.parametrize("stray", [10, 100, 250, 290])
def test_a_stray_marker_is_never_taken_for_a_pulse(pulses, stray):
    tape = Tape()
    tape.samples[350, 2] *= pulses - 1
    tape.samples[stray, 2] = 5
    assert math.isnan(measure(tape, Train(0, 500, 200, 0, 50_000, pulses))[0]["soleus"])


def test_a_lagging_stream_does_not_pass_off_the_last_train_as_this_one():
    readings, said = measure(Tape(delay_s=0.3), armed_s=0.45)
    assert math.isnan(readings["soleus"])
    assert "no pulse" in said


def test_a_dead_amplifier_is_a_fault_before_the_train():
    tape = Tape()
    with pytest.raises(DeviceError, match="No fresh samples"):
        measure(tape, armed_s=2)
    assert tape.now() < 4.2


def test_a_wait_heeds_a_stop_and_a_read_needs_its_own_arming():
    tape = Tape()
    host = Host(clock=tape.clock)
    sensor = LslSensor(config(), host, tape)
    sensor.open()
    sensor.arm(1, TRAIN)
    with pytest.raises(DeviceError, match="not armed"):
        sensor.read(2)
    host.keepalive, armed_s = host.abort.set, tape.now()
    with pytest.raises(Interrupted):
        sensor.read(1)
    assert tape.now() - armed_s < 0.05


def test_the_window_must_lie_between_the_pulses():
    config().check(Train(0, 500, 200, 0, 45_001, 2))
    config().check(Train(0, 500, 2500, 0, 10_000, 1))
    with pytest.raises(TrainError, match=r"below 22\.22 Hz"):
        config().check(Train(0, 500, 200, 0, 45_000, 2))
    with pytest.raises(TrainError, match="`blank`"):
        config().check(Train(0, 500, 2500, 1, 50_000, 1))
    with pytest.raises(DeviceError, match="next pulse"):
        measure(Tape(), Train(0, 500, 200, 0, 25_000, 2))


@pytest.mark.parametrize(
    "keys",
    [
        {"marker": None},
        {"artifact": {"channel": 1, "jump": 1}},
        {"window": {"from": 5, "to": 45}},
        {"blank": "45 ms"},
        {"signals": {"soleus": {"divisor": 0}}},
        {"stream": "x' or type='EEG"},
    ],
)
def test_a_section_that_cannot_measure_is_refused(keys):
    with pytest.raises(ValidationError):
        config(**keys)


@pytest.mark.parametrize("channel", ["0", "5", "biceps", "2", "emg"])
def test_a_channel_that_is_absent_or_ambiguous_is_refused(channel):
    with pytest.raises(DeviceError, match="1 2, 2 EMG, 3 emg, 4"):
        column(Stream("amp", 1000.0, ("2", "EMG", "emg", "")), channel)


@given(
    soleus=st.floats(0, 3),
    trunk=st.floats(-0.1, 3),
    metric=st.sampled_from(["peak_to_peak", "area"]),
    timing=st.sampled_from([{}, ARTIFACT, {"marker": {"channel": 4, "jump": 1, "per": "train"}}]),
    pulses=st.integers(1, 5),
    period_us=st.integers(45_001, 100_000),
    rest_s=st.floats(0, 1),
)
def test_the_simulators_sweeps_read_as_the_subject_responded(soleus, trunk, metric, timing, pulses, period_us, rest_s):
    clock = VirtualClock()
    settings = config(metric=metric, **timing)
    amplifier = FakeAmplifier(settings, clock)
    sensor = LslSensor(settings, Host(clock=clock), amplifier)
    sensor.open()
    train = Train(0, 500, 200, 0, period_us, pulses)
    for trial in (1, 2):
        sensor.arm(trial, train)
        clock.sleep(rest_s)
        amplifier.evoke(clock.now(), train, {"soleus": soleus / trial, "trunk": trunk})
        clock.sleep(train.duration_us / 1e6)
        readings = sensor.read(trial)
        assert responses(readings) == pytest.approx({"soleus": soleus / trial, "trunk": max(trunk, 0)}, abs=0.002)
        assert all(readings[name] > 0 for name in settings.alive_signals().values())


def test_the_fake_amplifier_clips_and_reads_its_noise_when_nothing_fires():
    clock = VirtualClock()
    amplifier = FakeAmplifier(config(), clock)
    sensor = LslSensor(config(), Host(clock=clock), amplifier)
    sensor.open()
    sensor.arm(1, None)
    assert 0 < sensor.read(1)["soleus"] < 0.002
    sensor.arm(2, TRAIN)
    amplifier.evoke(clock.now(), TRAIN, {"soleus": 50, "trunk": math.nan})
    readings = responses(sensor.read(2))
    assert 1 < readings.pop("soleus_clipped") < 50
    assert np.isnan(list(readings.values())).all()
