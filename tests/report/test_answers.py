"""Each kind of objective is answered in its own words."""

import re

import pytest

from safeopt_hil import Report
from tests.report.pages import Page, opening, texts
from tests.runs.rigs import small_study

UNITS = {"leg": {"unit": "mV"}, "trunk": {"unit": "mV"}}


def answered(lab, out, objective):
    summary = lab.run(small_study(objective=objective, signals=UNITS), trials=90, out=out, report=True).summary
    return summary, f"{summary['best']['electrode']}, {summary['best']['amplitude']} µA", opening(out).verdict.text


def test_provided(lab, out):
    summary, where, text = answered(lab, out, {"maximize": "leg", "provided": {"trunk": {"at_most": "120 uV"}}})
    figure = re.match(rf".* large leg, with trunk at most 0.12 mV, is {where}, which gives about (\S+) mV\.", text)[1]
    assert float(figure) == pytest.approx(summary["best_objective"]["mean"], abs=0.001)
    assert "Provided: trunk at most 0.12 mV About 0." in Page(out / "report.html").text
    report = Report(out)
    assert "Asked of the result" in texts(report.plot_result())
    assert all(
        report.found.study.space.setting(site.best.setting)["amplitude"] <= 210 for site in report.sites if site.best
    )


@pytest.mark.parametrize(
    ("dose", "per_ua", "label"), [("charge", 0.4, "charge per train (nC"), ("amplitude", 1, "amplitude (µA")]
)
def test_least(lab, out, dose, per_ua, label):
    summary, where, text = answered(lab, out, {"minimize": dose, "provided": {"leg": {"at_least": 0.2}}})
    least = per_ua * summary["best"]["amplitude"]
    charge = f"{least:.3g} nC per train, " if dose == "charge" else ""
    assert text.startswith(f"The least {dose} found to give leg at least 0.2 mV is {charge}at {where}.")
    (axes,) = Report(out).plot_best().axes
    assert " ".join(axes.get_ylabel().split()) == f"{label}, less is better)"
    assert axes.lines[0].get_ydata()[-1] == pytest.approx(least)


def test_selectivity_counts_from_rest(lab, out):
    lab.sensor.hooks["rest"] = lambda readings: readings | {"leg": readings["leg"] + 0.5}
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"leg": readings["leg"] + 0.5}
    summary, where, text = answered(lab, out, {"selectivity": "leg", "against": ["trunk"]})
    assert text.startswith(f"The most selective setting found for leg is {where}. The readings there average: leg 0.")
    report = Report(out)
    assert report.found.best.mean == pytest.approx(summary["best_objective"]["mean"])
    assert report.found.best.mean == pytest.approx((summary["best"]["amplitude"] - 150) / 500, abs=0.05)
    assert report.plot_result().axes[0].get_ylabel().split() == ["selectivity", "of", "leg", "(mV)"]
