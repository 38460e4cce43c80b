"""The rules that came with journal format 2, each on a journal written record by record."""

from dataclasses import replace

import pytest

from safeopt_hil.audit import verify
from safeopt_hil.domain import records as r
from safeopt_hil.study.as_run import with_ceilings
from tests.audit.journals import Journal, steady_study

SHORT_RESTS = {"rest": "2 s", "rest_after_silence": "0.5 s"}
FLOOR_ONLY = {"noise": {"floor": 0.01, "shape": "lognormal"}}
ALIVE = {"alive": {"signal": "artifact", "at_least": 0.1}}
RATED = [{"driver": "line", "signals": ["leg"]}, {"driver": "prompt", "signals": ["trunk"]}]


def drifting(**changes):
    return Journal(steady_study(drift="20% per h", **changes))


def climbed(journal):
    return journal.trial().trial(130).trial(160)


def with_known_response(limits=None):
    """The response at 130 µA on A is known."""
    return Journal(steady_study(limits, FLOOR_ONLY)).trial().trial(130, trunk=0.1)


def test_a_train_starts_within_an_open_epoch():
    journal = drifting()
    assert "no epoch" in journal.refuses(100)
    assert (journal.epoch(10).refuses(100, after_s=10), "no epoch" in journal.refuses(100, after_s=10.1)) == ("", True)
    assert "no epoch" in journal.add(r.Lapse).refuses(100)


def test_a_trial_before_its_epochs_start_is_no_evidence():
    assert drifting().add(r.Epoch, start=3, length_s=100).trial().ceiling() == 100


def test_a_longer_epoch_has_a_wider_margin():
    short, long = (drifting().epoch(length_s).trial().ceiling() for length_s in (10, 3600))
    assert short - long == pytest.approx(0.25 * long, abs=5)


def test_a_ceiling_sinks_by_the_drift_from_the_end_of_one_epoch_to_the_end_of_the_next():
    journal = climbed(drifting().epoch(10))
    ceiling = journal.ceiling()
    assert journal.epoch(3600, after_s=4).ceiling() == 0.8 * ceiling // 5 * 5
    assert journal.epoch(3600, after_s=3600).ceiling() == 0.64 * ceiling // 5 * 5


def test_a_faster_drift_closes_the_epoch_and_sinks_the_ceiling_twice_as_fast():
    journal = climbed(drifting(trunk=FLOOR_ONLY).epoch(80))
    ceiling = journal.ceiling()
    assert "no epoch" in journal.trial(160, after_s=70, trunk=0.085).refuses(100)
    assert journal.epoch(3600, after_s=4).ceiling() == 0.64 * ceiling // 5 * 5


@pytest.mark.parametrize("spoilt", [{"trunk": 0.4}, {"trunk": None}])
def test_a_distrusted_reading_loses_evidence_and_never_gains_any(spoilt):
    study = steady_study(trunk={"noise": {"floor": 0.01, "relative": 0.25}})
    assert Journal().trial(leg=None).ceiling() == 100
    assert Journal(study).trial(leg=None, **spoilt).trial().trial().trial().ceiling() == 100
    assert Journal(study).trial(leg=None).trial().trial().trial().ceiling() > 100


def test_correlated_responses_certify_less():
    def ceiling(correlation):
        noise = {"floor": 0.001, "relative": 0.25, "shape": "lognormal", "correlation": correlation}
        return (
            Journal(steady_study(trunk={"noise": noise})).trial(trunk=0.1).trial(trunk=0.09).trial(trunk=0.11).ceiling()
        )

    assert ceiling(0.8) == 100 < ceiling(0)


def test_a_rating_that_repeats_the_last_one_is_worth_a_factor_of_three():
    """The chain starts with a share of 0.00425, and 3⁵ is 243."""
    journal = Journal(steady_study(sensor=RATED))
    assert [journal.trial(trunk=0).ceiling() > 100 for _ in range(5)] == [False] * 4 + [True]


def test_a_baseline_at_rest_is_no_response():
    noise = {"floor": 0.01, "relative": 0.25}
    plain, raised = (Journal(steady_study(trunk={"noise": noise}), at_rest=False).rest(mean) for mean in (0, 0.15))
    for trunk in (0.15, 0.155, 0.145):
        plain.trial(trunk=trunk)
        raised.trial(trunk=trunk)
    assert plain.ceiling() == 100 < raised.ceiling()


@pytest.mark.parametrize(("backend", "needed"), [("python", True), ("optimizer", False)])
def test_readings_at_rest_follow_each_start_and_resume(backend, needed):
    for journal in (Journal(backend=backend, at_rest=False), Journal(backend=backend).trial().resume(at_rest=False)):
        assert ("no readings at rest" in journal.refuses(100)) == needed


@pytest.mark.parametrize("rest", [{"count": 14}, {"mean": 0.31}, {"sd": 0.021}, {"sd": 0.0019}])
def test_a_signal_that_does_not_rest_as_declared_is_a_fault(rest):
    assert "At rest, trunk" in Journal(at_rest=False).rest(**rest).refuses(100)


