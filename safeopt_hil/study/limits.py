"""From the `limits` section to the hard limits, and to the settings that they leave."""

from typing import Any

import numpy as np

from safeopt_hil.domain.array import Array
from safeopt_hil.domain.space import Space
from safeopt_hil.domain.stimulus import phase_charge_pc
from safeopt_hil.domain.study import Limits
from safeopt_hil.domain.waveform import Waveform
from safeopt_hil.study.problems import Problem
from safeopt_hil.study.schema import LimitsPart


def _contact_areas(part: LimitsPart, array: Array | None) -> dict[str, float]:
    """Every contact's area, or none. With no array there is one contact, whose name is empty."""
    own, names = (array.areas_cm2, array.contacts) if array else ({}, ("",))
    areas = {name: area for name in names if (area := own.get(name, part.contact_area))}
    if len(areas) != (0 if part.shannon_k is None else len(names)):
        given = "contact_area" if part.shannon_k is None else "shannon_k"
        advice = "Give shannon_k and every contact's area, or neither" if own else "Give both, or neither"
        raise Problem(("limits", given), f"contact_area and shannon_k set one limit together. {advice}")
    return areas


def build_limits(part: LimitsPart, array: Array | None, routed: bool) -> Limits:
    """A router only ties contacts together, so behind one any contact may carry all of the current."""
    areas = _contact_areas(part, array)
    by_configuration = {
        name: min(areas[contact] * (1 if routed else (100 / percent) ** 2) for contact, percent in percents)
        for name, percents in (array.configurations.items() if array and areas else ())
    }
    if part.rest_after_silence is not None and part.rest_after_silence > part.rest:
        raise Problem(("limits", "rest_after_silence"), "it shortens the rest, so it cannot be longer than rest")
    return Limits(
        part.amplitude,
        part.charge_per_phase,
        part.rest,
        part.contact_area or min(areas.values(), default=None),
        part.shannon_k,
        part.total_charge,
        part.duration,
        part.step,
        part.rest_after_silence,
        part.net_charge or 0.0,
        by_configuration,
    )


def limited_space(whole: Space, limits: Limits, waveform: Waveform) -> Space:
    """The product of the axes, less what the hard limits exclude."""
    for name, example in (("amplitude", "{from: 100 uA, to: 600 uA, step: 2%}"), ("pulse_width", "200 us")):
        if name not in whole.names:
            raise Problem(("space",), f"a study with limits needs {name}. Add, for example, {name}: {example}")
    if "frequency" not in whole.names and "pulses" in whole.names and whole.axis("pulses").numbers[-1] > 1:
        raise Problem(("space", "pulses"), "a train of several pulses needs a frequency. Add one to space")
    amplitudes, widths = (
        whole.along(whole.names.index(name), whole.axis(name).numbers) for name in ("amplitude", "pulse_width")
    )
    most_pc: Any = limits.shannon_pc
    if limits.areas_cm2:
        most_pc = whole.along(whole.names.index("electrode"), np.array(list(map(limits.shannon_at, whole.electrodes))))
    phase_pc, most_pc = phase_charge_pc(amplitudes, widths, waveform), np.minimum(most_pc, limits.charge_per_phase_pc)
    return Space(whole.axes, (amplitudes <= limits.amplitude_ua) & (phase_pc <= most_pc))
