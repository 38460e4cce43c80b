"""From a train to the volts of an analogue output, and from a channel to a D188's lines. No I/O."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Literal

import numpy as np

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.ds8r import codec as ds8r
from safeopt_devices.emg.metrics import Floats
from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Train

Coding = Literal["1:1", "4:8"]

MOST_SAMPLES = 6_000_000
"""The whole train is one buffer. This is a minute, in steps of 10 µs."""
LONGEST_PHASE_US = 100_000
EDGE_US = 1000
"""The buffer starts and ends with at least this long at 0 V. An output keeps its last voltage."""
CONVERTER_STEP_V = Fraction(20, 2**16)
LEAST_PHASE_V = 50 * CONVERTER_STEP_V
"""In a weaker phase, the converter's rounding could leave over 1% of a pulse's charge behind."""
TRIGGER_V, TRIGGER_US = 5.0, 50
DS8R_TRIGGERS_APART_US = 1000
LINES = {"1:1": 8, "4:8": 4}


def isolator_capabilities(outputs: list[int], step_us: int, ua_per_v: float, top_ua: float) -> Capabilities:
    """Amplitudes lie at least one step of a 16-bit converter apart."""
    step_ua = math.ceil(ua_per_v * CONVERTER_STEP_V)
    least_ua = math.ceil(ua_per_v * LEAST_PHASE_V / step_ua) * step_ua
    times, counts = Steps(step_us, MOST_SAMPLES * step_us, step_us), Steps(1, MOST_SAMPLES)
    longest_us = LONGEST_PHASE_US // step_us * step_us
    return Capabilities(
        channels=Steps(outputs[0], outputs[-1], only=tuple(outputs)),
        amplitude_ua=Steps(least_ua, int(top_ua) // step_ua * step_ua, step_ua),
        width_us=Steps(step_us, longest_us, step_us),
        gap_us=Steps(0, longest_us, step_us),
        period_us=times,
        pulses=counts,
        measures_current=False,
        monophasic=True,
        asymmetry=Steps(1, 100),
        burst=counts,
        carrier_us=times,
        ramp=counts,
    )


def ds8r_capabilities(step_us: int) -> Capabilities:
    """The DS8R's own pulses, in trains and bursts. It cannot change its amplitude within one, so there is no ramp."""
    apart = Steps(-(-DS8R_TRIGGERS_APART_US // step_us) * step_us, MOST_SAMPLES * step_us, step_us)
    counts = Steps(1, MOST_SAMPLES)
    return replace(ds8r.CAPABILITIES, period_us=apart, pulses=counts, burst=counts, carrier_us=apart)


def check_for_isolator(capabilities: Capabilities, step_us: int, train: Train) -> None:
    _check_buffer(capabilities, step_us, train)
    if train.amplitude_ua < (least_ua := train.asymmetry * capabilities.amplitude_ua.low):
        raise TrainError(
            f"At {train.amplitude_ua} uA the second phase is too weak for the NI device's converter to balance the "
            f"first. Nothing was sent. Use at least {least_ua} uA, or a more sensitive range on the isolator."
        )


def check_for_ds8r(capabilities: Capabilities, step_us: int, train: Train) -> None:
    _check_buffer(capabilities, step_us, train)
    ds8r.check_pulse(train)
    if train.pulses > 1 and train.period_us - (train.burst - 1) * train.carrier_us < DS8R_TRIGGERS_APART_US:
        raise TrainError("The DS8R takes triggers at 1 kHz at most. Nothing was sent. Leave 1 ms between the bursts.")


def _check_buffer(capabilities: Capabilities, step_us: int, train: Train) -> None:
    capabilities.require(train, "NI device")
    if train.duration_us > MOST_SAMPLES * step_us:
        raise TrainError(
            f"The NI device cannot hold a train of {train.duration_us / 1e6:g} s. Nothing was sent. "
            f"Keep it within {MOST_SAMPLES * step_us / 1e6:g} s, or use a longer `time_step`."
        )


def isolator_volts(train: Train, step_us: int, lead_us: int, ua_per_v: float) -> Floats:
    levels = ((each.start_us, each.length_us, float(each.current_ua) / ua_per_v) for each in train.phases())
    return _buffer(train, step_us, lead_us, levels)


def trigger_volts(train: Train, step_us: int, lead_us: int) -> Floats:
    """A rising edge at the start of each of the DS8R's pulses."""
    leading = list(train.phases())[:: 1 if train.monophasic else 2]
    return _buffer(train, step_us, lead_us, ((each.start_us, max(TRIGGER_US, step_us), TRIGGER_V) for each in leading))


def _buffer(train: Train, step_us: int, lead_us: int, levels: Iterable[tuple[int, int, float]]) -> Floats:
    samples = np.zeros((lead_us + train.duration_us + EDGE_US) // step_us)
    for start_us, length_us, volts in levels:
        samples[(lead_us + start_us) // step_us :][: length_us // step_us] = volts
    return samples


def line_levels(channel: int | None, coding: Coding) -> list[bool]:
    """D0 comes first. None selects no channel."""
    code = 0 if channel is None else channel if coding == "4:8" else 1 << channel - 1
    return [bool(code >> line & 1) for line in range(LINES[coding])]
