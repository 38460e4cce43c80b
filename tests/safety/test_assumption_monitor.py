import math
from dataclasses import replace

import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.study import Noise
from tests.safety.formulas import e_value, root, tangent_z
from tests.safety.journal import A1, A2, A3, B1, B2, NORMAL, RATED, Run, above, at_rest, below, limit

STEP = 1e-6
SIGNS = pytest.mark.parametrize("sign", [1, -1])
RESPONSE = Noise(0.1, 0.25, "lognormal")
REFUTED = {"lognormal": RESPONSE, "any": Noise(0.1, pytest.approx(math.sqrt(math.exp(0.25**2) - 1)), "any")}


def rated(*constraints, **changes):
    return Run(*constraints, sensors=RATED, **changes)


def noise_of(run):
    return run.snapshot.noises[0]


def cusums(run):
    return run.supervisor.certificate.observations.monitors[0].cusums


def gain(reading):
    """What a reading adds to the CUSUMs of a limit of 10 with a noise SD of 1."""
    return math.log(e_value(NORMAL, -1, reading, 10, 11))


@SIGNS
def test_a_reading_past_stop_at_halts(sign):
    assert rated(limit(sign * 10, sign)).read(A2, sign * 14.0).supervisor.halt is None
    halt = rated(limit(sign * 10, sign)).read(A2, sign * above(14.0)).supervisor.halt
    assert halt.startswith(f"At trial 1 (electrode A, amplitude 200 uA), trunk read {sign * 14}, past stop_at")


@pytest.mark.parametrize("value", [10, -10])
def test_a_response_far_below_zero_halts(value):
    constraint = limit(value, noise=Noise(0.5, 0.25), stop_at=99)
    assert rated(constraint).read(A1, -8.0).supervisor.halt is None
    assert "cannot be negative" in rated(constraint).read(A1, below(-8.0)).supervisor.halt
    assert rated().read(A1, -99.0).supervisor.halt is None


@SIGNS
def test_readings_that_together_show_a_mean_past_the_limit_halt(sign):
    noise = Noise(2.0, 0.0, "lognormal")
    edge = root(lambda y: e_value(noise, -1, y, 10, 12) ** 3 - 1000, 10, 18)
    for last, halts in ((edge - STEP, False), (edge + STEP, True)):
        run = rated(limit(sign * 10, sign, noise)).read(A1, sign * edge).read(A2, sign * edge).read(B1, sign * last)
        assert (run.supervisor.halt is not None) == halts
    assert "together show its mean to be past the limit" in run.supervisor.halt


def test_safe_readings_elsewhere_do_not_hide_one_settings_evidence_and_a_halt_starts_two_sums_again():
    run = rated().read(A1, 13.5).read(B1, 0.0).read(A1, 13.5).read(B2, 11.0)
    assert run.supervisor.halt is None
    assert cusums(run) == pytest.approx({A1: 2 * gain(13.5), B1: 0, B2: gain(11), None: gain(13.5) + gain(11)})
    assert "together show" in run.read(A1, 13.5).supervisor.halt
    assert cusums(run) == pytest.approx({B1: 0, B2: gain(11)})


def test_a_reading_that_halts_by_itself_adds_nothing_to_the_sums():
    assert cusums(rated().read(A1, 12.0, 15.0)) == pytest.approx({A1: gain(12), None: gain(12)})


@SIGNS
def test_a_rise_that_the_slopes_cannot_explain_halts(sign):
    """From four readings of 1 at A2, a mean of 1 + 4 · 2 / √4 + 4 = 9 is allowed at A3. Six SDs more is 21."""
    for last, halts in ((21.0, False), (21 + STEP, True)):
        run = rated(limit(sign * 100, sign, Noise(2.0))).read(A1, sign * 3).read(A2, *[sign] * 4).read(A3, sign * last)
        assert (run.supervisor.halt is not None) == halts
    assert f"allow a mean of {sign * 9} at the worst" in run.supervisor.halt


@pytest.mark.parametrize(
    ("value", "sign", "first", "edge"),
    [
        (100, 1, 8, 8 + 4 + 4 + 6 * 50 / 8),
        (100, 1, 56, 56 + 28 + 4 + 6 * 88 / 8),
        (-100, -1, 8, 8 - 4 - 4 - 6 * 50 / 8),
    ],
)
def test_that_rise_is_measured_in_sds_at_the_allowed_mean_or_at_half_the_limit(value, sign, first, edge):
    constraint = limit(value, sign, Noise(0.0, 0.125), stop_at=sign * 999)
    assert rated(constraint).read(A1, first).read(A2, edge).supervisor.halt is None
    assert "at the worst" in rated(constraint).read(A1, first).read(A2, edge + sign * STEP).supervisor.halt


