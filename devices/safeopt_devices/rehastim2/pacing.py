"""The timing of a train that the computer sends pulse by pulse. No I/O; times are seconds."""

from safeopt_devices.errors import DeviceError
from safeopt_devices.protocols import Train

MAX_LATE_S = 0.02
"""About as large as the device's own jitter: its output follows a command by 10 to 24 ms."""
MAX_STRETCH = 0.05


class Pacing:
    """Each pulse is due a whole period after the last one began, so a delay is never made up by bunching.

    A pulse may be MAX_LATE_S late, and the train so far that much plus the share MAX_STRETCH too long.
    """

    def __init__(self, train: Train) -> None:
        self.began: list[float] = []
        self._pulses = train.pulses
        self._period_s = train.period_us / 1e6

    @property
    def due(self) -> float:
        return self.began[-1] + self._period_s

    def require_on_time(self, time: float, sent: int) -> None:
        """Raise if a next pulse at this time would not belong to the train that was asked for."""
        if not self.began:
            return
        planned_s = len(self.began) * self._period_s
        behind_s = time - self.began[0] - planned_s
        if time - self.due > MAX_LATE_S or behind_s > MAX_LATE_S + MAX_STRETCH * planned_s:
            raise DeviceError(
                f"The RehaStim2's train fell {1000 * behind_s:.0f} ms behind, and was ended after {sent} of "
                f"{self._pulses} pulses. The computer times each pulse: close other programs, "
                "set the port's latency timer to 1 ms, or lower the frequency."
            )
