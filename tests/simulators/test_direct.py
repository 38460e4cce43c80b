from dataclasses import replace
from threading import Event

import pytest

from safeopt_devices import Delivery, DeviceError, TrainError
from safeopt_devices.clock import VirtualClock
from safeopt_devices.host import Host
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.safety.interlock import Rig
from safeopt_simulators.direct import DirectRig
from safeopt_simulators.spinal import SpinalCord
from tests.simulators.studies import AllSeeds, make_study


def test_the_subject_answers_each_train_behind_the_interlock():
    study, clock = make_study(), VirtualClock()
    subject = SpinalCord(study, noise=0)
    rig = DirectRig(study, subject, clock)
    interlock = AllSeeds(study, Rig(rig.stimulator, [rig.sensor], rig.router), Host(clock))
    interlock.open()
    for trial, index in enumerate((70, 170, 270), 1):
        firing = interlock.deliver(index, trial)
        assert firing.readings["trunk"] == pytest.approx(subject.truth()["trunk"][index], abs=1e-6)
        assert firing.delivery == Delivery(2, firing.permit.trial.train.amplitude_ua)
    assert [electrode for _, electrode, _ in rig.fired] == ["A", "B", "C"]
    assert rig.fired[1][0] - rig.fired[0][0] >= 0.0104 + 0.02
    rig.sensor.arm(4, None)
    assert rig.sensor.read(4)["trunk"] == pytest.approx(0, abs=1e-6)


def test_it_keeps_to_the_studys_stimulator_and_fires_once():
    study = make_study(stimulator={"driver": "stimjim", "channel": 0}, router={"driver": "line"})
    stimulator = DirectRig(study, SpinalCord(study), VirtualClock()).stimulator
    train = train_for(study, 0)
    with pytest.raises(TrainError, match="channel 5"):
        stimulator.program(replace(train, channel=5))
    stimulator.program(train)
    stimulator.fire(Event())
    with pytest.raises(DeviceError, match="holds no train"):
        stimulator.fire(Event())
