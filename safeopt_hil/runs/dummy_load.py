"""Bring-up: a study's extreme trains, fired through the interlock into a resistor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host, Operator
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.records import Ports, Rest, Resume
from safeopt_hil.domain.stimulus import contacts_of, train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.engine import events
from safeopt_hil.runs.run_clock import RunClock
from safeopt_hil.safety.interlock import Firing, Interlock, Rig, Value
from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.study.problems import listed
from safeopt_hil.study.trains import corners_at

PHRASE = "no subject"
EARLY = 0.9
"""A stimulator that is done in less than this share of a train's length has not delivered that train."""


@dataclass(frozen=True)
class Shot:
    """`took_s` runs from the fire command to the driver's return, so it includes the link's delays."""

    electrode: str
    train: Train
    delivery: Delivery
    took_s: float


def choose_settings(study: Study, electrodes: Sequence[str] = ()) -> list[int]:
    """For each electrode and polarity: the weakest train, then those with the most charge and the most current.

    With no electrodes given, the first on each channel is taken.
    """
    names = list(study.channels)
    if unknown := [name for name in electrodes if name not in names]:
        remedy = f"It has {listed(names, 16)}." if any(names) else "Leave out --electrode."
        raise InputError(f"The study has no electrode {unknown[0]!r}. {remedy}")
    on_channel: dict[int, str] = {}
    for name, first in study.channels.items():
        for channel in [each.channel for each in contacts_of(study, name)] or [first]:
            on_channel.setdefault(channel, name)
    return [index for name in dict.fromkeys(electrodes or on_channel.values()) for index in _extremes(study, name)]


def _extremes(study: Study, electrode: str) -> list[int]:
    corners = {index: train_for(study, index) for index in corners_at(study, electrode)}
    chosen = {
        max((key(train), index) for index, train in corners.items() if train.polarity == polarity)[1]
        for polarity in {train.polarity for train in corners.values()}
        for key in (_weakest, _most_charge, _most_current)
    }
    return sorted(chosen, key=lambda index: (corners[index].amplitude_ua, index))


def _weakest(train: Train) -> tuple[int, ...]:
    return -train.amplitude_ua, -train.width_us, train.duration_us


def _most_charge(train: Train) -> tuple[int, ...]:
    return train.amplitude_ua * train.width_us, train.pulses, -train.period_us


def _most_current(train: Train) -> tuple[int, ...]:
    return train.amplitude_ua, train.width_us, train.pulses, -train.period_us


class DummyLoad:
    """The chosen settings are the seeds of a study of their own. No port opens until the operator has given the word.

    The sensors play no part, and nor does a router that is a person. It is the interlock's `Run`.
    """

    def __init__(self, study: Study, rig: Rig, host: Host, settings: Sequence[int]) -> None:
        self._space, self._host, self._settings = study.space, host, settings
        self.confirmed = False
        self._clock = RunClock(host.clock, None)
        self.now_s = self._clock.now_s
        self._supervisor = Supervisor(
            replace(study, seeds=np.unique(settings), constraints=(), drift=0.0, router=None, reference=None)
        )
        router = rig.router if study.block_trials is None else None
        self.interlock = Interlock(self._supervisor, Rig(rig.stimulator, (), router, rig.simulated), host, self)

    def open(self, operator: Operator) -> dict[str, Identity]:
        """Have the operator's word, and only then open a port."""
        typed = operator.ask(f'If no animal or person is connected, type "{PHRASE}":', self._host.idle)
        if typed.strip('"').casefold().split() != PHRASE.split():
            raise InputError(f'Nothing was sent. Disconnect the subject, start again, and type "{PHRASE}".')
        self.confirmed = True
        return self.interlock.open()

    def fire(self, report: Callable[[Shot], None]) -> None:
        """Each setting once. The first train that is refused or comes out wrong raises, and is the last."""
        for index in self._settings:
            # A resistor gives no readings, so no trial has a result, and each one starts as a resumed run would.
            self._supervisor.apply(Resume(**self._clock.stamp(), software="", trials=1, devices={}, ports=Ports()))
            self._supervisor.apply(Rest(**self._clock.stamp(), readings={}))
            firing = self.interlock.deliver(index, "search")
            took_s, train = self.now_s() - firing.permit.trial.start_s, firing.permit.trial.train
            assert train is not None
            if took_s < EARLY * train.duration_us / 1e6:
                raise DeviceError(
                    f"A train of {train.duration_us / 1e3:.4g} ms was over in {took_s * 1e3:.3g} ms. "
                    "Check the units in which the driver sends times to the stimulator."
                )
            report(Shot(self._space.electrode_of(index), train, firing.delivery or Delivery(), took_s))

    def aside(self, job: Callable[[], Value]) -> Value:
        return job()

    def paused(self) -> bool:
        return False

    def intend(self, firing: Firing) -> None:
        self._supervisor.apply(events.intent(self._space, *firing.permit, self._host.clock.wall()))
