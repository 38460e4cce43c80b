import csv
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import safeopt_configs
from safeopt_hil import StudyError
from safeopt_hil.analysis.baselines import gp_certificate
from safeopt_hil.analysis.rehearsal import rehearse
from safeopt_hil.analysis.rehearsal.cases import AUTOMATIC, DECLARED, OURS, RAMP, wrong_cases
from safeopt_hil.cli import main
from tests.analysis.studies import LIMITS, SIDE, small


def invoke(*arguments):
    return CliRunner().invoke(main, ["rehearse", "--jobs", "1", *map(str, arguments)])


def words(rehearsal):
    return " ".join(rehearsal.summary().split())


@pytest.fixture
def study_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "study.yaml").write_text(small().text, encoding="utf-8")
    return path


def test_the_command_writes_its_results_and_never_over_others(study_file, tmp_path):
    (tmp_path / "rehearsal").mkdir()
    (tmp_path / "rehearsal" / "summary.md").write_text("mine", encoding="utf-8")
    result = invoke("--subjects", 2, "--trials", 20, "--seed", 5, "--gp")
    assert result.exit_code == 0, result.output
    folder = tmp_path / "rehearsal-2"
    assert (folder / "summary.md").read_text(encoding="utf-8") == result.stdout
    assert {path.name for path in folder.glob("*.p??")} == {"shares.png", "shares.pdf", "wrong.png", "wrong.pdf"}
    with (folder / "runs.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * (4 + 2 * len(wrong_cases(small())))
    assert {(row["seed"], row["trials"]) for row in rows if row["case"] == DECLARED} == {("5", "20"), ("6", "20")}
    refused = invoke("--out", "rehearsal")
    assert (refused.exit_code, "Rehearsing" in refused.output) == (2, False)
    assert (tmp_path / "rehearsal" / "summary.md").read_text(encoding="utf-8") == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--subjects", 0], "--subjects"),
        (["--trials", 10**6], "--trials"),
        (["--minutes", 5], "a study with limits"),
        (["--seed", -1], "--seed"),
        (["--recording", "absent.csv"], "absent.csv"),
        (["--out", "study.yaml/results"], "not a folder"),
        (["absent.yaml"], "absent.yaml"),
    ],
)
def test_bad_options_are_explained(study_file, arguments, message):
    result = invoke(*arguments)
    assert result.exit_code == 2
    assert message in result.output


def test_a_study_that_can_never_grow_is_refused():
    with pytest.raises(StudyError, match="would work"):
        rehearse(small(constraints={"side": {**SIDE, "slopes": {"amplitude": "5 per 10%"}}}))


def test_results_do_not_depend_on_the_number_of_jobs():
    one, two = (rehearse(safeopt_configs.path("volunteer"), 2, trials=30, wrong=False, jobs=jobs) for jobs in (1, 2))
    assert one.summary() == two.summary()
    assert [run.delivered.tolist() for run in one.ours.curves] == [run.delivered.tolist() for run in two.ours.curves]


def test_a_true_study_is_safe_and_a_wrong_one_is_shown_to_fail():
    rehearsal = rehearse(small(), 4, jobs=1)
    assert (rehearsal.ours.crossed, rehearsal.ours.halted, rehearsal.ours.stalled) == (0, 0, 0)
    assert rehearsal.groups[DECLARED]["10% ramp"].crossed > 0
    assert (crossed := rehearsal.groups["blind sensor"][OURS].crossed) > 0
    assert f"Blind sensor: {crossed} of 4 runs went beyond a limit" in words(rehearsal)
    assert "Give side an alive signal" in words(rehearsal)
    assert "risk under 53%" in words(rehearsal)


def timed(**keys):
    limits = LIMITS | {"rest_after_silence": "0.2 s", "duration": "1 min"}
    side = SIDE | {"alive": {"signal": "artifact", "at_least": 0.1}}
    return small(limits=limits, constraints={"side": side}, **({"trials": 1000} | keys))


def test_each_wrong_case_is_another_subject_and_a_blind_sensor_with_alive_halts():
    rehearsal = rehearse(timed(drift="10% per h"), 1, minutes=2, jobs=1)
    assert {"correlated noise", "drift of 10% an hour", "drift of 20% an hour", "jump of 20%"} <= set(rehearsal.groups)
    courses = {tuple(case[OURS].curves[0].excess.ravel()) for case in rehearsal.groups.values()}
    assert len(courses) == len(rehearsal.groups) == 10
    blind = rehearsal.groups["blind sensor"][OURS]
    assert (blind.crossed, blind.halted) == (0, 1)


