import json
import re
import shutil
import sys
from importlib.metadata import version
from xml.etree import ElementTree

import pytest

from safeopt_devices import Identity
from safeopt_devices.errors import DeviceError
from safeopt_hil import Comparison, Observer, Report, run_study
from tests.command import command
from tests.report.pages import HOSTILE, Page
from tests.runs.rigs import raising, records, rewrite, small_study, study_dict

CLAIM = (
    "A limit is on the mean response; single responses can exceed it. A risk of 0.01 bounds the chance, over the whole "
    "run, that an unsafe setting is certified, given safe seeds, true slopes below the limit, noise as declared, "
    "thresholds that fall by at most 20% an hour, sensors that see and real delivery."
)


def text_of(folder):
    return Page(folder / "report.html").text


def test_a_run_writes_its_result_with_the_truth_beside_it(simulated):
    text, best = text_of(simulated.folder), simulated.summary["best"]
    assert f"{best['electrode']}, {best['amplitude']} µA, 200 µs, 50 Hz, 2 pulses" in text
    assert (
        f"{simulated.summary['trials']} trials delivered {simulated.summary['certified']} settings certified, of 122"
        in text
    )
    assert f"safeopt-hil {version('safeopt-hil')}" in text
    assert text.count(CLAIM) == 2
    truth = float(re.search(r"Simulator's truth: (\d+(\.\d+)?)", text)[1])
    assert truth == pytest.approx(simulated.summary["truth"]["best_objective"], rel=0.01, abs=1e-3)
    names = {file.stem for file in (simulated.folder / "figures").glob("*.svg")}
    assert names == {"result", "best", "growth", "readings", "map", "curves"}


def test_the_page_refers_to_nothing_outside_itself(simulated):
    page = Page(simulated.folder / "report.html")
    assert page.tags.count("figure") == 6
    assert {value[0] for name, value in page.attributes if name.endswith(("href", "src")) and value != "data:,"} == {
        "#"
    }
    assert "://" not in (simulated.folder / "report.html").read_text(encoding="utf-8")


def test_a_real_run_names_its_device_and_shows_no_truth(lab, out):
    lab.stimulator.hooks["open"] = lambda: Identity("Acme 9", "firmware <b>2</b>")
    lab.run(small_study(), out=out, report=True)
    text = text_of(out)
    assert "Acme 9 firmware <b>2</b>" in text
    assert "with this stimulator: Acme 9" in text
    assert "truth" not in text.lower()


def test_a_halt_and_its_clearing_are_told(lab, out):
    lab.spoil([9], trunk=5.0)
    lab.run(small_study(), out=out, report=True)
    assert re.search("In doubt.* At trial 9.*Halted for safety after trial 9.*Nothing may be delivered", text_of(out))
    lab.run(resume=out, reason="a <loose> lead", report=True)
    for said in (
        "safety after trial 9, then resumed. At trial 9",
        "The operator's reason: a <loose> lead",
        "1 halt and 1 resume",
        "Finished after trial 20.",
    ):
        assert said in text_of(out)


def test_a_fault_with_no_confirmed_stop_is_told(lab, out):
    lab.at_train(4, raising(DeviceError("The cable is out.")))
    lab.stimulator.hooks["stop"] = lambda: False
    lab.run(small_study(), out=out, report=True)
    assert re.search(
        "seen to be passed.*Stopped by a fault after trial 4. The cable is out. THE STATE OF THE OUTPUT WAS UNKNOWN",
        text_of(out),
    )


def test_a_run_with_no_trials_recommends_nothing(lab, out):
    lab.router.hooks["select"] = lambda *_: lab.host.abort.set()
    assert lab.run(small_study(), out=out, report=True).summary["trials"] == 0
    for said in (
        "Interrupted before any trial.",
        "Nothing found. There is no valid reading.",
        "No setting was recommended",
    ):
        assert said in text_of(out)


