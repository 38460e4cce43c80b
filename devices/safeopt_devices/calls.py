"""Calls into a maker's library: each has a deadline, and only stops follow a fault. What `Link` is to a port."""

from collections.abc import Callable
from typing import TypeVar

from safeopt_devices.clock import VirtualClock
from safeopt_devices.connection import Connection
from safeopt_devices.errors import DeviceError, LinkError
from safeopt_devices.host import Host
from safeopt_devices.worker import Worker

Value = TypeVar("Value")


class Calls(Connection):
    """A call can block for ever, so it runs on a thread that can be abandoned. On a virtual clock it runs inline."""

    def __init__(self, host: Host, name: str) -> None:
        super().__init__(name)
        self._host = host
        self._worker = self._new_worker()
        self._abandoned: list[Worker] = []

    def call(
        self, job: Callable[[], Value], timeout_s: float, what: str, idle: Callable[[], None] = lambda: None
    ) -> Value:
        """The job's value, unless there has been a fault. `idle` runs every POLL_S, and may raise Interrupted.

        The job turns the library's own errors into DeviceError.
        """
        if self.fault is not None:
            raise self.fault
        return self.call_stop(job, timeout_s, what, idle)

    def call_stop(
        self, job: Callable[[], Value], timeout_s: float, what: str, idle: Callable[[], None] = lambda: None
    ) -> Value:
        """Call even after a fault, and without waiting for an abandoned call. Only for turning the output off."""
        deadline = self._host.clock.now() + timeout_s

        def require_in_time() -> None:
            if self._host.clock.now() > deadline:
                raise LinkError(
                    f"No {what} from {self.name} within {timeout_s:.3g} s. It or the maker's software has hung. "
                    "Switch it off and on again."
                )

        def waiting() -> None:
            idle()
            require_in_time()

        try:
            value = self._worker.run(job, waiting)
            if isinstance(self._host.clock, VirtualClock):  # where a real thread would have been abandoned
                require_in_time()
        except DeviceError as error:
            self.fail(error)
        finally:
            if self._worker.busy:
                self._abandoned.append(self._worker)
                self._worker = self._new_worker()
        return value

    @property
    def unsettled(self) -> bool:
        """Whether a call was abandoned since the last `settle`. It may reach the device after a stop, and undo it."""
        return bool(self._abandoned)

    def settle(self, timeout_s: float) -> bool:
        """Wait for the abandoned calls, and say whether they have all returned."""
        self._abandoned = [worker for worker in self._abandoned if not worker.settle(timeout_s)]
        return not self._abandoned

    def close(self) -> None:
        """Let the threads go."""
        self.settle(0.0)
        self._worker.settle(0.0)

    def _new_worker(self) -> Worker:
        return Worker(self._host, inline=isinstance(self._host.clock, VirtualClock))
