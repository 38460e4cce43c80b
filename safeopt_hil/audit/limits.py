"""The train that a setting means, and the hard limits on it: "limits" in docs/study-file.md."""

import math
from dataclasses import dataclass

from safeopt_hil.domain.records import Intent
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study

ROUNDING_S = 1e-6


@dataclass(frozen=True)
class Usage:
    """What the trains so far have used up."""

    charge_pc: int = 0
    first_start_s: float = math.inf
    last_end_s: float = -math.inf


class LimitError(ValueError):
    """A train is not the one that its setting means, or breaks a hard limit."""


def usage_after(study: Study, usage: Usage, index: int, intent: Intent, checks_rest: bool) -> Usage:
    """The usage with one more train, at the setting of this number. Raises LimitError or TrainError."""
    train = train_for(study, index) if study.limits else None
    meant = vars(train) if train else {}
    if meant != intent.train:
        name = next(name for name in meant | intent.train if meant.get(name) != intent.train.get(name))
        raise LimitError(
            f"the train sent had {name} {intent.train.get(name)}, and its setting means {meant.get(name)}."
        )
    if train is None or (limits := study.limits) is None:
        return usage
    phase_pc, end_s = train.amplitude_ua * train.width_us, intent.t + train.duration_us / 1e6
    after = Usage(usage.charge_pc + phase_pc * train.pulses, min(usage.first_start_s, intent.t), end_s)
    shannon_pc = None
    if limits.contact_area_cm2 is not None and limits.shannon_k is not None:
        shannon_pc = 1e6 * (limits.contact_area_cm2 * 10**limits.shannon_k) ** 0.5
    for name, amount, limit, unit in [
        ("amplitude", train.amplitude_ua, limits.amplitude_ua, "uA"),
        ("charge_per_phase", phase_pc, limits.charge_per_phase_pc, "pC"),
        ("shannon_k", phase_pc, shannon_pc, "pC"),
        ("total_charge", after.charge_pc, limits.total_charge_pc, "pC"),
        ("duration", end_s - after.first_start_s - ROUNDING_S, limits.duration_s, "s"),
    ]:
        if limit is not None and amount > limit:
            raise LimitError(f"{amount:,.8g} {unit} is over the {name} limit of {limit:,.8g} {unit}.")
    if checks_rest and (rested_s := intent.t - usage.last_end_s) < limits.rest_s - ROUNDING_S:
        raise LimitError(f"it came {rested_s:.4g} s after the train before, and the rest is {limits.rest_s:g} s.")
    return after
