import math

import pytest

from safeopt_devices import Delivery, DeviceError, Identity, Interrupted, Train, TrainError
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.stimulus import Trial
from safeopt_hil.safety.interlock import OUTPUT_UNKNOWN, Firing, Interlock, Rig
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.supervisor import Permit, Supervisor
from tests.runs.rigs import Lab, Sensor, raising
from tests.safety.gate import Gate, at
from tests.safety.journal import study

TRAIN_S = 0.0204
TEARDOWN = ["stimulator.stop", "stimulator.close", "sensor.close", "router.close"]


def test_a_train_is_routed_programmed_armed_rested_journalled_fired_and_read_in_that_order():
    gate, heard = Gate(channels={"A": 0, "B": 1}), []
    for device, call in ((gate.router, "select"), (gate.sensor, "arm"), (gate.stimulator, "fire")):
        device.hooks[call] = lambda *arguments: heard.append(arguments)
    gate.sensor.hooks["read"] = lambda trial, _: {"leg": trial}
    firing = gate.lock.deliver(at(200), "search")
    train, index = Train(1, 200, 200, 0, 20_000, 2), gate.run.study.space.index(at(200))
    assert gate.calls == [
        *("router.select", "stimulator.program", "sensor.arm"),
        *("intent", "stimulator.fire", "sensor.read"),
    ]
    assert heard == [(1, "B"), (1, train), (gate.host.abort,)]
    start_s, end_s = pytest.approx(1.001, abs=1e-5), pytest.approx(1.001 + TRAIN_S, abs=1e-5)
    permit = Permit(Trial(1, index, "search", train, start_s), gate.supervisor.certificate.witnesses(index))
    assert firing == Firing(permit, True, Delivery(2, 200), end_s, {"leg": 1})
    assert gate.intents == [firing]
    assert gate.asides == 2


def test_a_router_that_can_is_asked_to_confirm_after_the_rest_and_before_the_readings():
    gate, times = Gate(), []
    gate.router.confirm = lambda: (gate.calls.append("confirm"), times.append(gate.now_s()))
    gate.lock.deliver(at(200), "search")
    assert gate.calls[3:] == ["confirm", "intent", "stimulator.fire", "confirm", "sensor.read"]
    assert times[0] == pytest.approx(1.001, abs=1e-5)


def test_a_route_that_changed_during_the_rest_fires_nothing():
    gate = Gate()
    gate.router.confirm = raising(DeviceError("Switched."))
    with pytest.raises(DeviceError, match="Switched"):
        gate.lock.deliver(at(200), "search")
    assert gate.calls[3:] == TEARDOWN


def test_at_rest_every_instrument_is_armed_then_read_once_and_no_person_is_asked():
    heard = []
    person, second = Sensor(heard, "person"), Sensor([], "second")
    person.rated = True
    gate = Gate(sensors=(person, second))
    heard.clear()
    for sensor, readings in ((gate.sensor, {"leg": 1.0}), (second, {"trunk": 2.0})):
        sensor.arm = lambda *arguments: heard.append(("arm", *arguments))
        sensor.read = lambda trial, readings=readings: heard.append(("read", trial)) or readings
    assert gate.lock.read_at_rest() == {"leg": 1.0, "trunk": 2.0}
    assert heard == [("arm", 0, None)] * 2 + [("read", 0)] * 2
    assert gate.calls == []


def test_a_stimulator_alone_is_a_rig():
    gate = Gate(opened=False)
    lock = Interlock(gate.supervisor, Rig(gate.stimulator), gate.host, gate)
    assert lock.open() == {"stimulator": Identity("stimulator")}
    assert lock.deliver(0, "search").readings == {}
    assert lock.output_off is False
    assert lock.close() == []


def test_the_stimulator_opens_first_and_is_kept_alive_until_it_is_stopped():
    gate = Gate(opened=False)
    gate.router.hooks["open"] = gate.sensor.hooks["close"] = gate.host.idle
    assert list(gate.lock.open()) == ["stimulator", "router", "sensor 1"]
    assert (gate.calls, gate.stimulator.fed) == (["stimulator.open", "router.open", "sensor.open"], 1)
    gate.fire(at(100))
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
    ],
)
def test_each_limit_lets_through_its_own_value_and_refuses_the_next(options, reason):
    for amplitude in (195, 200):
        assert Gate(**options).fire(at(amplitude)).permit.trial.train.amplitude_ua == amplitude
    assert Gate(**options).refusal(at(205)) == reason


def test_charge_adds_up_over_trains():
    gate = Gate(limits={"total_charge_pc": 120_000})
    for _ in range(3):
        gate.fire(at(100))
    assert gate.refusal(at(100)) == Reason.TOTAL_CHARGE


@pytest.mark.parametrize(("spare_s", "trains"), [(-1e-4, 1), (1e-4, 2)])
def test_duration_counts_the_rest_that_is_still_to_come(spare_s, trains):
    gate = Gate(limits={"duration_s": 2 * TRAIN_S + 1.001 + spare_s})
    for _ in range(trains):
        gate.fire(at(100))
    assert gate.refusal(at(100)) == Reason.DURATION


