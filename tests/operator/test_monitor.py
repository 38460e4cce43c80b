import math

import numpy as np
import pytest
from click.testing import CliRunner

from safeopt_hil import load_study
from safeopt_hil.cli import main
from safeopt_hil.runs import resting
from tests.operator.studies import STUDY, served, write_study
from tests.runs.rigs import small_study


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(resting, "INTERVAL_S", 0.001)


def monitor(*arguments):
    return CliRunner().invoke(main, ["monitor", *arguments])


def test_it_reads_the_sensor_and_leaves_the_stimulators_port_alone(tmp_path):
    absent = STUDY["stimulator"] | {"port": str(tmp_path / "no such port")}
    with served(path := write_study(tmp_path, stimulator=absent)) as bench:
        result = monitor(path, "--sensor-port", bench.ports["sensor"], "--count", "8")
        assert (result.exit_code, bench.trains) == (0, [])
    rows = [line.split() for line in result.stdout.splitlines() if line[:5].strip().isdigit()]
    assert [row[0] for row in rows] == list("12345678")
    sd = np.std([float(row[2]) for row in rows], ddof=1)
    assert f"SD {sd:.2g}, declared floor 0.01." in result.stdout


def test_raw_emg_is_read_on_the_virtual_bench_and_nobody_is_asked_for_a_rating(tmp_path):
    emg = {
        "driver": "lsl",
        "signals": {"tibialis": {"divisor": 100}},
        "window": {"from": "3 ms", "to": "9 ms"},
        "marker": {"channel": "sync", "jump": 1},
        "clips_at": 1000,
    }
    path = write_study(tmp_path, sensor=[{"driver": "prompt", "signals": "trunk"}, emg])
    result = monitor(path, "--port", "virtual", "--count", "2")
    assert result.exit_code == 0, result.output
    assert "tibialis: mean" in result.stdout
    assert "trunk" not in result.stdout


def test_a_signal_that_the_sensor_does_not_give_is_a_fault(tmp_path):
    with served(write_study(tmp_path)) as bench:
        path = write_study(tmp_path, objective={"maximize": "soleus"})
        result = monitor(path, "--sensor-port", bench.ports["sensor"], "--count", "2")
    assert result.exit_code == 4
    assert "needs soleus" in result.stderr


@pytest.mark.parametrize("arguments", [[], ["--port", "COM3"], ["--port", "virtual", "--sensor-port", "COM3"]])
def test_it_says_which_port_to_give(tmp_path, arguments):
    result = monitor(write_study(tmp_path), *arguments)
    assert result.exit_code == 2
    assert "--sensor-port" in result.stderr


@pytest.mark.parametrize(
    ("values", "finding"),
    [
        ([0.01, -0.01] * 10, "fits the declared noise"),
        ([0.03, -0.03] * 10, "quieten the recording"),
        ([0.0] * 20, "reads too small"),
        ([0.1] * 20, "stuck"),
        ([0.02, -0.02], "Too few"),
        ([0.5, 0.51] * 10, "which is past"),
        ([0.01, math.nan], "1 of 2 readings were unusable"),
        ([math.nan], "no usable reading"),
    ],
)
def test_what_is_found_of_resting_readings(values, finding):
    assert finding in resting.describe(load_study(STUDY), "trunk", values)


@pytest.mark.parametrize("sd", [7e-6, 0.0019, 0.002, 0.01, 0.0196, 0.0197, 10])
def test_b1_it_judges_rest_as_a_run_does(lab, out, sd):
    values = [sd, -sd] * 15
    left = iter(values)
    lab.sensor.hooks["rest"] = lambda readings: readings | {"trunk": next(left)}
    summary = lab.run(small_study(), out=out, trials=1).summary
    said = resting.describe(small_study(), "trunk", values)
    fits = 0.002 <= sd <= 0.0196
    assert ("fits" in said, summary["ended"] != "fault", summary["reason"] not in said) == (fits, fits, fits)


def test_b1_a_sensor_in_the_wrong_unit_is_named(tmp_path):
    with served(path := write_study(tmp_path), "sensor-unit") as bench:
        result = monitor(path, "--sensor-port", bench.ports["sensor"])
    assert "A RUN WOULD STOP HERE. At rest, trunk scatters by" in result.stdout
