"""A run folder that loses part of its record, between runs or in the middle of one."""

import csv
import errno
import json
import os
import shutil
import sys

import pytest
from click.testing import CliRunner

from safeopt_devices import DeviceError
from safeopt_hil import InputError, Optimizer, Report, read_run, run_study, verify_run
from safeopt_hil.cli import main
from safeopt_hil.runs.journal import WriteError
from tests.runs.rigs import Lab, raising, records, small_study

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot delete or move an open file")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def write_journal(folder, kept):
    (folder / "journal.jsonl").write_text("".join(json.dumps(each) + "\n" for each in kept), encoding="utf-8")


def edit_table(folder, change, **dialect):
    with (folder / "trials.csv").open(encoding="utf-8", newline="") as file:
        rows = [change(row) for row in csv.reader(file)]
    with (folder / "trials.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def lose_trials(folder):
    found = records(folder)
    write_journal(folder, found[: found.index(records(folder, "intent")[2])])


def lose_trials_and_table(folder):
    lose_trials(folder)
    (folder / "trials.csv").unlink()


def lose_last_result(folder):
    write_journal(folder, records(folder)[:-2])


def change_a_reading(folder):
    found = records(folder)
    found[-2]["readings"]["leg"] += 1
    write_journal(folder, found)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lose_trials, "it has 2 trials, and trials.csv has trial 6"),
        (lose_trials_and_table, "summary.json says trials: 6"),
        (lose_last_result, "no result of trial 6"),
        (change_a_reading, "differ in leg of trial 6"),
    ],
)
def test_r9_a_journal_that_its_folder_contradicts_is_refused_by_every_reader(lab, out, tmp_path, damage, words):
    lab.run(small_study(), out=out, trials=6)
    damage(out)
    before = contents(out)
    verified = CliRunner().invoke(main, ["verify", str(out)])
    assert (verified.exit_code, words in verified.output) == (3, True)
    for use in (
        lambda: lab.run(resume=out, trials=9),
        lambda: lab.run(small_study(), after=out, out=tmp_path / "next"),
        lambda: Report(out),
        lambda: read_run(out),
    ):
        with pytest.raises(InputError, match=words):
            use()
    assert (len(lab.amplitudes), contents(out)) == (6, before)


def tell_some(optimizer, trials):
    for number in range(trials):
        optimizer.tell(optimizer.ask(), {"leg": 0.003 * number, "trunk": 0.01 - 0.007 * number})


def test_r9_an_optimizer_does_not_go_on_from_a_shortened_journal(out):
    with Optimizer(small_study(), journal=out) as optimizer:
        tell_some(optimizer, 3)
    lose_trials(out)
    before = contents(out)
    with pytest.raises(InputError, match="lost records"):
        Optimizer(small_study(), journal=out)
    assert contents(out) == before


def test_r9_another_runs_journal_is_not_taken_for_this_ones(out, tmp_path):
    for seed, folder in enumerate((out, tmp_path / "other")):
        run_study(small_study(), device="sim", seed=seed, trials=4, out=folder, report=False)
    shutil.copy(tmp_path / "other" / "journal.jsonl", out)
    assert "differ in" in verify_run(out).problem


def test_r9_tables_that_a_crash_left_behind_the_journal_do_no_harm(lab, out):
    lab.run(small_study(), out=out, trials=3)
    table = (out / "trials.csv").read_bytes()
    lab.run(resume=out, trials=6)
    lose_last_result(out)
    (out / "summary.json").unlink()
    (out / "trials.csv").write_bytes(table)
    assert verify_run(out).ok
    assert lab.run(resume=out, trials=7).summary["trials"] == 7
    assert not list(out.glob("trials-*"))


def test_r9_a_table_saved_by_a_spreadsheet_agrees_and_its_notes_are_kept(lab, out):
    def rounded(cell):
        try:
            return f"{float(cell):.3g}".replace(".", ",")
        except ValueError:
            return cell

    lab.run(small_study(), out=out, trials=3)
    edit_table(out, lambda row: [*map(rounded, row), "my note"], delimiter=";")
    edited = (out / "trials.csv").read_bytes()
    assert lab.run(resume=out, trials=4).summary["trials"] == 4
    assert (out / "trials-earlier.csv").read_bytes() == edited
    lose_trials_and_table(out)
    (out / "trials.csv").write_bytes(edited)
    assert "trials.csv has trial 3" in verify_run(out).problem


def test_r9_readings_that_a_full_disk_kept_from_the_journal_outlive_the_resume(lab, out, monkeypatch):
    with monkeypatch.context() as disk:
        lab.at_train(2, lambda: disk.setattr(os, "write", raising(OSError(errno.ENOSPC, "No space"))))
        lab.run(small_study(), out=out)
    table = (out / "trials.csv").read_bytes()
    assert lab.run(resume=out, trials=3).summary["trials"] == 3
    assert ((out / "trials-earlier.csv").read_bytes(), verify_run(out).ok) == (table, True)


