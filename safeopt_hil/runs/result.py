"""The objective at a run's result, as summary.json and the commands give it."""

from collections.abc import Mapping
from typing import Any

from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.merit import doses, meets, merit
from safeopt_hil.domain.objective import DOSE_UNITS
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.engine import Engine
from safeopt_hil.study.priors import resting
from safeopt_simulators.reachable import safe
from safeopt_simulators.subject import Subject


def estimates(state: Engine, best: int) -> dict[str, Any]:
    """`best_objective`, and under `provided` also `best_provided`, by the models."""
    study, beliefs = state.study, state.search.beliefs
    total = beliefs[study.objective.name]
    figures: dict[str, Any] = {
        "best_objective": {
            "mean": _figure(study, best, total.gp.mean.item(best)),
            "lower": _figure(study, best, total.lower.item(best)),
        }
    }
    if study.objective.provided:
        figures["best_provided"] = [
            {
                "signal": each.signal,
                "at_most" if each.sign > 0 else "at_least": each.limit,
                "mean": beliefs[each.signal].gp.mean.item(best),
            }
            for each in study.objective.provided
        ]
    return figures


def truth(state: Engine, subject: Subject, best: int | None) -> dict[str, Any]:
    """What only a simulator knows. The safe optimum is that of the settings which also meet `provided`."""
    study, means = state.study, subject.truth()
    sums, within = study.objective.value(means), safe(study, means)
    possible = (within & meets(study, means)).nonzero()[0]
    optimum = int(possible[merit(study, means)[possible].argmax()]) if len(possible) else None
    figures: dict[str, Any] = {
        "best_objective": None if best is None else _figure(study, best, sums[best]),
        "safe_optimum": None if optimum is None else _figure(study, optimum, sums[optimum]),
        "trials_beyond_limit": sum(not within[row.index] for row in state.rows),
    }
    if study.objective.provided:
        figures["best_meets_provided"] = None if best is None else bool(meets(study, means)[best])
    return figures


def _figure(study: Study, index: int, total: float) -> float:
    """The dose where that is sought, and otherwise the weighted sum. Selectivity counts from rest."""
    objective = study.objective
    if objective.least:
        return float(doses(study)[index])
    return float(total - (resting(study, objective.name).mean if objective.selective else 0.0))


def amount(study: Study, figure: float) -> str:
    """Such a figure as people read it: with its unit, and with its own sign if the sum was to be made least."""
    objective = study.objective
    if objective.least:
        return level(figure, DOSE_UNITS[objective.least], 4)
    return level(objective.sign * figure, study.unit(objective.selective or objective.name))


def in_words(study: Study, summary: Mapping[str, Any]) -> str:
    """Such as "ta about 0.8 mV, with a lower bound of 0.7 mV; trunk about 0.24 mV"."""
    objective, estimate = study.objective, summary["best_objective"]
    if objective.least:
        words = f"{objective.least} {amount(study, estimate['mean'])}"
    else:
        bound = f"{'a lower' if objective.sign > 0 else 'an upper'} bound of {amount(study, estimate['lower'])}"
        words = f"{objective.title} about {amount(study, estimate['mean'])}, with {bound}"
    means = {each["signal"]: each["mean"] for each in summary.get("best_provided", ())}
    return "; ".join([words, *(f"{signal} about {study.level(signal, mean)}" for signal, mean in means.items())])
