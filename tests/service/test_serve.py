"""The service, as a rig meets it on loopback."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import pytest
import yaml

from safeopt_hil import InputError, read_run, run_study, verify_run
from safeopt_hil.service import serving
from tests.programs import require_program
from tests.runs.rigs import records, study_dict
from tests.service.client import Client

STUDY = study_dict({"rest": "1 ms"}, trials=6)
STUDY["space"] = STUDY["space"] | {"pulses": 1}
EXAMPLE = Path(__file__).parents[2] / "examples" / "matlab"


@contextmanager
def served(study=STUDY, **options):
    """Yields a client, whose `outcome` is a future and whose `abort` is the operator's stop."""
    address, abort = Future(), Event()

    def serve():
        with serving(study, address.set_result, abort=abort, report=False, **options) as outcome:
            return outcome

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(serve)
        try:
            client = Client(address.result(30))
            client.outcome, client.abort = outcome, abort
            yield client
            outcome.result(30)
        finally:
            abort.set()


@contextmanager
def command(*arguments):
    line = [sys.executable, "-m", "safeopt_hil", "serve", "--yes", *map(str, arguments)]
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def refusal(reply):
    return reply[0], reply[1]["code"]


def test_a_permit_follows_its_rest_and_its_intent_and_an_acknowledgement_its_record(out):
    with served(STUDY | {"limits": STUDY["limits"] | {"rest": "50 ms"}}, out=out) as rig:
        first = rig.next_train()
        assert records(out)[-1]["setting"] == first["setting"]
        assert (first["train"]["amplitude_ua"], first["signals"]) == (100, ["leg", "trunk"])
        reported_s, result = time.monotonic(), rig.result(first)
        assert rig.post("result", result)[0] == 200
        assert records(out, "result")[0]["readings"] == result["readings"]
        second = rig.next_train()
        assert time.monotonic() - reported_s >= 0.05
        rig.post("result", rig.result(second))
        assert rig.finish()["ended"] == "budget"
    assert (rig.fired, verify_run(out).ok) == ([1, 2, 3, 4, 5, 6], True)
    with pytest.raises(InputError, match="serve --resume"):
        run_study(resume=out)


def test_a_trial_is_permitted_once_and_a_bad_result_loses_nothing(out):
    with served(out=out) as rig:
        good = rig.result(rig.next_train())
        assert refusal(rig.post("next")) == (409, "owed")
        assert refusal(rig.post("result", good | {"trial": 2})) == (409, "not_owed")
        changes = [{"trial": "1"}, {"trial": True}, {"readings": {"leg": 0.0}}, {"current_uA": 100}, {"readings": [1]}]
        changes += [{"readings": good["readings"] | {"trunk": "low"}}]
        for body in (b"", b"{", b"[]", b"\xff", b"[" * 20_000, *(good | each for each in changes)):
            assert refusal(rig.post("result", body)) == (400, "malformed")
        assert rig.post("result", good | {"trial": 1.0})[0] == 200
        assert refusal(rig.post("result", good | {"current_ua": 5})) == (409, "repeated")
        rig.finish()
    first = read_run(out).rows[0]
    assert (first.status, first.result.current_ua) == ("valid", 100)


def test_of_two_requests_at_once_only_one_gets_the_trial(out):
    with served(out=out) as rig, ThreadPoolExecutor(2) as pool:
        rig.post("result", rig.result(rig.next_train()))
        (granted, permit), (refused, _) = sorted(pool.map(rig.post, ["next", "next"]), key=lambda reply: reply[0])
        assert (granted, refused, permit["trial"]) == (200, 409, 2)
        rig.post("result", rig.result(permit))
        rig.finish()


