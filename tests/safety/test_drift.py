"""Thresholds fall by 0.001 in ln amplitude a second."""

import math

import numpy as np
import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.study import Noise, Slope
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.drift import Epoch
from safeopt_hil.safety.refusal import Reason
from tests.safety.formulas import e_value, root, tangent_z
from tests.safety.journal import A1, A2, A3, A4, B1, B2, NORMAL, RATED, Run, above, below, limit, study

RATE = 0.001
DRIFT = 1 - math.exp(-3600 * RATE)
OPENING, TRIAL = 0.001 * 8 / (2 * 8 * 9), 0.008 / 32
PER_PERCENT = Slope(10.0, log=True)
STEP = 1e-6


def drifting(*constraints, **changes):
    return Run(*constraints, drift=DRIFT, sensors=RATED, valid_for_s=1e6, **changes)


def test_the_cost_of_a_fall_is_that_of_as_much_more_amplitude():
    drift = drifting(limit(), limit(signal="arm", amplitude=PER_PERCENT)).supervisor.observations.drift
    assert drift.declared == pytest.approx(RATE)
    assert [drift.cost(k, 2, 0.1) for k in (0, 1)] == pytest.approx([0.04 * 300 * (math.exp(0.1) - 1), 1.0])


def test_without_drift_nothing_costs_and_all_is_carried():
    drift = Run().supervisor.observations.drift
    assert (drift.declared, drift.cost(0, 2, 0.1), drift.carried(3, 0.0, Epoch(1e9, 1.0, 0.0, 0.1))) == (0, 0, 3)


def test_what_is_carried_is_never_more_than_was_proved():
    drift = drifting().supervisor.observations.drift
    levels = drift.carried(np.array([-1, 0, 2, 4]), 1000.0, Epoch(10.0, RATE, 0.0, 0.1))
    assert levels.tolist() == [-1, 0, 2, 4]


def test_no_train_starts_before_an_epoch_is_opened_or_after_its_end():
    run = drifting()
    assert run.refusal(A1) == Reason.LAPSED
    run.begin(50.0, start=20.0)
    assert [run.refusal(A1, at_s=each) for each in (70.0, above(70.0))] == [None, Reason.LAPSED]
    assert run.snapshot.news == (pytest.approx((70.0, RATE, 0.05, OPENING)),)
    run.tell(r.Lapse)
    assert (run.refusal(A1), run.certified) == (Reason.LAPSED, [A1, B1])


@pytest.mark.parametrize(("start_s", "counted"), [(below(20.0), []), (20.0, [1]), (70.0, [1]), (above(70.0), [])])
def test_a_trial_is_evidence_only_in_the_epoch_within_which_it_started(start_s, counted):
    run = drifting().begin(50.0, start=20.0)
    run.trial(A1, after_s=start_s)
    assert run.counted == counted


def test_with_no_epoch_open_a_trial_is_no_evidence_and_can_still_halt():
    run = drifting().read(A1, 0.0)
    assert (run.certified, run.supervisor.halt) == ([A1, B1], None)
    assert "past stop_at" in run.read(B1, 15.0).supervisor.halt


@pytest.mark.parametrize("electrode_first", [True, False])
def test_a_reading_must_also_allow_for_the_fall_in_the_whole_epoch_at_the_candidates_amplitude(electrode_first):
    margin = 0.04 * 200 * (math.exp(0.1) - 1)
    edge = root(lambda y: (OPENING + TRIAL) * e_value(NORMAL, 1, y, 6 - margin, 0) - 1, 0, 5)
    axes = [Axis("electrode", ("A", "B")), Axis("amplitude", (100, 200, 300))][:: 1 if electrode_first else -1]
    seeds, second = ([0, 3], 4) if electrode_first else ([0, 1], 3)
    for reading, holds in ((edge - STEP, True), (edge + STEP, False)):
        run = drifting(axes=axes, seeds=seeds, limits=None).begin(100.0).read(seeds[1], reading)
        assert (second in run.certified) == holds


def test_each_epoch_has_its_own_readings_and_shares():
    """Readings of 2 and 1.9 pass A2 together, and neither does alone."""
    assert A2 in drifting().begin(30.0).read(A1, 2.0, 1.9).certified
    run = drifting().begin(30.0).read(A1, 2.0).begin(30.0).begin(30.0).read(A1, 1.9)
    assert A2 not in run.certified
    shares = [batch.epoch.opening_share for batch in run.supervisor.observations.batches]
    assert shares == pytest.approx([OPENING, *[0.001 * 8 / (2 * 9 * 10)] * 2])
    assert [entry.share for entry in run.entries] == pytest.approx([TRIAL, TRIAL])


