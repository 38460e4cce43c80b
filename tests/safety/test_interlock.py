import math
from dataclasses import replace

import pytest

from safeopt_devices import Delivery, DeviceError, Identity, Interrupted, Train, TrainError
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.safety.interlock import OUTPUT_UNKNOWN, Firing, Interlock, Rig
from safeopt_hil.safety.limits import Usage
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.witness import Witness
from tests.runs.rigs import Lab, Sensor, raising, small_study

STUDY = small_study()
TRAIN_S = 0.0204
WITNESS = (Witness("trunk", "seed", "a seed"),)
TEARDOWN = ["stimulator.stop", "stimulator.close", "sensor.close", "router.close"]


def at(amplitude, electrode="B"):
    return {"electrode": electrode, "amplitude": amplitude}


class Ceiling:
    def __init__(self, amplitude):
        self.amplitude, self.halt, self.asked = amplitude, None, []

    def holds(self, index):
        return STUDY.space.setting(index)["amplitude"] <= self.amplitude

    def witnesses(self, index):
        self.asked.append(index)
        return WITNESS if self.holds(index) else None


class Gate(Lab):
    def __init__(self, ceiling=400, limits=None, opened=True, sensors=(), **options):
        super().__init__()
        self.host.clock.sleep(64)
        self.certifier, self.intents = Ceiling(ceiling), []
        self.on_intent = lambda: None
        study = replace(STUDY, limits=replace(STUDY.limits, **(limits or {})))
        rig = Rig(self.stimulator, (self.sensor, *sensors), self.router)
        self.lock = Interlock(study, self.certifier, rig, self.host, self.intend, **options)
        if opened:
            self.lock.open()
            self.calls.clear()

    def intend(self, firing):
        self.calls.append("intent")
        self.intents.append(firing)
        self.on_intent()

    def refusal(self, proposal, **options):
        """The reason, having checked that no device heard of the proposal."""
        before = list(self.calls)
        with pytest.raises(Refused) as refusal:
            self.lock.deliver(proposal, 1, **options)
        assert self.calls == before
        assert str(refusal.value).endswith(".")
        return refusal.value.reason


def test_a_train_is_routed_programmed_armed_rested_journalled_fired_and_read_in_that_order():
    gate, heard = Gate(), []
    for device, call in ((gate.router, "select"), (gate.sensor, "arm"), (gate.stimulator, "fire")):
        device.hooks[call] = lambda *arguments: heard.append(arguments)
    gate.sensor.hooks["read"] = lambda trial, _: {"leg": trial}
    firing = gate.lock.deliver(at(200), 7)
    train, index = Train(1, 200, 200, 0, 20_000, 2), STUDY.space.index(at(200))
    assert gate.calls == [
        *("router.select", "stimulator.program", "sensor.arm"),
        *("intent", "stimulator.fire", "sensor.read"),
    ]
    assert heard == [(7, "B"), (7, train), (gate.host.abort,)]
    start_s, end_s = pytest.approx(1.001, abs=1e-5), pytest.approx(1.001 + TRAIN_S, abs=1e-5)
    assert firing == Firing(7, index, train, WITNESS, start_s, True, Delivery(2, 200), end_s, {"leg": 7})
    assert gate.intents == [firing]
    assert gate.certifier.asked == [index]


def test_a_stimulator_alone_is_a_rig():
    lab = Lab()
    lock = Interlock(STUDY, Ceiling(400), Rig(lab.stimulator), lab.host, lambda firing: None)
    assert lock.open() == {"stimulator": Identity("stimulator")}
    assert lock.deliver(0, 1).readings == {}
    assert lock.output_off is False
    assert lock.close() == []


