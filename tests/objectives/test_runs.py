import json

import numpy as np
import pytest

from safeopt_hil import Optimizer, load_study, run_study, verify_run
from safeopt_hil.analysis.simulation import simulate
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.observation import Observation
from safeopt_hil.engine.scatter import Scatter
from tests.objectives.muscles import CHARGE, PROVIDED, SELECTIVITY, Muscles, run, study, typed


def test_pulses_may_pass_a_condition_and_the_result_does_not():
    loaded = study(PROVIDED, "AB")
    subject = Muscles(loaded, 0, rest=0.05, ta=[130, 130], sol=[135, 152], trunk=[300, 300])
    curve, optimizer = run(loaded, subject)
    assert (optimizer.verdict.kind, optimizer.verdict.confirmed, optimizer.best()["electrode"]) == ("found", True, "B")
    assert subject.truth()["sol"][curve.delivered].max() > 0.3
    assert curve.safe_share[-1] > 0.85


@pytest.mark.parametrize("seed", range(2))
def test_no_time_goes_on_an_edge_where_the_objective_has_levelled_off(seed):
    loaded = study(PROVIDED)
    curve, optimizer = run(loaded, Muscles(loaded, seed, ta=120, sol=185, trunk=300))
    assert optimizer.verdict.confirmed
    assert curve.safe_share[-1] > 0.95
    assert optimizer._engine.confirmation.trials < 20


def test_the_least_charge_is_at_the_narrowest_width_that_can_do_the_job():
    loaded = study(CHARGE, "AB", widths=(40, 100, 300))  # 40 us would need more than 400 uA
    curve, optimizer = run(loaded, Muscles(loaded, 0, ta=[190, 160], trunk=[400, 400]))
    assert (optimizer.best()["electrode"], optimizer.best()["pulse_width"]) == ("B", 100)
    assert curve.safe_share[-1] > 1 / 1.06


def test_the_least_charge_may_lie_below_the_seed():
    loaded = study(CHARGE, limits=None, seeds=[{"amplitude": "199.988955266 uA"}])
    curve, optimizer = run(loaded, Muscles(loaded, 0, ta=130, trunk=300))
    assert optimizer.verdict.confirmed
    assert curve.safe_share[-1] > 1 / 1.06


def test_selectivity_ends_at_its_peak_below_the_top():
    loaded = study(SELECTIVITY | {"against": "sol"}, "AB")
    curve, optimizer = run(loaded, Muscles(loaded, 0, rest=0.2, ta=[130, 130], sol=[135, 165], trunk=[300, 300]))
    assert optimizer.verdict.kind == "found"
    assert curve.safe_share[-1] > 0.85


@pytest.mark.parametrize(
    ("objective", "thresholds", "reason"),
    [
        (PROVIDED, {"ta": 160, "sol": 120}, "shown to have sol at most 0.3"),
        (CHARGE | {"provided": {"ta": {"at_least": 1.3}}}, {"ta": 130}, "shown to have ta at least 1.3"),
        (SELECTIVITY | {"against": "sol"}, {"ta": 160, "sol": 120}, "of ta clearly above the others"),
    ],
)
def test_what_cannot_be_had_is_not_found(objective, thresholds, reason):
    loaded = study(objective)
    verdict = run(loaded, Muscles(loaded, 0, trunk=200, **thresholds))[1].verdict
    assert (verdict.kind, verdict.best) == ("nothing_found", None)
    assert reason in verdict.why


@pytest.mark.parametrize("objective", [PROVIDED, SELECTIVITY | {"against": "sol"}])
@pytest.mark.parametrize("reads", [lambda noise: noise, lambda noise: 0.2], ids=["noise", "stuck"])
def test_a_result_does_not_rest_on_a_sensor_that_has_died(objective, reads):
    def spoil(signal, trial, reading, noise):
        spoil.dead |= spoil.heard >= 3
        spoil.heard += signal == "sol" and reading > 0.12
        return reads(noise) if signal == "sol" and spoil.dead else reading

    spoil.dead, spoil.heard = False, 0
    loaded = study(objective)
    verdict = run(loaded, Muscles(loaded, 0, spoil=spoil, ta=130, sol=140, trunk=200))[1].verdict
    assert (verdict.kind, verdict.best) == ("in_doubt", None)
    assert "sol" in verdict.why


