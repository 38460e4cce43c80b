"""How readings scatter."""

from dataclasses import dataclass
from typing import Any, Literal

Shape = Literal["any", "lognormal"]


@dataclass(frozen=True)
class Noise:
    """The scatter of single readings about their mean. `floor` and `relative` are not both zero.

    Attributes:
        measured: Whether the study leaves `floor` to be measured at rest. Until then it is only a stand-in.
        correlation: The most by which a response's size may follow the one in the trial before.
        sticky: For a rating, the most chance that a person just repeats the last one.
        rest: The level from which a response counts, once it has been measured. `relative` applies above it.
    """

    floor: float
    relative: float = 0.0
    shape: Shape = "any"
    correlation: float = 0.0
    sticky: float = 0.0
    rest: float = 0.0
    measured: bool = False

    def variance(self, mean: Any) -> Any:
        """For one mean, or an array of them."""
        return self.floor**2 + (self.relative * (mean - self.rest)) ** 2

    def sd(self, mean: float) -> float:
        return float(self.variance(mean) ** 0.5)

    def __str__(self) -> str:
        return f"floor {self.floor:.2g}, relative {self.relative:.2g}, shape {self.shape}"
