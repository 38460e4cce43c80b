"""The train, and what every stimulator, sensor and router must offer."""

from collections.abc import Mapping
from dataclasses import dataclass
from threading import Event
from typing import Literal, Protocol

from safeopt_devices.errors import TrainError

Polarity = Literal["cathodic", "anodic"]
CLIPPED = "_clipped"
"""A sensor whose input was saturated gives NaN for that signal, and what it did measure under the name plus this."""


@dataclass(frozen=True)
class Train:
    """A finite train of symmetric biphasic pulses, in whole numbers.

    `width_us` is per phase and `period_us` runs from the start of one pulse to the start of the next.
    `polarity` names the leading phase; cathodic is the negative one.
    """

    channel: int
    amplitude_ua: int
    width_us: int
    gap_us: int
    period_us: int
    pulses: int
    polarity: Polarity = "cathodic"

    def __post_init__(self) -> None:
        least = {"channel": 0, "amplitude_ua": 0, "width_us": 1, "gap_us": 0, "period_us": 1, "pulses": 1}
        for name, low in least.items():
            value = getattr(self, name)
            if type(value) is not int or value < low:
                raise TrainError(f"A train's {name} must be a whole number of at least {low}, not {value!r}.")
        if self.polarity not in ("cathodic", "anodic"):
            raise TrainError(f"A train's polarity is cathodic or anodic, not {self.polarity!r}.")
        if self.pulse_us >= self.period_us:
            raise TrainError(
                f"A pulse of {self.pulse_us} us does not fit in a period of {self.period_us} us. "
                "Lower the frequency, the pulse width or the gap."
            )

    @property
    def pulse_us(self) -> int:
        """Both phases and the gap between them."""
        return 2 * self.width_us + self.gap_us

    @property
    def duration_us(self) -> int:
        """From the first pulse's start to the last pulse's end."""
        return (self.pulses - 1) * self.period_us + self.pulse_us


@dataclass(frozen=True)
class Identity:
    """What answered on the port. `detail` holds only what stays the same from one connection to the next."""

    model: str
    detail: str = ""


@dataclass(frozen=True)
class Delivery:
    """What a stimulator reports of a train. None means that it cannot tell.

    `current_ua` is the magnitude measured in the phase that is farthest from what was asked.
    """

    pulses: int | None = None
    current_ua: float | None = None


class Stimulator(Protocol):
    """Constructing one opens nothing. Every wait is bounded, and nothing is ever retried or clipped."""

    def check(self, train: Train) -> None:
        """Raise TrainError if the device cannot produce exactly this train. Does no I/O."""

    def open(self) -> Identity:
        """Connect, leaving every output off and every trigger input disarmed."""

    def program(self, train: Train) -> None:
        """Load the train, and read it back where the device can."""

    def fire(self, abort: Event) -> Delivery:
        """Deliver the programmed train once and wait for its end. Raises Interrupted soon after `abort` is set."""

    def keepalive(self) -> None:
        """Called every few milliseconds by every wait outside the driver, and never by a free-running thread."""

    def stop(self) -> bool:
        """Turn every output off, even after a fault, and say whether the device confirmed it."""

    def close(self) -> None:
        """Release the port."""


class Sensor(Protocol):
    """Measures the response to a train."""

    def open(self) -> Identity:
        """Connect."""

    def arm(self, trial: int, train: Train | None) -> None:
        """Get ready for this train, which may still wait out its rest. None means that nothing will fire."""

    def read(self, trial: int) -> Mapping[str, float]:
        """This trial's readings by signal. NaN marks one that could not be measured."""

    def close(self) -> None:
        """Release the port."""


class Router(Protocol):
    """Connects a stimulator's channel to one of several electrodes."""

    def open(self) -> Identity:
        """Connect."""

    def select(self, trial: int, electrode: str) -> None:
        """Return only once the electrode is known to be connected."""

    def close(self) -> None:
        """Release the port."""
