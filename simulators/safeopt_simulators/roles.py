"""What each of a study's signals stands for in the model: a muscle or a rating, with its size, rest and noise.

The study may choose among the subjects that the model has. It never gets a muscle that does what none would.
"""

from dataclasses import dataclass, replace

from safeopt_devices.prompt import PromptConfig
from safeopt_devices.signal_units import factor
from safeopt_hil.domain.doublets import doublet_signals
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.objective import Condition
from safeopt_hil.domain.study import Constraint, ModelSpec, Study
from safeopt_simulators.subject import wanted_signals

USUAL_SIZES = {"mV": 2.0, "mV*ms": 10.0}
"""The plateau of a muscle's EMG, peak to peak and as an area. Only EMG rests above zero, by its own noise."""
MECHANICAL_UNITS = ("N", "N*m", "deg", "mm", "g", "m/s2", "counts", "%", "a.u.")
"""What else a twitch may be measured in."""
LIMIT_SHARE, NEEDED_SHARE = 0.3, 0.6
"""Where an upper limit, and a response that is asked for, lie on a curve whose size follows from them."""
LIMIT_FITS, LEVEL_FITS = (0.1, 0.7), (0.02, 0.7)
"""The shares of a usual size between which a constraint's limit, or any other level, leaves that size as it is."""
REST_SHARE, REST_OF_LEVEL = 0.01, 0.25
"""EMG rests at this share of its plateau, and at no more than this share of the lowest level that the study names."""
FLOOR_OF_REST, FLOOR_SHARE = 0.2, 0.01
"""A floor that the study leaves out is this share of the resting level or, with none, of the plateau."""


