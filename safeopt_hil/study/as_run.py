"""A study as one run has it: with the seeds that it carried over, or with the assumptions of an earlier release."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from safeopt_hil.domain.errors import JournalError, SettingError
from safeopt_hil.domain.records import Values
from safeopt_hil.domain.study import Study


def with_ceilings(study: Study, ceilings: Iterable[Values]) -> Study:
    """Each of these settings, turned down to `carry_over` of its amplitude or less, becomes a seed."""
    space, carried = study.space, set[int]()
    for ceiling in ceilings:
        try:
            axis, stride = space.axis("amplitude"), space.strides[space.names.index("amplitude")]
            foot, highest = space.index({**ceiling, "amplitude": axis.values[0]}), float(ceiling["amplitude"])
        except (SettingError, ValueError, KeyError) as error:
            raise JournalError(f"The journal carries over a ceiling that is not the study's: {error}") from error
        levels = int(axis.numbers.searchsorted((study.carry_over or 0.0) * highest, "right"))
        carried.update(index for index in range(foot, foot + levels * stride, stride) if space.allowed[index])
    if not (carried := carried - set(study.seeds.tolist())):
        return study
    return replace(study, seeds=np.union1d(study.seeds, list(carried)), carried=tuple(sorted(carried)))


def without_ceilings(study: Study) -> Study:
    return replace(study, seeds=np.setdiff1d(study.seeds, study.carried), carried=()) if study.carried else study


def under_format_1(study: Study) -> Study:
    """The release of journal format 1 assumed a steady subject and independent readings, and measured no floor."""
    then: dict[str, Any] = {"correlation": 0.0, "sticky": 0.0, "measured": False}
    constraints = (replace(each, noise=replace(each.noise, **then)) for each in study.constraints)
    return replace(study, drift=0.0, constraints=tuple(constraints))
