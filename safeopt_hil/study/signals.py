"""What a study says of its signals: the objective, the constraints and the models."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Literal

from safeopt_devices.units import is_percentage, parse_number, parse_share
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.objective import Objective
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Alive, Constraint, ModelSpec, Schedule, Slope, Study
from safeopt_hil.study import size
from safeopt_hil.study.axes import amount
from safeopt_hil.study.figures import Units, parse_figure, unit_for
from safeopt_hil.study.problems import Keys, Problem, at, choose, spelled
from safeopt_hil.study.schema import ConstraintPart, ModelPart, NoisePart, SchedulePart, StudyFile
from safeopt_hil.study.seeds import by_axis
from safeopt_hil.study.validation import validate

STOP_SDS = 4
"""Unless the study gives `stop_at`, one reading this many noise SDs past the limit halts the run."""
USUAL_RELATIVE = 0.45
"""The relative noise of an evoked response, unless it is given: that of people's muscles just above threshold."""
STAND_IN_FLOOR = 0.01
"""The share of its limit by which a signal with no relative noise is taken to scatter, until that is measured."""
STICKY = 1 / 3
"""The chance that is allowed for, that a person repeats their last rating whatever they felt."""
ANY_ARTIFACT = 1e-30
"""A sensor with the raw sweep gives 0 where it finds no artifact."""


def build_noise(part: NoisePart, keys: Keys) -> Noise:
    if not (part.floor or part.relative):
        raise Problem(keys, "no reading is free of noise. Give a floor or a relative part above zero")
    return Noise(part.floor or 0.0, part.relative, part.shape, part.correlation)


def _constraint_noise(part: ConstraintPart, gp_noise: float | None, keys: Keys) -> Noise:
    """A floor that is left out is measured. `rises_over` marks an evoked response, whose relative part is usual."""
    typed = part.noise or NoisePart.model_validate({})
    if typed.floor is not None:
        return build_noise(typed, (*keys, "noise"))
    relative = typed.relative
    if "relative" not in typed.model_fields_set:
        if gp_noise is not None:
            return Noise(gp_noise)
        if part.rises_over is None:
            raise Problem(keys, "it has no noise. Add, for example, noise: {relative: 0.4}")
        relative = USUAL_RELATIVE
    stand_in = 0.0 if relative else STAND_IN_FLOOR * abs(part.at_most or part.at_least or 1.0)
    return Noise(stand_in, relative, typed.shape, typed.correlation, measured=True)


def _span(typed: Any, axis: Axis) -> tuple[float, bool]:
    """A distance along an axis, and whether it is in the logarithm because it was typed as a percentage."""
    log = is_percentage(typed)
    if log and not axis.ordered:
        raise ValueError(f"{axis.name} has named options, so a percentage of it means nothing. Give a plain number")
    if log and axis.numbers[0] <= 0:
        raise ValueError(f"{axis.name} holds zero or less, where a percentage means nothing. Give an amount instead")
    if (span := parse_share(typed) if log else amount(typed, axis.unit)) <= 0:
        raise ValueError(f"{typed} must be above zero")
    return math.log1p(span) if log else span, log


def _slope(typed: Any, axis: Axis, signal: str, units: Units) -> Slope:
    change, *per = re.split(r"per|/", str(typed)[:200], maxsplit=1, flags=re.IGNORECASE)
    try:
        rate = parse_figure(change, signal, units)
    except ValueError as error:
        raise ValueError(f"{error}. Write a slope as 0.5 per 10%, as 0.1 per 10 uA, or as a number per unit") from None
    if rate < 0:
        raise ValueError("a slope is the most that the signal can change either way, so it cannot be negative")
    if not per:
        return Slope(rate)
    distance = per[0].strip()
    span, log = _span(f"1 {distance}" if distance[:1].isalpha() or distance == "%" else distance, axis)
    return Slope(rate / span, log)


