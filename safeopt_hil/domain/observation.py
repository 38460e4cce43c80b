"""The readings of one trial."""

from collections.abc import Mapping
from dataclasses import dataclass

from safeopt_hil.domain.frozen import Frozen

LARGEST_READING = 1e30
"""A reading beyond this, like NaN, is a sensor's way of saying that it has none."""


@dataclass(frozen=True)
class Observation(Frozen):
    """The usable readings, by signal, after a train at the setting numbered `index`.

    Attributes:
        number: The trial's. Those of this run count from 1; an earlier run's are all 0.
        time_s: When the train started, on the run's clock.
    """

    number: int
    index: int
    readings: Mapping[str, float]
    time_s: float = 0.0


def usable(readings: Mapping[str, float | None]) -> dict[str, float]:
    return {signal: value for signal, value in readings.items() if value is not None and abs(value) <= LARGEST_READING}
