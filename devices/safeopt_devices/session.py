"""The order in which a stimulator's driver may be called, and what the built-in drivers have in common."""

from abc import ABC, abstractmethod
from threading import Event
from typing import Generic, TypeVar

from safeopt_devices.connection import Connection
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host
from safeopt_devices.link import Link, connect
from safeopt_devices.port import Parity
from safeopt_devices.protocols import Train

Line = TypeVar("Line", bound=Connection)


class Session(Generic[Line]):
    """A driver's link and state. It refuses calls in the wrong order, and lets a programmed train fire only once."""

    def __init__(self, device: str) -> None:
        self.link: Line | None = None
        self.ready = False
        """Whether the device is open and known to be at rest. The driver sets it after an open, a train or a stop."""
        self.train: Train | None = None
        """What the device holds for the next fire. The driver sets it once programming has succeeded."""
        self.device = device

    def require_closed(self) -> None:
        if self.link is not None:
            raise DeviceError(f"The {self.device} is already open. Close it first.")

    def to_program(self) -> Line:
        """Forgets the earlier train, so that it cannot fire in place of one that is then refused."""
        self.train = None
        return self._at_rest("program")

    def to_fire(self, abort: Event) -> tuple[Line, Train]:
        """Hands over the programmed train and forgets it, so that it cannot fire twice."""
        link = self._at_rest("fire")
        train, self.train = self.train, None
        if train is None:
            raise DeviceError(f"Cannot fire the {self.device}: program a train before each fire.")
        heed(abort)
        self.ready = False
        return link, train

    def close(self) -> None:
        link, self.link, self.ready, self.train = self.link, None, False, None
        if link is not None:
            link.close()

    def _at_rest(self, action: str) -> Line:
        if self.link is None:
            raise DeviceError(f"Cannot {action} the {self.device}: open it first.")
        if self.link.fault is not None:
            raise self.link.fault
        if not self.ready:
            raise DeviceError(f"Cannot {action} the {self.device}: its output may still be on. Stop it first.")
        return self.link


class SerialStimulator(ABC):
    """Connects, listens between trains, stops and closes. A subclass adds `check`, `open`, `program` and `fire`."""

    def __init__(self, host: Host, device: str, port: str | None, baud: int) -> None:
        self._host, self._port, self._baud = host, port, baud
        self._session: Session[Link] = Session(device)

    def keepalive(self) -> None:
        if self._session.link is not None and self._session.ready:
            self._listen(self._session.link)

    def stop(self) -> bool:
        session = self._session
        if (link := session.link) is None:
            return False
        was_ready, session.ready, session.train = session.ready, False, None
        confirmed = self._turn_off(link, was_ready)
        session.ready = confirmed and link.fault is None
        return confirmed

    def close(self) -> None:
        self._session.close()

    @abstractmethod
    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        """Send the stop, and say whether the device confirmed it. Unless `was_ready`, another reply may be due."""

    def _listen(self, link: Link) -> None:
        """Between trains, notice a pulled cable, a restart or another program on the port."""
        link.expect_silence()

    def _connect(self, parity: Parity = "N") -> Link:
        self._session.require_closed()
        link = self._session.link = connect(self._host, self._session.device, self._port, self._baud, parity)
        return link

    def _heed(self) -> None:
        heed(self._host.abort)


def heed(abort: Event) -> None:
    """Raise Interrupted if the run was asked to stop. Every wait inside a stimulator's driver calls this."""
    if abort.is_set():
        raise Interrupted
