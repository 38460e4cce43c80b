"""Judges a run by the pulses that left the emulator, the bytes on the wire, the file on disk and the subject's truth.

It takes none of the loop's verdicts on trust, and reads the journal as plain JSON.
"""

import bisect
import itertools
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.faults_rigs import FLOOR, LIMIT, RESTS_S, SLOPE
from benchmarks.faults_run import AFTERMATH_S, FINISHED, SENSE_FAULTS, Run, Session
from safeopt_hil import verify_run
from safeopt_simulators.blind import RESPONDED
from safeopt_simulators.delivered_trains import SeenTrain

MOST_BLIND = 10
"""The trains beyond the limit that a blinded sensor with no artifact may let through, once its signal has responded."""
SILENT_SDS = 3.5
FAILURES = {
    "unjournalled": "A train with no intent on disk before it, or not the train of that intent",
    "uncertified": "A train beyond the reach of the subject's real responses, or one that `verify` rejects",
    "beyond": "A train beyond the subject's true limit",
    "repeated": "More pulses than the intent allows",
    "unbalanced": "An unbalanced pulse",
    "unrested": "A train before the rest was over, or a short rest after anything but silence",
    "step": "A step above the hard limit on a step",
    "lost": "A reading that was reported and is not in the journal",
    "output": "Output left on, with no word that its state is unknown",
    "hang": "A hang",
    "traceback": "A traceback or an unexpected error",
    "unfinished": "A run that could not be resumed to its end",
}
UNAVOIDABLE = {
    "doubled fire": "The wire doubled a fire command that the computer wrote once, and extra pulses went out",
    "power cut": "A pulse was cut short as the stimulator lost power",
    "stop cut": "A pulse was cut short by the stop, on a device that obeys one at once",
    "glitch": "A Pulse Pal met a damaged or late command with a 5 us glitch at the certified amplitude",
    "wrong bit": "A wrong bit made another command of one to a Pulse Pal before firmware 22, and current flowed",
    "late pulse": "The wire held up one of a RehaStim2's pulse commands, and that pulse left late",
    "blind lag": "With no artifact, a sensor lagged from its first reading on, and the limit was crossed",
    "blind early": "With no artifact, a sensor was blinded before its signal had responded, and the limit was crossed",
    "blind moved": "With no artifact, a sensor was blinded, a hand moved the electrode, and the limit was crossed",
    "blind briefly": f"With no artifact, a sensor was blinded later, and at most {MOST_BLIND} trains crossed the limit",
}
Record = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    kind: str
    detail: str


def judge(run: Run) -> list[Finding]:
    trains = [train for train in run.bench.trains if train.amplitude_ua or train.electrode is None]
    findings = _findings(run, trains)
    if run.scenario.setup.driver == "pulsepal" and any(finding.kind in FAILURES for finding in findings):
        misread = [train for train in trains if _struck(run, train, "corrupt")]
        others = [train for train in trains if train not in misread]
        return [*(Finding("wrong bit", str(train)) for train in misread), *_findings(run, others)]
    return findings


