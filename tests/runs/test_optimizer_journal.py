"""What an Optimizer has from the engine: signal checks, totals, a clock and a journal."""

import json
import math

import pytest

from safeopt_devices.clock import VirtualClock
from safeopt_hil import Halted, InputError, Optimizer, Report, read_run, run_study, verify_run
from safeopt_simulators.spinal import SpinalCord
from tests.runs.rigs import records, small_study
from tests.search.problems import drive, ladder

SEED = {"electrode": "A", "amplitude": 100}


def quiet(setting):
    return {"leg": setting["amplitude"] / 400, "trunk": 0.0, "target": 0.0, "side": 0.0}


def test_a_stuck_sensor_certifies_nothing_more_and_then_stops_the_search():
    optimizer, asked = Optimizer(small_study()), []

    def ask_and_tell():
        while True:
            asked.append(optimizer.ask())
            optimizer.tell(asked[-1], {"leg": 0.013, "trunk": 0.002})

    with pytest.raises(Halted, match="stuck"):
        ask_and_tell()
    assert len(asked) == 9
    assert optimizer.view.certified.sum() == 2
    with pytest.raises(Halted, match="stuck"):
        optimizer.ask()


@pytest.mark.parametrize(
    ("readings", "current_ua", "cause"), [({}, 20.0, "measured current"), ({"trunk_clipped": 0.1}, None, "clipped")]
)
def test_a_wrong_current_or_a_clipped_signal_stops_the_search(readings, current_ua, cause):
    optimizer = Optimizer(small_study())
    with pytest.raises(Halted, match=cause):
        optimizer.tell(optimizer.ask(), quiet(SEED) | readings, current_ua)


def test_the_total_charge_counts_trials_without_readings_too():
    optimizer = Optimizer(small_study({"total_charge": "120 nC"}))  # a train at the seed has 40 nC
    for _ in range(3):
        with pytest.raises(InputError, match="trunk"):
            optimizer.tell(optimizer.ask(), {"leg": 0.0, "trunk": math.nan})
    assert (optimizer.ask(), optimizer.ended, optimizer.trials) == (None, "budget", 0)


def test_asking_again_costs_nothing():
    optimizer = Optimizer(small_study({"total_charge": "40 nC"}, trials=1))
    assert optimizer.ask() == optimizer.ask() is not None


@pytest.mark.parametrize("as_function", [False, True])
def test_the_clock_times_the_age_and_the_duration(as_function):
    clock = VirtualClock()
    study = small_study({"duration": "20 min"}, valid_for="10 min")
    optimizer = Optimizer(study, clock=clock.now if as_function else clock)
    above = drive(optimizer, quiet, 3)[-1]
    clock.sleep(599)
    assert optimizer.is_certified(above)
    clock.sleep(2)
    assert not optimizer.is_certified(above)
    assert optimizer.ask()["amplitude"] == 100
    clock.sleep(600)
    assert (optimizer.ask(), optimizer.ended) == (None, "budget")


@pytest.mark.parametrize("make", [small_study, lambda: ladder(trials=20)])
def test_a_journal_is_continued_and_verifies(make, out):
    with Optimizer(make(), journal=out) as first:
        last = drive(first, quiet, 12)[-1]
        with pytest.raises(InputError, match="Another run"):
            Optimizer(make(), journal=out)
    with pytest.raises(InputError, match="closed"):
        first.ask()
    with Optimizer(make(), journal=out) as second:
        assert (second.trials, second.is_certified(last), second.best()) == (12, False, first.best())
        assert len(drive(second, quiet, 100)) == 8
    assert verify_run(out).passed == len(read_run(out).rows) == 20
    assert json.loads((out / "summary.json").read_text())["ended"] == "budget"


def test_a_trial_that_was_asked_for_and_never_told_counts_as_delivered(out):
    with Optimizer(small_study(), journal=out) as optimizer:
        optimizer.ask()
    with Optimizer(small_study(), journal=out) as optimizer:
        drive(optimizer, quiet, 1)
    assert [row.status for row in read_run(out).rows] == ["no result", "valid"]


def test_verify_finds_a_setting_that_the_caller_chose_without_a_certificate(out):
    with Optimizer(small_study(), journal=out) as optimizer:
        drive(optimizer, quiet, 2)
        optimizer.tell(SEED | {"amplitude": 300}, quiet(SEED))
    assert verify_run(out).trial == 3


def test_a_halt_in_the_journal_stands_until_a_reason_is_given(out):
    with pytest.raises(Halted), Optimizer(small_study(), journal=out) as optimizer:
        optimizer.tell(SEED, {"leg": 0.0, "trunk": 9.0})
    with pytest.raises(Halted, match="stop_at"):
        Optimizer(small_study(), journal=out)
    with Optimizer(small_study(), journal=out, reason="the lead had moved") as optimizer:
        assert optimizer.ask()["electrode"] == "B"
    assert records(out, "cleared")[0]["reason"] == "the lead had moved"


def test_a_journal_serves_only_its_own_study_and_kind_of_run(tmp_path, out):
    Optimizer(small_study(), journal=out).close()
    with pytest.raises(InputError, match="differs"):
        Optimizer(small_study(risk=0.2), journal=out)
    with pytest.raises(InputError, match="Optimizer"):
        run_study(resume=out)
    run_study(small_study(), device="sim", trials=2, out=tmp_path / "sim", report=False)
    with pytest.raises(InputError, match="--resume"):
        Optimizer(small_study(), journal=tmp_path / "sim")
    with pytest.raises(InputError, match="enforce"):
        Optimizer(small_study(), journal=tmp_path / "baseline", enforce=False)


def test_the_report_says_who_held_the_stimulator(out):
    study = small_study()
    with Optimizer(study, journal=out) as optimizer:
        drive(optimizer, SpinalCord(study).sample, 20)
    Report(out).write()
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "rig held the stimulator" in page
    assert "UNKNOWN" not in page
