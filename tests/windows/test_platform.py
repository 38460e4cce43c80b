"""What differs on Windows. `.ci/wine` runs these there; the rest of the time, those that can run anywhere do."""

import csv
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from safeopt_hil import verify_run
from safeopt_hil.domain.errors import JournalError
from safeopt_hil.runs.journal import Journal
from tests.runs.rigs import records, small_study, study_dict

windows = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
ROOT = Path(__file__).parents[2]


def command(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-P", "-m", "safeopt_hil", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | environment,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@windows
def test_closing_the_console_stops_the_output_and_ends_the_journal(out, tmp_path):
    script = [sys.executable, "-m", "tests.windows.closing_console", out, tmp_path / "stop"]
    subprocess.run(script, cwd=ROOT, stdin=subprocess.DEVNULL, timeout=120)
    assert (tmp_path / "stop").read_text() == "stopped after 3 trains"
    assert {"type": "end", "ended": "interrupted", "output": "off"}.items() <= records(out)[-1].items()


def test_piped_output_keeps_letters_that_the_code_page_lacks(tmp_path):
    study = study_dict(subject="Paweł")
    study["space"]["electrode"] = ["A−", "ł"]
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study, allow_unicode=True), encoding="utf-8")
    code_page = {} if sys.platform == "win32" else {"PYTHONIOENCODING": "cp1252"}
    assert "Paweł" in command("check", tmp_path / "study.yaml", **code_page)


def test_a_table_that_a_spreadsheet_holds_open_costs_nothing(lab, out, monkeypatch):
    lab.run(small_study(trials=5), out=out)
    if sys.platform != "win32":
        replace = Path.replace

        def held(draft, target):
            if target.name == "trials.csv":
                raise PermissionError(13, "Access is denied")
            return replace(draft, target)

        monkeypatch.setattr(Path, "replace", held)
    with (out / "trials.csv").open("rb"):
        outcome = lab.run(resume=out, trials=9)
    summary = json.loads((out / "summary.json").read_text(encoding="utf-8"))
    assert (outcome.summary["problems"], summary["trials"], summary["trials_file"]) == ([], 9, "trials-latest.csv")
    assert (len(rows(out / "trials.csv")), len(rows(out / "trials-latest.csv"))) == (5, 9)
    assert verify_run(out).ok


def test_a_second_writer_is_refused_the_journal(lab, out):
    lab.run(small_study(trials=2), out=out)
    with closing(Journal(out / "journal.jsonl")), pytest.raises(JournalError, match="Another run"):
        Journal(out / "journal.jsonl")


@windows
def test_the_virtual_bench_runs_resumes_and_verifies(out):
    command("run", "--device", "serial", "--port", "virtual", "--trials", 3, "--yes", "--out", out)
    command("run", "--resume", out, "--trials", 5, "--yes")
    command("verify", out)
    assert len(rows(out / "trials.csv")) == 5
