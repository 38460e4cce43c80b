"""Thresholds on the page, and P5: between days."""

import csv
import re

import pytest

from safeopt_hil import Comparison, Report
from safeopt_hil.analysis import style
from safeopt_hil.analysis.report.compared_thresholds import compare_thresholds
from tests.report.pages import Page, opening, texts
from tests.runs.rigs import Lab, study_dict


def day(out, shift_ua=0, electrodes="ABC", trials=60, unit="mV", **objective):
    """leg reaches 0.1 mV at 175 µA, plus the shift. The run has seeds on A and B alone."""
    lab, gain = Lab(), {"mV": 1, "uV": 1000}[unit]

    def read(trial, readings):
        leg = max(lab.sensor.train.amplitude_ua - 150 - shift_ua, 0) / 250 + lab.sensor.random.gauss(0, 0.01)
        return readings | {"leg": gain * leg}

    lab.sensor.hooks |= {"read": read, "rest": lambda readings: readings | {"leg": gain * readings["leg"]}}
    study = study_dict(
        signals={"leg": {"unit": unit}},
        objective=objective or {"maximize": "leg", "scale": gain},
        seeds=[{"electrode": name, "amplitude": "100 uA"} for name in "AB" if name in electrodes],
    )
    study["space"]["electrode"] = list(electrodes)
    return lab.run(study, trials=trials, out=out).folder


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    return day(tmp_path_factory.mktemp("days") / "monday", thresholds={"leg": 0.1})


def test_a_study_of_thresholds_is_answered_with_them(monday):
    verdict = opening(monday).verdict
    assert verdict.head == "Thresholds found"
    at, low, high = re.match(
        r"leg reaches 0.1 mV first on [AB] at (\d+) µA \(95% interval (\d+) to (\d+)\)", verdict.text
    ).groups()
    assert 168 < int(low) <= int(at) <= int(high) < 182


def test_the_page_and_the_curves_have_the_summarys_thresholds_and_the_untried(monday, tmp_path):
    report = Report(monday)
    text = Page(report.write(tmp_path)).text
    for each in (each for each in report.summary["thresholds"] if each["status"] == "found"):
        assert f"{each['amplitude']:.0f} µA ({each['lower']:.0f} to {each['upper']:.0f})" in text
    assert "Not tried: C." in text
    assert "No recommendation" not in text
    first = report.summary["thresholds"][0]
    bars = [line.get_xydata().tolist() for line in report.plot_curves("A").axes[0].lines]
    assert [[first[end], 0.1] for end in ("lower", "amplitude", "upper")] in bars
    assert "not tried" in texts(report.plot_curves("C"))
    with (tmp_path / "thresholds.csv").open(encoding="utf-8") as file:
        assert float(next(csv.DictReader(file))["amplitude_uA"]) == first["amplitude"]


def test_p5_days_are_compared_at_one_level_whatever_their_objectives_and_units(monday, tmp_path):
    tuesday = day(tmp_path / "tuesday", shift_ua=35, electrodes="AC", unit="uV")
    comparison = Comparison([monday, tuesday])
    text = Page(comparison.write(tmp_path)).text
    assert "leg reaches 0.1 mV Electrode monday tuesday Change A" in text
    row = r"Change A (\d+) µA \(.*?\) (\d+) µA \(.*?\) \+(\d+)\.\d% B \d+ µA \(.*?\) not tried –"
    assert list(map(int, re.search(row, text).groups())) == pytest.approx([175, 210, 20], abs=5)
    assert re.search(
        r"the 1 threshold found in both changed by \+\d+\.\d%; 1 of them clearly", text.split("Every run is fitted")[0]
    )
    assert "Tried in no run: C." in text
    for figure in (comparison.plot_thresholds(), comparison.plot_ceilings()):
        rows = {color: [] for color in (style.BLUE, style.ORANGE)}
        for line in figure.axes[0].lines:
            rows[line.get_color()].append(round(line.get_ydata()[0]))
        assert rows == {style.BLUE: [0, 1], style.ORANGE: [0]}
        assert "not tried" in texts(figure)
        assert "C" not in texts(figure)


def test_p5_an_electrode_that_had_only_reference_checks_was_not_tried(lab, out):
    reference = {"setting": {"electrode": "B", "amplitude": "100 uA"}, "signal": "nerve", "at_least": 0.2, "every": 5}
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"nerve": 1 + trial / 100}
    state = lab.run(study_dict(reference=reference, strategy="ramp"), trials=4, out=out).state
    assert {row.intent.purpose for row in state.rows if row.intent.setting["electrode"] == "B"} == {"reference"}
    assert [site.tried for site in Report(out).sites] == [True, False]
    assert "B" not in texts(Comparison([out]).plot_ceilings())


def test_thresholds_of_other_trains_or_units_are_not_compared(monday, lab, out):
    single = {name: axis for name, axis in study_dict()["space"].items() if name not in ("pulses", "frequency")}
    lab.run(study_dict(space=single), trials=30, out=out)
    leg, trunk = compare_thresholds([Report(monday).found, Report(out).found])
    assert {row.words[1] for row in leg.rows} == {"not recorded in this unit"}
    assert [row.place for row in trunk.rows][:2] == ["A, 50 Hz, 2 pulses", "A"]
    assert not any(row.change for row in trunk.rows)
