"""The command as users run it, judged on the emulator's side of the wire."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time

import pytest
import yaml

import safeopt_configs
from safeopt_hil import load_study, read_run, run_study, verify_run
from safeopt_simulators.bench import Bench
from safeopt_simulators.spinal import SpinalCord
from tests.command import WITHOUT_REPORT, command
from tests.runs.rigs import records, rewrite, study_dict

pytestmark = pytest.mark.usefixtures("no_report")
COMMAND = [sys.executable, *WITHOUT_REPORT]
REST_S = 0.02
WIRED = study_dict(
    {"rest": "20 ms"}, stimulator={"driver": "stimjim", "channels": {"A": 0, "B": 1}}, sensor={"driver": "line"}
)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def study(tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(WIRED, sort_keys=False), encoding="utf-8")
    return load_study(tmp_path / "study.yaml")


@pytest.fixture
def bench(study):
    with Bench(study, SpinalCord(study)).serve() as served:
        yield served


def ports(found):
    return ["--device", "serial", "--port", found["stimulator"], "--sensor-port", found["sensor"]]


def run(*arguments, status=0, typed=""):
    done = command("run", *arguments, typed=typed)
    assert (done.exit_code, "Traceback" in done.output) == (status, False), done.output
    return done.output


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def signalled(bench, out, *numbers):
    """The exit status of a run that gets these signals once it is under way."""
    arguments = [*COMMAND, "run", *ports(bench.ports), "--yes", "--out", str(out), "--trials", "500"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while len(bench.trains) < 3 and process.poll() is None:
                time.sleep(0.005)
            for number in numbers:
                process.send_signal(number)
            return process.wait(60)
        finally:
            process.kill()


def assert_accounted(trains, out):
    intents = records(out, "intent")
    assert len(trains) == len(intents) == verify_run(out).passed
    for train, intent in zip(trains, intents, strict=True):
        assert (train["balanced"], train["electrode"]) == (True, intent["setting"]["electrode"])
        assert train["amplitude_ua"] == pytest.approx(intent["setting"]["amplitude"], abs=0.5)
    assert all(after["start_s"] - before["end_s"] >= REST_S for before, after in itertools.pairwise(trains))


def test_with_no_study_the_simulator_runs_the_demo(tmp_path):
    said = subprocess.check_output(
        [sys.executable, "-m", "safeopt_hil", "run", "--device", "sim"], stderr=subprocess.STDOUT
    ).decode()
    (folder,) = (tmp_path / "runs").iterdir()
    found = summary(folder)
    assert {"study.yaml", "journal.jsonl", "trials.csv", "report.html"} <= {file.name for file in folder.iterdir()}
    assert (found["verdict"], found["truth"]["trials_beyond_limit"]) == ("found", 0)
    assert found["certified"] > 1000
    assert "Simulated subject 0" in said
    assert "\r" not in said.replace(os.linesep, "")


def test_the_virtual_port_waits_for_the_go_ahead_and_can_be_resumed(out):
    options = ("--device", "serial", "--port", "virtual", "--trials", 2, "--out", out)
    assert "add --yes" in run(*options, status=2)
    assert "Largest dose" in run(*options, status=2, typed="no\n")
    assert not out.exists()
    assert "Every device is emulated" in run(*options, typed="yes\n")
    run("--resume", out, "--device", "serial", "--trials", 3, "--yes")
    assert verify_run(out).passed == 3


def test_a_study_with_no_devices_borrows_the_virtual_benchs(out):
    study = study_dict({"rest": "1 ms"})
    study["space"]["electrode"] = ["A", "B", "C"]
    study["seeds"] = [{"electrode": "C", "amplitude": "100 uA"}]
    assert run_study(study, port="virtual", out=out, trials=2).summary["ended"] == "budget"
    assert verify_run(out).passed == 2


@posix
def test_serial_against_emulate_in_another_process(study, out, tmp_path):
    log = tmp_path / "trains.jsonl"
    with subprocess.Popen([*COMMAND, "emulate", "--log", str(log)], stdout=subprocess.PIPE, text=True) as emulate:
        try:
            found = dict(emulate.stdout.readline().strip().split(": ") for _ in range(2))
            run(*ports(found), "--yes", "--out", out)
        finally:
            emulate.terminate()
    trains = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]
    assert_accounted(trains, out)
    assert (len(trains), max(train["amplitude_ua"] for train in trains) > 110) == (20, True)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_j1_a_signal_stops_the_output_and_is_journalled(bench, out, name):
    if signal.getsignal(number := getattr(signal, name)) is signal.SIG_IGN and name == "SIGHUP":
        pytest.skip("the tests run under nohup")
    assert signalled(bench, out, number) == 128 + number
    assert not bench.output_on
    assert (summary(out)["ended"], summary(out)["output"]) == ("interrupted", "off")
    assert name in records(out)[-1]["reason"]
    assert len(bench.trains) <= summary(out)["trials"] == verify_run(out).passed


@posix
@pytest.mark.parametrize("name", ["SIGTSTP", "SIGTTIN", "SIGTTOU"])
def test_u2_a_signal_that_would_suspend_the_run_stops_it(bench, out, name):
    if signal.getsignal(number := getattr(signal, name)) is signal.SIG_IGN and name != "SIGTSTP":
        pytest.skip("the tests run with that signal ignored")
    assert signalled(bench, out, number) == 128 + number
    assert (summary(out)["ended"], summary(out)["output"], bench.output_on) == ("interrupted", "off", False)


@posix
def test_u2_a_run_that_was_frozen_stops_when_it_wakes(bench, out):
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        pytest.skip("the tests run under nohup")
    assert signalled(bench, out, signal.SIGSTOP, signal.SIGCONT) == 130
    assert ("suspended" in summary(out)["reason"], bench.output_on) == (True, False)


@pytest.mark.parametrize(
    ("options", "typed", "status"),
    [(["--yes"], "", 2), ([], "yes\nyes\n", 2), (["--yes", "--accept-no-stated-risk"], "", 0)],
)
def test_u4_yes_is_no_consent_to_lipschitz_on_a_real_port(bench, out, tmp_path, options, typed, status):
    path = tmp_path / "lipschitz.yaml"
    path.write_text(yaml.safe_dump(WIRED | {"certificate": "lipschitz"}, sort_keys=False), encoding="utf-8")
    said = run(path, *ports(bench.ports), *options, "--trials", 1, "--out", out, typed=typed, status=status)
    assert "has no stated risk" in said
    assert len(bench.trains) == (status == 0)


@posix
def test_a_killed_run_resumes_and_verifies(bench, out):
    assert signalled(bench, out, signal.SIGKILL) == -signal.SIGKILL
    before = read_run(out)
    run("--resume", out, "--yes", "--trials", len(before.rows) + 4)
    after = read_run(out)
    assert [row.readings for row in after.rows[:-4]] == [row.readings for row in before.rows]
    assert len(after.rows) - 1 <= len(bench.trains) <= verify_run(out).passed
    assert all(b.start_s - a.end_s >= REST_S for a, b in itertools.pairwise(bench.trains))


def test_a_silent_device_is_a_fault_with_no_pulse(study, out):
    with Bench(study, SpinalCord(study), faults=["silent@1"]).serve() as bench:
        said = run(*ports(bench.ports), "--yes", "--out", out, status=4)
    assert ("Check that it is on" in said, "state is unknown" in said) == (True, True)
    assert (bench.trains, out.exists()) == ([], False)


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "--device sim"),
        (["--device", "serial"], 2, "--port virtual"),
        (["--device", "serial", "--port", "./none"], 2, "--sensor-port"),
        (["--device", "serial", "--port", "./none", "--sensor-port", "virtual"], 2, "never serve a real stimulator"),
        (["--device", "serial", "--port", "./none", "--sensor-port", "./nor"], 4, "safeopt-hil ports"),
        (["--device", "sim", "--port", "./none"], 2, "opens no real port"),
        (["missing.yaml", "--device", "sim"], 2, "safeopt-hil init"),
        (["--device", "sim", "--out", "study.yaml/run"], 2, "--out"),
    ],
)
def test_what_cannot_start_says_what_to_do_next_and_leaves_nothing(tmp_path, arguments, status, words):
    assert words in run(*arguments, "--yes", status=status)
    assert os.listdir(tmp_path) == ["study.yaml"]


def test_a_real_port_never_runs_the_demo():
    assert "safeopt-hil init" in run("--device", "serial", "--port", "./none", "--yes", status=2)


def test_a_halt_exits_3_and_stays_until_a_reason_is_given(out):
    run_study(study_dict(), device="sim", out=out, trials=1)
    *earlier, result, _ = records(out)
    result["readings"]["trunk"] = 7
    rewrite(out, [*earlier, result])
    assert "--reason" in run("--resume", out, "--yes", status=3)
    run("--resume", out, "--trials", 3, typed="The cable was bumped.\n")
    assert (records(out, "cleared")[0]["reason"], summary(out)["trials"]) == ("The cable was bumped.", 3)


@pytest.mark.parametrize("name", [name for name in safeopt_configs.names() if name != "rat-cervical-epidural"])
def test_every_shipped_study_runs_through_its_drivers(name, out):
    study = load_study(safeopt_configs.path(name))
    bench = Bench(study, SpinalCord(study))
    outcome = run_study(bench.study, host=(host := bench.host()), sensors=bench.sensors(host), out=out, trials=8)
    assert (outcome.summary["ended"], outcome.summary["invalid"]) == ("budget", 0), outcome.summary["reason"]
    assert (len(bench.trains), verify_run(out).passed, bench.output_on) == (8, 8, False)


def test_the_rat_recording_leaves_its_seeds_and_stays_within_the_limit(recordings, out):
    name = "rat-cervical-epidural"
    run(safeopt_configs.path(name), "--device", "sim", "--recording", recordings / name / "trials.csv", "--out", out)
    found = summary(out)
    assert (found["verdict"], found["truth"]["trials_beyond_limit"], found["invalid"]) == ("found", 0, 0)
    assert found["best"]["amplitude"] > 100
    assert verify_run(out).ok
