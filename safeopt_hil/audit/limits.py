"""The train that a setting means, and the hard limits on it: "limits" in docs/study-file.md."""

import math
from typing import NamedTuple

from safeopt_devices.errors import TrainError
from safeopt_hil.domain.records import Intent
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study

ROUNDING_S = 1e-6


class Usage(NamedTuple):
    """What the trains so far have used up."""

    charge_pc: int = 0
    first_start_s: float = math.inf
    last_end_s: float = -math.inf


def usage_after(study: Study, usage: Usage, index: int, intent: Intent, checks_rest: bool) -> Usage:
    """The usage with one more train. Raises TrainError if that is not its setting's train, or breaks a limit."""
    if (limits := study.limits) is None:
        return usage
    train = train_for(study, index)
    for name in vars(train) | intent.train:
        if (sent := intent.train.get(name)) != (meant := vars(train).get(name)):
            raise TrainError(f"the train sent had {name} {sent}, and its setting means {meant}.")
    phase_pc, end_s = train.amplitude_ua * train.width_us, intent.t + train.duration_us / 1e6
    after = Usage(usage.charge_pc + phase_pc * train.pulses, min(usage.first_start_s, intent.t), end_s)
    for name, amount, limit, unit in [
        ("amplitude", train.amplitude_ua, limits.amplitude_ua, "uA"),
        ("charge_per_phase", phase_pc, limits.charge_per_phase_pc, "pC"),
        ("shannon_k", phase_pc, limits.shannon_pc, "pC"),
        ("total_charge", after.charge_pc, limits.total_charge_pc, "pC"),
        ("duration", end_s - after.first_start_s - ROUNDING_S, limits.duration_s, "s"),
    ]:
        if limit is not None and amount > limit:
            raise TrainError(f"{amount:,.8g} {unit} is over the {name} limit of {limit:,.8g} {unit}.")
    if checks_rest and (rested_s := intent.t - usage.last_end_s) < limits.rest_s - ROUNDING_S:
        raise TrainError(f"it came {rested_s:.4g} s after the train before, and the rest is {limits.rest_s:g} s.")
    return after
