"""What the page says first: the verdict with the answer, how the run ended, and what a reader must know."""

from collections.abc import Iterator

from safeopt_hil.analysis import verdict_text
from safeopt_hil.analysis.report.answer import answer
from safeopt_hil.analysis.report.assumptions import Check
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.log import ENDINGS, ending
from safeopt_hil.analysis.report.notice import Notice, Tone
from safeopt_hil.analysis.report.quantities import joined
from safeopt_hil.domain import records as r


def verdict(found: Findings, against: list[Notice]) -> Notice:
    """Green only for a confirmed result, with nothing to be said against it."""
    summary = found.summary
    tone: Tone = "bad" if summary["verdict"] == "in_doubt" else "warn"
    confirmed = summary["verdict"] == "found" and summary.get("best_is_confirmed", found.state.finished)
    if confirmed and all(each.tone != "bad" for each in against):
        tone = "good"
    reason = found.prose(verdict_text.explanation(found.state, summary))
    return Notice(tone, verdict_text.headline(summary), f"{answer(found)} {reason}".lstrip())


def status(found: Findings) -> Notice:
    state = found.state
    when = f"after trial {len(state.rows):,}" if state.rows else "before any trial"
    if state.end is not None:
        notice = ending(found, state.end, told=found.summary["verdict_reason"])
        return notice._replace(head=f"{notice.head} {when}")
    text = f"The journal stops {when}: the run is still going on, or it crashed. The state of the output is unknown."
    return Notice("bad" if state.stopped else "warn", "Not finished", text)


def cautions(found: Findings, checks: list[Check]) -> list[Notice]:
    """What anyone must know before using the result."""
    best, notices = found.best, list(_earlier_stops(found))
    if (moved := _why_the_best_moved(found)) is not None:
        notices.append(moved)
    if best is not None and not found.state.holds(best.setting):
        text = "It was certified earlier in this run. It must be certified again, from its seed, before it is used."
        notices.append(Notice("warn", "No longer certified", text))
    if best is not None and best.setting not in found.tried:
        text = "No valid trial was at exactly this setting. The estimate comes from the model of those around it."
        notices.append(Notice("warn", "Never tried", text))
    if failed := [check.assumption for check in checks if check.verdict == "contradicted"]:
        text = f"See {joined(failed)}, under Assumptions. The stated risk holds only if the assumptions do."
        notices.append(Notice("bad", "The readings contradict an assumption", text))
    return notices


def _earlier_stops(found: Findings) -> Iterator[Notice]:
    for trial, end in found.events[:-1]:
        if isinstance(end, r.End) and end.ended in ("halted", "fault"):
            yield Notice("warn", f"{ENDINGS[end.ended][1]} after trial {trial}, then resumed", found.prose(end.reason))


def _why_the_best_moved(found: Findings) -> Notice | None:
    """If another setting led until the run was last stopped, what has become of it."""
    best, view = found.best, found.view
    stops = [trial for trial, record in found.events if isinstance(record, r.Halt | r.Resume)]
    stops += [len(found.state.rows)] if found.state.stopped else []
    led = [
        (step.trial, step.best.setting) for step in found.steps[:-1] if step.best and step.trial <= max(stops or [0])
    ]
    if not led or (best and best.setting == led[-1][1]):
        return None
    trial, earlier = led[-1]
    if not view.wanted[earlier]:
        why = "It has since been barred by a halt, or ruled out by the operator."
    elif not view.reached[earlier]:
        why = "The stop withdrew every certificate, and the run has not certified that setting again."
    elif best is not None:
        why = "The readings since then favour the present one."
    else:
        why = "The readings since then do not bear it out."
    head = "The recommendation moved" if best else "The earlier choice is withdrawn"
    return Notice("warn", head, f"At trial {trial}, before the stop, the choice was {found.setting(earlier)}. {why}")
