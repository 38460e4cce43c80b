"""The check of each signal, and the consent to a certificate with no stated risk."""

import math
import random
import re

import pytest

from safeopt_devices import DeviceError
from safeopt_devices.clock import SystemClock
from safeopt_devices.prompt import PromptConfig
from safeopt_hil import InputError, run_study
from safeopt_hil.runs.signal_check import check_signals
from tests.operator.people import Scripted
from tests.runs.rigs import Lab, records, small_study, study_dict

pytestmark = pytest.mark.usefixtures("no_report")
TRUNK = study_dict()["constraints"]["trunk"]
TWO = {"trunk": TRUNK, "arm": TRUNK}


class Rigged(Lab):
    """It is also the operator, who provokes the muscle that is asked for. `leads` gives the muscle of each signal."""

    def __init__(self, size=0.3, **leads):
        super().__init__()
        self.leads, self.size = {"leg": "leg", "trunk": "trunk", "arm": "arm"} | leads, size
        self.provoked, self.asked, self.random = "", [], random.Random(0)
        self.host.operator = self
        self.sensor.read = self.read

    def ask(self, question, idle):
        self.asked.append((question, len(self.amplitudes)))
        self.provoked = match[1] if (match := re.match(r"Provoke (\w+)", question)) else ""
        return "0" if "rate" in question else ""

    def read(self, trial=0):
        return {
            signal: self.random.gauss(0, 0.01) + self.size * (muscle == self.provoked)
            for signal, muscle in self.leads.items()
        }


def test_b4_each_constrained_signal_is_provoked_before_any_pulse_also_on_a_resume(out):
    lab = Rigged()
    lab.run(small_study(constraints=TWO), out=out, trials=2, attended=True)
    lab.run(resume=out, trials=3, attended=True)
    lab.run(resume=out, trials=4)
    provoked = [(question.split()[1], fired) for question, fired in lab.asked if question.startswith("Provoke")]
    assert provoked == [("trunk", 0), ("arm", 0), ("trunk", 2), ("arm", 2)]
    openings = records(out, "header") + records(out, "resume")
    assert [each["signals_checked"] for each in openings] == [["trunk", "arm"], ["trunk", "arm"], []]


@pytest.mark.parametrize(
    ("wiring", "words"),
    [
        ({"trunk": "leg", "leg": "trunk"}, "trunk was provoked, but leg answered.*swapped"),
        ({"trunk": "arm", "arm": "trunk"}, "trunk was provoked, but arm answered.*swapped"),
        ({"arm": None}, "arm did not answer"),
        ({"size": -0.3}, "trunk did not answer"),
        ({"size": 0.02}, "trunk did not answer"),
    ],
)
def test_b4_a_swapped_or_dead_lead_is_named_and_no_pulse_is_sent(out, wiring, words):
    lab = Rigged(**wiring)
    with pytest.raises(DeviceError, match=f"{words}.*No pulse was sent"):
        lab.run(small_study(constraints=TWO), out=out, attended=True)
    assert (lab.amplitudes, out.exists(), "stimulator.stop" in lab.calls) == ([], False, True)


def checked(change, **study):
    """The check of a well-wired rig, whose readings pass through `change(readings, is_provoked)`."""
    lab = Rigged()
    return check_signals(
        small_study(**study), lambda: change(lab.read(), bool(lab.provoked)), lab.host, lambda text: lab.ask(text, None)
    )


def test_b4_a_signal_in_the_wrong_unit_does_not_pass():
    with pytest.raises(DeviceError, match="trunk did not answer"):
        checked(lambda readings, _: {name: value / 1000 for name, value in readings.items()})


def test_b4_a_signal_that_gives_no_reading_is_named():
    with pytest.raises(DeviceError, match="trunk gave few or no readings"):
        checked(lambda readings, _: readings | {"trunk": math.nan})


def test_b4_a_glitch_is_no_answer():
    glitches = iter([5.0, 5.0])
    with pytest.raises(DeviceError, match="trunk did not answer"):
        checked(lambda readings, provoked: readings | {"trunk": next(glitches, 0.0) if provoked else 0.0})


