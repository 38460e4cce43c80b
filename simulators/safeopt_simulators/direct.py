"""The simulated backend: a stimulator, a sensor and a router that lead straight to a subject, with no wire."""

from collections.abc import Collection, Mapping
from threading import Event

from safeopt_devices.clock import Clock
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Delivery, Identity, Sensor, Train
from safeopt_devices.session import heed
from safeopt_hil.domain.stimulus import contacts_of
from safeopt_hil.domain.study import Study
from safeopt_simulators.subject import Subject


class _Reader:
    """A sensor's ratings alone, or all its other readings."""

    def __init__(self, sensor: Sensor, ratings: Collection[str], rated: bool) -> None:
        self.open, self.arm, self.close, self.rated = sensor.open, sensor.arm, sensor.close, rated
        self._sensor, self._ratings = sensor, ratings

    def read(self, trial: int) -> Mapping[str, float]:
        return {
            name: value for name, value in self._sensor.read(trial).items() if (name in self._ratings) == self.rated
        }


class DirectRig:
    """One object that is all three devices.

    It refuses the trains that the study's own stimulator would, and measures its current only if that one does.
    Until `select` has been called, a train's channels tell which electrode it is for.

    Attributes:
        sensors: The instruments and, apart from them, the person, who gives a rating only when asked.
        fired: (seconds on the clock, electrode, train) for every train delivered.
    """

    def __init__(self, study: Study, subject: Subject, clock: Clock) -> None:
        self.stimulator = self.sensor = self.router = self
        self.sensors = (_Reader(self, study.rated, False), _Reader(self, study.rated, True))[: 1 + bool(study.rated)]
        self.fired: list[tuple[float, str, Train]] = []
        self._subject, self._clock = subject, clock
        config = study.stimulator
        self._real_driver = config.build(Host(clock)) if config else None
        self._measures_current = config is None or config.capabilities().measures_current
        self._electrodes = {(channel, contacts_of(study, name)): name for name, channel in study.channels.items()}
        self._selected: str | None = None
        self._train: Train | None = None
        self._readings: dict[str, float] | None = None

    def open(self) -> Identity:
        return Identity("simulator")

    def select(self, trial: int, electrode: str) -> None:
        self._selected = electrode

    def check(self, train: Train) -> None:
        if self._real_driver:
            self._real_driver.check(train)

    def program(self, train: Train) -> None:
        self._train = None
        self.check(train)
        self._train = train

    def arm(self, trial: int, train: Train | None) -> None:
        self._readings = None

    def fire(self, abort: Event) -> Delivery:
        train, self._train = self._train, None
        if train is None:
            raise DeviceError("The simulated stimulator holds no train. Program one before each fire.")
        heed(abort)
        wired = self._electrodes.get((train.channel, train.contacts), "")
        electrode = wired if self._selected is None else self._selected
        self.fired.append((self._clock.now(), electrode, train))
        self._readings = self._subject.respond(electrode, train, self._clock.now())
        self._clock.sleep(train.duration_us / 1e6)
        return Delivery(train.pulses, float(train.amplitude_ua) if self._measures_current else None)

    def read(self, trial: int) -> Mapping[str, float]:
        return self._readings or self._subject.sample(None)

    def keepalive(self) -> None:
        """There is no watchdog."""

    def stop(self) -> bool:
        self._train = None
        return True

    def close(self) -> None:
        """There is nothing to release."""
