"""The hard limits, which hold whatever is certified."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Limits:
    """`total_charge_pc` bounds the run's charge in one direction: amplitude × width × pulses, summed over trains."""

    amplitude_ua: float
    charge_per_phase_pc: float
    rest_s: float
    contact_area_cm2: float | None = None
    shannon_k: float | None = None
    total_charge_pc: float | None = None
    duration_s: float | None = None

    @property
    def shannon_pc(self) -> float:
        """The largest charge per phase by Shannon's rule: Q in µC is at most √(area · 10^k)."""
        if self.contact_area_cm2 is None or self.shannon_k is None:
            return float("inf")
        return float(1e6 * (self.contact_area_cm2 * 10**self.shannon_k) ** 0.5)

    def allows(self, amplitude_ua: Any, width_us: Any) -> Any:
        """Whether one pulse is within the limits; also for arrays. Written this way round, NaN refuses."""
        charge_pc = amplitude_ua * width_us
        return (
            (amplitude_ua <= self.amplitude_ua)
            & (charge_pc <= self.charge_per_phase_pc)
            & (charge_pc <= self.shannon_pc)
        )
