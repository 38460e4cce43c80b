"""What the page says first: the verdict with the answer, how the run ended, and what a reader must know."""

from collections.abc import Iterator

from safeopt_hil.analysis import verdict_text
from safeopt_hil.analysis.report.answer import answer
from safeopt_hil.analysis.report.assumptions import Check
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.log import ENDINGS, ending, order
from safeopt_hil.analysis.report.notice import Notice, Tone
from safeopt_hil.analysis.report.quantities import joined
from safeopt_hil.domain import records as r
from safeopt_hil.domain.formatting import count

MOST_ORDERS = 4


def verdict(found: Findings, against: list[Notice]) -> Notice:
    """Green only for a confirmed setting, or thresholds on every electrode, with nothing to be said against it."""
    summary = found.summary
    tone: Tone = "bad" if summary["verdict"] == "in_doubt" else "warn"
    whole = found.state.finished and all(each.status != "not_tried" for each in found.thresholds)
    if (
        summary["verdict"] == "found"
        and summary.get("best_is_confirmed", whole)
        and all(each.tone != "bad" for each in against)
    ):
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
    best, notices = found.best, [*_earlier_stops(found), *_orders(found)]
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
    ends = [(trial, record) for trial, record in found.events if isinstance(record, r.End)]
    for trial, end in ends[:-1] if found.state.end else ends:
        if end.ended in ("halted", "fault"):
            yield Notice("warn", f"{ENDINGS[end.ended][1]} after trial {trial}, then resumed", found.prose(end.reason))


def _orders(found: Findings) -> Iterator[Notice]:
    if moved := found.state.moved_after:
        since = count(len(found.state.present_rows), "trial")
        yield Notice("warn", f"The subject moved after trial {moved:,}", f"The results rest only on the {since} since.")
    given = [
        f"After trial {trial:,}: {order(found, record).rstrip('.')}."
        for trial, record in found.events
        if isinstance(record, r.Comment | r.Ceiling | r.Refusal | r.Unveto)
    ]
    if given:
        more = [f"The log has {len(given) - MOST_ORDERS} before these."] * (len(given) > MOST_ORDERS)
        yield Notice("plain", "From the operator", " ".join([*given[-MOST_ORDERS:], *more]))


def _why_the_best_moved(found: Findings) -> Notice | None:
    """If another setting was the choice until the run was stopped or the operator stepped in, what has become of it."""
    best, view, state = found.best, found.view, found.state
    stops = [trial for trial, record in found.events if isinstance(record, r.Halt | r.Resume | r.Lapse)]
    stops += [len(state.rows)] if state.stopped else []
    bans = [trial for trial, record in found.events if isinstance(record, r.Ceiling | r.Refusal)]
    for until in sorted({*stops[-1:], *bans}, reverse=True):
        step = next((step for step in found.steps[-2::-1] if step.best and step.trial <= until), None)
        if step is None or step.best is None or (best and best.setting == step.best.setting):
            continue
        if not view.wanted[earlier := step.best.setting]:
            why = "It has since been barred by a halt, or ruled out by the operator."
        elif until not in stops:
            continue
        elif step.trial <= state.moved_after:
            why = "The subject has moved since."
        elif not view.reached[earlier]:
            why = "The stop withdrew every certificate, and the run has not certified that setting again."
        else:
            why = f"The readings since then {'favour the present one' if best else 'do not bear it out'}."
        head = "The recommendation moved" if best else "The earlier choice is withdrawn"
        return Notice("warn", head, f"At trial {step.trial:,}, the choice was {found.setting(earlier)}. {why}")
    return None
