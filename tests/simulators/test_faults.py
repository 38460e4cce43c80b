import math
import random

import pytest

from safeopt_devices import DeviceError
from safeopt_hil.domain.errors import InputError
from safeopt_simulators.bench import Bench
from safeopt_simulators.faults import KINDS, Fault, parse_fault, random_faults
from safeopt_simulators.firmware.line import LineEmulator
from safeopt_simulators.spinal import SpinalCord
from safeopt_simulators.wire import Wire
from tests.simulators.studies import EMG, driving, make_study

LOUD = {"electrode": "A", "amplitude": 700}
MESSAGE = b"0123456789"


@pytest.fixture(scope="module")
def study():
    return make_study({"amplitude": {"from": "100 uA", "to": "700 uA", "step": "10 uA"}})


def bench_with(study, *faults, seed=0):
    return Bench(study, SpinalCord(study, 1), faults=faults, seed=seed)


def deliver(bench, trials):
    with driving(bench) as interlock:
        return [interlock.deliver(LOUD, trial).readings for trial in range(1, trials + 1)]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("lost@5", Fault("lost", 5)),
        (" Sensor-Stuck@12", Fault("stuck", 12)),
        ("router-late-command@3.2", Fault("late", 3, "router", "command", 2)),
        ("silent", Fault("silent", 1)),
    ],
)
def test_spelling(text, fault):
    assert parse_fault(text) == fault


@pytest.mark.parametrize("text", ["", "lots@5", "lost@x", "lost@-1", "reboot-command@2", "router-stuck@2", "nan@2.1"])
def test_a_misspelt_fault_is_refused(text):
    with pytest.raises(InputError, match="fault"):
        parse_fault(text)


def test_a_fault_on_a_port_that_is_not_there_is_refused(study):
    with pytest.raises(InputError, match="has: stimulator, sensor"):
        bench_with(study, "sensor2-lost@1")


def test_random_faults_are_seeded_cover_every_kind_and_can_be_typed():
    drawn = [fault for seed in range(200) for fault in random_faults(seed, 9)]
    assert drawn == [fault for seed in range(200) for fault in random_faults(seed, 9)]
    assert {fault.kind for fault in drawn} == set(KINDS)
    assert len({(fault.link, fault.direction) for fault in drawn}) == 4
    assert [parse_fault(str(fault)) for fault in drawn] == drawn


class Echo(LineEmulator):
    def receive(self, data):
        self.outbox += data


def arrivals(kind, direction, seed):
    """(µs, bytes) that come back when the second of three messages is struck; the other two are b"<" and b">"."""
    wire = Wire(Echo(arm=None, measure=None), random.Random(seed), lambda fault, detail: None)
    wire.arm(Fault(kind, direction=direction, message=2))
    for message in (b"<", MESSAGE, b">"):
        wire.receive(message)
    pieces = [(0, wire.transmit())]
    while (due := wire.next_event_us()) is not None:
        wire.advance(due)
        pieces.append((due, wire.transmit()))
    return pieces


@pytest.mark.parametrize("direction", ["reply", "command"])
@pytest.mark.parametrize("kind", ["lost", "doubled", "corrupt", "late", "split"])
def test_byte_faults_spoil_one_message_and_keep_the_order(kind, direction):
    for seed in range(20):
        pieces = arrivals(kind, direction, seed)
        whole = b"".join(piece for _, piece in pieces)
        assert (whole[:1], whole[-1:]) == (b"<", b">")
        got = whole[1:-1]
        assert {
            "lost": len(got) < len(MESSAGE),
            "doubled": len(got) > len(MESSAGE) and set(got) == set(MESSAGE),
            "corrupt": len(got) == len(MESSAGE) and (int.from_bytes(got) ^ int.from_bytes(MESSAGE)).bit_count() == 1,
            "late": got == MESSAGE and pieces[-1][0] > 19_000,
            "split": got == MESSAGE and len(pieces) == 5,
        }[kind]


@pytest.mark.parametrize("link", ["stimulator", "sensor", "router"])
@pytest.mark.parametrize("kind", ["reboot", "silent", "deaf", "unplug"])
def test_a_failed_device_ends_the_trials_until_it_is_repaired(study, link, kind):
    bench = bench_with(study, f"{link}-{kind}@3")
    with pytest.raises(DeviceError):
        deliver(bench, 5)
    assert len(bench.trains) == 2
    assert [strike.fault.kind for strike in bench.struck] == [kind]
    bench.repair()
    assert len(deliver(bench, 1)) == 1


def test_a_stuck_sensor_repeats_its_last_reading(study):
    readings = deliver(bench_with(study, "sensor-stuck@3"), 4)
    assert readings[0] != readings[1] == readings[2] == readings[3]


def test_a_lagging_sensor_gives_the_response_before(study):
    bench = bench_with(study, "sensor-lag@3")
    assert deliver(bench, 4) == [bench.trains[k].readings for k in (0, 1, 1, 2)]


def test_a_stale_sensor_gives_the_number_before(study):
    with pytest.raises(DeviceError, match="trial 2 during trial 3"):
        deliver(bench_with(study, "sensor-stale@3"), 4)