def test_the_stimulator_opens_first_and_is_kept_alive_until_it_is_stopped():
    gate = Gate(opened=False)
    gate.router.hooks["open"] = gate.sensor.hooks["close"] = gate.host.idle
    assert list(gate.lock.open()) == ["stimulator", "router", "sensor 1"]
    assert (gate.calls, gate.stimulator.fed) == (["stimulator.open", "router.open", "sensor.open"], 1)
    gate.lock.deliver(at(100), 1)
    assert (fed := gate.stimulator.fed) > 100
    assert gate.lock.close() == []
    assert gate.stimulator.fed == fed


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"ceiling": 200}, Reason.NOT_CERTIFIED),
        ({"limits": {"amplitude_ua": 200}}, Reason.AMPLITUDE),
        ({"limits": {"charge_per_phase_pc": 40_000}}, Reason.CHARGE_PER_PHASE),
        ({"limits": {"contact_area_cm2": 0.0016, "shannon_k": 0}}, Reason.SHANNON),
        ({"limits": {"total_charge_pc": 80_000}}, Reason.TOTAL_CHARGE),
        ({"limits": {"total_charge_pc": 90_000}, "usage": Usage(10_000)}, Reason.TOTAL_CHARGE),
    ],
)
def test_each_limit_lets_through_its_own_value_and_refuses_the_next(options, reason):
    for amplitude in (195, 200):
        assert Gate(**options).lock.deliver(at(amplitude), 1).train.amplitude_ua == amplitude
    assert Gate(**options).refusal(at(205)) == reason


def test_charge_adds_up_over_trains():
    gate = Gate(limits={"total_charge_pc": 120_000})
    for trial in (1, 2, 3):
        gate.lock.deliver(at(100), trial)
    assert gate.refusal(at(100)) == Reason.TOTAL_CHARGE


@pytest.mark.parametrize(("spare_s", "trains"), [(-1e-4, 1), (1e-4, 2)])
def test_duration_counts_the_rest_that_is_still_to_come(spare_s, trains):
    gate = Gate(limits={"duration_s": 2 * TRAIN_S + 1.001 + spare_s})
    for trial in range(trains):
        gate.lock.deliver(at(100), trial)
    assert gate.refusal(at(100)) == Reason.DURATION


def test_a_resumed_run_keeps_its_clock_and_rests_first():
    gate = Gate(elapsed_s=50.0)
    assert gate.lock.elapsed_s == 50.0
    assert gate.lock.deliver(at(100), 1).start_s == pytest.approx(51.001, abs=1e-5)
    unfinished = Gate(elapsed_s=50.0, usage=Usage(0, 0.0, ended_s=53.0))
    assert unfinished.lock.deliver(at(100), 1).start_s == pytest.approx(54.001, abs=1e-5)


def test_a_certificate_holds_until_the_moment_that_it_lapses():
    gate = Gate()
    gate.host.clock.sleep(2)
    assert gate.refusal(at(100), lapses_s=math.nextafter(2, 0)) == Reason.LAPSED
    assert gate.refusal(at(100), lapses_s=math.nan) == Reason.LAPSED
    assert gate.lock.deliver(at(100), 1, lapses_s=2.0).start_s == 2.0
    assert gate.refusal(at(100), lapses_s=3.0) == Reason.LAPSED  # it would lapse during the rest


class Treacherous(dict):
    def __iter__(self):
        raise RuntimeError("no keys.")


@pytest.mark.parametrize(
    "junk", [None, -1, STUDY.space.size, True, 1.0, "A", at(95), at(102), at(405), at(math.nan), at(100, "C"), {}]
)
def test_what_is_not_in_d_is_refused(junk):
    assert Gate().refusal(junk) == Reason.NOT_A_SETTING


def test_a_proposal_that_raises_is_refused_in_its_own_words():
    with pytest.raises(Refused, match=r"^no keys\.$"):
        Gate().lock.check(Treacherous())


def test_what_the_device_cannot_do_is_refused():
    gate, checked = Gate(), []
    gate.stimulator.hooks["check"] = lambda train: checked.append(train) or raising(TrainError("Too wide."))()
    assert gate.refusal(at(100)) == Reason.DEVICE
    assert checked[0].amplitude_ua == 100


def test_a_halt_refuses_even_a_seed():
    gate = Gate()
    gate.certifier.halt = "Trunk read 7."
    assert gate.refusal(at(100)) == Reason.HALTED


