import contextlib
import itertools
import math
import socket
import statistics
import sys
from urllib.parse import urlsplit

import pytest

import safeopt_configs
from safeopt_devices import DeviceError
from safeopt_hil import load_study, run_study
from safeopt_hil.domain.doublets import doublet_signals
from safeopt_hil.domain.stimulus import train_for
from safeopt_simulators.bench import Bench
from safeopt_simulators.delivered_trains import SeenTrain
from safeopt_simulators.firmware.base import Pulse
from safeopt_simulators.spinal import SpinalCord
from tests.simulators.studies import EMG, driving, make_study


def bench_for(study, **options):
    return Bench(study, SpinalCord(study, 1), **options)


@pytest.mark.parametrize("name", safeopt_configs.names())
def test_the_delivered_trains_and_the_readings_are_those_of_the_setting(name):
    study = load_study(safeopt_configs.path(name))
    subject = SpinalCord(study, 1, noise=0)
    bench = Bench(study, subject)
    allowed = study.space.allowed.nonzero()[0]
    indices = [int(allowed[int(share * len(allowed))]) for share in (0.13, 0.62, 0.62, 0.97)]
    with driving(bench) as interlock:
        firings = [interlock.deliver(index, trial) for trial, index in enumerate(indices, 1)]
    truth = subject.truth()
    for seen, firing in zip(bench.trains, firings, strict=True):
        train = train_for(bench.study, firing.permit.trial.index)
        assert seen.electrode == study.space.electrode_of(firing.permit.trial.index)
        assert (seen.channel, seen.pulses, seen.polarity) == (train.channel, train.pulses, train.polarity)
        assert (seen.width_us, seen.gap_us) == (train.width_us, train.gap_us)
        assert seen.amplitude_ua == pytest.approx(train.amplitude_ua, abs=1)
        assert seen.period_us == (pytest.approx(train.period_us, rel=0.05) if train.pulses > 1 else None)
        assert seen.balanced
        for signal in {doublet_signals(study.doublets).get(name, name) for name in study.signals}:
            assert firing.readings[signal] == pytest.approx(
                truth[signal][firing.permit.trial.index], abs=0.03 * truth[signal].max()
            )
    assert all(b.start_s - a.end_s >= study.limits.rest_s for a, b in itertools.pairwise(bench.trains))
    assert not bench.output_on


@pytest.mark.parametrize("name", safeopt_configs.names())
def test_every_shipped_study_passes_its_checks_at_rest_and_in_its_first_trials(name, out):
    bench = bench_for(load_study(safeopt_configs.path(name)))
    host = bench.host()
    outcome = run_study(bench.study, host=host, sensors=bench.sensors(host), trials=4, out=out, report=False)
    assert (outcome.summary["ended"], outcome.summary["invalid"], len(bench.trains)) == ("budget", 0, 4)


@pytest.mark.parametrize(
    "sensor",
    [{"driver": "line"}, EMG, EMG | {"metric": "area"}, EMG | {"delay": "48 ms"}],
    ids=["line", "lsl", "area", "delayed"],
)
def test_every_sensor_scatters_at_rest_as_the_study_declares(sensor):
    bench = bench_for(make_study(sensor=sensor))
    with driving(bench) as interlock:
        rest = [interlock.read_at_rest()["trunk"] for _ in range(100)]
    assert math.sqrt(statistics.fmean(each**2 for each in rest)) == pytest.approx(0.01, rel=0.25)
    assert (statistics.stdev(rest) > 0.004, bench.trains) == (True, [])


