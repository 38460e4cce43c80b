import random

import numpy as np
import pytest

import safeopt_configs
from safeopt_hil import load_study
from safeopt_hil.domain.errors import InputError
from safeopt_simulators.recorded_curve import RecordedCurve
from safeopt_simulators.recording import Recording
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


def test_r6_a_replay_is_in_the_tables_units(table):
    subject = Recording(make_study(SPACE), table())
    assert subject.truth()["tibialis"].reshape(2, 9)[1] == pytest.approx([20, 20, 20, 20, 20, 35, 50, 65, 80])
    assert subject.sample({"electrode": "B", "amplitude": 500})["trunk"] == pytest.approx(160, rel=0.1)
    assert subject.sample(None)["trunk"] < 10


AMPLITUDES = np.arange(100.0, 400.0, 10)
SHAPES = {
    "a jump": np.where(AMPLITUDES < 250, 0.02, 1.0),
    "a peak": 0.02 + np.exp(-(((AMPLITUDES - 250) / 50) ** 2)),
    "a sudden fall": np.where((AMPLITUDES > 200) & (AMPLITUDES < 300), 1.0, 0.1),
    "flat": np.full(len(AMPLITUDES), 0.4),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("noise", "repeats"), [(0, 1), (0.05, 1), (0.15, 8)])
def test_r7_a_replay_keeps_the_shape_of_its_data(shape, noise, repeats):
    means = SHAPES[shape]
    values = np.repeat(means, repeats) * np.random.default_rng(0).lognormal(0, noise, len(means) * repeats)
    fit = RecordedCurve(np.repeat(AMPLITUDES, repeats), values).fit
    assert fit == pytest.approx(means, abs=0.13 if noise else 0.005)
    assert np.abs(np.diff(fit)).max() >= 0.9 * np.abs(np.diff(means)).max()


@pytest.mark.parametrize("values", [[0, 0, 5, 10, 5, 0], [0, 0, 0.3, 1, 0.1], [0, 0, 0, 0.2, 0.6, 1, 0.6, 0.2, 0.1]])
def test_r7_a_short_table_keeps_its_peak(values):
    assert RecordedCurve(np.arange(1.0, len(values) + 1), np.array(values, dtype=float)).fit == pytest.approx(values)


@pytest.mark.parametrize("repeats", [1, 2, 8])
def test_r7_a_replay_scatters_as_much_as_its_data(repeats):
    amplitudes = np.repeat(np.geomspace(100, 400, 60), repeats)
    rng, spreads = random.Random(0), []
    for seed in range(10):
        means = np.clip(amplitudes / 100 - 1.5, 0.02, 2)
        curve = RecordedCurve(amplitudes, means * np.random.default_rng(seed).lognormal(0, 0.3, len(means)))
        spreads += [curve.reading(a, rng.random(), rng) / curve.means(a) for a in np.linspace(100, 400, 300)]
    assert 0.9 * 0.3 < np.std(spreads) < 1.2 * 0.3


def test_r7_responses_that_fail_still_fail():
    curve, rng = (
        RecordedCurve(np.repeat([1.0, 2, 3], 8), np.array([1.0] * 8 + [1, 99] * 4 + [100] * 8)),
        random.Random(0),
    )
    readings = np.array([curve.reading(2, rng.random(), rng) for _ in range(1000)])
    assert np.mean(readings < 2) == pytest.approx(0.5, abs=0.05)
    assert readings.min() > 0


def test_r5_the_study_shows_which_column_is_the_electrode(table):
    path = table(",Room", lambda electrode: ",west")
    path.write_text(path.read_text(encoding="utf-8").replace("electrode", "Lead"), encoding="utf-8")
    subject = Recording(make_study(SPACE), path)
    assert subject.truth()["tibialis"][[8, 17]].tolist() == [10, 80]
    assert "Lead: electrode" in subject.mapping[-1]
    with pytest.raises(InputError, match=r"`Lead: USE` in .*trials.columns.yaml"):
        Recording(make_study({**SPACE, "electrode": None}), path)


def test_drift_lowers_the_thresholds(table):
    subject = Recording(make_study(SPACE), table(), drift=0.2)
    assert subject.truth(3600)["tibialis"][[15, 17]] == pytest.approx([80, 80])  # 400 µA acts as 500 did
    assert subject.sample({"electrode": "B", "amplitude": 400}, 3600)["tibialis"] == pytest.approx(80, rel=0.1)


@pytest.mark.parametrize("shift", [0, -1.5])
def test_repeats_differ_and_average_to_the_truth(table, monkeypatch, shift):
    monkeypatch.setitem(VALUES, "A", [value + shift for value in (1, 1, 4.5, 3.5, 10)])
    study = make_study(SPACE)
    subject = Recording(study, table())
    readings = [subject.sample(study.space.setting(6))["trunk"] for _ in range(5000)]
    assert len(set(readings)) == len(readings)
    assert np.std(readings) > 0.3
    assert np.mean(readings) == pytest.approx(subject.truth()["trunk"][6], abs=0.15)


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
    assert subject.truth()["trunk"][4] == 40


def test_r6_the_shipped_rat_study_is_true_of_its_recording(recordings):
    study = load_study(safeopt_configs.path("rat-cervical-epidural"))
    (limit,) = study.constraints
    means = Recording(study, recordings / "rat-cervical-epidural" / "trials.csv").truth()[limit.signal].reshape(2, -1)
    assert means.max() == pytest.approx(2 * limit.limit, rel=0.05)
    assert np.abs(np.diff(np.minimum(means, limit.limit))).max() <= 6 * limit.slopes["amplitude"].rate


def test_one_nerve_scan_is_picked_from_the_whole_table(recordings):
    space = {"electrode": ["ADM-1"], "amplitude": {"from": "8 mA", "to": "24 mA", "step": "1%"}}
    constraint = {"at_most": 3, "noise": {"floor": 0.01, "relative": 0.15}, "slopes": {"amplitude": "5 per 10%"}}
    scan = {"subject": "s1", "objective": {"maximize": "cmap", "scale": 3}, "constraints": {"cmap": constraint}}
    study = load_study(scan | {"space": space, "seeds": {"amplitude": "8 mA"}})
    means = Recording(study, recordings / "human-nerve-cmap-scans" / "trials.csv").truth()["cmap"]
    assert means[[0, -1]] == pytest.approx([0, 9.6], abs=0.1)
