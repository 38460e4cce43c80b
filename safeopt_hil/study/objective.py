"""From a study's `objective` section to an `Objective`: docs/objectives.md."""

from collections.abc import Collection, Mapping
from typing import Literal, cast

from safeopt_devices.signal_units import factor
from safeopt_hil.domain.objective import DOSE_UNITS, Condition, Dose, Objective
from safeopt_hil.domain.study import Study
from safeopt_hil.study import size
from safeopt_hil.study.figures import Units, parse_figure, unit_for, with_figures
from safeopt_hil.study.problems import Keys, Problem, at, repeated, spelled
from safeopt_hil.study.schema import ConditionPart, ObjectivePart, StudyFile
from safeopt_hil.study.signals import build_noise

KEYS: Keys = ("objective",)
FORMS = ("maximize", "minimize", "weights", "selectivity", "thresholds")


def build_objective(file: StudyFile, units: Units) -> Objective:
    """`file` has its `scale` and `noise` as plain numbers already."""
    part = file.objective
    if sum(getattr(part, form) is not None for form in FORMS) != 1:
        raise Problem(KEYS, f"give one of {', '.join(FORMS[:-1])} and {FORMS[-1]}")
    if bool(part.selectivity) != bool(part.against):
        raise Problem(KEYS, "selectivity and against go together, as in {selectivity: ta, against: [sol, trunk]}")
    with at(*KEYS):
        named = len(part.against) + len(part.provided) + len(part.thresholds or ())
        size.require_at_most(named, size.CONSTRAINTS, "signals", "Use fewer.")
    provided = _conditions(part.provided, file.constraints, units)
    least = _dose(part.minimize) if provided else None
    thresholds = _thresholds(part, file.constraints, units)
    if least:
        weights = {_doing_the_job(least, provided): 1.0}
    elif thresholds:
        weights = {next(iter(thresholds)): 1.0}
    else:
        weights = _weights(part, file.constraints, units)
    noise = build_noise(part.noise, (*KEYS, "noise")) if part.noise else None
    selective = next(iter(weights)) if part.selectivity else None
    return Objective(weights, part.scale, noise, provided, least, selective, thresholds)


def _as_constrained(typed: str, constrained: Collection[str]) -> str:
    """`Trunk` here and `trunk` under constraints are one signal."""
    return spelled(typed, constrained) or typed


def _dose(name: str | None) -> Dose | None:
    return cast(Dose | None, spelled(name or "", DOSE_UNITS))


def _weights(part: ObjectivePart, constrained: Collection[str], units: Units) -> dict[str, float]:
    if part.selectivity:
        target, *others = (_as_constrained(name, constrained) for name in (part.selectivity, *part.against))
        if twice := repeated([target, *others]):
            raise Problem((*KEYS, "against"), f"{twice[0]} is named twice. Name each signal once")
        return {target: 1.0} | {name: -_in_unit_of(target, name, units) / len(others) for name in others}
    weights = {part.maximize: 1.0} if part.maximize else {part.minimize: -1.0} if part.minimize else part.weights
    if not weights or not any(weights.values()):
        raise Problem((*KEYS, "weights"), "give at least one signal a weight other than zero")
    return weights


def _in_unit_of(target: str, other: str, units: Units) -> float:
    """What turns a reading of the other signal into the target's unit."""
    wanted, given = unit_for(target, units), unit_for(other, units)
    if wanted == given:
        return 1.0
    if wanted and given and (scaled := factor(given, wanted)):
        return scaled
    raise Problem(
        (*KEYS, "against"),
        f"selectivity subtracts {other} ({given or 'no unit'}) from {target} ({wanted or 'no unit'}). Give them "
        f"like units under signals, or put {other} under provided",
    )


def _conditions(
    parts: Mapping[str, ConditionPart], constrained: Collection[str], units: Units
) -> tuple[Condition, ...]:
    made = []
    for typed, part in parts.items():
        signal, keys = _as_constrained(typed, constrained), (*KEYS, "provided", typed)
        part = with_figures(part, signal, units, keys)
        sides: list[tuple[float | None, Literal[1, -1]]] = [(part.at_most, 1), (part.at_least, -1)]
        own = [Condition(signal, limit, sign, unit_for(signal, units)) for limit, sign in sides if limit is not None]
        if not own:
            raise Problem(keys, "it sets no condition. Add at_most or at_least")
        if len(own) == 2 and own[1].limit >= own[0].limit:
            raise Problem((*keys, "at_least"), "it must lie below at_most")
        made += own
    return tuple(made)


def _doing_the_job(dose: Dose, provided: tuple[Condition, ...]) -> str:
    if needed := [each.signal for each in provided if each.sign < 0]:
        return needed[0]
    raise Problem(
        (*KEYS, "provided"),
        f"the least {dose} is none at all, unless something has to respond. Add, for example, ta: {{at_least: 0.5}}",
    )


def _thresholds(part: ObjectivePart, constrained: Collection[str], units: Units) -> dict[str, float]:
    if part.thresholds is None:
        return {}
    if part.provided:
        raise Problem((*KEYS, "provided"), "thresholds are found for every electrode, under no condition. Remove it")
    if not part.thresholds:
        raise Problem((*KEYS, "thresholds"), "give at least one signal its level, as in {ta: 0.1}")
    levels = {}
    for typed, level in part.thresholds.items():
        with at(*KEYS, "thresholds", typed):
            signal = _as_constrained(typed, constrained)
            levels[signal] = parse_figure(level, signal, units)
            if levels[signal] <= 0:
                raise ValueError("a threshold's level must be above zero")
    return levels


def check_objective(study: Study) -> None:
    """Refuse an objective that the rest of the study leaves no way to meet."""
    objective, names = study.objective, study.space.names
    if (objective.least or objective.thresholds) and "amplitude" not in names:
        raise Problem(KEYS, f"it needs an axis called amplitude, and this study has only {', '.join(names)}")
    if objective.least == "charge" and "pulse_width" not in names:
        raise Problem(KEYS, "a charge needs a pulse_width. Add one to the space, or minimize amplitude")
    for condition in objective.provided:
        for each in study.constraints:
            if each.signal == condition.signal and each.sign != condition.sign and each.excess(condition.limit) >= 0:
                raise Problem(
                    (*KEYS, "provided"), f"no setting can have both '{condition}' and '{each}'. Change one of them"
                )


def check_dose_name(study: Study, file: StudyFile) -> None:
    """`minimize: charge` is the dose if it has conditions, and else a signal. Refuse it where that may surprise."""
    objective = study.objective
    if _dose(name := file.objective.minimize):
        declared = [each for sensor in study.sensors for each in sensor.signal_names() or ()]
        is_signal = name in {*file.constraints, *file.model, *file.signals, *file.objective.provided, *declared}
        as_signal = f"To minimise a signal called {name}, write weights: {{{name}: -1}}"
        if objective.least and is_signal:
            raise Problem(KEYS, f"{name} is both a dose and a signal here. Rename the signal. {as_signal}")
        if not objective.least and not is_signal and study.limits:
            remedy = "Add, for example, provided: {ta: {at_least: 0.5}}"
            raise Problem(
                KEYS, f"the least {name} is none at all, unless something has to respond. {remedy}. {as_signal}"
            )
