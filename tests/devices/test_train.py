"""A train's waveform, and the refusal of one that a device has not declared."""

from dataclasses import replace
from fractions import Fraction

import pytest

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import ContactShare, Train

PLAIN = Train(channel=1, amplitude_ua=600, width_us=40, gap_us=10, period_us=10_000, pulses=3)
ANY = Steps(0, 10**6)
OLD_DRIVER = Capabilities(ANY, ANY, ANY, ANY, ANY, ANY, measures_current=True)
BIPOLAR = (ContactShare(1, 100), ContactShare(2, -100))


def test_an_asymmetric_pulse_takes_its_charge_back_slowly():
    train = replace(PLAIN, asymmetry=4, pulses=1)
    assert list(train.phases()) == [(0, 40, -600), (50, 160, 150)]
    assert train.duration_us == 210


def test_a_burst_repeats_its_pulse_on_the_carrier():
    train = replace(PLAIN, monophasic=True, gap_us=0, burst=2, carrier_us=100, pulses=2, polarity="anodic")
    assert list(train.phases()) == [(0, 40, 600), (100, 40, 600), (10_000, 40, 600), (10_100, 40, 600)]
    assert train.duration_us == 10_140


def test_a_ramp_rises_evenly_to_the_amplitude():
    leading = [phase.current_ua for phase in replace(PLAIN, amplitude_ua=100, ramp=2, pulses=4).phases()][::2]
    assert leading == [Fraction(-100, 3), Fraction(-200, 3), -100, -100]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"monophasic": True}, "no gap"),
        ({"burst": 3}, "needs a carrier"),
        ({"burst": 3, "carrier_us": 89}, "carrier's period"),
        ({"burst": 101, "carrier_us": 100}, "does not fit in a period"),
        ({"ramp": 3}, "never ends"),
        ({"contacts": BIPOLAR[::-1]}, "channel of its own"),
        ({"contacts": (ContactShare(1, 100), ContactShare(2, -90))}, "add up to 100"),
    ],
)
def test_a_waveform_that_cannot_be_is_refused(changes, words):
    with pytest.raises(TrainError, match=words):
        replace(PLAIN, **changes)


@pytest.mark.parametrize(
    ("changes", "declared"),
    [
        ({"monophasic": True, "gap_us": 0}, {"monophasic": True}),
        ({"asymmetry": 2}, {"asymmetry": Steps(1, 10)}),
        ({"burst": 10, "carrier_us": 100}, {"burst": ANY, "carrier_us": ANY}),
        ({"ramp": 2}, {"ramp": ANY}),
        ({"contacts": BIPOLAR}, {"contacts": 2}),
    ],
)
def test_a_device_makes_only_the_waveforms_that_it_declares(changes, declared):
    train = replace(PLAIN, **changes)
    replace(OLD_DRIVER, **declared).require(train, "device")
    with pytest.raises(TrainError, match="cannot make"):
        OLD_DRIVER.require(train, "device")
