"""The study's devices and hard limits, and whether they suit its axes and signals."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from safeopt_devices import registry
from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.errors import TrainError
from safeopt_devices.host import Host
from safeopt_devices.line.codec import check_signal
from safeopt_devices.line.config import LineSensorConfig
from safeopt_hil.domain.array import Array
from safeopt_hil.domain.doublets import doublet_signals, paired
from safeopt_hil.domain.space import Space
from safeopt_hil.domain.stimulus import phase_charge_pc, train_for
from safeopt_hil.domain.study import Contact, Limits, Study
from safeopt_hil.domain.waveform import Waveform
from safeopt_hil.study import size
from safeopt_hil.study.problems import Keys, Problem, at, choose, hint, listed, repeated, spelled
from safeopt_hil.study.schema import ContactPart, LimitsPart
from safeopt_hil.study.validation import validate

_ANY, _POSITIVE = Steps(0, 10**9), Steps(1, 10**9)
_PLAIN_TRAINS = Capabilities(_ANY, _ANY, _POSITIVE, _ANY, _POSITIVE, _POSITIVE, measures_current=True)
WHOLE_NUMBERS = replace(
    _PLAIN_TRAINS,
    monophasic=True,
    asymmetry=_POSITIVE,
    burst=_POSITIVE,
    carrier_us=_POSITIVE,
    ramp=_POSITIVE,
    contacts=size.CONTACTS,
)
"""What a study with limits and no stimulator is snapped to."""
_FORMULA = re.compile(
    r"""
    [\w)] \s* [+*/^×÷−]+ \s* [-\w(.]                                 # ta/sol, ta + sol, 2*ta
    | [\w)] \s+ - \s* [\w(] | \) - | - \( | ^ -                      # ta - sol, -ta; but not left-trunk
    | \b (abs|exp|ln|log|log2|log10|max|mean|min|sqrt|sum) \(        # max(ta, sol)
    """,
    re.VERBOSE,
)
_any_names = ContextVar("any_names", default=False)


def build_config(kind: registry.Kind, section: dict[str, Any], keys: Keys) -> Any:
    """A device's section, checked by its driver's own config class."""
    key = spelled("driver", section)
    with at(*keys, "driver"):
        if key is None or section[key] is None:
            raise ValueError(f"say which {kind} this is: {listed(registry.names(kind))}")
        name = choose(section[key], registry.names(kind), kind)
        config = registry.find(kind, name)
    return validate(config, {**section, key: name}, keys)


def _contact_areas(part: LimitsPart, array: Array | None) -> dict[str, float]:
    """Every contact's area, or none. With no array there is one contact, whose name is empty."""
    own, names = (array.areas_cm2, array.contacts) if array else ({}, ("",))
    areas = {name: area for name in names if (area := own.get(name, part.contact_area))}
    if len(areas) != (0 if part.shannon_k is None else len(names)):
        given = "contact_area" if part.shannon_k is None else "shannon_k"
        advice = "Give shannon_k and every contact's area, or neither" if own else "Give both, or neither"
        raise Problem(("limits", given), f"contact_area and shannon_k set one limit together. {advice}")
    return areas


def build_limits(part: LimitsPart, array: Array | None, routed: bool) -> Limits:
    """A router only ties contacts together, so behind one any contact may carry all of the current."""
    areas = _contact_areas(part, array)
    by_configuration = {
        name: min(areas[contact] * (1 if routed else (100 / percent) ** 2) for contact, percent in percents)
        for name, percents in (array.configurations.items() if array and areas else ())
    }
    if part.rest_after_silence is not None and part.rest_after_silence > part.rest:
        raise Problem(("limits", "rest_after_silence"), "it shortens the rest, so it cannot be longer than rest")
    return Limits(
        part.amplitude,
        part.charge_per_phase,
        part.rest,
        part.contact_area or min(areas.values(), default=None),
        part.shannon_k,
        part.total_charge,
        part.duration,
        part.step,
        part.rest_after_silence,
        part.net_charge or 0.0,
        by_configuration,
    )


def build_contact(part: ContactPart) -> Contact:
    if part.at_least is None and part.at_most is None:
        raise Problem(("contact",), "say what shows good contact: add at_least or at_most")
    if part.at_least is not None and part.at_most is not None and part.at_least > part.at_most:
        raise Problem(("contact", "at_least"), "it must not lie above at_most")
    return Contact(part.signal, part.at_least, part.at_most)


def limited_space(whole: Space, limits: Limits, waveform: Waveform) -> Space:
    """The product of the axes, less what the hard limits exclude."""
    for name, example in (("amplitude", "{from: 100 uA, to: 600 uA, step: 2%}"), ("pulse_width", "200 us")):
        if name not in whole.names:
            raise Problem(("space",), f"a study with limits needs {name}. Add, for example, {name}: {example}")
    if "frequency" not in whole.names and "pulses" in whole.names and whole.axis("pulses").numbers[-1] > 1:
        raise Problem(("space", "pulses"), "a train of several pulses needs a frequency. Add one to space")
    amplitudes, widths = (
        whole.along(whole.names.index(name), whole.axis(name).numbers) for name in ("amplitude", "pulse_width")
    )
    most_pc: Any = limits.shannon_pc
    if limits.areas_cm2:
        most_pc = whole.along(whole.names.index("electrode"), np.array(list(map(limits.shannon_at, whole.electrodes))))
    phase_pc, most_pc = phase_charge_pc(amplitudes, widths, waveform), np.minimum(most_pc, limits.charge_per_phase_pc)
    return Space(whole.axes, (amplitudes <= limits.amplitude_ua) & (phase_pc <= most_pc))


def build_channels(
    space: Space, stimulator: StimulatorConfig | None, routed: bool
) -> tuple[dict[str, int], dict[str, int]]:
    """Each electrode's channel; and each contact's, where no router selects an array's configurations."""
    if (array := space.array) is None or routed:
        return _channels(space.electrodes, "electrode" in space.names, stimulator, routed), {}
    most = max(map(len, array.configurations.values()))
    if stimulator and most > max(stimulator.capabilities().contacts, 1):
        raise Problem(
            ("stimulator",),
            f"the {stimulator.driver} cannot share its current between {most} contacts. Add a router, which selects "
            "each configuration by its name, or use a stimulator that can",
        )
    used = [contact for contact, column in zip(array.contacts, array.shares.T, strict=True) if column.any()]
    by_contact = _channels(used if stimulator else array.contacts, True, stimulator, routed)
    return {name: by_contact[percents[0][0]] for name, percents in array.configurations.items()}, by_contact


def _channels(
    electrodes: Sequence[str], named: bool, stimulator: StimulatorConfig | None, routed: bool
) -> dict[str, int]:
    """With no stimulator, each has its own."""
    if routed and not named:
        raise Problem(("router",), "a router needs electrodes to choose from. Add electrode to space, or remove it")
    if stimulator is None:
        return {name: number for number, name in enumerate(electrodes)}
    valid, typed = stimulator.capabilities().channels, stimulator.channels
    key = "channel" if typed is None else "channels"
    with at("stimulator", key):
        if typed is None:
            channels = dict.fromkeys(electrodes, valid.low if stimulator.channel is None else stimulator.channel)
        elif stimulator.channel is not None:
            raise ValueError("give channel or channels, not both")
        elif not named and len(typed) != 1:
            raise ValueError("the study has no electrode axis. Add one to space, or give one channel, as in channel: 0")
        else:
            keys = {name: spelled(name, typed) if named else next(iter(typed)) for name in electrodes}
            if missing := [name for name, found in keys.items() if found is None]:
                raise ValueError(f"there is no channel for {listed(missing)}. Give every electrode one")
            channels = {name: typed[str(found)] for name, found in keys.items()}
        if wrong := [channel for channel in channels.values() if channel not in valid]:
            raise ValueError(
                f"the {stimulator.driver} has no channel {wrong[0]}: its channels are {valid.low} to {valid.high}. "
                f"Use {valid.around(wrong[0])[0]}, and a router if there are more electrodes than channels"
            )
        if len(set(channels.values())) < len(channels) and not routed:
            raise ValueError(
                "several electrodes share a channel, and nothing switches between them. Give each its own under "
                "channels, or add a router (line for a relay board, manual to move the electrode by hand)"
            )
    return channels


@contextmanager
def any_signal_names() -> Iterator[None]:
    """For loading the study of a past run, whose record must open whatever its signals were called."""
    token = _any_names.set(True)
    try:
        yield
    finally:
        _any_names.reset(token)


def is_past_run() -> bool:
    return _any_names.get()


def check_signal_names(study: Study) -> None:
    """Refuse a name under which no reading will ever come: a formula, or one that the sensors cannot send."""
    places: dict[str, Keys] = dict.fromkeys(study.objective.signals, ("objective",))
    places |= {each.signal: ("constraints", each.signal) for each in study.constraints}
    checks = {"contact": study.contact, "reference": study.reference}
    places |= {check.signal: (key, "signal") for key, check in checks.items() if check}
    declared = {name for sensor in study.sensors for name in sensor.signal_names() or ()}
    undeclared = [sensor for sensor in study.sensors if sensor.signal_names() is None]
    only_lines = bool(undeclared) and all(isinstance(sensor, LineSensorConfig) for sensor in undeclared)
    for name, keys in places.items():
        is_difference = "-" in name and all(part in places or part in declared for part in name.split("-"))
        if is_difference or _FORMULA.search(name):
            raise Problem(
                keys,
                f"{name!r} looks like a formula, and a signal is only the name under which a sensor gives a reading. "
                "For a sum or a difference in the objective, use weights: {ta: 1, sol: -1}. Have the sensor work out "
                "anything else, and give it a plain name such as ta_share",
            )
        if only_lines and name not in declared:
            with at(*keys):
                check_signal(name)


def check_evidence(study: Study) -> None:
    """Require a way to tell that current flowed, and a sensor for every signal."""
    stimulator = study.stimulator
    if stimulator and not (stimulator.capabilities().measures_current or study.contact or study.reference):
        raise Problem(
            ("stimulator",),
            f"the {stimulator.driver} measures no current, so a detached lead would look like a safe setting. "
            "Add contact: {signal, at_least} or reference: {setting, signal, at_least, every}",
        )
    lists = [sensor.signal_names() for sensor in study.sensors]
    given = [name for names in lists for name in names or ()]
    if twice := repeated(given):
        raise Problem(("sensor",), f"two sensors give {twice[0]}. Rename it in one of them")
    given += [name for sensor in study.sensors for name in sensor.alive_signals().values()]
    given += paired(given)
    given += [name for name, muscle in doublet_signals(study.doublets).items() if muscle in given]
    needed = study.needed(in_reference=True)
    if lists and None not in lists and (missing := [name for name in needed if name not in given]):
        muscle = doublet_signals(given).get(missing[0])
        remedy = f"For pairs of pulses, add doublets: [{muscle}]" if muscle else hint(missing[0], given)
        raise Problem(("sensor",), f"no sensor gives {missing[0]}. {remedy}")


def extreme_settings(study: Study) -> list[int]:
    """The corners of the grid on every channel, and at the electrode that the hard limits let go furthest."""
    one_per_channel = {channel: name for name, channel in study.channels.items()} if study.stimulator else {}
    furthest = max(study.space.electrodes, key=study.limits.shannon_at if study.limits else len)
    return [index for name in dict.fromkeys([*one_per_channel.values(), furthest]) for index in corners_at(study, name)]


def corners_at(study: Study, electrode: str) -> list[int]:
    """At one electrode: each other axis at either end, with the lowest amplitude and the highest that is allowed."""
    space = study.space
    grid = space.allowed.reshape(space.shape)
    if "electrode" in space.names:
        grid = grid.take([space.axis("electrode").position(electrode)], axis=space.names.index("electrode"))
    if not grid.any():
        return []
    ends = []
    for k, axis in enumerate(space.axes):
        if axis.name == "electrode":
            ends.append([axis.position(electrode)])
        else:
            usable = np.flatnonzero(grid.any(axis=tuple(other for other in range(grid.ndim) if other != k)))
            ends.append([0] if axis.name == "amplitude" else sorted({int(usable[0]), int(usable[-1])}))
    k = space.names.index("amplitude")
    corners = []
    for positions in product(*ends):
        lowest = sum(place * stride for place, stride in zip(positions, space.strides, strict=True))
        count = int(space.allowed[lowest :: space.strides[k]][: space.shape[k]].sum())
        corners += [lowest, lowest + (count - 1) * space.strides[k]]
    return corners


def _timings(study: Study) -> list[int]:
    """The lowest setting with each gap, and with each frequency: a device may refuse one in the middle of its range."""
    space = study.space
    timed = [k for k, name in enumerate(space.names) if name in ("gap", "frequency")]
    return [n * space.strides[k] for k in timed for n in range(0, space.shape[k], 1 + space.shape[k] // 1000)]


def _shared(study: Study) -> list[int]:
    """Each configuration that has channels for its contacts, and each amplitude with each way of sharing it."""
    space, array = study.space, study.space.array
    if array is None or not study.contact_channels:
        return []
    k, stride = space.names.index("amplitude"), space.strides[space.names.index("electrode")]
    ways = {tuple(percent for _, percent in each): row for row, each in enumerate(array.configurations.values())}
    levels = range(0, space.shape[k], 1 + space.shape[k] * len(ways) // 5000)
    indices = [row * stride for row in range(len(array.configurations))]
    indices += [row * stride + level * space.strides[k] for row in ways.values() for level in levels]
    return [index for index in indices if space.allowed[index]]


def check_own_stimulator(study: Study, stimulator: object) -> None:
    """Raise TrainError if the study has a kind of train that a caller's own stimulator has not declared."""
    for index in (int(study.seeds[0]), *_shared(study)):
        if not (train := train_for(study, index)).is_plain:
            declare = getattr(stimulator, "capabilities", None)
            declared = declare() if callable(declare) else declare
            can = declared if isinstance(declared, Capabilities) else _PLAIN_TRAINS
            can.require_waveform(train, "stimulator that was given")


def check_trains(study: Study) -> None:
    """Ask each driver whether it accepts the extreme trains and the electrodes' names. No port is opened."""
    if check_electrode := getattr(study.router, "check_electrode", None):
        for name in study.channels:
            with at("space", "electrode"):
                check_electrode(name)
    config = study.stimulator
    for key, other in (("router", study.router), *(("sensor", sensor) for sensor in study.sensors)):
        if config and (check_stimulator := getattr(other, "check_stimulator", None)):
            with at(key):
                check_stimulator(config)
    driver = config and config.model_copy(update={"port": config.port or "unopened"}).build(Host())
    checks = [check for device in (driver, *study.sensors) if (check := getattr(device, "check", None))]
    for index in (*_timings(study), *extreme_settings(study), *_shared(study)):
        try:
            train = train_for(study, index)
            if config and not train.is_plain:  # a driver's own check may know nothing of the train's later fields
                config.capabilities().require(train, config.driver)
            for check in checks:
                check(train)
        except TrainError as error:
            cause = str(error).replace(" Nothing was sent.", "")
            raise Problem(("space",), f"{study.space.describe(index)} cannot be delivered. {cause}") from None