def test_no_rise_is_too_steep_where_no_slope_leads():
    assert rated(limit(100)).read(A1, 0.0).read(B1, 90.0).supervisor.halt is None


def test_one_constraints_alarm_is_not_lost_to_the_next():
    run = rated(limit(), limit(signal="arm")).read(A1, 0.0, 15.0)
    assert "trunk read 15" in run.supervisor.halt


def test_what_rested_on_a_refuted_noise_is_withdrawn():
    run = rated(limit(noise=RESPONSE)).read(A1, 0.0)
    assert A2 in run.certified
    assert A2 not in run.read(B1, 8.0, 0.0).certified


def lower_bound(mean, count):
    return (mean - 0.3) * math.exp(-0.75 / math.sqrt(count))


def test_near_silence_after_a_large_response_refutes_lognormal_noise():
    edge = root(lambda y: tangent_z(RESPONSE, y, lower_bound(20, 4) - 4) + 4, 0, 9)
    for reading, shape in ((edge + STEP, "lognormal"), (edge - STEP, "any")):
        run = rated(limit(100, noise=RESPONSE)).read(B1, 50).read(A2, 20, 20, 20, 20).read(A1, reading)
        assert noise_of(run) == REFUTED[shape]


def test_so_does_a_large_response_after_near_silence():
    edge = root(lambda y: tangent_z(RESPONSE, 1.0, lower_bound(y, 1) - 4) + 4, 9, 99)
    for reading, shape in ((edge - STEP, "lognormal"), (edge + STEP, "any")):
        run = rated(limit(100, noise=RESPONSE)).read(B1, 0.5).read(A1, 1.0).read(A2, reading)
        assert noise_of(run) == REFUTED[shape]


def test_the_earlier_setting_that_is_tested_is_the_one_furthest_below_its_bound():
    """A reading of 15 at A3 bounds its own mean by 6.9, which 8 meets, and A2's by 2.9, which 0.2 does not."""
    run = rated(limit(100, noise=RESPONSE)).read(A2, 0.2).read(A3, 8.0)
    assert noise_of(run).shape == "lognormal"
    assert noise_of(run.read(A3, 15.0)).shape == "any"


def test_a_negative_reading_is_no_more_silent_than_zero():
    edge = root(lambda y: tangent_z(RESPONSE, 0.0, lower_bound(y, 1)) + 4, 0.4, 9)
    for first, shape in ((edge - STEP, "lognormal"), (edge + STEP, "any")):
        assert noise_of(rated(limit(100, noise=RESPONSE)).read(A1, first, -0.2)).shape == shape


@pytest.mark.parametrize(
    "constraint",
    [limit(100, noise=Noise(0.1, 0.25)), limit(100), limit(-100, -1, RESPONSE), limit(100, noise=Noise(1))],
)
def test_only_an_upper_limit_on_a_lognormal_response_is_tested_so(constraint):
    run = rated(constraint).read(A1, 50.0)
    assert run.trial(A1, trunk=0.0) == [("valid", (2,), "")]
    assert noise_of(run) == constraint.noise


def test_a_negative_allowed_mean_has_the_sd_of_its_size():
    noise = Noise(3.0, 0.25, "lognormal")
    allowed = -18 + 4 * math.hypot(3, 18 / 4) / 2
    edge = allowed + 6 * math.hypot(3, allowed / 4)
    for last, halts in ((edge - STEP, False), (edge + STEP, True)):
        run = rated(limit(2, noise=noise, stop_at=99)).read(A1, *[-18.0] * 4, last)
        assert (run.supervisor.halt is not None) == halts


def test_the_sums_outlast_a_lapse_and_a_resume():
    run = rated().read(A1, 12.0)
    run.tell(r.Lapse)
    run.resume()
    assert cusums(run) == pytest.approx({A1: gain(12), None: gain(12)})


def test_an_invalid_trial_adds_to_the_sums_and_meets_no_later_rule():
    run = rated(limit(100)).read(A1, 0.0)
    run.trial(A1, leg=None, trunk=102.0)
    assert (cusums(run)[A1], run.supervisor.halt) == (pytest.approx(gain(12)), None)


