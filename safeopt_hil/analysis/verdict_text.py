"""A run's verdict in the words that the command's summary and the report both open with."""

import math
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safeopt_hil.domain.formatting import duration
from safeopt_hil.engine.engine import Engine


def headline(summary: Mapping[str, Any]) -> str:
    if summary["verdict"] == "found" and summary["best"] is None:
        return "Thresholds found"
    if summary["verdict"] == "found":
        return "Found and confirmed" if summary["best_is_confirmed"] else "Found, but not confirmed"
    return "Nothing found" if summary["verdict"] == "nothing_found" else "In doubt"


def explanation(state: Engine, summary: Mapping[str, Any]) -> str:
    """The verdict's reason, and what to do next where the reason does not say."""
    if state.halt is not None:
        advice = "Check the subject, the leads and the study's figures. A resume climbs again from the seeds."
    elif state.fault is not None:
        advice = "Mend that, and resume."
    elif summary["verdict"] == "in_doubt":
        advice = "Use no setting of this run until new readings have certified it."
    elif summary["trials"] == summary["invalid"] > 0:
        advice = "Check the sensors with `safeopt-hil monitor`, and run again."
    elif summary["best"] is not None and not summary["best_is_certified"]:
        advice = "It is no longer certified: climb to it again from its seed."
    else:
        advice = ""
    return f"{summary['verdict_reason'].rstrip('.')}. {advice}".rstrip()


def how_to_go_on(state: Engine, folder: Path) -> str:
    """What resumes a run that was stopped, or has no ending. Empty for a run that came to its own end."""
    if state.end is not None and state.end.ended not in ("halted", "fault", "interrupted"):
        return ""
    halted = state.halt is not None
    reason = halted * ', reason="why it is safe"'
    if state.header.backend == "optimizer":
        return f"Optimizer(study, journal={str(folder)!r}{reason})"
    if state.header.backend == "python":
        return f"run_study(resume={str(folder)!r}{reason}, stimulator=..., sensors=...)"
    quoted = f'"{folder}"' if sys.platform == "win32" else shlex.quote(str(folder))
    command = "serve" if state.header.backend == "outside" else "run"
    return f"safeopt-hil {command} --resume {quoted}" + halted * ' --reason "why it is safe"'


def headroom(state: Engine, summary: Mapping[str, Any]) -> str:
    """How long the recommendation stays certified. Empty if there is none, or the study allows for no drift."""
    if (share := summary.get("best_headroom")) is None:
        return ""
    drift = state.study.drift
    seconds = 3600 * math.log1p(-share) / math.log1p(-drift)
    return (
        f"It stays certified until thresholds have fallen by {share:.1%}. At the declared drift of {drift:.0%} an "
        f"hour, that takes {duration(seconds)} from the end of the run. After that, turn its amplitude down by "
        f"{1 - (1 - drift) ** (1 / 6):.1%} for every 10 min, or run again."
    )
