"""An amplifier that cannot see, lags, or is not what the study describes. All on the fake inlet and a virtual clock."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

from safeopt_devices import DeviceError, Train
from safeopt_devices.clock import VirtualClock
from safeopt_devices.host import Host
from safeopt_devices.lsl.sensor import LslSensor
from safeopt_simulators.sweeps import AmplifierFaults, FakeAmplifier
from tests.operator.people import Scripted
from tests.operator.test_lsl import config

PULSE = Train(channel=0, amplitude_ua=500, width_us=200, gap_us=0, period_us=50_000, pulses=1)
SHORT_WINDOW = {"from": "3 ms", "to": "13 ms"}
IN_VOLTS = {"signals": {"trunk": {"divisor": 0.002}}, "clips_at": 0.01}
IN_MICROVOLTS = {"signals": {"trunk": {"divisor": 2000}}, "clips_at": 10_000}


class Rig:
    """`says` changes what the stream says of itself."""

    def __init__(self, faults=None, says=None, **keys):
        self.clock, self.operator, self.config = VirtualClock(), Scripted(), config(**keys)
        self.amplifier = FakeAmplifier(self.config, self.clock)
        self.faults = self.amplifier.faults = faults or AmplifierFaults()
        stream = replace(self.amplifier.open(), **says or {})
        self.amplifier.open = lambda: stream
        self.sensor = LslSensor(self.config, Host(clock=self.clock, operator=self.operator), self.amplifier)
        self.sensor.open()

    def trial(self, train=PULSE, trunk=0.2):
        self.sensor.arm(1, train)
        if train:
            self.clock.sleep(0.1)
            self.fired_s = self.clock.now()
            self.amplifier.evoke(self.fired_s, train, {"soleus": 0.5, "trunk": trunk})
        return self.sensor.read(1)

    def tamper(self, change):
        """Pass the samples and the stamps of every pull through `change`."""
        pull = self.amplifier.pull
        self.amplifier.pull = lambda: change(*pull())


def test_each_signal_shows_an_artifact_that_grows_with_the_current():
    rig = Rig()
    assert rig.config.alive_signals() == {"soleus": "soleus_artifact", "trunk": "trunk_artifact"}
    weak, strong, none = (rig.trial(replace(PULSE, amplitude_ua=ua), 0) for ua in (100, 1000, 0))
    assert 0 == none["trunk_artifact"] < weak["trunk_artifact"] < strong["trunk_artifact"]


def test_at_rest_there_is_no_artifact_and_a_reading_takes_little_more_than_its_window():
    rig = Rig()
    assert {rig.trial(None)["trunk_artifact"] for _ in range(30)} == {0.0}
    assert rig.clock.now() < 30 * 0.1


@pytest.mark.parametrize("hum", [0, 10, 2000])
def test_b2_a_lead_that_comes_off_loses_its_artifact(hum):
    rig = Rig(AmplifierFaults(hum=hum))
    assert rig.trial()["trunk_artifact"] > 0
    rig.faults.leads_off.add("trunk")
    readings = rig.trial()
    assert readings["trunk_artifact"] == 0 < readings["soleus_artifact"]


def test_b3_the_artifact_falls_with_the_gain():
    rig = Rig()
    before = rig.trial()["trunk_artifact"]
    rig.faults.gain = 0.1
    assert rig.trial()["trunk_artifact"] == pytest.approx(before / 10, rel=0.05)


def test_an_amplifier_that_blanks_its_artifact_is_asked_for_none():
    signals = {"soleus": {"divisor": 200, "blanks_artifact": False}, "trunk": {"divisor": 100}}
    rig = Rig(signals=signals, blanks_artifact=True)
    assert rig.config.alive_signals() == {"soleus": "soleus_artifact"}
    assert rig.trial().keys() == {"soleus", "soleus_artifact", "trunk"}


def test_a_study_keeps_its_own_signal_of_an_artifacts_name():
    names = config(signals={"trunk": {"divisor": 1}, "trunk_artifact": {"divisor": 1}}).alive_signals()
    assert len({*names, *names.values()}) == 4


@pytest.mark.parametrize("pulses", [1, 3])
@pytest.mark.parametrize("delay_ms", [-30, -8, 4, 14, 48, 50, 140])
def test_b5_a_delay_is_a_fault_that_gives_the_key_which_cures_it(delay_ms, pulses):
    train = replace(PULSE, pulses=pulses)
    with pytest.raises(DeviceError, match="`delay: ") as fault:
        Rig(AmplifierFaults(delay_s=delay_ms / 1e3), window=SHORT_WINDOW).trial(train, trunk=0)
    remedy = re.search("`delay: (.*? ms)`", str(fault.value))[1]
    assert remedy == f"{delay_ms:.1f} ms"
    readings = Rig(window=SHORT_WINDOW, delay=remedy).trial(train)
    assert readings["trunk"] == pytest.approx(0.2, abs=0.002)
    assert readings["trunk_artifact"] > 0


def test_b5_a_wrong_declared_delay_is_corrected_and_a_muscle_may_have_its_own():
    signals = {"soleus": {"divisor": 200, "delay": "0 ms"}, "trunk": {"divisor": 100}}
    assert Rig(signals=signals, delay="48 ms").trial()["soleus"] == pytest.approx(0.5, abs=0.002)
    with pytest.raises(DeviceError, match=r"`delay: 0\.0 ms`"):
        Rig(AmplifierFaults(delay_s=-0.048), delay="48 ms").trial()


@pytest.mark.parametrize("delay_s", [-0.03, 0.048])
def test_b5_with_no_artifact_a_response_outside_the_window_is_a_fault(delay_s):
    rig = Rig(AmplifierFaults(delay_s=delay_s), window=SHORT_WINDOW, blanks_artifact=True)
    assert [math.isnan(rig.trial()["trunk"]) for _ in range(3)] == [False, True, True]
    with pytest.raises(DeviceError, match=r"outside its window of 3 to 13 ms.*`delay`"):
        rig.trial()


def test_b5_a_heartbeat_is_neither_a_late_response_nor_hides_the_artifact():
    rig = Rig(window=SHORT_WINDOW)

    def beat(samples, stamps):
        samples[stamps % 0.173 < 0.004, 1] += 80
        return samples, stamps

    rig.tamper(beat)
    for _ in range(30):
        readings = rig.trial(trunk=0)
        assert readings["trunk_artifact"] > 0 <= readings["trunk"]


@pytest.mark.parametrize("declared", [None, "µV"])
@pytest.mark.parametrize("text", ["V", "volts", "Millivolts", "-3"])
def test_b6_a_stream_in_another_unit_than_the_studys_is_refused_on_opening(declared, text):
    with pytest.raises(DeviceError, match=f"trunk is in {text}.*set `unit: m?V`"):
        Rig(says={"units": ("", text)}, unit=declared, **IN_MICROVOLTS)


@pytest.mark.parametrize(("levels", "text"), [(IN_VOLTS, "volts"), (IN_MICROVOLTS, "μV"), (IN_MICROVOLTS, "a.u.")])
def test_b6_a_study_with_no_unit_runs_if_its_levels_fit_the_streams(levels, text):
    assert Rig(says={"units": ("", text)}, **levels).trial()["trunk"] == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize(
    ("levels", "unit", "sent", "why"),
    [(IN_MICROVOLTS, "uV", "V", "little"), (IN_MICROVOLTS, "uV", "mV", "little"), (IN_VOLTS, "V", "uV", "much")],
)
@pytest.mark.parametrize("lies", [False, True])
def test_b6_samples_in_a_wrong_unit_are_a_fault_before_the_train_whatever_is_said(levels, unit, sent, why, lies):
    rig = Rig(AmplifierFaults(unit=sent), says={"units": ("", unit * lies)}, unit=unit, **levels)
    with pytest.raises(DeviceError, match=f"trunk .* far too {why}"):
        rig.sensor.arm(1, PULSE)


@pytest.mark.parametrize(
    ("says", "keys", "why"),
    [
        ({"labels": ("trunk", "", "sync", "soleus")}, {}, "trunk from channel 2.*to channel 1"),
        ({}, {"marker": {"channel": 2, "jump": 1}}, "trunk and the marker"),
        ({"largest_integer": 32767}, {"clips_at": 50_000}, "whole numbers of up to 32767"),
        ({"largest_integer": 32767}, IN_VOLTS, "whole numbers"),
        ({"rate_hz": 100.0}, {"window": SHORT_WINDOW}, "fewer than 3 samples"),
    ],
)
def test_b6_labels_a_format_or_a_rate_that_do_not_fit_the_study_are_refused(says, keys, why):
    with pytest.raises(DeviceError, match=why):
        Rig(says=says, **keys)


@pytest.mark.parametrize("rate_hz", [2500.0, 4500.0, 10_000.0])
def test_b6_a_rate_that_the_samples_belie_is_a_fault(rate_hz):
    rig = Rig(says={"rate_hz": rate_hz})
    rig.clock.sleep(6)
    with pytest.raises(DeviceError, match=f"rate is {rate_hz:g} Hz, but 5000 samples come"):
        rig.trial(None)


def stamped_on_a_tick(chunk_s, late_s=0.0):
    """A rig whose sender stamps each chunk on a tick of 15.6 ms, and up to `late_s` late. It has been read at rest."""
    rig, lateness = Rig(), np.random.default_rng(0).uniform(0, late_s, 1000)

    def restamp(samples, stamps):
        chunks = np.round(stamps * 5000).astype(int) // round(chunk_s * 5000) + 1
        return samples, stamps - chunks * chunk_s % 0.0156 + lateness[chunks % 1000]

    rig.tamper(restamp)
    for _ in range(30):
        rig.trial(None)
    return rig


@pytest.mark.parametrize(
    ("chunk_s", "late_s"), [(0.001, 0), (0.01, 0), (0.015, 0), (0.016, 0), (0.032, 0), (0.05, 0), (0.01, 0.005)]
)
def test_b7_coarse_stamps_with_nothing_lost_read_as_usual(chunk_s, late_s):
    rig = stamped_on_a_tick(chunk_s, late_s)
    assert [rig.trial()["trunk"] for _ in range(20)] == pytest.approx([0.2] * 20, abs=0.002)


def test_b7_even_the_first_trial_is_read():
    assert Rig(AmplifierFaults(tick_s=0.0156)).trial()["trunk"] == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize("tick_s", [0, 0.0156])
@pytest.mark.parametrize("lost_s", [0.005, 0.01, 0.04])
def test_b7_samples_that_are_lost_show_through_coarse_stamps(tick_s, lost_s):
    rig = Rig(AmplifierFaults(tick_s=tick_s))
    rig.trial()
    rig.fired_s = math.inf

    def lose(samples, stamps):
        times = rig.clock.now() - np.arange(len(stamps))[::-1] / 5000
        kept = (times < rig.fired_s + 0.015) | (times >= rig.fired_s + 0.015 + lost_s)
        return samples[kept], stamps[kept]

    rig.tamper(lose)
    assert np.isnan(list(rig.trial().values())).all()
    assert "gap" in rig.operator.said[-1]
    assert rig.trial(None)["trunk"] < 0.002
