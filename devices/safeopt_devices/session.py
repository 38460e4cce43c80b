"""The order in which a stimulator's driver may be called."""

from collections.abc import Callable
from threading import Event

from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.link import Link
from safeopt_devices.protocols import Train


class Session:
    """A driver's link and state. It refuses calls in the wrong order, and lets a programmed train fire only once."""

    def __init__(self, device: str) -> None:
        self.link: Link | None = None
        self.ready = False
        """Whether the device is open and known to be at rest. The driver sets it after an open, a train or a stop."""
        self.train: Train | None = None
        """What the device holds for the next fire. The driver sets it once programming has succeeded."""
        self._device = device

    def require_closed(self) -> None:
        if self.link is not None:
            raise DeviceError(f"The {self._device} is already open. Close it first.")

    def to_program(self) -> Link:
        """Forgets the earlier train, so that it cannot fire in place of one that is then refused."""
        self.train = None
        return self._at_rest("program")

    def to_fire(self, abort: Event) -> tuple[Link, Train]:
        link = self._at_rest("fire")
        train, self.train = self.train, None
        if train is None:
            raise DeviceError(f"Cannot fire the {self._device}: program a train before each fire.")
        heed(abort)
        self.ready = False
        return link, train

    def listen(self, take: Callable[[bytearray], None]) -> None:
        """While the device is at rest, have `take` judge whatever it says unasked."""
        if self.link is not None and self.ready:
            self.link.poll(take)

    def close(self) -> None:
        link, self.link, self.ready, self.train = self.link, None, False, None
        if link is not None:
            link.close()

    def _at_rest(self, action: str) -> Link:
        if self.link is None:
            raise DeviceError(f"Cannot {action} the {self._device}: open it first.")
        if self.link.fault is not None:
            raise self.link.fault
        if not self.ready:
            raise DeviceError(f"Cannot {action} the {self._device}: its output may still be on. Stop it first.")
        return self.link


def heed(abort: Event) -> None:
    """One turn of a wait inside a stimulator's driver."""
    if abort.is_set():
        raise Interrupted
