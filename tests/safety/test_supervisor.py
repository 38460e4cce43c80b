import math
from dataclasses import replace

import pytest

from safeopt_devices import Train
from safeopt_devices.manual import ManualConfig
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import JournalError
from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.stimulus import Trial
from safeopt_hil.domain.study import Noise, Reference
from safeopt_hil.safety.limits import Usage
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.supervisor import Supervisor
from tests.safety.journal import (
    A1,
    A2,
    A3,
    B1,
    B2,
    HEADER,
    LIMITS,
    OPENING,
    Run,
    above,
    at_rest,
    below,
    limit,
    person,
    study,
)

BY_HAND = ManualConfig(driver="manual")
REFERENCE = Reference(A1, "leg", 0.0, 9)
SHORT = replace(LIMITS, rest_s=5.0, rest_after_silence_s=0.5)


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
    assert (supervisor.quality.rest_due, supervisor.quality.checks_silence) == (False, True)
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
    assert (run.supervisor.halt, run.refusal(A1)) == (reason or "The run was halted.", Reason.HALTED)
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


@pytest.mark.parametrize(
    ("others", "readings", "halts"),
    [
        ([], {"trunk": 14.0}, 0),
        ([], {"trunk": above(14.0)}, 1),
        ([limit(signal="arm")], {"trunk": 15.0, "arm": 15.0}, 1),
        ([], {"trunk": None, "trunk_clipped": 15.0}, 1),
        ([], {"trunk": 14.0, "trunk_clipped": 15.0}, 1),
        ([], {"trunk": None, "trunk_clipped": 14.0}, 0),
        ([limit(-10, -1, signal="arm")], {"trunk": None, "trunk_clipped": 15.0}, 1),
        ([limit(-10, -1)], {"trunk": None, "trunk_clipped": 15.0}, 0),
    ],
)
def test_an_invalid_trial_still_halts_on_harm(others, readings, halts):
    run = Run(limit(), *others)
    assert run.trial(A2, leg=None, **readings)[0].status == "invalid"
    assert (run.supervisor.halt is not None, run.snapshot.barred) == (halts > 0, (A2,) * halts)


def test_a_veto_refuses_its_setting_and_all_that_are_no_milder_and_leaves_the_readings():
    run = Run().read(A1, 0.0).read(A2, 0.1).read(B1, 0.2)
    run.tell(r.Refusal, setting=run.study.space.setting(A1), reason="not_certified", detail="")
    run.tell(r.Refusal, setting=None, reason="vetoed", detail="")
    run.tell(r.Refusal, setting=run.study.space.setting(A2), reason="vetoed", detail="")
    assert [run.refusal(each) for each in (A1, A2, A3, B2)] == [None, Reason.VETOED, Reason.VETOED, None]
    assert run.counted == [1, 2, 3]


@pytest.mark.parametrize(("reason", "words"), [("age", "passed valid_for"), ("asked", "was asked for")])
def test_no_train_starts_later_than_valid_for_after_the_oldest_trial_until_a_lapse(reason, words):
    run = Run(valid_for_s=100.0).read(A1, None, 0.0, 0.1).read(B1, 0.2)
    assert [run.refusal(A1, at_s=each) for each in (110.0, above(110.0))] == [None, Reason.LAPSED]
    ((status, trials, why),) = run.tell(r.Lapse, reason=reason)
    assert (status, trials, words in why) == ("withdrawn", (), True)
    assert (run.counted, run.refusal(A1, at_s=1e9)) == ([], None)


def test_only_the_electrode_in_place_may_fire_and_the_reference_is_delivered_there():
    run = Run(router=BY_HAND, reference=REFERENCE)
    assert (run.refusal(B1, ask="check"), run.refusal(B1)) == (None, Reason.NOT_PLACED)
    run.tell(r.Placed, electrode="B")
    assert [run.refusal(A1), run.refusal(B1), run.refusal(B1, "reference")] == [Reason.NOT_PLACED, None, None]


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
    assert (status, trials, run.counted) == ("void", (7, 8), [])
    assert run.resume() == []


def test_a_trial_is_voided_once():
    run = Run(reference=replace(REFERENCE, every=99)).read(A1, *[0.0] * 13)
    assert run.trial(A1, trunk=0.0)[1][:2] == ("void", (1,))
    assert run.resume() == []


def test_a_halt_lapses_every_electrode():
    run = Run().read(A1, 0.0).read(B1, 0.1).read(A3, 15.0)
    run.clear()
    assert run.certified == [A1, B1]


@pytest.mark.parametrize(
    ("event", "failures"),
    [
        (lambda run: run.rest(), 0),
        (lambda run: run.resume(rested=False), 0),
        (lambda run: run.tell(r.Halt, reason="Stop."), 0),
        (lambda run: run.trial(B1, pulses=2), 1),
        (lambda run: run.rest(trunk=[]), 1),
    ],
)
def test_a_rest_record_a_resume_a_halt_and_a_fault_are_each_a_lapse(event, failures):
    run = Run().read(A1, 0.0)
    assert run.certified == [A1, A2, B1]
    event(run)
    assert (run.certified, run.supervisor.lapses_s, run.snapshot.failures) == ([A1, B1], math.inf, failures)


