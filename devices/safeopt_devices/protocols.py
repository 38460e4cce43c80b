"""The train, and what every stimulator, sensor and router must offer."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from threading import Event
from typing import Literal, NamedTuple, Protocol

from safeopt_devices.errors import TrainError

Polarity = Literal["cathodic", "anodic"]
CLIPPED = "_clipped"
"""A sensor whose input was saturated gives NaN for that signal, and what it did measure under the name plus this."""
FIRST, SECOND = "_first", "_second"
"""After a pair of pulses, a sensor may give each one's reading under the signal's name plus these."""
_LEAST = dict.fromkeys(("channel", "amplitude_ua", "gap_us", "carrier_us", "ramp"), 0) | dict.fromkeys(
    ("width_us", "period_us", "pulses", "asymmetry", "burst"), 1
)


class ContactShare(NamedTuple):
    """The part of a train's current that one channel carries: positive for a cathode, negative for an anode."""

    channel: int
    percent: int


class Phase(NamedTuple):
    """A stretch of steady current, timed from the start of its train. Cathodic current is negative."""

    start_us: int
    length_us: int
    current_ua: Fraction


@dataclass(frozen=True)
class Train:
    """A finite train of pulses, in whole numbers. With the defaults, they are symmetric and biphasic.

    A driver is only given the other waveforms if its `Capabilities` declare them.

    Attributes:
        amplitude_ua, width_us: Of the leading phase.
        gap_us: Between a pulse's two phases.
        period_us: From the start of one pulse, or burst, to the start of the next.
        pulses: How many pulses there are or, on a carrier, how many bursts.
        polarity: That of the leading phase; cathodic is the negative one.
        monophasic: Whether the second phase is left out, so that the charge is not taken back.
        asymmetry: The second phase is this many times weaker and longer.
        burst, carrier_us: Each burst has this many pulses, which start this far apart.
        ramp: Over this many pulses, or bursts, the amplitude rises evenly; the next one has all of it.
        contacts: If the current is shared between channels. The cathodes' shares add up to 100, and the anodes' to
            −100, or to nothing with a distant return. `channel` is then the first of them.
    """

    channel: int
    amplitude_ua: int
    width_us: int
    gap_us: int
    period_us: int
    pulses: int
    polarity: Polarity = "cathodic"
    monophasic: bool = False
    asymmetry: int = 1
    burst: int = 1
    carrier_us: int = 0
    ramp: int = 0
    contacts: tuple[ContactShare, ...] = ()

    def __post_init__(self) -> None:
        for name, low in _LEAST.items():
            value = getattr(self, name)
            if type(value) is not int or value < low:
                raise TrainError(f"A train's {name} must be a whole number of at least {low}, not {value!r}.")
        if self.polarity not in ("cathodic", "anodic"):
            raise TrainError(f"A train's polarity is cathodic or anodic, not {self.polarity!r}.")
        if self.monophasic and (self.gap_us or self.asymmetry > 1):
            raise TrainError("A monophasic pulse has no second phase, so it has no gap and no asymmetry.")
        if (self.burst > 1) != (self.carrier_us > 0):
            raise TrainError("A burst of several pulses needs a carrier, and a carrier needs such a burst.")
        if self.burst > 1 and self.cycle_us > self.carrier_us:
            raise TrainError(
                f"A pulse of {self.cycle_us} us does not fit in a carrier's period of {self.carrier_us} us. "
                "Lower the carrier, the pulse width or the gap."
            )
        if self.pulse_us >= self.period_us:
            raise TrainError(
                f"A pulse of {self.pulse_us} us does not fit in a period of {self.period_us} us. "
                "Lower the frequency, the pulse width or the gap."
            )
        if self.ramp >= self.pulses:
            raise TrainError(f"A ramp over {self.ramp} pulses never ends in a train of {self.pulses}. Shorten it.")
        if self.contacts:
            self._require_shares()

    def _require_shares(self) -> None:
        channels, percents = zip(*self.contacts, strict=True)
        if len(set(channels)) < len(channels) or channels[0] != self.channel:
            raise TrainError("Each of a train's contacts has a channel of its own, and the first has the train's.")
        cathodes, anodes = sum(each for each in percents if each > 0), sum(each for each in percents if each < 0)
        if not all(type(each) is int and each for each in percents) or cathodes != 100 or anodes not in (0, -100):
            raise TrainError("The cathodes' shares are whole percentages that add up to 100, and so are the anodes'.")

    @property
    def is_plain(self) -> bool:
        """Whether it is symmetric and biphasic, on one channel, with no carrier or ramp: what every driver knows."""
        return not (self.monophasic or self.asymmetry > 1 or self.burst > 1 or self.ramp or self.contacts)

    @property
    def cycle_us(self) -> int:
        """One pulse: its phases and the gap between them."""
        return self.width_us if self.monophasic else self.width_us + self.gap_us + self.asymmetry * self.width_us

    @property
    def pulse_us(self) -> int:
        """One pulse or, on a carrier, one whole burst."""
        return (self.burst - 1) * self.carrier_us + self.cycle_us

    @property
    def duration_us(self) -> int:
        """From the first pulse's start to the last pulse's end."""
        return (self.pulses - 1) * self.period_us + self.pulse_us

    def phases(self) -> Iterator[Phase]:
        """The whole waveform, in order, as it flows through a contact that carries all of the current."""
        full_ua = -self.amplitude_ua if self.polarity == "cathodic" else self.amplitude_ua
        for pulse in range(self.pulses):
            current_ua = full_ua * min(Fraction(pulse + 1, self.ramp + 1), Fraction(1))
            for cycle in range(self.burst):
                start_us = pulse * self.period_us + cycle * self.carrier_us
                yield Phase(start_us, self.width_us, current_ua)
                if not self.monophasic:
                    second_us = start_us + self.width_us + self.gap_us
                    yield Phase(second_us, self.asymmetry * self.width_us, -current_ua / self.asymmetry)


@dataclass(frozen=True)
class Identity:
    """What answered on the port. `detail` holds only what stays the same from one connection to the next."""

    model: str
    detail: str = ""


@dataclass(frozen=True)
class Delivery:
    """What a stimulator reports of a train. None means that it cannot tell.

    `pulses` counts as `Train.pulses` does: bursts, on a carrier. `current_ua` is the magnitude measured in the phase
    that is farthest from what was asked. Where that phase has only a part of the amplitude (a weak second phase, a step
    of a ramp, one contact's share), it is scaled up to the whole.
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
    """Connects a stimulator's channel to one of several electrodes.

    One that others can switch may also offer `confirm()`. That is called just before and just after each train, and
    raises DeviceError unless the selected electrode is still connected.
    """

    def open(self) -> Identity:
        """Connect."""

    def select(self, trial: int, electrode: str) -> None:
        """Return only once the electrode is known to be connected."""

    def close(self) -> None:
        """Release the port."""
