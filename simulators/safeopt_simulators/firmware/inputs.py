"""How the bench wires up an emulator that records EMG, or that switches electrodes as well as doing another job."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from safeopt_devices.emg.settings import EmgSettings


class Inputs(Protocol):
    """The leads of a study's raw-EMG sensor, whose section is `config`."""

    config: EmgSettings

    def begin(self, time_us: int, rate_hz: float, at_rest: bool) -> None:
        """A recording starts. `at_rest` says that the device is not about to fire."""

    def known_until_us(self) -> float:
        """The subject responds to a train as a whole, so the samples of one that still runs are held back."""

    def take(self, count: int) -> dict[str, NDArray[np.float64]]:
        """The recording's next samples in the sensor's unit, by the study's name for each channel in lower case."""

    def end(self) -> None:
        """The recording is over."""


class Recorder(ABC):
    @abstractmethod
    def plug_in(self, inputs: Inputs) -> None:
        """Connect these leads to the channels that their sensor names."""


class Switcher(ABC):
    @abstractmethod
    def plug_in_router(self, config: Any, connect: Callable[[str | None], object]) -> None:
        """Wire up the router of this section. It calls `connect` with each electrode that it selects, or with None."""
