"""The study's `doublets`, and what may be asked of their signals: docs/doublets.md."""

from collections.abc import Sequence
from dataclasses import replace

from safeopt_devices.protocols import FIRST, SECOND
from safeopt_hil.domain.doublets import RATIO, SUPPRESSION, doublet_signals
from safeopt_hil.domain.objective import Condition, Objective
from safeopt_hil.domain.study import Study
from safeopt_hil.study.figures import Units, unit_for
from safeopt_hil.study.problems import Problem, hint, spelled

KEYS = ("doublets",)


def with_pulse_units(units: Units, muscles: Sequence[str]) -> dict[str, str]:
    """Each pulse is read in its muscle's unit."""
    own = {muscle + pulse: unit_for(muscle, units) for muscle in muscles for pulse in (FIRST, SECOND)}
    return {**units, **{name: unit for name, unit in own.items() if unit}}


def with_doublets(study: Study, typed: Sequence[str]) -> Study:
    if not typed:
        return study
    used = [*study.signals, *(name for sensor in study.sensors for name in sensor.signal_names() or ())]
    used += [name.removesuffix(ending) for name in used for ending in (FIRST, SECOND, RATIO, SUPPRESSION)]
    muscles = tuple(dict.fromkeys(spelled(name, dict.fromkeys(used)) or name for name in typed))
    _require_known_names(study, muscles, used)
    space = study.space
    if study.limits and ("pulses" not in space.names or space.axis("pulses").values != (2,) or study.waveform.ramp_us):
        raise Problem(KEYS, "a doublet is two equal pulses. Put pulses: 2 and a frequency in the space, with no ramp")
    if rated := [muscle for muscle in muscles if muscle in study.rated]:
        raise Problem(KEYS, f"{rated[0]} is a rating, and a person cannot rate each pulse. Name a muscle")
    capped = {each.signal for each in study.constraints if each.sign > 0}
    for each in study.constraints:
        if (muscle := doublet_signals(muscles).get(each.signal)) and muscle not in capped:
            raise Problem(
                ("constraints", each.signal),
                f"this alone would not show that the sensor of {muscle} can see, or limit its response. "
                f"Add a constraint on {muscle} too, with at_most",
            )
    return replace(study, doublets=muscles, objective=_needing_a_response(study.objective, muscles))


def _require_known_names(study: Study, muscles: Sequence[str], used: Sequence[str]) -> None:
    """A misspelt ratio would be taken for a signal that some sensor sends."""
    if unused := [muscle for muscle in muscles if muscle not in used]:
        raise Problem(KEYS, f"no objective, constraint or sensor has {unused[0]}. {hint(unused[0], study.signals)}")
    for signal in study.signals:
        if (meant := spelled(signal, doublet_signals(muscles))) not in (None, signal):
            raise Problem(KEYS, f"the study has {signal}, and the doublet's signal is {meant}. Spell it so")


def _needing_a_response(objective: Objective, muscles: Sequence[str]) -> Objective:
    """Silence has a low ratio, and is no reflex. So a wish for a low ratio becomes one for a high suppression."""
    other = {muscle + RATIO: muscle + SUPPRESSION for muscle in muscles}
    other |= {suppression: ratio for ratio, suppression in other.items()}
    weights: dict[str, float] = {}
    for signal, weight in objective.weights.items():
        turned = signal in other and weight < 0 and not objective.selective
        name = other[signal] if turned else signal
        weights[name] = weights.get(name, 0.0) + (-weight if turned else weight)
    provided = tuple(
        Condition(other[each.signal], round(1 - each.limit, 12), -1) if each.signal in other and each.sign > 0 else each
        for each in objective.provided
    )
    return replace(objective, weights=weights, provided=provided)
