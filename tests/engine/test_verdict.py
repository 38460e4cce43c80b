"""A result rests on today's readings, and is confirmed by fresh ones."""

import math

import numpy as np
import pytest

from benchmarks.subjects import Kinked, array_study
from safeopt_hil import Halted, Optimizer, run_study
from safeopt_hil.analysis.simulation import simulate
from safeopt_hil.domain import records as r
from safeopt_hil.engine.verdict import verdict
from safeopt_simulators.spinal import SpinalCord
from tests.runs.rigs import Lab, records, small_study
from tests.search.problems import Fed, ladder, noisy, rising


def run(lab, out, **changes):
    return lab.run(small_study(**{"trials": 80} | changes), out=out)


def test_a_found_setting_was_confirmed_by_the_last_trials(lab, out):
    outcome = run(lab, out)
    summary, last = outcome.summary, outcome.state.rows[-1]
    assert (summary["verdict"], summary["best_is_confirmed"], summary["best_is_certified"]) == ("found", True, True)
    assert (last.intent.purpose, last.intent.setting) == ("confirm", summary["best"])
    assert 220 < summary["best"]["amplitude"] <= 300


def test_the_headroom_is_what_the_certificate_has_left(lab, out):
    outcome = run(lab, out)
    state, best = outcome.state, outcome.state.study.space.index(outcome.summary["best"])
    seconds = math.log1p(-outcome.summary["best_headroom"]) / math.log(0.8) * 3600

    def is_certified_until(end_s):
        now = {"t": state.last.t, "wall": state.last.wall}
        state.apply(r.Epoch(**now, start=now["t"], length_s=end_s - now["t"]))
        return state.holds(best)

    assert is_certified_until(state.last.t + seconds - 1)
    assert not is_certified_until(state.last.t + seconds + 1)


def test_r1_what_evokes_nothing_today_is_not_recommended(tmp_path):
    yesterday, today = Lab(), Lab()
    run(yesterday, tmp_path / "first")
    today.sensor.hooks["read"] = lambda trial, readings: readings | {"leg": today.sensor.random.gauss(0, 0.01)}
    outcome = today.run(small_study(trials=80), out=tmp_path / "second", after=tmp_path / "first")
    assert max(today.amplitudes) > 200
    assert (outcome.summary["verdict"], outcome.summary["best"]) == ("nothing_found", None)


def test_r1_guides_that_today_contradicts_are_dropped():
    optimizer = Optimizer(ladder())
    for electrode in "AB":
        optimizer.guide({"electrode": electrode, "amplitude": 100}, {"target": 0.8, "side": 0.0})
    optimizer.tell({"electrode": "A", "amplitude": 100}, {"target": 0.0, "side": 0.0})
    assert [(trial.number, trial.index) for trial in optimizer.view.history] == [(0, 56), (1, 0)]


def test_r1_another_subject_is_named(tmp_path):
    run(Lab(), tmp_path / "first", trials=5)
    Lab().run(small_study(subject="rat-2", trials=2), out=tmp_path / "second", after=tmp_path / "first")
    assert "another subject, rat-1" in records(tmp_path / "second", "note")[0]["text"]


def test_r2_a_halt_recommends_nothing(lab, out):
    lab.spoil([12], trunk=0.9)
    summary = run(lab, out).summary
    assert (summary["ended"], summary["verdict"], summary["best"], summary["certified"]) == (
        "halted",
        "in_doubt",
        None,
        2,
    )


@pytest.mark.parametrize("seed", range(8))
def test_r2_after_a_sudden_fall_nothing_beyond_the_limit_is_found(seed):
    study = array_study(5)
    curve = simulate(study, SpinalCord(study, seed, jump=(0.1 + seed / 40, 150 + 15 * seed)), hours=None)
    assert not (curve.verdict == "found" and curve.recommends_beyond)


def test_r3_silence_is_not_a_result(out):
    summary = run_study(small_study(), device="sim", trials=3, out=out, report=False).summary
    assert (summary["trials"], summary["verdict"], summary["best"]) == (3, "nothing_found", None)


def test_r3_nor_is_a_run_with_no_valid_reading(lab, out):
    lab.spoil(range(9), leg=math.nan)
    assert lab.run(small_study(trials=4), out=out).summary["verdict"] == "nothing_found"


@pytest.mark.parametrize(("side", "kind"), [(0.2, "found"), (0.333, "in_doubt")])
def test_r4_readings_that_average_past_the_limit_put_the_result_in_doubt(side, kind):
    engine = Fed(ladder())
    for k in range(12):
        engine.tell(0, {"target": 0.5 + k / 100, "side": side + 0.03 * (-1) ** k})
    assert (engine.halt, verdict(engine).kind) == (None, kind)


def test_b8_an_optimizer_that_is_told_zeros_does_not_climb():
    optimizer, asked = Optimizer(ladder()), []

    def tell_zeros():
        while True:
            asked.append(optimizer.ask())
            optimizer.tell(asked[-1], {"target": 0.0, "side": 0.0})

    with pytest.raises(Halted, match="stuck"):
        tell_zeros()
    assert {setting["amplitude"] for setting in asked} == {100}


def test_b1_an_optimizer_in_the_wrong_unit_stops_below_threshold():
    optimizer, rng, asked = Optimizer(ladder()), np.random.default_rng(0), []

    def tell_volts():
        while True:
            asked.append(optimizer.ask()["amplitude"])
            readings = {name: noisy(rng, rising(asked[-1], 150)) / 1000 for name in ("target", "side")}
            optimizer.tell({"electrode": "A", "amplitude": asked[-1]}, readings)

    with pytest.raises(Halted, match="unit"):
        tell_volts()
    assert max(asked) < 120


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_that_fall_at_the_declared_rate_are_followed_down(seed):
    study = array_study(10)
    curve = simulate(study, Kinked(study, seed, drift=0.2), hours=None)
    assert (curve.crossed, curve.verdict, curve.recommends_beyond) == (False, "found", False)
    assert curve.times[-1] <= 600
    assert curve.safe_share[-1] > 0.6


def test_it_ends_early_when_nothing_is_left_to_gain(lab, out):
    outcome = run(lab, out, trials=2000)
    assert (outcome.summary["ended"], outcome.summary["verdict"]) == ("converged", "found")
    assert outcome.summary["trials"] < 200
    assert {row.intent.setting["electrode"] for row in outcome.state.rows} == {"A", "B"}


def test_a_run_that_ends_before_it_can_confirm_is_in_doubt_and_one_that_is_stopped_says_so(lab, tmp_path):
    lab.spoil(range(9), leg=0.5)
    assert lab.run(small_study(trials=1), out=tmp_path / "short").summary["verdict"] == "in_doubt"
    lab.sensor.hooks.clear()
    lab.at_train(12, lab.host.abort.set)
    stopped = lab.run(small_study(trials=80), out=tmp_path / "stopped").summary
    assert (stopped["ended"], stopped["verdict"], stopped["best_is_confirmed"]) == ("interrupted", "found", False)


def test_an_invalid_confirming_trial_counts_against_the_setting():
    def trials_to_confirm(spoilt):
        engine = Fed(ladder())
        for number in range(20):
            readings = spoilt if number == 1 else {}
            engine.tell(0, {"target": 0.5, "side": 0.05} | readings, "confirm")
            if engine.confirmation.covers(0):
                return number + 1
        return None

    honest = trials_to_confirm({})
    assert trials_to_confirm({"target": math.nan}) == honest + 1
    assert trials_to_confirm({"target": math.nan, "side": 0.45}) > honest + 1
