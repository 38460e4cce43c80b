"""The study's devices and hard limits, and whether they suit its axes and signals."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Contact, Limits, Study
from safeopt_hil.study.problems import Keys, Problem, at, choose, hint, listed, repeated, spelled
from safeopt_hil.study.schema import ContactPart, LimitsPart
from safeopt_hil.study.validation import validate

_ANY, _POSITIVE = Steps(0, 10**9), Steps(1, 10**9)
WHOLE_NUMBERS = Capabilities(_ANY, _ANY, _POSITIVE, _ANY, _POSITIVE, _POSITIVE, measures_current=True)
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


def build_limits(part: LimitsPart) -> Limits:
    if (part.contact_area is None) != (part.shannon_k is None):
        given = "shannon_k" if part.contact_area is None else "contact_area"
        raise Problem(("limits", given), "contact_area and shannon_k set one limit together. Give both, or neither")
    if part.rest_after_silence is not None and part.rest_after_silence > part.rest:
        raise Problem(("limits", "rest_after_silence"), "it shortens the rest, so it cannot be longer than rest")
    return Limits(
        part.amplitude,
        part.charge_per_phase,
        part.rest,
        part.contact_area,
        part.shannon_k,
        part.total_charge,
        part.duration,
        part.step,
        part.rest_after_silence,
    )


def build_contact(part: ContactPart) -> Contact:
    if part.at_least is None and part.at_most is None:
        raise Problem(("contact",), "say what shows good contact: add at_least or at_most")
    if part.at_least is not None and part.at_most is not None and part.at_least > part.at_most:
        raise Problem(("contact", "at_least"), "it must not lie above at_most")
    return Contact(part.signal, part.at_least, part.at_most)


def limited_space(axes: list[Axis], limits: Limits) -> Space:
    """The product of the axes, less what the hard limits exclude."""
    whole = Space(axes)
    for name, example in (("amplitude", "{from: 100 uA, to: 600 uA, step: 2%}"), ("pulse_width", "200 us")):
        if name not in whole.names:
            raise Problem(("space",), f"a study with limits needs {name}. Add, for example, {name}: {example}")
    if "frequency" not in whole.names and "pulses" in whole.names and whole.axis("pulses").numbers[-1] > 1:
        raise Problem(("space", "pulses"), "a train of several pulses needs a frequency. Add one to space")
    amplitudes, widths = (
        whole.along(whole.names.index(name), whole.axis(name).numbers) for name in ("amplitude", "pulse_width")
    )
    return Space(axes, limits.allows(amplitudes, widths))


def build_channels(space: Space, stimulator: StimulatorConfig | None, routed: bool) -> dict[str, int]:
    """Each electrode's channel. With no stimulator, each has its own."""
    named, electrodes = "electrode" in space.names, space.electrodes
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


def check_signal_names(study: Study) -> None:
    """Refuse a name under which no reading will ever come: a formula, or one that the sensors cannot send."""
    if _any_names.get():
        return
    places: dict[str, Keys] = dict.fromkeys(study.objective.weights, ("objective",))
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
    needed = study.needed(in_reference=True)
    if lists and None not in lists and (missing := [name for name in needed if name not in given]):
        raise Problem(("sensor",), f"no sensor gives {missing[0]}. {hint(missing[0], given)}")


def extreme_settings(study: Study) -> list[int]:
    """The corners of the grid: each ordered axis at either end, on every channel, up to the amplitude allowed there."""
    space = study.space
    one_per_channel = {channel: name for name, channel in study.channels.items()} if study.stimulator else {}
    grid = space.allowed.reshape(space.shape)
    ends = []
    for k, axis in enumerate(space.axes):
        if axis.name == "electrode":
            ends.append([axis.position(name) for name in one_per_channel.values()] or [0])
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


def check_trains(study: Study) -> None:
    """Ask each driver whether it accepts the extreme trains and the electrodes' names. No port is opened."""
    if check_electrode := getattr(study.router, "check_electrode", None):
        for name in study.channels:
            with at("space", "electrode"):
                check_electrode(name)
    config = study.stimulator
    driver = config and config.model_copy(update={"port": config.port or "unopened"}).build(Host())
    checks = [check for device in (driver, *study.sensors) if (check := getattr(device, "check", None))]
    for index in (*_timings(study), *extreme_settings(study)):
        try:
            train = train_for(study, index)
            for check in checks:
                check(train)
        except TrainError as error:
            cause = str(error).replace(" Nothing was sent.", "")
            raise Problem(("space",), f"{study.space.describe(index)} cannot be delivered. {cause}") from None
