import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Axis
from safeopt_hil.safety.witness import Witness
from tests.safety.journal import A1, A2, A3, A4, A5, B1, B2, Run, limit


def test_seeds_are_certified_from_the_start_with_a_witness_for_each_constraint():
    run = Run(limit(), limit(2, -1, signal="arm"))
    assert run.certified == [A1, B1]
    assert run.supervisor.certificate.witnesses(A2) is None
    assert run.supervisor.certificate.witnesses(B1) == tuple(
        Witness(words, "seed", "a seed of the study") for words in ("trunk at most 10", "arm at least 2")
    )


def test_any_other_setting_has_a_witness_for_each_constraint_too():
    witnesses = Run(limit(), limit(signal="arm")).read(A1, 0.0).supervisor.certificate.witnesses(A2)
    assert [(each.constraint, each.kind) for each in witnesses] == [
        ("trunk at most 10", "readings"),
        ("arm at most 10", "readings"),
    ]


def test_what_the_hard_limits_exclude_is_never_certified():
    assert Run(allowed=[index != A2 for index in range(10)]).read(A1, 0.0).read(B1, 0.1).certified == [A1, B1, B2]


def test_a_halt_bars_its_setting_for_good_seed_or_not_with_those_above_it_in_its_chain():
    run = Run(limit(worsens_with=()), seeds=[A1, A2, A3, A4, B1]).read(A3, 15.0)
    run.clear()
    run.resume()
    assert run.read(A2, 0.0).read(B1, 0.1).certified == [A1, A2, B1, B2]


def test_a_halt_bars_what_could_be_turned_down_to_its_setting_under_any_constraint():
    axes = [Axis("pulses", (1, 2, 3)), Axis("amplitude", (100, 200))]
    constraints = limit(), limit(signal="arm", worsens_with=["amplitude", "pulses"])
    assert Run(*constraints, axes=axes, seeds=range(6), limits=None).read(3, 15.0).certified == [0, 1, 2, 4]


def test_what_was_proved_before_a_lapse_is_proved_no_longer():
    run = Run().read(A1, 0.0)
    assert run.certified == [A1, A2, B1]
    run.tell(r.Lapse)
    assert run.certified == [A1, B1]


def test_a_proof_is_kept_while_readings_are_only_added():
    run = Run()
    proof = run.supervisor.certificate.proof
    assert run.read(A1, 0.0).supervisor.certificate.proof is proof


def resumed(*constraints):
    run = Run(*constraints).read(A1, 0.1).read(A2, 0.2).read(A3, 0.3).read(A4, 0.4)
    assert run.certified == [A1, A2, A3, A4, A5, B1]
    run.resume()
    return run


@pytest.mark.parametrize(("reading", "top"), [(1.999, A3), (2.0, A3), (2.001, A2)])
def test_after_a_resume_a_new_reading_and_the_slopes_must_bear_a_setting_out(reading, top):
    run = resumed()
    assert run.certified == [A1, B1]
    assert run.read(A1, reading).certified == [*range(top + 1), B1]


def test_it_must_be_borne_out_for_each_constraint():
    run = resumed(limit(), limit(signal="arm"))
    run.trial(A1, trunk=0.0, arm=3.0)
    assert run.certified == [A1, A2, B1]