@pytest.mark.parametrize(("crashed_in_a_train", "start_s"), [(False, 51.001), (True, 51.001 + TRAIN_S)])
def test_a_resumed_run_keeps_its_clock_and_rests_first(crashed_in_a_train, start_s):
    gate = Gate()
    gate.host.clock.sleep(50)
    if crashed_in_a_train:
        gate.run.intend(0, after_s=50)
    gate.run.t = 50
    gate.run.resume()
    assert gate.fire(at(100)).permit.trial.start_s == pytest.approx(start_s, abs=1e-5)


def test_a_certificate_holds_until_the_moment_that_it_lapses():
    def gate_at(now_s, valid_for_s):
        gate = Gate(valid_for_s=valid_for_s)
        gate.run.trial(0)  # at 10 s
        gate.host.clock.sleep(now_s)
        return gate

    assert gate_at(12, 2.0).fire(at(100)).permit.trial.start_s == 12.0
    assert gate_at(12, 1.999999).refusal(at(100)) == Reason.LAPSED
    assert gate_at(12, math.nan).refusal(at(100)) == Reason.LAPSED
    assert gate_at(10, 1.0).refusal(at(100)) == Reason.LAPSED  # it would lapse during the rest


class Treacherous(dict):
    def __iter__(self):
        raise RuntimeError("no keys.")


@pytest.mark.parametrize(
    "junk", [None, -1, 12, True, 1.0, "A", at(95), at(102), at(405), at(math.nan), at(100, "C"), {}]
)
def test_what_is_not_in_d_is_refused(junk):
    assert Gate().refusal(junk) == Reason.NOT_A_SETTING


def test_a_proposal_that_raises_is_refused_in_its_own_words():
    with pytest.raises(Refused, match=r"^no keys\.$"):
        Gate().fire(Treacherous())


def test_what_the_device_cannot_do_is_refused():
    gate, checked = Gate(), []
    gate.stimulator.hooks["check"] = lambda train: checked.append(train) or raising(TrainError("Too wide."))()
    assert gate.refusal(at(100)) == Reason.DEVICE
    assert checked[0].amplitude_ua == 100


def test_a_halt_refuses_even_a_seed():
    gate = Gate()
    gate.run.tell(r.Halt, reason="Trunk read 7.")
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
        (lambda gate: gate.run.tell(r.Lapse), Reason.NOT_CERTIFIED),
        (lambda gate: gate.run.tell(r.Halt, reason="Stop."), Reason.HALTED),
        (lambda gate: gate.run.tell(r.Refusal, setting=at(195), reason="vetoed", detail=""), Reason.VETOED),
        (lambda gate: gate.host.clock.sleep(20), Reason.LAPSED),
        (lambda gate: gate.host.clock.sleep(9), Reason.DURATION),
    ],
)
def test_j3_the_check_that_counts_is_made_at_the_moment_of_firing(change, reason):
    gate = Gate(ceiling=195, limits={"duration_s": 8}, valid_for_s=10.0)
    gate.fire(at(195))
    gate.calls.clear()
    gate.sensor.hooks["arm"] = lambda *_: change(gate)
    with pytest.raises(Refused) as refusal:
        gate.fire(at(200))
    assert refusal.value.reason == reason
    assert gate.calls == ["router.select", "stimulator.program", "sensor.arm"]


def test_the_quick_answer_alone_fires_nothing_and_no_witness_is_needed_of_a_dummy_load():
    gate = Gate()
    gate.supervisor.certificate.witnesses = lambda index: None
    with pytest.raises(Refused):
        gate.fire(at(100))
    assert gate.stimulator.fired == []
    gate.supervisor.certificate.witnesses = lambda index: ()
    assert gate.fire(at(100)).permit.witnesses == ()


def test_a_train_whose_intent_did_not_reach_the_supervisor_is_not_fired():
    gate = Gate()
    gate.intend = lambda firing: None
    with pytest.raises(RuntimeError, match="intent was not recorded"):
        gate.fire(at(100))
    assert gate.calls[-5:] == ["sensor.arm", *TEARDOWN]


def test_no_train_follows_one_whose_result_is_not_recorded():
    gate = Gate()
    gate.lock.deliver(at(100), "search")
    assert gate.refusal(at(100)) == Reason.CLOSED


@pytest.mark.parametrize("returns_after_s", [0.0, TRAIN_S, 0.5])
def test_the_rest_starts_when_the_train_has_ended_by_the_plan_and_by_the_device(returns_after_s):
    gate = Gate()
    gate.stimulator.fire = lambda abort: gate.host.clock.sleep(returns_after_s) or Delivery()
    first, second = gate.fire(at(100)), gate.fire(at(100))
    assert second.permit.trial.start_s - first.permit.trial.start_s == pytest.approx(
        max(returns_after_s, TRAIN_S) + 1.001, abs=1e-5
    )


