"""P2: a stopped run's page names the trial, gives the way to go on, and says why a recommendation moved."""

import shlex

from click.testing import CliRunner

from safeopt_hil import Observer, run_study
from safeopt_hil.cli import main
from tests.report.pages import Page, opening
from tests.runs.rigs import records, rewrite, small_study


class StopsAtTrial7(Observer):
    def started(self, state, host):
        self.abort = host.abort

    def recorded(self, state, record):
        if record.type == "result" and record.trial == 7:
            self.abort.set()


def test_the_command_on_the_page_resumes_the_run(tmp_path):
    out = tmp_path / "rat 1's day"
    run_study(small_study(), device="sim", trials=9, out=out, observer=StopsAtTrial7())
    text = Page(out / "report.html").text
    assert "Interrupted after trial 7." in text
    _, *arguments = shlex.split(text.split("To go on: ")[1].split(" 7 trials delivered")[0])
    assert CliRunner().invoke(main, arguments).exit_code == 0
    text = Page(out / "report.html").text
    assert "Finished after trial 9." in text
    assert "To go on" not in text


def test_a_crashed_run_names_its_last_trial(lab, out):
    lab.run(small_study(), trials=5, out=out)
    rewrite(out, records(out)[:-1])
    assert "The journal stops after trial 5" in opening(out).status.text


def test_after_a_halt_the_page_says_what_became_of_the_earlier_choice(lab, out):
    lab.spoil([30], trunk=5.0)
    lab.run(small_study(trials=80), out=out)
    (withdrawn,) = [each for each in opening(out).cautions if each.head == "The earlier choice is withdrawn"]
    assert withdrawn.text.startswith("At trial 29, the choice was ")
    lab.run(resume=out, reason="a loose lead", trials=39)
    top = opening(out)
    (moved,) = [each for each in top.cautions if each.head == "The recommendation moved"]
    earlier, why = moved.text.split("the choice was ")[1].split(". ", 1)
    assert not top.recommendation.startswith(earlier)
    assert "barred by a halt" in why or "has not certified that setting again" in why
