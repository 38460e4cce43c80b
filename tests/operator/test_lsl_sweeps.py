"""What the shared path from sweep to reading keeps, and what it makes of units and of other waveforms."""

from dataclasses import replace

import numpy as np
import pytest

from safeopt_devices import Train, TrainError
from safeopt_devices.host import Host
from safeopt_devices.lsl.sensor import LslSensor
from tests.operator.test_lsl import ARTIFACT, TRAIN, Tape, config, measure


def read(tape, settings, train=TRAIN):
    sensor = LslSensor(settings, Host(clock=tape.clock), tape)
    sensor.open()
    sensor.arm(1, train)
    tape.clock.sleep(0.351 - tape.now())
    return sensor.read(1), sensor


def test_a_sweep_is_kept_for_each_pulse_and_its_window_gives_the_reading():
    _, sensor = read(Tape(), config(unit="uV"))
    sweeps = sensor.raw_sweeps(1)["soleus"]
    assert (sweeps.unit, sweeps.window_s, sweeps.pulses_s) == ("uV", (0.005, 0.045), (0, 0.05))
    assert sweeps.samples[:, np.isclose(sweeps.times_ms, 0)].ravel().tolist() == [930, 930]
    assert np.ptp(sweeps.samples[:, (sweeps.times_ms > 4.5) & (sweeps.times_ms < 45.5)], axis=1).tolist() == [120, 80]
    assert sensor.raw_sweeps(2) == {}


def test_with_no_marker_to_be_found_the_stretch_around_the_artifact_is_kept():
    tape = Tape()
    tape.samples[:, 2] = 0
    readings, sensor = read(tape, config())
    sweeps = sensor.raw_sweeps(1)["soleus"]
    assert np.isnan(readings["soleus"])
    assert (sweeps.pulses_s, sweeps.window_s, sweeps.samples.max()) == ((), None, 930)


@pytest.mark.parametrize(
    ("keys", "wanted", "reading"),
    [
        ({"unit": "uV"}, "mV", 0.12),
        ({"unit": "microvolts"}, "µV", 120),
        ({"unit": "uV", "metric": "area"}, "mV*ms", 0.6),
        ({"unit": "uV", "metric": "area"}, "uV s", 0.6),
        ({"unit": "counts", "signals": {"soleus": {"divisor": 40}}}, "mV", 3),
    ],
)
def test_a_reading_comes_in_its_signal_s_unit(keys, wanted, reading):
    tape = Tape()
    tape.samples[340:] = tape.samples[0]
    settings = config(**{"signals": {"soleus": {}}} | keys).with_units({"soleus": wanted})
    assert read(tape, settings, replace(TRAIN, pulses=1))[0]["soleus"] == pytest.approx(reading)


@pytest.mark.parametrize(
    ("keys", "wanted", "words"),
    [
        ({}, "mV", "give the `unit`"),
        ({"unit": "uV"}, "", "nothing says what a reading of 1 is"),
        ({"unit": "counts"}, "mV", "Give it a `divisor`"),
        ({"unit": "uV"}, "N", "Give it a `divisor`"),
        ({"unit": "uV", "metric": "area"}, "mV", "a unit like mV\\*ms"),
        ({"unit": "uV", "signals": {"soleus": {"divisor": 4000}}}, "mV", "would falsify"),
        ({"unit": "uV", "signals": {"soleus": {"divisor": 4000}}}, "nV", "would falsify"),
    ],
)
def test_a_unit_that_the_reading_would_not_be_in_is_refused(keys, wanted, words):
    with pytest.raises(ValueError, match=words):
        config(**{"signals": {"soleus": {}}} | keys).with_units({"soleus": wanted})


def test_a_ramp_is_read_at_its_full_pulses_alone_and_needs_a_marker():
    tape, ramp = Tape(), replace(TRAIN, ramp=1)
    tape.samples[300, :2] = tape.samples[0, :2]
    readings, _ = read(tape, config(), ramp)
    assert (readings["soleus"], readings["soleus_artifact"]) == pytest.approx((80 / 200, 900 / 200))
    with pytest.raises(TrainError, match="Give the sensor a `marker`"):
        config(**ARTIFACT).check(ramp)


def test_a_marker_may_jump_with_each_cycle_of_a_burst_which_the_window_must_follow():
    tape, bursts = Tape(), Train(0, 500, 200, 0, 50_000, 2, burst=3, carrier_us=2000)
    tape.samples[[302, 304, 352, 354], 2] = 5
    assert measure(tape, bursts, jitter="0 ms") == measure(Tape())
    for longer in (replace(bursts, burst=4), replace(TRAIN, width_us=1000, asymmetry=5)):
        with pytest.raises(TrainError, match="inside a pulse that lasts"):
            config().check(longer)
