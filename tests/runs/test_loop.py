import csv
import errno
import json
import os
import signal
import sys
import threading
import time

import pytest

from safeopt_devices import DeviceError, Interrupted, LinkError
from safeopt_devices.clock import SystemClock
from safeopt_hil import InputError, Observer, read_run, run_study, verify_run
from safeopt_hil.engine.engine import MOST_REFUSALS
from safeopt_hil.runs import loop
from safeopt_hil.safety.interlock import OUTPUT_UNKNOWN
from tests.runs import strategies
from tests.runs.rigs import Lab, raising, records, small_study, study_dict

pytestmark = pytest.mark.usefixtures("no_report")


def using(name, **changes):
    return small_study(strategy=f"tests.runs.strategies:{name}", **changes)


def table(folder):
    with (folder / "trials.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_run_climbs_and_its_folder_tells_the_same_story_as_the_stimulator(lab, out):
    summary = lab.run(study_dict(), out=out, trials=60).summary
    assert (summary["ended"], summary["refused"], summary["output"]) == ("converged", 0, "off")
    assert (summary["verdict"], summary["best_is_confirmed"]) == ("found", True)
    assert 200 < max(lab.amplitudes) <= 300
    assert summary["best"]["amplitude"] > 200
    assert json.loads((out / "summary.json").read_text(encoding="utf-8")) == summary
    assert [int(row["amplitude_uA"]) for row in table(out)] == lab.amplitudes
    assert [intent["train"]["amplitude_ua"] for intent in records(out, "intent")] == lab.amplitudes
    assert verify_run(out).passed == summary["trials"] == len(lab.amplitudes) < 60
    assert int(read_run(out).search.safe_set.certified.sum()) == summary["certified"]


def test_the_intent_is_synced_before_the_train_and_the_result_before_the_next(lab, out, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: lab.calls.append(out.exists() and records(out)[-1]["type"]))
    lab.run(small_study(), out=out, trials=2)
    order = [call for call in lab.calls if call in ("intent", "result", "end", "stimulator.fire", "stimulator.stop")]
    assert order[:8] == [*["intent", "stimulator.fire", "result"] * 2, "stimulator.stop", "end"]


def test_the_same_seed_gives_the_same_simulated_run(tmp_path):
    runs = [
        run_study(small_study(), device="sim", seed=seed, out=tmp_path / str(k)) for k, seed in enumerate((1, 1, 2))
    ]
    first, again, other = ([row.readings for row in each.state.rows] for each in runs)
    assert first == again != other
    assert runs[0].summary["truth"]["trials_beyond_limit"] == 0


def test_o3_gp_ucb_is_refused_and_no_device_hears_of_it(lab, out):
    outcome = lab.run(small_study(strategy="gp-ucb"), out=out)
    assert (outcome.summary["ended"], outcome.summary["refusals"]) == ("stalled", {"not_certified": MOST_REFUSALS})
    assert set(lab.amplitudes) <= {100}
    for call in ("router.select", "stimulator.program", "sensor.arm"):
        assert lab.calls.count(call) == len(lab.amplitudes)


def test_refusals_are_journalled_and_cost_no_trial(lab, out):
    summary = lab.run(using("Junk"), out=out, trials=10).summary
    assert (summary["trials"], summary["ended"]) == (10, "budget")
    assert summary["refusals"] == {"not_a_setting": 20, "not_certified": 10}
    assert [each.setting and each.setting["amplitude"] for each in read_run(out).refusals[:3]] == [None, 400, None]


@pytest.mark.parametrize(
    ("name", "ended", "words"), [("Crash", "fault", "ZeroDivisionError"), ("GiveUp", "stalled", "nothing left")]
)
def test_o7_a_strategy_that_fails_ends_the_run_with_the_reason(lab, out, name, ended, words):
    summary = lab.run(using(name), out=out).summary
    assert (summary["trials"], summary["ended"], summary["output"]) == (3, ended, "off")
    assert words in records(out)[-1]["reason"]


def test_epsilon_ends_the_run_as_converged(lab, out):
    assert lab.run(small_study(epsilon=100), out=out).summary["ended"] == "converged"


@pytest.mark.parametrize(("limits", "trains"), [({"total_charge": "200 nC"}, 5), ({"duration": "2.5 s"}, 3)])
def test_a_total_that_is_used_up_ends_the_run(lab, out, limits, trains):
    summary = lab.run(using("Junk", limits=limits), out=out).summary
    assert (summary["trials"], summary["ended"]) == (trains, "budget")
    assert next(iter(limits)) in summary["reason"]


def test_old_readings_lapse_and_the_climb_starts_again_from_the_seed(lab, out):
    lab.run(using("Climb", valid_for="4.5 s"), out=out, trials=6)
    assert lab.amplitudes[4] > lab.amplitudes[0] == lab.amplitudes[5] == 100
    assert len(records(out, "lapse")) == 1
    assert verify_run(out).ok


@pytest.mark.parametrize("jump_s", [-1e6, 1e6])
def test_a_wall_clock_that_jumps_changes_nothing_within_a_run(lab, tmp_path, jump_s):
    steady = Lab()
    steady.run(small_study(), out=tmp_path / "steady")
    lab.at_train(5, lambda: setattr(lab.host.clock, "epoch", lab.host.clock.epoch + jump_s))
    lab.run(small_study(), out=tmp_path / "jumpy")
    assert lab.stimulator.fired == steady.stimulator.fired


@pytest.mark.parametrize("leg", [0.1, float("nan")])
def test_o8_a_reading_past_stop_at_halts_and_is_kept(lab, out, leg):
    lab.spoil([1], trunk=7, leg=leg)
    outcome = lab.run(small_study(), out=out)
    assert (outcome.summary["trials"], outcome.summary["ended"], outcome.summary["output"]) == (1, "halted", "off")
    assert table(out)[0]["trunk"] == "7.0"
    assert [each["type"] for each in records(out)][-2:] == ["halt", "end"]
    assert not outcome.state.holds(outcome.state.rows[0].index)


@pytest.mark.parametrize("error", [ValueError("bug"), LinkError("Unplugged."), SystemExit(1)])
@pytest.mark.parametrize(
    ("call", "trains"), [("router.select", 0), ("stimulator.program", 0), ("stimulator.fire", 1), ("sensor.read", 1)]
)
def test_whatever_a_device_raises_stops_the_output_and_is_journalled(lab, out, call, trains, error):
    getattr(lab, call.split(".")[0]).hooks[call.split(".")[1]] = raising(error)
    summary = lab.run(small_study(), out=out).summary
    assert (summary["trials"], summary["ended"], len(lab.amplitudes)) == (trains, "fault", trains)
    assert lab.calls[lab.calls.index(call) + 1] == "stimulator.stop"
    assert str(error) in records(out)[-1]["reason"]
    assert all(row["status"] != "valid" for row in table(out))


@pytest.mark.parametrize("answer", ["done", 3, (2, 100)])
def test_a_device_that_answers_with_junk_is_a_fault(tmp_path, answer):
    for device, call in (("stimulator", "fire"), ("sensor", "read")):
        lab = Lab()
        getattr(lab, device).hooks[call] = lambda *_: answer
        summary = lab.run(small_study(), out=tmp_path / call).summary
        assert (summary["trials"], summary["ended"], summary["output"]) == (1, "fault", "off")


def test_j2_a_stop_that_fails_is_a_fault_with_the_output_unknown(lab, out):
    lab.stimulator.hooks["stop"] = raising(OSError("gone"))
    summary = lab.run(small_study(), out=out, trials=2).summary
    assert (summary["ended"], summary["output"], summary["problems"][-1]) == ("fault", "unknown", OUTPUT_UNKNOWN)
    assert lab.calls[-3:] == ["stimulator.close", "sensor.close", "router.close"]


def test_j1_a_signal_during_a_train_stops_the_output_and_is_passed_on_afterwards(lab, out):
    def signalled():
        signal.raise_signal(signal.SIGTERM)
        lab.calls.append("still running")
        lab.host.idle()

    before = signal.signal(signal.SIGTERM, lambda *_: lab.calls.append((out / "summary.json").exists()))
    try:
        lab.at_train(3, signalled)
        summary = lab.run(small_study(), out=out).summary
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (summary["trials"], summary["ended"], summary["reason"]) == (3, "interrupted", "Stopped by SIGTERM.")
    assert lab.calls[lab.calls.index("still running") + 1] == "stimulator.stop"
    assert lab.calls[-1] is True
    assert table(out)[-1]["status"] == "no result"


def test_a_stop_between_the_intent_and_the_train_cancels_the_trial(lab, out, monkeypatch):
    monkeypatch.setattr(
        os, "fsync", lambda _: lab.amplitudes and records(out)[-1]["type"] == "intent" and lab.host.abort.set()
    )
    outcome = lab.run(small_study(), out=out)
    assert [each["type"] for each in records(out)][-3:] == ["intent", "cancel", "end"]
    assert (outcome.summary["trials"], outcome.summary["total_charge_nC"], len(lab.amplitudes)) == (1, 40, 1)
    assert verify_run(out).passed == 1


def test_a_step_that_hangs_neither_starves_the_watchdog_nor_delays_the_stop(out, monkeypatch):
    monkeypatch.setattr(loop, "SETTLE_S", 0.01)
    lab, fed = Lab(SystemClock()), []

    def keepalive():
        fed.extend([threading.current_thread()] * strategies.hanging.is_set())
        if len(fed) == 5:
            lab.host.abort.set()

    lab.stimulator.keepalive = keepalive
    try:
        summary = lab.run(using("Hang", limits={"rest": "1 ms"}), out=out).summary
    finally:
        strategies.released.set()
    assert fed == [threading.main_thread()] * 5
    assert (summary["trials"], summary["ended"], summary["output"]) == (2, "interrupted", "off")


@pytest.mark.parametrize(("kind", "lasting"), [("intent", True), ("result", True), ("result", False)])
def test_a_full_disk_stops_the_run_with_no_train_unjournalled_and_no_reading_lost(lab, out, monkeypatch, kind, lasting):
    write, failures = os.write, []

    def filling(descriptor, data):
        if (failures and lasting) or (not failures and b'"trial": 3' in data and kind.encode() in data):
            failures.append(write(descriptor, data[:20]))
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", filling)
    summary = lab.run(small_study(), out=out).summary
    assert (summary["ended"], summary["output"]) == ("fault", "off")
    assert "No space left" in summary["reason"]
    assert len(lab.amplitudes) == len(records(out, "intent")) == summary["trials"] == (2 if kind == "intent" else 3)
    assert ("readings of trial 3" in " ".join(summary["problems"])) == (kind == "result" and lasting)
    assert len(records(out, "result")) == (2 if lasting else 3)


class Watcher(Observer):
    def __init__(self, most_ua=1000):
        self.most_ua, self.seen, self.asked = most_ua, [], []

    def proposed(self, state, index):
        self.seen.append(state.witnesses(index)[0].kind)

    def approve(self, state, index, host):
        self.asked.append(state.study.space.setting(index))
        return self.asked[-1]["amplitude"] <= self.most_ua

    def recorded(self, state, record):
        self.seen.append(record.type)

    def ended(self, state):
        self.seen.append(state.end.ended)


def test_an_observer_is_told_of_everything_in_order(lab, out):
    lab.run(using("Climb"), out=out, trials=2, observer=(watcher := Watcher()))
    trials = ["seed", "intent", "result", "readings", "intent", "result"]
    assert watcher.seen == ["header", "rest", "epoch", *trials, "end", "budget"]


def test_a_veto_is_a_refusal_that_the_search_goes_round(lab, out):
    summary = lab.run(small_study(), out=out, trials=30, observer=(watcher := Watcher(most_ua=180))).summary
    assert (summary["ended"], max(lab.amplitudes) <= 180, summary["verdict"]) == ("converged", True, "found")
    assert 150 < summary["best"]["amplitude"] <= 180
    assert {train.channel for _, train in lab.stimulator.fired} == {0, 1}
    assert summary["refusals"] == {"vetoed": sum(each["amplitude"] > 180 for each in watcher.asked)} != {"vetoed": 0}
    assert len({str(each) for each in watcher.asked}) == len(watcher.asked)


@pytest.mark.parametrize("method", ["started", "proposed", "approve", "paused", "recorded", "ended"])
def test_an_observer_that_fails_cannot_keep_the_output_on(lab, out, method):
    observer = Observer()
    setattr(observer, method, raising(RuntimeError("display")))
    summary = lab.run(small_study(), out=out, trials=2, observer=observer).summary
    assert summary["output"] == "off"
    assert "display" in summary["reason"] + "".join(summary["problems"])


@pytest.mark.parametrize(
    ("error", "raised"),
    [(LinkError("No port."), DeviceError), (KeyError(1), DeviceError), (Interrupted(), Interrupted)],
)
def test_a_run_that_cannot_start_leaves_no_folder(lab, out, error, raised):
    lab.sensor.hooks["open"] = raising(error)
    with pytest.raises(raised, match="pulse"):
        lab.run(small_study(), out=out)
    assert (list(out.parent.iterdir()), lab.calls.count("stimulator.stop")) == ([], 1)


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"certificate": "gp"}, {}, "never used on a real port"),
        ({"strategy": "no.such:Thing"}, {}, "Cannot load the strategy"),
        (
            {"constraints": {"trunk": {"at_most": 0.3, "noise": {"floor": 0.01}, "slopes": {"amplitude": 1}}}},
            {},
            "A step",
        ),
        ({}, {"trials": 0}, "from 1 to"),
        ({}, {"seed": -1}, "from 0 up"),
        ({}, {"device": "sim"}, "devices of its own"),
        ({}, {"port": "virtual"}, "devices of its own"),
        ({}, {"recording": "trials.csv"}, "needs --device sim"),
        ({}, {"after": "nowhere"}, "not a run folder"),
    ],
)
def test_bad_input_is_refused_before_any_device_is_opened(lab, out, changes, options, words):
    with pytest.raises(InputError, match=words):
        lab.run(study_dict(**changes), out=out, **options)
    assert (lab.calls, out.exists()) == ([], False)


