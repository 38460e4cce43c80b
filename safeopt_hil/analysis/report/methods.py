"""The methods paragraph, and the claim that it makes."""

from collections.abc import Iterator

from safeopt_hil.analysis.explain import format_minutes, format_objective, format_slope
from safeopt_hil.analysis.report.assumptions import Check
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.notices import recommendation
from safeopt_hil.analysis.report.quantities import axis_label, format_value, micro, number
from safeopt_hil.domain import records as r
from safeopt_hil.domain.formatting import charge, count, current
from safeopt_hil.domain.space import Axis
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


def methods(found: Findings, checks: list[Check]) -> str:
    return " ".join([*_design(found), claim(found.study), *_outcome(found, checks)])


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _axis(axis: Axis) -> str:
    first, last = (format_value(axis, axis.values[k]) for k in (0, -1))
    if len(axis) == 1:
        return count(int(first), "pulse") if axis.name == "pulses" else f"{axis_label(axis)} {first}"
    if axis.name == "electrode":
        return count(len(axis), "electrode")
    return f"{axis_label(axis)} ({len(axis):,} values, {first} {'to' if axis.ordered else 'and'} {last})"


def _constraint(study: Study, constraint: Constraint) -> str:
    space, noise = study.space, constraint.noise
    parts = [f"noise with a floor of {noise.floor:g} and a relative part of {noise.relative:g} (shape: {noise.shape})"]
    for name, slope in constraint.slopes.items():
        axis = space.axis(name)
        parts.append(f"a slope of at most {micro(format_slope(axis, slope))} of {axis_label(axis)}")
    if down := [axis_label(axis) for axis in space.axes if axis.name in constraint.worsens_with]:
        parts.append(f"no worsening as {_joined(down)} {'were' if len(down) > 1 else 'was'} turned down")
    return (
        f"For {constraint.signal} we declared {_joined(parts)}; one reading past {number(constraint.stop_at)} would "
        "halt the run."
    )


def _design(found: Findings) -> Iterator[str]:
    study, header = found.study, found.header
    stimulator = header.devices.get("stimulator")
    if header.backend in r.SIMULATED:
        where = "on a subject replayed from a recording" if header.recording else "on a simulated subject"
    else:
        where = f"with this stimulator: {stimulator.model}" if stimulator else "on the bench"
    yield (
        f"Stimulation was tuned in a closed loop by safeopt-hil {header.software} (strategy {header.strategy}, random "
        f"seed {header.seed}), which builds on SafeOpt (Sui et al., 2015), {where}."
    )
    varied = [_axis(axis) for axis in study.space.axes if len(axis) > 1]
    fixed = [_axis(axis) for axis in study.space.axes if len(axis) == 1]
    yield (
        f"Trains of symmetric biphasic pulses were chosen from {count(found.summary['settings'], 'setting')}"
        f"{f' of {_joined(varied)}' if varied else ''}{f', with {_joined(fixed)},' if fixed else ''} to "
        f"{format_objective(study)} while keeping {_joined([str(each) for each in study.constraints])}."
    )
    if limits := study.limits:
        silent_s = limits.rest_after_silence_s
        short = "" if silent_s is None else f", or {silent_s:g} s after a trial in which nothing responded"
        yield (
            f"Hard limits held the current to {micro(current(limits.amplitude_ua))} and the charge to "
            f"{micro(charge(limits.charge_per_phase_pc))} per phase, with at least {limits.rest_s:g} s "
            f"between trains{short}."
        )
        if limits.step is not None:
            yield (
                f"No amplitude was more than {limits.step:.0%}, or one step of the grid, above the highest that its "
                "electrode had been given."
            )
        totals = [
            limits.duration_s and format_minutes(limits.duration_s),
            limits.total_charge_pc and micro(charge(limits.total_charge_pc)),
        ]
        if any(totals):
            yield f"The run was limited to {_joined([each for each in totals if each])}."
    yield (
        f"An interlock delivered only certified settings, starting from {count(len(study.seeds), 'seed')} taken to be "
        f"safe. A further setting was certified when {GROUNDS[study.certificate]}."
    )
    if study.carried:
        yield f"Of the seeds, {len(study.carried):,} lay within {study.carry_over:.0%} of an earlier run's ceilings."
    yield from (_constraint(study, constraint) for constraint in study.constraints)
    if guides := sum(trial.number == 0 for trial in found.view.history):
        yield f"{count(guides, 'earlier trial')} guided the search and certified nothing."


def _outcome(found: Findings, checks: list[Check]) -> Iterator[str]:
    summary, state, best = found.summary, found.state, found.best
    halts = sum(isinstance(record, r.Halt) for _, record in found.events)
    counts = {"refused proposal": summary["refused"], "halt": halts, "resume": state.resumes}
    invalid = f" ({summary['invalid']:,} not valid)" if summary["invalid"] else ""
    yield (
        f"The run delivered {count(summary['trials'], 'trial')}{invalid}, with "
        f"{_joined([count(many, thing) if many else f'no {thing}s' for thing, many in counts.items()])}, and "
        f"{ENDED[state.end.ended] if state.end else 'had not ended when this was written'}."
    )
    if failed := [check.assumption for check in checks if check.verdict == "contradicted"]:
        yield f"The readings contradicted these assumptions: {_joined(failed)}."
    if best is None:
        doubt = summary["verdict"] == "in_doubt"
        yield f"No setting was recommended: {'the result was in doubt' if doubt else 'none gave a clear response'}."
        return
    name = found.study.objective.name
    mean, lower, upper = (found.number(name, value) for value in best[1:])
    yield (
        f"The recommended setting was {recommendation(found)} ({name} estimated at {mean}, bounds {lower} to {upper}). "
        f"{'Fresh' if summary['best_is_confirmed'] else 'No fresh'} readings at the end confirmed that it was within "
        "the limits."
    )
    if best.setting not in found.tried:
        yield "That exact setting was not itself measured."
    if not state.holds(best.setting):
        yield "It was no longer certified at the end of the run."
