"""The way from a stand-in for a maker's library to its emulator. The faults of a `Wire` strike whole calls here."""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from safeopt_devices.emulated import LIBRARY_TIMEOUT_S, CallFailed
from safeopt_simulators.faults import Direction
from safeopt_simulators.wire import LATE_LOG10_US, SPLIT_GAP_US, Wire

Value = TypeVar("Value")


class LibraryCable:
    """A library checks its packets, so no damaged byte reaches the device or the caller: the call fails instead.

    A call that fails on the way back has still been carried out, and a doubled command is carried out twice.
    `catch_up` brings the bench up to its clock. `on_call` is told of each request before it leaves.
    """

    def __init__(
        self,
        wire: Wire,
        rng: random.Random,
        lock: AbstractContextManager[object],
        catch_up: Callable[[], object],
        sleep: Callable[[float], None],
        on_call: Callable[[object], None],
    ) -> None:
        self._wire, self._rng, self._lock = wire, rng, lock
        self._catch_up, self._sleep, self._on_call = catch_up, sleep, on_call

    def call(self, request: object, act: Callable[[], Value]) -> Value:
        self._on_call(request)
        doubled = self._travel("command", "deaf", request)
        with self._lock:
            self._catch_up()
            value = act()
            if doubled:
                value = act()
        if self._travel("reply", "silent", request) or doubled:
            raise CallFailed("damaged")
        return value

    def sleep(self, seconds: float) -> None:
        self._sleep(seconds)
        self._catch_up()

    def _travel(self, direction: Direction, blocked_by: str, request: object) -> bool:
        """Pass one way, or raise CallFailed. Says whether the message arrived twice."""
        with self._lock:
            self._catch_up()
            if "unplug" in self._wire.broken:
                raise CallFailed("gone")
            kinds = self._wire.strike_call(direction, f"the call {request!r:.80}")
            blocked = blocked_by in self._wire.broken
        if "split" in kinds:
            self.sleep(self._rng.randint(*SPLIT_GAP_US) / 1e6)
        if "late" in kinds:
            self.sleep(10 ** self._rng.uniform(*LATE_LOG10_US) / 1e6)
        if blocked or "lost" in kinds:
            self.sleep(LIBRARY_TIMEOUT_S)
            raise CallFailed("timeout")
        if "corrupt" in kinds:
            raise CallFailed("damaged")
        return "doubled" in kinds
