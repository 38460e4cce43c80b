"""The train that a setting means, and the hard limits on it: "limits" in docs/study-file.md."""

import math
from typing import NamedTuple

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Train
from safeopt_hil.domain.records import Intent
from safeopt_hil.domain.stimulus import train_for, train_record
from safeopt_hil.domain.study import Study

ROUNDING_S = 1e-6
ROUNDING = 1e-9


class Usage(NamedTuple):
    """What the trains so far have used up."""

    charge_pc: int = 0
    first_start_s: float = math.inf
    last_end_s: float = -math.inf
    net_pc: int = 0


def usage_after(study: Study, usage: Usage, index: int, intent: Intent) -> Usage:
    if study.limits is None:
        return usage
    train = train_for(study, index)
    burst_pc = train.amplitude_ua * train.width_us * train.burst
    train_pc = burst_pc * train.pulses - burst_pc * train.ramp // 2
    return Usage(
        usage.charge_pc + train_pc,
        min(usage.first_start_s, intent.t),
        intent.t + train.duration_us / 1e6,
        usage.net_pc + (train_pc if train.monophasic else 0),
    )


def _shannon_pc(study: Study, index: int, train: Train) -> float | None:
    """The most charge per phase at which each contact in use obeys Shannon's rule."""
    limits, array = study.limits, study.space.array
    if limits is None or limits.shannon_k is None:
        return None
    used = array.configurations[study.space.electrode_of(index)] if array else (("", 100),)
    most = math.inf
    for contact, percent in used:
        area_cm2 = (array.areas_cm2 if array else {}).get(contact, limits.contact_area_cm2) or math.inf
        share = abs(percent) / 100 if train.contacts else 1.0  # behind a router, any contact may carry it all
        most = min(most, 1e6 * math.sqrt(area_cm2 * 10**limits.shannon_k) / share)
    return most * (1 + ROUNDING)


def require_within_limits(study: Study, usage: Usage, index: int, intent: Intent) -> None:
    """Raises TrainError if the next train is not its setting's, or breaks a limit."""
    if (limits := study.limits) is None:
        return
    train = train_for(study, index)
    record = train_record(train)
    for name in record | intent.train:
        if (sent := intent.train.get(name)) != (meant := record.get(name)):
            raise TrainError(f"the train sent had {name} {sent}, and its setting means {meant}.")
    phase_pc = train.amplitude_ua * train.width_us * (train.burst if train.monophasic else 1)
    after = usage_after(study, usage, index, intent)
    for name, amount, limit, unit in [
        ("amplitude", train.amplitude_ua, limits.amplitude_ua, "uA"),
        ("charge_per_phase", phase_pc, limits.charge_per_phase_pc, "pC"),
        ("shannon_k", phase_pc, _shannon_pc(study, index, train), "pC"),
        ("net_charge", after.net_pc, limits.net_charge_pc, "pC"),
        ("total_charge", after.charge_pc, limits.total_charge_pc, "pC"),
        ("duration", after.last_end_s - after.first_start_s - ROUNDING_S, limits.duration_s, "s"),
    ]:
        if limit is not None and amount > limit:
            raise TrainError(f"{amount:,.8g} {unit} is over the {name} limit of {limit:,.8g} {unit}.")


class StepLimit:
    """The highest level of amplitude that each electrode has had: "The rest and the step" in docs/guarantee.md."""

    def __init__(self, study: Study) -> None:
        self.space, self.step = study.space, study.limits.step if study.limits else None
        self.highest: dict[str, int] = {}
        if self.step is not None:
            self.lowest_seed = self.space.positions_on("amplitude", study.seeds).min()
            for seed in study.seeds.tolist():
                self.add(seed)

    def add(self, index: int) -> None:
        """For a seed, or a valid trial."""
        if self.step is not None:
            electrode = self.space.electrode_of(index)
            self.highest[electrode] = max(self.highest.get(electrode, 0), self._level(index))

    def allows(self, index: int) -> bool:
        if self.step is None or (level := self._level(index)) <= self.lowest_seed:
            return True
        highest, amplitudes = self.highest.get(self.space.electrode_of(index)), self.space.axis("amplitude").numbers
        return highest is not None and (
            level <= highest + 1 or amplitudes[level] <= amplitudes[highest] * (1 + self.step + ROUNDING)
        )

    def _level(self, index: int) -> int:
        return self.space.positions(index)[self.space.names.index("amplitude")]
