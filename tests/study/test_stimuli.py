"""Waveforms and configurations, from the study file to the train."""

from dataclasses import replace

import numpy as np
import pytest

from safeopt_devices import Train
from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.config import StimulatorConfig
from safeopt_hil import StudyError, load_study
from safeopt_hil.domain.stimulus import dose, train_for
from safeopt_hil.study import rig
from tests.runs.rigs import study_dict

CONTACTS = {"A": [0, 0], "B": [1, 0], "C": [2, 0]}
GUARDED = {"guarded": {"cathodes": "B", "anodes": ["A", "C"]}}
NET = {"net_charge": "1 mC"}
WAVEFORMS = {
    "asymmetric": {"asymmetry": 4},
    "bursts": {"carrier": "2 kHz", "burst": "1 ms"},
    "ramps": {"ramp": "20 ms"},
    "monophasic": "monophasic",
}


def array_dict(configurations="bipolar", contacts=CONTACTS, limits=None, **changes):
    study = study_dict(limits, **changes)
    study["space"]["electrode"] = {"contacts": contacts, "configurations": configurations}
    return study


def train_at(study, electrode):
    return train_for(study, study.space.index({"electrode": electrode, "amplitude": 100}))


def highest(study):
    """By electrode, the highest amplitude within the hard limits."""
    amplitudes = study.space.allowed.reshape(len(study.space.electrodes), -1) * study.space.axis("amplitude").numbers
    return dict(zip(study.space.electrodes, amplitudes.max(axis=1), strict=True))


@pytest.mark.parametrize(
    ("waveform", "fields"),
    [
        ("Biphasic", {}),
        ({"Asymmetry": "4"}, {"asymmetry": 4}),
        ({"carrier": "2kHz", "burst": "1,5 ms"}, {"burst": 3, "carrier_us": 500}),
        ({"carrier": "2000 Hz", "burst": 3}, {"burst": 3, "carrier_us": 500}),
        ({"ramp": "0.02 s"}, {"ramp": 1}),
        ("Monophasic", {"monophasic": True}),
    ],
)
def test_a_waveform_reaches_the_train(waveform, fields):
    study = load_study(study_dict({"charge_per_phase": "1 uC"} | NET, waveform=waveform))
    assert train_at(study, "A") == Train(0, 100, 200, 0, 20_000, 2, **fields)


def test_a_ramp_takes_the_same_time_at_every_frequency():
    study = study_dict(waveform={"ramp": "1 s"}, seeds={"electrode": "A", "amplitude": "100 uA", "frequency": "all"})
    study["space"] |= {"frequency": ["20 Hz", "50 Hz"], "pulses": 100}
    assert [train_for(loaded := load_study(study), 0).ramp, train_for(loaded, 1).ramp] == [20, 50]


@pytest.mark.parametrize("monophasic", [False, True])
@pytest.mark.parametrize("fields", [{}, {"ramp": 3}, {"burst": 5, "carrier_us": 100}, {"polarity": "anodic"}])
def test_the_dose_is_what_the_phases_add_up_to(fields, monophasic):
    train = Train(0, 33, 7, 0, 10_000, 6, monophasic=monophasic, asymmetry=1 if monophasic else 4, **fields)
    charges = [each.current_ua * each.length_us * (1 if train.polarity == "anodic" else -1) for each in train.phases()]
    assert dose(train).total_pc == np.ceil(float(sum(each for each in charges if each > 0)))
    assert dose(train).net_pc == np.ceil(float(sum(charges)))
    assert dose(train).phase_pc == max(charges) * (train.burst if monophasic else 1)


@pytest.mark.parametrize(("monophasic", "top"), [(False, 400), (True, 200)])
def test_a_monophasic_burst_is_one_phase_to_the_hard_limits(monophasic, top):
    study = load_study(study_dict(NET, waveform={"monophasic": monophasic, "carrier": "2 kHz", "burst": 2}))
    assert highest(study) == {"A": top, "B": top}


@pytest.mark.parametrize(
    ("waveform", "limits", "words"),
    [
        ("monophasic", {}, "Add net_charge"),
        ("triphasic", {}, "biphasic or monophasic"),
        ({"monophasic": True, "asymmetry": 2}, NET, "no second phase"),
        ({"carrier": "2 kHz"}, {}, "go together"),
        ({"carrier": "2 kHz", "burst": "1.2 ms"}, {}, "Use 1000 us"),
        ({"carrier": "2 kHz", "burst": 1}, {}, "at least 2"),
        ({"carrier": "10 kHz", "burst": 5}, {}, "does not fit in a carrier"),
        ({"ramp": "1 s"}, {}, "never ends"),
        ({"ramp": 5}, {}, "with its unit"),
    ],
)
def test_a_waveform_that_makes_no_train_is_refused_with_the_cause(waveform, limits, words):
    with pytest.raises(StudyError, match=words):
        load_study(study_dict(limits, waveform=waveform))


class Released(StimulatorConfig):
    """A plug-in that knows nothing of waveforms, and whose `check` accepts anything."""

    def capabilities(self):
        return Capabilities(*[Steps(0, 10**6)] * 6, measures_current=True)

    def build(self, host):
        return self

    def check(self, train):
        pass


