"""What a run takes over from earlier ones: readings that guide it, or the whole of a run that it resumes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.signal_units import factor
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import Halted, InputError, SettingError
from safeopt_hil.domain.study import Study
from safeopt_hil.engine.verdict import verdict
from safeopt_hil.runs.ceilings import IN_A_TRAIN, ceilings_for
from safeopt_hil.runs.folder import read_run
from safeopt_hil.study.source import parse

_START_ANEW = "Start a new run instead; --after lets this one guide it."


class Inheritance(NamedTuple):
    """`records` are the guides, and a note for the operator. `ceilings` are for `carry_over`."""

    records: list[r.Guide | r.Note]
    ceilings: list[r.Values]


def inherit(study: Study, folder: Path, is_simulated: bool) -> Inheritance:
    earlier = read_run(folder)
    rows = [replace(row, readings=_converted(row.readings, earlier.study, study)) for row in earlier.rows]
    rows = [row for row in rows if row.status == "valid"]
    guides: list[r.Guide | r.Note] = []
    for row in rows:
        with suppress(SettingError, KeyError):
            setting = dict(study.space.setting(study.space.index(row.intent.setting)))
            readings = {signal: row.readings[signal] for signal in study.signals}
            guides.append(r.Guide(t=0.0, wall=row.intent.wall, setting=setting, readings=readings))
    rests = _converted({signal: level.mean for signal, level in earlier.study.at_rest.items()}, earlier.study, study)
    orders = earlier.supervisor.orders
    present = [row for row in rows if row.number > earlier.moved_after and not orders.refusal(row.index)]
    same, other, left = ceilings_for(study, earlier.study, present, rests) if study.carry_over else ([], [], 0)
    if not (guides or same or other):
        wanted = ", ".join(f"{name} in {unit}" if (unit := study.unit(name)) else name for name in study.signals)
        raise InputError(
            f"{folder} has no valid trial that is on this study's grid and has {wanted}. "
            "Use the same space, signals and units, or leave out --after."
        )
    ceilings, text = [], f"{len(guides):,} trials of {folder.name} guide this run."
    if not guides:
        text = f"No trial of {folder.name} has today's settings and signals, so none guides the search."
    if earlier.study.subject != study.subject or not study.subject:
        text += f" They are of another subject, {earlier.study.subject or 'with no name'}, so nothing is carried over."
    elif (earlier.header.backend in r.SIMULATED) != is_simulated:
        text += " Only one of the two subjects is simulated, so nothing is carried over."
    elif study.carry_over and verdict(earlier).kind == "in_doubt":
        text += " That run ended in doubt, so nothing is carried over."
    elif study.carry_over:
        ceilings = same + other
        text += f" {study.carry_over:.0%} of each of its {len(ceilings)} ceilings is taken to be safe."
        if other:
            text += f" Today's train differs at {len(other)}, so those are {IN_A_TRAIN:.0%} of where responses began."
        if left:
            text += f" {left} more are not carried over, because today's pulse or contacts differ there."
    return Inheritance([*guides, r.Note(t=0.0, wall=0.0, text=text)], ceilings)


def _converted(readings: Mapping[str, float], earlier: Study, study: Study) -> dict[str, float]:
    """In today's units. A reading is left out if they are not alike, or if only one of the two studies names one."""
    factors = {signal: factor(earlier.units.get(signal, ""), study.units.get(signal, "")) for signal in readings}
    return {signal: by * readings[signal] for signal, by in factors.items() if by}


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
