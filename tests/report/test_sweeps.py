"""Raw sweeps on the page."""

import numpy as np
import pytest

from safeopt_devices.sweeps import Sweeps
from safeopt_hil import InputError, Report
from safeopt_hil.analysis import style
from tests.report.pages import Page, texts
from tests.runs.rigs import small_study

ARTIFACT, RESPONSE = 500, 1500
"""Samples: at the pulse, and 10 ms after it."""


@pytest.fixture
def lab(lab):
    """Each train gives a doublet, whose responses are one sample wide, and the second half of the first."""

    def raw_sweeps(trial):
        samples = np.full((2, 4000), 7.0)
        samples[:, ARTIFACT] = 1e6
        samples[:, RESPONSE] += np.array([1, 0.5]) * (lab.sensor.train.amplitude_ua - 100)
        return {"leg": Sweeps(samples, 100_000, "uV", -0.005, (0.005, 0.03), (0.0, 0.02))}

    lab.sensor.raw_sweeps = raw_sweeps
    return lab


def test_sweeps_are_stacked_by_amplitude_with_the_window_both_pulses_and_each_reading(lab, out):
    state = lab.run(small_study(), trials=50, out=out).state
    report = Report(out)
    (axes,) = (figure := report.plot_sweeps()).axes
    shown = [text.get_text().split("\ntrial ") for text in axes.texts if "trial" in text.get_text()]
    rows = [state.rows[int(trial) - 1] for _, trial in shown]
    amplitudes = [row.train.amplitude_ua for row in rows]
    assert [f"{ua} µA" for ua in amplitudes] == [words for words, _ in shown]
    assert amplitudes == sorted(set(amplitudes))
    assert {100, report.summary["best"]["amplitude"]} < set(amplitudes)
    assert {report.found.number("leg", row.readings["leg"]) for row in rows} <= texts(figure)
    assert list(axes.patches[0].get_bbox().intervalx) == [5, 30]
    for colour, share in ((style.INK, 1), (style.ORANGE, 0.5)):
        lines = [line.get_xydata() for line in axes.lines if line.get_color() == colour]
        peaks = [line[line[:, 0] > 5, 1].max() - y for y, line in enumerate(lines)]
        assert peaks == pytest.approx([share * (ua - 100) / (amplitudes[-1] - 100) / 1.4 for ua in amplitudes])


def test_the_trial_that_halted_is_shown_first_and_a_damaged_file_is_passed_over(lab, out):
    lab.spoil([12], trunk=5.0)
    lab.run(small_study(), out=out)
    for trial in (1, 2):
        (out / "sweeps" / f"{trial:06}.npz").write_bytes(b"PK")
    assert "trial 12" in Page(Report(out).write()).text.split("Raw sweeps")[1].split("Sweeps by amplitude")[0]


def test_a_run_with_none_has_no_such_section(simulated):
    assert "Raw sweeps" not in Page(simulated.folder / "report.html").text
    with pytest.raises(InputError, match="no raw sweeps"):
        Report(simulated.folder).plot_sweeps()


def test_a_doublet_shows_both_readings_and_its_ratio_by_amplitude(lab, out):
    def pair(readings):
        return readings | {"leg_first": readings["leg"], "leg_second": readings["leg"] / 2}

    lab.sensor.hooks |= {"rest": pair, "read": lambda trial, readings: pair(readings)}
    state = lab.run(small_study(doublets=["leg"], signals={"leg": {"unit": "mV"}}), trials=40, out=out).state
    report, last = Report(out), state.rows[-1].readings
    first, second = (report.found.number("leg", last[name]) for name in ("leg_first", "leg_second"))
    assert f"{first} mV\nthen {second}" in texts(report.plot_sweeps())
    ratio = report.plot_result().axes[-1]
    assert ratio.get_ylabel() == "leg_ratio"
    assert ratio.lines[0].get_ydata()[-1] == pytest.approx(0.5, abs=0.05)