class CannotSimulate(StudyError):
    """The study is valid, and the model spinal cord has no subject that it describes."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The simulator cannot model this study: {cause}. To try it as it is, replay a table of your own trials "
            "with --recording, or run it on your own devices."
        )


@dataclass(frozen=True)
class Role:
    """The mean is `rest` with nothing recruited, and `rest + height` with everything. Only a rating may fall.

    Attributes:
        is_sized: Whether the study's `scale` gives the height, which must then stay as it is.
    """

    signal: str
    rest: float
    height: float
    noise: Noise
    constraints: tuple[Constraint, ...]
    rating: tuple[float, float] | None
    purpose: str
    is_sized: bool = False


def roles_for(study: Study) -> list[Role]:
    """Also for signals that a sensor names and nothing else uses. Raises CannotSimulate."""
    checks = {check.signal for check in (study.contact, *(each.alive for each in study.constraints)) if check}
    named = [name for sensor in study.sensors for name in sensor.signal_names() or () if name not in checks]
    ratings, derived = rating_scales(study), doublet_signals(study.doublets)
    signals = [signal for signal in dict.fromkeys([*wanted_signals(study), *named]) if signal not in derived]
    return [_rating(study, name, ratings[name]) if name in ratings else _muscle(study, name) for name in signals]


def rating_scales(study: Study) -> dict[str, tuple[float, float]]:
    """The ends of the scale of each signal that a person rates."""
    scales: dict[str, tuple[float, float]] = {}
    for sensor in study.sensors:
        if isinstance(sensor, PromptConfig):
            scales |= {name: (scale.low, scale.high) for name, scale in sensor.signals.items()}
        elif sensor.rated:
            scales |= dict.fromkeys(sensor.signal_names() or (), (0.0, 10.0))
    return scales


def _rating(study: Study, signal: str, scale: tuple[float, float]) -> Role:
    """Discomfort rises from the foot of its scale. Comfort, which has only to stay high, falls from the top."""
    constraints, (low, high) = _constraints(study, signal), scale
    signs = {each.sign for each in constraints} or {c.sign for c in study.objective.provided if c.signal == signal}
    is_sought = study.objective.weights.get(signal, 0) > 0
    falls = signs == {-1} and (not is_sought or any("amplitude" in each.worsens_with for each in constraints))
    rest, height = (high, low - high) if falls else (low, high - low)
    noise = _noise(study, signal, FLOOR_SHARE * (high - low))
    return Role(signal, rest, height, noise, constraints, scale, "a side effect" if falls else _purpose(study, signal))


def _muscle(study: Study, signal: str) -> Role:
    _require_a_muscle(study, signal)
    objective, constraints, emg = study.objective, _constraints(study, signal), _emg_size(study.unit(signal))
    scale = objective.scale and objective.scale / max(map(abs, objective.weights.values()))
    is_sized = bool(scale) and signal in objective.weights
    if not is_sized and study.unit(signal) != study.unit(objective.name):
        scale = None
    caps = [each.limit for each in constraints if each.sign > 0]
    needs = [each.limit for each in constraints if each.sign < 0]
    needs += [each.limit for each in objective.provided if each.signal == signal and each.sign < 0]
    needs += [objective.thresholds[signal]] if signal in objective.thresholds else []
    wishes = [each.limit for each in objective.provided if each.signal == signal and each.sign > 0]
    height = scale or emg or 1.0
    level = max(needs or wishes, default=0.0)
    if caps and not is_sized:
        height = scale if scale and _fits(caps[0] / scale, LIMIT_FITS) else caps[0] / LIMIT_SHARE
    elif level > 0 and not (is_sized or _fits(level / height, LEVEL_FITS)):
        height = level / (NEEDED_SHARE if needs else LIMIT_SHARE)
    levels = [each for each in (*caps, *needs, *wishes) if each > 0]
    rest = min([REST_SHARE * height, *(REST_OF_LEVEL * each for each in levels)]) if emg else 0.0
    noise = replace(_noise(study, signal, FLOOR_OF_REST * rest or FLOOR_SHARE * height), rest=rest)
    constraints = tuple(each.with_noise(noise) for each in constraints)
    return Role(signal, rest, height, noise, constraints, None, _purpose(study, signal), is_sized)


def _require_a_muscle(study: Study, signal: str) -> None:
    unit = study.unit(signal)
    is_twitch = not unit or _emg_size(unit) or any(factor(unit, each) for each in MECHANICAL_UNITS)
    if not is_twitch and signal in wanted_signals(study):
        raise CannotSimulate(f"{signal} is in {unit}, and it has only muscles' responses and a person's ratings")
    bounds: list[Constraint | Condition] = [*study.constraints, *study.objective.provided]
    for bound in bounds:
        if bound.signal == signal and bound.sign > 0 and bound.limit <= 0:
            raise CannotSimulate(f"'{bound}' needs a signal that rests below zero, and a muscle's response never does")
    for each in _constraints(study, signal):
        if each.sign < 0 and (each.worsens_with or signal not in study.objective.signals):
            raise CannotSimulate(
                f"'{each}' guards against a fall, and a muscle's response only rises with current. "
                "A response that the result must have goes under objective.provided"
            )
        if "electrode" in each.worsens_with:
            raise CannotSimulate(f"{signal} worsens with the electrode, and its electrodes are in no such order")


def _constraints(study: Study, signal: str) -> tuple[Constraint, ...]:
    return tuple(each for each in study.constraints if each.signal == signal)


def _emg_size(unit: str) -> float | None:
    return next((size * by for each, size in USUAL_SIZES.items() if unit and (by := factor(each, unit))), None)


def _fits(share: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] < share < bounds[1]


def _purpose(study: Study, signal: str) -> str:
    if signal in study.objective.targets:
        return "a target"
    is_side_effect = _constraints(study, signal) and signal not in study.objective.weights
    return "a side effect" if is_side_effect else "a bystander"


def _noise(study: Study, signal: str, usual_floor: float) -> Noise:
    """As the study declares it, with this floor where that is left out."""
    declared = study.objective.noise if signal in study.objective.signals else None
    if noise := next((each.noise for each in _constraints(study, signal)), None):
        return replace(noise, floor=usual_floor) if noise.measured else noise
    if declared:
        return replace(declared, floor=declared.floor or usual_floor)
    if (sd := study.models.get(signal, ModelSpec()).noise) is not None:
        return Noise(sd)
    return Noise(usual_floor, max((each.noise.relative for each in study.constraints), default=0.25))
