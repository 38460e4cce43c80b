"""Runs with other waveforms, and on arrays."""

from dataclasses import replace

import numpy as np
import pytest

import safeopt_configs
from safeopt_devices import Train
from safeopt_hil import InputError, Optimizer, load_study, run_study
from safeopt_hil.analysis.array_survey import survey_order
from safeopt_hil.cli.bringup import _on_a_scope
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.runs.dummy_load import choose_settings
from safeopt_hil.runs.verify import verify_run
from safeopt_hil.search.strategies.ramp_forecast import RampForecast
from safeopt_hil.study.trains import WHOLE_NUMBERS
from safeopt_simulators.fields import Fields
from safeopt_simulators.spinal import SpinalCord
from tests.audit.journals import Journal, steady_study
from tests.runs.rigs import Lab, records, study_dict
from tests.study.test_stimuli import CONTACTS, GUARDED, NET, WAVEFORMS, array_dict

PAIRS = load_study(safeopt_configs.path("rat-bipolar"))
SMALL_A = CONTACTS | {"A": {"place": [0, 0], "area": "0.000441 cm2"}}  # 21 nC, which is 105 uA
SHANNON = {"contact_area": "1 cm2", "shannon_k": 0}


def declaring():
    lab = Lab()
    lab.stimulator.capabilities = lambda: WHOLE_NUMBERS
    return lab


@pytest.mark.parametrize(
    "study",
    [*(study_dict(NET, waveform=each) for each in WAVEFORMS.values()), array_dict(["monopolar", GUARDED])],
    ids=[*WAVEFORMS, "contacts"],
)
def test_ones_own_stimulator_gets_only_what_it_declares(study, tmp_path):
    with pytest.raises(InputError, match=r"cannot make .* capabilities\(\)"):
        (lab := Lab()).run(study, out=tmp_path / "refused")
    assert lab.calls == []
    outcome = (lab := declaring()).run(study, out=tmp_path / "run", trials=4)
    assert len(lab.stimulator.fired) == verify_run(outcome.folder).passed == 4


def test_a_monophasic_run_ends_at_its_net_charge(tmp_path):
    study = study_dict({"net_charge": "130 nC"}, waveform="monophasic", strategy="ramp")
    summary = (lab := declaring()).run(study, out=tmp_path / "run").summary
    assert (summary["ended"], "net_charge" in summary["reason"]) == ("budget", True)
    assert 80_000 < sum(each * 200 * 2 for each in lab.amplitudes) <= 130_000


@pytest.mark.parametrize(
    ("limits", "waveform", "words"),
    [
        ({"net_charge": "83 nC"}, "monophasic", "net_charge"),
        ({"total_charge": "62 nC"}, {"ramp": "20 ms"}, "total_charge"),
        ({"total_charge": "165 nC"}, WAVEFORMS["bursts"], "total_charge"),
        ({"charge_per_phase": "41 nC"} | NET, WAVEFORMS["bursts"] | {"monophasic": True}, "charge_per_phase"),
    ],
)
def test_the_audit_has_each_waveforms_dose(limits, waveform, words):
    journal = Journal(steady_study(limits, waveform=waveform)).trial()
    assert (journal.refuses(100), f"the {words} limit" in journal.refuses(110)) == ("", True)


@pytest.mark.parametrize(("router", "allowed"), [(None, True), ({"driver": "line"}, False)])
def test_the_audit_has_each_contacts_area_and_share(router, allowed):
    study = array_dict({"A": GUARDED["guarded"]}, SMALL_A, SHANNON, drift=0, router=router)
    assert ("the shannon_k limit" in Journal(load_study(study)).trial().refuses(110)) != allowed


def test_a_small_contact_does_not_hold_back_the_configurations_without_it(tmp_path):
    study = array_dict({"far": {"cathodes": "B", "anodes": "C"}}, SMALL_A, SHANNON)
    outcome = (lab := declaring()).run(study, out=tmp_path / "run")
    assert (max(lab.amplitudes) > 150, outcome.summary["refused"]) == (True, 0)


