"""The hard limits, which hold whatever is certified."""

import math
from dataclasses import dataclass

from safeopt_devices.protocols import Train
from safeopt_hil.domain.stimulus import dose
from safeopt_hil.domain.study import Limits, Study
from safeopt_hil.safety.refusal import Reason, Refused

REST_MARGIN_S = 0.001
"""Added to every rest, because the device's clock is not ours."""


@dataclass(frozen=True)
class Usage:
    """A run's charge in one direction and net, when its first train started, and when its last was due to end."""

    charge_pc: int = 0
    began_s: float | None = None
    ended_s: float = -math.inf
    net_pc: int = 0

    def after(self, train: Train, start_s: float) -> "Usage":
        began_s = start_s if self.began_s is None else self.began_s
        added, ended_s = dose(train), start_s + train.duration_us / 1e6
        return Usage(self.charge_pc + added.total_pc, began_s, ended_s, self.net_pc + added.net_pc)

    def session_s(self, now_s: float) -> float:
        """The time since the first train started."""
        return 0.0 if self.began_s is None else now_s - self.began_s


class StepLimit:
    """`highest` has, for each electrode, the position of the highest amplitude that it may be given next."""

    def __init__(self, study: Study, share: float) -> None:
        self._space, self._share = study.space, share
        self._k = study.space.names.index("amplitude")
        self._amplitudes = study.space.axes[self._k].numbers
        lowest_seed = int(study.space.positions_on(self._k, study.seeds).min())
        self.highest = dict.fromkeys(study.space.electrodes, lowest_seed)  # for an electrode with no seed of its own
        for seed in study.seeds.tolist():
            self.reach(seed)

    def reach(self, index: int) -> None:
        """This setting is a seed, or has been delivered. The grid's next value is always within a step."""
        position, electrode = self._space.positions(index)[self._k], self._space.electrode_of(index)
        within = int(self._amplitudes.searchsorted(self._amplitudes[position] * (1 + self._share), "right")) - 1
        self.highest[electrode] = max(self.highest[electrode], within, position + 1)

    def require(self, index: int) -> None:
        if self._space.positions(index)[self._k] > self.highest[self._space.electrode_of(index)]:
            raise Refused(
                Reason.STEP, f"It is over {100 * self._share:g}% above its electrode's highest amplitude so far."
            )


def require_pulse(limits: Limits, train: Train, electrode: str) -> None:
    """Refuse a train whose pulses are too large. No contact carries more than the train's whole current."""
    phase_pc = dose(train).phase_pc
    _require(Reason.AMPLITUDE, train.amplitude_ua, limits.amplitude_ua, "uA")
    _require(Reason.CHARGE_PER_PHASE, phase_pc, limits.charge_per_phase_pc, "pC")
    _require(Reason.SHANNON, phase_pc, limits.shannon_at(electrode), "pC")


def require_totals(limits: Limits, train: Train, usage: Usage, start_s: float) -> None:
    """Refuse a train that would take the run past its total or net charge, or end after its duration."""
    after = usage.after(train, start_s)
    _require(Reason.NET_CHARGE, after.net_pc, limits.net_charge_pc, "pC")
    _require(Reason.TOTAL_CHARGE, after.charge_pc, limits.total_charge_pc, "pC")
    _require(Reason.DURATION, usage.session_s(start_s) + train.duration_us / 1e6, limits.duration_s, "s")


def _require(reason: Reason, value: float, limit: float | None, unit: str) -> None:
    if limit is not None and not value <= limit:  # this way round, NaN refuses
        raise Refused(reason, f"{value:.10g} {unit} would pass the {reason} limit of {limit:.10g} {unit}.")
