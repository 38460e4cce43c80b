"""Run folders as a release wrote them. Never write them again: they stand for those that users already have."""

import json
import shutil
from pathlib import Path

import pytest

from safeopt_hil import Report, read_run, run_study, verify_run
from safeopt_hil.domain.records import FORMAT
from safeopt_hil.runs.outputs import summarise
from tests.runs.rigs import records

FOLDERS = sorted(Path(__file__).parent.glob("runs-*/*"))


@pytest.mark.parametrize("stored", FOLDERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_verifies_reports_and_resumes(stored, out):
    shutil.copytree(stored, out)
    then, now = json.loads((out / "summary.json").read_text(encoding="utf-8")), summarise(read_run(out))
    same = ("trials", "ended", "certified", "invalid", "refusals", "total_charge_nC")
    assert {key: now[key] for key in same} == {key: then[key] for key in same}
    found = then["best_objective"]["lower"] > 0  # that release named a best setting even if nothing had responded
    assert (now["verdict"], now["best"]) == (("found", then["best"]) if found else ("nothing_found", None))
    assert verify_run(out).passed == then["trials"]

    Report(out).write()
    assert f"{then['trials']} trials" in (out / "report.html").read_text(encoding="utf-8")

    before = records(out)
    resumed = run_study(resume=out, trials=then["trials"] + 5, reason="a test", report=False)
    assert (resumed.summary["ended"], resumed.summary["trials"]) == ("budget", then["trials"] + 5)
    assert verify_run(out).passed == then["trials"] + 5
    kept, (resume, *added) = records(out)[: len(before)], records(out)[len(before) :]
    assert (kept, resume["format"], added[0]["type"]) == (before, FORMAT, "rest")
    assert resumed.state.rows[then["trials"]].index in resumed.state.study.seeds
