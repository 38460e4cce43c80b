"""The units that EMG comes in, and how its samples become a reading in the unit of the study's signal."""

import math
from typing import Literal, get_args

from safeopt_devices.signal_units import factor

Unit = Literal["V", "mV", "uV", "counts"]
VOLTS = {"V": 1.0, "mV": 1e-3, "uV": 1e-6}
_STREAM_WORDS = {"-3": "mV", "-6": "uV", "adc": "counts", "raw": "counts", "lsb": "counts"}
"""pylsl lets a sender give the power of ten. Its 0 can also mean "no unit"."""


def sample_unit(text: str) -> Unit | None:
    """The unit of samples that a stream or a study means by this text, or None if it is none that we know."""
    word = _STREAM_WORDS.get(text.strip().casefold().removesuffix("s"), text)
    return next((unit for unit in get_args(Unit) if factor(word, unit) == 1), None)


def divisor_for(signal: str, wanted: str, samples: Unit | None, is_area: bool, typed: float | None) -> float:
    """The metric of the samples that reads as 1 in the unit `wanted`. `typed` is the study's own divisor, if any.

    Raises ValueError if it cannot be known, or if the study's would make the reading other than its unit says.
    """
    wants_area = factor(wanted, "V*s") is not None
    if samples == "counts" or not (wants_area or factor(wanted, "V")):
        if typed is None and (samples is None or sample_unit(wanted) != samples):
            raise ValueError(f"{signal} is in {wanted}. Give it a `divisor`: what the sensor measures for 1 {wanted}")
        return typed or 1.0
    if wants_area != is_area:
        metric, like = ("area", "mV*ms") if is_area else ("peak_to_peak", "mV")
        raise ValueError(f"{signal} is in {wanted}, and the metric {metric} is in a unit like {like}. Change either")
    if samples is None:
        raise ValueError(f"{signal} is in {wanted}, so give the `unit` of the sensor's samples: V, mV, uV or counts")
    divisor = factor(wanted, f"{samples}*ms" if is_area else samples)
    assert divisor is not None
    if typed is not None and not math.isclose(typed, divisor):
        raise ValueError(f"{signal} is in {wanted}, and a `divisor` of {typed:g} would falsify that. Remove either")
    return divisor
