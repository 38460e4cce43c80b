import math
from dataclasses import replace

import pytest

from safeopt_devices import Train
from safeopt_devices.manual import ManualConfig
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import JournalError
from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.stimulus import Trial
from safeopt_hil.domain.study import Reference
from safeopt_hil.safety.limits import Usage
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.supervisor import Supervisor
from tests.safety.journal import A1, A2, A3, B1, B2, LIMITS, Run, above, below, limit, study

BY_HAND = ManualConfig(driver="manual")
REFERENCE = Reference(A1, "leg", 0.0, 9)


def test_nothing_fires_before_the_header_or_after_the_end_until_a_resume():
    with pytest.raises(Refused) as refusal:
        Supervisor(study()).permit(A1, "search", 10.0)
    assert refusal.value.reason == Reason.CLOSED
    run = Run()
    run.tell(r.End, ended="budget", reason="", output="off", problems=[])
    assert run.refusal(A1) == Reason.CLOSED
    run.resume()
    assert run.refusal(A1) is None


def test_before_the_header_no_rest_is_owed_and_no_caller_answers_for_the_current():
    supervisor = Supervisor(study())
    assert (supervisor.next_start_s(0.0), supervisor.quality.caller_delivers) == (0.0, False)
    assert [each.status for each in supervisor.apply(r.Lapse(t=0, wall=0))] == ["withdrawn"]


def test_a_permit_holds_the_next_trial_and_its_witnesses():
    supervisor = Run().read(A1, 0.0).supervisor
    trial, witnesses = supervisor.permit({"electrode": "A", "amplitude": 200}, "search", 30.0)
    assert trial == Trial(2, A2, "search", Train(0, 200, 200, 0, 25_400, 1), 30.0)
    assert [each.trials for each in witnesses] == [(1,)]


@pytest.mark.parametrize("ask", ["check", "permit"])
def test_only_what_is_certified_passes(ask):
    run = Run().read(A1, 0.0)
    assert [run.refusal(each, ask=ask) for each in (A2, A3, 10)] == [None, Reason.NOT_CERTIFIED, Reason.NOT_A_SETTING]


def test_a_setting_that_is_no_whole_train_is_refused():
    run = Run(axes=[Axis("amplitude", (100.5,)), Axis("pulse_width", (200,))], seeds=[0])
    assert run.refusal(0) == Reason.DEVICE


def test_a_study_without_limits_has_no_trains_and_no_rest():
    run = Run(limits=None).read(A1, 0.0)
    assert run.supervisor.permit(A2, "search", 10.0).trial == Trial(2, A2, "search", None, 10.0)
    assert (run.supervisor.usage, run.supervisor.rested_s) == (Usage(), 10.0)


def test_a_rest_follows_the_start_each_train_and_each_resume():
    def rests_until(end_s):
        assert [run.refusal(A1, at_s=each) for each in (below(end_s), end_s)] == [Reason.RESTING, None]
        assert run.supervisor.check(A1, "search", run.t).start_s == end_s + 0.001
        assert run.supervisor.check(A1, "search", 99.0).start_s == 99.0

    run = Run(limits=replace(LIMITS, rest_s=3.0))
    rests_until(3.0)
    run.trial(A1)
    rests_until(10.0004 + 3)  # the train's planned end, since the device answered sooner
    run.intend(A1)
    run.t = 25.0
    run.answer()
    rests_until(28.0)
    run.t = 40.0
    run.resume()
    rests_until(43.0)


def test_a_time_that_is_nan_refuses():
    assert Run().refusal(A1, at_s=math.nan) is not None


def test_a_cancelled_intent_gives_back_its_number_and_its_dose():
    run = Run().read(A1, 0.0)
    assert run.intend(A2) == []
    assert (run.supervisor.usage.charge_pc, run.refusal(A1)) == (60_000, Reason.CLOSED)
    run.tell(r.Cancel, trial=2)
    assert run.supervisor.usage == Usage(20_000, 10.0, 10.0004)
    assert run.supervisor.permit(A1, "search", 99.0).trial.number == 2