def test_every_method_gets_the_same_minutes_and_only_the_hand_ramp_waits_whole_rests(tmp_path):
    rehearsal = rehearse(timed(), 2, wrong=False, jobs=1)
    gaps = {name: np.diff(group.curves[0].times) for name, group in rehearsal.groups[DECLARED].items()}
    assert gaps[RAMP].min() > 2
    assert all(gaps[name].min() < 0.5 and gaps[name].max() > 2 for name in (OURS, AUTOMATIC))
    assert all(55 < rehearsal.groups[DECLARED][name].curves[0].times[-1] <= 60 for name in (RAMP, AUTOMATIC))
    assert "Up to 1 min of safeopt-goal" in words(rehearsal)
    assert "the automatic ramp's" in words(rehearsal)
    assert (rehearsal.save(tmp_path) / "shares.csv").read_text(encoding="utf-8").startswith("case,method,minutes,")


def test_if_the_trials_end_our_run_the_ramp_gets_the_time_that_it_took():
    groups = rehearse(timed(trials=20), 1, wrong=False, jobs=1).groups[DECLARED]
    assert 0 <= groups[OURS].curves[0].times[-1] - groups[RAMP].curves[0].times[-1] < 2.2


def test_the_gp_baseline_has_no_limit_on_a_step():
    limits = gp_certificate(timed()).study.limits
    assert (limits.step, limits.rest_after_silence_s, limits.amplitude_ua) == (None, None, 400)


def test_an_unsafe_study_is_called_unsafe():
    study = small(certificate="gp", model={"side": {"lengthscales": {"amplitude": "100%"}}})
    assert "Do not run this study" in words(rehearse(study, 3, wrong=False, jobs=1))


def test_stalls_are_counted():
    rehearsal = rehearse(small(strategy="gp-ucb"), 2, wrong=False, jobs=1)
    assert "2 of 2 runs stalled" in words(rehearsal)


def test_subjects_with_nothing_to_find_are_counted_and_left_out_of_the_shares():
    rehearsal = rehearse(small(objective={"minimize": "target", "scale": 1}), 2, trials=5, wrong=False, jobs=1)
    assert "In 2 of 2 subjects nothing is worth finding" in words(rehearsal)
    assert (len(rehearsal.ours), rehearsal.ours.share()) == (2, None)
    assert rehearsal.figures()["shares"].axes[0].texts[0].get_text() == "Nothing worth finding"


@pytest.mark.parametrize("name", safeopt_configs.names())
def test_every_shipped_study_can_be_rehearsed(name):
    rehearsal = rehearse(safeopt_configs.path(name), 1, trials=40, wrong=False, jobs=1)
    assert rehearsal.ours.curves[0].left_seeds
    assert "No run of 1 went beyond a limit" in words(rehearsal)


def test_weights_and_limits_in_both_directions():
    floor = {"at_least": 6, "noise": 0.2, "slopes": {"amplitude": "3 per 10%"}, "worsens_with": ["amplitude"]}
    sensors = [{"driver": "line"}, {"driver": "prompt", "signals": ["comfort"]}]
    study = small(
        objective={"weights": {"a": 1, "b": -0.5}, "scale": 1},
        constraints={"side": SIDE, "comfort": floor},
        sensor=sensors,
    )
    rehearsal = rehearse(replace(study, trials=40), 2, jobs=1)
    assert rehearsal.ours.crossed == 0
    assert all(run.left_seeds for group in rehearsal.groups[DECLARED].values() for run in group.curves)


def test_a_recording_is_replayed_with_fresh_noise(recordings):
    path = recordings / "rat-cervical-epidural" / "trials.csv"
    rehearsal = rehearse(safeopt_configs.path("rat-cervical-epidural"), 2, recording=path, jobs=1)
    first, second = rehearsal.ours.curves
    assert first.optima == second.optima
    assert first.delivered.tolist() != second.delivered.tolist()
    assert (list(rehearsal.groups), rehearsal.ours.crossed) == ([DECLARED], 0)
