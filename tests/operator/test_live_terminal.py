"""`run` on a pseudo-terminal, with the pulses counted on the emulator's side of the wire."""

import json
import signal
from contextlib import contextmanager

import pytest

from safeopt_hil.domain.orders import describe
from safeopt_hil.runs.folder import read_run
from tests.command import WITHOUT_REPORT
from tests.operator.studies import STUDY, served, write_study
from tests.operator.terminal import Terminal
from tests.runs.rigs import records


@contextmanager
def running(folder, *options, faults=(), **changes):
    with served(path := write_study(folder, **changes), *faults) as bench:
        ports = ["--port", bench.ports["stimulator"], "--sensor-port", bench.ports["sensor"]]
        arguments = ["run", path, "--device", "serial", *ports, "--out", folder / "run", *options]
        with Terminal(*WITHOUT_REPORT, *arguments, cwd=folder) as terminal:
            yield terminal, bench
            assert terminal.restored
            assert "Traceback" not in terminal.text
            assert not bench.output_on


def ended(folder):
    return json.loads((folder / "run" / "summary.json").read_text(encoding="utf-8"))["ended"]


def test_u3_a_double_tap_on_pause_holds_every_train_back_until_g_and_q_stops(tmp_path):
    with running(tmp_path, "--yes") as (terminal, bench):
        terminal.expect("Latest +trial")
        terminal.type("  ")
        terminal.expect(r"(?s)PAUSED.*?\nNext.*? g +go on")
        terminal.read(0.3)
        held = len(bench.trains)
        terminal.read(0.5)
        assert len(bench.trains) == held
        terminal.type("\x1b[Ag")
        terminal.until(lambda: len(bench.trains) > held + 2)
        terminal.type("q")
        assert terminal.status() == 130
        assert ended(tmp_path) == "interrupted"
        assert [record["paused"] for record in records(tmp_path / "run", "pause")] == [True, False]


@pytest.mark.parametrize(("options", "shown"), [((), "Type yes"), (("--yes",), "Latest +trial")])
def test_u2_ctrl_z_on_a_terminal_is_a_stop(tmp_path, options, shown):
    with running(tmp_path, *options) as (terminal, bench):
        terminal.expect(shown)
        terminal.type("\x1a")
        assert terminal.status() == 130
        assert bool(bench.trains) == bool(options)


def test_b4_on_a_real_port_a_signal_that_does_not_answer_means_no_pulse(tmp_path):
    with running(tmp_path) as (terminal, bench):
        for question, answer in (("Type yes", "yes"), ("rest, and press Enter", ""), ("Provoke trunk", "")):
            terminal.expect(question)
            terminal.type(answer + "\n")
        assert terminal.status() == 4
        assert "trunk did not answer" in terminal.text
        assert (bench.trains, (tmp_path / "run").exists()) == ([], False)


def test_nothing_above_the_approved_range_is_delivered_and_a_veto_can_be_undone(tmp_path):
    with running(tmp_path, "--yes", "--confirm") as (terminal, bench):
        first = terminal.expect(r"New highest dose: (.*?)\. Deliver it")[1]
        terminal.read(0.2)
        assert (bench.trains, terminal.raw.count(b"\a")) == ([], 1)
        terminal.type("r")
        terminal.expect("Approve up to")
        terminal.type("0.1 mA\r")
        terminal.expect("Approved up to 100 uA")
        terminal.expect(rf"New highest dose: (?!{first})(.*?)\. Deliver it")
        terminal.type("n")
        second = terminal.expect(r"Vetoed (.*102 uA.*?)\.")[1]
        terminal.type("u")
        terminal.expect(f"Undo the veto of {second}")
        terminal.type("y")
        terminal.expect("Taken")
        terminal.type("q")
        assert terminal.status() == 130
        state = read_run(tmp_path / "run")
        assert [each.type for each in state.orders] == ["range", "refusal", "unveto"]
        assert {row.train.amplitude_ua for row in state.rows} == {100}
        assert len(bench.trains) == len(state.rows) > 0


