"""What a study's grid, slopes and noise allow S_t to do, known before the first pulse."""

import math
from collections.abc import Iterator

import numpy as np

from safeopt_hil.domain.study import Constraint, Study
from safeopt_hil.model.distance_transform import spread
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.e_values import SCALAR, log_e_value
from safeopt_hil.safety.slopes import ALL, AxisCost, Slopes

HOPELESS = 1000
"""More trials than any lab would give to one step."""


def _room(constraint: Constraint) -> float:
    """How far inside the limit a mean can lie. Only a response, which is never negative, has a known best."""
    response = constraint.sign > 0 and (constraint.limit > 0 or constraint.noise.relative > 0)
    return constraint.limit if response else math.inf


def growth_problems(study: Study) -> list[str]:
    """Why S_t can never leave its seeds, even if the subject stays silent. Empty if it can."""
    space = study.space
    if study.certificate == "gp" or len(study.seeds) == np.count_nonzero(space.allowed):
        return []
    problems = []
    for constraint in study.constraints:
        room = _room(constraint)
        steps = {}
        for k, axis in Slopes(space, constraint).varied:
            if math.isfinite(axis.rate):
                starts = np.unique(space.positions_on(k, study.seeds))[:50].tolist()
                steps[k] = min(float(np.partition(axis.distance(start, ALL), 1)[1]) for start in starts)
        if not steps:
            problems.append(
                f"{constraint.signal} has no slope on an axis that varies, so no certificate can climb from a seed. "
                f"Give one under constraints.{constraint.signal}.slopes."
            )
        climbed = [k for k in steps if space.names[k] == "amplitude"] or list(steps)
        if steps and steps[k := min(climbed, key=steps.__getitem__)] >= room:
            problems.append(_too_coarse(study, constraint, k, steps[k]))
    if not problems and next(_climb(study), 0) > HOPELESS:
        problems.append(
            f"The first step up from a seed would take over {HOPELESS:,} silent readings, because the noise is too "
            "large beside the limit. Check that both are in the sensor's unit, or use a smaller step."
        )
    return problems if problems and not _all_below_seeds(study) else []


def _all_below_seeds(study: Study) -> bool:
    """Whether every setting is a seed turned down, so that there is nothing to climb."""
    start = np.full(study.space.size, np.inf)
    start[study.seeds] = 0.0
    return not any(spread(Slopes(study.space, c), start.copy())[study.space.allowed].any() for c in study.constraints)


def _too_coarse(study: Study, constraint: Constraint, k: int, cost: float) -> str:
    axis = study.space.axes[k]
    slope, room = constraint.slopes[axis.name], _room(constraint)
    if room <= 0:
        return f"A response cannot be shown to meet '{constraint}'. Raise the limit above zero."
    step = room / 3 / slope.rate
    works = f"{100 * math.expm1(step):.2g}%" if slope.log else axis.label(float(f"{step:.2g}"))
    return (
        f"One step of {axis.name} can change {constraint.signal} by {cost:.3g}, and its limit is {constraint.limit:g}, "
        f"so the safe set can never leave its seeds. A step of {works} would work."
    )


def fewest_trials(study: Study) -> int | None:
    """The trials that `measured` needs to climb the first chain from a seed to its top, if the subject stays silent.

    None where that is not known, or the top cannot be reached.
    """
    trials = sum(_climb(study))
    return int(trials) if 0 < trials < math.inf else None


def _climb(study: Study) -> Iterator[float]:
    """The silent readings that each move up the first chain takes."""
    chains = Chains.of(study)
    if study.certificate != "measured" or chains.axis is None or any(math.isinf(_room(c)) for c in study.constraints):
        return
    seed = int(study.seeds[0])
    last = int(study.space.allowed[chains.members(seed)].nonzero()[0][-1])
    axes = [Slopes(study.space, constraint).axes[chains.axis] for constraint in study.constraints]
    start = math.log(chains.opening_share(0) + chains.trial_share(1))
    log_e_values = [[start] * (last + 1) for _ in axes]
    top = chains.level(seed)
    while top < last:
        gains = [_silent_gains(c, axis, top, last) for c, axis in zip(study.constraints, axes, strict=True)]
        if any(not gained or gained[0] <= 1e-9 for gained in gains):
            yield math.inf
            return
        repeats = max(math.ceil(-log_e[top + 1] / gained[0]) for log_e, gained in zip(log_e_values, gains, strict=True))
        yield repeats
        for log_e, gained in zip(log_e_values, gains, strict=True):
            for level, gain in enumerate(gained, top + 1):
                log_e[level] += repeats * gain
        top += 1
        while top < last and all(log_e[top + 1] >= 0 for log_e in log_e_values):
            top += 1


def _silent_gains(constraint: Constraint, axis: AxisCost, top: int, last: int) -> list[float]:
    """What one reading of zero at `top` earns for each level above it that it reaches."""
    null_means = constraint.limit - axis.cost(top, slice(top + 1, last + 1))
    return [log_e_value(SCALAR, constraint.noise, 1, 0.0, mean, 0.0) for mean in null_means[null_means > 0].tolist()]
