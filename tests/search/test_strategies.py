"""How the default strategy and the ramp spend their trials."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest

from safeopt_hil import Optimizer, load_study
from tests.search.problems import Fed, drive, ladder, noisy, rising

THRESHOLDS = {"A": (200, 130), "B": (140, 180)}
"""Of the target and of the side effect: A is hopeless and B is good."""


def subject(seed, unit=1.0):
    rng = np.random.default_rng(seed)

    def respond(setting):
        target, side = (noisy(rng, rising(setting["amplitude"], each)) for each in THRESHOLDS[setting["electrode"]])
        return {"target": unit * target, "side": side}

    return respond


def value(setting):
    return rising(setting["amplitude"], THRESHOLDS[setting["electrode"]][0])


def step(engine, respond, trials):
    tried = []
    for _ in range(trials):
        if (index := engine.search.propose()) is None:
            break
        tried.append(setting := engine.study.space.setting(index))
        assert engine.witnesses(index) is not None
        engine.tell(index, respond(setting))
    return tried


@pytest.mark.parametrize("shape", ["any", "lognormal"])
@pytest.mark.parametrize(("unit", "scale"), [(1, {"scale": 1}), (900, {"scale": 900}), (900, {}), (1e-3, {})])
def test_it_leaves_a_hopeless_electrode_and_finds_the_good_one_in_any_unit(shape, unit, scale):
    optimizer = Optimizer(ladder(shape, trials=120, objective={"maximize": "target"} | scale))
    tried = drive(optimizer, subject(1, unit), 120, noisy=True)
    assert value(optimizer.best()) > 0.9
    assert Counter(setting["electrode"] for setting in tried)["A"] < 40
    assert max(rising(each["amplitude"], THRESHOLDS[each["electrode"]][1]) for each in tried) <= 0.3


def test_it_climbs_the_top_frequency_and_gets_the_others_free():
    study = load_study(
        {
            "space": {
                "amplitude": {"from": "100 uA", "to": "300 uA", "step": "2%"},
                "frequency": ["20 Hz", "40 Hz", "80 Hz"],
            },
            "seeds": [{"amplitude": "100 uA", "frequency": "all"}],
            "objective": {"maximize": "target", "scale": 1},
            "constraints": {
                "side": {
                    "at_most": 0.3,
                    "noise": {"floor": 0.01, "relative": 0.25},
                    "slopes": {"amplitude": "0.5 per 10%"},
                    "worsens_with": ["amplitude", "frequency"],
                }
            },
        }
    )
    optimizer = Optimizer(study)
    assert {setting["frequency"] for setting in drive(optimizer, lambda _: {"target": 0, "side": 0}, 30)} == {80}
    assert optimizer.view.certified.reshape(-1, 3).sum(axis=0).min() >= 15


def test_yesterdays_readings_send_it_straight_to_the_good_electrode():
    yesterday, today, respond = Optimizer(ladder()), Optimizer(ladder()), subject(2)
    drive(yesterday, respond, 100)
    for trial in yesterday.view.history:
        today.guide(yesterday.view.settings[trial.index], trial.readings)
    assert {setting["electrode"] for setting in drive(today, respond, 40)} == {"B"}
    assert value(today.best()) > 0.85


def test_after_a_resume_it_wins_back_the_best_setting():
    engine, respond = Fed(ladder()), subject(3)
    step(engine, respond, 150)
    best = engine.search.best()
    engine.resume()
    assert engine.search.best() == best
    assert not engine.holds(best)
    assert {setting["electrode"] for setting in step(engine, respond, 150)} == {"B"}
    assert value(engine.study.space.setting(engine.search.best(engine.certified))) > 0.9


@pytest.mark.parametrize("strategy", ["safeopt-goal", "safeopt", "safe-ucb", "ramp"])
def test_a_veto_keeps_the_search_below_it(strategy):
    engine = Fed(ladder("lognormal", strategy=strategy))
    engine.veto({"electrode": "A", "amplitude": 104.04})
    tried = step(engine, lambda setting: {"target": setting["amplitude"] / 300, "side": 0.0}, 15)
    assert max(each["amplitude"] for each in tried if each["electrode"] == "A") < 104


@pytest.mark.parametrize("strategy", ["safeopt-goal", "safeopt", "ramp"])
def test_a_moved_electrode_gets_a_whole_block_and_climbs_from_its_seed(strategy):
    space = {
        "electrode": ["A", "B"],
        "amplitude": {"from": "100 uA", "to": "300 uA", "step": "2%"},
        "pulse_width": "100 us",
    }
    limits = {"amplitude": "300 uA", "charge_per_phase": "1 uC", "rest": "1 s"}
    study = ladder("lognormal", strategy=strategy, space=space, limits=limits, router={"driver": "manual", "block": 20})
    tried = step(Fed(study), subject(4), 45)
    blocks = [list(block) for _, block in groupby(tried, lambda setting: setting["electrode"])]
    assert len(blocks) > 1
    assert all(len(block) >= 20 for block in blocks[:-1])
    assert all(block[0]["amplitude"] == 100 for block in blocks)


def test_the_ramp_takes_each_electrode_in_turn_upwards_and_then_ends():
    optimizer = Optimizer(ladder(strategy="ramp"))
    drive(optimizer, subject(5), 300)
    tried = [row.index for row in optimizer._engine.rows if row.intent.purpose == "search"]
    assert tried == sorted(tried)
    assert optimizer.ended == "stalled"
    assert value(optimizer.best()) > 0.9


@pytest.mark.parametrize("certificate", ["measured", "lipschitz", "gp"])
def test_with_no_axis_to_climb_it_crosses_a_plain_to_the_higher_peak(certificate):
    def height(x, y):
        return 0.6 + 0.3 * np.exp(-(x**2 + y**2) / 0.05) + 1.0 * np.exp(-((x - 0.8) ** 2 + (y - 0.7) ** 2) / 0.08)

    grid = {"from": 0, "to": 1, "count": 21}
    study = load_study(
        {
            "space": {"x": grid, "y": grid},
            "seeds": [{"x": 0.1, "y": 0.1}],
            "objective": {"maximize": "f"},
            "constraints": {"f": {"at_least": 0, "noise": {"floor": 0.03}, "slopes": {"x": 3.2, "y": 3.2}}},
            "model": {"f": {"lengthscales": {"x": 0.25, "y": 0.25}, "sd": 1}},
            "certificate": certificate,
        }
    )
    optimizer, rng = Optimizer(study), np.random.default_rng(0)
    drive(optimizer, lambda setting: {"f": height(**setting) + 0.03 * rng.normal()}, 60)
    assert height(**optimizer.best()) > 1.5


def peak_found(axis, seeds, constraint, peak, side):
    """The recommendation, on 100 to 500, for an objective with one narrow peak and readings without noise."""
    unit = " uA" if axis == "amplitude" else ""
    study = load_study(
        {
            "space": {axis: {"from": f"100{unit}", "to": f"500{unit}", "count": 41}},
            "seeds": [{axis: f"{seed}{unit}"} for seed in seeds],
            "objective": {"maximize": "f", "scale": 1},
            "constraints": {"g": {"at_most": 0.5, "noise": {"floor": 0.02}} | constraint},
            "trials": 50,
        }
    )
    optimizer = Optimizer(study)
    drive(optimizer, lambda at: {"f": np.exp(-(((at[axis] - peak) / 80) ** 2)), "g": side(at[axis])}, 50)
    return optimizer.best()[axis]


@pytest.mark.parametrize("axis", ["amplitude", "x"])
@pytest.mark.parametrize(("seed", "slope"), [(100, 0.001), (340, 0.02)])
def test_it_finds_a_peak_that_a_leap_or_a_high_seed_has_passed_over(axis, seed, slope):
    constraint = {"slopes": {axis: slope}, "worsens_with": [axis]}
    assert peak_found(axis, [seed], constraint, 240, lambda at: at / 1000 - 0.1) == pytest.approx(240, abs=10)


@pytest.mark.parametrize(("axis", "ridge"), [("amplitude", 0.0), ("x", 0.8)])
def test_a_second_seed_higher_up_does_not_stop_the_climb(axis, ridge):
    found = peak_found(axis, [100, 340], {"slopes": {axis: 0.01}}, 440, lambda at: max(ridge - abs(at - 220) / 100, 0))
    assert found == pytest.approx(440, abs=10)


def test_after_a_cleared_halt_it_does_not_keep_climbing_towards_the_barred_setting():
    engine, respond = Fed(ladder()), subject(6)
    step(engine, respond, 9)
    (barred,) = step(engine, lambda _: {"target": 0.0, "side": 0.9}, 1)
    engine.clear_halt()
    assert barred["electrode"] == "A"
    step(engine, respond, 90)
    assert value(engine.study.space.setting(engine.search.best())) > 0.9
