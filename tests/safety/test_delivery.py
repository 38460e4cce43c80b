import math

import pytest

from safeopt_devices import Delivery, Train
from safeopt_hil.safety.delivery import delivery_problem


def train(amplitude_ua):
    return Train(0, amplitude_ua, 200, 0, 10_000, 4)


@pytest.mark.parametrize(("asked", "least", "most"), [(1000, 895, 1105), (10, 4, 16), (50_000, 44_995, 55_005)])
def test_the_current_must_lie_within_a_tenth_and_five_microamps(asked, least, most):
    for measured in (least, asked, most):
        assert delivery_problem(train(asked), Delivery(4, measured)) is None
    assert "A lead may be detached" in delivery_problem(train(asked), Delivery(4, least - 0.01))
    assert "dummy load" in delivery_problem(train(asked), Delivery(4, most + 0.01))


def test_d7_no_current_is_named_with_both_figures():
    assert delivery_problem(train(100), Delivery(None, 0.0)).startswith("The measured current was 0 uA, not the 100 uA")


def test_a_current_that_is_nan_is_no_evidence():
    assert delivery_problem(train(100), Delivery(4, math.nan)) is not None


@pytest.mark.parametrize("pulses", [0, 3, 5])
def test_the_pulse_count_must_be_exact(pulses):
    assert f"reported {pulses} pulses for a train of 4" in delivery_problem(train(100), Delivery(pulses, 100))


def test_what_a_stimulator_cannot_tell_is_not_judged():
    assert delivery_problem(train(100), Delivery()) is None