def test_orders_hold_the_trains_while_they_are_typed_and_escape_stops_in_a_note(tmp_path):
    with running(tmp_path, "--yes") as (terminal, bench):
        terminal.expect("Latest +trial")
        terminal.type("cL3 100\r")
        terminal.expect("no electrode 'L3'")
        terminal.read(0.3)
        held = len(bench.trains)
        terminal.type("\x15ALL 0,1 ma")
        terminal.read(0.3)
        assert len(bench.trains) == held
        terminal.type("\raquiet, à [red]l'aise\rmy")
        terminal.expect("The subject moved, so")
        terminal.until(lambda: len(bench.trains) > held)
        terminal.type("anever finished\x1b")
        assert terminal.status() == 130
        state = read_run(tmp_path / "run")
        assert [describe(each, state.study.space) for each in state.orders] == [
            "Lowered the ceiling of every electrode to 100 uA.",
            "Noted: quiet, à [red]l'aise",
            "The subject moved.",
        ]
        assert {round(train.amplitude_ua) for train in bench.trains[held:]} == {100}
        assert b"\a" not in terminal.raw


def test_moves_and_ratings_are_typed_inside_the_view_and_escape_stops(tmp_path):
    changes = {
        "space": STUDY["space"] | {"electrode": ["q p"]},
        "stimulator": {"driver": "stimjim", "channel": 0},
        "router": {"driver": "manual"},
        "sensor": [{"driver": "line", "signals": ["tibialis", "trunk"]}, {"driver": "prompt"}],
        "objective": {"weights": {"tibialis": 1, "discomfort": -0.1}, "scale": 1},
    }
    with running(tmp_path, "--yes", **changes) as (terminal, bench):
        terminal.expect("Move the electrode to q p")
        assert not bench.trains
        terminal.type("q p\r7\r7\r")
        terminal.expect("Trial 1: rate discomfort .0 to 10")
        terminal.type("11\r")
        terminal.expect("(?s)off the scale.*?rate discomfort")
        terminal.type("2,6\x7f5\r")
        terminal.expect("again to confirm")
        terminal.type("2.5\r")
        terminal.expect("Trial 2: rate")
        terminal.type("\x1b")
        assert terminal.status() == 130
        assert read_run(tmp_path / "run").rows[0].readings["discomfort"] == 2.5


@pytest.mark.parametrize("how", ["key", "signal"])
def test_j1_a_blocked_terminal_does_not_hold_up_a_stop(tmp_path, how):
    with running(tmp_path, "--yes") as (terminal, bench):
        terminal.expect("Latest +trial")
        terminal.block(True)
        fired = len(bench.trains)
        terminal.until(lambda: len(bench.trains) > fired + 10)
        terminal.type("q") if how == "key" else terminal.process.send_signal(signal.SIGTERM)
        terminal.until((tmp_path / "run" / "summary.json").exists)
        assert read_run(tmp_path / "run").end.output == "off"
        terminal.block(False)
        assert terminal.status() == (130 if how == "key" else 143)


def test_a_view_that_cannot_be_drawn_stops_the_run(tmp_path):
    broken = (
        "from safeopt_hil.cli import main; from safeopt_hil.cli.terminal.layout import Layout; del Layout.frame; main()"
    )
    with Terminal("-c", broken, "run", write_study(tmp_path), "--device", "sim", "--out", tmp_path / "run") as terminal:
        assert terminal.status() == 130
        assert terminal.restored


def test_j1_a_signal_ends_monitor_with_its_findings(tmp_path):
    with Terminal(
        "-m", "safeopt_hil", "monitor", write_study(tmp_path), "--port", "virtual", "--count", "0"
    ) as terminal:
        terminal.expect(r"\n +2 ")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.status() == 130
        assert "trunk: mean" in terminal.text


def test_j1_a_signal_ends_bringup_with_the_output_off(tmp_path):
    with served(path := write_study(tmp_path, space=STUDY["space"] | {"pulses": 200})) as bench:
        with Terminal("-m", "safeopt_hil", "bringup", path, "--port", bench.ports["stimulator"]) as terminal:
            terminal.expect('type "no subject"')
            terminal.type("no subject\r")
            terminal.until(lambda: bench.output_on)
            terminal.process.send_signal(signal.SIGTERM)
            assert terminal.status() == 143
        assert not bench.output_on
        assert 0 < len(bench.emulator.pulses) < 200


def test_a_fault_is_told_on_the_restored_terminal(tmp_path):
    with running(tmp_path, "--yes", faults=["detach@3"]) as (terminal, _):
        assert terminal.status() == 4
        assert b"lead may be detached" in terminal.raw.rpartition(b"\x1b[?1049l")[2]
        assert terminal.raw.count(b"\a") == 1
