"""The `nidaq` and `intan` sensors on the virtual bench, with their own stimulator and with another."""

import contextlib
import math

import pytest

from safeopt_devices import DeviceError
from safeopt_devices.host import Host
from safeopt_hil import InputError, StudyError
from safeopt_hil.domain.records import Ports
from safeopt_hil.runs.backends import OwnDevices, build_rig, build_sensors, with_ports
from safeopt_simulators.bench import Bench
from safeopt_simulators.spinal import SpinalCord
from tests.simulators.studies import driving, make_study

CHECK = {"reference": {"setting": {"electrode": "A", "amplitude": "100 uA"}, "signal": "tibialis", "at_least": 0.01}}
STIMULATORS = {
    "nidaq": {"driver": "nidaq", "isolator": {"gain": "100 uA/V", "maximum": "1 mA"}, "channel": "ao1"},
    "intan": {"driver": "intan", "sample_rate": "20 kHz", "current_step": "5 uA", "channel": "A-003"},
    "stimjim": {"driver": "stimjim", "channel": 0},
    "rehastim2": {"driver": "rehastim2", "channel": 1},
}
INPUTS = {"nidaq": ("ai0", "AI 5", "ai7"), "intan": ("B-000", "a20", "ANALOG-IN-2")}
AMPLIFIER = {"nidaq": {"gain": 500, "unit": "uV", "clips_at": 10000}, "intan": {}}


def sensor(driver, marked=False, **keys):
    first, second, marker = INPUTS[driver]
    signals = {"tibialis": {"channel": first, "divisor": 1000}, "trunk": {"channel": second, "divisor": 1000}}
    timing = {"marker": {"channel": marker, "jump": 1}} if marked else {}
    window = {"from": "2 ms", "to": "8 ms"}
    return {"driver": driver, "signals": signals, "window": window, **AMPLIFIER[driver], **timing, **keys}


def bench_for(stimulator, sensor, **changes):
    study = make_study({"electrode": ["A"]}, stimulator=STIMULATORS[stimulator], sensor=sensor, **CHECK, **changes)
    return Bench(study, SpinalCord(study, 1))


@pytest.mark.parametrize(
    ("stimulator", "section", "served"),
    [
        ("nidaq", sensor("nidaq"), False),
        ("nidaq", sensor("nidaq", metric="area", rate="20 kHz"), True),
        ("nidaq", sensor("nidaq", marked=True), False),
        ("stimjim", sensor("nidaq", marked=True, port="Dev7"), False),
        ("intan", sensor("intan"), False),
        ("stimjim", sensor("intan", marked=True), True),
        ("stimjim", sensor("intan", marker={"channel": "digital-in-3", "jump": 1}), False),
        ("nidaq", sensor("intan", artifact={"channel": "B-009", "jump": 100}), False),
    ],
)
def test_the_readings_are_the_subjects_and_the_sweeps_are_kept(stimulator, section, served):
    bench = bench_for(stimulator, section)
    indices = [int(share * bench.study.space.size) for share in (0.3, 0.9)]
    with bench.serve() if served else contextlib.nullcontext(), driving(bench) as interlock:
        at_rest = interlock.read_at_rest()
        readings = [interlock.deliver(index, trial).readings for trial, index in enumerate(indices, 1)]
        sweeps = interlock._rig.sensors[0].raw_sweeps(2)
    assert 0 < at_rest["trunk"] < 0.05
    assert readings[1]["tibialis"] > 0.2
    for found, train in zip(readings, bench.trains, strict=True):
        assert found["trunk_artifact"] > 0
        for name in ("tibialis", "trunk"):
            assert found[name] == pytest.approx(abs(train.readings[name]), abs=0.01, rel=0.02)
    assert sweeps["tibialis"].pulses_s == pytest.approx((0, 0.01), abs=2e-4)
    assert not bench.output_on


def test_a_coarse_converters_readings_repeat_only_when_its_samples_do():
    bench = bench_for("intan", sensor("intan"))
    with driving(bench) as interlock:
        live = [interlock.read_at_rest()["trunk"] for _ in range(40)]
        bench.inject("sensor-stuck@1")
        stuck = [interlock.deliver(0, trial).readings["trunk"] for trial in (1, 2)]
    assert len({round(each, 7) for each in live}) < len(set(live)) == 40
    assert stuck[0] == stuck[1]


def test_an_intan_that_only_records_feeds_another_stimulators_watchdog(monkeypatch):
    monkeypatch.setattr("safeopt_simulators.firmware.intan.UPLOAD_US", 100_000)  # opening then takes 5 s
    study = make_study(
        {"electrode": ["A"], "amplitude": "10 mA", "frequency": "50 Hz", "pulses": 1},
        seeds=[{"electrode": "A", "amplitude": "10 mA"}],
        limits={"amplitude": "10 mA", "charge_per_phase": "2 uC", "rest": "20 ms"},
        stimulator=STIMULATORS["rehastim2"],
        sensor=sensor("intan", marked=True),
        reference=CHECK["reference"] | {"setting": {"electrode": "A", "amplitude": "10 mA"}},
    )
    with driving(Bench(study, SpinalCord(study, 1))) as interlock:
        assert interlock.deliver(0, 1).readings["trunk_artifact"] > 0


