"""Large studies for `benchmarks.scaling`, with subjects that obey them and cost next to nothing to read."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from safeopt_hil.domain.space import Floats, Setting

LIMIT, NOISE = 1.0, 0.03


class Case(NamedTuple):
    """Every study has an objective apart from its constraints.

    Attributes:
        space: "grid" (four plain axes), "stimulation" (electrode, amplitude, width and frequency), "options" (one axis
            of them, with four features each) or "line" (one ordered axis).
        wide: Whether the side effects rise gently, so that S_t becomes most of D, or steeply, so that it stays small.
    """

    space: str
    settings: int
    certificate: str = "measured"
    strategy: str = "safeopt-goal"
    wide: bool = True
    trials: int = 300
    constraints: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        if self.space in ("options", "line"):
            return (self.settings,)
        if self.space == "grid":
            return (math.ceil(self.settings**0.25),) * 4
        side = max(each for each in (2, 5, 10, 25, 50) if 64 * each**3 <= self.settings)
        return 16, math.ceil(self.settings / 16 / side**2), side, side

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class _Layout(NamedTuple):
    """`place` puts a setting in a unit cube, and `slopes` gives a constraint's keys for a slope in that cube."""

    space: dict[str, Any]
    seeds: list[dict[str, Any]]
    lengthscales: dict[str, Any]
    place: Callable[[Setting], Floats]
    slopes: Callable[[float], dict[str, Any]]


def _plain(shape: tuple[int, ...]) -> _Layout:
    names = [f"x{k}" for k in range(len(shape))]
    return _Layout(
        {name: {"from": 0, "to": 1, "count": count} for name, count in zip(names, shape, strict=True)},
        [dict.fromkeys(names, 0)],
        dict.fromkeys(names, 0.7),
        lambda setting: np.array([setting[name] for name in names]),
        lambda slope: {"slopes": dict.fromkeys(names, slope), "worsens_with": names[:1]},
    )


def _options(count: int, rng: np.random.Generator) -> _Layout:
    features = rng.uniform(size=(count, 4))
    features[0] = 0
    return _Layout(
        {"option": {"options": {f"o{k}": row for k, row in enumerate(features.tolist())}}},
        [{"option": "o0"}],
        {"option": 0.7},
        lambda setting: features[int(str(setting["option"])[1:])],
        lambda slope: {"slopes": {"option": 2 * slope}},
    )


def _stimulation(shape: tuple[int, ...]) -> _Layout:
    spans = {"amplitude": (100, 1100, "uA"), "pulse_width": (100, 500, "us"), "frequency": (10, 110, "Hz")}
    space: dict[str, Any] = {"electrode": {"options": {f"E{k}": [k // 4, k % 4] for k in range(shape[0])}}}
    for (name, (low, high, unit)), count in zip(spans.items(), shape[1:], strict=True):
        space[name] = {"from": f"{low} {unit}", "to": f"{high} {unit}", "count": count}

    def place(setting: Setting) -> Floats:
        shares = [(float(setting[name]) - low) / (high - low) for name, (low, high, _) in spans.items()]
        return np.array([*shares, int(str(setting["electrode"])[1:]) // 4 / 3])

    def slopes(slope: float) -> dict[str, Any]:
        rates = {name: f"{slope} per {high - low} {unit}" for name, (low, high, unit) in spans.items()}
        return {"slopes": rates | {"electrode": slope / 3}, "worsens_with": ["amplitude", "pulse_width"]}

    return _Layout(
        space,
        [{"electrode": "all"} | {name: f"{low} {unit}" for name, (low, _, unit) in spans.items()}],
        {"electrode": 2} | {name: f"{0.7 * (high - low)} {unit}" for name, (low, high, unit) in spans.items()},
        place,
        slopes,
    )


def build(case: Case, rng: np.random.Generator) -> tuple[dict[str, Any], Callable[[Setting], dict[str, float]]]:
    """The study, and a function that gives the readings at a setting."""
    if case.space == "options":
        layout = _options(case.settings, rng)
    else:
        layout = _stimulation(case.shape) if case.space == "stimulation" else _plain(case.shape)
    dimensions = 1 if case.space == "line" else 4
    slope = (1.5 if case.wide else 4.0) / dimensions
    weights = rng.uniform(0.8, 1.0, (case.constraints, dimensions)) * slope
    if case.space == "stimulation":
        weights[:, -1] = np.minimum(weights[:, -1], 0.4)  # so that every electrode's seed is safe
    peak = rng.uniform(0.5, 0.9, dimensions)
    sides = [f"side{k}" for k in range(case.constraints)]

    def respond(setting: Setting) -> dict[str, float]:
        point = layout.place(setting)
        means = [math.exp(-np.square(point - peak).sum()), *(weights @ point)]
        return dict(zip(["target", *sides], (means + NOISE * rng.normal(size=len(means))).tolist(), strict=True))

    model = {"kernel": "se", "lengthscales": layout.lengthscales, "mean": 0.5, "sd": 1, "noise": NOISE}
    constraint = {"at_most": LIMIT, "noise": {"floor": NOISE}} | layout.slopes(slope)
    study = {
        "space": layout.space,
        "seeds": layout.seeds,
        "objective": {"maximize": "target", "scale": 1},
        "constraints": dict.fromkeys(sides, constraint),
        "model": dict.fromkeys(["target", *sides], model),
        "certificate": case.certificate,
        "strategy": case.strategy,
        "trials": case.trials,
    }
    return study, respond
