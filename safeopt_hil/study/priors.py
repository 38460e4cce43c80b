"""Each signal's prior: what the study says of it, and defaults from the declared noise and limits for the rest."""

import math
from dataclasses import dataclass
from itertools import chain

from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.study import ModelSpec, RestLevel, Schedule, Study

POOLED_ROWS = 3000
"""About the most rows that a GP reaches where it only steers, and so may pool its readings."""


@dataclass(frozen=True)
class Prior:
    mean: float
    sd: float
    noise: Noise
    sigmas: float | Schedule

    def multiplier(self, log_det: float) -> float:
        """What multiplies the posterior's SD, given ln det(I + K / noise)."""
        if isinstance(self.sigmas, Schedule):
            return self.sigmas.norm_bound + math.sqrt(log_det + 2 * math.log(1 / self.sigmas.delta))
        return self.sigmas


def modelled(study: Study) -> tuple[str, ...]:
    """The names that have a GP: the objective's, then the signals of the constraints and of the conditions."""
    bounded = (each.signal for each in study.constraints), (each.signal for each in study.objective.provided)
    return tuple(dict.fromkeys([study.objective.name, *chain(*bounded)]))


def resting(study: Study, name: str) -> RestLevel:
    """Where a modelled name rests, and its scatter there. Both are 0 until they are measured, or if a GP certifies."""
    weights = study.objective.weights if name == study.objective.name else {name: 1.0}
    known = study.at_rest if study.certificate == "measured" else {}
    terms = [(weight, known[signal]) for signal, weight in weights.items() if signal in known]
    return RestLevel(math.fsum(w * level.mean for w, level in terms), math.hypot(*(w * level.sd for w, level in terms)))


def declared_scale(study: Study, name: str) -> float | None:
    """A large value of a signal, if the study gives any sign of one."""
    if (sd := study.models.get(name, ModelSpec()).sd) is not None:
        return 2 * sd
    if name == study.objective.name and study.objective.scale is not None:
        return study.objective.scale
    limits = [max(2 * abs(c.limit), 20 * c.noise.floor) for c in study.constraints if c.signal == name]
    if limits:
        return max(limits) or 1.0
    if name == study.objective.name and not study.objective.least:  # a condition on it says little of its largest value
        return None
    rooms = [abs(each.limit - resting(study, name).mean) for each in study.objective.provided if each.signal == name]
    return 2 * max(rooms, default=0.0) or None


def prior_for(study: Study, name: str, scale: float) -> Prior:
    spec = study.models.get(name, ModelSpec())
    constraints = [each for each in study.constraints if each.signal == name]
    sd = scale / 2 if spec.sd is None else spec.sd
    sigmas = (2.0 if study.certificate == "measured" else 3.0) if spec.sigmas is None else spec.sigmas
    mean, rest = spec.mean, resting(study, name)
    if mean is None:  # no response, unless that alone would pass for safe
        mean = next((c.limit for c in constraints if c.excess(0.0) < -sd), rest.mean)
    if spec.noise is not None:
        noise = Noise(spec.noise)
    elif constraints:
        noise = constraints[0].noise
    else:
        each = study.objective.noise or Noise(0.02 * scale, max(c.noise.relative for c in study.constraints))
        floor = each.floor * math.hypot(*study.objective.weights.values())
        if name != study.objective.name:  # a condition's signal may have another unit than the objective's floor
            floor = 0.02 * scale
        noise = Noise(max(floor, rest.sd), each.relative, rest=rest.mean)
    return Prior(mean, sd, noise, sigmas)


def check_priors(study: Study) -> None:
    """Refuse a prior whose bounds meet a limit before there is any reading, if the certificate trusts the GP."""
    if study.certificate == "measured":
        return
    for constraint in study.constraints:
        prior = prior_for(study, constraint.signal, declared_scale(study, constraint.signal) or 1.0)
        bound = prior.mean + constraint.sign * prior.multiplier(0.0) * prior.sd
        if constraint.excess(bound) <= 0:
            raise StudyError(
                f"The prior for {constraint.signal} would certify settings by itself: with no readings its bound is "
                f"{bound:g}, which already meets '{constraint}'. Raise sd or sigmas under model.{constraint.signal}, "
                "or move its mean towards the limit."
            )


def bytes_needed(study: Study) -> int:
    """About the most that the models hold: for each signal, arrays over D and L⁻¹; for each kernel, its cached rows."""
    names, longest = modelled(study), max(study.space.shape)
    kernels = len({study.models.get(name, ModelSpec()).kernel_key for name in names})
    per_signal = (
        5 * study.space.size
        + (min(study.trials, POOLED_ROWS) if study.certificate == "measured" else study.trials) ** 2
    )
    return 8 * (len(names) * per_signal + kernels * min(study.trials, longest) * longest)
