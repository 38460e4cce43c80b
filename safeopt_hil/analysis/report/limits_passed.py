"""Whether any limit was passed: by a single reading, by a mean, or by a train."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from safeopt_devices.protocols import CLIPPED
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.hard_limits import HardLimit
from safeopt_hil.analysis.report.notice import Notice
from safeopt_hil.analysis.report.quantities import joined
from safeopt_hil.domain import records as r
from safeopt_hil.domain.formatting import count
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Constraint

FEWEST = 3
"""The fewest readings whose average is taken for a mean."""
CLEAR_SE = 2.0
"""An average this many standard errors past a limit has clearly passed it."""


class _Average(NamedTuple):
    """`errors` is how many standard errors past the limit it lies."""

    errors: float
    mean: float
    readings: int
    where: str


def limits_passed(found: Findings, hard: list[HardLimit]) -> tuple[Notice, list[Notice]]:
    """The answer, and a line for each kind of limit."""
    constraints = found.study.constraints
    readings = _merged("Readings", [_readings(found, each) for each in constraints])
    means = _merged("Means", [*(_means(found, each) for each in constraints), *_true_means(found)])
    trains = _trains(found, hard)
    if trains.tone == "bad":
        answer = Notice("bad", "A hard limit was passed")
    elif means.tone == "bad":
        answer = Notice("bad", "A mean passed its limit")
    elif readings.tone == "bad":
        answer = Notice("bad", "A reading passed the level that halts the run")
    elif means.tone == "warn":
        answer = Notice("warn", "A mean may have passed its limit")
    elif readings.tone == "warn":
        answer = Notice("plain", "Single readings passed a limit, but no mean did", "A limit is on the mean.")
    elif found.state.rows and (
        found.troubled
        or found.summary["invalid"] == found.summary["trials"]
        or found.state.rows[-1].status == "no result"
    ):
        answer = Notice("warn", "No limit was seen to be passed", "With a stop or lost readings, that is not certain.")
    else:
        answer = Notice("plain", "No limit was passed")
    return answer, [readings, means, trains]


def _merged(head: str, parts: list[Notice]) -> Notice:
    parts = sorted(parts, key=lambda part: ("bad", "warn", "plain").index(part.tone))
    return Notice(parts[0].tone if parts else "plain", head, " ".join(part.text for part in parts))


def _readings(found: Findings, constraint: Constraint) -> Notice:
    """Invalid and clipped readings count too: no sign of a large response is dropped."""
    signal, rows = constraint.signal, found.state.rows
    values = found.values(signal, rows)
    if constraint.sign > 0:
        values = np.fmax(values, found.values(signal + CLIPPED, rows))
    if not (read := int(np.isfinite(values).sum())):
        return Notice("plain", "", f"There is no reading of {signal}.")
    worst = int(np.nanargmax(constraint.excess(values)))
    past, halts = int((constraint.excess(values) > 0).sum()), constraint.sign * (values[worst] - constraint.stop_at) > 0
    text = (
        f"{f'{past:,}' if past else 'None'} of {count(read, 'reading')} of {signal} passed "
        f"{found.amount(signal, constraint.limit)}; the {'highest' if constraint.sign > 0 else 'lowest'} was "
        f"{found.amount(signal, values[worst])}, in trial {rows[worst].number} ({found.setting(rows[worst].index)})."
    )
    if halts:
        return Notice("bad", "", f"{text} One past {found.amount(signal, constraint.stop_at)} halts the run.")
    return Notice("warn" if past else "plain", "", text)


def _means(found: Findings, constraint: Constraint) -> Notice:
    signal, averages = constraint.signal, list(_averages(found, constraint))
    if not averages:
        return Notice("plain", "", f"No setting has {FEWEST} valid readings of {signal} to average.")
    worst = max(averages, key=lambda each: (max(each.errors, 0.0), constraint.excess(each.mean)))
    limit = found.amount(signal, constraint.limit)
    figure = f"{found.amount(signal, worst.mean)}, over {worst.readings:,} readings {worst.where}"
    if worst.errors <= 0:
        return Notice("plain", "", f"No average of {signal} passed {limit}; the nearest was {figure}.")
    if worst.errors < CLEAR_SE:
        return Notice("warn", "", f"An average of {signal} passed {limit}, by no more than noise could: {figure}.")
    return Notice("bad", "", f"An average of {signal} clearly passed {limit}: {figure}.")


def _averages(found: Findings, constraint: Constraint) -> Iterator[_Average]:
    """At each setting; and, whatever their settings, of the readings that led to a halt with none past `stop_at`."""
    valid = [row for row in found.state.rows if row.status == "valid"]
    values, settings, _, trials = found.readings_of(constraint.signal, valid)
    moves = [trial for trial, record in found.events if isinstance(record, r.Lapse)]
    groups = settings + found.study.space.size * np.searchsorted(moves, trials)  # a move gives each a new mean
    tried, first, counts = np.unique(groups, return_index=True, return_counts=True)
    for group, index in zip(tried[counts >= FEWEST].tolist(), settings[first[counts >= FEWEST]].tolist(), strict=True):
        yield _average(constraint, values[groups == group], f"at {found.setting(index)}")
    for halt in (trial for trial, record in found.events if isinstance(record, r.Halt)):
        before = values[trials <= halt]
        if len(before) < FEWEST or constraint.sign * (before[-1] - constraint.stop_at) > 0:
            continue
        if (average := _average(constraint, before, f"up to the halt at trial {halt}")).errors > 0:
            yield average


def _average(constraint: Constraint, values: Floats, where: str) -> _Average:
    """Of them all or, if the latest average past the limit, of those: a long safe past must not hide a change."""
    counts = np.arange(1, len(values) + 1)
    means = values[::-1].cumsum() / counts
    errors = constraint.excess(means) * np.sqrt(counts) / (constraint.noise.sd(constraint.limit) or 1.0)
    n = FEWEST - 1 + int(errors[FEWEST - 1 :].argmax())
    n = n if errors[n] > 0 else len(values) - 1
    return _Average(errors[n], means[n], n + 1, where)


def _true_means(found: Findings) -> Iterator[Notice]:
    if found.truth and found.state.rows:
        beyond = found.summary["truth"]["trials_beyond_limit"]
        text = f"By the simulator's truth, {count(beyond, 'trial') if beyond else 'no trial'} lay beyond a limit."
        yield Notice("bad" if beyond else "plain", "", text)


def _trains(found: Findings, hard: list[HardLimit]) -> Notice:
    assert found.study.limits is not None
    rows, head = found.state.rows, "Hard limits"
    passed = [f"The {each.name} was to be {each.limit}, and came to {each.reached}." for each in hard if each.passed]
    invalid = [row for row in rows if row.status == "invalid"]  # in any other, the current was as asked for
    measured = max(((row.result.current_ua or 0.0, row.number) for row in invalid if row.result), default=(0.0, 0))
    if measured[0] > found.study.limits.amplitude_ua:
        passed.append(f"The stimulator measured {found.current(measured[0])} in trial {measured[1]}, past the limit.")
    if passed:
        return Notice("bad", head, " ".join(passed))
    largest = joined([f"{each.name} {each.reached} ({each.limit})" for each in hard[:2]])
    return Notice(
        "plain", head, f"Every train kept to them all. The largest: {largest}." if rows else "No train fired."
    )
