import pytest
import yaml
from click.testing import CliRunner

from safeopt_hil import Report, load_study, run_study, verify_run
from safeopt_hil.cli import main
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.study.signal_names import any_signal_names
from tests.runs.rigs import study_dict

LINE = {"driver": "line"}


def maximizing(name, **changes):
    return study_dict(objective={"maximize": name, "scale": 1}, **changes)


@pytest.mark.parametrize(
    "name", ["ta/(ta+sol)", "ta+sol", "ta - sol", "2*ta", "ta^2", "-ta", "max(ta, sol)", "(ta)-(sol)", "trunk-trunk"]
)
def test_r10_a_formula_is_refused_with_the_remedy(name):
    with pytest.raises(StudyError, match=r"objective: .* looks like a formula.*weights"):
        load_study(maximizing(name))


@pytest.mark.parametrize("name", ["left-trunk", "left trunk", "TA (left)", "EMG_1.5", "Ca2+", "前脛骨筋"])
def test_r10_an_ordinary_name_is_no_formula(name):
    assert name in load_study(maximizing(name)).signals


@pytest.mark.parametrize(
    "changes",
    [
        {"objective": {"maximize": "left trunk"}},
        {"constraints": {"left trunk": study_dict()["constraints"]["trunk"]}},
        {"contact": {"signal": "left trunk", "at_least": 1}},
    ],
)
def test_r10_check_refuses_a_name_that_a_line_sensor_cannot_send(tmp_path, changes):
    path = tmp_path / "study.yaml"
    path.write_text(yaml.safe_dump(study_dict(sensor=LINE, **changes), sort_keys=False), encoding="utf-8")
    result = CliRunner().invoke(main, ["check", str(path)])
    assert result.exit_code == 2
    assert "cannot report 'left trunk'. Use a name without spaces" in result.output


def test_r10_a_name_that_another_sensor_gives_need_not_suit_the_line_sensor():
    sensors = [LINE, {"driver": "prompt", "signals": ["ease of step"]}]
    assert "ease of step" in load_study(maximizing("ease of step", sensor=sensors)).signals


@pytest.mark.parametrize("name", ["ta/(ta+sol)", "left leg"])
def test_r10_a_past_run_with_such_a_name_still_opens(out, name):
    with any_signal_names():
        study = load_study(maximizing(name, sensor=LINE))
    run_study(study, device="sim", trials=3, out=out, report=False)
    assert verify_run(out).passed == 3
    assert name in Report(out).trials()[0]
    assert run_study(resume=out, trials=4, report=False).summary["trials"] == 4
    with pytest.raises(StudyError):
        load_study(out / "study.yaml")
