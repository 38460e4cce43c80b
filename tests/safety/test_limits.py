import math
from dataclasses import replace

import numpy as np
import pytest

from safeopt_devices import Train
from safeopt_hil.domain.study import Limits
from safeopt_hil.safety.limits import Usage, require_pulse, require_totals
from safeopt_hil.safety.refusal import Reason, Refused

WIDE = Limits(amplitude_ua=1e9, charge_per_phase_pc=1e12, rest_s=1.0)


def train(amplitude_ua, width_us=200, pulses=1):
    return Train(0, amplitude_ua, width_us, 0, 10_000, pulses)


@pytest.mark.parametrize(
    ("limits", "reason", "words"),
    [
        (replace(WIDE, amplitude_ua=500), Reason.AMPLITUDE, "501 uA would pass the amplitude limit of 500 uA."),
        (
            replace(WIDE, charge_per_phase_pc=100_000),
            Reason.CHARGE_PER_PHASE,
            "100200 pC would pass the charge_per_phase limit of 100000 pC.",
        ),
        (
            replace(WIDE, contact_area_cm2=1e-4, shannon_k=2),
            Reason.SHANNON,
            "100200 pC would pass the shannon_k limit of 100000 pC.",
        ),
    ],
)
def test_a_pulse_passes_up_to_each_limit_and_not_one_step_beyond(limits, reason, words):
    require_pulse(limits, train(499))
    require_pulse(limits, train(500))
    with pytest.raises(Refused) as refusal:
        require_pulse(limits, train(501))
    assert (refusal.value.reason, str(refusal.value)) == (reason, words)
    assert limits.allows(np.array([499, 500, 501]), 200).tolist() == [True, True, False]


def test_shannons_rule_needs_both_its_figures():
    assert replace(WIDE, contact_area_cm2=0.06, shannon_k=1.5).shannon_pc == pytest.approx(1.3774e6, rel=1e-4)
    assert replace(WIDE, contact_area_cm2=0.06).shannon_pc == replace(WIDE, shannon_k=1.5).shannon_pc == math.inf


@pytest.mark.parametrize("name", ["amplitude_ua", "charge_per_phase_pc"])
def test_c4_a_limit_that_is_nan_refuses(name):
    limits = replace(WIDE, **{name: math.nan})
    assert not limits.allows(1, 1)
    with pytest.raises(Refused):
        require_pulse(limits, train(1))


def test_total_charge_counts_every_pulse_of_the_train_to_come():
    limits = replace(WIDE, total_charge_pc=100_000)
    for spent in (39_999, 40_000):
        require_totals(limits, train(100, pulses=3), Usage(spent), 0.0)
    with pytest.raises(Refused, match=r"^100001 pC would pass the total_charge limit of 100000 pC\.$") as refusal:
        require_totals(limits, train(100, pulses=3), Usage(40_001), 0.0)
    assert refusal.value.reason == Reason.TOTAL_CHARGE


def test_duration_runs_from_the_first_trains_start_to_the_last_ones_end():
    limits, half_second = replace(WIDE, duration_s=10), Train(0, 100, 100_000, 0, 300_000, 2)
    for start_s in (14.499999, 14.5):
        require_totals(limits, half_second, Usage(0, 5.0), start_s)
    with pytest.raises(Refused, match=r"^10.000001 s would pass the duration limit of 10 s\.$") as refusal:
        require_totals(limits, half_second, Usage(0, 5.0), 14.500001)
    assert refusal.value.reason == Reason.DURATION
    require_totals(replace(WIDE, duration_s=0.5), half_second, Usage(), 1e6)


def test_usage_adds_charge_and_keeps_the_first_start():
    assert Usage().after(train(10, pulses=3), 0.0).after(train(5), 7.0) == Usage(7000, 0.0, 7.0004)


def test_no_time_has_passed_before_the_first_train():
    assert Usage().session_s(50.0) == 0


def test_limits_and_usage_cannot_be_changed_in_place():
    for held, name in ((WIDE, "amplitude_ua"), (Usage(), "charge_pc")):
        with pytest.raises(AttributeError):
            setattr(held, name, 0)
