import math

import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.safety.drift import Epoch
from tests.safety.journal import A1, A2, B1, B2, Run, limit, person


def test_an_entry_holds_the_forecasts_from_before_its_readings_and_its_chains_first_share():
    run = Run(limit(), limit(2, -1, signal="arm"))
    run.trial(A1, leg=0.5, trunk=1.0, arm=7.0)
    run.trial(A2, leg=0.6, trunk=2.0, arm=8.0)
    run.trial(B2, leg=0.7, trunk=3.0, arm=9.0)
    assert run.entries[:2] == [
        (1, A1, ((1.0, True, 0.0, 0.0, 1.0), (7.0, True, 6.0, 0.0, 1.0)), 0.004),
        (2, A2, ((2.0, True, pytest.approx(1.0), 1.0, 1.0), (8.0, True, pytest.approx(7.0), 7.0, 1.0)), 0.0),
    ]
    (batch,) = run.supervisor.observations.batches
    assert batch.trial_shares == {A1: 0, B1: 2}
    settings, bets = batch.columns(1)
    assert (settings.tolist(), bets.reading.tolist(), bets.previous.tolist()) == ([A1, A2, B2], [7, 8, 9], [0, 7, 8])


def test_a_chain_that_has_lapsed_is_tried_as_a_new_one():
    run = Run().read(A1, 0.1)
    run.tell(r.Lapse)
    run.read(A1, 0.2).read(B1, 0.3)
    assert [entry.share for entry in run.entries] == pytest.approx([0.008 / 2, 0.001 * 2 / (3 * 2)])


def test_without_drift_an_epoch_lasts_from_lapse_to_lapse_and_only_one_with_a_trial_uses_up_its_opening_share():
    run = Run()
    for trials, divisor in ((0, 2), (3, 6), (0, 6), (1, 12)):
        run.read(A1, *range(trials)).tell(r.Lapse)
        run.begin(5.0)
        assert run.snapshot.news == (Epoch(math.inf, 0.0, 0.0, pytest.approx(0.001 / (2 * divisor))),)
    assert run.refusal(A1, at_s=1e9) is None


@pytest.mark.parametrize("sign", [1, -1])
def test_a_missing_reading_is_the_worst_there_could_be_and_is_not_the_last_reading(sign):
    run = Run(limit(sign * 10, sign)).read(A1, 1.0, None, 2.0)
    assert [entry.bets[0][:4] for entry in run.entries[1:]] == [(sign * 1e30, False, 1, 1), (2, True, 1, 1)]


def test_a_missing_reading_does_not_hide_the_next_constraints():
    run = Run(limit(), limit(signal="arm"))
    run.trial(A1, trunk=None, arm=15.0)
    assert "arm read 15" in run.supervisor.halt


def test_an_invalid_reading_is_the_last_reading_but_no_part_of_a_forecast_and_the_last_outlasts_a_lapse():
    run = Run().read(A1, 1.0)
    run.trial(A1, leg=None, trunk=3.0)
    assert run.read(A1, 2.0).entries[-1].bets[0][:4] == (2, True, 1, 3)
    assert [each.number for each in run.supervisor.observations.trusted] == [1, 3]
    run.tell(r.Lapse)
    assert run.read(A1, 4.0).entries[-1].bets[0][:4] == (4, True, 0, 2)


@pytest.mark.parametrize(("given", "counted_as"), [(None, 1.0), (3.0, 3.0)])
def test_a_rating_that_was_not_asked_for_is_untrusted_and_stands_at_its_forecast(given, counted_as):
    run = Run(limit(), limit(signal="arm"), sensors=person("trunk")).read(A1, 1.0)
    run.trial(A1, rated=False, trunk=given, arm=0.5)
    assert [bet[:2] for bet in run.entries[-1].bets] == [(counted_as, False), (0.5, True)]


@pytest.mark.parametrize("certificate", ["measured", "lipschitz"])
def test_a_trial_that_started_before_a_lapse_is_no_evidence_after_it_and_can_still_halt(certificate):
    for reading, halts in ((0.0, False), (15.0, True)):
        run = Run(certificate=certificate)
        run.intend(A1)
        run.tell(r.Lapse, reason="asked")
        run.answer(trunk=reading)
        assert (run.entries, run.supervisor.observations.trusted, run.supervisor.halt is not None) == ([], [], halts)
