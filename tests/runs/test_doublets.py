"""Doublets, from the study to the result, on a lab's own sensor and on the simulator."""

import numpy as np
import pytest

from safeopt_hil import InputError, Optimizer, StudyError, load_study, run_study, verify_run
from safeopt_simulators.spinal import SpinalCord
from tests.runs.rigs import Lab, records, rewrite, study_dict

BASE = study_dict()
PAIRS = {"space": BASE["space"] | {"frequency": "20 Hz"}, "doublets": ["leg"], "trials": 120}
REFLEX = {"maximize": "leg", "provided": {"leg_ratio": {"at_most": 0.5}}}
LEG = BASE["constraints"]["trunk"] | {"at_most": 0.8, "slopes": {"amplitude": "0.04 per 5 uA"}}
RATIO = {
    "at_most": 0.5,
    "noise": {"floor": 0.05},
    "slopes": {"amplitude": "0.15 per 5 uA"},
    "worsens_with": "amplitude",
}


def study(**changes):
    return load_study(study_dict(**PAIRS | changes))


def lab_with(shares):
    """Its sensor sends the two pulses of leg and their mean. `shares` has the second's size for each electrode."""
    lab = Lab()

    def both(trial, readings):
        size = max(lab.sensor.train.amplitude_ua - 150, 0) / 250 * (1.2 - 0.2 * lab.sensor.train.channel)
        first, second = (
            each * size + lab.sensor.random.gauss(0, 0.01) for each in (1, shares[lab.sensor.train.channel])
        )
        return readings | {"leg_first": first, "leg_second": second, "leg": (first + second) / 2}

    lab.sensor.hooks["read"] = both
    return lab


def test_the_silent_climb_is_valid_and_the_result_is_the_reflex_not_the_larger_direct_response(tmp_path):
    outcome = lab_with([0.9, 0.2]).run(study(objective={"minimize": "leg_ratio"}), out=tmp_path / "run")
    rows = outcome.state.rows
    assert {row.status for row in rows} == {"valid"}
    assert all(row.readings["leg"] == max(row.readings["leg_first"], row.readings["leg_second"]) for row in rows)
    large = [row for row in rows if row.readings["leg"] > 0.3 and row.intent.setting["electrode"] == "B"]
    assert np.mean([row.readings["leg_ratio"] for row in large]) == pytest.approx(0.2, abs=0.03)
    assert outcome.summary["best"]["electrode"] == "B"
    assert outcome.summary["best"]["amplitude"] > 190
    assert verify_run(outcome.folder).ok


@pytest.mark.parametrize(
    "changed", [{"leg": -1.0}, {"leg_ratio": 0.77}, {"leg_suppression": 0.77}, {"leg_second": None}]
)
def test_verify_works_the_signals_out_again(tmp_path, changed):
    folder = lab_with([0.2, 0.2]).run(study(), trials=3, out=tmp_path / "run").folder
    edited = records(folder)
    next(each for each in edited if each["type"] == "result")["readings"] |= changed
    rewrite(folder, edited)
    assert "do not follow from its two pulses" in verify_run(folder).problem


def test_a_constraint_sees_the_larger_pulse_even_if_the_study_names_no_doublets(tmp_path):
    lab = Lab()
    lab.spoil({2}, trunk=0.29, trunk_first=0.01, trunk_second=0.57)
    summary = lab.run(study(doublets=[]), out=tmp_path / "run").summary
    assert (summary["ended"], summary["trials"]) == ("halted", 2)


def test_a_reflex_that_is_wholly_suppressed_is_no_blind_sensor_and_a_direct_response_stops_the_climb(tmp_path):
    constraints = {"leg": LEG, "leg_ratio": RATIO}
    outcome = lab_with([0.9, 0.0]).run(study(constraints=constraints), trials=200, out=tmp_path / "run")
    highest = dict.fromkeys("AB", 0)
    for row in outcome.state.rows:
        highest[row.intent.setting["electrode"]] = max(highest[row.intent.setting["electrode"]], row.train.amplitude_ua)
    assert (outcome.summary["invalid"], outcome.summary["verdict"]) == (0, "found")
    assert highest["A"] <= 175
    assert highest["B"] >= 260
    assert verify_run(outcome.folder).ok