def test_an_intent_with_no_result_counts_as_delivered_after_a_resume():
    run = Run(limits=replace(LIMITS, total_charge_pc=59_999), seeds=[A1, A2, B1])
    run.intend(A1)
    run.resume()
    assert run.supervisor.permit(A1, "search", 99.0).trial.number == 2
    assert run.refusal(A2) == Reason.TOTAL_CHARGE


def intent(run, trial=1, amplitude=100):
    setting = {"electrode": "A", "amplitude": amplitude}
    run.tell(r.Intent, trial=trial, purpose="search", setting=setting, train={}, witnesses=[])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda run: intent(run, trial=0), "trial 0 where trial 1"),
        (lambda run: intent(run, trial=2), "trial 2 where trial 1"),
        (lambda run: intent(run, amplitude=150), "not one of the study's"),
        (lambda run: run.answer(current_ua=100), "result for trial 0 with no intent"),
        (lambda run: intent(run) or run.tell(r.Cancel, trial=2), "cancel for trial 2 with no intent"),
        (lambda run: run.tell(r.Refusal, setting={}, reason="vetoed", detail=""), "not the study's"),
    ],
)
def test_a_record_that_cannot_follow_is_an_error(mistake, words):
    with pytest.raises(JournalError, match=words):
        mistake(Run())


@pytest.mark.parametrize("reason", ["Stop.", ""])
def test_a_halt_outlasts_a_resume_and_stands_until_it_is_cleared(reason):
    run = Run()
    run.tell(r.Halt, reason=reason)
    run.resume()
    assert (run.supervisor.halt, run.refusal(A1)) == (reason, Reason.HALTED)
    run.clear()
    assert run.refusal(A1) is None


def test_a_fault_outlasts_a_clearing_and_stands_until_a_resume():
    run = Run()
    run.trial(A1, pulses=2)
    run.clear()
    assert run.refusal(A1) == Reason.HALTED
    run.resume()
    assert run.refusal(A1) is None


def test_the_first_reason_for_a_halt_or_a_fault_is_kept():
    run = Run()
    run.trial(A2, trunk=15.0, pulses=2)
    run.trial(B2, trunk=16.0, pulses=3)
    run.tell(r.Halt, reason="Later.")
    assert run.supervisor.halt.startswith("At trial 1 ")
    assert "reported 2 pulses" in run.supervisor.fault


def test_a_halt_lapses_its_electrode_and_no_other():
    run = Run().read(A1, 0.0).read(B1, 0.1).read(A3, 15.0)
    run.clear()
    assert run.certified == [A1, B1, B2]


@pytest.mark.parametrize(
    ("others", "readings", "halts"),
    [
        ([], {"trunk": 14.0}, 0),
        ([], {"trunk": above(14.0)}, 1),
        ([limit(signal="arm")], {"trunk": 15.0, "arm": 15.0}, 2),
        ([], {"trunk": None, "trunk_clipped": 15.0}, 1),
        ([], {"trunk": 14.0, "trunk_clipped": 15.0}, 0),
        ([limit(-10, -1, signal="arm")], {"trunk": None, "trunk_clipped": 15.0}, 1),
        ([limit(-10, -1)], {"trunk": None, "trunk_clipped": 15.0}, 0),
    ],
)
def test_an_invalid_trial_still_halts_on_harm(others, readings, halts):
    run = Run(limit(), *others)
    assert run.trial(A2, leg=None, **readings)[0].status == "invalid"
    assert (run.supervisor.halt is not None, run.supervisor.snapshot().barred) == (halts > 0, (A2,) * halts)


def test_a_veto_refuses_its_setting_and_all_that_are_no_milder_and_leaves_the_readings():
    run = Run().read(A1, 0.0).read(A2, 0.1).read(B1, 0.2)
    run.tell(r.Refusal, setting=run.study.space.setting(A1), reason="not_certified", detail="")
    run.tell(r.Refusal, setting=None, reason="vetoed", detail="")
    run.tell(r.Refusal, setting=run.study.space.setting(A2), reason="vetoed", detail="")
    assert [run.refusal(each) for each in (A1, A2, A3, B2)] == [None, Reason.VETOED, Reason.VETOED, None]
    assert run.counted == [1, 2, 3]