def test_a_resume_onto_a_disk_that_is_still_full_does_not_spoil_the_folder(lab, out, monkeypatch):
    with monkeypatch.context() as disk:
        lab.at_train(2, lambda: disk.setattr(os, "write", raising(OSError(errno.ENOSPC, "No space"))))
        lab.run(small_study(), out=out)
        with pytest.raises(DeviceError, match="No space"):
            lab.run(resume=out)
    assert lab.run(resume=out, trials=3).summary["trials"] == verify_run(out).passed == 3


def replace_journal(folder):
    shutil.copy(folder / "journal.jsonl", folder / "copy")
    (folder / "copy").replace(folder / "journal.jsonl")


def overwrite_journal(folder):
    journal = folder / "journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b"rat-1", b"rat-2"))
    os.utime(journal, (0, 0))  # a file system's clock may not have ticked since the last record


MID_RUN = {
    "journal deleted": lambda folder: (folder / "journal.jsonl").unlink(),
    "journal truncated": lambda folder: os.truncate(folder / "journal.jsonl", 700),
    "journal replaced": replace_journal,
    "journal overwritten": overwrite_journal,
    "study deleted": lambda folder: (folder / "study.yaml").unlink(),
    "folder deleted": shutil.rmtree,
    "folder moved": lambda folder: folder.rename(folder.with_name("elsewhere")),
}


@posix
@pytest.mark.parametrize("during", ["train", "rest"])
@pytest.mark.parametrize("damage", MID_RUN)
def test_r9_damage_in_mid_run_stops_the_output_and_the_whole_record_is_saved(lab, out, damage, during):
    def strike():
        MID_RUN[damage](out)

    if during == "train":
        lab.at_train(3, strike)
    else:
        lab.sensor.hooks["arm"] = lambda trial, train: strike() if trial == 4 else None
    outcome = lab.run(small_study(), out=out)
    assert (outcome.summary["ended"], outcome.summary["output"], len(lab.amplitudes)) == ("fault", "off", 3)
    assert outcome.folder == out.with_name("run-recovered")
    assert str(outcome.folder) in outcome.summary["reason"]
    assert [row.status for row in read_run(outcome.folder).rows] == ["valid"] * 3
    assert Lab().run(resume=outcome.folder, trials=4).summary["trials"] == verify_run(outcome.folder).passed == 4


def test_r9_what_is_left_of_a_journal_truncated_in_mid_run_cannot_be_resumed(lab, out):
    lab.at_train(3, lambda: write_journal(out, records(out)[:3]))
    lab.run(small_study(), out=out)
    with pytest.raises(InputError, match="damaged while its run went on"):
        lab.run(resume=out)
    assert "run-recovered" in (out / "superseded.txt").read_text(encoding="utf-8")


@posix
@pytest.mark.parametrize("can_save", [True, False])
def test_r9_a_folder_put_in_the_runs_place_is_left_alone(lab, out, tmp_path, monkeypatch, can_save):
    other = Lab().run(small_study(), out=tmp_path / "other", trials=8).folder
    before = contents(other)

    def swap():
        out.rename(tmp_path / "elsewhere")
        other.rename(out)
        if not can_save:
            monkeypatch.setattr(type(out), "mkdir", lambda *_, **__: raising(OSError(errno.EROFS, "Read-only"))())

    lab.at_train(2, swap)
    summary = lab.run(small_study(), out=out, trials=2).summary
    assert "deleted, moved or changed" in " ".join([summary["reason"], *summary["problems"]])
    assert contents(out) == before


@posix
def test_r9_a_folder_that_goes_during_the_go_ahead_gets_no_pulse(lab, out):
    lab.run(small_study(), out=out, trials=2)
    with pytest.raises(InputError, match="No pulse was sent"):
        lab.run(resume=out, trials=4, go_ahead=lambda plan, devices, host: shutil.rmtree(out))
    assert len(lab.amplitudes) == 2


@posix
def test_r9_an_optimizer_gives_no_setting_once_its_folder_has_gone(out):
    with Optimizer(small_study(), journal=out) as optimizer:
        tell_some(optimizer, 2)
        shutil.rmtree(out)
        with pytest.raises(WriteError, match="run-recovered"):
            optimizer.ask()
    assert verify_run(out.with_name("run-recovered")).passed == 2


def test_touching_the_files_or_changing_directory_is_no_damage(lab, tmp_path, monkeypatch):
    def disturb():
        for name in ("journal.jsonl", "study.yaml"):
            os.utime(tmp_path / "run" / name, (0, 0))
        os.chdir(tmp_path.parent)

    monkeypatch.chdir(tmp_path)
    lab.at_train(2, disturb)
    assert lab.run(small_study(), out="run", trials=4).summary["ended"] == "budget"
    assert verify_run(tmp_path / "run").passed == 4