def test_silence_never_meets_a_condition_on_the_ratio():
    assert [str(each) for each in study(objective=REFLEX).objective.provided] == ["leg_suppression at least 0.5"]


def test_an_optimizer_takes_both_pulses_once_it_knows_the_rest():
    optimizer = Optimizer(loaded := study(objective={"maximize": "leg_suppression"}))
    with pytest.raises(InputError, match=r"Call rest\(\)"):
        optimizer.ask()
    subject = SpinalCord(loaded, 1)
    optimizer.rest(subject.at_rest() for _ in range(30))
    optimizer.tell(optimizer.ask(), {"leg_first": 0.8, "leg_second": 0.2, "trunk": 0.0})
    assert optimizer.view.history[-1].readings["leg_suppression"] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"space": BASE["space"] | {"pulses": 3}}, "two equal pulses"),
        ({"doublets": ["legs"], "objective": REFLEX}, "Did you mean leg"),
        ({"objective": {"maximize": "Leg_Suppression"}, "constraints": {"leg": LEG}}, "signal is leg_suppression"),
        ({"constraints": BASE["constraints"] | {"leg_ratio": RATIO}}, "Add a constraint on leg too"),
        (
            {"doublets": [], "objective": REFLEX, "sensor": {"driver": "line", "signals": ["leg", "trunk"]}},
            "add doublets",
        ),
    ],
)
def test_a_study_that_cannot_have_a_ratio_is_refused(changes, words):
    with pytest.raises(StudyError, match=words):
        study(**changes)


def test_the_simulated_second_response_is_depressed_at_most_electrodes_as_its_truth_says():
    loaded = study(space=PAIRS["space"] | {"electrode": list("ABCDEF")}, doublets="LEG")
    subject = SpinalCord(loaded, 3)
    truth, shares = subject.truth(), []
    for index in np.abs(truth["leg"] - 0.3).reshape(6, -1).argmin(axis=1) + 61 * np.arange(6):
        pairs = [subject.sample(loaded.space.setting(index)) for _ in range(100)]
        shares.append(np.mean([each["leg_second"] / each["leg_first"] for each in pairs]))
        assert shares[-1] == pytest.approx(truth["leg_second"][index] / truth["leg"][index], abs=0.04)
    assert (sum(share < 0.5 for share in shares), sum(share > 0.65 for share in shares)) == (4, 2)


LSL = {
    "driver": "lsl",
    "signals": {"leg": {"divisor": 1000}, "trunk": {"divisor": 1000}},
    "window": {"from": "5 ms", "to": "30 ms"},
    "marker": {"channel": "sync", "jump": 1},
    "clips_at": 10_000,
}


@pytest.mark.parametrize("sensor", [LSL, {"driver": "line"}, {"driver": "line", "signals": ["leg", "trunk"]}])
def test_the_virtual_bench_carries_both_pulses(sensor, tmp_path):
    from safeopt_simulators.bench import Bench

    space = PAIRS["space"] | {"electrode": "A"}
    loaded = study(space=space, sensor=sensor, objective={"maximize": "leg_suppression"}, trials=30)
    bench = Bench(loaded, subject := SpinalCord(loaded, 4))
    host = bench.host()
    state = run_study(bench.study, host=host, sensors=bench.sensors(host), out=tmp_path / "run", report=False).state
    large = [row for row in state.rows if row.readings["leg"] > 0.3]
    assert {row.status for row in state.rows} == {"valid"}
    assert len(large) > 3
    measured, true = zip(
        *((row.readings["leg_ratio"], subject.truth()["leg_ratio"][row.index]) for row in large), strict=True
    )
    assert np.mean(measured) == pytest.approx(np.mean(true), abs=0.07)
