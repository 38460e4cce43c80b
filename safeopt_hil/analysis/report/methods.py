"""The methods paragraph, and the claim that it makes."""

from collections.abc import Iterator

from safeopt_hil.analysis.explain import format_objective
from safeopt_hil.analysis.report.answer import estimated, recommendation
from safeopt_hil.analysis.report.assumptions import Check, slope_words
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.hard_limits import HardLimit
from safeopt_hil.analysis.report.log import OWN_RIG
from safeopt_hil.analysis.report.notice import Notice
from safeopt_hil.analysis.report.quantities import axis_label, format_value, joined, micro
from safeopt_hil.domain import records as r
from safeopt_hil.domain.formatting import count, level
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Constraint, Study
from safeopt_hil.safety.chains import Chains

GROUNDS = {
    "measured": "the readings at tried settings, the declared noise and the declared slopes kept it within every "
    "limit; a Gaussian process steered the search and certified nothing",
    "lipschitz": "the Gaussian process bound at a setting already certified, and the declared slopes, kept it within "
    "every limit",
    "gp": "its own Gaussian process bound lay within every limit",
}
ENDED = {
    "budget": "ended when its budget was spent",
    "converged": "ended when it had converged",
    "stalled": "ended when the strategy stalled",
    "halted": "ended in a halt for safety",
    "fault": "ended in a fault",
    "interrupted": "was interrupted",
}
UNSUPPORTED = {
    "contradicted": "contradicted these assumptions",
    "in doubt": "left these assumptions in doubt",
    "not tested": "could not test these assumptions",
}


def claim(study: Study) -> str:
    """Exactly what a certificate promises."""
    limit = "A limit is on the mean response; single responses can exceed it."
    if study.certificate != "measured":
        slopes = "true slopes, " * (study.certificate == "lipschitz")
        return (
            f"{limit} The {study.certificate} certificate states no risk: it holds given safe seeds, {slopes}"
            "Gaussian process bounds that contain the true mean, no drift and real delivery."
        )
    drift = f"thresholds that fall by at most {study.drift:.0%} an hour" if Chains.of(study).drifts else "no drift"
    return (
        f"{limit} A risk of {study.risk:g} bounds the chance, over the whole run, that an unsafe setting is certified, "
        f"given safe seeds, true slopes below the limit, noise as declared, {drift}, sensors that see and real "
        "delivery."
    )


def methods(found: Findings, checks: list[Check], hard: list[HardLimit], limits: Notice) -> str:
    parts = [*_design(found), _hard_limits(hard), *_certificate(found), claim(found.study)]
    return " ".join([*parts, *_outcome(found, limits), *_caveats(found, checks)])


def _axis(space: Space, axis: Axis) -> str:
    first, last = (format_value(axis, axis.values[k]) for k in (0, -1))
    if len(axis) == 1:
        return count(int(first), "pulse") if axis.name == "pulses" else f"{axis_label(axis)} {first}"
    if axis.name == "electrode" and space.array is not None:
        return f"{count(len(axis), 'configuration')} of {count(len(space.array.contacts), 'contact')}"
    if axis.name == "electrode":
        return count(len(axis), "electrode")
    return f"{axis_label(axis)} ({len(axis):,} values, {first} {'to' if axis.ordered else 'and'} {last})"


def _constraint(found: Findings, constraint: Constraint) -> Iterator[str]:
    space, noise, signal = found.study.space, constraint.noise, constraint.signal
    floor = level(noise.floor, unit := found.unit(signal))
    if (rest := found.study.at_rest.get(signal)) and rest.readings:
        floor += " (an upper bound, measured at rest)" * noise.measured
        yield f"At rest, {signal} read {level(rest.mean, unit)} (SD {level(rest.sd, unit, 2)}, n = {rest.readings})."
    parts = [f"noise with a floor of {floor} and a relative part of {noise.relative:g} (shape: {noise.shape})"]
    for axis in map(space.axis, constraint.slopes):
        parts.append(f"a slope of at most {slope_words(found, constraint, axis)} of {axis_label(axis)}")
    if down := [axis_label(axis) for axis in space.axes if axis.name in constraint.worsens_with]:
        parts.append(f"no worsening as {joined(down)} {'were' if len(down) > 1 else 'was'} turned down")
    yield (
        f"For {signal} we assumed {joined(parts)}; one reading past {found.amount(signal, constraint.stop_at)} would "
        "halt the run."
    )


