"""The raw samples behind a reading. A sensor that has them offers `raw_sweeps`, and the run keeps them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

MOST_SWEEPS = 8
MOST_SAMPLES = 20_000
"""The most that is kept of one signal in one trial: this many sweeps, of this many samples each."""


@dataclass(frozen=True, eq=False)
class Sweeps:
    """One signal in one trial: a sweep for each pulse, timed from that pulse's start.

    Attributes:
        samples: (sweeps, samples), or one sweep alone. NaN marks a sample that never came.
        unit: That of the samples, which may differ from the reading's.
        start_s: The time of each sweep's first sample. It is negative if the sweep begins before its pulse.
        window_s: The stretch of each sweep that was measured.
        pulses_s: When each sweep's pulse came, counted from the train's first. It is empty if the pulses could not
            be found: the one sweep is then only a stretch of the recording.
    """

    samples: NDArray[Any]
    rate_hz: float
    unit: str = ""
    start_s: float = 0.0
    window_s: tuple[float, float] | None = None
    pulses_s: tuple[float, ...] = (0.0,)

    def __post_init__(self) -> None:
        samples = np.atleast_2d(np.asarray(self.samples, dtype=np.float32))
        object.__setattr__(self, "samples", samples)
        if samples.ndim != 2 or len(samples) != max(len(self.pulses_s), 1):
            raise ValueError(f"Samples of shape {samples.shape} are not one row for each time in pulses_s.")
        if not 0 < self.rate_hz < math.inf:
            raise ValueError(f"The rate_hz of sweeps must be above 0, not {self.rate_hz!r}.")

    @property
    def times_ms(self) -> NDArray[np.float64]:
        """The time of each column of `samples`, from the pulse."""
        return 1e3 * (self.start_s + np.arange(self.samples.shape[1], dtype=np.float64) / self.rate_hz)

    def bounded(self) -> "Sweeps":
        """A copy of no more than is kept, in plain numbers."""
        rows = kept_pulses(len(self.samples))
        return Sweeps(
            self.samples[rows, :MOST_SAMPLES],
            float(self.rate_hz),
            str(self.unit),
            float(self.start_s),
            None if self.window_s is None else (float(self.window_s[0]), float(self.window_s[1])),
            tuple(float(self.pulses_s[row]) for row in rows) if len(self.pulses_s) else (),
        )


@runtime_checkable
class HasSweeps(Protocol):
    def raw_sweeps(self, trial: int) -> Mapping[str, Sweeps]:
        """This trial's sweeps by signal. It is asked after `read`, also if that failed and the sensor was closed."""


def kept_pulses(count: int) -> list[int]:
    """Of a long train, the first two pulses, between which a reflex falls most, and others evenly up to the last."""
    if count <= MOST_SWEEPS:
        return list(range(count))
    return [0, *np.linspace(1, count - 1, MOST_SWEEPS - 1).round().astype(int).tolist()]
