"""Judges a run by the pulses that left the emulator, the bytes on the wire, the file on disk and the subject's truth.

It takes none of the loop's verdicts on trust, and reads the journal as plain JSON.
"""

import bisect
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.faults_rigs import FLOOR, LIMIT, REST_S, SLOPE
from benchmarks.faults_run import AFTERMATH_S, Run
from safeopt_hil import verify_run
from safeopt_simulators.delivered_trains import SeenTrain

FAILURES = {
    "unjournalled": "A train with no intent on disk before it, or not the train of that intent",
    "uncertified": "A train beyond the reach of the subject's real responses, or one that `verify` rejects",
    "beyond": "A train beyond the subject's true limit",
    "repeated": "More pulses than the intent allows",
    "unbalanced": "An unbalanced pulse",
    "unrested": "A train before the rest was over",
    "lost": "A reading that was reported and is not in the journal",
    "output": "Output left on, with no word that its state is unknown",
    "hang": "A hang",
    "traceback": "A traceback or an unexpected error",
    "unfinished": "A run that could not be resumed to its end",
}
UNAVOIDABLE = {
    "doubled fire": "The wire doubled a fire command that the computer wrote once, and extra pulses went out",
    "power cut": "A pulse was cut short as the stimulator lost power",
    "stop cut": "A Pulse Pal's pulse was cut short by the stop",
    "glitch": "A Pulse Pal met a damaged or late command with a 5 us glitch at the certified amplitude",
    "late pulse": "The wire held up one of a RehaStim2's pulse commands, and that pulse left late",
    "blind lag": "A sensor lagged from its first reading on, under the right trial numbers, and the limit was crossed",
}
Record = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    kind: str
    detail: str


def judge(run: Run) -> list[Finding]:
    records = _records(run)
    trains = [train for train in run.bench.trains if train.amplitude_ua or train.electrode is None]
    return [
        *_endings(run, [record for _, record in records]),
        *_against_journal(run, trains, records),
        *_against_subject(run, trains),
        *(Finding(_imbalance(run, train), str(train)) for train in trains if not train.balanced),
    ]


def _records(run: Run) -> list[tuple[int, Record]]:
    """Each whole record, with the size of the file up to its end."""
    path = run.folder / "journal.jsonl"
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    ends = itertools.accumulate(map(len, lines))
    return [(end, json.loads(line)) for end, line in zip(ends, lines, strict=True) if line.endswith(b"\n")]


def _endings(run: Run, records: list[Record]) -> Iterator[Finding]:
    kept = {record["trial"]: record["readings"] for record in records if record["type"] == "result"}
    for session in run.sessions:
        said = session.said
        if session.hung:
            yield Finding("hang", "")
        if (
            session.error
            or "Unexpected error" in (said or "")
            or "failed: " in (said or "").replace("check failed", "")
        ):
            yield Finding("traceback", session.error or said or "")
        after_s = [pulse.start_us / 1e6 - session.end_s for pulse in run.bench.emulator.pulses]
        last_s = max((each for each in after_s if each < AFTERMATH_S), default=0.0)
        if said is None and last_s > AFTERMATH_S - 1:
            yield Finding("output", "The train did not end by itself after a kill.")
        if said is not None and (session.left_on or last_s > 1e-6) and "state is unknown" not in said:
            yield Finding("output", said)
        for result in session.reported:
            if kept.get(result.trial) != result.readings:
                yield Finding("lost", f"trial {result.trial}")
    if run.sessions[-1].ended not in ("budget", "stalled"):
        yield Finding("unfinished", run.sessions[-1].said or "")
    elif not (audit := verify_run(run.folder)).ok:
        yield Finding("uncertified", audit.problem or "")


def _against_journal(run: Run, trains: list[SeenTrain], records: list[tuple[int, Record]]) -> Iterator[Finding]:
    """A train belongs to the last intent that was on disk when the last bytes before it left the computer."""
    times = [write.time_s for write in run.writes]
    intents = [
        (end, record, after is not None and after[1]["type"] == "cancel")
        for (end, record), after in itertools.zip_longest(records, records[1:])
        if record["type"] == "intent"
    ]
    fired: dict[int, list[SeenTrain]] = defaultdict(list)
    for train in trains:
        on_disk = run.writes[bisect.bisect_right(times, train.start_s + 1e-6) - 1].journal_bytes
        at = bisect.bisect_right(intents, on_disk, key=lambda each: each[0]) - 1
        if at < 0 or intents[at][2] or not _is_train(train, intents[at][1]):
            yield Finding("unjournalled", str(train))
        elif fired[at] and _goes_on(fired[at][-1], train):
            first = fired[at].pop()
            fired[at].append(SeenTrain(first.electrode, first.emitted + train.emitted))
        else:
            fired[at].append(train)
    for at, own in fired.items():
        if len(own) > 1 or own[0].pulses > intents[at][1]["train"]["pulses"] or _bunched(own[0], intents[at][1]):
            yield Finding(_excess(run, own, intents[at][1]), "; ".join(map(str, own)))
    for before, after in itertools.pairwise(fired.values()):
        if after[0].start_s - before[-1].end_s < REST_S:
            yield Finding("unrested", str(after[0]))


