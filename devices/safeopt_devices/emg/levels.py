"""The units that EMG comes in, and how its samples become a reading in the unit of the study's signal."""

import math
import re
from typing import Literal

Unit = Literal["V", "mV", "uV", "counts"]
VOLTS = {"V": 1.0, "mV": 1e-3, "uV": 1e-6}

_SPELLINGS: dict[Unit, tuple[str, ...]] = {
    "V": ("v", "volt"),
    "mV": ("mv", "millivolt", "-3"),  # pylsl lets a sender give the power of ten; its 0 can also mean "no unit"
    "uV": ("uv", "μv", "microvolt", "-6"),
    "counts": ("count", "adc", "raw", "lsb"),
}
_AREA = re.compile(r"(.*V)[\s*·⋅.x×-]*(m?s)", re.IGNORECASE)


def unit_named(text: str) -> Unit | None:
    """The unit that a stream or a study means by this text, or None if it is none that we know."""
    word = text.strip().casefold().removesuffix("s")
    return next((unit for unit, spellings in _SPELLINGS.items() if word in spellings), None)


def divisor_for(signal: str, wanted: str, samples: Unit | None, is_area: bool, typed: float | None) -> float:
    """The metric of the samples that reads as 1 in the unit `wanted`. `typed` is the study's own divisor, if any.

    Raises ValueError if it cannot be known, or if the study's would make the reading other than its unit says.
    """
    area = _AREA.fullmatch(wanted.strip())
    volts = VOLTS.get(unit_named(area[1] if area else wanted) or "")
    if volts is None or samples == "counts":
        if typed is None and (samples is None or unit_named(wanted) != samples):
            raise ValueError(f"{signal} is in {wanted}. Give it a `divisor`: what the sensor measures for 1 {wanted}")
        return typed or 1.0
    if bool(area) != is_area:
        metric, like = ("area", "mV*ms") if is_area else ("peak_to_peak", "mV")
        raise ValueError(f"{signal} is in {wanted}, and the metric {metric} is in a unit like {like}. Change either")
    if samples is None:
        raise ValueError(f"{signal} is in {wanted}, so give the `unit` of the sensor's samples: V, mV, uV or counts")
    divisor = volts / VOLTS[samples] * (1e3 if area and area[2].lower() == "s" else 1)
    if typed is not None and not math.isclose(typed, divisor):
        raise ValueError(f"{signal} is in {wanted}, and a `divisor` of {typed:g} would falsify that. Remove either")
    return divisor
