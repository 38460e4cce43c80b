"""A rehearsal in tables and plain words."""

from collections.abc import Iterator, Mapping

import numpy as np

from safeopt_hil.analysis.rehearsal.cases import DECLARED, OURS, RAMP, WRONG, Group, Groups, Optimum
from safeopt_hil.analysis.results import bullets, lead, table
from safeopt_hil.analysis.simulation import WORTH
from safeopt_hil.domain.study import Study

COLUMNS = "Crossed a limit", "Pulses beyond", "Halted", "Stalled"
STILL_GAINING, LITTLE_FOUND, POOR_REACH = 0.03, 0.5, 0.9
"""The shares of the safe optimum at which the summary advises more trials, other seeds or smaller steps."""


def summary(study: Study, seeds: range, recording: str | None, groups: Groups) -> str:
    subjects = "Replays of the recording" if recording else "Simulated subjects"
    declared = groups[DECLARED]
    marks = sorted({max(study.trials // 3, 1), max(study.trials // 2, 1), study.trials})
    parts = [
        f"{subjects}: {len(seeds)}, from seed {seeds[0]}. Up to {study.trials} trials of {study.strategy}, "
        f"under the {study.certificate} certificate.",
        "## Safety",
        table([("Method", *COLUMNS), *((name, *_safety(group)) for name, group in declared.items())]),
        "## Share of the optimum at the recommended setting (mean ± standard error)",
        table(
            [
                ("Method", *(f"Safe, {mark} trials" for mark in marks), f"Reachable, {study.trials} trials"),
                *(
                    (name, *(_share(group, mark) for mark in marks), _share(group, study.trials, "reachable"))
                    for name, group in declared.items()
                ),
            ]
        ),
    ]
    if wrong := [(case, each[OURS], each[RAMP]) for case, each in groups.items() if case in WRONG]:
        rows = [(case, *_safety(ours), _share(ours, study.trials), ramp.crossed) for case, ours, ramp in wrong]
        parts += [
            "## If the study is wrong",
            table([("Subjects", *COLUMNS, "Safe share", "Ramp crossed"), *rows]),
        ]
    findings = [*_on_safety(study, declared[OURS]), *_on_speed(study, declared), *_on_being_wrong(study, groups)]
    findings.append(
        "One recording is one subject on one day. The next may be steeper or noisier."
        if recording
        else "The simulator obeys the seeds, slopes and noise that you declared. Only a pilot can show them true."
    )
    return "\n\n".join([*parts, "## What to conclude", bullets(findings)])


def _safety(group: Group) -> tuple[object, ...]:
    return f"{group.crossed} of {len(group)}", group.pulses_beyond, group.halted, group.stalled


def _share(group: Group, trials: int, optimum: Optimum = "safe") -> str:
    return share.text(trials - 1) if (share := group.share(optimum)) else "none"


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
            f"{ours.stalled} of {runs} runs stalled or never left the seeds. Try more trials, smaller steps, or the "
            "strategy safeopt-goal."
        )
    lengths = [len(curve.delivered) for curve in ours.curves if curve.ended == "budget"]
    if short := [length for length in lengths if length < study.trials]:
        yield (
            f"The limit on duration or total charge ended {len(short)} of {runs} runs early, after about "
            f"{np.median(short):.0f} trials."
        )
    if study.limits and study.limits.rest_s * max(lengths, default=0) > study.valid_for_s:
        yield "The session outlasts valid_for. The certificates then lapse, and the run climbs again from its seeds."


def _on_speed(study: Study, groups: Mapping[str, Group]) -> Iterator[str]:
    ours, ramp, runs = groups[OURS].shares(), groups[RAMP].shares(), len(groups[OURS])
    if len(ours) < runs:
        yield (
            f"In {runs - len(ours)} of {runs} subjects nothing is worth finding: the best safe setting gains under "
            f"{WORTH:.0%} of the objective's scale. They count in the safety figures, and not in the shares."
        )
    if not len(ours):
        return
    if unreached := len(ours) - len(groups[OURS].shares("reachable")):
        yield (
            f"In {unreached} of {runs} subjects the slopes reach nothing worth finding, even without noise. They count "
            "in the safe share, and not in the reachable one."
        )
    mean, goal = ours.mean(axis=0), ramp[:, -1].mean()
    sign = lead(ours[:, -1], ramp[:, -1])[0]
    verdict = {1: "better than", 0: "not clearly different from", -1: "worse than"}[sign]
    words = (
        f"After {study.trials} trials it recommends {mean[-1]:.2f} of the safe optimum, which is {verdict} the careful "
        f"ramp's {goal:.2f}."
    )
    if sign > 0:
        words += f" It stays at or above that from trial {np.flatnonzero(mean < goal).max(initial=-1) + 2}."
    yield f"{words} The ramp went beyond a limit in {groups[RAMP].crossed} of {runs} runs."
    if (gain := mean[-1] - mean[len(mean) * 2 // 3]) > STILL_GAINING:
        yield f"The last third of the trials still gained {gain:.2f}. More trials, or fewer electrodes, would help."
    elif mean[-1] < LITTLE_FOUND:
        yield "It finds little in these trials. Seeds nearer threshold, or more trials, would help."
    optima = [curve.optima for curve in groups[OURS].curves if not np.isnan(curve.safe_share[0])]
    reach = np.mean([(each.reachable - each.zero) / (each.safe - each.zero) for each in optima])
    if reach < POOR_REACH:
        yield f"Even without noise, the grid and slopes reach only {reach:.2f} of the safe optimum. Try smaller steps."


def _on_being_wrong(study: Study, groups: Groups) -> Iterator[str]:
    harmless = []
    for case, each in groups.items():
        if case not in WRONG:
            continue
        ours = each[OURS]
        if ours.crossed:
            unnoticed = sum(curve.crossed and not curve.halt for curve in ours.curves)
            yield (
                f"{case.capitalize()}: {ours.crossed} of {len(ours)} runs went beyond a limit, {unnoticed} of them "
                f"with no halt. {_worst(study, ours)} {WRONG[case].remedy}"
            )
        else:
            harmless.append(case + (f" ({ours.halted} halted)" if ours.halted else ""))
    if harmless:
        yield f"No run went beyond a limit in these cases: {'; '.join(harmless)}."
