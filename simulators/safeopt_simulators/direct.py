"""The simulated backend: a stimulator, a sensor and a router that lead straight to a subject, with no wire."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Event

from safeopt_devices.clock import Clock
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_hil.domain.study import Study
from safeopt_simulators.subject import Subject


@dataclass
class _Wiring:
    subject: Subject
    clock: Clock
    selected: str | None = None
    readings: dict[str, float] | None = None
    fired: list[tuple[float, str, Train]] = field(default_factory=list)


class _Device:
    def __init__(self, wiring: _Wiring) -> None:
        self._wiring = wiring

    def open(self) -> Identity:
        return Identity("simulator")

    def close(self) -> None:
        """There is nothing to release."""


class DirectStimulator(_Device):
    """Refuses what the study's own stimulator would, and measures its current only if that one does."""

    def __init__(self, wiring: _Wiring, study: Study) -> None:
        super().__init__(wiring)
        config = study.stimulator
        self._real = config.build(Host(wiring.clock)) if config else None
        self._measures = config is None or config.capabilities().measures_current
        self._electrodes = {channel: name for name, channel in study.channels.items()}
        self._train: Train | None = None

    def check(self, train: Train) -> None:
        if self._real:
            self._real.check(train)

    def program(self, train: Train) -> None:
        self._train = None
        self.check(train)
        self._train = train

    def fire(self, abort: Event) -> Delivery:
        wiring, train, self._train = self._wiring, self._train, None
        if train is None:
            raise DeviceError("The simulated stimulator holds no train. Program one before each fire.")
        if abort.is_set():
            raise Interrupted
        electrode = self._electrodes.get(train.channel, "") if wiring.selected is None else wiring.selected
        wiring.fired.append((wiring.clock.now(), electrode, train))
        wiring.readings = wiring.subject.respond(electrode, train, wiring.clock.now())
        wiring.clock.sleep(train.duration_us / 1e6)
        return Delivery(train.pulses, float(train.amplitude_ua) if self._measures else None)

    def keepalive(self) -> None:
        """There is no watchdog."""

    def stop(self) -> bool:
        self._train = None
        return True


class DirectSensor(_Device):
    def arm(self, trial: int, train: Train | None) -> None:
        self._wiring.readings = None

    def read(self, trial: int) -> Mapping[str, float]:
        return self._wiring.readings or self._wiring.subject.sample(None)


class DirectRouter(_Device):
    def select(self, trial: int, electrode: str) -> None:
        self._wiring.selected = electrode


class DirectRig:
    """Until the router has selected an electrode, a train's channel tells which one it is for.

    Attributes:
        fired: (seconds on the clock, electrode, train) for every train delivered.
    """

    def __init__(self, study: Study, subject: Subject, clock: Clock) -> None:
        wiring = _Wiring(subject, clock)
        self.stimulator = DirectStimulator(wiring, study)
        self.sensor = DirectSensor(wiring)
        self.router = DirectRouter(wiring)
        self.fired = wiring.fired