def _design(found: Findings) -> Iterator[str]:
    study, header = found.study, found.header
    stimulator = header.devices.get("stimulator")
    if header.backend in r.SIMULATED:
        where = "on a subject replayed from a recording" if header.recording else "on a simulated subject"
    elif header.backend in OWN_RIG:
        where = "on the lab's own rig, which held the stimulator and was trusted to deliver only what was permitted"
    else:
        where = f"with this stimulator: {stimulator.model}" if stimulator else "on the bench"
    yield (
        f"Stimulation was tuned in a closed loop by safeopt-hil {header.software} (strategy {header.strategy}, random "
        f"seed {header.seed}), which builds on SafeOpt (Sui et al., 2015), {where}."
    )
    varied = [_axis(study.space, axis) for axis in study.space.axes if len(axis) > 1]
    fixed = [_axis(study.space, axis) for axis in study.space.axes if len(axis) == 1]
    yield (
        f"Trains of {study.waveform} were chosen from {count(found.summary['settings'], 'setting')}"
        f"{f' of {joined(varied)}' if varied else ''}{f', with {joined(fixed)},' if fixed else ''} to "
        f"{found.prose(format_objective(study))}, while keeping {micro(joined(list(map(str, study.constraints))))}."
    )


def _hard_limits(hard: list[HardLimit]) -> str:
    return f"The hard limits were: {'; '.join(f'{each.name} {each.limit}' for each in hard)}."


def _certificate(found: Findings) -> Iterator[str]:
    study = found.study
    yield (
        f"An interlock permitted only certified settings, starting from {count(len(study.seeds), 'seed')} taken to be "
        f"safe. A further setting was certified when {GROUNDS[study.certificate]}."
    )
    if study.carried:
        yield f"Of the seeds, {len(study.carried):,} lay within {study.carry_over:.0%} of an earlier run's ceilings."
    for constraint in study.constraints:
        yield from _constraint(found, constraint)
    if guides := sum(trial.number == 0 for trial in found.view.history):
        yield f"{count(guides, 'earlier trial')} guided the search and certified nothing."


def _outcome(found: Findings, limits: Notice) -> Iterator[str]:
    summary, state, best = found.summary, found.state, found.best
    halts = sum(isinstance(record, r.Halt) for _, record in found.events)
    counts = {"refused proposal": summary["refused"], "halt": halts, "resume": state.resumes}
    invalid = f" ({summary['invalid']:,} not valid)" if summary["invalid"] else ""
    yield (
        f"The run delivered {count(summary['trials'], 'trial')}{invalid}, with "
        f"{joined([count(many, thing) if many else f'no {thing}s' for thing, many in counts.items()])}, and "
        f"{ENDED[state.end.ended] if state.end else 'had not ended when this was written'}. "
        f"{limits.head}."
    )
    if bans := sum(isinstance(record, r.Refusal | r.Ceiling) for record in state.orders):
        yield f"The operator stepped in {count(bans, 'time')} to veto a setting or to change a ceiling."
    if state.moved_after:
        yield f"The subject moved after trial {state.moved_after:,}, and the results rest only on the later trials."
    if any(each.status == "found" for each in found.thresholds):
        yield (
            "Thresholds, with 95% intervals, are the amplitudes at which a rectified logistic fitted to the readings "
            "reaches the stated level."
        )
    if best is None:
        if summary["verdict"] != "found":
            doubt = summary["verdict"] == "in_doubt"
            yield f"No setting was recommended: {'the result was in doubt' if doubt else 'none did what was asked'}."
        return
    yield (
        f"The recommended setting was {recommendation(found)} "
        f"({found.title(found.score)} {estimated(found, best)}). "
        f"{'Fresh' if summary['best_is_confirmed'] else 'No fresh'} readings at the end confirmed that it was within "
        "the limits."
    )
    if best.setting not in found.tried:
        yield "That exact setting was not itself measured."
    if not state.holds(best.setting):
        yield "It was no longer certified at the end of the run."


def _caveats(found: Findings, checks: list[Check]) -> Iterator[str]:
    for verdict, words in UNSUPPORTED.items():
        if assumptions := [check.assumption for check in checks if check.verdict == verdict]:
            yield f"The readings {words}: {joined(assumptions)}."
    space = found.study.space
    if (tried := len(found.electrodes_tried)) < len(space.electrodes):
        yield f"Only {tried:,} of {count(len(space.electrodes), 'electrode')} were tried."
    if found.best is not None:
        yield (
            "The recommendation is the best that was certified, not necessarily the best that is safe, and its "
            "estimate may be high for having been chosen as the best."
        )
    yield (
        "The limits concern only the signals that were recorded, in this subject and session. The software is for "
        "research and is not a medical device."
    )
    if found.header.backend == "serial":
        yield "Its drivers were checked against emulators, not against hardware."
