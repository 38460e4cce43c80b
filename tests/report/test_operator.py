"""What the operator ordered, on the page."""

import pytest

from safeopt_hil import Observer, Report
from tests.report.pages import HOSTILE, Page, opening, texts
from tests.runs.rigs import small_study


class Orders(Observer):
    """Gives each order once its trial has a result."""

    def __init__(self, orders):
        self.orders = orders

    def recorded(self, state, record):
        if record.type == "result" and record.trial in self.orders:
            self.orders[record.trial](self.controls)


def test_notes_vetoes_and_ceilings_are_told_at_the_top_and_in_the_log(lab, out):
    orders = {
        3: lambda controls: controls.note(f"twitch at 2 mA {HOSTILE}"),
        5: lambda controls: controls.veto({"electrode": "A", "amplitude": 390}),
        6: lambda controls: controls.undo_veto(),
        30: lambda controls: controls.lower_ceiling("all", "200 uA"),
    }
    lab.run(small_study(trials=45), out=out, observer=Orders(orders), report=True)
    page = Page(out / "report.html")
    top, log = page.text.split("trials delivered")[0], page.text.split(" Log ")[1]
    for said in (
        f"Noted: twitch at 2 mA {HOSTILE}",
        "Vetoed electrode A, amplitude 390 µA",
        "Undid the veto",
        "Lowered the ceiling of every electrode to 200 µA",
    ):
        assert (said in top, said in log) == (True, True)
    assert "script" not in page.tags
    assert "ruled out by the operator" in top.split("The recommendation moved.")[1]
    assert [site.ceiling for site in Report(out).sites] == [200, 200]


def test_after_the_subject_moved_the_results_rest_on_the_later_trials(lab, out):
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"leg": readings["leg"] * (3 if trial <= 30 else 1)}
    lab.run(small_study(trials=70), out=out, observer=Orders({30: lambda controls: controls.subject_moved()}))
    report = Report(out)
    assert "The subject moved after trial 30" in [each.head for each in opening(out).cautions]
    assert "moved after trial 30" in report.methods
    assert report.found.readings["leg"].trials.min() == 31
    assert report.found.best.mean == pytest.approx((report.summary["best"]["amplitude"] - 150) / 250, abs=0.05)
    assert "Before it moved" in texts(report.plot_result())
