"""Before any pulse, the operator provokes each constrained signal in turn, and the right one must answer.

A lead that is off, or on the wrong muscle, reads as "below threshold" at every amplitude. Nothing in a run's readings
can tell that from a safe setting, so it is shown here, while nothing fires.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev

from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.protocols import CLIPPED
from safeopt_hil.domain.doublets import doublet_signals, larger
from safeopt_hil.domain.observation import usable
from safeopt_hil.domain.study import Study

INTERVAL_S = 0.1
AT_REST = 20
PROVOKED = 50
"""How many readings are taken at rest, and for each provocation: about 2 s and 5 s of them."""
CLEAR_SDS = 6.0
"""An answer lies this many of the signal's resting SDs from its resting mean."""
ANSWERS = 3
"""So many readings must answer. One or two may be a glitch, as from a cable that was brushed."""
Readings = dict[str, list[float]]


def check_signals(
    study: Study, read: Callable[[], dict[str, float]], host: Host, wait_for: Callable[[str], None]
) -> list[str]:
    """The signals that answered: all that are constrained or wanted quiet, except ratings.

    DeviceError names the first that did not.

    Args:
        read: One reading of every instrument, with nothing fired.
        wait_for: Tells the operator what to do, and returns once that is under way.
    """
    rated = {name for sensor in study.sensors if sensor.rated for name in sensor.signal_names() or ()}
    muscles = doublet_signals(study.doublets)  # with no pulses, only the muscle itself can be provoked
    measured = list(dict.fromkeys(muscles.get(name, name) for name in study.signals if name not in rated))
    bounded = {*(each.signal for each in study.constraints), *study.objective.quiet}
    constrained = [name for name in measured if name in bounded]
    if not constrained:
        return []
    wait_for("First each constrained signal is checked, with nothing fired. Let the subject rest, and press Enter:")
    rest = _take(AT_REST, measured, read, host)
    for name in measured:
        if len(rest[name]) < AT_REST / 2:
            raise DeviceError(f"{name} gave few or no readings at rest. Check its lead, and its name in the sensor.")
    for name in constrained:
        wait_for(
            f"Provoke {name} alone, by taps, a contraction or a test input. "
            "Press Enter, and keep it up until the next message:"
        )
        provoked = _take(PROVOKED, measured, read, host)
        _require_answer(study, name, {each: _answer_sds(study, each, rest[each], provoked[each]) for each in measured})
    wait_for(f"Answered: {', '.join(constrained)}. Let the subject rest. The pulses start when you press Enter:")
    return constrained


def _take(count: int, signals: Sequence[str], read: Callable[[], dict[str, float]], host: Host) -> Readings:
    """Each signal's usable readings. A provocation may well saturate the input, so a clipped one counts."""
    taken: Readings = {name: [] for name in signals}
    for _ in range(count):
        host.wait(INTERVAL_S)
        readings = usable(read())
        readings |= larger(readings)
        for name in signals:
            if (value := readings.get(name, readings.get(name + CLIPPED))) is not None:
                taken[name].append(value)
    return taken


def _answer_sds(study: Study, name: str, rest: Sequence[float], provoked: Sequence[float]) -> float:
    """How far the signal left its rest, in resting SDs, so that signals in different units can be compared.

    A signal with only an upper limit must rise. The SD is taken to be no less than the study's noise floor, so that
    a signal which is far too small for its declared noise, as in the wrong unit, does not pass.
    """
    constraints = [each for each in study.constraints if each.signal == name]
    must_rise = bool(constraints) and all(each.sign > 0 for each in constraints)
    noises = [each.noise for each in constraints] if constraints else [study.objective.noise]
    mean, sd = fmean(rest), max([stdev(rest), *(noise.floor for noise in noises if noise)])
    changes = sorted(value - mean if must_rise else abs(value - mean) for value in provoked)
    if len(changes) < ANSWERS or changes[-ANSWERS] <= 0:
        return 0.0
    return changes[-ANSWERS] / sd if sd else math.inf


def _require_answer(study: Study, name: str, sds: dict[str, float]) -> None:
    rivals = {other: size for other, size in sds.items() if _input_of(study, other) != _input_of(study, name)}
    rival = max(rivals, key=rivals.__getitem__, default=None)
    if rival is not None and rivals[rival] >= max(sds[name], CLEAR_SDS):
        raise DeviceError(
            f"{name} was provoked, but {rival} answered more: by {rivals[rival]:.3g} times its scatter at rest, "
            f"against {sds[name]:.3g}. Their leads may be swapped. Trace both, and start again."
        )
    if sds[name] < CLEAR_SDS:
        raise DeviceError(
            f"{name} did not answer when it was provoked: it moved by {sds[name]:.2g} times its scatter at rest, and "
            f"{CLEAR_SDS:g} are needed. Check its lead, its gain and its unit with `safeopt-hil monitor`."
        )


def _input_of(study: Study, name: str) -> object:
    """Signals that are cut from one channel, such as an early and a late response, answer together."""
    for number, sensor in enumerate(study.sensors):
        if isinstance(sensor, EmgSettings) and name in sensor.signals:
            return number, sensor.channel_of(name).casefold()
    return name