@pytest.mark.parametrize(
    ("then", "now", "carried"),
    [
        (study_dict(), study_dict(waveform={"asymmetry": 4}), False),
        (study_dict(waveform={"ramp": "20 ms"}), study_dict(), False),
        (array_dict({"x": {"cathodes": "A"}}), array_dict({"x": {"cathodes": "B"}}), False),
        (array_dict(GUARDED), array_dict(GUARDED, router={"driver": "line"}), True),
        (study_dict(waveform={"asymmetry": 4}), study_dict(waveform={"asymmetry": 4}), True),
    ],
)
def test_a_ceiling_is_carried_over_only_to_the_same_stimulus(then, now, carried, tmp_path):
    earlier = declaring().run(then, out=tmp_path / "then").folder
    today = declaring().run(now | {"carry_over": "90%"}, after=earlier, out=tmp_path / "now", trials=1).folder
    assert bool(records(today)[0]["ceilings"]) == carried
    assert ("are not carried over" in records(today, "note")[0]["text"]) != carried


def test_bringup_reaches_every_contact_within_each_configurations_limit():
    study = load_study(array_dict({"x": {"cathodes": "B"}, "y": {"cathodes": "B", "anodes": "A"}}, SMALL_A, SHANNON))
    trains = [train_for(study, index) for index in choose_settings(study)]
    assert [(len(each.contacts), each.amplitude_ua) for each in trains] == [(0, 100), (0, 400), (2, 100), (2, 105)]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"asymmetry": 4}, "-2 V for 40 us, then +0.5 V for 160 us"),
        ({"monophasic": True}, "-2 V for 40 us, and no second phase"),
        ({"burst": 10, "carrier_us": 100}, "-2 V for 40 us, then +2 V for 40 us; 10 times in each burst, 100 us apart"),
        ({"ramp": 3}, "-2 V for 40 us, then +2 V for 40 us; rising evenly to that over the first 3"),
    ],
)
def test_bringup_says_what_a_scope_will_show(fields, words):
    assert _on_a_scope(Train(0, 2000, 40, 0, 20_000, 5, **fields), 1000) == words


def test_waveforms_that_undo_less_or_add_up_recruit_more():
    shapes = ["biphasic", {"asymmetry": 4}, "monophasic", WAVEFORMS["bursts"] | {"burst": 4}]
    studies = [load_study(study_dict(NET, waveform=each)) for each in shapes]
    assert (np.diff([SpinalCord(study, 1).truth()["leg"].sum() for study in studies]) > 0).all()


def test_fields_add_up_so_that_a_near_anode_raises_the_threshold():
    study = load_study(array_dict(["monopolar", "bipolar"], {"A": [0], "B": [1], "C": [2], "D": [9]}))
    fields = Fields(study.space.array, np.random.default_rng(0))
    under_a = np.array([0.0, 9.0, 9.0, 9.0])  # the pool's fibres lie under A alone
    mean = np.mean([fields.of_configurations(under_a, np.zeros(4))[0] for _ in range(400)], axis=0)
    thresholds = dict(zip(study.space.electrodes, mean, strict=True))
    assert thresholds["A"] == pytest.approx(0, abs=0.02)
    assert thresholds["A"] < thresholds["A:D"] < thresholds["A:C"] < thresholds["A:B"] < thresholds["B:A"]


def test_a_climb_foretells_the_pairs_that_share_its_contacts():
    at, forecast = PAIRS.space.axis("electrode").position, RampForecast(PAIRS, 1)
    assert forecast.ends()[0][at("A2:A3")] > forecast.ends()[0][at("A2:A7")] + 10
    forecast.add(at("A2:A7"), 0.0, 40)
    values = forecast.values(1.0)[0]
    assert values[at("A2:B6")] < values[at("B4:A7")] < values[at("B4:B1")]


def test_readings_certify_their_own_configuration_alone():
    optimizer, subject = Optimizer(replace(PAIRS, limits=None)), SpinalCord(PAIRS, 1)
    optimizer.rest([subject.at_rest() for _ in range(30)])
    for _ in range(12):
        optimizer.tell(setting := optimizer.ask(), subject.sample(setting))
    grown = optimizer.view.certified.reshape(240, -1).sum(axis=1) > 1
    assert np.array(PAIRS.space.electrodes)[grown].tolist() == [setting["electrode"]]


def test_a_survey_by_hand_uses_every_contact_once_before_any_twice():
    order = list(survey_order(PAIRS.space.array))
    assert sorted(order) == list(range(240))
    assert np.abs(PAIRS.space.array.shares[order[:8]]).sum(axis=0).tolist() == [1] * 16


def test_the_shipped_array_runs_and_verifies(tmp_path):
    outcome = run_study(PAIRS, device="sim", out=tmp_path / "run", trials=30, report=False)
    assert verify_run(outcome.folder).passed == 30
