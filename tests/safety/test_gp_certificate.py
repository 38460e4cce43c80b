"""With a prior SD of 4 and a noise SD of 3, one reading y leaves a mean of 0.64·y and an SD of 2.4 at its setting."""

import math

import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.study import ModelSpec, Noise
from safeopt_hil.safety.refusal import Reason
from tests.safety.journal import A1, A2, A3, A4, B1, RATED, Run, limit

STEP = 1e-6
NEAR = math.exp(-0.5 / 4)
"""The correlation between two amplitudes that are one step apart."""
SIGNS = pytest.mark.parametrize("sign", [1, -1])


def gp_run(certificate, sign=1, value=10, sigmas=3.0, signals=("trunk",), rate=0.02, **changes):
    """The limit is sign · value. Readings say nothing of the other electrode, and alone never halt the run."""
    model = ModelSpec("se", {"amplitude": 200.0, "electrode": 0.01}, mean=0.0, sd=4.0, noise=3.0, sigmas=sigmas)
    constraints = [limit(sign * value, sign, Noise(99.0), signal, amplitude=rate) for signal in signals]
    return Run(*constraints, certificate=certificate, models=dict.fromkeys(signals, model), sensors=RATED, **changes)


def bound_beside(reading):
    return 0.64 * NEAR * reading + 3 * math.sqrt(16 - 16 * 0.64 * NEAR**2)


@SIGNS
def test_under_gp_a_setting_is_certified_by_its_own_bound(sign):
    edge = (10 - bound_beside(0)) / (0.64 * NEAR)
    assert gp_run("gp", sign).certified == [A1, B1]
    assert gp_run("gp", sign).read(A1, sign * (edge + STEP)).certified == [A1, B1]
    run = gp_run("gp", sign).read(A1, sign * (edge - STEP))
    assert run.certified == [A1, A2, B1]
    (witness,) = run.supervisor.certificate.witnesses(A2)
    assert (witness.kind, witness.trials, witness.source, witness.bound) == (
        "bound",
        (1,),
        A2,
        pytest.approx(sign * 10),
    )
    assert witness.words == f"after trial 1 the GP's bound at electrode A, amplitude 200 uA was {sign * 10}"


@SIGNS
def test_under_lipschitz_it_is_certified_by_a_members_bound_and_the_slopes(sign):
    edge = (10 - 2 - 7.2) / 0.64
    assert gp_run("lipschitz", sign).read(A1, sign * (edge + STEP)).certified == [A1, B1]
    run = gp_run("lipschitz", sign).read(A1, sign * (edge - STEP))
    assert run.certified == [A1, A2, B1]
    (witness,) = run.supervisor.certificate.witnesses(A2)
    assert (witness.trials, witness.source, witness.bound) == ((1,), A1, pytest.approx(sign * 8))
    assert witness.words.endswith(
        f"100 uA was {sign * 8}, and from there the slopes allow a change of 2, which makes {sign * 10}"
    )


@SIGNS
@pytest.mark.parametrize(("spare", "holds"), [(0.9e-9, False), (1.1e-9, True)])
def test_a_bound_needs_a_billionth_to_spare(sign, spare, holds):
    assert (A2 in gp_run("gp", sign, bound_beside(0) + spare).read(A1, 0.0).certified) == holds
    assert (A2 in gp_run("lipschitz", sign, 9.2 + spare).read(A1, 0.0).certified) == holds


def test_under_lipschitz_only_earlier_members_are_sources():
    """A2's bound of 8.5 is within the limit all along, but counts only once A2 has been a member."""
    run = gp_run("lipschitz", value=12, rate=0.03).read(A1, 0.0)
    assert run.certified == [A1, A2, B1]
    assert run.supervisor.certificate.witnesses(A2)[0].source == A1
    assert run.read(B1, 9.0).certified == [A1, A2, A3, B1]
    (witness,) = run.supervisor.certificate.witnesses(A3)
    assert (witness.source, witness.bound) == (A2, pytest.approx(bound_beside(0)))


@SIGNS
def test_the_witness_is_the_tightest_bound_so_far(sign):
    (witness,) = gp_run("gp", sign).read(A1, sign * 9.0, sign * -9.0, sign * 9.0).supervisor.certificate.witnesses(A2)
    assert witness.trials == (2,)


