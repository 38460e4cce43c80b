import math

import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.study import Noise, Reference
from tests.safety.formulas import e_value, root, tangent_z
from tests.safety.journal import A1, A2, A3, B1, B2, NORMAL, RATED, Run, above, below, limit

STEP = 1e-6
SIGNS = pytest.mark.parametrize("sign", [1, -1])
RESPONSE = Noise(0.1, 0.25, "lognormal")


def rated(*constraints, **changes):
    return Run(*constraints, sensors=RATED, **changes)


def noise_of(run):
    return run.supervisor.snapshot().noises[0]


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


@pytest.mark.parametrize(("format", "kept"), [(1, False), (2, True)])
def test_the_sums_outlast_a_lapse_and_a_voiding_except_in_format_1(format, kept):
    for withdraw in (lambda run: run.tell(r.Lapse), lambda run: run.resume(format=format)):
        run = rated(format=format, reference=Reference(A1, "leg", 0.0, 5)).read(A1, 12.0)
        withdraw(run)
        assert bool(cusums(run)) == kept


def test_format_1_ends_with_a_resume_under_a_later_one():
    run = rated(format=1).read(A1, 12.0)
    run.resume()
    run.tell(r.Lapse)
    assert cusums(run)[None] == pytest.approx(gain(12))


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
        (100, 1, 64, 64 + 32 + 4 + 6 * 100 / 8),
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


def scattered(noise, mean, variance, pairs, index=A1, run=None):
    """2 · pairs repeats with this variance. They are judged when the next reading comes."""
    run = run or rated(limit(1e4, noise=noise))
    return run.read(index, mean, *[mean + sign * math.sqrt(variance) for sign in (1, -1) * pairs])


@pytest.mark.parametrize(
    ("noise", "mean", "variance", "wider"),
    [
        (Noise(2.0, 0.0, "lognormal"), 0.0, 4.0, Noise(pytest.approx(2 * 5**0.5), 0.0, "any")),
        (Noise(3.0, 0.04, "lognormal"), 100.0, 25.0, Noise(3.0, pytest.approx(0.04 * 5**0.5), "any")),
    ],
)
def test_too_wide_a_scatter_widens_the_noise(noise, mean, variance, wider):
    assert noise_of(scattered(noise, mean, variance * (5 - STEP), 5).read(B1, mean)) == noise
    run = scattered(noise, mean, variance * (5 + STEP), 5)
    version = run.supervisor.snapshot().version
    valid, withdrawn = run.trial(B1, trunk=mean)
    assert (noise_of(run), run.supervisor.halt, run.supervisor.snapshot().failures) == (wider, None, 1)
    assert (valid.status, withdrawn.status, withdrawn.trials) == ("valid", "withdrawn", ())
    assert run.supervisor.snapshot().version > version


def test_a_scatter_needs_ten_repeats_from_any_settings_and_widens_the_noise_tenfold_at_most():
    run = rated(limit(1e4)).read(A1, *range(0, -600, -100)).read(B1, *range(0, -600, -100))
    assert noise_of(run) == NORMAL
    assert noise_of(run.read(B1, -600)) == Noise(10.0, 0.0, "any")


@pytest.mark.parametrize(("mean", "refuted"), [(12.0, False), (12.01, True)])
def test_the_scatter_of_silence_says_nothing_of_relative_noise(mean, refuted):
    noise = Noise(3.0, 0.25)
    assert (noise_of(scattered(noise, mean, 100, 5).read(B1, mean)) != noise) == refuted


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
        assert noise_of(run) == Noise(0.1, 0.25, shape)


def test_so_does_a_large_response_after_near_silence():
    edge = root(lambda y: tangent_z(RESPONSE, 1.0, lower_bound(y, 1) - 4) + 4, 9, 99)
    for reading, shape in ((edge - STEP, "lognormal"), (edge + STEP, "any")):
        run = rated(limit(100, noise=RESPONSE)).read(B1, 0.5).read(A1, 1.0).read(A2, reading)
        assert noise_of(run) == Noise(0.1, 0.25, shape)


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


def test_a_reading_that_has_halted_the_run_refutes_no_noise():
    assert noise_of(rated(limit(noise=RESPONSE)).read(A1, 0.0, 50.0)) == RESPONSE


@pytest.mark.parametrize(("format", "kept"), [(1, False), (2, True)])
def test_the_voiding_that_comes_before_a_resume_follows_that_resumes_format(format, kept):
    run = rated(format=1, reference=Reference(A1, "leg", 0.0, 5)).read(A1, 12.0)
    run.supervisor.void_unchecked()
    run.resume(format=format)
    assert bool(cusums(run)) == kept
    assert cusums(run.read(B1, 12.0))[B1] == pytest.approx(gain(12))


def test_a_negative_allowed_mean_has_the_sd_of_its_size():
    noise = Noise(3.0, 0.25)
    allowed = -18 + 4 * math.hypot(3, 18 / 4) / 2
    edge = allowed + 6 * math.hypot(3, allowed / 4)
    for last, halts in ((edge - STEP, False), (edge + STEP, True)):
        run = rated(limit(2, noise=noise, stop_at=99)).read(A1, *[-18.0] * 4, last)
        assert (run.supervisor.halt is not None) == halts


@pytest.mark.parametrize(("last", "refuted"), [(0.0, False), (0.001, True)])
def test_ten_pairs_with_a_variance_of_exactly_five_refute_nothing(last, refuted):
    run = rated(limit(1e4))
    for index, apart in enumerate([4, 4, 4, 4, 4, 4, 2, 0, 0, last]):
        run.read(index, 0.0, apart)
    assert (noise_of(run.read(A1, 0.0)) != NORMAL) == refuted


def test_with_no_floor_silence_beside_silence_refutes_nothing():
    noise = Noise(0.0, 0.25, "lognormal")
    assert noise_of(rated(limit(noise=noise)).read(A1, 0.0, 0.0)) == noise