def test_a_folder_is_never_overwritten_but_an_empty_one_serves(lab, out):
    out.mkdir()
    lab.run(small_study(), out=out, trials=1)
    before = {file: file.read_bytes() for file in out.iterdir()}
    for taken in (out, out / "study.yaml"):
        with pytest.raises(InputError, match="already exists"):
            lab.run(small_study(), out=taken)
    assert {file: file.read_bytes() for file in out.iterdir()} == before


def test_default_folders_differ_and_stay_under_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = {run_study(small_study(subject="../a/b"), device="sim", trials=1).folder for _ in range(3)}
    assert [folder.parent.as_posix() for folder in folders] == ["runs"] * 3


def test_users_text_stays_text_in_the_table(lab, out):
    study = study_dict()
    study["space"]["electrode"] = ["=1+1", "-2"]
    lab.spoil([1], **{"@sum": -1.5, "status": 2})
    lab.run(study, out=out, trials=1)
    (row,) = table(out)
    assert row["electrode"] in ("'=1+1", "'-2")
    assert (row["'@sum"], row["reading_status"], row["status"]) == ("-1.5", "2.0", "valid")


def test_the_journal_grows_no_faster_than_the_trials(lab, out):
    lab.run(using("Climb"), out=out, trials=120)
    witnesses = [intent["witnesses"][0] for intent in records(out, "intent")]
    assert max(each["readings"] for each in witnesses) > 10
    assert max(len(json.dumps(each)) for each in witnesses) < 400


@pytest.mark.skipif(sys.platform != "linux", reason="names a clock of Linux")
def test_j4_certificates_age_while_the_computer_sleeps(monkeypatch):
    before, read = SystemClock().now(), time.clock_gettime
    monkeypatch.setattr(time, "clock_gettime", lambda clock: read(clock) + 7200 * (clock == time.CLOCK_BOOTTIME))
    assert SystemClock().now() - before >= 7200


def test_a_slow_disk_does_not_starve_the_watchdog_while_the_folder_is_made(out, monkeypatch):
    lab, fed = Lab(SystemClock()), []

    def sync(descriptor):
        before, deadline = lab.stimulator.fed, time.monotonic() + 2
        while lab.stimulator.fed == before and not lab.stimulator.fired and time.monotonic() < deadline:
            time.sleep(0.001)
        fed.append(lab.stimulator.fed > before or bool(lab.stimulator.fired))

    monkeypatch.setattr(os, "fsync", sync)
    lab.run(small_study({"rest": "1 ms"}), out=out, trials=1)
    assert set(fed) == {True}
