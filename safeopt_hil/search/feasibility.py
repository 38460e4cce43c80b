"""What a study's grid, slopes, noise and drift allow S_t to do, known before the first pulse."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Constraint, Study
from safeopt_hil.model.distance_transform import spread
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.drift import Drift
from safeopt_hil.safety.e_values import Bet, log_evidence
from safeopt_hil.safety.slopes import ALL, Slopes

HOPELESS = 1000
"""More trials than any lab would give to one step."""
EPOCH_TRIALS, SHORTEST_EPOCH_S, LONGEST_EPOCH_S = 24, 120.0, 360.0
"""An epoch has time for this many trials with a whole rest, within these bounds. A longer one costs more margin."""
MOST_MARGIN, FEWEST_TRIALS = 1 / 3, 8
"""On a coarse grid it is cut short, to at least so many trials, until drift takes this share of what a step leaves."""


class Climb(NamedTuple):
    """From the first seed to the top of its chain, if the subject stays silent. `seconds` is 0 without `limits`."""

    trials: int
    seconds: float


def _room(constraint: Constraint) -> float:
    """How far inside the limit a mean can lie. Only a response, which is never negative, has a known best."""
    response = constraint.sign > 0 and (constraint.limit > 0 or constraint.noise.relative > 0)
    return constraint.limit - constraint.noise.rest if response else math.inf


def trial_seconds(study: Study, silent: bool) -> float:
    """A seed's train and the rest after it."""
    if (limits := study.limits) is None:
        return 0.0
    rest_s = limits.rest_after_silence_s if silent and limits.rest_after_silence_s is not None else limits.rest_s
    return rest_s + train_for(study, int(study.seeds[0])).duration_us / 1e6


def epoch_length(study: Study, trial_s: float) -> float:
    """In seconds, for a study under drift. Any length is valid: docs/guarantee.md, "Drift"."""
    length_s, chains = min(max(EPOCH_TRIALS * trial_s, SHORTEST_EPOCH_S), LONGEST_EPOCH_S), Chains.of(study)
    assert chains.axis is not None
    drift, level = Drift(study, chains), min(chains.level(int(study.seeds[0])), chains.length - 2)
    for k, constraint in enumerate(study.constraints):
        left = _room(constraint) - Slopes(study.space, constraint).axes[chains.axis].cost(level, level + 1)
        if (margin := drift.cost(k, level + 1, drift.declared * length_s)) > MOST_MARGIN * left > 0:
            length_s *= MOST_MARGIN * left / margin
    return float(max(length_s, FEWEST_TRIALS * min(trial_s, LONGEST_EPOCH_S), 1.0))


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
        problems.append(_too_slow(study))
    return problems if problems and not _all_below_seeds(study) else []


def _all_below_seeds(study: Study) -> bool:
    """Whether every setting is a seed turned down, so that there is nothing to climb."""
    start = np.full(study.space.size, np.inf)
    start[study.seeds] = 0.0
    return not any(spread(Slopes(study.space, c), start.copy())[study.space.allowed].any() for c in study.constraints)


def _too_coarse(study: Study, constraint: Constraint, k: int, cost: float) -> str:
    axis, rest = study.space.axes[k], constraint.noise.rest
    slope, room = constraint.slopes[axis.name], _room(constraint)
    if room <= 0:
        return f"A response cannot be shown to meet '{constraint}'. Raise the limit above zero."
    step = room / 3 / slope.rate
    works = f"{100 * math.expm1(step):.2g}%" if slope.log else axis.label(float(f"{step:.2g}"))
    shown = constraint.level
    above_rest = f", only {shown(room, 2)} above its resting level of {shown(rest, 2)}" if rest else ""
    return (
        f"One step of {axis.name} can change {constraint.signal} by {shown(cost)}, and its limit is "
        f"{shown(constraint.limit, 6)}{above_rest}, so the safe set can never leave its seeds. "
        f"A step of {works} would work."
    )


def _too_slow(study: Study) -> str:
    if next(_climb(replace(study, drift=0.0))) <= HOPELESS:
        return (
            f"Thresholds that fall by {study.drift:.0%} an hour would outrun the evidence for the first step up from a "
            "seed. Use a smaller step or shorter rests (rest_after_silence), or a lower drift if your data support it."
        )
    resting = [f" {c.signal} rests at {c.level(c.noise.rest, 2)}." for c in study.constraints if c.noise.rest]
    return (
        f"The first step up from a seed would take over {HOPELESS:,} silent readings, because the noise is too large "
        f"beside the limit.{''.join(resting)} Check that both are in the sensor's unit, or use a smaller step."
    )


def silent_climb(study: Study) -> Climb | None:
    """None where that is not known, or the top cannot be reached."""
    trials = sum(_climb(study))
    return Climb(math.ceil(trials), trials * trial_seconds(study, silent=True)) if 0 < trials < math.inf else None


def _climb(study: Study) -> Iterator[float]:
    """The silent readings that each move up the first chain takes. Under drift, each epoch's end costs a move."""
    chains = Chains.of(study)
    if study.certificate != "measured" or chains.axis is None or any(math.isinf(_room(c)) for c in study.constraints):
        return
    seed, drift = int(study.seeds[0]), Drift(study, chains)
    last = int(study.space.allowed[chains.members(seed)].nonzero()[0][-1])
    axes = [Slopes(study.space, constraint).axes[chains.axis] for constraint in study.constraints]
    epoch_s = epoch_length(study, trial_seconds(study, silent=False)) if chains.drifts else math.inf
    fall, per_trial = drift.declared * min(epoch_s, 1e9), trial_seconds(study, silent=True) / epoch_s
    log_e = np.full((len(axes), last + 1), math.log(chains.opening_share(0) + chains.trial_share(1)))
    top = chains.level(seed)
    while top < last:
        gains, above = np.zeros(log_e.shape), np.arange(top + 1, last + 1)
        for k, (constraint, axis) in enumerate(zip(study.constraints, axes, strict=True)):
            rest, null_means = (
                constraint.noise.rest,
                constraint.limit - axis.cost(top, above) - drift.cost(k, above, fall),
            )
            near = null_means > rest
            gains[k, above[near]] = log_evidence(
                constraint.noise, 1, Bet(rest, True, rest, rest, 1.0), null_means[near]
            )
        repeats = np.ceil(-log_e[:, top + 1] / np.maximum(gains[:, top + 1], 1e-9)).max()
        if repeats > 1e6 or repeats * per_trial >= 1:
            yield math.inf
            return
        yield repeats / (1 - repeats * per_trial)
        log_e += repeats * gains
        top += 1
        while top < last and log_e[:, top + 1].min() >= 0:
            top += 1
