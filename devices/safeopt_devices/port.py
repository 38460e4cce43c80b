"""The few things that a link needs of a port."""

from dataclasses import dataclass
from typing import Literal, Protocol

from safeopt_devices.errors import LinkError

READ_BYTES = 4096
WRITE_TIMEOUT_S = 0.5
Parity = Literal["N", "E", "O"]


@dataclass(frozen=True)
class PortSettings:
    """`url` is a device name or a pyserial URL such as socket://localhost:7000."""

    url: str
    baud: int = 115200
    parity: Parity = "N"


class Port(Protocol):
    """A byte stream. Every failure, whatever the operating system calls it, is a LinkError."""

    def read(self, timeout_s: float) -> bytes:
        """Whatever has arrived, as soon as anything has; empty only after the timeout. Zero does not wait."""

    def write(self, data: bytes) -> None:
        """Send all of it, within a bounded time."""

    def close(self) -> None:
        """Release the port. Never raises."""


def lost(url: str, cause: object) -> LinkError:
    return LinkError(f"The link on {url} failed ({cause}). Check the cable and the device's power.")


def not_reading(url: str) -> LinkError:
    return LinkError(f"The device on {url} has stopped reading. Switch it off and on again.")
