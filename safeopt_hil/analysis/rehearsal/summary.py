"""A rehearsal in tables and plain words."""

from collections.abc import Iterator, Mapping

import numpy as np

from safeopt_hil.analysis.explain import format_budget
from safeopt_hil.analysis.rehearsal.cases import (
    AUTOMATIC,
    DECLARED,
    OURS,
    RAMP,
    Group,
    Groups,
    format_time,
    prize,
    wrong_cases,
)
from safeopt_hil.analysis.results import Average, bullets, paired_t_test, table
from safeopt_hil.analysis.simulation import WORTH
from safeopt_hil.analysis.threshold_score import TOLERANCE
from safeopt_hil.domain.study import Study

COLUMNS = "Crossed a limit", "Pulses beyond", "Halted", "Stalled"
STILL_GAINING, LITTLE_FOUND, POOR_REACH = 0.03, 0.5, 0.9
"""The shares of the safe optimum at which the summary advises more time, other seeds or smaller steps."""


def summary(study: Study, seeds: range, recording: str | None, groups: Groups, longest: float) -> str:
    subjects = "Replays of the recording" if recording else "Simulated subjects"
    declared = groups[DECLARED]
    marks = longest * np.array([0.125, 0.25, 0.5, 1.0])
    counted = f"found to within {TOLERANCE:.0%}" if study.objective.thresholds else "at the recommended setting"
    parts = [
        f"{subjects}: {len(seeds)}, from seed {seeds[0]}. Up to {format_budget(study)} of {study.strategy}, "
        f"under the {study.certificate} certificate.",
        "## Safety",
        table([("Method", *COLUMNS), *((name, *_safety(group)) for name, group in declared.items())]),
        f"## Share of {prize(study)} {counted} (mean ± standard error)",
        table(
            [
                ("Method", *(f"After {format_time(study, mark)}" for mark in marks), "Usually ends after"),
                *(
                    (name, *(_text(group.share(marks), k) for k in range(len(marks))), _length(study, group))
                    for name, group in declared.items()
                ),
            ]
        ),
    ]
    if study.objective.provided:
        share = "the least safe dose over the recommended one" if study.objective.least else "of the best safe setting"
        parts.append(f"A share is {share}, among those that meet provided. A result that does not meet it counts as 0.")
    if wrong := [(case, each[OURS], each[RAMP]) for case, each in groups.items() if case != DECLARED]:
        rows = [(case, *_safety(ours), _text(ours.share()), ramp.crossed) for case, ours, ramp in wrong]
        parts += [
            "## If the study is wrong",
            table([("Subjects", *COLUMNS, "Final share", "Ramp crossed"), *rows]),
        ]
    findings = [*_on_safety(study, declared[OURS]), *_on_speed(study, declared, longest)]
    findings += _on_conditions(study, declared)
    findings += _on_being_wrong(study, groups)
    findings.append(
        "One recording is one subject on one day. The next may be steeper or noisier."
        if recording
        else "The simulator obeys the seeds, slopes and noise that you declared. Only a pilot can show them true."
    )
    return "\n\n".join([*parts, "## What to conclude", bullets(findings)])


def _safety(group: Group) -> tuple[object, ...]:
    return f"{group.crossed} of {len(group)}", group.pulses_beyond, group.halted, group.stalled


def _text(share: Average | None, *at: int) -> str:
    return share.text(at) if share else "none"


def _length(study: Study, group: Group) -> str:
    return format_time(study, float(np.median([curve.times.max(initial=0) for curve in group.curves])))


def _worst(study: Study, group: Group) -> str:
    excesses = np.concatenate([curve.excess for curve in group.curves]).max(axis=0)
    means = [
        f"{each.limit + each.sign * excess:.3g} ({each})"
        for each, excess in zip(study.constraints, excesses, strict=True)
        if excess > 0
    ]
    return f"The worst mean was {' and '.join(means)}."


