"""Ceilings, vetoes that are undone, approvals and a subject that moves, at the moment of firing."""

import pytest

from safeopt_devices.protocols import Train
from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Reference
from safeopt_hil.safety.orders import HighestDoses
from safeopt_hil.safety.refusal import Reason
from tests.safety.journal import A1, A2, A3, A4, B1, B2, B3, Run, below

SETTINGS = (A1, A2, A3, A4, B1, B2, B3)


def seeded(**changes):
    return Run(seeds=SETTINGS, **changes)


def refused(run, reason):
    found = {index: run.refusal(index) for index in SETTINGS}
    assert set(found.values()) <= {None, reason}
    return [index for index in SETTINGS if found[index]]


@pytest.mark.parametrize(("top", "above"), [(200.0, [A3, A4]), (below(200), [A2, A3, A4]), (0.0, [A1, A2, A3, A4])])
def test_a_ceiling_refuses_what_is_above_it_on_its_electrode_also_after_a_resume(top, above):
    run = seeded()
    run.tell(r.Ceiling, electrodes=["A"], amplitude=top)
    run.resume()
    assert (refused(run, Reason.CEILING), run.snapshot.ceilings) == (above, (("A", top),))


def test_a_ceiling_is_raised_by_no_other_and_is_lifted_only_where_named():
    run = seeded()
    run.tell(r.Ceiling, electrodes=["A"], amplitude=100.0)
    run.tell(r.Ceiling, electrodes=["A", "B"], amplitude=200.0)
    assert refused(run, Reason.CEILING) == [A2, A3, A4, B3]
    run.tell(r.Ceiling, electrodes=["A"], amplitude=None)
    assert refused(run, Reason.CEILING) == [B3]
    run.tell(r.Ceiling, electrodes=["B"], amplitude=100.0)
    assert refused(run, Reason.CEILING) == [B2, B3]


def test_undoing_a_veto_leaves_the_others_but_not_the_refusals_that_it_caused():
    run = seeded()
    for index in (A4, A2, A3):
        run.veto(index)
    run.tell(r.Unveto, setting=run.study.space.setting(A2))
    assert refused(run, Reason.VETOED) == [A4]


def test_undoing_a_veto_lifts_no_halt_s_bar():
    run = seeded().read(A3, 99.0)
    run.clear()
    run.tell(r.Unveto, setting=run.study.space.setting(A3))
    assert refused(run, Reason.NOT_CERTIFIED) == [A3, A4]


def test_no_repeat_is_due_above_a_ceiling():
    run = seeded().read(A3, 9.0).read(B1, *(0.1 * (-1) ** k * (k + 1) for k in range(8)))
    assert run.supervisor.repeat_due == A3
    run.tell(r.Ceiling, electrodes=["A"], amplitude=200.0)
    assert run.supervisor.repeat_due is None


def test_under_confirm_only_what_was_approved_fires():
    run = seeded()
    run.resume(confirm=True)
    assert (refused(run, Reason.UNAPPROVED), run.refusal(A1, ask="check")) == (list(SETTINGS), None)
    run.tell(r.Approval, setting=run.study.space.setting(A3))
    assert refused(run, Reason.UNAPPROVED) == [A4, B1, B2, B3]
    run.tell(r.Range, up_to=200.0)
    assert refused(run, Reason.UNAPPROVED) == [A4, B3]
    run.tell(r.Range, up_to=below(200))
    assert refused(run, Reason.UNAPPROVED) == [A4, B2, B3]


def test_a_setting_that_is_no_train_needs_no_approval():
    run = seeded(limits=None)
    run.resume(confirm=True)
    assert refused(run, Reason.UNAPPROVED) == []


@pytest.mark.parametrize(
    ("train", "covered"),
    [
        (Train(0, 200, 100, 0, 20_000, 2), True),
        (Train(0, 100, 100, 0, 10_000, 4), True),
        (Train(0, 200, 100, 0, 1000, 1), True),
        (Train(0, 201, 50, 0, 20_000, 2), False),
        (Train(0, 100, 201, 0, 40_000, 1), False),
        (Train(0, 50, 100, 0, 20_000, 5), False),
        (Train(0, 50, 100, 0, 9_999, 2), False),
        (Train(0, 150, 100, 0, 20_000, 3), False),
        (Train(0, 150, 100, 0, 14_000, 2), False),
        (Train(0, 100, 100, 0, 20_000, 2, "anodic"), False),
    ],
)
def test_a_dose_is_covered_unless_it_goes_further_in_some_way(train, covered):
    doses = HighestDoses(Space([Axis("amplitude", (1,))]))
    doses.add(0, Train(0, 200, 100, 0, 20_000, 2))
    doses.add(0, Train(0, 100, 100, 0, 10_000, 4))
    assert doses.cover(0, train) == covered


def test_when_the_subject_moves_certificates_lapse_and_rest_and_the_reference_are_due_again():
    run = Run(reference=Reference(A1, "leg", 0.0, 9))
    run.trial(A1, "reference")
    assert (run.refusal(A2), run.supervisor.quality.reference_due) == (None, False)
    ((status, _, why),) = run.tell(r.Lapse, reason="moved")
    assert (status, why[:17], run.supervisor.silent) == ("withdrawn", "The subject moved", False)
    assert (run.certified, run.refusal(A1), run.supervisor.quality.reference_due) == ([A1, B1], Reason.UNCHECKED, True)


def test_a_caller_who_delivers_is_not_made_to_measure_rest_after_a_move():
    run = Run(backend="optimizer").read(A2, 9.0)
    run.tell(r.Lapse, reason="moved")
    assert (run.refusal(A1), run.supervisor.quality.known["trunk"].setting) == (None, None)
