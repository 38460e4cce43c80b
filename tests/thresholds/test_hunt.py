"""The objective `thresholds`, through Optimizer, run_study and the command line."""

import csv
import json
import math

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from benchmarks.thresholds import SHAPES, Shaped, threshold_study, true_threshold
from safeopt_hil import InputError, Optimizer, read_thresholds, rehearse, run_study, verify_run
from safeopt_hil.analysis.simulation import simulate
from safeopt_hil.cli import main
from tests.runs.rigs import study_dict

TWO = {
    "electrode": ["E0", "E1"],
    "amplitude": {"from": "100 uA", "to": "400 uA", "step": "2%"},
    "pulse_width": "200 us",
}
HUNT = {"objective": {"thresholds": {"leg": 0.1}}, "trials": 300}


def hunted(study, subject):
    optimizer = Optimizer(study)
    return optimizer, simulate(study, subject, lambda study, seed: optimizer, hours=None)


def drive(optimizer, sample, trials=math.inf):
    while optimizer.trials < trials and (setting := optimizer.ask()) is not None:
        optimizer.tell(setting, sample(setting))


def test_it_finds_each_signals_threshold_on_each_electrode_and_stops():
    study = threshold_study(13, ("ta", "sol"))
    subject = Shaped(study, 13, SHAPES["kinked"])
    optimizer, run = hunted(study, subject)
    found = [each for each in optimizer.thresholds() if each.signal != "side"]
    assert [(each.electrode, each.signal) for each in found] == [(f"E{n}", s) for n in range(6) for s in ("ta", "sol")]
    for each in found:
        assert each.amplitude == pytest.approx(true_threshold(subject, each.electrode, each.signal, 0), rel=0.015)
        assert np.count_nonzero(each.readings.values > 0.06) <= 25
    assert (run.ended, run.crossed, optimizer.best(), optimizer.verdict.kind) == ("converged", False, None, "found")


def test_where_a_constraint_bars_the_way_it_moves_on_and_finds_nothing():
    study = threshold_study(4)
    subject = Shaped(study, 4, SHAPES["kinked"])
    subject._curves["side"] = subject._curves["ta"][0] * 0.75, subject._curves["side"][1]
    optimizer, run = hunted(study, subject)
    assert {each.status for each in optimizer.thresholds() if each.signal == "ta"} == {"not_reached"}
    assert (run.ended, run.crossed, optimizer.verdict.kind) == ("converged", False, "nothing_found")


def test_it_goes_below_a_seed_that_is_over_the_threshold():
    study = threshold_study(
        4, seeds=[{"electrode": "all", "amplitude": "100 uA"}, {"electrode": "E0", "amplitude": "221 uA"}]
    )
    subject = Shaped(study, 4, SHAPES["kinked"])
    truth = true_threshold(subject, "E0", "ta", 0)
    assert truth < 200
    assert hunted(study, subject)[0].thresholds()[0].amplitude == pytest.approx(truth, rel=0.015)


def test_each_frequency_has_its_own_threshold_and_every_electrode_comes_before_a_second():
    study = threshold_study(
        4,
        space=TWO | {"frequency": {"values": ["10 Hz", "40 Hz"]}},
        seeds=[{"electrode": "all", "amplitude": "100 uA", "frequency": "all"}],
    )
    subject, optimizer = Shaped(study, 4, SHAPES["kinked"]), Optimizer(study)
    drive(optimizer, lambda at: subject.sample(at | {"amplitude": at["amplitude"] * (1 + at["frequency"] / 200)}))
    found = [each for each in optimizer.thresholds() if each.signal == "ta"]
    in_time = sorted(found, key=lambda each: each.readings.times_s.min())
    assert [each.electrode for each in in_time] == ["E0", "E1", "E0", "E1"]
    for each in found:
        truth = true_threshold(subject, each.electrode, "ta", 0) / (1 + each.others["frequency"] / 200)
        assert each.amplitude == pytest.approx(truth, rel=0.015)


