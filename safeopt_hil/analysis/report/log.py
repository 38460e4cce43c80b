"""All that happened in a run besides its trials."""

from collections import defaultdict
from typing import NamedTuple

from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.notice import Notice, Tone
from safeopt_hil.analysis.report.quantities import format_elapsed
from safeopt_hil.domain import records as r
from safeopt_hil.domain.orders import describe

MOST_NOTES = 200
OWN_RIG: tuple[r.Backend, ...] = ("outside", "optimizer")
ENDINGS: dict[str, tuple[Tone, str]] = {
    "budget": ("plain", "Finished"),
    "converged": ("plain", "Finished early"),
    "stalled": ("warn", "Stalled"),
    "halted": ("bad", "Halted for safety"),
    "fault": ("bad", "Stopped by a fault"),
    "interrupted": ("warn", "Interrupted"),
}


class Event(NamedTuple):
    trial: int
    time: str
    notice: Notice


def ending(found: Findings, end: r.End, told: str = "") -> Notice:
    """The reason is left out if it is part of what has been `told` already."""
    tone, head = ENDINGS[end.ended]
    reason = "" if end.reason in told else end.reason if end.reason.endswith((".", "?")) else f"{end.reason}."
    output = "The output was confirmed off." if end.output == "off" else "THE STATE OF THE OUTPUT WAS UNKNOWN."
    if found.header.backend in OWN_RIG:
        output = "The lab's own rig held the stimulator, so only that rig can say what was delivered."
    troubled = end.problems or (end.output != "off" and found.header.backend not in OWN_RIG)
    return Notice("bad" if troubled else tone, head, found.prose(" ".join([reason, output, *end.problems]).lstrip()))


def order(found: Findings, record: r.Record) -> str:
    """What the operator ordered. A note is left as it was typed."""
    words = describe(record, found.study.space) or ""
    return words if isinstance(record, r.Comment) else found.prose(words)


def events(found: Findings) -> tuple[list[Event], int]:
    """The events to list, and how many of the program's notes did not fit. Every other event is always listed."""
    listed: list[Event] = []
    notes, ended = 0, False
    for trial, record in found.events:
        match record:
            case r.Note():
                if (notes := notes + 1) > MOST_NOTES:
                    continue
                notice = Notice("warn", "Note", found.prose(record.text))
            case r.Halt():
                notice = Notice("bad", "Halt", found.prose(record.reason))
            case r.Cleared():
                notice = Notice("warn", "Halt cleared", f"The operator's reason: {record.reason}")
            case r.Resume():
                head = "Resumed" if ended else "Resumed after a crash"
                notice, ended = Notice("warn", head, "Every certificate lapsed, so the run climbed again."), False
            case r.End():
                if listed and listed[-1].notice.head == "Halt":  # the ending repeats it
                    listed.pop()
                notice, ended = ending(found, record), True
            case _:
                notice = Notice("plain", "Operator", order(found, record))
        listed.append(Event(trial, format_elapsed(record.t), notice))
    return listed, max(notes - MOST_NOTES, 0)


def refusals(found: Findings) -> list[tuple[str, int, str]]:
    """For each reason, the count and the first refusal."""
    by_reason = defaultdict(list)
    for refusal in found.state.refusals:
        by_reason[refusal.reason.replace("_", " ")].append(refusal.detail)
    return [(reason, len(details), found.prose(details[0])) for reason, details in by_reason.items()]
