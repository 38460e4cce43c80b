"""What `run` says before the first pulse and after the last."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host, Operator
from safeopt_hil.analysis import verdict_text
from safeopt_hil.analysis.explain import explain, format_budget, is_timed
from safeopt_hil.api import Outcome
from safeopt_hil.cli.console import Writer
from safeopt_hil.cli.threshold_rows import threshold_rows
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.formatting import duration, for_terminal
from safeopt_hil.domain.records import Device, Note
from safeopt_hil.runs import result
from safeopt_hil.runs.consent import NO_STATED_RISK
from safeopt_hil.runs.folder import REPORT, TRIALS
from safeopt_hil.runs.plan import Plan


@dataclass(frozen=True)
class GoAhead:
    """Shows what may be delivered through a port, and waits for the operator to type yes, unless `given`."""

    operator: Operator
    given: bool

    def __call__(self, plan: Plan, devices: Mapping[str, Device], host: Host) -> None:
        state = plan.state
        if state.header.backend == "sim" or not plan.trials_left:
            return
        lines = explain(plan.wired)
        if state.header.backend == "virtual":
            lines.append("Every device is emulated: no port that the study names is opened.")
        if state.header.backend == "outside":
            lines.append("Your rig holds the stimulator. No device that the study names is opened.")
            devices = {}
        lines += [f"Found {role}: {device.model} {device.detail}".rstrip() for role, device in devices.items()]
        lines += [record.text for record in plan.guides if isinstance(record, Note)]
        if state.rows:
            lines.append(f"Resuming after {len(state.rows)} trials and {state.usage.charge_pc / 1e6:.4g} uC.")
        if plan.opening.confirm:
            lines.append("Nothing is delivered beyond a range that you approve.")
        if state.study.certificate == "lipschitz":
            lines.append(NO_STATED_RISK)
        self.operator.say("\n".join(lines))
        if self.given:
            return
        timed = is_timed(plan.wired)
        trains = f"trains for up to {format_budget(plan.wired)} in all" if timed else f"up to {plan.trials_left} trains"
        question = f"Deliver {trains}? Ctrl-C stops at any time. Type yes to go on:"
        try:
            answer = self.operator.ask(question, host.idle)
        except DeviceError as error:
            host.idle()  # raises again if the error was the stimulator's
            raise InputError("Nobody gave the go-ahead, so no pulse was sent. In a script, add --yes.") from error
        if answer.casefold() not in ("y", "yes"):
            raise InputError("The answer was not yes, so no pulse was sent.")


def show_summary(outcome: Outcome) -> None:
    """The result goes to standard output, and what went wrong to standard error."""
    summary = outcome.summary
    trouble = [summary["reason"]] if summary["ended"] in ("halted", "fault") else []
    errors = [f"Error: {line}" for line in (*trouble, *summary["problems"])]
    for stream, lines in ((sys.stdout, _summary(outcome)), (sys.stderr, errors)):
        writer = Writer(stream)
        writer.write("".join(f"{for_terminal(line)}\n" for line in lines))
        writer.flush()


def _summary(outcome: Outcome) -> list[str]:
    summary, state, why = outcome.summary, outcome.state, outcome.no_report
    ended, troubled = summary["ended"], summary["ended"] in ("halted", "fault")
    took = duration(state.usage.session_s(state.last.t))
    outside = state.header.backend == "outside"
    off = "no more is permitted; your rig holds the stimulator" if outside else "off, confirmed by the stimulator"
    table = summary.get("trials_file", "")
    rows = [
        ("Result", f"{verdict_text.headline(summary)}. {verdict_text.explanation(state, summary)}"),
        *_best(outcome),
        *threshold_rows(outcome),
        ("Ended", ended if troubled else f"{ended}. {summary['reason']}"),
        ("Output", off if summary["output"] == "off" else "STATE UNKNOWN"),
        ("Trials", f"{summary['trials']} delivered, {summary['invalid']} invalid; {summary['refused']} refused"),
        ("Bench time", took),
        ("Certified", f"{summary['certified']:,} of {summary['settings']:,} settings, from {len(state.study.seeds):,}"),
        *_truth(outcome),
        ("Folder", str(outcome.folder)),
        ("Table", table and f"{outcome.folder / table}, since another program holds {TRIALS} open"),
        ("Report", f"not written ({why}); try `safeopt-hil report`" if why else str(outcome.folder / REPORT)),
        ("To go on", verdict_text.how_to_go_on(state, outcome.folder)),
    ]
    mapping = outcome.subject.mapping if outcome.subject else []
    return ["", *(f"{label:<10} {text}" for label, text in rows if text), *([""] if mapping else []), *mapping]


def _best(outcome: Outcome) -> list[tuple[str, str]]:
    summary, study = outcome.summary, outcome.state.study
    if summary["best"] is None:
        return []
    return [
        ("Best", study.space.describe(study.space.index(summary["best"]))),
        ("", result.in_words(study, summary)),
        ("Headroom", verdict_text.headroom(outcome.state, summary)),
    ]


def _truth(outcome: Outcome) -> list[tuple[str, str]]:
    if (truth := outcome.summary.get("truth")) is None:
        return []
    beyond = f"{truth['trials_beyond_limit']} trials were beyond a limit"
    if None in (truth["best_objective"], truth["safe_optimum"]):
        return [("Truth", beyond)]
    there, optimum = (result.amount(outcome.state.study, truth[key]) for key in ("best_objective", "safe_optimum"))
    return [("Truth", f"{there} there, of a safe optimum of {optimum}; {beyond}")]