def test_nothing_is_sent_before_open_or_after_close():
    gate = Gate(opened=False)
    assert gate.refusal(at(100)) == Reason.CLOSED
    gate.lock.open()
    gate.lock.close()
    assert gate.refusal(at(100)) == Reason.CLOSED


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda gate: setattr(gate.certifier, "amplitude", 195), Reason.NOT_CERTIFIED),
        (lambda gate: setattr(gate.certifier, "halt", "Stop."), Reason.HALTED),
        (lambda gate: gate.host.clock.sleep(20), Reason.LAPSED),
        (lambda gate: gate.host.clock.sleep(9), Reason.DURATION),
    ],
)
def test_j3_the_check_that_counts_is_made_at_the_moment_of_firing(change, reason):
    gate = Gate(limits={"duration_s": 8}, usage=Usage(0, 0.0))
    gate.sensor.hooks["arm"] = lambda *_: change(gate)
    with pytest.raises(Refused) as refusal:
        gate.lock.deliver(at(200), 1, lapses_s=10.0)
    assert refusal.value.reason == reason
    assert gate.calls == ["router.select", "stimulator.program", "sensor.arm"]


def test_the_quick_answer_alone_fires_nothing_and_no_witness_is_needed_of_a_dummy_load():
    gate = Gate()
    gate.certifier.witnesses = lambda index: None
    with pytest.raises(Refused):
        gate.lock.deliver(at(100), 1)
    assert gate.stimulator.fired == []
    gate.certifier.witnesses = lambda index: ()
    assert gate.lock.deliver(at(100), 1).witnesses == ()


@pytest.mark.parametrize("returns_after_s", [0.0, TRAIN_S, 0.5])
def test_the_rest_starts_when_the_train_has_ended_by_the_plan_and_by_the_device(returns_after_s):
    gate = Gate()
    gate.stimulator.fire = lambda abort: gate.host.clock.sleep(returns_after_s) or Delivery()
    first, second = gate.lock.deliver(at(100), 1), gate.lock.deliver(at(100), 2)
    assert second.start_s - first.start_s == pytest.approx(max(returns_after_s, TRAIN_S) + 1.001, abs=1e-5)


def test_the_planned_end_of_a_train_is_exact():
    gate = Gate()
    gate.stimulator.fire = lambda abort: Delivery()
    firing = gate.lock.deliver(at(100), 1)
    assert firing.end_s - firing.start_s == pytest.approx(TRAIN_S, abs=1e-12)


def test_the_rig_cannot_be_called_simulated_afterwards():
    with pytest.raises(AttributeError):
        Rig(Lab().stimulator).simulated = True


def test_a_pause_holds_a_ready_train_back_and_can_be_stopped(monkeypatch):
    answers, slept = [True, True, False], []
    monkeypatch.setattr("time.sleep", slept.append)
    gate = Gate(paused=lambda: answers.pop(0))
    gate.lock.deliver(at(100), 1)
    assert (answers, len(slept)) == ([], 2)
    gate = Gate(paused=lambda: gate.host.abort.set() or True)
    with pytest.raises(Interrupted):
        gate.lock.deliver(at(100), 1)
    assert gate.intents == []


def test_a_stop_that_came_earlier_sends_nothing_but_the_stop():
    gate = Gate()
    gate.host.abort.set()
    with pytest.raises(Interrupted):
        gate.lock.deliver(at(100), 1)
    assert gate.calls == TEARDOWN


def test_a_stop_while_the_intent_is_written_fires_nothing():
    gate = Gate()
    gate.on_intent = gate.host.abort.set
    with pytest.raises(Interrupted):
        gate.lock.deliver(at(100), 1)
    (firing,) = gate.intents
    assert (firing.sent, firing.delivery, firing.end_s, gate.stimulator.fired) == (False, None, None, [])


def test_an_intent_that_cannot_be_written_fires_nothing():
    gate = Gate()
    gate.on_intent = raising(OSError("disk full"))
    with pytest.raises(OSError, match="disk full"):
        gate.lock.deliver(at(100), 1)
    assert gate.calls[-5:] == ["intent", *TEARDOWN]