def test_after_the_subject_moves_the_thresholds_are_found_anew():
    study = threshold_study(4, space=TWO)
    subject, optimizer = Shaped(study, 4, SHAPES["kinked"]), Optimizer(study)
    drive(optimizer, subject.sample)
    before = optimizer.thresholds()[0].amplitude
    optimizer.lapse()
    assert "before the subject moved" in optimizer.verdict.why
    drive(optimizer, lambda at: subject.sample(at | {"amplitude": at["amplitude"] / 1.2}))
    assert optimizer.thresholds()[0].amplitude == pytest.approx(1.2 * before, rel=0.02)
    assert "moved" not in optimizer.verdict.why


def test_the_operators_word_that_the_subject_moved_withdraws_the_thresholds():
    study = threshold_study(4, space=TWO)
    subject, optimizer = Shaped(study, 4, SHAPES["kinked"]), Optimizer(study)
    drive(optimizer, subject.sample)
    optimizer.controls.subject_moved()
    drive(optimizer, subject.sample, optimizer.trials + 1)
    assert {each.amplitude for each in optimizer.thresholds()} == {None}
    drive(optimizer, subject.sample)
    assert optimizer.verdict.why.startswith("Measured 2 of 2")


def test_an_invalid_trial_is_left_out():
    study = threshold_study(4, space=TWO)
    optimizer = Optimizer(study)
    drive(optimizer, Shaped(study, 4, SHAPES["kinked"]).sample, 3)
    with pytest.raises(InputError):
        optimizer.tell(optimizer.ask(), {"ta": 9.0, "side_artifact": 1.0})
    assert [each.entry()["trials"] for each in optimizer.thresholds()] == [3, 3, 0, 0]


def test_a_run_that_was_cut_short_says_so_and_a_resume_finishes_it(out):
    first = run_study(study_dict(**HUNT), device="sim", seed=2, trials=3, out=out, report=False).summary
    assert (first["verdict"], first["best"]) == ("nothing_found", None)
    assert "Resume with more trials" in first["verdict_reason"]
    summary = run_study(resume=out, trials=400, report=False).summary
    assert (summary["verdict"], summary["ended"], verify_run(out).passed) == ("found", "converged", summary["trials"])


def test_the_command_prints_them_and_writes_the_report(out, tmp_path):
    (study := tmp_path / "study.yaml").write_text(yaml.safe_dump(study_dict(**HUNT)))
    result = CliRunner().invoke(main, ["run", str(study), "--device", "sim", "--seed", "2", "--out", str(out)])
    assert result.exit_code == 0, result.output
    assert f"A leg  {read_thresholds(out)[0].amplitude:.4g} uA (" in result.output
    assert (out / "report.html").is_file()


def test_any_run_gives_the_same_thresholds_in_its_summary_its_table_and_python(out):
    run_study(study_dict(trials=150), device="sim", seed=2, out=out, report=False)
    entries = json.loads((out / "summary.json").read_text())["thresholds"]
    assert entries == [each.entry() for each in read_thresholds(out)]
    with (out / "thresholds.csv").open() as file:
        assert [row["amplitude_uA"] for row in csv.DictReader(file)] == [str(e["amplitude"] or "") for e in entries]
    found = next(each for each in read_thresholds(out) if each.amplitude)
    higher = read_thresholds(out, {found.signal: 1.2 * found.level})[entries.index(found.entry())]
    assert higher.amplitude > found.amplitude
    with pytest.raises(InputError, match="leg, trunk"):
        read_thresholds(out, {"arm": 0.1})


def test_a_rehearsal_counts_the_thresholds_found():
    rehearsal = rehearse(study_dict(**HUNT), 2, wrong=False, jobs=1)
    assert np.nanmean(rehearsal.ours.shares()) >= 0.5
    assert "thresholds" in rehearsal.summary()
    assert "optimum" not in rehearsal.summary()