def _rise(part: ConstraintPart, space: Space) -> tuple[float, Slope]:
    """The distance from rest to the limit, and the slope that it gives until rest is measured: as if that were 0."""
    if "amplitude" not in space.names or part.at_most is None or part.at_most <= 0:
        raise ValueError("it needs an amplitude axis and an at_most above zero. Give slopes instead")
    if spelled("amplitude", part.slopes) is not None:
        raise ValueError("it takes the place of the amplitude's slope. Give one of the two")
    span, log = _span(part.rises_over, space.axis("amplitude"))
    return span, Slope(part.at_most / span, log)


def _constraints(
    signal: str, part: ConstraintPart, space: Space, gp_noise: float | None, units: Units
) -> list[Constraint]:
    keys = ("constraints", signal)
    sides: list[tuple[float | None, Literal[1, -1]]] = [(part.at_most, 1), (part.at_least, -1)]
    limits = [(limit, sign) for limit, sign in sides if limit is not None]
    if not limits:
        raise Problem(keys, "it has no limit. Add at_most or at_least")
    if len(limits) == 2 and limits[1][0] >= limits[0][0]:
        raise Problem((*keys, "at_least"), "it must lie below at_most")
    noise = _constraint_noise(part, gp_noise, keys)
    slopes, rise = {}, None
    for name, typed in by_axis(part.slopes, space, (*keys, "slopes")).items():
        with at(*keys, "slopes", name):
            slopes[name] = _slope(typed, space.axis(name), signal, units)
    if part.rises_over is not None:
        with at(*keys, "rises_over"):
            rise, slopes["amplitude"] = _rise(part, space)
    with at(*keys, "worsens_with"):
        worsens = frozenset(choose(name, space.names, "axis") for name in part.worsens_with)
        if named := [name for name in worsens if not space.axis(name).ordered]:
            raise ValueError(f"{named[0]} has named options, which cannot be turned down. Remove it")
    alive = Alive(part.alive.signal, part.alive.at_least) if part.alive else None
    if alive and alive.signal == signal:
        raise Problem((*keys, "alive"), "a silent signal cannot vouch for itself. Name its stimulus artifact")
    unit = unit_for(signal, units)
    made = [
        Constraint(signal, limit, sign, noise, limit, slopes, worsens, alive, unit, rise, STOP_SDS).with_noise(noise)
        for limit, sign in limits
    ]
    if part.stop_at is not None:
        k = max(range(len(made)), key=lambda k: made[k].excess(part.stop_at))
        if len(made) == 2 and made[k].excess(part.stop_at) < 0:
            raise Problem((*keys, "stop_at"), "it lies between the two limits. Put it beyond the one that it guards")
        made[k] = replace(made[k], stop_at=part.stop_at, stop_sds=None)
    if len(made) == 2:  # turning down moves the signal towards its lower limit, so worsens_with is for the upper
        made[1] = replace(made[1], worsens_with=frozenset(), rises_over=None, slopes=slopes)
    return made


def build_constraints(
    file: StudyFile, space: Space, models: dict[str, ModelSpec], units: Units
) -> tuple[Constraint, ...]:
    made = []
    for signal, part in file.constraints.items():
        gp_noise = None if file.certificate == "measured" else models.get(signal, ModelSpec()).noise
        made += _constraints(signal, part, space, gp_noise, units)
    return tuple(made)


def with_sensors(study: Study) -> Study:
    """The study with what its sensors imply: a person may repeat a rating, and a raw sweep has an artifact."""
    made = []
    for each in study.constraints:
        noise = replace(each.noise, sticky=STICKY) if each.signal in study.rated else each.noise
        if noise.measured and (each.signal in study.rated or (study.certificate == "gp" and study.limits is None)):
            if each.rises_over or not noise.relative:
                why = "a rating" if each.signal in study.rated else "a function"
                raise Problem(("constraints", each.signal), f"{why} is not measured at rest. Give its noise a floor")
            noise = replace(noise, measured=False)
        alive = Alive(study.artifacts[each.signal], ANY_ARTIFACT) if each.signal in study.artifacts else None
        made.append(replace(each, noise=noise, alive=each.alive or alive))
    return replace(study, constraints=tuple(made))


