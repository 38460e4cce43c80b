"""What is known of a study's climb before the first pulse."""

import math
from dataclasses import replace

import pytest

from safeopt_hil import Optimizer
from safeopt_hil.search.feasibility import growth_problems, silent_climb
from tests.search.problems import Fed, drive, ladder
from tests.search.test_measured import climb, feed


@pytest.mark.parametrize("shape", ["any", "lognormal"])
def test_the_fewest_trials_is_what_a_silent_subject_takes(shape):
    study = ladder(shape)
    assert silent_climb(study).trials == len(climb(Fed(study), study.space.shape[1] - 1).rows)
    assert growth_problems(study) == []


def test_a_grid_too_coarse_to_climb_is_named_with_a_step_that_works():
    def study(step):
        return ladder(
            space={"electrode": {"options": ["A"]}, "amplitude": {"from": "100 uA", "to": "300 uA", "step": step}}
        )

    (problem,) = growth_problems(study("6%"))
    assert "A step of 1.9% would work" in problem
    assert silent_climb(study("6%")) is None
    optimizer = Optimizer(study("1.9%"))
    drive(optimizer, lambda _: {"target": 0, "side": 0}, 3)
    assert optimizer.view.certified.sum() > 1


def with_side(**changes):
    study = ladder()
    return replace(study, constraints=(replace(study.constraints[0], **changes),))


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        (with_side(slopes={}), "no slope"),
        (with_side(limit=0.0), "above zero"),
        (ladder(floor=5), "noise is too large"),
    ],
)
def test_each_reason_that_the_set_cannot_grow_is_named(study, cause):
    (problem,) = growth_problems(study)
    assert cause in problem


def test_seeds_at_the_top_need_no_slope_to_certify_what_is_below():
    study = with_side(slopes={})
    assert growth_problems(replace(study, seeds=study.seeds + 55)) == []
    assert "no slope" in growth_problems(replace(study, seeds=study.seeds + 54))[0]


def test_nothing_is_claimed_where_the_best_case_is_unknown():
    for study in (with_side(sign=-1), replace(with_side(slopes={}), certificate="gp")):
        assert (growth_problems(study), silent_climb(study)) == ([], None)


def test_a_drift_that_outruns_the_evidence_is_named():
    space = {"electrode": ["A"], "amplitude": {"from": "100 uA", "to": "300 uA", "step": "2%"}, "pulse_width": "1 ms"}
    slow = ladder(space=space, limits={"amplitude": "1 mA", "charge_per_phase": "1 uC", "rest": "5 min"})
    assert growth_problems(slow) == []
    assert "fall by 20% an hour would outrun" in growth_problems(replace(slow, drift=0.2))[0]


def test_the_trials_to_the_next_level_are_foretold():
    engine = feed(Fed(ladder()), (0, 0.0))
    assert math.ceil(engine.search.view.trials_to_next(0, [0.0], 1)) == len(climb(engine, 1).rows) - 1
    assert engine.search.view.silent_pace(0) == pytest.approx(len(climb(engine, 54).rows) / 54, rel=0.35)
    assert feed(Fed(ladder()), *[(0, 0.25)] * 5).search.view.trials_to_next(0, [0.25], 5) == math.inf