def test_past_the_limit_the_slopes_say_nothing():
    """A reading of 2 at A1 allows a mean of 2 + 4 + 4 at A2, which is the limit."""
    for first, halts in ((2.0, False), (2 - STEP, True)):
        run = rated(limit(stop_at=99)).read(A1, first).read(A2, 16.5)
        assert "at the worst" in run.supervisor.halt if halts else run.supervisor.halt is None


def raised(noise, value=100):
    """A run whose signal has a baseline of 20."""
    return Run(limit(value, noise=noise, stop_at=999)).rest(trunk=at_rest(20 + 0.6 * noise.floor, noise.floor))


@pytest.mark.parametrize(("reading", "halts"), [(-32.999, False), (-33.001, True)])
def test_the_impossible_counts_from_the_baseline(reading, halts):
    assert (raised(Noise(0.5, 0.25)).read(A1, reading).supervisor.halt is not None) == halts


@pytest.mark.parametrize(("last", "halts"), [(6.0, False), (6.001, True)])
def test_under_shape_any_a_response_within_three_floors_of_rest_is_never_too_steep(last, halts):
    """Four readings of −16 allow a mean of about −12."""
    noise = Noise(2.0, 0.01)
    assert (rated(limit(noise=noise)).read(A1, *[-16.0] * 4, last).supervisor.halt is not None) == halts
    run = raised(noise, 30).read(A1, 4.0, 4.1, 4.2, 4.3, 20 + last - 1e-9)
    assert (run.supervisor.halt is not None) == halts


@pytest.mark.parametrize("constraint", [limit(), limit(noise=Noise(1.0)), limit(noise=Noise(1.0, 0.01, "lognormal"))])
def test_any_other_small_reading_can_be(constraint):
    assert "at the worst" in rated(constraint).read(A1, *[-8.0] * 4, 2.0).supervisor.halt


def test_near_silence_counts_from_the_baseline_and_no_mean_is_taken_to_be_past_the_limit():
    """The limit of 24 leaves a room of 4, which a reading of 30 or more is taken to fill."""
    edge = 20 + root(lambda y: tangent_z(RESPONSE, y, 4) + 4, 0, 4)
    for small, shape in ((edge + STEP, "lognormal"), (edge - STEP, "any")):
        for readings in ((30.0, small), (small, 30.0)):
            assert noise_of(raised(RESPONSE, 24).read(A1, *readings)).shape == shape


def test_a_large_response_counts_from_the_baseline_too():
    edge = 20 + root(lambda y: tangent_z(RESPONSE, 1.0, lower_bound(y, 1)) + 4, 2, 99)
    for large, shape in ((edge - STEP, "lognormal"), (edge + STEP, "any")):
        for readings in ((large, 21.0), (21.0, large)):
            assert noise_of(raised(RESPONSE).read(A1, *readings)).shape == shape


def test_a_negative_mean_is_no_more_silent_than_zero():
    edge = root(lambda y: tangent_z(RESPONSE, 0.0, lower_bound(y, 1)) + 4, 0.4, 9)
    for last, shape in ((edge - STEP, "lognormal"), (edge + STEP, "any")):
        assert noise_of(rated(limit(100, noise=RESPONSE)).read(A1, -0.2, last)).shape == shape


def test_with_no_floor_silence_beside_silence_refutes_nothing():
    noise = Noise(0.0, 0.25, "lognormal")
    assert noise_of(rated(limit(noise=noise)).read(A1, 0.0, 0.0)) == noise


def paired(noise, mean, terms, run=None):
    """Two readings about this mean at each setting in turn, which give these terms. Returns the last findings too."""
    run = run or rated(limit(1e4, noise=noise, amplitude=1e3, worsens_with=()))
    for index, term in enumerate(terms):
        half = math.sqrt(term * noise.variance(mean) / 2)
        findings = run.read(index, mean + half).trial(index, trunk=mean - half)
    return run, findings


@pytest.mark.parametrize(
    ("noise", "mean", "wider"),
    [
        (Noise(2.0, 0.0, "lognormal"), 0.0, Noise(pytest.approx(2 * 5**0.5), 0.0, "any")),
        (Noise(3.0, 0.04, "lognormal"), 100.0, Noise(3.0, pytest.approx((5 * math.expm1(0.04**2)) ** 0.5), "any")),
        (Noise(3.0, 0.04), 100.0, Noise(3.0, pytest.approx(0.04 * 5**0.5), "any")),
    ],
)
def test_too_wide_a_scatter_widens_the_noise(noise, mean, wider):
    assert noise_of(paired(noise, mean, [5 - STEP] * 10)[0]) == noise
    run, (valid, withdrawn) = paired(noise, mean, [5 + STEP] * 10)
    assert (noise_of(run), run.supervisor.halt, run.snapshot.failures, run.counted) == (wider, None, 1, [])
    assert (valid.status, withdrawn.status, withdrawn.trials) == ("valid", "withdrawn", ())