def test_the_planned_end_of_a_train_is_exact():
    gate = Gate()
    gate.stimulator.fire = lambda abort: Delivery()
    firing = gate.fire(at(100))
    assert firing.end_s - firing.permit.trial.start_s == pytest.approx(TRAIN_S, abs=1e-12)


def test_the_rig_cannot_be_called_simulated_afterwards():
    with pytest.raises(AttributeError):
        Rig(Lab().stimulator).simulated = True


def test_a_pause_holds_a_ready_train_back_and_can_be_stopped(monkeypatch):
    answers, slept = [True, True, False], []
    monkeypatch.setattr("time.sleep", slept.append)
    gate = Gate(paused=lambda: answers.pop(0))
    gate.fire(at(100))
    assert (answers, len(slept)) == ([], 2)
    gate = Gate(paused=lambda: gate.host.abort.set() or True)
    with pytest.raises(Interrupted):
        gate.fire(at(100))
    assert gate.intents == []


def test_a_stop_that_came_earlier_sends_nothing_but_the_stop():
    gate = Gate()
    gate.host.abort.set()
    with pytest.raises(Interrupted):
        gate.fire(at(100))
    assert gate.calls == TEARDOWN


def test_a_stop_while_the_intent_is_written_fires_nothing():
    gate = Gate()
    gate.on_intent = gate.host.abort.set
    with pytest.raises(Interrupted):
        gate.fire(at(100))
    (firing,) = gate.intents
    assert (firing.sent, firing.delivery, firing.end_s, gate.stimulator.fired) == (False, None, None, [])


def test_an_intent_that_cannot_be_written_fires_nothing():
    gate = Gate()
    gate.on_intent = raising(OSError("disk full"))
    with pytest.raises(OSError, match="disk full"):
        gate.fire(at(100))
    assert gate.calls[-5:] == ["intent", *TEARDOWN]


@pytest.mark.parametrize("error", [DeviceError("lost"), ZeroDivisionError(), KeyboardInterrupt()])
@pytest.mark.parametrize(
    "call", ["router.select", "stimulator.program", "sensor.arm", "stimulator.fire", "sensor.read"]
)
def test_any_failure_stops_the_output_for_good_and_nothing_is_retried(call, error):
    gate = Gate()
    getattr(gate, call.split(".")[0]).hooks[call.split(".")[1]] = raising(error)
    with pytest.raises(type(error)):
        gate.fire(at(100))
    assert gate.calls[gate.calls.index(call) + 1 :] == TEARDOWN
    assert all(firing.sent for firing in gate.intents)
    assert gate.lock.output_off
    assert gate.refusal(at(100)) == Reason.CLOSED


@pytest.mark.parametrize(("delivery", "words"), [(Delivery(1, 100), "1 pulses"), (Delivery(2, 3), "was 3 uA")])
def test_d7_a_wrong_delivery_stops_the_output_at_once(delivery, words):
    gate = Gate()
    gate.stimulator.hooks["fire"] = lambda abort: delivery
    with pytest.raises(DeviceError, match=words):
        gate.fire(at(100))
    assert gate.calls[-5:] == ["stimulator.fire", *TEARDOWN]
    assert gate.intents[0].delivery == delivery


def test_sensors_readings_are_merged_unless_two_give_one_signal():
    second = Sensor([])
    gate = Gate(sensors=[second])
    second.hooks["read"] = lambda *_: {"pain": 2}
    assert set(gate.fire(at(100)).readings) == {"leg", "trunk", "pain"}
    del second.hooks["read"]
    with pytest.raises(DeviceError, match="Two sensors gave leg, trunk"):
        gate.fire(at(100))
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
    lab, gp = Lab(), Supervisor(study(certificate="gp"))
    with pytest.raises(StudyError, match="never used on a real port"):
        Interlock(gp, Rig(lab.stimulator), lab.host, None)
    Interlock(gp, Rig(lab.stimulator, simulated=True), lab.host, None)
    with pytest.raises(StudyError, match="needs limits"):
        Interlock(Supervisor(study(limits=None)), Rig(lab.stimulator, simulated=True), lab.host, None)
    assert lab.calls == []


@pytest.mark.parametrize(("purpose", "signals"), [("search", {"leg", "trunk"}), ("confirm", {"leg", "trunk", "pain"})])
def test_a_person_is_asked_only_in_a_trial_that_is_to_be_rated(purpose, signals):
    rater, after = Sensor([], "person"), Sensor([], "after")
    rater.rated, rater.hooks["read"], after.hooks["read"] = True, lambda *_: {"pain": 2}, lambda *_: {"arm": 1}
    gate = Gate(sensors=[rater, after])
    gate.supervisor.certificate.needs_ratings = lambda index: False
    assert set(gate.lock.deliver(at(100), purpose).readings) == {*signals, "arm"}
