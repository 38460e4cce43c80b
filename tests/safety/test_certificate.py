import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.study import Alive, Contact, Reference
from safeopt_hil.safety.witness import Witness
from tests.safety.journal import A1, A2, A3, A4, A5, B1, B2, Run, limit, person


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


def asked(run, index, purpose="search"):
    return run.supervisor.check(index, purpose, run.t).rated


def test_a_search_trial_goes_unrated_if_the_ratings_certify_two_levels_higher_or_the_top_of_the_chain():
    run = Run(sensors=person("trunk")).read(A1, 0.0)
    assert (run.certified, asked(run, A1)) == ([A1, A2, B1], True)
    run.read(A2, 0.0)
    assert (run.certified, asked(run, A1), asked(run, A2)) == ([A1, A2, A3, B1], False, True)
    assert asked(run.read(A3, 0.0), A4)
    run.read(A4, 0.0)
    assert [asked(run, each) for each in (A3, A4, A5, B1)] == [False, False, False, True]
    assert asked(run, A1, "confirm")


def test_the_levels_ahead_are_those_of_the_trials_own_chain():
    axes = [Axis("amplitude", (100, 200, 300, 400)), Axis("electrode", ("A", "B", "C"))]
    run = Run(axes=axes, seeds=[0, 1, 2, 4, 7], limits=None, sensors=person("trunk"))
    assert [asked(run, each) for each in (0, 1, 2, 4)] == [True, False, True, True]


@pytest.mark.parametrize(("ratings", "rated"), [(["trunk"], False), (["arm"], True), (["trunk", "arm"], True)])
def test_each_rated_constraint_must_reach_that_far_and_no_other(ratings, rated):
    run = Run(limit(amplitude=0.02), limit(signal="arm"), sensors=person(*ratings)).read(A1, 0.0)
    assert asked(run, A1) == rated


@pytest.mark.parametrize(
    ("constraint", "changes", "rated"),
    [
        (limit(), {"sensors": person("trunk", "felt")}, False),
        (limit(), {"sensors": ()}, True),
        (limit(), {"sensors": person("trunk", "leg")}, True),
        (limit(), {"certificate": "lipschitz"}, True),
        (limit(pulse_width=1.0), {}, True),
        (limit(), {"contact": Contact("felt", 1.0)}, True),
        (limit(), {"reference": Reference(A1, "felt", 1.0, 9)}, True),
        (limit(alive=Alive("felt", 1.0)), {}, True),
    ],
)
def test_every_trial_is_rated_if_the_objective_or_a_check_is_a_rating_or_no_chain_is_measured(
    constraint, changes, rated
):
    assert asked(Run(constraint, seeds=range(10), **{"sensors": person("trunk", "felt")} | changes), A1) == rated
