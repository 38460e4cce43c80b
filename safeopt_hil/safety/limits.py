"""The hard limits, which hold whatever is certified."""

import math
from dataclasses import dataclass
from typing import Any

from safeopt_devices.protocols import Train
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.trains import charge_pc


@dataclass(frozen=True)
class Usage:
    """The charge that a run has delivered, when its first train started, and when its last was due to end."""

    charge_pc: int = 0
    began_s: float | None = None
    ended_s: float = -math.inf

    def after(self, train: Train, start_s: float) -> "Usage":
        began_s = start_s if self.began_s is None else self.began_s
        return Usage(self.charge_pc + charge_pc(train), began_s, start_s + train.duration_us / 1e6)

    def session_s(self, now_s: float) -> float:
        """The time since the first train started."""
        return 0.0 if self.began_s is None else now_s - self.began_s


@dataclass(frozen=True)
class Limits:
    """`total_charge_pc` bounds the run's charge in one direction: amplitude × width × pulses, summed over trains.

    `rest_s` runs from the end of one train to the start of the next, and `duration_s` from the first to the last.
    """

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
            return math.inf
        return float(1e6 * (self.contact_area_cm2 * 10**self.shannon_k) ** 0.5)

    def allows(self, amplitude_ua: Any, width_us: Any) -> Any:
        """Whether one pulse is within the limits; also for arrays. Written this way round, NaN refuses."""
        phase_pc = amplitude_ua * width_us
        return (
            (amplitude_ua <= self.amplitude_ua) & (phase_pc <= self.charge_per_phase_pc) & (phase_pc <= self.shannon_pc)
        )

    def require_pulse(self, train: Train) -> None:
        """Refuse a train whose pulses are too large."""
        phase_pc = train.amplitude_ua * train.width_us
        _require(Reason.AMPLITUDE, train.amplitude_ua, self.amplitude_ua, "uA")
        _require(Reason.CHARGE_PER_PHASE, phase_pc, self.charge_per_phase_pc, "pC")
        _require(Reason.SHANNON, phase_pc, self.shannon_pc, "pC")

    def require_totals(self, train: Train, usage: Usage, start_s: float) -> None:
        """Refuse a train that would take the run past its total charge, or end after its duration."""
        _require(Reason.TOTAL_CHARGE, usage.charge_pc + charge_pc(train), self.total_charge_pc, "pC")
        _require(Reason.DURATION, usage.session_s(start_s) + train.duration_us / 1e6, self.duration_s, "s")


def _require(reason: Reason, value: float, limit: float | None, unit: str) -> None:
    if limit is not None and not value <= limit:  # this way round, NaN refuses
        raise Refused(reason, f"{value:.10g} {unit} would pass the {reason} limit of {limit:.10g} {unit}.")
