"""The answer to the study's question, in a sentence and then in figures."""

from collections.abc import Iterator

import numpy as np

from safeopt_hil.analysis import verdict_text
from safeopt_hil.analysis.report.findings import DOSE, Findings
from safeopt_hil.analysis.report.quantities import format_elapsed, joined, micro
from safeopt_hil.analysis.report.sites import Site
from safeopt_hil.analysis.report.steps import Estimate
from safeopt_hil.analysis.report.threshold_table import interval, place
from safeopt_hil.domain.formatting import charge, count
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Constraint
from safeopt_hil.safety.witness import Witness


def recommendation(found: Findings) -> str:
    return found.setting(found.best.setting, fixed=True) if found.best else ""


def answer(found: Findings) -> str:
    """Empty unless something was found."""
    objective, best = found.study.objective, found.best
    if best is None:
        return " ".join(_lowest_thresholds(found)) if found.summary["verdict"] == "found" else ""
    where, amount = found.setting(best.setting), found.amount(found.score, best.mean)
    conditions = micro(joined([str(each) for each in objective.provided]))
    keeping = f", with {conditions}," if conditions else ""
    if objective.least:
        figure = f"{amount} per train, at {where}" if objective.least == "charge" else f"at {where}"
        return f"The least {objective.least} found to give {conditions} is {figure}."
    if objective.selective:
        there = {name: _there(found, name, best) for name in objective.weights}
        means = joined([f"{name} {found.amount(name, each.mean())}" for name, each in there.items() if len(each)])
        read = f" The readings there average: {means}." if means else ""
        return f"The most selective setting found for {objective.selective}{keeping} is {where}.{read}"
    aim = f"a {'large' if found.sign > 0 else 'small'} {found.title(found.score)}"
    return f"The best setting found for {aim}{keeping} is {where}, which gives about {amount}."


def _there(found: Findings, name: str, best: Estimate) -> Floats:
    """A signal's readings at the recommendation."""
    return np.compress(found.readings[name].settings == best.setting, found.readings[name].values)


def _lowest_thresholds(found: Findings) -> Iterator[str]:
    for signal in found.study.objective.thresholds:
        if known := [each for each in found.thresholds if each.signal == signal and each.amplitude]:
            lowest = min(known, key=lambda each: each.amplitude or 0.0)
            where = f" on {place(found, lowest)}" if place(found, lowest) else ""
            yield (
                f"{signal} reaches {found.amount(signal, lowest.level)}{' first' * (len(known) > 1)}{where} at "
                f"{interval(found, lowest, '95% interval ')}."
            )


def result(found: Findings, sites: list[Site]) -> list[tuple[str, str]]:
    """How good and how safe the recommended setting is, with labels."""
    if (best := found.best) is None:
        return []
    study, beliefs = found.study, found.state.search.beliefs
    spread = f" The bounds are the model's, at {beliefs[study.objective.name].multiplier:.2g} SD."
    figure = f"{estimated(found, best)}.{'' if found.score == DOSE else spread + _seen(found, found.goal, best)}"
    rows = [(found.label(found.score), figure[0].upper() + figure[1:])]
    for condition in study.objective.provided:
        about = f"About {found.amount(condition.signal, beliefs[condition.signal].gp.mean.item(best.setting))}."
        rows.append((micro(f"Provided: {condition}"), about + _seen(found, condition.signal, best)))
    witnesses = found.state.witnesses(best.setting)
    for k, constraint in enumerate(study.constraints):
        why = found.prose(_certified(found, constraint, witnesses[k])) if witnesses else "Not certified now."
        rows.append((micro(f"Limit: {constraint}"), why + _seen(found, constraint.signal, best)))
    rows += [("Headroom", verdict_text.headroom(found.state, found.summary)), ("Room to improve", _room(found, sites))]
    return [(label, text) for label, text in rows if text]


def _certified(found: Findings, constraint: Constraint, witness: Witness) -> str:
    """The bound that is certified, and then the grounds."""
    side, limit = "at most" if constraint.sign > 0 else "at least", found.amount(constraint.signal, constraint.limit)
    if witness.kind == "seed":
        return f"It is a seed, so its mean is taken to be {side} {limit}."
    risk = f", at a risk of {100 * found.study.risk:g}% over the whole run" if witness.kind == "readings" else ""
    return f"Its mean is certified to be {side} {limit}{risk}. The grounds: {witness.words}."


def estimated(found: Findings, estimate: Estimate) -> str:
    """The score, such as "about 0.8 mV, between 0.7 and 0.9". A dose is known exactly."""
    mean, lower, upper = (found.number(found.score, value) for value in estimate[1:])
    amount = f"{mean} {found.unit(found.score)}".rstrip()
    return amount if found.score == DOSE else f"about {amount}, between {lower} and {upper}"


def _seen(found: Findings, name: str, best: Estimate) -> str:
    values = _there(found, name, best)
    words = (
        f" Mean of {count(len(values), 'reading')} there: {found.amount(name, values.mean())}." if len(values) else ""
    )
    if found.truth:
        words += f" Simulator's truth: {found.amount(name, found.truth.means[name][best.setting])}."
    return words


def _room(found: Findings, sites: list[Site]) -> str:
    words = "Settings that this run did not certify may do better."
    if untried := sum(not site.tried for site in sites):
        words += f" Electrodes never tried: {untried:,} of {len(sites):,}."
    if found.truth and found.best and (optimum := found.optimum) is not None:
        share = (
            f"; this is {found.truth.means[found.score][found.best.setting] / optimum:.0%} of it" if optimum > 0 else ""
        )
        words += f" The simulator's safe optimum is {found.amount(found.score, optimum)}{share}."
    return words


def totals(found: Findings, sites: list[Site]) -> list[tuple[str, str]]:
    """Figures, each with what it counts."""
    summary, state = found.summary, found.state
    invalid = f", {summary['invalid']:,} not valid" if summary["invalid"] else ""
    return [
        (f"{summary['trials']:,}", f"trials delivered{invalid}"),
        (f"{summary['certified']:,}", f"settings certified, of {summary['settings']:,}"),
        (f"{sum(site.tried for site in sites):,}", f"of {count(len(sites), 'electrode')} tried"),
        (micro(charge(state.usage.charge_pc)), "total charge"),
        (format_elapsed(state.usage.session_s(state.last.t)), "from the first train"),
    ]
