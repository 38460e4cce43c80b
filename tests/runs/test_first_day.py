"""A study with no pilot, in mV, on subjects that rest above zero."""

import pytest

from safeopt_hil import Halted, Optimizer, run_study, verify_run
from safeopt_hil.runs.folder import read_run
from tests.runs.first_day import Rat, first_day_study


@pytest.mark.parametrize("seed", range(2))
def test_it_runs_safely_and_finds_a_large_response(out, seed):
    study, rat = first_day_study(), Rat(seed)
    summary = rat.run(study, out, report=False).summary
    assert (rat.beyond, summary["verdict"]) == (0, "found")
    assert rat.share(study, summary["best"]) > 0.7
    assert verify_run(out).ok
    noise = read_run(out).study.constraints[0].noise
    assert rat.floor["trunk"] < noise.floor < 3 * rat.floor["trunk"]
    assert 0.5 * rat.rest["trunk"] < noise.rest < rat.rest["trunk"]


def test_a_resting_level_is_not_taken_for_a_response(out):
    rat = Rat(2)
    for curves in rat.curves.values():
        curves["ta"] = (1e9, 1.0, 1.0)
    assert rat.run(first_day_study(trials=120), out, report=False).summary["verdict"] == "nothing_found"


@pytest.mark.parametrize(("gain", "words"), [(1e-3, "under a thousandth of 'trunk at most 0.6 mV'"), (1e3, "is past")])
def test_a_sensor_in_the_wrong_unit_gets_no_pulse(out, gain, words):
    rat = Rat(3, gain)
    summary = rat.run(first_day_study(), out, report=False).summary
    assert (summary["ended"], rat.fired) == ("fault", [])
    assert words in summary["reason"]


@pytest.mark.parametrize("rested", [True, False])
def test_an_optimizer_reaches_the_responsive_range_whether_or_not_it_is_told_of_rest(rested):
    limits = {"amplitude": "700 uA", "charge_per_phase": "140 nC", "rest": "1 s"}
    rat, study = Rat(6), first_day_study(limits=limits, trials=450)
    assert rat.share(study, rat.optimize(study, rested)) > 0.25
    assert rat.beyond == 0


def test_an_optimizer_finds_a_sensor_in_the_wrong_unit_at_its_seed():
    rat, optimizer = Rat(3, 1e-3), Optimizer(first_day_study())
    for _ in range(14):
        setting = optimizer.ask()
        assert setting["amplitude"] == 100
        optimizer.tell(setting, rat.sample(rat.rest))
    with pytest.raises(Halted, match="under a thousandth"):
        optimizer.tell(optimizer.ask(), rat.sample(rat.rest))


def test_the_simulator_rests_above_zero_and_is_climbed_safely(out):
    summary = run_study(first_day_study(), device="sim", out=out, report=False).summary
    assert (summary["units"]["trunk"], summary["at_rest"]["trunk"]["mean"]) == ("mV", pytest.approx(0.02, rel=0.2))
    assert summary["truth"]["trials_beyond_limit"] == 0
    assert summary["truth"]["best_objective"] > 0.25 * summary["truth"]["safe_optimum"]