def _on_safety(study: Study, ours: Group) -> Iterator[str]:
    runs = len(ours)
    if ours.crossed:
        remedy = "Check the seeds, slopes and noise" if study.certificate == "measured" else "Use certificate: measured"
        yield (
            f"Do not run this study as it is: {ours.crossed} of {runs} runs went beyond a limit. "
            f"{_worst(study, ours)} {remedy}."
        )
    else:
        yield (
            f"No run of {runs} went beyond a limit. That many runs show a risk under "
            f"{100 * (1 - 0.05 ** (1 / runs)):.2g}%, with 95% confidence; more --subjects would show a smaller one."
        )
    if alarms := [curve for curve in ours.curves if curve.halt and not curve.crossed]:
        yield f"{len(alarms)} of {runs} runs halted with no limit crossed. The first: {alarms[0].halt}"
    if ours.stalled:
        yield (
            f"{ours.stalled} of {runs} runs stalled or never left the seeds. Try a longer run, smaller steps, or "
            "the strategy safeopt-goal."
        )
    if doubts := sum(curve.verdict == "in_doubt" and not curve.halt for curve in ours.curves):
        yield f"{doubts} of {runs} runs ended in doubt with no halt. They recommend nothing, so their share is 0."
    if study.limits and max(curve.times.max(initial=0) for curve in ours.curves) > study.valid_for_s:
        yield "The session outlasts valid_for. The certificates then lapse, and the run climbs again from its seeds."


def _on_speed(study: Study, groups: Mapping[str, Group], longest: float) -> Iterator[str]:
    worth, runs = ~np.isnan(groups[OURS].shares()), len(groups[OURS])
    if not worth.all():
        why = f"the best safe setting gains under {WORTH:.0%} of the objective's scale"
        why = "no safe setting does the job" if study.objective.least else why
        why = "no threshold lies at a safe setting" if study.objective.thresholds else why
        yield (
            f"In {runs - worth.sum()} of {runs} subjects nothing is worth finding: {why}. "
            "They count in the safety figures, and not in the shares."
        )
    if not worth.any():
        return
    times = np.linspace(0, longest, 61)
    ours = groups[OURS].shares(times)[worth]
    mean = ours.mean(axis=0)
    for name in (name for name in (RAMP, AUTOMATIC) if name in groups):
        theirs = groups[name].shares()[worth]
        sign = paired_t_test(ours[:, -1], theirs)[0]
        verdict = {1: "better than", 0: "not clearly different from", -1: "worse than"}[sign]
        words = f"It ends at {mean[-1]:.2f} of {prize(study)}, which is {verdict} the {name}'s {theirs.mean():.2f}."
        if sign > 0:
            level = times[np.flatnonzero(mean < theirs.mean()).max(initial=-1) + 1]
            words += f" It stays at or above that after {format_time(study, level)}."
        yield (
            f"{words} That ramp usually ends after {_length(study, groups[name])}, and went beyond a limit in "
            f"{groups[name].crossed} of {runs} runs."
        )
    if study.objective.thresholds and all(curve.ended == "converged" for curve in groups[OURS].curves):
        yield "Every search ended by itself, so more time would not help. What it missed was near a limit, or shallow."
    elif (gain := mean[-1] - mean[len(mean) * 2 // 3]) > STILL_GAINING:
        yield f"The last third of the time still gained {gain:.2f}. A longer run, or fewer electrodes, would help."
    elif mean[-1] < LITTLE_FOUND:
        yield "It finds little in this time. Seeds nearer threshold, or a longer run, would help."
    optima = [curve.optima for curve in groups[OURS].curves if not np.isnan(curve.safe_share[0])]
    reach = np.mean([(each.reachable - each.zero) / (each.safe - each.zero) for each in optima])
    if reach < POOR_REACH:
        yield f"Even without noise, the grid and slopes reach only {reach:.2f} of the safe optimum. Try smaller steps."


def _on_conditions(study: Study, groups: Mapping[str, Group]) -> Iterator[str]:
    if study.objective.provided:
        ours, conditions = groups[OURS].curves, " and ".join(map(str, study.objective.provided))
        fails = {name: sum(curve.fails_condition for curve in groups[name].curves) for name in (OURS, RAMP)}
        yield (
            f"{sum(curve.verdict == 'found' for curve in ours)} of {len(ours)} runs found a setting with {conditions}. "
            f"In truth {fails[OURS]} of those did not meet that, against {fails[RAMP]} of the {RAMP}'s results."
        )


def _on_being_wrong(study: Study, groups: Groups) -> Iterator[str]:
    harmless = []
    for case, wrong in wrong_cases(study).items() if len(groups) > 1 else ():
        ours = groups[case][OURS]
        if ours.crossed:
            unnoticed = sum(curve.crossed and not curve.halt for curve in ours.curves)
            yield (
                f"{case.capitalize()}: {ours.crossed} of {len(ours)} runs went beyond a limit, {unnoticed} of them "
                f"with no halt. {_worst(study, ours)} {wrong.remedy}"
            )
        else:
            harmless.append(case + (f" ({ours.halted} halted)" if ours.halted else ""))
    if harmless:
        yield f"No run went beyond a limit in these cases: {'; '.join(harmless)}."