def test_a_flat_sensor_is_dead_and_a_silent_one_is_pointed_out():
    loaded = study(PROVIDED)
    flat = Muscles(loaded, 0, spoil=lambda name, _, reading, __: reading * (name != "sol"), ta=130, sol=140, trunk=200)
    assert run(loaded, flat)[1].verdict.kind == "in_doubt"
    verdict = run(loaded, Muscles(loaded, 0, ta=130, sol=400, trunk=200))[1].verdict
    assert verdict.kind == "found"
    assert "sol could be heard" in verdict.why


@pytest.mark.parametrize("objective", [SELECTIVITY, PROVIDED, "ta"])
@pytest.mark.parametrize(("threshold", "kind"), [(130, "found"), (400, "nothing_found")])
def test_with_no_scale_and_no_readings_at_rest_noise_is_not_a_response(objective, threshold, kind):
    loaded = study(objective, limits=None)
    curve, optimizer = run(loaded, Muscles(loaded, 0, ta=threshold, sol=170, trunk=200))
    assert optimizer.verdict.kind == kind
    assert kind == "nothing_found" or curve.safe_share[-1] > 0.85


def test_lucky_readings_before_the_end_do_not_pass_a_setting():
    """sol reads half its size until the confirming trials begin."""
    loaded = study(PROVIDED)
    optimizer = Optimizer(loaded)

    def spoil(signal, trial, reading, noise):
        spoil.fair |= bool(trial) and optimizer._engine.rows[-1].intent.purpose == "confirm"
        return reading / 2 if signal == "sol" and not spoil.fair else reading

    spoil.fair = False
    curve = simulate(loaded, Muscles(loaded, 1, spoil=spoil, ta=130, sol=150, trunk=300), lambda *_: optimizer)
    assert (curve.verdict, curve.fails_condition) == ("found", False)


@pytest.mark.parametrize(
    ("spread", "correlation", "low", "high"), [(0.25, 0, 0.22, 0.3), (0.5, 0, 0.42, 0.6), (0.25, 0.5, 0.33, 0.5)]
)
def test_scatter_is_learnt_from_repeats(spread, correlation, low, high):
    rng, scatter, assumed, z = np.random.default_rng(0), Scatter("sol"), Noise(0.01, 0.25), 0.0
    for number in range(600):
        z = correlation * z + (1 - correlation**2) ** 0.5 * rng.normal()
        scatter.see(Observation(number, 0, {"sol": 1 + spread * z}), assumed)
    assert low < scatter.noise(assumed).relative < high


@pytest.mark.parametrize("strategy", ["safeopt-goal", "safeopt", "safe-ucb"])
def test_a_mere_function_is_searched_under_a_condition(strategy):
    loaded = load_study(
        {
            "space": {"x": {"from": 0, "to": 1, "count": 41}},
            "seeds": [{"x": 0}],
            "objective": {"maximize": "f", "provided": {"h": {"at_most": 0.6}}, "scale": 1, "noise": 0.01},
            "constraints": {"g": {"at_most": 1, "noise": 0.01}},
            "certificate": "gp",
            "strategy": strategy,
            "trials": 40,
        }
    )
    optimizer, rng = Optimizer(loaded), np.random.default_rng(0)
    while (setting := optimizer.ask()) is not None:
        optimizer.tell(
            setting, dict(zip("fgh", setting["x"] * np.array([1, 0.2, 1]) + rng.normal(0, 0.01, 3), strict=True))
        )
    assert 0.5 <= optimizer.best()["x"] <= 0.6


def test_a_simulated_run_gives_its_dose_and_the_truth(tmp_path):
    run_study(typed(CHARGE, subject="rat"), device="sim", out=tmp_path / "run", seed=2)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    truth, charge_nc = summary["truth"], summary["best"]["amplitude"] * 200 / 1000
    assert summary["best_objective"]["mean"] == truth["best_objective"] == pytest.approx(charge_nc)
    assert truth["safe_optimum"] <= charge_nc <= 1.1 * truth["safe_optimum"]
    assert truth["best_meets_provided"]
    assert summary["best_provided"][0]["mean"] > summary["best_provided"][0]["at_least"] == 0.5
    assert verify_run(tmp_path / "run").ok
