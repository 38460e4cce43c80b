import numpy as np
import pytest

import safeopt_configs
from safeopt_hil import load_study
from safeopt_hil.domain.errors import InputError
from safeopt_hil.study.tables import read_trials
from safeopt_simulators.recording import Curve, Recording
from tests.simulators.studies import make_study

SPACE = {"electrode": ["A", "B"], "amplitude": {"from": "100 uA", "to": "500 uA", "step": "50 uA"}}
VALUES = {"A": [1, 1, 4, 1, 10], "B": [20, 20, 20, 50, 80]}


@pytest.fixture
def table(tmp_path):
    def write(extra_header="", extra=lambda electrode: ""):
        rows = [
            f"{electrode},{100 * k},{value},{2 * value}{extra(electrode)}"
            for electrode, values in VALUES.items()
            for k, value in enumerate(values, 1)
        ]
        path = tmp_path / "trials.csv"
        path.write_text(
            "\n".join([f"electrode,amplitude_uA,Tibialis_auc,trunk{extra_header}", *rows]), encoding="utf-8"
        )
        return path

    return write


def test_truth_is_a_three_point_mean_then_an_isotonic_fit_scaled_at_each_electrode(table):
    truth = Recording(make_study(SPACE), table()).truth()["tibialis"].reshape(2, 9)
    assert truth[0, ::2] == pytest.approx((np.array([1, 2, 2, 5, 5.5]) - 1) / 4.5)
    assert truth[1, ::2] == pytest.approx((np.array([20, 20, 30, 50, 65]) - 20) / 45)
    assert truth[1, 5] == pytest.approx(20 / 45)


def test_a_dip_is_pooled_and_mere_noise_is_not_stretched():
    amplitudes = np.arange(1.0, 7.0)
    assert Curve(amplitudes, np.array([1, 1, 10, 1, 1, 1.0]), None).fit == pytest.approx([1, *[2.8] * 5])
    assert Curve(amplitudes, np.array([10, 10, 10, 11, 11, 11.0]), None).means(amplitudes).max() == pytest.approx(0.1)


@pytest.mark.parametrize("shift", [0, -1.5])
def test_repeats_differ_and_average_to_the_truth(table, monkeypatch, shift):
    monkeypatch.setitem(VALUES, "A", [value + shift for value in VALUES["A"]])
    study = make_study(SPACE)
    subject = Recording(study, table())
    readings = [subject.sample(study.space.setting(6))["trunk"] for _ in range(5000)]
    assert len(set(readings)) == len(readings)
    assert np.std(readings) > 0.3
    assert np.mean(readings) == pytest.approx(subject.truth()["trunk"][6], abs=0.04)


def test_it_never_extrapolates(table):
    assert np.isnan(Recording(make_study(SPACE), table()).sample({"electrode": "A", "amplitude": 520})["trunk"])
    with pytest.raises(InputError, match=r"from 100 to 500 uA, and the study goes from 100 to \d+ uA"):
        Recording(make_study({"electrode": ["A", "B"]}), table())


@pytest.mark.parametrize(
    ("changes", "extra", "message"),
    [
        ({"space": {**SPACE, "electrode": ["A", "Z"]}}, (), "no trial with electrode Z.*A, B"),
        ({"space": {**SPACE, "electrode": None}}, (), r"varies electrode \(A, B\)"),
        ({"space": {**SPACE, "pulses": {"values": [2, 3]}}}, (), "varies pulses, and .* has no such column"),
        ({"space": SPACE, "objective": {"maximize": "soleus"}}, (), "column for soleus"),
        ({"space": SPACE}, (",pulse_width_us", lambda _: ",300"), "pulse_width 200 us.*300 us"),
        ({"space": SPACE}, (",subject", lambda electrode: f",rat{electrode}"), "several subjects.*ratA, ratB"),
    ],
)
def test_a_table_that_does_not_fit_the_study_is_explained(table, changes, extra, message):
    with pytest.raises(InputError, match=message):
        Recording(make_study(**changes), table(*extra))


def test_one_subject_is_picked_from_several(table):
    study = make_study({**SPACE, "electrode": None}, subject="ratb")
    subject = Recording(study, table(",subject", lambda electrode: f",rat{electrode}"))
    assert subject.truth()["trunk"][4] == pytest.approx(10 / 45)


def test_the_rat_recording_gives_its_published_thresholds(recordings):
    table = read_trials(recordings / "rat-cervical-epidural" / "trials.csv")
    thresholds = []
    for values in table.signals.values():
        for electrode in ("C5L", "C5M"):
            rows = np.array(table.labels["electrode"]) == electrode
            curve = Curve(table.numbers["amplitude"][rows], values[rows], None)
            thresholds.append(np.interp(0.1, curve.means(curve.amplitudes), curve.amplitudes))
    assert np.percentile(thresholds, [0, 50, 100]) == pytest.approx([108, 177, 292], abs=1)


def test_the_shipped_rat_study_fits_its_recording(recordings):
    study = load_study(safeopt_configs.path("rat-cervical-epidural"))
    for means in Recording(study, recordings / "rat-cervical-epidural" / "trials.csv").truth().values():
        assert means.reshape(2, -1)[:, [0, -1]].tolist() == [[0, 1], [0, 1]]