@pytest.mark.parametrize(
    "change",
    [
        lambda readings, provoked: readings | {"leg": readings["leg"] + 0.15 * provoked},
        lambda readings, provoked: readings | {"leg": 1000 * readings["leg"]},
        lambda readings, provoked: readings | {"trunk": math.nan, "trunk_clipped": 5.0} if provoked else readings,
        lambda readings, provoked: {"leg": 0.0, "trunk": 1.0 * provoked},
    ],
    ids=["crosstalk", "another unit", "clipped", "no noise"],
)
def test_b4_a_sound_rig_passes(change):
    assert checked(change) == ["trunk"]


def test_b4_a_signal_with_a_lower_limit_may_answer_by_falling():
    falls = {"trunk": {key: value for key, value in TRUNK.items() if key != "at_most"} | {"at_least": -0.5}}
    assert checked(lambda readings, _: readings | {"trunk": -readings["trunk"]}, constraints=falls) == ["trunk"]


def test_b4_signals_from_one_channel_may_answer_together():
    signals = {name: {"channel": "1", "divisor": 1} for name in ("leg", "trunk")}
    timing = {"marker": {"channel": "2", "jump": 1}, "window": {"from": "3 ms", "to": "10 ms"}}
    sensor = {"driver": "lsl", "stream": "EMG", "signals": signals, "clips_at": 100, **timing}
    assert checked(lambda readings, _: readings | {"leg": readings["trunk"]}, sensor=sensor) == ["trunk"]


def test_b4_ratings_are_left_out(out):
    lab = Rigged()
    sensors = [{"driver": "line"}, {"driver": "prompt", "signals": "pain"}]
    study = small_study(constraints={"trunk": TRUNK, "pain": TRUNK}, sensor=sensors)
    own = [lab.sensor, PromptConfig(driver="prompt", signals="pain").build(lab.host)]
    run_study(
        study, stimulator=lab.stimulator, sensors=own, host=lab.host, out=out, trials=1, attended=True, report=False
    )
    assert records(out)[0]["signals_checked"] == ["trunk"]
    assert {fired for question, fired in lab.asked if "pain" in question} == {1}


@pytest.mark.parametrize(("answers", "words"), [((), "add --yes"), (("no",), "not Enter")])
def test_b4_with_nobody_to_provoke_no_pulse_is_sent(lab, out, answers, words):
    with pytest.raises(InputError, match=words):
        lab.run(small_study(), out=out, attended=True, operator=Scripted(*answers))
    assert lab.amplitudes == []


@pytest.mark.parametrize("where", [{"device": "sim"}, {"port": "virtual"}])
def test_b4_u4_a_simulated_run_asks_for_nothing(out, where):
    study = small_study({"rest": "1 ms"}, certificate="lipschitz")
    assert run_study(study, **where, out=out, trials=1, attended=True, report=False).summary["trials"] == 1
    assert (records(out)[0]["signals_checked"], records(out)[0]["no_stated_risk_accepted"]) == ([], False)


def test_a_go_ahead_with_the_released_signature_is_called_before_the_check(out):
    lab, calls = Rigged(), []

    def go_ahead(plan, devices, host):
        calls.append((plan.trials_left, "stimulator" in devices, host is lab.host, len(lab.asked)))

    lab.run(small_study(), out=out, trials=1, attended=True, go_ahead=go_ahead)
    assert calls == [(1, True, True, 0)]


def test_u4_lipschitz_on_real_devices_needs_consent_at_every_start(out):
    lab, study = Lab(SystemClock()), small_study({"rest": "1 ms"}, certificate="lipschitz")
    with pytest.raises(InputError, match=r"no stated risk.*accept_no_stated_risk=True"):
        lab.run(study, out=out, trials=1)
    assert lab.calls == []
    lab.run(study, out=out, trials=1, accept_no_stated_risk=True)
    with pytest.raises(InputError, match="no stated risk"):
        lab.run(resume=out, trials=2)
    assert (len(lab.amplitudes), records(out)[0]["no_stated_risk_accepted"]) == (1, True)


def test_u4_the_operator_consents_by_typing_the_words(out):
    ratings = {"driver": "prompt", "signals": ["leg", "trunk"]}  # so that there is no signal to provoke
    lab, study = Lab(SystemClock()), small_study({"rest": "1 ms"}, certificate="lipschitz", sensor=ratings)
    lab.host.operator = Scripted("yes", "No stated risk")
    with pytest.raises(InputError, match="no pulse was sent"):
        lab.run(study, out=out, trials=1, attended=True)
    lab.run(study, out=out, trials=1, attended=True)
    assert (len(lab.amplitudes), records(out)[0]["no_stated_risk_accepted"]) == (1, True)