def test_refusals_are_counted_by_reason(lab, out):
    refused = lab.run(small_study(strategy="gp-ucb"), out=out, report=True).summary["refused"]
    assert refused > 0
    assert f"not certified {refused} " in text_of(out)


def test_void_trials_are_told_and_support_nothing(lab, out):
    lab.spoil(range(8, 20), leg=0.9, trunk=0.01)
    lab.run(small_study(), out=out, report=True)
    report = Report(out)
    assert report.summary["invalid"] > 0
    assert 0.9 not in report.found.readings["leg"].values
    assert "Invalid or void" in text_of(out)
    assert report.checks[-1].verdict == "contradicted"


def test_a_recommendation_that_lapsed_says_so(lab, out):
    lab.run(small_study(), out=out, trials=40, report=True)
    assert "No longer certified" not in text_of(out)
    lab.run(resume=out, trials=41, report=True)
    assert "No longer certified." in text_of(out)
    assert "It was no longer certified at the end of the run." in text_of(out)


def test_a_recommendation_that_was_never_tried_says_so(lab, out, simulated):
    """A model that expects much everywhere is most hopeful where a poor reading has not reached."""
    study = small_study(model={"leg": {"mean": 5, "sd": 0.1, "lengthscales": {"amplitude": "5 uA"}}})
    lab.spoil([1], leg=0.5)
    lab.router.hooks["select"] = lambda trial, electrode: lab.host.abort.set() if trial == 2 else None
    lab.run(study, out=out, report=True)
    assert "Never tried." in text_of(out)
    assert "Never tried." not in text_of(simulated.folder)


def test_no_risk_is_claimed_for_a_certificate_that_trusts_the_model(lab, out):
    lab.run(small_study(certificate="lipschitz"), out=out, report=True)
    assert "The lipschitz certificate states no risk" in text_of(out)
    assert "only steers" not in text_of(out)
    assert "bounds the chance" not in text_of(out)


def test_report_during_a_run_leaves_it_alone(lab, out):
    seen = []

    class Reporter(Observer):
        def recorded(self, state, record):
            if record.type == "result" and record.trial == 5:
                seen.extend([command("report", out).exit_code, text_of(out)])

    assert lab.run(small_study(), out=out, observer=Reporter()).summary["ended"] == "budget"
    assert seen[0] == 0
    assert "Not finished." in seen[1]
    assert "5 trials delivered" in seen[1]


def test_a_failure_to_draw_does_not_hide_the_outcome(tmp_path, out, monkeypatch):
    monkeypatch.setattr(Report, "figures", raising(RuntimeError("no fonts")))
    (tmp_path / "study.yaml").write_text(small_study().text, encoding="utf-8")
    result = command("run", tmp_path / "study.yaml", "--device", "sim", "--out", out)
    assert result.exit_code == 0
    assert json.loads((out / "summary.json").read_text(encoding="utf-8"))["ended"] == "budget"
    assert re.search("Report +not written.*no fonts", result.output)


def test_names_stay_text(hostile, tmp_path):
    page = Page(Report(hostile).write(tmp_path, pdf=True))
    compared = Page(Comparison([hostile, hostile]).write(tmp_path))
    assert not {"script", "i", "b"} & {*page.tags, *compared.tags}
    assert HOSTILE in page.text
    drawn = {file.stem: "".join(ElementTree.parse(file).getroot().itertext()) for file in tmp_path.glob("*/*.svg")}
    assert all(name in drawn["curves"] for name in ("<i>$a_$&", "_左", "</svg><b>", "$x^^$"))
    assert "_$^^$&" in drawn["comparison-best"]