def test_a_scatter_needs_ten_repeats_from_any_settings_and_widens_the_noise_tenfold_at_most():
    assert noise_of(paired(NORMAL, 0.0, [200] * 9)[0]) == NORMAL
    assert noise_of(paired(NORMAL, 0.0, [200] * 10)[0]) == Noise(10.0, 0.0, "any")


@pytest.mark.parametrize(("last", "floor"), [(5 - STEP, 1.0), (5 + STEP, math.sqrt(10.5))])
def test_one_repeat_counts_for_at_most_nine_in_the_test_and_in_full_in_the_widening(last, floor):
    assert noise_of(paired(NORMAL, 0.0, [20] * 5 + [0] * 4 + [last])[0]).floor == pytest.approx(floor)


@pytest.mark.parametrize(("last", "refuted"), [(0.0, False), (0.001, True)])
def test_ten_pairs_with_a_variance_of_exactly_five_refute_nothing(last, refuted):
    assert (noise_of(paired(NORMAL, 0.0, [8] * 6 + [2, 0, 0, last])[0]) != NORMAL) == refuted


@pytest.mark.parametrize(("term", "count", "floor"), [(5 - STEP, 10, 3), (5 + STEP, 10, 3 * 5**0.5), (9, 9, 3)])
def test_the_terms_start_again_after_a_refutation(term, count, floor):
    run, _ = paired(NORMAL, 0.0, [9] * 10)
    assert noise_of(paired(Noise(3.0), 0.0, [term] * count, run)[0]).floor == pytest.approx(floor)


def test_the_terms_outlast_a_lapse_and_the_means_do_not():
    run, _ = paired(NORMAL, 0.0, [9] * 9)
    run.tell(r.Lapse)
    assert noise_of(run.read(A1, -5.0)) == NORMAL
    assert noise_of(run.read(A1, -5.0)).floor == pytest.approx(math.sqrt(8.1))


def test_a_later_repeat_is_compared_with_the_mean_of_all_before_it():
    """After 0 and −3, a reading of −4.5 gives 3² · 2/3, and one of −6.5 then gives 4² · 3/4."""
    run, _ = paired(NORMAL, 0.0, [9] * 7)
    assert noise_of(run.read(9, 0.0, -3.0, -4.5, -6.5)).floor == pytest.approx(math.sqrt((63 + 4.5 + 6 + 12) / 10))


@pytest.mark.parametrize(("mean", "refuted"), [(12.0, False), (12.01, True)])
def test_the_scatter_of_silence_says_nothing_of_relative_noise(mean, refuted):
    noise = Noise(3.0, 0.25)
    assert (noise_of(paired(noise, mean, [9] * 10)[0]) != noise) == refuted


def kappa(correlation):
    return pytest.approx((1 - correlation) / (1 + correlation))


WANDERING = Noise(3.0, 0.04, correlation=0.8)
"""At a mean of 100 its variance is 9 + 16."""


@pytest.mark.parametrize(
    ("terms", "correlation"),
    [([], 0.8), ([1], 1 - 2 / 6), ([1, 1], 1 - 3 / 7), ([0], 0.8), ([8], 1 - 5 / 6), ([8, 8], 0)],
)
def test_the_jumps_between_repeats_earn_a_lower_correlation(terms, correlation):
    """A term of 1 has J = (25 − 9) / 16. The declared correlation counts as five pairs whose J sum to 1."""
    run = paired(WANDERING, 100.0, terms)[0] if terms else rated(limit(noise=WANDERING))
    assert run.snapshot.independences == (kappa(correlation),)
    assert run.read(B2, 0.0).entries[-1].bets[0].independence == kappa(correlation)


def test_only_consecutive_trusted_readings_of_a_response_at_one_setting_are_a_pair():
    constraint = limit(1e4, noise=WANDERING)
    assert rated(constraint).read(A1, 104.0, None, 96.0).snapshot.independences == (kappa(0.8),)
    assert rated(constraint).read(A1, 104.0).read(B1, 90.0).read(A1, 96.0).snapshot.independences == (kappa(0.8),)
    additive = limit(1e4, noise=replace(WANDERING, relative=0.0))
    assert rated(additive).read(A1, 104.0, 96.0).snapshot.independences == (kappa(0.8),)