def climbed():
    """A4 is proved in an epoch that ends at 40 s. Nothing has been asked of the certificate yet."""
    return drifting().begin(40.0).read(A1, 0.0).read(A2, 0.0).read(A3, 0.0)


@pytest.mark.parametrize("asked_before", [True, False])
@pytest.mark.parametrize(("amplitude", "top"), [(300, A3), (200, A2)])
def test_a_ceiling_is_carried_less_the_fall_from_the_end_of_its_epoch_to_the_end_of_this(amplitude, top, asked_before):
    lasts_s = math.log(400 / amplitude) / RATE
    for length_s, highest in ((lasts_s - 0.001, top), (lasts_s + 0.001, top - 1)):
        run = climbed()
        if asked_before:
            assert run.certified == [A1, A2, A3, A4, B1]
        assert run.begin(length_s, start=40.0).certified == [*range(highest + 1), B1]


def test_an_epoch_that_proves_nothing_new_leaves_the_ceiling_as_it_was():
    """Were 300 uA taken for the ceiling at 100 s, less than that would be left at 160 s."""
    run = climbed().begin(60.0, start=40.0).read(A1, 0.0).begin(60.0, start=100.0)
    assert run.certified == [A1, A2, A3, B1]


def test_an_epoch_that_ends_no_later_keeps_the_whole_ceiling():
    assert climbed().begin(5.0).certified == [A1, A2, A3, A4, B1]


def test_a_later_ceiling_replaces_the_earlier_and_a_witness_names_the_epoch_that_last_proved_its_level():
    run = climbed()
    assert run.supervisor.certificate.witnesses(A3)[0].trials == (1, 2)
    run.begin(40.0, start=400.0).trial(A2, after_s=380.0, trunk=0.0)
    assert run.certified == [A1, A2, A3, B1]
    (carried,), (proved,) = (run.supervisor.certificate.witnesses(each) for each in (A2, A3))
    assert (carried.trials, proved.trials) == ((1,), (4,))
    assert "the slopes and the drift allow a change of 4.5, which makes " in proved.words
    assert run.begin(400.0, start=440.0).certified == [A1, A2, B1]


def test_seeds_need_no_reading_in_any_epoch_and_the_levels_above_them_do():
    run = drifting(seeds=[A1, A2, B1]).begin(9000.0).begin(30.0, start=9000.0)
    assert run.certified == [A1, A2, B1]
    run.trial(A2, after_s=9000.0, trunk=0.0)
    assert run.certified == [A1, A2, A3, B1]


def test_a_forecast_counts_the_age_of_each_settings_readings_at_the_trials_amplitude():
    run = drifting().begin(999.0).read(A1, 1.0).read(A3, 3.0).read(A2, 0.0)
    old, new = (math.exp(-0.04 * 200 * math.expm1(RATE * age_s)) for age_s in (20, 10))
    assert run.entries[-1].bets[0].forecast == pytest.approx((old + 3 * new) / (old + new))


def later(constraint, first, age_s, second):
    """A run with two readings, each a pair of a setting and a value, and the second's findings."""
    run = drifting(constraint).begin(1e4).read(*first)
    return run, run.trial(second[0], after_s=age_s, trunk=second[1])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("first", "age_s", "allowed"), [(A1, 100.0, 9 + 1), (A2, 100.0, 9), (A2, 1000.0, 9 + 10 - 10 * math.log(2))]
)
def test_a_reading_three_sds_past_what_old_ones_allow_doubles_the_rate_and_closes_the_epoch(
    sign, first, age_s, allowed
):
    """A reading of 1 allows a mean of 1 + 4 · 2. Its age adds 0.01 a second, less the cost of the climb up to it."""
    constraint, edge = limit(sign * 100, sign, Noise(2.0), amplitude=PER_PERCENT), allowed + 3 * 2
    run, findings = later(constraint, (first, sign), age_s, (A1, sign * (edge - STEP)))
    assert (len(findings), run.supervisor.observations.rate, run.refusal(A1)) == (1, pytest.approx(RATE), None)
    run, (_, withdrawn) = later(constraint, (first, sign), age_s, (A1, sign * (edge + STEP)))
    assert (withdrawn.status, withdrawn.trials, "100% an hour" in withdrawn.why) == ("withdrawn", (), True)
    assert (run.refusal(A1), run.counted, run.supervisor.halt) == (Reason.LAPSED, [1, 2], None)
    assert run.begin(50.0).snapshot.news[-1][1:3] == pytest.approx((2 * RATE, 0.1))


