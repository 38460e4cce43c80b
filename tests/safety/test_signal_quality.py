import pytest

from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.study import Contact, Reference
from safeopt_hil.safety.refusal import Reason
from tests.safety.journal import A1, A2, A3, AXES, B1, B2, Run, above, below, limit, person

TOUCH = Contact("touch", 1.0, 2.0)


def outcome(run, index=A1, purpose="search", **result):
    """The trial's status, and whether the run now has a fault."""
    return run.trial(index, purpose, **result)[0].status, run.supervisor.fault is not None


VALID, INVALID, FAULT = ("valid", False), ("invalid", False), ("invalid", True)


def checked(every=3, index=A1, **changes):
    """A run whose first trial was a good reference check."""
    run = Run(reference=Reference(index, "twitch", 1.0, every), **changes)
    assert outcome(run, index, "reference", twitch=1.0) == VALID
    return run


@pytest.mark.parametrize(("leg", "expected"), [(None, INVALID), (above(1e30), INVALID), (-1e30, VALID)])
def test_a_trial_needs_a_usable_reading_of_every_signal(leg, expected):
    assert outcome(Run(), leg=leg) == expected


def test_five_in_a_row_without_one_are_a_fault():
    run = Run()
    assert [outcome(run, trunk=each) for each in [*[None] * 4, 0.0]] == [*[INVALID] * 4, VALID]
    assert [outcome(run, trunk=None) for _ in range(5)] == [*[INVALID] * 4, FAULT]
    assert run.supervisor.fault.startswith("5 trials in a row gave no usable reading of trunk.")


def test_that_count_starts_with_the_run_and_again_at_a_resume():
    run = Run()
    for _ in range(2):
        assert [outcome(run, trunk=None) for _ in range(5)] == [*[INVALID] * 4, FAULT]
        run.resume()


def test_a_trial_with_no_reading_at_all_needs_no_sign_of_its_current():
    assert outcome(Run(), current_ua=None, leg=None, trunk=None) == INVALID
    assert outcome(Run(), current_ua=None, leg=None) == FAULT


def test_clipping_is_a_fault_for_a_signal_with_an_upper_limit_alone():
    assert outcome(Run(), trunk_clipped=1.0) == FAULT
    assert outcome(Run(), leg_clipped=1.0) == VALID
    assert outcome(Run(limit(-10, -1)), trunk_clipped=1.0) == VALID


@pytest.mark.parametrize(
    ("result", "expected"),
    [({"pulses": 1}, VALID), ({"pulses": 2}, FAULT), ({"current_ua": 85}, VALID), ({"current_ua": 84.9}, FAULT)],
)
def test_a_wrong_delivery_is_a_fault(result, expected):
    assert outcome(Run(), **result) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, FAULT),
        ({"contact": TOUCH}, VALID),
        ({"reference": Reference(A1, "touch", 1.0, 3)}, VALID),
        ({"backend": "optimizer"}, VALID),
        ({"backend": "optimizer", "limits": None}, VALID),
    ],
)
def test_with_no_measured_current_something_else_must_answer_for_it(changes, expected):
    assert outcome(Run(**changes), current_ua=None, touch=1.5) == expected


def test_a_wrong_count_is_told_before_the_want_of_a_current():
    run = Run()
    run.trial(A1, pulses=3, current_ua=None)
    assert "reported 3 pulses" in run.supervisor.fault


@pytest.mark.parametrize(
    ("contact", "touch", "expected", "words"),
    [
        (TOUCH, below(1.0), FAULT, "at least 1."),
        (TOUCH, 1.0, VALID, ""),
        (TOUCH, 2.0, VALID, ""),
        (TOUCH, above(2.0), FAULT, "at most 2."),
        (TOUCH, None, INVALID, ""),
        (Contact("touch", at_least=1.0), 1e30, VALID, ""),
        (Contact("touch", at_most=2.0), -1e30, VALID, ""),
    ],
)
def test_the_contact_signal_must_lie_within_its_bounds(contact, touch, expected, words):
    run = Run(contact=contact)
    assert outcome(run, touch=touch) == expected
    assert words in (run.supervisor.fault or "")


def test_of_several_findings_the_first_fault_is_told_or_else_the_first():
    run = checked()
    assert run.trial(A1, "reference", leg=None, twitch=0.0)[0].why == "the reference check failed"
    run = Run().read(A1, 0.0)
    assert run.trial(A1, leg=None, trunk=0.0)[0].why == "it has no usable reading of leg"


def test_the_signal_that_is_stuck_is_named_and_not_one_that_only_repeats():
    run = Run().read(A1, *[0.0] * 13)
    assert outcome(run, leg=13 / 1024, trunk=0.0) == FAULT
    assert "lags: trunk read" in run.supervisor.fault


