"""What the search remembers of a trial."""

from collections.abc import Mapping
from dataclasses import dataclass

LARGEST_READING = 1e30
"""A reading beyond this, like NaN, is a sensor's way of saying that it has none."""


@dataclass(frozen=True)
class Trial:
    """Valid readings at the setting numbered `index`. Trials of this run count from 1; an earlier run's are all 0."""

    number: int
    index: int
    readings: Mapping[str, float]
