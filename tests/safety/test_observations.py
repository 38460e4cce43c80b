import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.study import Reference
from tests.safety.journal import A1, A2, A3, AXES, B1, B2, Run, limit


def test_an_entry_holds_the_forecasts_from_before_its_readings_and_its_chains_first_share():
    run = Run(limit(), limit(2, -1, signal="arm"))
    run.trial(A1, leg=0.5, trunk=1.0, arm=7.0)
    run.trial(A2, leg=0.6, trunk=2.0, arm=8.0)
    run.trial(B2, leg=0.7, trunk=3.0, arm=9.0)
    assert run.entries[:2] == (
        (Observation(1, A1, {"leg": 0.5, "trunk": 1.0, "arm": 7.0}, 10.0), (0.0, 6.0), 0.004),
        (Observation(2, A2, {"leg": 0.6, "trunk": 2.0, "arm": 8.0}, 20.0), pytest.approx((1.0, 7.0)), 0.0),
    )
    observations = run.supervisor.certificate.observations
    assert observations.trial_shares == {A1: 0, B1: 2}
    numbers, positions, readings, forecasts = observations.columns(1)
    assert (numbers.tolist(), readings.tolist()) == ([1, 2, 3], [7, 8, 9])
    assert forecasts[:2].tolist() == pytest.approx([6, 7])
    assert [each.tolist() for each in positions] == [[0, 0, 1], [0, 1, 1], [0, 0, 0]]


def test_a_chain_that_has_lapsed_is_tried_as_a_new_one():
    run = Run().read(A1, 0.1)
    run.tell(r.Lapse)
    run.read(A1, 0.2).read(B1, 0.3)
    assert [entry.share for entry in run.entries] == pytest.approx([0.008 / 2, 0.001 * 2 / (3 * 2)])


def test_a_trial_keeps_its_forecast_and_share_whatever_is_withdrawn_later():
    run = Run().read(A1, 3.0).read(B1, 1.0).read(A3, 15.0).read(B1, 2.0)
    assert [(entry.forecasts[0], entry.share) for entry in run.entries] == [(pytest.approx(3.0), 0.004), (1.0, 0.0)]
    assert run.supervisor.certificate.observations.trial_shares == {B1: 0}


def test_voided_readings_leave_the_opening_shares_as_they_were():
    run = Run(reference=Reference(A1, "leg", 0.0, 5))
    run.trial(A1, "reference")
    run.trial(A2)
    run.resume()
    assert run.counted == [1]
    assert run.supervisor.snapshot().opening_shares == pytest.approx({"A": 0.001 / 4, "B": 0.001 / 4})


def test_a_lapse_takes_one_electrodes_readings_and_is_numbered_among_all_the_runs():
    run = Run().read(B1, 0.1).read(A1, 0.2).read(A3, 15.0)
    assert run.counted == [1]
    assert run.supervisor.snapshot().opening_shares == pytest.approx({"A": 0.001 / 12, "B": 0.001 / 4})
    run.read(B2, 16.0)
    assert run.supervisor.snapshot().opening_shares == pytest.approx({"A": 0.001 / 12, "B": 0.001 / 24})


@pytest.mark.parametrize(
    ("other", "axes"),
    [
        (limit(signal="arm", amplitude=0.04, electrode=50), AXES),
        (limit(signal="arm", worsens_with=["amplitude", "electrode"]), (Axis("electrode", (1, 2)), *AXES[1:])),
        (limit(signal="arm"), (Axis("site", ("A", "B")), *AXES[1:])),
    ],
)
def test_all_lapse_together_if_one_electrodes_readings_can_certify_another_or_there_is_only_one(other, axes):
    assert Run(limit(), other, axes=axes).read(B1, 0.1).read(A3, 15.0).counted == []