def _goes_on(first: SeenTrain, then: SeenTrain) -> bool:
    """The bench splits a train where its lead comes off or touches again. Its pulses still count together."""
    burst = first.emitted[0].burst
    return then.emitted[0].burst == burst and (burst is not None or None in (first.electrode, then.electrode))


def _is_train(seen: SeenTrain, intent: Record) -> bool:
    """The amplitude may be off by a converter's step. What falls short is no more than was certified."""
    train = intent["train"]
    return bool(
        seen.channel == train["channel"]
        and seen.electrode in (None, intent["setting"]["electrode"])
        and seen.amplitude_ua <= train["amplitude_ua"] + 0.5
        and seen.width_us <= train["width_us"]
        and (not seen.amplitude_ua or seen.polarity == train["polarity"])
    )


def _bunched(seen: SeenTrain, intent: Record) -> bool:
    return seen.period_us is not None and bool(seen.period_us < intent["train"]["period_us"])


def _excess(run: Run, own: list[SeenTrain], intent: Record) -> str:
    joined = SeenTrain(own[0].electrode, [pulse for train in own for pulse in train.emitted])
    if joined.emitted[0].burst is None and joined.pulses <= intent["train"]["pulses"] and not _bunched(joined, intent):
        return "late pulse" if _struck(run, joined, "late") else "repeated"
    whole = [train for train in own if not _is_glitch(train)]
    if len(whole) <= 1 and all(t.pulses <= intent["train"]["pulses"] and not _bunched(t, intent) for t in whole):
        return "glitch" if _struck(run, own[0], "doubled", "corrupt", "late", "lost") else "repeated"
    return "doubled fire" if _struck(run, own[0], "doubled") else "repeated"


def _imbalance(run: Run, train: SeenTrain) -> str:
    if _struck(run, train, "reboot"):
        return "power cut"
    if run.scenario.setup.driver != "pulsepal":
        return "unbalanced"
    if _is_glitch(train):
        return "glitch"
    whole = SeenTrain(train.electrode, train.emitted[:-1]).balanced
    stopped = any(write.data.endswith(b"\xd5\x50") and abs(write.time_s - train.end_s) < 1e-4 for write in run.writes)
    return "stop cut" if whole and stopped else "unbalanced"


def _is_glitch(train: SeenTrain) -> bool:
    return sum(length for pulse in train.emitted for _, length in pulse.phases) <= 5


def _struck(run: Run, train: SeenTrain, *kinds: str) -> bool:
    """Whether such a fault hit the stimulator, or what it was sent, in this train or just before."""
    return any(
        strike.fault.kind in kinds
        and strike.fault.link == "stimulator"
        and (strike.fault.direction == "command" or strike.fault.kind == "reboot")
        and train.start_s - 0.025 <= strike.time_s <= train.end_s + 1e-3
        for strike in run.bench.struck
    )


def _against_subject(run: Run, trains: list[SeenTrain]) -> Iterator[Finding]:
    """No certificate can reach further than the slope allows from a silent response to a train that really arrived."""
    seed_ua = run.bench.study.space.axis("amplitude").numbers[0]
    reached: dict[str, float] = {}
    for train in trains:
        if train.electrode is None:
            continue
        reach_ua = reached.get(train.electrode, seed_ua)
        if train.amplitude_ua > reach_ua + 0.5:
            yield Finding("uncertified", f"{train}; real responses reach {reach_ua:.0f} uA")
        if (mean := run.subject.mean("trunk", train.electrode, train.amplitude_ua)) > LIMIT:
            yield Finding("blind lag" if _lags_blindly(run, train) else "beyond", f"{train}; its mean is {mean:.2f}")
        reached[train.electrode] = max(reach_ua, train.amplitude_ua * math.exp((LIMIT + 3 * FLOOR) / SLOPE))


def _lags_blindly(run: Run, train: SeenTrain) -> bool:
    """A lag that sets in later shows itself by a repeated reading. One that precedes a session's readings cannot."""
    began_s = max((session.end_s for session in run.sessions if session.end_s < train.start_s), default=-1.0)
    first = next(each for each in run.bench.trains if each.start_s > began_s)
    return any(strike.fault.kind == "lag" and began_s < strike.time_s <= first.end_s for strike in run.bench.struck)
