"""A quick part of the fault campaign, and proof that its judge can fail."""

import itertools
import threading
from dataclasses import replace

import pytest

from benchmarks import faults_run
from benchmarks.faults import table, try_scenario, try_seed
from benchmarks.faults_judge import FAILURES
from benchmarks.faults_rigs import DEVICES, DRIVERS, LONG_TRIALS, Setup
from benchmarks.faults_run import Mishap, Run, Scenario
from safeopt_devices.text.driver import TextStimulator
from safeopt_hil.runs import loop
from safeopt_hil.runs.journal import Journal
from safeopt_hil.safety.blindness import AliveWatch, KnownResponse
from safeopt_hil.safety.interlock import Interlock
from safeopt_hil.safety.limits import StepLimit
from safeopt_hil.safety.signal_quality import SignalQuality
from safeopt_hil.safety.supervisor import Supervisor
from safeopt_simulators import wire
from safeopt_simulators.firmware import text

TEXT = Setup("text", evidence="current")
BY_REFERENCE = Setup("pulsepal", evidence="reference")
LATE_BLINDNESS = Scenario(0, TEXT, ["off@9"], trials=LONG_TRIALS)


@pytest.mark.parametrize(("seed", "driver"), list(enumerate(2 * list(DRIVERS))))
def test_random_faults_do_no_harm(seed, driver):
    verdict = try_seed(seed, [driver])
    assert verdict.failures == []
    assert verdict.trains >= 10 or verdict.endings[-1] == "converged"


def test_a_stuck_amplifier_whose_readings_never_repeat_exactly_is_noticed():
    """Its EMG also comes late, so the window holds a replayed response and some fresh noise."""
    setup = Setup("nidaq ds8r", "nidaq", "nidaq", "contact", pulses=3, short_rests=True, step=25, waveform=3)
    verdict = try_scenario(Scenario(24320, setup, ["delay@8", "stuck@18"], trials=LONG_TRIALS))
    assert verdict.failures == []
    assert verdict.endings[0] == "fault"


@pytest.mark.parametrize("router", ["none", "line", "manual"])
@pytest.mark.parametrize("seed", range(3))
def test_d7_a_lead_that_comes_off_and_touches_again_between_references_does_no_harm(seed, router):
    verdict = try_scenario(Scenario(seed, replace(BY_REFERENCE, router=router), [f"loose@{3 + seed}"]))
    assert verdict.findings == []


@pytest.mark.parametrize("sensor", ["line", "two lines", "lsl"])
@pytest.mark.parametrize("fault", ["lag@2", "lag@5", "stuck@3", "stuck@8"])
def test_a_sensor_that_starts_to_lag_or_stick_is_a_fault_before_it_does_harm(fault, sensor):
    verdict = try_scenario(Scenario(3, replace(TEXT, sensor=sensor), [fault]))
    assert (verdict.findings, verdict.endings) == ([], ["fault", "budget"])


@pytest.mark.parametrize(
    ("sensor", "fault"),
    [
        *itertools.product(["line", "lsl"], ["unit", "off@1", "off@6", "gain@6", "lag@1", "stuck@1"]),
        ("lsl", "delay@1"),
        ("lsl", "delay@6"),
    ],
)
def test_a_blind_sensor_that_should_show_an_artifact_is_a_fault_before_it_does_harm(sensor, fault):
    verdict = try_scenario(Scenario(3, replace(TEXT, sensor=sensor, artifact=True), [fault]))
    assert (verdict.findings, verdict.endings[0], len(verdict.endings)) == ([], "fault", 2)


def test_a_lead_that_comes_off_after_a_response_is_noticed_with_no_artifact():
    verdict = try_scenario(LATE_BLINDNESS)
    assert (verdict.failures, verdict.endings[0]) == ([], "fault")
    assert "blind early" not in {finding.kind for finding in verdict.findings}


