"""Readings with nothing fired, and whether they bear out the study's noise. No stimulator is involved."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from statistics import fmean, stdev

from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Identity, Sensor
from safeopt_hil.domain.observation import LARGEST_READING
from safeopt_hil.domain.study import Noise, Study

INTERVAL_S = 0.25
FEWEST = 5
"""Fewer readings than this say nothing of their spread."""
Z_99 = 2.326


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
        yield readings


def widest_sd(true_sd: float, n: int) -> float:
    """The sample SD that n normal readings exceed once in 100 times, by Wilson and Hilferty's approximation to χ²."""
    spread = 2 / (9 * (n - 1))
    return true_sd * math.sqrt((1 - spread + Z_99 * math.sqrt(spread)) ** 3)


def describe(study: Study, signal: str, values: Sequence[float]) -> str:
    """One signal's resting readings, NaN where there was none, against what the study declares."""
    usable = [value for value in values if not math.isnan(value)]
    if not usable:
        return "no usable reading. Check the sensor, and that it gives this signal under this name."
    mean, noise = fmean(usable), _declared_noise(study, signal)
    facts = [f"mean {mean:.3g}"]
    facts += [f"SD {stdev(usable):.2g}"] if len(usable) > 1 else []
    facts += [f"declared floor {noise.floor:g}"] if noise else []
    findings = [_spread(usable, noise)]
    if len(usable) < len(values):
        findings.append(f"{len(values) - len(usable)} of {len(values)} readings were unusable.")
    for constraint in study.constraints:
        if constraint.signal == signal and constraint.sign > 0 and constraint.excess(mean) > 0:
            findings.append(f"It is past its limit of {constraint.limit:g} already. Check its offset and its scale.")
    return " ".join([f"{', '.join(facts)}.", *filter(None, findings)])


def _declared_noise(study: Study, signal: str) -> Noise | None:
    constrained = (constraint.noise for constraint in study.constraints if constraint.signal == signal)
    return next(constrained, study.objective.noise if signal in study.objective.weights else None)


def _spread(values: Sequence[float], noise: Noise | None) -> str:
    if len(values) < FEWEST:
        return "Too few readings to judge the spread."
    if (sd := stdev(values)) == 0:
        return "It never changes. If an instrument gives it, a run will take that for a stuck sensor."
    if noise is None:
        return ""
    if sd > widest_sd(noise.sd(fmean(values)), len(values)):
        return "NOISIER than declared, so certificates would not hold. Quieten the recording, or raise the floor."
    return "That fits the declared noise."
