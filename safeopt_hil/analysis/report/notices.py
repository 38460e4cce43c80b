"""A run in sentences. They hold the user's own names, so they are text and never markup."""

from collections import defaultdict
from functools import partial
from typing import Literal, NamedTuple

from safeopt_hil.analysis import verdict_text
from safeopt_hil.analysis.report.assumptions import Check
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.quantities import format_elapsed, format_setting, micro
from safeopt_hil.analysis.report.sites import Site
from safeopt_hil.domain import records as r
from safeopt_hil.domain.formatting import charge, count

MOST_NOTES = 200
BACKENDS = {
    "sim": "the simulator",
    "virtual": "the virtual bench",
    "serial": "serial devices",
    "python": "devices given from Python",
    "outside": "the lab's own rig, which held the stimulator",
    "optimizer": "the caller's own rig, through Optimizer",
}
Tone = Literal["good", "plain", "warn", "bad"]
ENDINGS: dict[str, tuple[Tone, str]] = {
    "budget": ("plain", "Finished"),
    "converged": ("plain", "Converged"),
    "stalled": ("warn", "Stalled"),
    "halted": ("bad", "Halted for safety"),
    "fault": ("bad", "Stopped by a fault"),
    "interrupted": ("warn", "Interrupted"),
}


class Notice(NamedTuple):
    tone: Tone
    head: str
    text: str = ""


class Event(NamedTuple):
    trial: int
    time: str
    notice: Notice


def _ending(end: r.End, backend: r.Backend) -> Notice:
    tone, head = ENDINGS[end.ended]
    if backend == "optimizer":
        return Notice(tone, head, f"{end.reason.rstrip('.')}. The caller's rig held the stimulator.")
    output = "The output was confirmed off." if end.output == "off" else "THE STATE OF THE OUTPUT WAS UNKNOWN."
    reason = end.reason if end.reason.endswith((".", "?")) else f"{end.reason}."
    troubled = end.problems or end.output != "off"
    return Notice("bad" if troubled else tone, head, " ".join([reason, output, *end.problems]))


def verdict(found: Findings, cautions: list[Notice]) -> Notice:
    """Green only for a confirmed result, with nothing to be said against it."""
    summary, state = found.summary, found.state
    tone: Tone = "bad" if summary["verdict"] == "in_doubt" else "warn"
    if summary.get("best_is_confirmed") and all(each.tone != "bad" for each in (*cautions, status(found))):
        tone = "good"
    return Notice(tone, verdict_text.headline(summary), verdict_text.explanation(state, summary))


def status(found: Findings) -> Notice:
    state = found.state
    if state.end is not None:
        return _ending(state.end, state.header.backend)
    text = "The journal has no ending: the run is still going on, or it crashed. The state of the output is unknown."
    trouble = state.halt or state.fault
    return Notice("bad" if trouble else "warn", "Not finished", f"{text} {trouble or ''}".rstrip())


def cautions(found: Findings, checks: list[Check]) -> list[Notice]:
    """What anyone must know before using the recommendation."""
    best, notices = found.best, []
    if found.state.halt is not None:
        notices.append(Notice("bad", "Halted", "Nothing may be delivered until the operator gives a reason to go on."))
    for _, end in found.events:
        if isinstance(end, r.End) and end.ended in ("halted", "fault") and end is not found.events[-1][1]:
            notices.append(Notice("warn", f"{ENDINGS[end.ended][1]}, then resumed", end.reason))
    if best is not None and not found.state.holds(best.setting):
        text = "It was certified earlier in this run. It must be certified again, from its seed, before it is used."
        notices.append(Notice("warn", "No longer certified", text))
    if best is not None and best.setting not in found.tried:
        text = "No valid trial was at exactly this setting. The estimate comes from the model of those around it."
        notices.append(Notice("warn", "Never tried", text))
    if failed := [check.assumption for check in checks if check.verdict == "contradicted"]:
        text = f"{'; '.join(failed)}. The stated risk holds only if the assumptions do."
        notices.append(Notice("bad", "The readings contradict an assumption", text))
    if beyond := found.summary.get("truth", {}).get("trials_beyond_limit"):
        notices.append(Notice("bad", "Beyond a limit", f"By the simulator's truth: {count(beyond, 'trial')}."))
    return notices


