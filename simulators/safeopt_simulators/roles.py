"""What each of a study's signals stands for in the model: its size, its direction and its noise."""

from dataclasses import dataclass

from safeopt_devices.prompt import PromptConfig
from safeopt_hil.domain.study import Constraint, ModelSpec, Noise, Study
from safeopt_simulators.subject import wanted_signals

LIMIT_SHARE = 0.3
"""Where a limit lies on a side effect's curve, if nothing else gives the signal's size."""


@dataclass(frozen=True)
class Role:
    """The mean is `rest` with nothing recruited, and `rest + height` with everything. `height` may be negative."""

    signal: str
    rest: float
    height: float
    noise: Noise
    constraints: tuple[Constraint, ...]
    rating: tuple[float, float] | None
    purpose: str


def roles_for(study: Study) -> list[Role]:
    """Also for signals that a sensor names and nothing else uses."""
    checks = {check.signal for check in (study.contact, *(each.alive for each in study.constraints)) if check}
    named = [name for sensor in study.sensors for name in sensor.signal_names() or () if name not in checks]
    ratings = rating_scales(study)
    return [_role(study, signal, ratings.get(signal)) for signal in dict.fromkeys([*wanted_signals(study), *named])]


def rating_scales(study: Study) -> dict[str, tuple[float, float]]:
    """The ends of the scale of each signal that a person rates."""
    scales: dict[str, tuple[float, float]] = {}
    for sensor in study.sensors:
        if isinstance(sensor, PromptConfig):
            scales |= {name: (scale.low, scale.high) for name, scale in sensor.signals.items()}
        elif sensor.rated:
            scales |= dict.fromkeys(sensor.signal_names() or (), (0.0, 10.0))
    return scales


def _role(study: Study, signal: str, rating: tuple[float, float] | None) -> Role:
    constraints = tuple(each for each in study.constraints if each.signal == signal)
    targeted = signal in study.objective.weights
    scale = study.objective.scale
    if scale is not None:
        scale /= max(map(abs, study.objective.weights.values()))
    rest, height = (rating[0], rating[1] - rating[0]) if rating else (0.0, scale or 1.0)
    if constraints:
        first = max(constraints, key=lambda each: each.sign)
        falls = first.sign < 0 and ("amplitude" in first.worsens_with or not targeted)
        if rating:
            rest, height = (rest + height, -height) if falls else (rest, height)
        elif falls:
            height = first.limit / (1 - LIMIT_SHARE) if first.limit > 0 else height
            rest, height = first.limit + LIMIT_SHARE * height, -height
        elif first.limit <= 0:
            rest = first.limit - LIMIT_SHARE * height if first.sign > 0 else 0.0
        elif scale is None or not (targeted or 0.1 < first.limit / scale < 0.7):
            height = first.limit / LIMIT_SHARE
    purpose = "a target" if study.objective.weights.get(signal, 0) > 0 else "a bystander"
    if constraints and not targeted:
        purpose = "a side effect"
    return Role(signal, rest, height, _noise(study, signal, height, constraints), constraints, rating, purpose)


def _noise(study: Study, signal: str, height: float, constraints: tuple[Constraint, ...]) -> Noise:
    if constraints:
        return constraints[0].noise
    if study.objective.noise and signal in study.objective.weights:
        return study.objective.noise
    if (sd := study.models.get(signal, ModelSpec()).noise) is not None:
        return Noise(sd)
    return Noise(0.01 * abs(height), max((each.noise.relative for each in study.constraints), default=0.25))