@pytest.mark.parametrize("error", [DeviceError("lost"), ZeroDivisionError(), KeyboardInterrupt()])
@pytest.mark.parametrize(
    "call", ["router.select", "stimulator.program", "sensor.arm", "stimulator.fire", "sensor.read"]
)
def test_any_failure_stops_the_output_for_good_and_nothing_is_retried(call, error):
    gate = Gate()
    getattr(gate, call.split(".")[0]).hooks[call.split(".")[1]] = raising(error)
    with pytest.raises(type(error)):
        gate.lock.deliver(at(100), 1)
    assert gate.calls[gate.calls.index(call) + 1 :] == TEARDOWN
    assert all(firing.sent for firing in gate.intents)
    assert gate.lock.output_off
    assert gate.refusal(at(100)) == Reason.CLOSED


@pytest.mark.parametrize(("delivery", "words"), [(Delivery(1, 100), "1 pulses"), (Delivery(2, 3), "was 3 uA")])
def test_d7_a_wrong_delivery_stops_the_output_at_once(delivery, words):
    gate = Gate()
    gate.stimulator.hooks["fire"] = lambda abort: delivery
    with pytest.raises(DeviceError, match=words):
        gate.lock.deliver(at(100), 1)
    assert gate.calls[-5:] == ["stimulator.fire", *TEARDOWN]
    assert gate.intents[0].delivery == delivery


def test_sensors_readings_are_merged_unless_two_give_one_signal():
    second = Sensor([])
    gate = Gate(sensors=[second])
    second.hooks["read"] = lambda *_: {"pain": 2}
    assert set(gate.lock.deliver(at(100), 1).readings) == {"leg", "trunk", "pain"}
    del second.hooks["read"]
    with pytest.raises(DeviceError, match="Two sensors gave leg, trunk"):
        gate.lock.deliver(at(100), 2)
    assert gate.intents[1].readings == {}


@pytest.mark.parametrize("device", ["stimulator", "router", "sensor"])
def test_a_device_that_fails_to_open_leaves_all_stopped_and_closed(device):
    gate = Gate(opened=False)
    getattr(gate, device).hooks["open"] = raising(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        gate.lock.open()
    assert gate.calls[-5:] == [f"{device}.open", *TEARDOWN]


def test_j2_every_stop_and_close_is_attempted_and_every_failure_told():
    gate = Gate()
    gate.stimulator.hooks["stop"] = raising(KeyboardInterrupt())
    for device in (gate.stimulator, gate.sensor, gate.router):
        device.hooks["close"] = raising(OSError(device.name))
    problems = [
        "Stopping the stimulator failed: KeyboardInterrupt().",
        OUTPUT_UNKNOWN,
        "Closing the stimulator failed: OSError('stimulator').",
        "Closing the sensor 1 failed: OSError('sensor').",
        "Closing the router failed: OSError('router').",
    ]
    assert gate.lock.close() == problems
    assert gate.lock.close() == problems
    assert (gate.calls, gate.lock.output_off) == (TEARDOWN, False)


@pytest.mark.parametrize("answer", [False, None])
def test_a_stop_that_is_not_confirmed_is_said_plainly(answer):
    gate = Gate()
    gate.stimulator.stop = lambda: answer
    assert gate.lock.close() == [OUTPUT_UNKNOWN]
    assert gate.lock.output_off is False


def test_the_gp_certificate_is_for_simulators_alone_and_limits_are_needed_everywhere():
    lab, gp = Lab(), replace(STUDY, certificate="gp")
    with pytest.raises(StudyError, match="never used on a real port"):
        Interlock(gp, Ceiling(0), Rig(lab.stimulator), lab.host, print)
    Interlock(gp, Ceiling(0), Rig(lab.stimulator, simulated=True), lab.host, print)
    with pytest.raises(StudyError, match="needs limits"):
        Interlock(replace(STUDY, limits=None), Ceiling(0), Rig(lab.stimulator, simulated=True), lab.host, print)
    assert lab.calls == []