def _lengthscale(typed: Any, axis: Axis) -> tuple[float | tuple[float, ...], bool]:
    if not isinstance(typed, list):
        return _span(typed, axis)
    features = 1 if axis.features is None else axis.features.shape[1]
    if len(typed) not in (1, features):
        raise ValueError(
            f"it has {len(typed)} lengthscales, but {axis.name} takes one, or one per feature ({features})"
        )
    return _span(typed[0], axis) if len(typed) == 1 else (tuple(_span(each, axis)[0] for each in typed), False)


def _sigmas(typed: Any, keys: Keys) -> float | Schedule | None:
    if isinstance(typed, dict):
        schedule = validate(SchedulePart, typed, keys)
        return Schedule(schedule.norm_bound, schedule.delta)
    with at(*keys):
        if typed is not None and parse_number(typed) <= 0:
            raise ValueError("it must be above zero")
        return None if typed is None else parse_number(typed)


def _model(part: ModelPart, space: Space, keys: Keys) -> ModelSpec:
    typed = part.lengthscales
    if list(typed) == [""]:  # one lengthscale for every axis that varies
        typed = {axis.name: typed[""] for axis in space.axes if len(axis) > 1}
    spans = {}
    for name, each in by_axis(typed, space, (*keys, "lengthscales")).items():
        with at(*keys, "lengthscales", name):
            spans[name] = _lengthscale(each, space.axis(name))
    lengthscales = {name: span for name, (span, _) in spans.items()}
    log_axes = frozenset(name for name, (_, log) in spans.items() if log)
    sigmas = _sigmas(part.sigmas, (*keys, "sigmas"))
    return ModelSpec(part.kernel, lengthscales, log_axes, part.mean, part.sd, part.noise, sigmas)


def build_models(file: StudyFile, space: Space, objective: Objective) -> dict[str, ModelSpec]:
    """Keyed by a constraint's signal or the objective's name. An objective of one signal answers to both names."""
    modelled = _modelled_names(file.constraints, space, objective)
    own = list(objective.weights) if len(objective.weights) == 1 else []
    models: dict[str, ModelSpec] = {}
    for typed, part in file.model.items():
        with at("model", typed):
            if typed not in modelled and not own and spelled(typed, objective.weights):
                raise ValueError("a weighted objective has one model, for the sum. Put it under model.objective")
            name = choose(typed, list(dict.fromkeys([*modelled, *own, "objective"])), "signal")
            spec = _model(part, space, ("model", typed))
            if name in own and name not in modelled:
                spec = _scaled(spec, objective.weights[name])
            if (name := name if name in modelled else objective.name) in models:
                raise ValueError(f"{name} already has a model. Keep one")
            models[name] = spec
    return models


def _scaled(spec: ModelSpec, weight: float) -> ModelSpec:
    """The model of weight × the signal."""
    sd, noise = (each and abs(weight) * each for each in (spec.sd, spec.noise))
    return replace(spec, mean=spec.mean and weight * spec.mean, sd=sd, noise=noise)


def _modelled_names(constrained: Collection[str], space: Space, objective: Objective) -> list[str]:
    """The names that get a GP. Too many are refused, since each keeps several arrays over the grid."""
    modelled = list(dict.fromkeys([objective.name, *constrained, *(each.signal for each in objective.provided)]))
    with at("constraints"):
        if "objective" in constrained and objective.name == "objective" and dict(objective.weights) != {"objective": 1}:
            raise ValueError("the name objective is taken by the weighted sum. Rename that signal")
        size.require_at_most(len(constrained), size.CONSTRAINTS, "constraints", "Use fewer.")
        what = f"settings × signals ({space.size:,} × {len(modelled)})"
        size.require_at_most(space.size * len(modelled), size.SETTINGS_TIMES_SIGNALS, what, "Use a coarser grid.")
    return modelled
