"""What a run has found, on today's readings alone: docs/method.md, "The result"."""

import math
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from safeopt_hil.engine.engine import Engine
from safeopt_hil.engine.response import responds
from safeopt_hil.engine.thresholds import outcome
from safeopt_hil.safety.blindness import REMEDY

SLACK_SDS, SLACK_UNTIL = 2.0, 6
"""The mean of the last n readings may pass the limit by SLACK_SDS / n noise SDs while n is under SLACK_UNTIL."""


class Verdict(NamedTuple):
    """`best` is a setting's number, and None unless a best setting was found. `why` says what to make of it."""

    kind: Literal["found", "nothing_found", "in_doubt"]
    why: str
    best: int | None = None
    confirmed: bool = False


def verdict(engine: Engine) -> Verdict:
    if (stopped := engine.stopped) is not None:
        return Verdict("in_doubt", f"Nothing can be recommended. {stopped.reason}")
    if unheard := [signal for signal, known in engine.supervisor.quality.known.items() if known.distrusted]:
        return Verdict("in_doubt", f"At the end, {unheard[0]} did not respond where it had before. Check its sensor.")
    confirmation, best = engine.confirmation, leading(engine)
    if not engine.search.trials:
        return Verdict(
            "nothing_found", f"There is no valid reading{' since the subject moved' * bool(engine.moved_after)}."
        )
    if engine.study.objective.thresholds:
        return Verdict(*outcome(engine))
    if (problem := confirmation.sensors.problem) is not None:
        return Verdict("in_doubt", f"The result would rest on a sensor that seems dead: {problem}. {REMEDY}")
    is_tested = confirmation.setting is not None and (
        best == confirmation.confirmed or not engine.study.objective.provided
    )
    if best is None or not (is_tested or responds(engine.supervisor, engine.search, best)):
        return _nothing(engine)
    where = engine.study.space.describe(best)
    problem = _past_limit(engine, best) or confirmation.conditions.refuted(confirmation.readings_at(best))
    if problem is not None:
        return Verdict("in_doubt", f"At the best setting ({where}), {problem}. The subject may have changed.")
    if confirmation.covers(best):
        return _confirmed(engine, best)
    if engine.finished and _was_to_be_confirmed(engine, best):
        if not confirmation.conditions.passed(best):
            return _unmet(engine)
        why = f"The last readings could not confirm that the best setting ({where}) is within the limits."
        return Verdict("in_doubt", f"{why} Resume with more trials or time.")
    return Verdict("found", "No fresh readings confirmed it at the end, so measure it again before it is used.", best)


def _nothing(engine: Engine) -> Verdict:
    """Why no setting is left to recommend."""
    search, objective = engine.search, engine.study.objective
    ever = search.best(engine.study.space.allowed) if search.safe_set.snapshot.failures else None
    if ever is not None and responds(engine.supervisor, search, ever):
        return Verdict("in_doubt", "The settings that gave a response lost their certificates when a check failed.")
    if objective.provided:
        return _unmet(engine)
    lacking = f"of {objective.selective} clearly above the others'" if objective.selective else "clearly above rest"
    return Verdict("nothing_found", f"No certified setting gave a response {lacking}. {_advice(engine)}")


def _unmet(engine: Engine) -> Verdict:
    search, objective = engine.search, engine.study.objective
    strongest = int(np.where(search.safe_set.reached, search.beliefs[objective.name].lower, -np.inf).argmax())
    silent = "" if responds(engine.supervisor, search, strongest) else f" No trial clearly evoked {objective.title}."
    what = _conditions(engine) + ("" if objective.least else ", together with a clear response")
    more = "" if _has_converged(engine) else "allow more time or trials, "
    remedy = f"Ask for less under provided, {more}or try other electrodes or pulse widths."
    return Verdict("nothing_found", f"No certified setting was shown to have {what}.{silent} {remedy}")


def _confirmed(engine: Engine, best: int) -> Verdict:
    sensors = engine.confirmation.sensors
    if unchecked := sensors.unchecked:
        why = (
            f"The result rests on {unchecked[0]} being quiet, and the run ended before that was heard to respond again."
        )
        return Verdict("in_doubt", f"{why} {REMEDY} Then resume.")
    meets = f", and has {_conditions(engine)}" if engine.study.objective.provided else ""
    why = f"Fresh readings at the end confirmed that it is within the limits{meets}."
    if unproven := sensors.unproven:
        why += f" Nothing at the end showed that {' and '.join(unproven)} could be heard: see that each sensor is live."
    return Verdict("found", why, best, True)


def _conditions(engine: Engine) -> str:
    return " and ".join(map(str, engine.study.objective.provided))


def _has_converged(engine: Engine) -> bool:
    return engine.end is not None and engine.end.ended == "converged"


def _was_to_be_confirmed(engine: Engine, best: int) -> bool:
    """It was not if it has lapsed, as at a position that the electrode has left; nor in a run of journal format 1."""
    could_be = engine.confirms and engine.supervisor.quality.checks_silence and engine.holds(best)
    return could_be or engine.confirmation.setting is not None


def leading(engine: Engine) -> int | None:
    """The setting that is being confirmed, while it is certified; otherwise the best so far. Thresholds have none."""
    if engine.study.objective.thresholds:
        return None
    confirmation = engine.confirmation  # under `provided`, a setting that is being tried may well fail
    setting = confirmation.confirmed if engine.study.objective.provided else confirmation.setting
    return setting if setting is not None and engine.holds(setting) else engine.search.best()


def _advice(engine: Engine) -> str:
    if _has_converged(engine):
        return "The limits stopped every climb first. Try other electrodes or pulse widths, and check the sensor."
    return "Allow more time or trials, or start from higher seeds; and see that the sensor can show a response."


def headroom(engine: Engine, index: int) -> float | None:
    """The share by which thresholds may fall, from the run's last record on, before this setting is not certified."""
    safe_set = engine.search.safe_set
    chains = safe_set.chains
    if not chains.drifts or not engine.holds(index):
        return None
    measured, chain = safe_set.measured, chains.number(index)
    amplitudes, rate = engine.study.space.axis("amplitude").numbers, engine.supervisor.observations.rate
    falls = [
        math.log(amplitudes[level] / amplitudes[chains.level(index)]) + rate * (until_s - engine.last.t)
        for level, until_s in zip(
            measured.ceilings[:, chain].tolist(), measured.until_s[:, chain].tolist(), strict=True
        )
        if level >= chains.level(index) and amplitudes[chains.level(index)] > 0
    ]
    return -math.expm1(-max(min(falls, default=0.0), 0.0))


def _past_limit(engine: Engine, index: int) -> str | None:
    """Whether the latest readings there, however many of them are taken, average past a limit."""
    trials = engine.confirmation.readings_at(index)
    for monitor in engine.supervisor.observations.monitors:
        constraint = monitor.constraint
        readings = [each.readings[constraint.signal] for each in trials if constraint.signal in each.readings]
        for n in range(len(readings), 0, -1):
            slack = SLACK_SDS * monitor.noise.sd(constraint.limit) / n if n < SLACK_UNTIL else 0.0
            if constraint.excess(mean := fmean(readings[-n:])) > slack:
                return f"the last {n} readings average {constraint.level(mean)}, against '{constraint}'"
    return None
