"""What the view shows, at any size, and the plain lines."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from safeopt_hil import InputError, load_study, verify_run
from safeopt_hil.api import run_study
from safeopt_hil.cli import main
from safeopt_hil.cli.terminal.controls import Keys, Question
from safeopt_hil.cli.terminal.layout import Layout, ViewState
from safeopt_hil.cli.terminal.picture import take_picture
from safeopt_hil.runs.folder import read_run
from tests.operator.studies import STUDY, write_study
from tests.runs.rigs import records, small_study

pytestmark = pytest.mark.usefixtures("no_report")
NAMES = ["[red]E0", "電極1", *(f"E{number}" for number in range(2, 40))]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    study = {key: value for key, value in STUDY.items() if key not in ("stimulator", "sensor")}
    study["space"] = STUDY["space"] | {"electrode": NAMES}
    study["limits"] = STUDY["limits"] | {"total_charge": "1 mC", "duration": "30 min"}
    return run_study(
        load_study(study), device="sim", seed=2, trials=90, out=tmp_path_factory.mktemp("view") / "run", report=False
    ).state


@pytest.fixture(scope="module")
def picture(state):
    return replace(take_picture(state, state.rows[-1].index), budget=210)


def frame(view, width=120, height=60, encoding="utf-8"):
    console = Console(file=io.TextIOWrapper(io.BytesIO(), encoding=encoding), width=width, height=height)
    return Layout(view, console).frame()


def text(view, **size):
    return "\n".join(line.plain for line in frame(view, **size))


def test_each_ceiling_is_its_electrodes_highest_certified_amplitude(state, picture):
    highest = {}
    for index in state.search.safe_set.certified.nonzero()[0]:
        setting = state.study.space.setting(index)
        highest[setting["electrode"]] = max(highest.get(setting["electrode"], 0), setting["amplitude"])
    assert max(highest.values()) > 100
    words = [word for word in text(ViewState(picture)).partition("Ceilings")[2].split() if word[0] not in "━┈"]
    assert {name: int(words[words.index(name) + 1]) for name in NAMES} == highest


def test_it_shows_the_next_setting_its_witness_the_readings_the_best_and_the_charge(state, picture):
    shown, row, best = text(ViewState(picture)), state.rows[-1], state.study.space.setting(picture.verdict.best)
    assert "Next      {electrode}, {amplitude} uA, {pulse_width} us".format(**row.intent.setting) in shown
    assert f"trunk at most 0.3: {state.witnesses(row.index)[0].words[:15]}" in shown
    assert f"{row.readings['trunk']:.3g}" in shown
    assert f"Best      {best['electrode']}, {best['amplitude']} uA" in shown
    assert f"{sum(row.train.amplitude_ua * row.train.width_us * 2 for row in state.rows) / 1e6:.5g} uC of 1 mC" in shown


@pytest.mark.parametrize(
    ("sign", "value", "past"), [(1, 0.29, False), (1, 0.31, True), (-1, 0.29, True), (-1, 0.31, False)]
)
def test_o1_a_reading_is_judged_in_its_constraints_direction(picture, sign, value, past):
    study = replace(picture.study, constraints=(replace(picture.study.constraints[0], sign=sign),))
    view = ViewState(replace(picture, study=study, latest=replace(picture.latest, readings={"trunk": value})))
    assert ("EXCEEDED" in text(view)) == past


def test_the_time_left_is_the_trials_or_the_duration_limit_whichever_ends_first(picture):
    picture = replace(picture, backend="serial", pace_s=5.0, session_s=600.0)
    assert picture.time_left() == "about 10 min left"
    assert picture.time_left(since_s=900) == "5 min left of the 30 min allowed"


def test_the_time_left_counts_short_rests_as_well_as_whole_ones(lab, out):
    state = lab.run(small_study({"rest": "5 s", "rest_after_silence": "0.5 s"}), trials=30, out=out).state
    gaps = np.diff([row.intent.t for row in state.rows])
    assert gaps.min() < 1 < 5 < gaps.max()
    assert take_picture(state, None).pace_s == pytest.approx(gaps.mean())


def test_a_timed_run_counts_its_progress_in_minutes(tmp_path):
    limits = STUDY["limits"] | {"rest": "2 s", "rest_after_silence": "0.5 s", "duration": "1 min"}
    arguments = ["run", write_study(tmp_path, limits=limits), "--device", "sim", "--out", str(tmp_path / "run")]
    lines = [line for line in CliRunner().invoke(main, arguments).stdout.splitlines() if line.startswith("After ")]
    assert len(lines) >= 8
    assert re.fullmatch(r"After \d+ trials: .*; 5\d s left of the 60 s allowed; no clear response yet", lines[0])


@given(width=st.integers(1, 200), height=st.integers(1, 70), encoding=st.sampled_from(["utf-8", "ascii"]))
def test_it_fits_any_terminal_and_keeps_the_way_to_stop_and_the_question(picture, width, height, encoding):
    view = ViewState(picture, question=Question("Rate it:", typed="7"), notes=["\x1b[2J\nnews"] * 4)
    lines = frame(view, width, height, encoding)
    assert len(lines) == height
    assert max(line.cell_len for line in lines) <= width
    assert all(line.plain.encode(encoding).decode(encoding).isprintable() for line in lines)
    if width >= 20 and height >= 2:
        assert "Esc  stop" in lines[-1].plain
        assert lines[-2].plain == "Rate it: 7_"


@pytest.mark.parametrize(
    ("objective", "shown"),
    [
        ({"maximize": "leg"}, r"leg about 0\.\d+ mV, with a lower bound of 0\.\d+ mV\n"),
        ({"thresholds": {"leg": 0.1}}, r"Aim +find the amplitude .* leg reaches 0.1 mV\nResult +Measured \d of 2"),
        ({"selectivity": "leg", "against": ["trunk"]}, r"selectivity of leg about 0\.\d+ mV"),
        (
            {"minimize": "charge", "provided": {"leg": {"at_least": 0.2}, "trunk": {"at_most": 0.2}}},
            r"charge [\d.]+ nC; leg about .* mV; trunk about",
        ),
    ],
)
def test_each_objective_and_each_reading_is_shown_in_its_unit(lab, out, objective, shown):
    study = small_study(objective=objective, signals={"leg": "mV", "trunk": "mV"})
    view = text(ViewState(take_picture(lab.run(study, trials=60, out=out).state, None)))
    assert re.search(shown, view)
    assert re.search(r"trunk +-?0\.\d+ mV .* at most 0.3 mV", view)


def test_when_not_all_electrodes_fit_the_next_one_is_among_those_shown(picture):
    upcoming = picture.study.space.index({"electrode": "E39", "amplitude": 100, "pulse_width": 100})
    shown = text(ViewState(replace(picture, upcoming=upcoming)), width=60, height=16)
    assert "> E39" in shown
    assert " more" in shown


def test_keys_answer_a_question_only_once_it_is_shown_and_only_once():
    stops = []
    controls = Keys(lambda: stops.append(True), question=Question("Deliver it?", {"y": "approve"}))
    controls.press("y")
    assert not controls.question.answered
    controls.question.shown = True
    controls.press("\rny")
    assert (controls.question.typed, stops) == ("n", [])
    controls.question = Question("Rate it:")
    controls.press("5\r")
    controls.press("\x1b")
    assert (controls.question.typed, stops) == ("", [True])


@pytest.mark.parametrize(
    ("keys", "paused"), [("  ", True), ("pp", True), (" p", True), (" cvbnm\r", True), (" g", False), ("gg", False)]
)
def test_u3_going_on_takes_another_key(keys, paused):
    controls = Keys(lambda: None)
    controls.press(keys)
    assert controls.paused == paused


def run(tmp_path, *options, typed=""):
    arguments = ["run", write_study(tmp_path), "--out", str(tmp_path / "run"), *options]
    return CliRunner().invoke(main, arguments, input=typed)


def test_off_a_terminal_each_trial_is_plain_lines(tmp_path):
    result = run(tmp_path, "--device", "serial", "--port", "virtual", "--yes", "--trials", "3")
    lines = result.stdout.splitlines()
    assert "\x1b" not in result.output
    assert "\r" not in result.output
    assert lines[0].startswith("Trial 1 of 3: electrode ")
    assert lines[1] == "  trunk at most 0.3: a seed of the study"
    assert sum(line.startswith("  read tibialis ") for line in lines) == 3


def test_piped_answers_approve_and_veto_and_their_end_is_a_fault(tmp_path):
    result = run(tmp_path, "--device", "sim", "--confirm", typed="maybe\n0.11 mA\nno\n")
    state = read_run(tmp_path / "run")
    assert (result.exit_code, len(state.search.safe_set.snapshot.vetoed)) == (4, 1)
    assert state.rows
    assert set(state.search.safe_set.snapshot.vetoed).isdisjoint(row.index for row in state.rows)
    assert "input ended" in result.stderr
    assert "Vetoed" in result.stdout


def test_u1_confirm_carries_over_to_every_resume_and_the_answers_are_journalled(tmp_path):
    folder = tmp_path / "run"
    assert run(tmp_path, "--device", "sim", "--confirm", "--trials", "2", typed="104\n" * 2).exit_code == 0
    for _ in range(2):
        unanswered = CliRunner().invoke(main, ["run", "--resume", str(folder), "--trials", "40", "--yes"])
        assert (unanswered.exit_code, "New highest dose" in unanswered.stderr) == (4, True)
    CliRunner().invoke(main, ["run", "--resume", str(folder)], input="110\nn\n")
    assert {record["reason"] for record in records(folder, "refusal")} == {"vetoed"}
    approved = 0
    for record in records(folder):
        approved = record.get("up_to", approved)
        assert record["type"] != "intent" or record["setting"]["amplitude"] <= approved
    assert verify_run(folder).ok


@pytest.mark.parametrize(("typed", "ranges"), [("Y\n" * 2, [200, 400]), ("400 uA\n", [400])])
def test_confirm_asks_for_a_range_and_says_what_it_takes_in(tmp_path, typed, ranges):
    result = run(tmp_path, "--device", "sim", "--confirm", "--trials", "200", "--seed", "1", typed=typed)
    assert (result.exit_code, result.stderr.count("New highest dose")) == (0, len(ranges))
    assert "go on up to 200 uA (any electrode, pulse_width up to 200 us)?" in result.stderr
    assert [record["up_to"] for record in records(tmp_path / "run", "range")] == ranges
    assert "\a" not in result.output


def test_u1_python_cannot_resume_a_confirmed_run_with_nobody_to_ask(tmp_path):
    run(tmp_path, "--device", "sim", "--confirm", "--trials", "1", typed="y\n")
    with pytest.raises(InputError, match="needs approval"):
        run_study(resume=tmp_path / "run", trials=5)


def test_u1_a_run_without_confirm_journals_no_approval(tmp_path):
    assert run(tmp_path, "--device", "sim", "--trials", "3").exit_code == 0
    assert (records(tmp_path / "run")[0]["confirm"], records(tmp_path / "run", "approval")) == (False, [])


def test_being_watched_does_not_change_a_run(tmp_path):
    assert run(tmp_path, "--device", "sim", "--trials", "40").stdout.count("After ") >= 9
    unwatched = run_study(tmp_path / "study.yaml", device="sim", trials=40, out=tmp_path / "unwatched").state
    assert [row.index for row in read_run(tmp_path / "run").rows] == [row.index for row in unwatched.rows]