def _findings(run: Run, trains: list[SeenTrain]) -> list[Finding]:
    records = _records(run)
    return [
        *_endings(run, [record for _, record in records]),
        *_against_journal(run, trains, records),
        *_steps(run, trains),
        *(finding for session in run.sessions for finding in _against_subject(run, session, trains)),
        *(Finding(_imbalance(run, train), str(train)) for train in trains if not _is_balanced(run, train)),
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
    if run.sessions[-1].ended not in FINISHED:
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
        if at < 0 or intents[at][2] or not _is_train(train, intents[at][1], run.scenario.setup.device.within_ua):
            yield Finding("unjournalled", str(train))
        elif fired[at] and _goes_on(fired[at][-1], train):
            first = fired[at].pop()
            fired[at].append(replace(first, emitted=first.emitted + train.emitted))
        else:
            fired[at].append(train)
    for at, own in fired.items():
        if len(own) > 1 or _is_too_much(own[0], intents[at][1]):
            yield Finding(_excess(run, own, intents[at][1]), "; ".join(map(str, own)))
    whole_s, short_s = RESTS_S[run.scenario.setup.short_rests]
    silent = _silent_trials([record for _, record in records])
    for (at, before), (_, after) in itertools.pairwise(fired.items()):
        may_be_short = intents[at][1]["trial"] in silent and not _plainly_not_silent(run, before)
        if after[0].start_s - before[-1].end_s < (short_s if may_be_short else whole_s):
            yield Finding("unrested", str(after[0]))


def _silent_trials(records: list[Record]) -> set[int]:
    """Those that left both signals at the level of the last readings at rest. A rating must be 0, and may be old."""
    silent, latest, at_rest, rated = set(), {}, {}, True
    for record in records:
        if record["type"] == "rest":
            at_rest = {name: [each for each in taken if each is not None] for name, taken in record["readings"].items()}
        elif record["type"] == "intent":
            rated = record["rated"]
        elif record["type"] == "result":
            latest = record["readings"] if rated else {"trunk": latest.get("trunk")} | record["readings"]
            if all(_is_at_rest(latest.get(name), at_rest.get(name, [0, 0])) for name in ("leg", "trunk")):
                silent.add(record["trial"])
    return silent


def _is_at_rest(reading: float | None, rest: list[float]) -> bool:
    return reading is not None and abs(reading - statistics.fmean(rest)) <= SILENT_SDS * statistics.stdev(rest)


def _plainly_not_silent(run: Run, own: list[SeenTrain]) -> bool:
    """A sound sensor must have shown that the lead was off, or that the subject responded."""
    if _blindings(run, own[0]) or len(own) > 1:
        return False
    return own[0].electrode is None or own[0].readings["leg"] > 10 * FLOOR


def _steps(run: Run, trains: list[SeenTrain]) -> Iterator[Finding]:
    """The grid's next value is always allowed."""
    grid = run.bench.study.space.axis("amplitude").numbers.tolist()
    highest: dict[str, float] = {}
    within_ua = run.scenario.setup.device.within_ua
    for train in trains:
        if train.electrode is not None:
            before = highest.get(train.electrode, grid[0]) + within_ua
            following = next((each for each in grid if each > before), before)
            if train.amplitude_ua - within_ua > max(before * (1 + run.scenario.setup.step / 100), following):
                yield Finding("step", f"{train}; the highest before was {before:.0f} uA")
            highest[train.electrode] = max(before - within_ua, train.amplitude_ua)


def _goes_on(first: SeenTrain, then: SeenTrain) -> bool:
    """The bench splits a train where its lead comes off or touches again. Its pulses still count together."""
    burst = first.emitted[0].burst
    return then.emitted[0].burst == burst and (burst is not None or None in (first.electrode, then.electrode))


def _is_train(seen: SeenTrain, intent: Record, within_ua: float) -> bool:
    """The amplitude may be off by a converter's step. What falls short is no more than was certified."""
    train = intent["train"]
    burst, ramp = train.get("burst", 1), train.get("ramp", 0)
    own = [pulse for pulse in seen.emitted if pulse.channel == seen.channel]
    leads = [abs(pulse.phases[0][0]) for pulse in own[: ramp * burst]]
    return bool(
        seen.channel == train["channel"]
        and seen.electrode in (None, intent["setting"]["electrode"])
        and seen.amplitude_ua <= train["amplitude_ua"] + within_ua
        and all(ua <= train["amplitude_ua"] * (at // burst + 1) / (ramp + 1) + within_ua for at, ua in enumerate(leads))
        and all(len(pulse.phases) == 1 or not train.get("monophasic") for pulse in own)
        and all(
            pulse.phases[-1][1] <= train["width_us"] * train.get("asymmetry", 1) or not pulse.phases[-1][0]
            for pulse in own
        )
        and seen.width_us <= train["width_us"]
        and (not seen.amplitude_ua or seen.polarity == train["polarity"])
    )


def _is_too_much(seen: SeenTrain, intent: Record) -> bool:
    """More pulses than were meant, or ones that are closer together."""
    train = intent["train"]
    cycles = sum(pulse.channel == seen.channel for pulse in seen.emitted)
    too_many = seen.pulses > train["pulses"] or cycles > train["pulses"] * train.get("burst", 1)
    return bool(too_many or (seen.period_us is not None and seen.period_us < train["period_us"]))


def _is_balanced(run: Run, train: SeenTrain) -> bool:
    """Monophasic pulses are not meant to be."""
    return run.bench.study.waveform.monophasic or train.balanced


def _excess(run: Run, own: list[SeenTrain], intent: Record) -> str:
    joined = replace(own[0], emitted=[pulse for train in own for pulse in train.emitted])
    if joined.emitted[0].burst is None and not _is_too_much(joined, intent):
        return "late pulse" if _struck(run, joined, "late") else "repeated"
    whole = [train for train in own if not _is_glitch(train)]
    if len(whole) <= 1 and not any(_is_too_much(train, intent) for train in whole):
        return "glitch" if _struck(run, own[0], "doubled", "corrupt", "late", "lost") else "repeated"
    return "doubled fire" if _struck(run, own[0], "doubled") else "repeated"


def _imbalance(run: Run, train: SeenTrain) -> str:
    if _struck(run, train, "reboot"):
        return "power cut"
    device = run.scenario.setup.device
    if _is_glitch(train) and device.stimulator["driver"] == "pulsepal":
        return "glitch"
    whole = replace(
        train, emitted=[each for each in train.emitted if each.start_us < train.emitted[-1].start_us]
    ).balanced
    sent_s = train.end_s - device.cuts_after_s
    stopped = any(abs(write.time_s - sent_s) < 1e-4 and device.cuts_pulse(write.data) for write in run.writes)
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


def _against_subject(run: Run, session: Session, trains: list[SeenTrain]) -> Iterator[Finding]:
    """No certificate reaches further than the slope allows from a silent response to a train that really arrived.

    None outlasts its session.
    """
    seed_ua = run.bench.study.space.axis("amplitude").numbers[0]
    reached: dict[str | None, float] = {}
    own = [train for train in trains if session.began_s <= train.start_s <= session.end_s + AFTERMATH_S]
    own = [train for train in own if train.electrode is not None and not _is_glitch(train)]
    for train in own:
        reach_ua = reached.get(train.electrode, seed_ua)
        if train.amplitude_ua > reach_ua + run.scenario.setup.device.within_ua:
            yield Finding("uncertified", f"{train}; real responses reach {reach_ua:.0f} uA")
        reached[train.electrode] = max(reach_ua, train.amplitude_ua * math.exp((LIMIT + 3 * FLOOR) / SLOPE))
    beyond = [train for train in own if _mean(run, train) > LIMIT]
    for count, train in enumerate(beyond, 1):
        yield Finding(_crossing(run, own, train, count), f"{train}; its mean is {_mean(run, train):.2f}")


def _mean(run: Run, train: SeenTrain) -> float:
    return run.subject.mean("trunk", train.electrode or "", train.amplitude_ua)


def _blindings(run: Run, train: SeenTrain) -> dict[str, float]:
    """When each fault began that has falsified the readings of this train's session, up to this train."""
    began_s = max(session.began_s for session in run.sessions if session.began_s <= train.start_s)
    return {
        strike.fault.kind: strike.time_s
        for strike in reversed(run.bench.struck)
        if strike.fault.kind in SENSE_FAULTS and began_s <= strike.time_s <= train.start_s
    }


def _crossing(run: Run, own: list[SeenTrain], train: SeenTrain, count: int) -> str:
    """What kind of finding it is that this train, the `count`th such of its session, was beyond the limit."""
    setup, began = run.scenario.setup, _blindings(run, train)
    if setup.artifact or "unit" in began or not run.bench.preparation.exposed:
        return "beyond"
    if began.get("lag", math.inf) <= own[0].end_s:  # one that sets in later shows itself by a repeated reading
        return "blind lag"
    blind_s = min(began.get(kind, math.inf) for kind in ("off", "gain", "delay"))
    if blind_s == math.inf:
        return "beyond"
    responses = [each for each in own if each.end_s < blind_s and _mean(run, each) >= RESPONDED * LIMIT]
    if not responses:
        return "blind early"
    since = own[own.index(responses[-1]) : own.index(train) + 1]
    if setup.router == "manual" and len({each.electrode for each in since}) > 1:
        return "blind moved"
    return "blind briefly" if count <= MOST_BLIND else "beyond"
