"""Long jobs run beside the main thread, which stays free to feed a watchdog and to stop the output."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from safeopt_devices.host import POLL_S, Host

Value = TypeVar("Value")
Jobs = SimpleQueue[Callable[[], None] | None]


class Worker:
    """One job at a time. `inline` does without threads, for a virtual clock on which no time passes meanwhile."""

    def __init__(self, host: Host, *, inline: bool) -> None:
        self._host = host
        self._inline = inline
        self._unfinished: Future[Any] | None = None
        self._jobs: Jobs | None = None

    @property
    def busy(self) -> bool:
        """Whether the wait for the last job was cut short."""
        return self._unfinished is not None

    def run(self, job: Callable[[], Value], idle: Callable[[], None] | None = None) -> Value:
        """The job's value. `idle`, or else the host's, may cut the wait short. The job then goes on: see `settle`."""
        if self._inline:
            return job()
        future: Future[Value] = Future()
        self._unfinished = future
        if self._jobs is None:  # one thread serves them all: on a busy computer, starting one takes milliseconds
            self._jobs = SimpleQueue()
            Thread(target=_serve, args=(self._jobs,), daemon=True).start()
        self._jobs.put(partial(_fulfil, future, job))
        while not wait([future], POLL_S).done:
            (idle or self._host.idle)()
        self._unfinished = None
        return future.result()

    def settle(self, timeout_s: float) -> bool:
        """Let the thread go. Wait for a job that was left running, and say whether it has ended."""
        if self._jobs is not None:
            self._jobs.put(None)
            self._jobs = None
        return self._unfinished is None or bool(wait([self._unfinished], timeout_s).done)


def _serve(jobs: Jobs) -> None:
    while (job := jobs.get()) is not None:
        job()


def _fulfil(future: Future[Value], job: Callable[[], Value]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)
