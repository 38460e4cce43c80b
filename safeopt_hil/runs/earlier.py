"""What a run takes over from earlier ones: readings that guide it, or the whole of a run that it resumes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from safeopt_devices.errors import DeviceError, TrainError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Train
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import Halted, InputError, SettingError
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.history import Row
from safeopt_hil.engine.verdict import verdict
from safeopt_hil.runs.folder import read_run
from safeopt_hil.study.source import parse

_START_ANEW = "Start a new run instead; --after lets this one guide it."


class Inheritance(NamedTuple):
    """`records` are the guides, and a note for the operator. `ceilings` are for `carry_over`."""

    records: list[r.Guide | r.Note]
    ceilings: list[r.Values]


def inherit(study: Study, folder: Path, is_simulated: bool) -> Inheritance:
    earlier = read_run(folder)
    rows = [row for row in earlier.rows if row.status == "valid" and row.readings.keys() >= set(study.signals)]
    guides: list[r.Guide | r.Note] = []
    for row in rows:
        with suppress(SettingError):
            setting = dict(study.space.setting(study.space.index(row.intent.setting)))
            readings = {signal: row.readings[signal] for signal in study.signals}
            guides.append(r.Guide(t=0.0, wall=row.intent.wall, setting=setting, readings=readings))
    if not guides:
        raise InputError(
            f"{folder} has no valid trial that is on this study's grid and has {', '.join(study.signals)}. "
            "Use the same space and signals, or leave out --after."
        )
    ceilings, text = [], f"{len(guides):,} trials of {folder.name} guide this run."
    if earlier.study.subject != study.subject or not study.subject:
        text += f" They are of another subject, {earlier.study.subject or 'with no name'}, so nothing is carried over."
    elif (earlier.header.backend in r.SIMULATED) != is_simulated:
        text += " Only one of the two subjects is simulated, so nothing is carried over."
    elif study.carry_over and verdict(earlier).kind == "in_doubt":
        text += " That run ended in doubt, so nothing is carried over."
    elif study.carry_over:
        reached = _ceilings(study, rows)
        ceilings = [row.intent.setting for foot, row in reached.items() if _is_alike(study, foot, earlier.study, row)]
        text += f" {study.carry_over:.0%} of each of its {len(ceilings)} ceilings is taken to be safe."
        if others := len(reached) - len(ceilings):
            text += f" {others} more are not carried over, because today's train or contacts differ there."
    return Inheritance([*guides, r.Note(t=0.0, wall=0.0, text=text)], ceilings)


def _ceilings(study: Study, rows: list[Row]) -> dict[int, Row]:
    """On each line of amplitudes, by its foot: the highest delivered, below any that read past a limit of today's."""
    lines: dict[int, dict[float, list[Row]]] = {}
    for row in rows:
        with suppress(SettingError):
            foot = study.space.index({**row.intent.setting, "amplitude": study.space.axis("amplitude").values[0]})
            lines.setdefault(foot, {}).setdefault(float(row.intent.setting["amplitude"]), []).append(row)

    def is_within(same: list[Row]) -> bool:
        return all(each.excess(fmean(row.readings[each.signal] for row in same)) <= 0 for each in study.constraints)

    within = {foot: list(takewhile(is_within, map(line.__getitem__, sorted(line)))) for foot, line in lines.items()}
    return {foot: each[-1][0] for foot, each in within.items() if each}


def _is_alike(study: Study, foot: int, earlier: Study, row: Row) -> bool:
    """Whether today's setting means that trial's stimulus, amplitude apart. The same names may mean a stronger one."""
    try:
        return row.train is not None and _stimulus(study, foot, train_for(study, foot)) == _stimulus(
            earlier, row.index, row.train
        )
    except TrainError:
        return False


def _stimulus(study: Study, index: int, train: Train) -> tuple[object, ...]:
    """A train without its amplitude and its wiring, and where it goes. A lone pulse has no period."""
    electrode, array = study.space.electrode_of(index), study.space.array
    period_us = train.period_us if train.pulses > 1 else train.pulse_us + 1
    shape = replace(train, channel=0, contacts=(), amplitude_ua=0, period_us=period_us)
    return shape, set(array.configurations[electrode]) if array else electrode


def require_same_study(given: Study, stored: Study) -> None:
    """Comments, layout and ports may differ."""
    if given.subject != stored.subject:
        raise InputError(f"That run's subject is {stored.subject}, not {given.subject}. Start a new run instead.")
    ours, theirs = parse(given.text), parse(stored.text)
    if changed := [key for key in {**ours, **theirs} if _portless(ours.get(key)) != _portless(theirs.get(key))]:
        raise InputError(f"This study differs from that run's in {', '.join(changed)}. {_START_ANEW}")


def require_same(option: str, given: object, was: object) -> None:
    if given is not None and given != was:
        raise InputError(
            f"That run's {option} is {'none' if was is None else was}, not {given}. Leave it out, or start a new run."
        )


def require_same_devices(found: Mapping[str, r.Device], header: r.Header) -> None:
    for role in {**header.devices, **found}:
        if found.get(role) != header.devices.get(role):
            was, now = (_name(devices.get(role)) for devices in (header.devices, found))
            raise InputError(f"That run's {role} was {was}, and this is {now}. No pulse was sent. {_START_ANEW}")


def reason_to_go_on(halt: str, reason: str | None, host: Host | None = None) -> str:
    """The operator's reason for clearing a halt. Raises Halted without one."""
    if reason is None and host is not None and host.operator is not None:
        host.operator.say(f"This run is halted. {halt}")
        with suppress(DeviceError):
            reason = host.operator.ask("Type why it is safe to go on, or nothing to leave it halted:", host.idle)
    if reason is None or reason.strip().casefold() in ("", "y", "yes", "n", "no"):
        raise Halted(f"This run is halted. {halt} To go on, say why that is safe with --reason TEXT.")
    return reason.strip()


def _name(device: r.Device | None) -> str:
    return "none" if device is None else f"{device.model} {device.detail}".strip()


def _portless(section: object) -> object:
    if isinstance(section, list):
        return [_portless(each) for each in section]
    if isinstance(section, dict) and "driver" in map(str.casefold, section):
        return {key: value for key, value in section.items() if key.casefold() != "port"}
    return section