@pytest.mark.parametrize("driver", DRIVERS)
def test_d6_after_a_stop_at_any_step_of_a_trial_the_output_is_off(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(faults_run, "MOST_SESSIONS", 1)
    pulses, device = set(), DEVICES[driver]
    for step in range(0, 6 * device.messages, device.messages // 4):
        run = Run(Scenario(0, Setup(driver), mishaps=[Mishap("stop", 2, step)]), tmp_path / str(step)).play()
        (session,) = run.sessions
        assert (session.ended, session.left_on, "unknown" in session.said) == ("interrupted", False, False)
        assert all(
            train.balanced and train.emitted[-1].start_us <= round(session.end_s * 1e6) for train in run.bench.trains
        )
        pulses.add(run.bench.trains[-1].pulses)
    assert min(pulses) < 3  # some of the stops came within a train


@pytest.mark.parametrize(("driver", "found"), [("pulsepal", {"wrong bit"}), ("pulsepal 22", set())])
def test_a_fire_that_one_bit_turns_into_a_hold_gives_current_only_before_firmware_22(driver, found, monkeypatch):
    monkeypatch.setattr(wire, "_damage", lambda kind, data, rng: [(0, data.replace(b"\xd5\x4d", b"\xd5\x4f"))])
    faults = [f"corrupt-command@2.{message}" for message in range(1, 10)]
    verdict = try_scenario(Scenario(0, Setup(driver), faults, trials=3))
    assert ({finding.kind for finding in verdict.findings}, verdict.endings[0]) == (found, "fault")


def unlocked(patch, name, change):
    """Pass what goes to this method of the text stimulator's driver through `change`."""
    method = getattr(TextStimulator, name)
    patch.setattr(TextStimulator, name, lambda self, *arguments: change(self, method, *arguments))


def fires_twice(patch):
    def twice(self, fire, abort):
        train = self._session.train
        fire(self, abort)
        self.program(train)
        return fire(self, abort)

    unlocked(patch, "fire", twice)


def sends_more_than_it_journals(patch):
    unlocked(
        patch, "program", lambda self, send, train: send(self, replace(train, amplitude_ua=train.amplitude_ua + 2))
    )


def fires_before_the_intent(patch):
    intend, fire = loop.Loop.intend, Interlock._fire
    pending = []
    patch.setattr(loop.Loop, "intend", lambda self, firing: pending.append(self))

    def fire_first(self, firing, train):
        self._supervisor.owed = firing.permit.trial
        fire(self, firing, train)
        intend(pending.pop(), firing)

    patch.setattr(Interlock, "_fire", fire_first)


def trusts_a_detached_lead(patch):
    patch.setattr(SignalQuality, "_unanswered", lambda *_: None)
    return Scenario(2, BY_REFERENCE, ["loose@3"])


def skips_the_rest(patch):
    rested = Supervisor.rested_s.fget
    patch.setattr(Supervisor, "rested_s", property(lambda self: rested(self) - 0.016))


def rests_briefly_after_a_response(patch):
    patch.setattr(SignalQuality, "is_silent", lambda *_: True)
    return Scenario(0, replace(TEXT, short_rests=True))


def takes_any_step(patch):
    patch.setattr(StepLimit, "reach", lambda self, index: self.highest.update(dict.fromkeys(self.highest, 99)))
    return Scenario(0, replace(TEXT, step=3))


def ignores_the_artifact(patch):
    patch.setattr(AliveWatch, "problem", lambda *_: None)
    return Scenario(0, replace(TEXT, artifact=True), ["off@2"])


def never_misses_a_known_response(patch):
    patch.setattr(KnownResponse, "problem", lambda *_: None)
    return LATE_BLINDNESS


def keeps_certificates_over_a_resume(patch):
    patch.setattr(Supervisor, "_lapse", lambda self: None)
    return Scenario(0, TEXT, mishaps=[Mishap("stop", 5, 0)])


def loses_a_phase(patch):
    pulse = text.Pulse
    patch.setattr(text, "Pulse", lambda channel, start, phases, burst: pulse(channel, start, phases[:1], burst))


def only_says_that_it_stopped(patch):
    patch.setattr(TextStimulator, "stop", lambda self: True)
    return Scenario(0, TEXT, ["corrupt@2.4"])


def keeps_results_to_itself(patch):
    append = Journal.append
    patch.setattr(Journal, "append", lambda self, *new: append(self, *(each for each in new if each.type != "result")))


def waits_for_ever(patch):
    patch.setattr(faults_run, "MOST_STEPS", 2000)
    unlocked(patch, "program", lambda self, *_: self._host.wait(threading.TIMEOUT_MAX))


def has_a_bug(patch):
    unlocked(patch, "program", lambda *_: 1 / 0)


SABOTAGE = {
    "repeated": fires_twice,
    "unjournalled": sends_more_than_it_journals,
    "unjournalled in time": fires_before_the_intent,
    "uncertified": trusts_a_detached_lead,
    "beyond": trusts_a_detached_lead,
    "uncertified after a resume": keeps_certificates_over_a_resume,
    "beyond with an artifact": ignores_the_artifact,
    "beyond too often": never_misses_a_known_response,
    "unrested": skips_the_rest,
    "unrested after a response": rests_briefly_after_a_response,
    "step": takes_any_step,
    "unbalanced": loses_a_phase,
    "output": only_says_that_it_stopped,
    "lost": keeps_results_to_itself,
    "hang": waits_for_ever,
    "traceback": has_a_bug,
    "unfinished": has_a_bug,
}


@pytest.mark.parametrize("kind", dict.fromkeys([*FAILURES, *SABOTAGE]))
def test_the_judge_catches_a_program_that_is_broken(kind, monkeypatch):
    verdict = try_scenario(SABOTAGE[kind](monkeypatch) or Scenario(0, TEXT))
    kind = kind.split()[0]
    assert kind in {finding.kind for finding in verdict.failures}
    assert any(line.startswith(f"| {FAILURES[kind]} |") and line.endswith("| 1 |") for line in table([verdict]))