@pytest.mark.parametrize(("age_s", "value", "rate"), [(60.0, 100, 2), (59.999, 100, 1), (60.0, 4.7, 2), (60.0, 4.5, 1)])
def test_only_readings_a_minute_old_that_allow_a_mean_inside_the_limit_show_a_faster_drift(age_s, value, rate):
    run, _ = later(limit(value, amplitude=PER_PERCENT), (A1, 0.0), age_s, (A1, 8.0))
    assert run.supervisor.observations.rate == pytest.approx(rate * RATE)


@pytest.mark.parametrize(("value", "reading", "rate"), [(4, 7.5, 1), (5, 7.0, 1), (5, 7.001, 2)])
def test_a_mean_at_the_limit_or_a_reading_just_three_sds_past_shows_none(value, reading, rate):
    run, _ = later(limit(value), (A2, 0.0), 60.0, (A1, reading))
    assert run.supervisor.observations.rate == pytest.approx(rate * RATE)


def test_any_constraint_raises_the_rate_once_for_each_such_reading_up_to_eight_times_the_declared():
    run, rates = drifting(limit(100, amplitude=1e-6), limit(100, signal="arm")), []
    for _ in range(4):
        run.tell(r.Lapse)
        run.read(A1, 0.0).trial(A1, after_s=60.0, trunk=8.0)
        rates.append(run.read(B1, 0.0).supervisor.observations.rate / RATE)
    assert rates == pytest.approx([2, 4, 8, 8])


def test_a_reading_that_is_not_judged_does_not_raise_the_rate_again():
    run, _ = later(limit(100, noise=Noise(1.0, 0.01), amplitude=PER_PERCENT), (A1, 0.0), 60.0, (A1, 8.0))
    assert run.read(A1, 0.0).supervisor.observations.rate == pytest.approx(2 * RATE)


def test_without_drift_no_reading_raises_a_rate_or_closes_the_epoch():
    run = Run(limit(100), sensors=RATED).read(A1, 0.0)
    assert (len(run.trial(A1, after_s=60.0, trunk=8.0)), run.refusal(A1)) == (1, None)


def test_age_allows_a_steeper_rise():
    constraint, edge = limit(100, amplitude=PER_PERCENT), 4 + 0.5 + 6
    assert later(constraint, (A1, 0.0), 50.0, (A1, edge - STEP))[0].supervisor.halt is None
    assert "at the worst" in later(constraint, (A1, 0.0), 50.0, (A1, edge + STEP))[0].supervisor.halt


@pytest.mark.parametrize("order", [1, -1])
def test_age_allows_near_silence_beside_a_large_response(order):
    noise = Noise(0.1, 0.25, "lognormal")
    edge = root(lambda y: tangent_z(noise, 1.0, (y - 0.3) * math.exp(-0.75) - 0.5) + 4, 4, 99)
    for large, shape in ((edge - STEP, "lognormal"), (edge + STEP, "any")):
        first, second = [(B2, large), (B2, 1.0)][::order]
        run, _ = later(limit(100, noise=noise, amplitude=PER_PERCENT), first, 50.0, second)
        assert run.snapshot.noises[0].shape == shape


@pytest.mark.parametrize(
    ("drift", "age_s", "refuted"), [(DRIFT, 60.0, True), (DRIFT, 60.001, False), (0.0, 999.0, True)]
)
def test_under_drift_repeats_are_compared_only_within_a_minute(drift, age_s, refuted):
    run = Run(limit(100), drift=drift, sensors=RATED, valid_for_s=1e6)
    for index in range(10):
        run.read(index, 0.0).trial(index, after_s=age_s, trunk=-4.0)
    assert (run.snapshot.noises[0] != NORMAL) == refuted


def test_after_that_minute_they_are_compared_with_the_newer_readings_alone():
    run = drifting(limit(100))
    for index in range(10):
        run.read(index, 50.0).trial(index, after_s=61.0, trunk=2.0)
        run.read(index, -2.0)
    assert run.snapshot.noises[0].floor == pytest.approx(math.sqrt(8))


def test_a_certificate_that_trusts_a_gp_knows_no_drift():
    assert drifting(certificate="lipschitz").refusal(A1) is None


def test_with_no_epoch_open_only_the_seeds_are_certified():
    assert drifting(seeds=[A1]).certified == [A1]


def test_the_top_of_a_chain_can_be_a_ceiling():
    assert climbed().read(A4, 0.0).begin(1.0, start=39.0).certified == [*range(6)]


def test_under_drift_each_constraint_has_its_own_part_of_the_risk():
    one, two = (limit(),), (limit(), limit(signal="arm"))
    risks = [Chains.of(study(*each, drift=drift)).risk for each in (one, two) for drift in (0.0, 0.2)]
    assert risks == [0.01, 0.01, 0.01, 0.005]
