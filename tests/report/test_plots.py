import csv
import itertools

import matplotlib
import numpy as np
import pytest

import safeopt_configs
from safeopt_hil import Comparison, InputError, Report, read_run, run_study
from safeopt_hil.analysis.report import electrode_map
from safeopt_hil.engine.verdict import verdict
from tests.report.pages import Page, texts
from tests.runs.rigs import study_dict


@pytest.fixture(scope="module")
def report(simulated):
    return Report(simulated.folder)


def test_curves_hold_the_readings_the_limit_and_exactly_the_certified_range(simulated, report):
    state, space = simulated.state, simulated.state.study.space
    for electrode in "AB":
        trunk = report.plot_curves(electrode).axes[1]
        rows = [row for row in state.rows if row.intent.setting["electrode"] == electrode]
        drawn = [line.get_xydata().tolist() for line in trunk.lines]
        assert [[row.train.amplitude_ua, row.readings["trunk"]] for row in rows] in drawn
        assert [0.3, 0.3] in [list(line.get_ydata()) for line in trunk.lines]
        amplitudes = space.axis("amplitude").values
        fixed = {"electrode": electrode}
        top = max(ua for ua in amplitudes if state.holds(space.index(fixed | {"amplitude": ua})))
        spans = {tuple(each.get_bbox().intervalx) for each in trunk.patches if hasattr(each, "get_bbox")}
        assert spans == {(100, top)}


def test_growth_and_best_are_those_of_the_run_along_the_way(simulated, report):
    sizes, bests = {0: 2}, {}

    def look(state):
        if state.last.type == "result":
            sizes[len(state.rows)] = state.search.safe_set.certified.sum()
            if (best := verdict(state).best) is not None:
                bests[len(state.rows)] = state.search.view.bounds["leg"].mean[best]

    read_run(simulated.folder, look)
    for figure, values in ((report.plot_growth(), sizes), (report.plot_best(), bests)):
        trials, drawn = figure.axes[0].lines[0].get_xydata()[:-1].T
        assert drawn == pytest.approx([values[trial] for trial in trials])
        assert list(trials[:9]) == list(values)[:9]
    assert report.summary["best"] == simulated.summary["best"]


def test_the_table_has_the_rows_of_trials_csv(simulated, report):
    with (simulated.folder / "trials.csv").open(encoding="utf-8", newline="") as file:
        assert [{key: str(cell) for key, cell in row.items()} for row in report.trials()] == list(csv.DictReader(file))
    rows = Comparison([report, report]).trials()
    assert (len(rows), len({row["run"] for row in rows})) == (2 * simulated.summary["trials"], 2)


def test_figures_show_in_a_notebook_and_leave_the_users_settings_alone(hostile):
    with matplotlib.rc_context({"font.size": 20, "axes.formatter.use_mathtext": True}):
        assert Report(hostile).plot_curves()._repr_png_().startswith(b"\x89PNG")
        assert (matplotlib.rcParams["font.size"], matplotlib.rcParams["text.parse_math"]) == (20, True)


def test_an_unknown_electrode_is_named(report):
    with pytest.raises(InputError, match="no electrode 'Z'"):
        report.plot_curves("Z")


def run(out, trials=12, space=None, drop=(), **changes):
    study = study_dict(**changes)
    study["space"] = {name: axis for name, axis in (study["space"] | (space or {})).items() if name not in drop}
    assert run_study(study, device="sim", trials=trials, out=out).no_report is None
    return Report(out)


@pytest.mark.parametrize(
    ("features", "placed"),
    [
        ([[0], [1], [5]], "at their features"),
        ([[0, 7, 0], [0, 7, 3], [1, 7, 0]], "at their features"),
        ([[0, 0, 1, 0], [1, 0, 0, 0], [0, 2, 0, 1]], "on the first two principal components of their features"),
        ([[0, 0], [1e-9, 0], [1, 1]], "in the study's order"),
    ],
)
def test_the_map_keeps_the_distances_between_electrodes(out, features, placed):
    report = run(out, 2, {"electrode": {"options": dict(zip("ABC", features, strict=True))}})
    _, points, how, _ = electrode_map.layout(report.found, report.sites)
    assert how == placed
    if "features" in how:
        for a, b in itertools.combinations(range(3), 2):
            apart = np.linalg.norm(np.subtract(features[a], features[b]))
            assert np.linalg.norm(points[a] - points[b]) == pytest.approx(apart)


def test_hundreds_of_electrodes_are_all_mapped_and_the_tried_ones_drawn(out):
    report = run(out, 30, {"electrode": [f"E{n}" for n in range(300)]})
    assert len(report.plot_map().axes[0].collections[0].get_offsets()) == 300
    assert {row["electrode"] for row in report.trials()} <= texts(report.plot_curves())
    assert "of 300 electrodes" in Page(out / "report.html").text


def test_no_electrode_axis(out):
    report = run(out, drop=["electrode"], seeds=[{"amplitude": "100 uA"}])
    assert set(report.figures()) == {"result", "best", "growth", "readings"}
    assert report.sites[0].ceiling > 100


def test_a_curve_runs_along_pulse_width_if_amplitude_is_fixed(lab, out):
    trunk = study_dict()["constraints"]["trunk"] | {"slopes": {"pulse_width": "0.02 per 5 us"}, "worsens_with": []}
    space = {"amplitude": "100 uA", "pulse_width": {"from": "50 us", "to": "200 us", "step": "5 us"}}
    study = study_dict(constraints={"trunk": trunk}, seeds=[{"electrode": "all", "pulse_width": "50 us"}])
    assert lab.run(study | {"space": study["space"] | space}, trials=12, out=out, report=True).no_report is None
    assert "Pulse width (µs)" in texts(Report(out).plot_result())


def test_one_setting(out):
    report = run(out, 3, {"amplitude": "100 uA"}, drop=["electrode"], seeds=[{"amplitude": "100 uA"}])
    assert "chosen from 1 setting, with amplitude 100 µA" in report.methods


def test_weights_and_several_constraints_in_both_directions(out):
    floor = {"at_least": 0.5, "noise": {"floor": 0.02}, "slopes": {"amplitude": "0.02 per 5 uA"}}
    constraints = study_dict()["constraints"] | {"posture": floor}
    sensors = [{"driver": "line"}, {"driver": "prompt", "signals": {"posture": {"from": 0, "to": 1}}}]
    report = run(out, 60, objective={"weights": {"leg": 1, "arm": -0.5}}, constraints=constraints, sensor=sensors)
    panels = report.plot_result().axes
    assert [axes.get_ylabel() for axes in panels] == ["leg - 0.5 arm", "leg", "arm", "trunk", "posture"]
    best = report.summary["best"]["electrode"]
    values = [row["leg"] - 0.5 * row["arm"] for row in report.trials() if row["electrode"] == best]
    assert values in [list(line.get_ydata()) for line in panels[0].lines]
    assert "maximise leg - 0.5 arm, while keeping trunk at most 0.3 and posture at least 0.5" in report.methods


def test_a_moved_electrode_shows_its_range_as_certified_earlier(out):
    run_study(safeopt_configs.path("volunteer"), device="sim", trials=150, out=out, report=False)
    report = Report(out)
    assert {"Certified earlier", "Amplitude (mA)"} <= texts(report.plot_curves())
    assert (
        sum(site.ceiling > 15_000 for site in report.sites) <= 1 < sum(site.reached > 15_000 for site in report.sites)
    )