@pytest.mark.parametrize(("reason", "words"), [("age", "passed valid_for"), ("asked", "was asked for")])
def test_no_train_starts_later_than_valid_for_after_the_oldest_valid_trial_until_a_lapse(reason, words):
    run = Run(valid_for_s=100.0).read(A1, None, 0.0, 0.1).read(B1, 0.2)
    assert [run.refusal(A1, at_s=each) for each in (120.0, above(120.0))] == [None, Reason.LAPSED]
    ((status, trials, why),) = run.tell(r.Lapse, reason=reason)
    assert (status, trials, words in why) == ("withdrawn", (), True)
    assert (run.counted, run.refusal(A1, at_s=1e9)) == ([], None)


def test_only_the_electrode_in_place_may_fire_and_the_reference_is_delivered_there():
    run = Run(router=BY_HAND, reference=REFERENCE)
    assert (run.refusal(B1, ask="check"), run.refusal(B1)) == (None, Reason.NOT_PLACED)
    run.tell(r.Placed, electrode="B")
    assert [run.refusal(A1), run.refusal(B1), run.refusal(B1, "reference")] == [Reason.NOT_PLACED, None, None]
    assert run.supervisor.snapshot().opening_shares == pytest.approx({"A": 0.001 / 4, "B": 0.001 / 4})


def placed_at_a():
    run = Run(router=BY_HAND, reference=REFERENCE)
    run.tell(r.Placed, electrode="A")
    run.trial(A1, "reference")
    return run.read(A1, 0.0)


def test_a_move_lapses_the_old_position_with_its_age_and_its_unchecked_trials():
    run = placed_at_a()
    run.tell(r.Placed, electrode="A")
    assert run.counted == [1, 2]
    run.tell(r.Placed, electrode="B")
    assert (run.counted, run.supervisor.quality.unchecked, run.supervisor.quality.reference_due) == ([], [], True)
    assert run.refusal(B1, at_s=1e9) is None


def test_after_a_resume_no_electrode_is_in_place():
    run = placed_at_a()
    run.resume()
    assert (run.counted, run.refusal(A1)) == ([], Reason.NOT_PLACED)


def test_a_resume_voids_the_unchecked_trials_in_order():
    run = Run(reference=REFERENCE)
    for _ in range(6):
        run.trial(A1, "reference")
    ((status, trials, _),) = run.read(A1, 0.1, 0.2).resume()
    assert (status, trials, run.counted) == ("void", (7, 8), [1, 2, 3, 4, 5, 6])
    assert run.resume() == []


def test_a_trial_is_voided_once():
    run = Run(reference=replace(REFERENCE, every=99)).read(A1, *[0.0] * 13)
    assert run.trial(A1, trunk=0.0)[1][:2] == ("void", (1,))
    assert run.resume() == []


@pytest.mark.parametrize("resume_at_once", [True, False])
@pytest.mark.parametrize(("jump_s", "lapses"), [(5.0, False), (-5.0, False), (5.001, True), (-5.001, True)])
def test_if_the_clock_has_jumped_all_lapse_at_the_next_resume(jump_s, lapses, resume_at_once):
    run = Run().read(A1, 0.0)
    run.epoch += jump_s
    if not resume_at_once:
        assert run.read(B1, 0.1).counted == [1, 2]
    assert [each.status for each in run.resume()] == ["withdrawn"] * lapses
    assert (not run.counted, run.refusal(A1, at_s=1e9) is None) == (lapses, lapses)


def test_a_jump_is_answered_once_and_lapses_nothing_if_no_trial_has_an_age():
    run = Run()
    run.epoch += 60
    assert run.resume() == []
    assert run.read(A1, 0.0).resume() == []
