"""Time, real or simulated."""

import sys
import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Seconds that never run backwards. Every deadline and rest is measured on these."""

    def wall(self) -> float:
        """Seconds since 1970. These can jump."""

    def sleep(self, seconds: float) -> None:
        """Let this much time pass."""


class SystemClock:
    def now(self) -> float:
        """Keeps counting while the computer is suspended, so that certificates still expire on time."""
        if sys.platform == "linux":
            return time.clock_gettime(time.CLOCK_BOOTTIME)
        if sys.platform == "darwin":
            return time.clock_gettime(time.CLOCK_MONOTONIC)
        return time.perf_counter()

    def wall(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0.0))


class VirtualClock:
    """Time that passes only in `sleep`, and at once. Changing `epoch` makes the wall clock jump."""

    def __init__(self, epoch: float | None = None) -> None:
        self.epoch = time.time() if epoch is None else epoch
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return self.epoch + self._now

    def sleep(self, seconds: float) -> None:
        self._now += max(seconds, 0.0)