def test_no_code_that_the_study_names_is_run(tmp_path, out, monkeypatch):
    source = "class First:\n    def propose(self, view, rng):\n        return int(view.members[0])\n"
    (tmp_path / "first_member.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    run_study(small_study(strategy="first_member:First"), device="sim", trials=2, out=out, report=False)
    del sys.modules["first_member"]
    assert command("report", out).exit_code == 0
    assert "first_member" not in sys.modules


def test_another_version_gets_no_truth(simulated, out):
    header, *rest = records(shutil.copytree(simulated.folder, out))
    rewrite(out, [header | {"software": "0.0.1"}, *rest])
    text = Page(Report(out).write()).text
    assert "The truth is not shown" in text
    assert "Simulator's truth" not in text


def test_a_moved_recording_costs_only_the_truth(tmp_path, out):
    rows = [f"{name},{ua},{ua / 500 + ua % 7 / 100},{ua % 9 / 200}" for name in "AB" for ua in range(100, 401, 5)]
    (recording := tmp_path / "pilot.csv").write_text("\n".join(["electrode,amplitude_uA,leg,trunk", *rows]), "utf-8")
    run_study(small_study(), device="sim", recording=recording, trials=3, out=out)
    assert "Simulator's truth" in text_of(out)
    recording.unlink()
    assert "The truth is not shown" in Page(Report(out).write()).text


def test_pdf_is_asked_for_once_and_then_kept_up_to_date(lab, out):
    study = study_dict()
    study["space"]["electrode"] = ["A"]
    lab.run(study, out=out, trials=2)
    assert command("report", out, "--pdf").exit_code == 0
    before = (out / "figures" / "growth.pdf").read_bytes()
    assert before.startswith(b"%PDF")
    lab.run(resume=out, trials=9, report=True)
    assert (out / "figures" / "growth.pdf").read_bytes() != before


def test_days_are_compared_even_under_other_studies(simulated, lab, out, tmp_path):
    study = study_dict(subject="rat-2", objective={"weights": {"leg": 1, "trunk": -1}})
    study["space"]["electrode"] = ["B", "C"]
    lab.run(study, out=out)
    result = command("report", simulated.folder, out, "--out", tmp_path / "both")
    assert (result.exit_code, result.output) == (0, f"Wrote {tmp_path / 'both' / 'comparison.html'}\n")
    text = Page(tmp_path / "both" / "comparison.html").text
    assert re.search("differ between the runs: subject, study file, backend.*monday.*rat-1.*run rat-2", text)
    assert not (out / "report.html").exists()


def test_a_folder_that_is_no_run_is_refused_before_anything_is_written(lab, out, tmp_path):
    lab.run(small_study(), out=out, trials=1)
    result = command("report", out, tmp_path / "nowhere")
    assert (result.exit_code, "is not a run folder" in result.output) == (2, True)
    assert not (out / "report.html").exists()


def test_a_run_and_its_resume_write_the_page_that_the_journal_gives_without_replaying_it(lab, out, tmp_path):
    for options in ({"study": small_study(), "out": out, "trials": 30}, {"resume": out, "trials": 70}):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("safeopt_hil.analysis.report.findings.replay", raising(AssertionError()))
            assert lab.run(**options, report=True).no_report is None
        assert Report(out).write(tmp_path).read_bytes() == (out / "report.html").read_bytes()


def test_p6_out_keeps_no_figure_of_another_run_and_all_of_the_users_own(simulated, lab, out, tmp_path):
    figures = (shared := tmp_path / "shared") / "figures"
    figures.mkdir(parents=True)
    for name in ("curves-2.svg", "map.pdf", "sweeps.svg", "map-for-the-paper.svg", "comparison-best.svg"):
        (figures / name).touch()
    lab.run(small_study(space=study_dict()["space"] | {"electrode": ["A"]}), out=out, trials=1)
    assert command("report", out, "--out", shared).exit_code == 0
    own = {f"{name}.{kind}" for name in ("result", "readings", "growth") for kind in ("svg", "pdf")}
    assert {file.name for file in figures.iterdir()} == {*own, "map-for-the-paper.svg", "comparison-best.svg"}
    result = command("report", out, "--out", simulated.folder)
    assert (result.exit_code, "another run's folder" in result.output) == (2, True)