@pytest.mark.parametrize(("every", "between"), [(1, 1), (2, 1), (3, 2), (5, 4)])
def test_a_check_is_due_once_enough_trials_are_unchecked(every, between):
    run = checked(every)
    for _ in range(between):
        assert not run.supervisor.quality.reference_due
        assert run.refusal(A1) is None
        run.trial(A1)
    assert (run.refusal(A1), run.refusal(A1, "reference")) == (Reason.REFERENCE, None)
    run.trial(A1, "reference", twitch=1.0)
    assert (run.supervisor.quality.unchecked, run.refusal(A1)) == ([], None)


def test_a_check_is_due_at_the_start_and_after_a_resume_but_stops_nothing_until_a_trial_is_unchecked():
    resumed = checked(9)
    resumed.resume()
    for run in (Run(reference=Reference(A1, "twitch", 1.0, 9)), resumed):
        assert (run.supervisor.quality.reference_due, run.refusal(A1)) == (True, None)
        run.trial(A1)
        assert run.refusal(A1) == Reason.REFERENCE


def test_with_no_reference_no_check_is_due_and_none_can_be_claimed():
    run = Run().read(A1, 0.0)
    assert (run.supervisor.quality.reference_due, run.supervisor.quality.unchecked) == (False, [])
    assert run.refusal(A1, "reference") == Reason.REFERENCE
    assert outcome(run, A1, "reference") == VALID


def test_a_failed_check_voids_the_valid_trials_since_the_last_good_one():
    run = checked(9).read(A1, 0.1, None, 0.2)
    why = "the reference check failed"
    assert run.trial(A1, "reference", twitch=below(1.0)) == [("invalid", (5,), why), ("void", (2, 4), why)]
    assert (run.counted, run.refusal(A1), run.supervisor.quality.reference_due) == ([], Reason.HALTED, True)


def test_a_check_without_its_reading_vouches_for_nothing_and_voids_nothing():
    run = checked().read(A1, 0.1)
    assert outcome(run, A1, "reference") == INVALID
    assert (run.counted, run.supervisor.quality.unchecked) == ([1, 2], [2, 3])


@pytest.mark.parametrize(
    ("index", "twitch", "expected", "due"),
    [(B2, 1.0, VALID, False), (B2, below(1.0), INVALID, True), (B2, None, INVALID, True), (B1, 0.0, VALID, True)],
)
def test_with_no_current_and_no_contact_a_trial_that_evokes_nothing_is_checked_at_once(index, twitch, expected, due):
    run = checked(9, A2, seeds=[A1, A2, B1, B2])
    assert outcome(run, index, current_ua=None, twitch=twitch) == expected
    assert (run.supervisor.quality.reference_due, run.supervisor.reference_index) == (due, B2 if due else A2)


def test_a_doubt_is_settled_only_at_its_own_electrode():
    run = checked(9)
    run.trial(B1, current_ua=None, twitch=0.0)
    assert (run.refusal(A1, "reference"), run.refusal(B1, "reference")) == (Reason.REFERENCE, None)
    run.trial(B1, "reference", current_ua=None, twitch=1.0)
    assert run.supervisor.reference_index == A1


def test_a_check_that_fails_puts_no_electrode_in_doubt():
    run = checked(9)
    run.trial(A1, "reference", current_ua=None, twitch=0.0)
    assert run.supervisor.quality.in_doubt is None


@pytest.mark.parametrize(("index", "expected"), [(2, VALID), (3, INVALID)])
def test_a_stronger_but_narrower_pulse_need_not_evoke_it(index, expected):
    run = checked(9, 1, axes=[AXES[1], Axis("pulse_width", (100, 200))], seeds=[0, 1])
    assert outcome(run, index, current_ua=None, twitch=0.0) == expected


def test_nor_need_any_trial_if_something_else_shows_the_current_or_there_is_no_train():
    with_contact = Run(reference=Reference(A1, "twitch", 1.0, 9), contact=TOUCH)
    assert outcome(with_contact, A3, current_ua=None, twitch=0.0, touch=1.0) == VALID
    assert outcome(checked(), A3, twitch=0.0) == VALID
    assert outcome(checked(limits=None), A3, current_ua=None, twitch=0.0) == VALID


@pytest.mark.parametrize(
    ("rated", "readings", "expected"),
    [(True, {"trunk": None}, INVALID), (False, {"trunk": None}, VALID), (False, {"leg": None}, INVALID)],
)
def test_a_rating_is_missing_only_if_it_was_asked_for(rated, readings, expected):
    assert outcome(Run(sensors=person("trunk")), rated=rated, **readings) == expected