def test_nan_spoils_one_reading(study):
    readings = deliver(bench_with(study, "sensor-nan@2"), 3)
    assert [sum(map(math.isnan, each.values())) for each in readings] == [0, 1, 0]


def watched(sensor):
    """A study whose trunk has an artifact, under one name for both kinds of sensor."""
    line = {"trunk": {"alive": {"signal": "trunk_artifact", "at_least": 0.2}}}
    return make_study(
        {"amplitude": {"values": ["100 uA", "700 uA"]}}, **(line if sensor == "line" else {"sensor": EMG})
    )


@pytest.mark.parametrize("sensor", ["line", "lsl"])
def test_a_gain_that_drops_shrinks_the_response_and_its_artifact_until_it_is_repaired(sensor):
    bench = bench_with(watched(sensor), "sensor-gain@2")
    readings = deliver(bench, 2)
    bench.repair()
    readings += deliver(bench, 1)
    gains = [each["trunk"] / train.readings["trunk"] for each, train in zip(readings, bench.trains, strict=True)]
    assert gains == pytest.approx([1, 0.1, 1], rel=0.01)
    assert readings[1]["trunk_artifact"] == pytest.approx(readings[0]["trunk_artifact"] / 10, rel=0.3)


@pytest.mark.parametrize("sensor", ["line", "lsl"])
def test_a_recording_lead_that_comes_off_shows_neither_response_nor_artifact(sensor):
    before, after = deliver(bench_with(watched(sensor), "sensor-off@2"), 2)
    assert min(before["trunk"], before["trunk_artifact"], after["tibialis"]) > 0.2
    assert max(after["trunk"], after["trunk_artifact"]) < 0.04


def test_a_wrong_unit_shows_at_rest_too():
    with driving(bench_with(watched("line"), "sensor-unit")) as interlock:
        rest = [interlock.read_at_rest() for _ in range(5)]
    assert 0 < max(abs(each["trunk"]) for each in rest) < 1e-4 < max(abs(each["tibialis"]) for each in rest)
    with pytest.raises(DeviceError, match="far too little"):
        deliver(bench_with(watched("lsl"), "sensor-unit"), 1)


def test_an_amplifier_that_starts_to_delay_its_samples_is_found_out():
    bench = bench_with(watched("lsl"), "sensor-delay@2")
    with pytest.raises(DeviceError, match="no stimulus artifact at the pulse") as error:
        deliver(bench, 3)
    assert (len(bench.trains), f"delay: {bench.delay_s * 1e3:.1f} ms" in str(error.value)) == (2, True)


def test_a_fault_that_this_studys_sensors_cannot_have_is_refused(study):
    with pytest.raises(InputError, match="needs an lsl sensor"):
        bench_with(study, "sensor-delay")
    with pytest.raises(InputError, match="not a rating"):
        bench_with(make_study(sensor=[{"driver": "line"}, {"driver": "prompt", "signals": "trunk"}]), "sensor-off")


def test_d7_a_detached_lead_leaves_no_artifact_in_the_raw_sweep():
    study = make_study(
        {"electrode": None, "amplitude": {"values": ["100 uA", "700 uA"]}},
        stimulator={"driver": "pulsepal", "channel": 1, "isolator": {"gain": "204.8 uA/V", "maximum": "2 mA"}},
        sensor=EMG,
        contact={"signal": "tibialis", "at_least": 0.1},
    )
    with driving(bench_with(study, "detach@2")) as interlock:
        artifacts = [interlock.deliver({"amplitude": 700}, trial).readings["trunk_artifact"] for trial in (1, 2)]
    assert artifacts[0] > artifacts[1] == 0


def test_the_wall_clock_jumps_and_the_steady_one_does_not(study):
    bench = bench_with(study, "clock@2")
    before = bench.clock.wall()
    deliver(bench, 2)
    assert abs(bench.clock.wall() - before) > 5 > bench.clock.now()


def test_d7_a_stimulator_that_measures_current_sees_a_detached_lead(study):
    bench = bench_with(study, "detach@2")
    with pytest.raises(DeviceError):
        deliver(bench, 3)
    assert [train.electrode for train in bench.trains] == ["A", None]


def test_d7_a_loose_lead_gives_silence_and_then_touches_again():
    study = make_study(
        {"electrode": None, "amplitude": {"from": "100 uA", "to": "700 uA", "step": "50 uA"}},
        {"slopes": {"amplitude": "0.1 per 10%"}},
        stimulator={"driver": "pulsepal", "channel": 1, "isolator": {"gain": "204.8 uA/V", "maximum": "2 mA"}},
        contact={"signal": "lead", "at_least": 1},
    )
    with driving(bench_with(study, "loose@2")) as interlock:
        readings = [interlock.deliver({"amplitude": 700}, trial).readings for trial in range(1, 12)]
    touching = [each["lead"] >= 1 for each in readings]
    assert (touching[0], touching[1], touching[-1]) == (True, False, True)
    assert [each["tibialis"] > 0.1 for each in readings] == touching
