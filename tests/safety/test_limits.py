import math
from dataclasses import replace

import pytest

from safeopt_devices import Train
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Limits
from safeopt_hil.domain.waveform import Waveform
from safeopt_hil.safety.limits import Usage, require_pulse, require_totals
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.study.limits import limited_space
from tests.safety.journal import LIMITS, Run, limit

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
    require_pulse(limits, train(499), "A")
    require_pulse(limits, train(500), "A")
    with pytest.raises(Refused) as refusal:
        require_pulse(limits, train(501), "A")
    assert (refusal.value.reason, str(refusal.value)) == (reason, words)
    space = Space([Axis("amplitude", (499, 500, 501)), Axis("pulse_width", (200,))])
    assert limited_space(space, limits, Waveform()).allowed.tolist() == [True, True, False]


def test_shannons_rule_needs_both_its_figures():
    assert replace(WIDE, contact_area_cm2=0.06, shannon_k=1.5).shannon_pc == pytest.approx(1.3774e6, rel=1e-4)
    assert replace(WIDE, contact_area_cm2=0.06).shannon_pc == replace(WIDE, shannon_k=1.5).shannon_pc == math.inf


@pytest.mark.parametrize("name", ["amplitude_ua", "charge_per_phase_pc"])
def test_c4_a_limit_that_is_nan_refuses(name):
    limits = replace(WIDE, **{name: math.nan})
    with pytest.raises(Refused):
        require_pulse(limits, train(1), "A")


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


def stepped(seeds):
    """Settings 0 to 6 are electrode A's, and 7 to 13 are B's. One reading certifies them all."""
    amplitudes = Axis("amplitude", (100, 110, 125, 126, 200, 210, 400))
    axes = Axis("electrode", ("A", "B")), amplitudes, Axis("pulse_width", (200,))
    return Run(limit(amplitude=1e-6, electrode=1e-6), axes=axes, seeds=seeds, limits=replace(LIMITS, step=0.25))


def test_no_amplitude_is_more_than_a_step_above_its_electrodes_highest_unless_it_is_the_grids_next():
    run = stepped([0, 7]).read(0, 0.0)
    assert [run.refusal(each) for each in (2, 3)] == [None, Reason.STEP]
    run.read(3, 1.0).read(0, 0.1)
    assert [run.refusal(each) for each in (4, 5, 9, 10)] == [None, Reason.STEP, None, Reason.STEP]


def test_an_invalid_trial_earns_no_step():
    assert stepped([0, 7]).read(2, None).snapshot.highest == (2, 2)


def test_a_seed_earns_a_step_and_every_electrode_may_have_the_amplitude_of_the_lowest_seed():
    assert stepped([1, 4]).snapshot.highest == (5, 1)


def test_net_charge_is_what_monophasic_trains_leave_and_by_default_none_may_be_left():
    limits, lopsided = replace(WIDE, net_charge_pc=100_000), replace(train(100, pulses=3), monophasic=True)
    assert Usage(5, net_pc=7).after(lopsided, 0.0).after(train(1), 0.0).net_pc == 60_007
    for left in (39_999, 40_000):
        require_totals(limits, lopsided, Usage(10**9, net_pc=left), 0.0)
    with pytest.raises(Refused, match=r"^100001 pC would pass the net_charge limit of 100000 pC\.$") as refusal:
        require_totals(limits, lopsided, Usage(net_pc=40_001), 0.0)
    assert refusal.value.reason == Reason.NET_CHARGE
    with pytest.raises(Refused, match="net_charge"):
        require_totals(WIDE, replace(train(1, 1), monophasic=True), Usage(), 0.0)


def test_a_monophasic_burst_is_one_phase():
    limits, burst = replace(WIDE, charge_per_phase_pc=100_000), {"burst": 2, "carrier_us": 500}
    require_pulse(limits, replace(train(500), **burst), "A")
    require_pulse(limits, replace(train(250), monophasic=True, **burst), "A")
    with pytest.raises(Refused, match="charge_per_phase"):
        require_pulse(limits, replace(train(251), monophasic=True, **burst), "A")


def test_each_configuration_has_its_own_limit_by_shannons_rule():
    limits = replace(WIDE, contact_area_cm2=1e-6, shannon_k=2, areas_cm2={"A": 1e-4, "B": 1.0})
    run = Run(limits=limits)
    assert run.supervisor.check(0, "search", 100.0).index == 0
    require_pulse(limits, train(500), "A")
    require_pulse(limits, train(501), "B")
    for electrode in ("A", "unknown"):
        with pytest.raises(Refused, match="shannon_k"):
            require_pulse(limits, train(501), electrode)
