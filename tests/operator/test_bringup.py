"""Bring-up, judged on the emulator's side of the wire."""

import pytest
from click.testing import CliRunner

import safeopt_configs
from safeopt_devices import Delivery, DeviceError
from safeopt_hil import load_study
from safeopt_hil.cli import main
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.runs.backends import OwnDevices, build_rig
from safeopt_hil.runs.dummy_load import DummyLoad, choose_settings
from safeopt_hil.safety.refusal import Refused
from safeopt_simulators.bench import Bench
from safeopt_simulators.spinal import SpinalCord
from tests.operator.people import Scripted
from tests.operator.studies import STUDY, served, write_study


def bringup(*arguments, typed="No subject\n"):
    return CliRunner().invoke(main, ["bringup", *arguments], input=typed)


def in_memory(study):
    bench = Bench(study, SpinalCord(study, 0))
    host = bench.host()
    rig = build_rig(bench.study, host, OwnDevices())
    return bench, rig, DummyLoad(bench.study, rig, host, choose_settings(study))


def test_each_channel_gets_its_extremes_within_the_hard_limits(tmp_path):
    with served(path := write_study(tmp_path)) as bench:
        result = bringup(path, "--port", bench.ports["stimulator"], "--load", "2000")
        assert result.exit_code == 0, result.output
        assert not bench.output_on
        trains = [seen.as_train() for seen in bench.trains]
    assert [(train.channel, train.width_us) for train in trains] == [(c, w) for c in (0, 1) for w in (100, 200, 100)]
    assert [train.amplitude_ua for train in trains] == pytest.approx([100, 297, 397] * 2, abs=4)
    assert "a count of 2" in result.stdout
    assert "-0.2 V for 100 us" in result.stdout
    assert "Each measured current was as asked" in result.stdout


@pytest.mark.parametrize("typed", ["", "\n", "yes\n", "no\n", "subject\n"])
def test_without_the_words_no_port_is_opened(tmp_path, monkeypatch, typed):
    monkeypatch.setattr("serial.serial_for_url", lambda *_, **__: pytest.fail("a port was opened"))
    result = bringup(write_study(tmp_path), "--port", str(tmp_path / "port"), typed=typed)
    assert result.exit_code == (2 if typed else 4)
    assert "no subject" in result.stderr.splitlines()[-1]


def test_d7_an_open_circuit_ends_it_at_the_weakest_train(tmp_path):
    with served(path := write_study(tmp_path)) as bench:
        bench.emulator.load_ohm = 1e6
        result = bringup(path, "--port", bench.ports["stimulator"])
        assert (result.exit_code, len(bench.trains), bench.output_on) == (4, 1, False)
    assert "measured current" in result.stderr


def test_the_total_charge_binds_here_too(tmp_path):
    with served(path := write_study(tmp_path, limits=STUDY["limits"] | {"total_charge": "150 nC"})) as bench:
        result = bringup(path, "--port", bench.ports["stimulator"])
        assert (result.exit_code, len(bench.trains)) == (2, 2)
    assert "total_charge" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "why"), [([], "--port"), (["--port", "virtual", "--electrode", "L9"], "L2"), (["--yes"], "No such")]
)
def test_bad_options_are_explained(tmp_path, arguments, why):
    result = bringup(write_study(tmp_path), *arguments)
    assert result.exit_code == 2
    assert why in result.stderr


def test_a_stimulator_that_measures_nothing_is_not_called_checked(tmp_path):
    stimulator = STUDY["stimulator"] | {"driver": "pulsepal", "channels": {"L2": 1, "S1": 2}}
    stimulator["isolator"] = {"gain": "0.1 mA/V", "maximum": "1 mA"}
    path = write_study(tmp_path, stimulator=stimulator, contact={"signal": "artifact", "at_least": 0.1})
    result = bringup(path, "--port", "virtual")
    assert result.exit_code == 0, result.output
    assert "NOT measured" in result.stdout


@pytest.mark.parametrize("name", ["demo", "stimjim", "pulsepal", "rehastim2", "text", "rat-array", "volunteer"])
def test_every_shipped_rig_can_be_brought_up(name):
    study = load_study(safeopt_configs.path(name))
    bench, _, load = in_memory(study)
    shots = []
    load.open(Scripted("no subject"))
    load.fire(shots.append)
    assert load.interlock.close() == []
    assert len(bench.trains) == len(shots) >= 2


def test_a_chosen_electrode_is_routed():
    study = load_study(safeopt_configs.path("demo"))
    assert {study.space.setting(at)["electrode"] for at in choose_settings(study, ["L5-left"])} == {"L5-left"}


def test_only_the_chosen_settings_pass_its_interlock():
    study = load_study(STUDY)
    bench, _, load = in_memory(study)
    load.open(Scripted("no subject"))
    with pytest.raises(Refused):
        load.interlock.deliver(choose_settings(study)[0] + 2, 1)
    assert not bench.trains


def test_d2_a_train_that_is_over_too_soon_is_a_fault():
    study = load_study(STUDY)
    _, rig, load = in_memory(study)
    rig.stimulator.fire = lambda abort: Delivery(2, train_for(study, 0).amplitude_ua)
    load.open(Scripted("no subject"))
    with pytest.raises(DeviceError, match="was over in"):
        load.fire(lambda shot: None)
