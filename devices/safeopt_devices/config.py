"""The base classes of a driver's section in the study file. An entry point names a subclass."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.host import Host
from safeopt_devices.protocols import Router, Sensor, Stimulator
from safeopt_devices.units import Microamps, MicroampsPerVolt, Seconds

TEENSY_BOOTLOADER_BAUD = 134


def _usable_baud(baud: int) -> int:
    if baud == TEENSY_BOOTLOADER_BAUD:
        raise ValueError("134 baud starts the bootloader of a Teensy board, such as the StimJim's; use 115200")
    if not 300 <= baud <= 12_000_000:
        raise ValueError("a baud rate lies between 300 and 12000000; 115200 is usual")
    return baud


Baud = Annotated[int, AfterValidator(_usable_baud)]
Timeout = Annotated[Seconds, Field(gt=0, le=600)]


class Section(BaseModel):
    """Part of a study file. Numbers may arrive as the text that the user typed: see `units`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Isolator(Section):
    """A current source that follows the stimulator's voltage. `maximum` is the most that it can deliver."""

    gain: MicroampsPerVolt = Field(gt=0)
    maximum: Microamps = Field(gt=0)


PORTS_ARE_LISTED = "`safeopt-hil ports` lists them"


class StimulatorConfig(Section):
    """`channels` maps each electrode to a channel; `channel` gives one channel to them all."""

    port_advice: ClassVar[str] = PORTS_ARE_LISTED
    """How to find its port, for the message when there is none."""
    driver: str
    port: str | None = None
    channels: dict[str, int] | None = None
    channel: int | None = None

    def used_channels(self) -> list[int]:
        """Those that the section names, in rising order."""
        return sorted({*(self.channels or {}).values(), *([] if self.channel is None else [self.channel])})

    @abstractmethod
    def capabilities(self) -> Capabilities:
        """What the device can produce, as configured."""

    @abstractmethod
    def build(self, host: Host) -> Stimulator:
        """The driver, with nothing opened."""


class SensorConfig(Section):
    driver: str
    rated: ClassVar[bool] = False
    """Whether a person gives the readings, so that a run of equal ones is no sign of a stuck sensor."""

    def signal_names(self) -> tuple[str, ...] | None:
        """The signals that this sensor gives, or None if only its replies will tell."""
        return None

    def alive_signals(self) -> Mapping[str, str]:
        """By signal, the name of a further reading that is above 0 only if the signal could see that trial's train."""
        return {}

    def check_stimulator(self, stimulator: StimulatorConfig) -> None:
        """Raise ValueError if this section does not fit that stimulator."""

    def with_units(self, units: Mapping[str, str]) -> Self:
        """This sensor, giving its signals in these units, by signal. Raises ValueError if it cannot."""
        return self

    @abstractmethod
    def build(self, host: Host) -> Sensor:
        """The driver, with nothing opened."""


class RouterConfig(Section):
    driver: str

    def check_electrode(self, name: str) -> None:
        """Raise ValueError if this router cannot be told to select an electrode of that name."""

    def check_stimulator(self, stimulator: StimulatorConfig) -> None:
        """Raise ValueError if this section does not fit that stimulator."""

    def block_trials(self) -> int | None:
        """If a person moves the electrode: the fewest trials to spend at one position. Otherwise None."""
        return None

    @abstractmethod
    def build(self, host: Host) -> Router:
        """The driver, with nothing opened."""


def shared_device(config: Section, others: Iterable[Section | None]) -> Section | None:
    """A section with no port of its own is on the same device as the first of these that has its driver."""
    if getattr(config, "port", "not needed") is not None:
        return None
    return next((other for other in others if getattr(other, "driver", None) == getattr(config, "driver", "")), None)