def test_a_resume_in_a_journal_of_format_1_lapses_nothing():
    run = Run(format=1, rested=False).read(A1, 0.0)
    run.resume(format=1, rested=False)
    assert run.certified == [A1, A2, B1]


def test_the_first_placing_of_an_electrode_lapses_nothing():
    run = Run().read(A1, 0.0)
    run.tell(r.Placed, electrode="A")
    assert run.counted == [1]


@pytest.mark.parametrize(("backend", "reason"), [("python", Reason.UNCHECKED), ("optimizer", None)])
def test_readings_at_rest_come_first_after_each_start_and_resume_except_in_an_optimizer(backend, reason):
    run = Run(backend=backend, rested=False)
    for _ in range(2):
        assert run.refusal(A1) == reason
        assert run.rest().refusal(A1) is None
        run.resume(rested=False)


def test_a_header_of_any_later_format_is_treated_as_the_present_one():
    supervisor = Supervisor(study())
    supervisor.apply(r.Header(t=0, wall=0, **OPENING, **HEADER, backend="python", format=3, risk=0.01, sigmas={}))
    assert supervisor.quality.checks_silence


def rest_owed(run):
    return run.supervisor.rested_s - max(run.t, run.supervisor.usage.ended_s)


@pytest.mark.parametrize(
    ("readings", "rest_s"),
    [
        ({"trunk": 4.5, "leg": 2.875}, 0.5),
        ({"trunk": -2.5, "leg": 1.125}, 0.5),
        ({"trunk": 4.501, "leg": 2.0}, 5.0),
        ({"trunk": -2.501, "leg": 2.0}, 5.0),
        ({"trunk": 1.0, "leg": 2.876}, 5.0),
        ({"trunk": 1.0, "leg": 2.0, "pulses": 2}, 5.0),
    ],
)
def test_the_rest_is_short_after_a_valid_trial_with_every_signal_within_three_and_a_half_sds_of_rest(readings, rest_s):
    run = Run(limits=SHORT).rest(trunk=at_rest(1.0, 1.0), leg=at_rest(2.0, 0.25))
    assert rest_owed(run) == 5.0
    run.trial(A1, **readings)
    assert rest_owed(run) == pytest.approx(rest_s)
    run.resume()
    assert rest_owed(run) == pytest.approx(5.0)


def test_the_rest_is_whole_unless_the_study_gives_a_short_one():
    assert rest_owed(Run().read(A1, 0.0)) == pytest.approx(1.0)
    assert rest_owed(Run(limits=replace(SHORT, rest_after_silence_s=0.0)).read(A1, 0.0)) == 0


@pytest.mark.parametrize(("earlier", "rest_s"), [([0.0], 0.5), ([0.0, 1.0], 5.0), ([], 5.0)])
def test_a_rating_that_was_not_asked_for_is_as_silent_as_the_last_one(earlier, rest_s):
    run = Run(limits=SHORT, sensors=person("trunk")).read(A1, *earlier)
    assert run.trial(A1, rated=False, trunk=None)[0].status == "valid"
    assert rest_owed(run) == pytest.approx(rest_s)


def test_the_rest_is_whole_while_an_electrode_is_in_doubt_or_a_miss_is_outstanding():
    run = Run(limits=SHORT, reference=Reference(A2, "twitch", 1.0, 9))
    assert run.trial(A1, current_ua=None, twitch=0.0)[0].status == "valid"
    assert rest_owed(run) == pytest.approx(5.0)
    run = Run(limit(), limit(signal="arm"), limits=SHORT).read(A2, 6.0).read(A1, 0.5)
    assert rest_owed(run) == pytest.approx(0.5)
    assert rest_owed(run.read(A2, 0.0).read(A1, 1.0)) == pytest.approx(5.0)


def test_the_rest_is_whole_after_a_trial_that_refuted_the_noise():
    run = Run(limit(100, noise=Noise(0.1, 0.25, "lognormal")), limits=SHORT).read(A1, 8.0)
    assert [each.status for each in run.trial(A1, trunk=0.0)] == ["valid", "withdrawn"]
    assert (rest_owed(run), run.supervisor.fault) == (pytest.approx(5.0), None)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_resume_of_format_1_kept_its_certificates_unless_the_electrode_was_placed_by_hand(by_hand):
    run = Run(format=1, rested=False)
    if by_hand:
        run.tell(r.Placed, electrode="A")
    assert A2 in run.read(A1, 0.0).certified
    run.resume(rested=False, format=1)
    assert (A2 in run.certified) != by_hand