@pytest.mark.parametrize(
    ("first", "then", "fault"),
    [((100, "A"), 0.34, False), ((100, "A"), 0.33, True), ((100, "B"), 0.21, False), ((100, "B"), 0.19, True)],
)
def test_an_alive_signal_may_not_fall_far_below_its_earlier_values(first, then, fault):
    journal = Journal(steady_study(trunk=ALIVE)).trial(*first, artifact=1).trial(artifact=then)
    assert ("could not see" in journal.refuses(100)) == fault


def test_an_alive_signal_must_be_there_and_high_enough():
    assert Journal(steady_study(trunk=ALIVE)).trial().ceiling() == 100
    assert "could not see" in Journal(steady_study(trunk=ALIVE)).trial(artifact=0.09).refuses(100)


def test_noise_that_has_gone_is_a_fault():
    journal = Journal()
    assert ["had gone" in journal.trial(trunk=k / 1e5).refuses(100) for k in range(9)] == [False] * 8 + [True]


def test_a_known_response_is_repeated_after_eight_trials():
    journal = with_known_response()
    assert ["repeat" in journal.trial(100, "B").refuses(100, "B") for _ in range(8)] == [False] * 7 + [True]
    assert journal.ceiling() == 130
    assert journal.trial(130, purpose="repeat", trunk=0.09).refuses(100, "B") == ""


def test_no_repeat_is_due_of_a_vetoed_setting():
    journal = with_known_response().trial(130)
    assert ("repeat" in journal.refuses(100, "B"), journal.veto(130).refuses(100, "B")) == (True, "")


def test_ten_misses_are_a_fault_and_the_repeat_is_still_due_after_the_resume():
    journal = with_known_response()
    assert ["missed too often" in journal.trial(130).refuses(100) for _ in range(10)] == [False] * 9 + [True]
    assert (journal.resume().refuses(100), "repeat" in journal.refuses(100, "B")) == ("", True)


@pytest.mark.parametrize(
    ("readings", "short"), [({}, True), ({"leg": 0.04}, False), ({"trunk": -0.04}, False), ({"leg": None}, False)]
)
def test_the_rest_is_short_only_after_a_valid_and_silent_trial(readings, short):
    journal = Journal(steady_study(SHORT_RESTS)).trial(after_s=3).trial(after_s=1, **readings)
    assert (journal.refuses(100, after_s=1) == "") == short
    assert ("the rest is" in journal.refuses(100, after_s=0.4), journal.refuses(100, after_s=3)) == (True, "")


def test_the_rest_is_whole_after_a_miss_a_start_and_a_resume():
    missed = with_known_response(SHORT_RESTS).trial(130, after_s=3)
    for journal in (missed, Journal(missed.study), Journal(missed.study).trial().resume(after_s=5)):
        assert "the rest is 2 s" in journal.refuses(100, after_s=1)


def test_a_step_counts_from_the_highest_valid_trial_on_its_electrode():
    journal = Journal(steady_study({"step": "10%"})).trial().trial(100, "B")
    assert (journal.ceiling(), "step limit" in journal.refuses(115)) == (110, True)
    assert (journal.trial(110, leg=None).ceiling(), journal.trial(110).ceiling(), journal.ceiling("B")) == (
        110,
        120,
        110,
    )


def test_the_grids_next_value_is_always_within_a_step():
    assert Journal(steady_study({"step": "1%"})).trial().ceiling() == 105


def test_only_a_search_trial_two_levels_below_its_ratings_ceiling_goes_unrated():
    journal = Journal(steady_study(trunk=FLOOR_ONLY, sensor=RATED))
    for _ in range(6):
        journal.trial(trunk=0)
    ceiling = journal.ceiling()
    assert journal.refuses(ceiling - 10, rated=False) == ""
    assert "ratings were needed" in journal.refuses(ceiling - 5, rated=False)
    for purpose in ("repeat", "confirm"):
        assert "ratings were needed" in journal.refuses(100, purpose=purpose, rated=False)
    assert journal.trial(ceiling - 10, rated=False, trunk=None).ceiling() == ceiling


def test_a_rated_objective_is_always_asked_for():
    journal = Journal(steady_study(sensor=[{"driver": "line", "signals": ["trunk"]}, RATED[1] | {"signals": ["leg"]}]))
    assert "ratings were needed" in journal.trial().refuses(100, rated=False)


def test_carried_seeds_must_follow_from_the_headers_ceilings():
    ceilings = [{"electrode": "A", "amplitude": 300}]
    study = with_ceilings(steady_study(carry_over=0.5), ceilings)
    journal = Journal(study, ceilings=ceilings)
    assert (journal.ceiling(), journal.ceiling("B")) == (150, 100)
    assert "amplitude 125 uA a seed" in verify(replace(study, carry_over=0.4), journal.records).problem
    assert "No ceiling" in Journal(study, ceilings=[{"electrode": "B", "amplitude": 300}]).problem()
