"""Readings with nothing fired, and whether they bear out the study's noise. No stimulator is involved."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from statistics import fmean, stdev

from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Identity, Sensor
from safeopt_hil.domain.doublets import larger
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.observation import LARGEST_READING
from safeopt_hil.domain.study import RestLevel, Study
from safeopt_hil.safety.rest import FEWEST, rest_problem

INTERVAL_S = 0.25


def open_sensors(stack: ExitStack, sensors: Sequence[Sensor]) -> list[Identity]:
    identities = []
    for sensor in sensors:
        stack.callback(sensor.close)  # an open that fails may still hold its port
        identities.append(sensor.open())
    return identities


def readings_at_rest(sensors: Sequence[Sensor], host: Host) -> Iterator[dict[str, float]]:
    """Without end. NaN stands for every reading that a run could not use."""
    for number in count(1):
        for sensor in sensors:
            sensor.arm(number, None)
        host.wait(INTERVAL_S)
        readings: dict[str, float] = {}
        for sensor in sensors:
            for signal, value in sensor.read(number).items():
                if signal in readings:
                    raise DeviceError(f"Two sensors gave {signal}. Give each signal a name of its own.")
                readings[signal] = value if abs(value) <= LARGEST_READING else math.nan
        yield readings | larger(readings)


def describe(study: Study, signal: str, values: Sequence[float]) -> str:
    """One signal's resting readings, NaN where there was none, and what a run would make of them."""
    usable = [value for value in values if not math.isnan(value)]
    if not usable:
        return "no usable reading. Check the sensor, and that it gives this signal under this name."
    noise = _declared_noise(study, signal)
    facts = [f"mean {study.level(signal, fmean(usable))}"]
    facts += [f"SD {study.level(signal, stdev(usable), 2)}"] if len(usable) > 1 else []
    facts += (
        [f"declared floor {study.level(signal, noise.floor, 6)}"]
        if noise and noise.floor and not noise.measured
        else []
    )
    findings = [] if signal in study.rated else [_finding(study, signal, usable)]
    if len(usable) < len(values):
        findings.append(f"{len(values) - len(usable)} of {len(values)} readings were unusable.")
    return " ".join([f"{', '.join(facts)}.", *filter(None, findings)])


def _declared_noise(study: Study, signal: str) -> Noise | None:
    constrained = (constraint.noise for constraint in study.constraints if constraint.signal == signal)
    return next(constrained, study.objective.noise if signal in study.objective.signals else None)


def _finding(study: Study, signal: str, values: Sequence[float]) -> str:
    constraints = [each for each in study.constraints if each.signal == signal]
    if len(values) < FEWEST:
        return f"Too few readings to judge: that takes {FEWEST}." if constraints else ""
    level = RestLevel(fmean(values), stdev(values), len(values))
    if problem := next(filter(None, (rest_problem(each, level) for each in constraints)), None):
        return f"A RUN WOULD STOP HERE. {problem}"
    if level.sd == 0 and signal in study.signals:
        return "It never changes. If it does not in trials either, a run will take that for a stuck sensor."
    if any(each.noise.measured for each in constraints):
        return f"That is plausible beside '{constraints[0]}'. A run will measure the floor again."
    return "That fits the declared noise." if constraints else ""