def test_only_a_program_that_has_the_token_is_heard(out):
    with served(out=out) as rig:
        assert rig.url.hostname == "127.0.0.1"
        assert refusal(rig.post("next", token="/" + "0" * 32)) == (403, "token")
        for headers in ({"Origin": "null"}, {"Host": "lab.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert refusal(rig.post("next", headers=headers)) == (403, "web_page")
        assert refusal(rig.post("next", method="GET")) == (405, "method")
        assert refusal(rig.post("fire")) == (404, "path")
        assert rig.post("result", b"", headers={"Content-Length": "64001"})[0] == 413
        rig.finish()
    assert rig.fired == [1, 2, 3, 4, 5, 6], "no refused request was given a trial"


@pytest.mark.parametrize(("trunk", "ended"), [(0.0123, "budget"), (9.0, "halted")])
def test_a_late_result_is_kept_and_certifies_nothing_but_can_halt(out, trunk, ended):
    with served(out=out, result_within_s=0.5) as rig:
        late = rig.result(rig.next_train()) | {"readings": {"leg": 0.0, "trunk": trunk}}
        while not records(out, "result"):
            time.sleep(0.02)
        assert refusal(rig.post("result", late)) == (409, "late")
        assert rig.finish()["ended"] == ended
    first = read_run(out).rows[0]
    assert (first.status, first.readings, rig.fired.count(1), verify_run(out).ok) == ("invalid", {}, 1, True)
    assert any(f'"trunk": {trunk}' in note["text"] for note in records(out, "note"))


def test_a_whole_rest_follows_a_trial_that_may_have_fired_late(out):
    with served(
        STUDY | {"limits": STUDY["limits"] | {"rest": "200 ms"}}, out=out, result_within_s=0.5, trials=2
    ) as rig:
        rig.next_train()
        while not records(out, "result"):
            time.sleep(0.02)
        time.sleep(0.25)
        fired_s, permit = time.monotonic(), rig.next_train()
        assert time.monotonic() - fired_s >= 0.2
        rig.post("result", rig.result(permit))
        rig.finish()


def test_a_rig_that_was_restarted_gives_its_trial_up_and_goes_on(out):
    with served(out=out) as rig:
        rig.next_train()
        assert rig.post("result", {"trial": rig.post("next")[1]["trial"], "lost": True})[0] == 200
        assert rig.finish()["trials"] == 6
    assert [row.status for row in read_run(out).rows] == ["invalid"] + ["valid"] * 5


@pytest.mark.parametrize("current_ua", [None, 20])
def test_the_run_stops_unless_the_current_is_shown_to_flow(out, current_ua):
    with served(out=out) as rig:
        assert rig.post("result", rig.result(rig.next_train()) | {"current_ua": current_ua})[0] == 200
        assert rig.finish()["ended"] == "fault"
    assert rig.fired == [1]


def test_a_stop_in_mid_trial_still_takes_the_result(out):
    with served(out=out) as rig:
        result = rig.result(rig.next_train())
        rig.abort.set()
        assert rig.post("result", result)[0] == 200
        assert rig.finish()["ended"] == "interrupted"
    assert read_run(out).rows[0].readings == result["readings"]


def test_a_service_that_is_killed_in_mid_trial_resumes_with_the_next_and_keeps_the_reading(out, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(STUDY, sort_keys=False), encoding="utf-8")
    with command(tmp_path / "study.yaml", "--out", out) as (_, address):
        rig = Client(address)
        result = rig.result(rig.next_train())
    with command("--resume", out) as (process, address):
        rig = Client(address)
        assert refusal(rig.post("result", result)) == (409, "late")
        rig.post("result", rig.result(rig.next_train()))
        if sys.platform == "win32":
            rig.finish()
        else:
            process.terminate()
        assert process.wait(60) == (0 if sys.platform == "win32" else 128 + signal.SIGTERM)
    assert (rig.fired[0], verify_run(out).ok) == (2, True)
    assert any(json.dumps(result["readings"]) in note["text"] for note in records(out, "note"))
    assert "held the stimulator" in (out / "report.html").read_text(encoding="utf-8")


def test_the_matlab_example_runs_a_whole_study_under_octave(out):
    octave = require_program("octave-cli")
    with command(EXAMPLE / "study.yaml", "--out", out) as (process, address):
        script = f"example_rig('{address}');"
        done = subprocess.run([octave, "--norc", "--eval", script], cwd=EXAMPLE, capture_output=True, text=True)
        assert done.stdout.startswith("found: "), done.stderr
        process.communicate(timeout=60)
    best = json.loads((out / "summary.json").read_text(encoding="utf-8"))["best"]
    assert (process.returncode, best["electrode"], verify_run(out).ok) == (0, "caudal", True)
    assert 170 < best["amplitude"] < 205
