"""Whether a result's signals follow from its pairs of readings: "Doublets" in docs/guarantee.md."""

import math

import numpy as np

from safeopt_hil.domain import records as r
from safeopt_hil.domain.study import Study

MAX_READING = 1e30
FEWEST_AT_REST = 15
DIVISIBLE_SDS = 20


def _usable(reading: float | None) -> float | None:
    return reading if reading is not None and abs(reading) <= MAX_READING else None


class Doublets:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.at_rest: dict[str, tuple[float, float]] = {}  # the mean and the SD of each muscle's first reading

    def measure_rest(self, record: r.Rest) -> None:
        self.at_rest = {}
        for muscle in self.study.doublets:
            values = [y for y in record.readings.get(f"{muscle}_first", []) if y is not None and _usable(y) is not None]
            if len(values) >= FEWEST_AT_REST and min(values) < max(values):
                self.at_rest[muscle] = float(np.mean(values)), float(np.std(values, ddof=1))

    def problem(self, result: r.Result) -> str | None:
        readings = {name: _usable(y) for name, y in result.readings.items()}
        for muscle in (name.removesuffix("_second") for name in readings if name.endswith("_second")):
            if f"{muscle}_first" in readings and not self._follows(muscle, readings):
                return f"In trial {result.trial}, the signals of {muscle:.80} do not follow from its two pulses."
        return None

    def _follows(self, muscle: str, readings: dict[str, float | None]) -> bool:
        own, first, second, ratio, suppression = (
            readings.get(muscle + ending) for ending in ("", "_first", "_second", "_ratio", "_suppression")
        )
        has_no_ratio = muscle not in self.study.doublets or (ratio, suppression) == (None, None)
        if first is None or second is None:
            # Only a reading that is past a limit may stand for the pair.
            limits = [each.limit for each in self.study.constraints if each.signal == muscle and each.sign > 0]
            return has_no_ratio and (own is None or any(own >= limit for limit in limits))
        if own is None or own < max(first, second):
            return False
        if muscle not in self.at_rest or has_no_ratio:
            return has_no_ratio
        mean, sd = self.at_rest[muscle]
        divisor = max(first - mean, DIVISIBLE_SDS * sd)
        return all(
            found is None or math.isclose(found, rise / divisor, rel_tol=1e-6, abs_tol=1e-6)
            for found, rise in ((ratio, second - mean), (suppression, first - second))
        )
