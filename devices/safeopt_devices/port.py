"""The few things that a link needs of a port."""

from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class PortSettings:
    """`url` is a device name or a pyserial URL such as socket://localhost:7000."""

    url: str
    baud: int = 115200
    parity: Literal["N", "E"] = "N"


class Port(Protocol):
    """A byte stream. Every failure, whatever the operating system calls it, is a LinkError."""

    def read(self, timeout_s: float) -> bytes:
        """Whatever has arrived, as soon as anything has; empty only after the timeout. Zero does not wait."""

    def write(self, data: bytes) -> None:
        """Send all of it, within a bounded time."""

    def close(self) -> None:
        """Release the port. Never raises."""
