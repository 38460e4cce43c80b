"""What every raw-EMG sensor is built on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from safeopt_devices.emg.reader import SweepReader
from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.errors import DeviceError, TrainError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Train
from safeopt_devices.sweeps import Sweeps


class EmgSensor(ABC):
    """A subclass calls `_start_reader` as it opens, and gives each trial's samples to `reader`. Its sweeps are kept."""

    reader: SweepReader

    def __init__(self, config: EmgSettings, host: Host) -> None:
        self._settings, self._host = config, host
        self._armed: tuple[int, Train | None] | None = None

    def arm(self, trial: int, train: Train | None) -> None:
        self._armed = None
        try:
            if train is not None:
                self._settings.check(train)
        except TrainError as error:
            raise DeviceError(str(error)) from error
        self._prepare(train)
        self._armed = (trial, train)

    def read(self, trial: int) -> dict[str, float]:
        if self._armed is None or self._armed[0] != trial:
            raise DeviceError(
                f"The {self._settings.driver} sensor was not armed for trial {trial}. Call arm before each read."
            )
        train, self._armed = self._armed[1], None
        return self._measure(trial, train)

    def raw_sweeps(self, trial: int) -> Mapping[str, Sweeps]:
        return self.reader.raw_sweeps(trial)

    @abstractmethod
    def _prepare(self, train: Train | None) -> None:
        """Get ready to record this train, whose windows are known to fit."""

    @abstractmethod
    def _measure(self, trial: int, train: Train | None) -> dict[str, float]:
        """Wait for the train's samples, and give the readings."""

    def _start_reader(self, rate_hz: float, unit: str = "") -> None:
        """`unit` is what the amplifier calls the unit of its samples. The study's own word comes first."""
        self.reader = SweepReader(self._settings, rate_hz, self._say, self._settings.unit or unit)

    def _say(self, text: str) -> None:
        if self._host.operator is not None:
            self._host.operator.say(text)
