"""What leaves an emulator's output is put together again as the train that it was."""

import itertools
import random
from dataclasses import replace

import pytest

from safeopt_devices.protocols import ContactShare
from safeopt_hil.domain.stimulus import train_for
from safeopt_simulators.firmware.base import Pulse
from safeopt_simulators.firmware.stimjim import StimJimEmulator
from safeopt_simulators.preparation import Preparation
from safeopt_simulators.spinal import SpinalCord
from tests.simulators.studies import make_study

CONTACTS = {"A": [0, 0], "B": [1, 0], "C": [2, 0]}
GUARDED = {"guarded": {"cathodes": "B", "anodes": {"A": "25%", "C": "75%"}}}
LIMITS = {"amplitude": "700 uA", "charge_per_phase": "10 uC", "rest": "20 ms"}


def pulses_of(train):
    phases, found = list(train.phases()), []
    for lead, *second in zip(*[iter(phases)] * (1 if train.monophasic else 2), strict=True):
        shape = [(lead.current_ua, lead.length_us)]
        shape += [part for each in second for part in ((0, train.gap_us), (each.current_ua, each.length_us))]
        for channel, percent in sorted(train.contacts) or [ContactShare(train.channel, 100)]:
            found.append(Pulse(channel, lead.start_us, tuple((float(ua * percent / 100), us) for ua, us in shape), 1))
    return found


def seen_of(study, pulses):
    output = StimJimEmulator(None)
    preparation = Preparation(study, SpinalCord(study, 1), output, random.Random(0))
    output.pulses += pulses
    preparation.collect_pulses()
    [seen] = preparation.trains
    return seen


@pytest.mark.parametrize(
    "waveform",
    [
        {"asymmetry": 4},
        {"carrier": "2 kHz", "burst": 3},
        {"ramp": "30 ms"},
        {"monophasic": True, "carrier": "2 kHz", "burst": 3, "ramp": "20 ms"},
    ],
)
def test_each_waveform_is_seen_as_it_was_made(waveform):
    limits = LIMITS | {"net_charge": "1 mC"} if "monophasic" in waveform else LIMITS
    study = make_study({"pulses": 5}, waveform=waveform, limits=limits)
    train = train_for(study, study.space.size - 1)
    seen = seen_of(study, pulses_of(train))
    assert (seen.electrode, seen.as_train()) == ("C", train)
    assert seen.balanced != train.monophasic


@pytest.mark.parametrize(
    ("configurations", "polarity"), list(itertools.product([["monopolar", "bipolar"], GUARDED], ["cathodic", "anodic"]))
)
def test_each_configuration_is_told_from_its_currents(configurations, polarity):
    electrode = {"contacts": CONTACTS, "configurations": configurations}
    study = make_study({"electrode": electrode, "polarity": polarity, "amplitude": "100 uA"})
    for index, name in enumerate(study.space.electrodes):
        seen = seen_of(study, pulses_of(train := train_for(study, index)))
        assert (seen.electrode, seen.as_train()) == (name, train)


def test_currents_that_are_no_configuration_of_the_study_are_not_taken_for_one():
    study = make_study({"electrode": {"contacts": CONTACTS, "configurations": GUARDED}, "amplitude": "100 uA"})
    train = replace(train_for(study, 0), contacts=(ContactShare(1, 100), ContactShare(0, -50), ContactShare(2, -50)))
    assert seen_of(study, pulses_of(train)).electrode == (
        "+50 uA at channel 0 and -100 uA at channel 1 and +50 uA at channel 2"
    )
