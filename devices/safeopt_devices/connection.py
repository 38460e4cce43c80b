"""What a link to a port and the calls into a library have in common: a fault lasts."""

from abc import ABC, abstractmethod
from typing import NoReturn

from safeopt_devices.errors import DeviceError, ProtocolError


class Connection(ABC):
    """`name` is how messages speak of the device, such as "the StimJim on COM3"."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fault: DeviceError | None = None

    def fail(self, error: DeviceError) -> NoReturn:
        """Raise the error, and from now on refuse all but a stop."""
        self.fault = self.fault or error
        raise error

    def reject(self, message: str) -> NoReturn:
        """Fail because the device answered, but not as it must."""
        self.fail(ProtocolError(message))

    @abstractmethod
    def close(self) -> None:
        """Release the device."""