def result(found: Findings, sites: list[Site]) -> list[tuple[str, str]]:
    """How good and how safe the recommended setting is, with labels."""
    if (best := found.best) is None:
        return []
    study, truth = found.study, found.truth
    objective = study.objective.name
    number = partial(found.number, objective)

    def seen(name: str) -> list[str]:
        values = found.readings[name].values[found.readings[name].settings == best.setting]
        sentences = []
        if len(values):
            sentences.append(f"Mean of {count(len(values), 'reading')} there: {found.number(name, values.mean())}.")
        if truth:
            sentences.append(f"Simulator's truth: {found.number(name, truth.means[name][best.setting])}.")
        return sentences

    sigmas = found.state.search.beliefs[objective].multiplier
    estimate = f"About {number(best.mean)}, between {number(best.lower)} and {number(best.upper)}"
    rows = [(objective, " ".join([f"{estimate} (the model's bounds, at {sigmas:.2g} SD).", *seen(objective)]))]
    witnesses = found.state.witnesses(best.setting)
    for k, constraint in enumerate(study.constraints):
        why = [f"Certified: {witnesses[k].words}."] if witnesses else ["Not certified now."]
        rows.append((str(constraint), " ".join([*why, *seen(constraint.signal)])))
    if headroom := verdict_text.headroom(found.state, found.summary):
        rows.append(("Headroom", headroom))
    top = found.view.bounds[objective].upper[found.view.reached].max()
    room = f"The bounds allow up to {number(top)} among the settings that this run certified; others may give more."
    if untried := sum(not site.rows for site in sites):
        room += f" Electrodes never tried: {untried:,} of {len(sites):,}."
    if truth and (optimum := found.summary["truth"]["safe_optimum"]) is not None:
        share = f"; this is {truth.means[objective][best.setting] / optimum:.0%} of it" if optimum > 0 else ""
        room += f" The simulator's safe optimum is {number(optimum)}{share}."
    return [*rows, ("Room to improve", room)]


def totals(found: Findings) -> list[tuple[str, str]]:
    """Figures, each with what it counts."""
    summary, state = found.summary, found.state
    invalid = f", {summary['invalid']:,} not valid" if summary["invalid"] else ""
    return [
        (f"{summary['trials']:,}", f"trials delivered{invalid}"),
        (f"{summary['certified']:,}", f"certified, of {summary['settings']:,}"),
        (f"{summary['refused']:,}", "proposals refused"),
        (micro(charge(state.usage.charge_pc)), "total charge"),
        (format_elapsed(state.usage.session_s(state.last.t)), "from the first train"),
    ]


def events(found: Findings) -> tuple[list[Event], int]:
    """The events to list, and how many notes did not fit. Every other kind of event is always listed."""
    listed: list[Event] = []
    notes, ended = 0, False
    for trial, record in found.events:
        match record:
            case r.Note():
                if (notes := notes + 1) > MOST_NOTES:
                    continue
                notice = Notice("warn", "Note", record.text)
            case r.Halt():
                notice = Notice("bad", "Halt", record.reason)
            case r.Cleared():
                notice = Notice("warn", "Halt cleared", f"The operator's reason: {record.reason}")
            case r.Resume():
                head = "Resumed" if ended else "Resumed after a crash"
                notice, ended = Notice("warn", head, "Every certificate lapsed, so the run climbed again."), False
            case r.End():
                if listed and listed[-1].notice.head == "Halt":  # the ending repeats it
                    listed.pop()
                notice, ended = _ending(record, found.header.backend), True
        listed.append(Event(trial, format_elapsed(record.t), notice))
    return listed, max(notes - MOST_NOTES, 0)


def refusals(found: Findings) -> list[tuple[str, int, str]]:
    """For each reason, the count and the first refusal."""
    by_reason = defaultdict(list)
    for refusal in found.state.refusals:
        by_reason[refusal.reason.replace("_", " ")].append(refusal.detail)
    return [(reason, len(details), details[0]) for reason, details in by_reason.items()]


def recommendation(found: Findings) -> str:
    return format_setting(found.study.space, found.best.setting, fixed=True) if found.best else ""
