"""Whether the devices can make and read every train of a study, judged by its most extreme ones."""

from dataclasses import replace
from itertools import product

import numpy as np

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.errors import TrainError
from safeopt_devices.host import Host
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.study import size
from safeopt_hil.study.problems import Problem, at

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
