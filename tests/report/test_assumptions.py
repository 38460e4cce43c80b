"""Each check must pass a subject that obeys the study, and catch one that does not."""

import random
import re
from dataclasses import replace

import pytest

import safeopt_configs
from safeopt_hil import Optimizer, load_study
from safeopt_hil.analysis.report.documents import Report
from safeopt_hil.analysis.simulation import simulate
from safeopt_simulators.spinal import SpinalCord
from tests.report.pages import Page
from tests.runs.rigs import small_study, study_dict


class Cycle:
    """Repeats three neighbouring seeds."""

    def propose(self, view, rng):
        return int(view.study.seeds[len(view.history) % 3])


@pytest.fixture
def checked(lab, out, monkeypatch):
    """The checks, after a run in which trunk is `mean(amplitude, trial)` with this noise."""
    monkeypatch.setattr("safeopt_hil.search.state.load_strategy", lambda name: Cycle())

    def check(mean, floor=0.01, relative=0.1, declared_floor=0.01):
        rng = random.Random(1)

        def read(trial, readings):
            level = mean(lab.sensor.train.amplitude_ua, trial)
            return readings | {"trunk": level * rng.gauss(1, relative) + rng.gauss(0, floor)}

        lab.sensor.hooks["read"] = read
        lab.sensor.hooks["rest"] = lambda readings: readings | {"trunk": readings["trunk"] * declared_floor / 0.01}
        trunk = study_dict()["constraints"]["trunk"] | {
            "noise": {"floor": declared_floor, "relative": 0.1},
            "stop_at": 5,
        }
        seeds = [{"electrode": "all", "amplitude": f"{ua} uA"} for ua in (100, 105, 110)]
        lab.run(small_study(constraints={"trunk": trunk}, seeds=seeds), trials=240, out=out)
        return {each.assumption.removesuffix(" (trunk)"): each for each in Report(out).checks}

    return check


def contradicted(checks):
    return {name for name, check in checks.items() if check.verdict == "contradicted"}


def figure_in(check, after):
    return float(check.seen.split(after)[1].split()[0])


def test_an_obedient_subject_is_consistent_and_its_figures_are_found(checked):
    checks = checked(lambda ua, trial: 0.2 + 0.003 * (ua - 100))
    assert {check.verdict for check in checks.values()} == {"consistent"}
    assert figure_in(checks["noise"], "relative") == pytest.approx(0.1, rel=0.15)
    assert figure_in(checks["slope along amplitude"], "about") == pytest.approx(0.003, rel=0.3)


@pytest.mark.parametrize(
    ("subject", "broken"),
    [
        ({"mean": lambda ua, trial: 0.0, "floor": 0.014}, "noise"),
        ({"mean": lambda ua, trial: 0.2, "relative": 0.15}, "noise"),
        ({"mean": lambda ua, trial: 0.008 * (ua - 100)}, "slope along amplitude"),
        ({"mean": lambda ua, trial: 0.003 * (110 - ua)}, "worsening with amplitude"),
        ({"mean": lambda ua, trial: trial / 6000}, "drift"),
    ],
)
def test_a_broken_assumption_is_named_and_no_other(checked, subject, broken):
    assert contradicted(checked(**subject)) == {broken}


def test_p4_a_run_that_halted_for_a_steep_subject_leaves_no_assumption_about_it_consistent(lab, out):
    def three_times_as_steep(trial, readings):
        return readings | {"trunk": readings["trunk"] + 0.012 * max(lab.sensor.train.amplitude_ua - 190, 0)}

    lab.sensor.hooks["read"] = three_times_as_steep
    assert lab.run(small_study(trials=80), out=out).summary["ended"] == "halted"
    verdicts = {check.assumption: check.verdict for check in Report(out).checks}
    assert verdicts["safe seeds (trunk)"] == "consistent"
    for assumption in ("slope along amplitude", "noise", "drift"):
        assert verdicts[f"{assumption} (trunk)"] in ("in doubt", "contradicted")


def test_p4_a_figure_well_past_the_declared_one_is_never_consistent(checked):
    check = checked(lambda ua, trial: 0.1 + 0.0047 * (ua - 100))["slope along amplitude"]
    assert figure_in(check, "about") > 0.004
    assert check.verdict == "in doubt"


def test_readings_that_improve_are_no_drift_towards_the_limit(checked):
    assert contradicted(checked(lambda ua, trial: (240 - trial) / 16000)) == set()


def test_drift_within_the_declared_rate_is_consistent(checked):
    assert contradicted(checked(lambda ua, trial: trial / 45000, floor=0.002, declared_floor=0.002)) == set()


def test_a_steep_rise_past_the_limit_does_not_contradict_the_slope(checked):
    checks = checked(lambda ua, trial: {100: 0.28, 105: 0.295, 110: 0.36}[ua], relative=0.01)
    assert checks["slope along amplitude"].verdict != "contradicted"


def test_ratings_that_were_not_asked_for_are_left_out(out):
    study = load_study(safeopt_configs.path("human-transcutaneous"))
    with Optimizer(study, journal=out) as optimizer:
        simulate(replace(study, trials=60), SpinalCord(study), lambda study, seed: optimizer)
    report = Report(out)
    assert 0 < len(report.found.readings["discomfort"].values) < len(report.found.valid)
    assert "contradicted" not in {check.verdict for check in report.checks}
    assert not re.search(r"\bnan\b", Page(report.write()).text)


def test_a_seed_past_the_limit_is_named(checked):
    assert "safe seeds" in contradicted(checked(lambda ua, trial: 0.5))


def test_too_few_readings_test_nothing(lab, out):
    lab.run(small_study(), trials=1, out=out)
    assert [check.verdict for check in Report(out).checks[1:-1]] == ["not tested"] * 4