@pytest.fixture
def plug_in(monkeypatch):
    monkeypatch.setattr(rig.registry, "names", lambda kind: ["old"] if kind == "stimulator" else ["line"])
    find = rig.registry.find
    monkeypatch.setattr(rig.registry, "find", lambda kind, name: Released if name == "old" else find(kind, name))
    return {"driver": "old", "channels": {"A": 5, "B": 6, "C": 7}}


@pytest.mark.parametrize("name", WAVEFORMS)
def test_a_driver_gets_no_waveform_that_it_has_not_declared(plug_in, name):
    with pytest.raises(StudyError, match=f"the old cannot make {name}"):
        load_study(study_dict(NET, waveform=WAVEFORMS[name], stimulator=plug_in))


def test_a_declared_range_holds_even_if_the_drivers_check_ignores_it(plug_in, monkeypatch):
    can = replace(Released(driver="old").capabilities(), asymmetry=Steps(2, 3))
    monkeypatch.setattr(Released, "capabilities", lambda self: can)
    assert load_study(study_dict(waveform={"asymmetry": 3}, stimulator=plug_in)).waveform.asymmetry == 3
    with pytest.raises(StudyError, match="asymmetry 4"):
        load_study(study_dict(waveform={"asymmetry": 4}, stimulator=plug_in))


def test_a_driver_that_shares_no_current_serves_lone_cathodes_or_a_router(plug_in):
    assert train_at(load_study(array_dict("monopolar", stimulator=plug_in)), "C") == Train(7, 100, 200, 0, 20_000, 2)
    routed = load_study(array_dict(stimulator={"driver": "old", "channel": 3}, router={"driver": "line"}))
    assert train_at(routed, "C:A") == Train(3, 100, 200, 0, 20_000, 2)
    with pytest.raises(StudyError, match="cannot share its current between 2 contacts"):
        load_study(array_dict(stimulator=plug_in))


def test_shares_go_to_the_contacts_channels(plug_in, monkeypatch):
    can = replace(Released(driver="old").capabilities(), contacts=3)
    monkeypatch.setattr(Released, "capabilities", lambda self: can)
    study = load_study(array_dict(["Monopolar", "bipolar", GUARDED], stimulator=plug_in))
    assert study.space.electrodes == ("A", "B", "C", "A:B", "A:C", "B:A", "B:C", "C:A", "C:B", "guarded")
    assert train_at(study, "C:A").contacts == ((7, 100), (5, -100))
    assert train_at(study, "guarded").contacts == ((6, 100), (5, -50), (7, -50))
    assert study.space.array.describe("guarded") == "cathode B, anodes A (50%) and C (50%)"


@pytest.mark.parametrize("shares", [{"a": "70%", "B": "30 %"}, {"A": 70, "B": 30}, {"A": 0.7, "B": "0,3"}])
def test_shares_may_be_typed_in_any_usual_way(shares):
    study = load_study(array_dict({"steered": {"cathodes": shares, "anode": "C"}}))
    assert study.space.array.configurations["steered"] == (("A", 70), ("B", 30), ("C", -100))


@pytest.mark.parametrize(
    ("study", "words"),
    [
        (array_dict({"x": {"cathodes": {"A": "70%", "B": "40%"}}}), "add up to 100%"),
        (array_dict({"x": {"cathodes": {"A": "120%", "B": "-20%"}}}), "above zero"),
        (array_dict({"x": {"cathodes": ["A", "B", "C"]}}), "whole percentages"),
        (array_dict({"x": {"cathodes": []}}), "add up to 100%"),
        (array_dict({"x": {"cathodes": "A", "anodes": "A"}}), "a cathode, an anode or off"),
        (array_dict({"x": {"cathodes": "D"}}), "no contact 'D'"),
        (array_dict({"x": {"anodes": "A"}}), "cathodes: this key is required"),
        (array_dict(["monopolar", {"x": {"cathodes": "A"}}]), "same configuration as A"),
        (array_dict("tripolar"), "no kind of configuration"),
        (array_dict(None), "go together"),
        (array_dict(contacts={"A": [0]}), "there are none"),
        (array_dict(contacts={"A": [0], "B": [0]}), "a place of its own"),
        (array_dict(contacts={f"c{k}": [k] for k in range(65)}), "limit of 64"),
        (array_dict(contacts=CONTACTS | {"A": {"place": [0, 0], "area": "1 mm2"}}), "every contact's area"),
        (array_dict(certificate="lipschitz"), "one configuration from another"),
        (
            array_dict(constraints={"trunk": {"at_most": 1, "noise": 0.01, "slopes": {"electrode": 1}}}),
            "its own readings alone",
        ),
    ],
)
def test_a_faulty_array_is_refused_with_the_cause(study, words):
    with pytest.raises(StudyError, match=words):
        load_study(study)


@pytest.mark.parametrize(("router", "guarded"), [(None, 300), ({"driver": "line"}, 150)])
def test_shannons_limit_holds_for_each_contact_at_its_share_unless_a_router_ties_them(router, guarded):
    contacts = CONTACTS | {"A": {"place": [0, 0], "area": "0.00090001 cm2"}}  # 30 nC, which is 150 uA
    limits = {"contact_area": "1 cm2", "shannon_k": 0}
    tops = highest(load_study(array_dict(["bipolar", GUARDED], contacts, limits, router=router)))
    assert (tops["A:B"], tops["B:A"], tops["B:C"], tops["guarded"]) == (150, 150, 400, guarded)