def test_a_nidaq_recording_that_a_long_pause_has_overwritten_gives_no_reading():
    bench = bench_for("stimjim", sensor("nidaq", marked=True))
    with driving(bench) as interlock:
        interlock.paused = lambda: bench.clock.sleep(130)
        assert math.isnan(interlock.deliver(0, 1).readings["trunk"])
        interlock.paused = lambda: False
        assert interlock.deliver(0, 2).readings["trunk"] < 0.1


def test_an_intan_is_stopped_on_time_while_another_sensor_is_being_read():
    bench = bench_for("intan", sensor("intan"))
    with driving(bench) as interlock:
        rig, host = interlock._rig, interlock._host
        train = interlock.deliver(0, 1).permit.trial.train
        rig.stimulator.program(train)
        rig.sensors[0].arm(2, train)
        rig.stimulator.fire(host.abort)
        host.wait(0.25)
        assert not bench.output_on
        assert rig.sensors[0].read(2)["trunk_artifact"] > 0


@pytest.mark.parametrize("driver", INPUTS)
def test_a_sensor_on_the_stimulators_device_follows_its_port(driver):
    bench = bench_for(driver, [sensor(driver), {"driver": "line", "signals": ["other"]}])
    ports = Ports(stimulator=bench.ports["stimulator"], sensors=[bench.ports["sensor"]])
    host = bench.host()
    rig = build_rig(with_ports(bench.layout.study, ports), host, OwnDevices())
    for device in (rig.stimulator, *rig.sensors):
        device.open()
    assert len(host.shared[driver]) == 1
    rig.sensors[0].arm(0, None)
    assert rig.sensors[0].read(0)["trunk"] > 0


@pytest.mark.parametrize("driver", INPUTS)
def test_a_sensor_reads_at_rest_though_its_stimulator_is_never_opened(driver):
    bench = bench_for(driver, sensor(driver))
    host = bench.host()
    bench.study.stimulator.build(host)
    [own] = build_sensors(with_ports(bench.layout.study, Ports(sensors=[bench.ports["stimulator"]])), host)
    own.open()
    own.arm(0, None)
    assert own.read(0)["trunk"] > 0
    own.close()
    assert not bench.trains


@pytest.mark.parametrize("driver", INPUTS)
def test_a_train_from_another_stimulator_is_not_read_at_a_guessed_time(driver):
    bench = bench_for(driver, sensor(driver))
    with driving(bench) as interlock:
        [own], train = interlock._rig.sensors, interlock.deliver(0, 1).permit.trial.train
        with pytest.raises(DeviceError, match="Give the sensor a `marker`"):  # noqa: PT012
            own.arm(2, train)
            own.read(2)


@pytest.mark.parametrize(
    ("stimulator", "section", "remedy"),
    [
        ("stimjim", sensor("nidaq"), "give either `marker` or `artifact`"),
        ("intan", sensor("intan", port="127.0.0.1:1"), "leave out `port`"),
        ("intan", sensor("intan", marked=True), "Leave out `marker`"),
        ("intan", sensor("intan", signals={"trunk": {"channel": "E-000", "divisor": 1}}), "A-000 to D-031"),
        ("intan", sensor("intan", clips_at=10000), "6389"),
        ("nidaq", sensor("nidaq", gain=2000), "20 V at an input that ends at 10 V. Make it 5000"),
        ("nidaq", sensor("nidaq", signals={"trunk": {"channel": "Dev1/ai0", "divisor": 1}}), "such as ai0"),
        ("nidaq", sensor("nidaq", unit=None), "give the `unit`"),
    ],
)
def test_a_section_that_cannot_work_is_refused_with_its_remedy(stimulator, section, remedy):
    with pytest.raises(StudyError, match=remedy):
        bench_for(stimulator, section)


def test_an_intans_amplitudes_are_those_that_divide_exactly_between_its_contacts():
    guarded = {"guarded": {"cathodes": "B", "anodes": {"A": "25%", "C": "75%"}}}
    electrode = {"contacts": {"A": [0], "B": [1], "C": [2]}, "configurations": guarded}
    stimulator = STIMULATORS["intan"] | {"channel": None, "channels": {"A": 0, "B": "a1", "C": "A-002"}}
    study = make_study({"electrode": electrode}, stimulator=stimulator, contact={"signal": "nerve", "at_least": 0.2})
    assert set(study.space.axis("amplitude").numbers % 20) == {0}


@pytest.mark.parametrize(("driver", "advice"), [("nidaq", "NI MAX"), ("intan", "RHX's command socket")])
def test_a_missing_port_is_not_sought_among_the_serial_ones(driver, advice):
    study = make_study({"electrode": ["A"]}, stimulator=STIMULATORS[driver], sensor=sensor(driver), **CHECK)
    with pytest.raises(InputError, match=advice):
        build_rig(study, Host(), OwnDevices())
    with pytest.raises(InputError, match=advice):
        build_sensors(study, Host())
