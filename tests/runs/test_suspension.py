"""Ctrl-Z and freezes under `run_study`. test_command.py has the same for the command."""

import signal
import sys
from threading import Event

import pytest

from safeopt_devices.clock import SystemClock
from safeopt_hil import Observer
from safeopt_hil.runs import freeze
from safeopt_hil.runs.freeze import LONGEST_GAP_S, FreezeWatch
from tests.runs.rigs import Lab, records, small_study

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@posix
def test_u2_ctrl_z_stops_the_output_and_is_passed_on_once_the_folder_is_written(lab, out):
    passed_on = []
    before = signal.signal(signal.SIGTSTP, lambda *_: passed_on.append((out / "summary.json").exists()))
    try:
        lab.at_train(2, lambda: signal.raise_signal(signal.SIGTSTP))
        summary = lab.run(small_study(), out=out).summary
    finally:
        signal.signal(signal.SIGTSTP, before)
    assert (summary["reason"], summary["output"], len(lab.amplitudes)) == ("Stopped by SIGTSTP.", "off", 2)
    assert passed_on == [True]


def test_u2_the_train_that_was_ready_when_the_computer_slept_never_fires(out, monkeypatch):
    lab, slept_s = Lab(SystemClock()), [0.0]

    class Sleeper(Observer):
        def paused(self):
            slept_s[0] = 600.0 * (len(lab.amplitudes) == 2)
            return False

    monkeypatch.setattr(freeze, "BEAT_S", 1e3)  # the thread that fires wakes first
    monkeypatch.setattr(freeze, "SystemClock", type("Clock", (), {"now": lambda _: slept_s[0]}))
    summary = lab.run(small_study({"rest": "1 ms"}), out=out, observer=Sleeper()).summary
    assert (summary["ended"], "slept" in summary["reason"], len(lab.amplitudes)) == ("interrupted", True, 2)
    assert len(records(out, "cancel")) == 1


def test_u2_the_heartbeat_alone_notices_a_long_gap_and_not_a_short_one():
    abort, now_s = Event(), [0.0]
    watch = FreezeWatch(abort, lambda: now_s[0])
    with watch.watching():
        now_s[0] = LONGEST_GAP_S
        watch.check()
        assert not abort.is_set()
        now_s[0] = 3 * LONGEST_GAP_S
        assert abort.wait(60)


@posix
@pytest.mark.parametrize(("hang_up", "stops"), [("SIG_DFL", True), ("SIG_IGN", False)])
def test_u2_being_continued_is_a_stop_except_under_nohup(hang_up, stops):
    watch = FreezeWatch(abort := Event(), lambda: 0.0)
    before = signal.signal(signal.SIGHUP, getattr(signal, hang_up))
    try:
        with watch.watching():
            signal.raise_signal(signal.SIGCONT)
            watch.check()
    finally:
        signal.signal(signal.SIGHUP, before)
    assert abort.is_set() == stops
