from dataclasses import replace

import pytest

from safeopt_devices import Train, TrainError
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.stimulus import charge_pc, train_for
from tests.runs.rigs import small_study


def study_of(base=None, **values):
    values = {"amplitude": 300, "pulse_width": 150} | values
    space = Space([Axis(name, (value,)) for name, value in values.items()])
    return replace(base or replace(small_study(), channels={}), space=space)


def test_d5_every_axis_reaches_its_own_field():
    study = study_of(small_study(), electrode="B", gap=70, frequency=1e6 / 33333, pulses=5, polarity="anodic")
    assert train_for(study, 0) == Train(1, 300, 150, 70, 33333, 5, "anodic")
    assert study.space.electrode_of(0) == "B"
    assert charge_pc(train_for(study, 0)) == 225_000


def test_axes_that_are_left_out_mean_one_cathodic_pulse():
    assert train_for(study_of(), 0) == Train(0, 300, 150, 0, 25_300, 1, "cathodic")
    assert study_of().space.electrode_of(0) == ""


def test_the_device_gives_the_gap_and_the_period_that_the_study_leaves_out():
    base = small_study(
        space={"amplitude": {"values": ["2 mA", "4 mA"]}, "pulse_width": "200 us"},
        seeds=[{"amplitude": "2 mA"}],
        limits={"amplitude": "4 mA", "charge_per_phase": "1 uC"},
        stimulator={"driver": "rehastim2", "channel": 3},
        contact={"signal": "touch", "at_least": 1},
    )
    assert train_for(study_of(base), 0) == Train(3, 300, 150, 100, 25_500, 1)


@pytest.mark.parametrize("name", ["amplitude", "pulse_width", "gap", "pulses"])
def test_d4_nothing_is_rounded(name):
    with pytest.raises(TrainError, match=f"{name} is a whole number, and 2.5"):
        train_for(study_of(**{name: 2.5}), 0)


def test_several_pulses_need_a_frequency():
    with pytest.raises(TrainError, match="2 pulses needs a frequency"):
        train_for(study_of(pulses=2), 0)


@pytest.mark.parametrize(("frequency", "period_us"), [(1, 1_000_000), (15, 66_667), (30, 33_333)])
def test_the_period_is_the_nearest_microsecond(frequency, period_us):
    assert train_for(study_of(frequency=frequency), 0).period_us == period_us


def test_a_lone_pulses_period_leaves_room_for_any_gap():
    assert train_for(study_of(gap=40_000), 0).period_us == 65_300
