"""trials.csv, thresholds.csv and summary.json, which are made from the journal and can always be made again."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from safeopt_hil.domain.stimulus import charge_pc
from safeopt_hil.engine.engine import Engine
from safeopt_hil.engine.history import History
from safeopt_hil.engine.thresholds import thresholds_of
from safeopt_hil.engine.verdict import headroom, verdict
from safeopt_hil.runs import result
from safeopt_hil.runs.folder import SUMMARY, TRIALS, replace_file
from safeopt_hil.runs.thresholds import THRESHOLDS, threshold_table
from safeopt_simulators.subject import Subject

Cell = str | float | None


def trial_table(history: History) -> tuple[list[str], list[list[Cell]]]:
    """The headers, and a row for each delivered trial."""
    axes = history.study.space.axes
    signals = list(dict.fromkeys([*history.study.signals, *(name for row in history.rows for name in row.readings)]))
    before = ["trial", "time_s", "date", *(f"{axis.name}_{axis.unit}" if axis.unit else axis.name for axis in axes)]
    after = ["status", "status_reason", "purpose", "charge_nC", "measured_current_uA"]
    names = [f"reading_{name}" if name in before or name in after else name for name in signals]
    rows: list[list[Cell]] = [
        [
            row.number,
            round(row.intent.t, 3),
            (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=row.intent.wall)).isoformat(timespec="seconds"),
            *history.study.space.setting(row.index).values(),
            *(row.readings.get(name) for name in signals),
            row.status,
            row.why,
            row.intent.purpose,
            charge_pc(row.train) / 1000 if row.train else None,
            row.result.current_ua if row.result else None,
        ]
        for row in history.rows
    ]
    return [*before, *names, *after], rows


def summarise(state: Engine, subject: Subject | None = None) -> dict[str, Any]:
    """What summary.json holds. `ended` is None while the run goes on, or after a crash."""
    study, end, found = state.study, state.end, verdict(state)
    best = found.best
    summary: dict[str, Any] = {
        "trials": len(state.rows),
        "ended": end and end.ended,
        "verdict": found.kind,
        "verdict_reason": found.why,
        "best": None if best is None else study.space.setting(best),
        "certified": int(np.count_nonzero(state.search.safe_set.certified)),
        "refused": len(state.refusals),
        "reason": end and end.reason,
        "output": end.output if end else "unknown",
        "problems": end.problems if end else [],
        "subject": study.subject,
        "units": dict(study.units),
        "at_rest": {signal: {"mean": level.mean, "sd": level.sd} for signal, level in study.at_rest.items()},
        "settings": int(np.count_nonzero(study.space.allowed)),
        "invalid": sum(row.status != "valid" for row in state.rows),
        "refusals": dict(Counter(refusal.reason for refusal in state.refusals)),
        "total_charge_nC": state.usage.charge_pc / 1000,
        "thresholds": [each.entry() for each in thresholds_of(state)],
    }
    if best is not None:
        summary["best_is_certified"] = state.holds(best)
        summary["best_is_confirmed"] = found.confirmed
        summary["best_headroom"] = headroom(state, best)
        summary |= result.estimates(state, best)
    if subject is not None:
        summary["truth"] = result.truth(state, subject, best)
    return summary


def write_outputs(folder: Path, state: Engine, summary: dict[str, Any]) -> None:
    headers, rows = trial_table(state)
    if (written := write_table(folder / TRIALS, [headers, *rows])).name != TRIALS:
        summary["trials_file"] = written.name
    write_table(folder / THRESHOLDS, threshold_table(state))
    replace_file(folder / SUMMARY, json.dumps(summary, indent=2).encode() + b"\n")


def write_table(path: Path, rows: Iterable[Iterable[Cell]]) -> Path:
    """As CSV. Returns where it went."""
    table = io.StringIO()
    csv.writer(table).writerows(map(_inert, row) for row in rows)
    return replace_file(path, table.getvalue().encode())


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith((*"=+-@\t\r\n'",)) else cell