@pytest.mark.parametrize("served", [False, True])
def test_raw_emg_and_ratings_carry_the_same_response(served):
    emg = EMG | {"signals": {"tibialis": EMG["signals"]["tibialis"]}}
    study = make_study(
        trunk={"at_most": 3, "noise": {"floor": 0.5, "relative": 0.2}, "slopes": {"amplitude": "3 per 10%"}},
        stimulator={"driver": "stimjim", "channel": 0},
        sensor=[emg, {"driver": "prompt", "signals": ["trunk"]}],
        router={"driver": "manual"},
    )
    bench = bench_for(study)
    with bench.serve() if served else contextlib.nullcontext(), driving(bench) as interlock:
        readings = [interlock.deliver(index, trial).readings for trial, index in enumerate((80, 180, 280), 1)]
    assert [train.electrode for train in bench.trains] == ["A", "B", "C"]
    assert all(each.pop("tibialis_artifact") > 0 for each in readings)
    assert all(max(each.pop("tibialis_first"), each.pop("tibialis_second")) == each["tibialis"] for each in readings)
    assert readings == [pytest.approx(train.readings, abs=0.01) for train in bench.trains]


def test_the_current_goes_where_the_relay_really_is():
    bench = bench_for(make_study())
    with driving(bench) as interlock:
        interlock._rig.router.select(1, "C")
        interlock._rig.router.select = lambda trial, electrode: None
        interlock.deliver({"electrode": "A", "amplitude": 100}, 1)
    assert bench.trains[0].electrode == "C"


def test_several_boards_each_get_a_port_and_their_own_signals():
    study = make_study(
        stimulator={"driver": "stimjim", "channel": 1},
        router={"driver": "line", "port": "COM9"},
        sensor=[{"driver": "line"}, {"driver": "line", "signals": ["trunk"]}],
    )
    bench = bench_for(study)
    assert list(bench.ports) == ["stimulator", "sensor", "sensor2", "router"]
    with driving(bench) as interlock:
        assert interlock.deliver(160, 1).readings == bench.trains[0].readings


@pytest.mark.parametrize(
    ("phases", "balanced"),
    [
        (((-100, 200), (0, 50), (100, 200)), True),
        (((-100, 200), (100, 150)), False),
        (((-100, 200), (90, 200)), False),
        (((-100, 200),), False),
    ],
)
def test_balance_is_judged_pulse_by_pulse(phases, balanced):
    mirrored = tuple((-current, length) for current, length in phases)
    assert SeenTrain("A", [Pulse(0, 0, phases, 1), Pulse(0, 1000, mirrored, 1)]).balanced == balanced


@pytest.mark.parametrize("sockets", [False, True])
def test_successive_runs_reach_one_served_bench(sockets):
    bench = bench_for(make_study())
    with bench.serve(sockets=sockets):
        assert bench.ports["stimulator"].startswith("socket://127.0.0.1:") == (sockets or sys.platform == "win32")
        for index in (60, 160):
            with driving(bench) as interlock:
                assert interlock.deliver(index, 1).readings == bench.trains[-1].readings
            assert interlock.output_off
    assert [train.electrode for train in bench.trains] == ["A", "B"]


@pytest.mark.parametrize("sockets", [False, True])
def test_a_served_port_can_be_unplugged(sockets):
    with bench_for(make_study(), faults=["unplug@2"]).serve(sockets=sockets) as bench, driving(bench) as interlock:
        interlock.deliver(0, 1)
        with pytest.raises(DeviceError):
            interlock.deliver(0, 2)
    assert len(bench.trains) == 1
    assert not interlock.output_off


def test_a_second_host_on_a_socket_is_hung_up_on():
    with bench_for(make_study()).serve(sockets=True) as bench, driving(bench) as interlock:
        interlock.deliver(0, 1)
        with socket.create_connection(("127.0.0.1", urlsplit(bench.ports["sensor"]).port), timeout=5) as second:
            assert second.recv(1) == b""
        interlock.deliver(0, 2)
    assert len(bench.trains) == 2


def test_the_operator_answers_only_what_it_knows():
    with pytest.raises(DeviceError, match="cannot answer"):
        bench_for(make_study()).host().operator.ask("Type yes to begin:", lambda: None)
