import json
import shlex
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import safeopt_configs
from safeopt_hil.cli import main
from tests.command import WITHOUT_REPORT
from tests.simulators.studies import make_study

COMMAND = [sys.executable, "-m", "safeopt_hil"]


@pytest.fixture
def emulate(tmp_path):
    started = []

    def start(*options):
        """The process, and what it printed up to the command to run."""
        process = subprocess.Popen(
            [*COMMAND, "emulate", *options],
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        started.append(process)
        printed = {}
        while "run" not in printed:
            name, value = process.stdout.readline().strip().split(": ", 1)
            printed[name] = value
        return process, printed

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(("options", "ending"), [((), signal.SIGINT), (("--socket",), signal.SIGTERM)])
def test_the_printed_command_runs_and_every_train_is_logged(emulate, tmp_path, options, ending):
    process, printed = emulate("--log", "trains.jsonl", "--fault", "split@2", *options)
    words = shlex.split(printed["run"])
    assert words[-4:] == ["--port", printed["stimulator"], "--sensor-port", printed["sensor"]]
    run = subprocess.run(
        [sys.executable, *WITHOUT_REPORT, *words[1:], "--yes", "--trials", "3", "--out", "out"],
        cwd=tmp_path,
        capture_output=True,
        timeout=120,
    )
    assert run.returncode == 0, run.stderr
    process.send_signal(ending)
    output = process.stdout.read()
    assert process.wait(30) == 0
    assert "fault: " in output
    assert "train 3: " in output
    assert output.endswith("The bench saw 3 trains. The output is off.\n")
    trains = [json.loads(line) for line in (tmp_path / "trains.jsonl").read_text(encoding="utf-8").splitlines()]
    assert [(train["train"], train["pulses"], train["balanced"]) for train in trains] == [
        (k, 3, True) for k in (1, 2, 3)
    ]


def test_the_printed_command_overrides_every_port_of_the_study(emulate, tmp_path):
    study = make_study(
        stimulator={"driver": "stimjim", "channel": 0, "port": "absent-1"},
        sensor={"driver": "line", "port": "absent-2"},
        router={"driver": "line", "port": "absent-2"},
    )
    (tmp_path / "study.yaml").write_text(study.text, encoding="utf-8")
    _, printed = emulate()
    assert printed["run"] == (
        "safeopt-hil run study.yaml --yes --device serial "
        "--port {stimulator} --sensor-port {sensor} --router-port {sensor}"
    ).format(**printed)


def test_a_position_typed_into_the_bench_moves_the_electrode(emulate):
    process, _ = emulate(str(safeopt_configs.path("volunteer")))
    print("l1-l2", file=process.stdin, flush=True)
    assert next(line for line in process.stdout if line.startswith("The ")) == "The electrode is at L1-L2.\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--fault", "lots@5"], "no fault called 'lots'"),
        (["--fault", "clock@5"], "one process"),
        (["--fault", "sensor-delay@5"], "one process"),
        (["--log", "nowhere/trains.jsonl"], "trains.jsonl"),
        (["--recording", "absent.csv"], "absent.csv"),
        (["absent.yaml"], "absent.yaml"),
    ],
)
def test_bad_input_is_explained_before_any_port_opens(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["emulate", *options])
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
