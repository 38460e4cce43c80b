"""The train that a setting means, and the hard limits on it: "limits" in docs/study-file.md."""

import math
from typing import NamedTuple

from safeopt_devices.errors import TrainError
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


def usage_after(study: Study, usage: Usage, index: int, intent: Intent) -> Usage:
    if study.limits is None:
        return usage
    train = train_for(study, index)
    charge_pc = usage.charge_pc + train.amplitude_ua * train.width_us * train.pulses
    return Usage(charge_pc, min(usage.first_start_s, intent.t), intent.t + train.duration_us / 1e6)


def require_within_limits(study: Study, usage: Usage, index: int, intent: Intent) -> None:
    """Raises TrainError if the next train is not its setting's, or breaks a limit."""
    if (limits := study.limits) is None:
        return
    train = train_for(study, index)
    record = train_record(train)
    for name in record | intent.train:
        if (sent := intent.train.get(name)) != (meant := record.get(name)):
            raise TrainError(f"the train sent had {name} {sent}, and its setting means {meant}.")
    phase_pc, after = train.amplitude_ua * train.width_us, usage_after(study, usage, index, intent)
    for name, amount, limit, unit in [
        ("amplitude", train.amplitude_ua, limits.amplitude_ua, "uA"),
        ("charge_per_phase", phase_pc, limits.charge_per_phase_pc, "pC"),
        ("shannon_k", phase_pc, limits.shannon_pc, "pC"),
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