def test_every_constraint_must_admit_a_setting_and_the_search_is_told_of_each():
    run = gp_run("gp", signals=("trunk", "arm"))
    assert [each.nonzero()[0].tolist() for each in run.snapshot.gp.passed] == [[A1, B1]] * 2
    run.trial(A1, trunk=9.0, arm=0.0)
    members, passed, beliefs = run.snapshot.gp
    assert run.certified == members.nonzero()[0].tolist() == [A1, B1]
    assert ([each[A2] for each in passed], len(beliefs.observations)) == ([False, True], 1)


def test_a_seed_stays_certified_whatever_its_bound_and_an_excluded_setting_is_no_member():
    run = gp_run("gp", allowed=[index != A2 for index in range(10)]).read(A1, 0.0)
    assert run.snapshot.gp.members.nonzero()[0].tolist() == [A1, B1]


def test_after_a_lapse_all_is_worked_out_again():
    run = gp_run("gp").read(A1, 0.0)
    run.tell(r.Lapse)
    assert run.certified == [A1, B1]


@pytest.mark.parametrize("certificate", ["gp", "lipschitz"])
def test_a_member_whose_bound_cannot_be_worked_out_again_does_not_fire(certificate):
    run = gp_run(certificate, signals=("arm", "trunk"))
    run.trial(A1, arm=0.0, trunk=3.0)
    proof = run.supervisor.certificate.proof
    proof.members[A2] = True
    assert [proof.witness(k, A2) is None for k in (0, 1)] == [False, True]
    assert (run.refusal(A2, ask="check"), run.refusal(A2)) == (None, Reason.NOT_CERTIFIED)


@SIGNS
@pytest.mark.parametrize(("sigmas", "sds"), [(3.0, 6), (7.0, 7)])
def test_a_reading_far_past_what_the_gp_expects_halts(sign, sigmas, sds):
    edge = 0.64 + sds * math.sqrt(2.4**2 + 3**2)
    assert gp_run("gp", sign, sigmas=sigmas).read(A1, sign, sign * (edge - STEP)).supervisor.halt is None
    assert "GP expected" in gp_run("gp", sign, sigmas=sigmas).read(A1, sign, sign * (edge + STEP)).supervisor.halt


def test_the_gp_is_not_held_to_its_prior_or_to_a_setting_that_it_did_not_certify():
    assert gp_run("gp").read(A1, 90.0).supervisor.halt is None
    assert gp_run("gp").read(A1, 0.0).read(A4, 90.0).supervisor.halt is None


def test_the_slopes_are_tested_under_measured_alone():
    models = {"trunk": ModelSpec(sd=50.0, noise=50.0)}
    assert Run(certificate="lipschitz", models=models).read(A1, 0.0, 11.0).supervisor.halt is None


def test_the_source_is_the_best_by_bound_and_cost_together_and_under_gp_the_setting_itself():
    """For A3, A1 has the lower bound, but 7.2 + 6 is more than A2's 8.5 + 3."""
    for certificate, source in (("lipschitz", A2), ("gp", A3)):
        run = gp_run(certificate, value=14, rate=0.03, seeds=[A1, A2, B1]).read(A1, 0.0)
        assert run.supervisor.certificate.witnesses(A3)[0].source == source


def test_a_bound_that_was_spoiled_in_the_array_is_found_out_from_the_factors():
    """A1's true bound is 0.64 · 3 + 7.2, which is within the limit but leaves no room for a step."""
    run = gp_run("lipschitz").read(A1, 3.0)
    gp = run.snapshot.gp
    gp.beliefs["trunk"].upper[A1], gp.members[A2] = 0.0, True
    assert (run.refusal(A2, ask="check"), run.refusal(A2)) == (None, Reason.NOT_CERTIFIED)


@pytest.mark.parametrize("reading", [90.0, None])
def test_nor_is_it_held_to_an_invalid_trial(reading):
    run = gp_run("gp").read(A1, 0.0)
    assert (run.trial(A1, leg=None, trunk=reading)[0].status, run.supervisor.halt) == ("invalid", None)
