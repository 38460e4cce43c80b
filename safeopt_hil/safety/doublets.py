"""From each pulse's reading to the muscle's own, and to their ratio: docs/guarantee.md, "Doublets".

With a and b the first and second responses above rest, and F = CLEAR_SDS × the SD at rest:

    ratio = b / max(a, F)        suppression = (a − b) / max(a, F)

From a = F upwards these are b/a and 1 − b/a. Below it both fade to 0 and keep their noise, as any response does. So
a silent trial is valid, and shows neither a reflex nor direct motor activation.
"""

from collections.abc import Mapping
from statistics import fmean, stdev

from safeopt_devices.protocols import FIRST, SECOND
from safeopt_hil.domain import records as r
from safeopt_hil.domain.doublets import CLEAR_SDS, RATIO, SUPPRESSION, larger, paired
from safeopt_hil.domain.observation import usable
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.rest import READINGS

Readings = Mapping[str, float | None]
Series = Mapping[str, list[float | None]]
Scales = dict[str, tuple[float, float]]
"""By muscle: its mean at rest, and F."""


def scales_at_rest(study: Study, series: Series) -> Scales:
    """For each of the study's `doublets` whose first reading has enough usable values, and scatters."""
    scales = {}
    for muscle in study.doublets:
        values = [usable({muscle: each}).get(muscle) for each in series.get(muscle + FIRST, ())]
        known = [each for each in values if each is not None]
        if 2 * len(known) >= READINGS and (sd := stdev(known)) > 0:
            scales[muscle] = fmean(known), CLEAR_SDS * sd
    return scales


def completed(study: Study, scales: Scales, record: r.Record) -> r.Record:
    """The record with the signals that follow from its pairs of readings. It is journalled in this form."""
    if isinstance(record, r.Result):
        return record.model_copy(update={"readings": {**record.readings, **derived(study, scales, record.readings)}})
    if isinstance(record, r.Rest):
        return record.model_copy(update={"readings": _completed_rest(study, record.readings)})
    return record


def _completed_rest(study: Study, given: Series) -> Series:
    """With no pulses, a sensor may give just the muscle's own reading. Two in a row then stand for a pair."""
    series = dict(given)
    unpaired = {muscle: given[muscle] for muscle in study.doublets if muscle in given and muscle not in paired(given)}
    for muscle, own in unpaired.items():
        series[muscle + FIRST], series[muscle + SECOND] = own, own[1:] + own[:1]
    scales = scales_at_rest(study, series)
    made: dict[str, list[float | None]] = {}
    pulses = [muscle + pulse for muscle in paired(series) for pulse in (FIRST, SECOND)]
    for values in zip(*(series[name] for name in pulses), strict=False):
        for name, value in derived(study, scales, dict(zip(pulses, values, strict=True))).items():
            made.setdefault(name, []).append(value)
    return series | made | unpaired


def derived(study: Study, scales: Scales, readings: Readings) -> Readings:
    """The signals that follow from one trial's pairs of readings. None stands for one that cannot be known."""
    found, both = usable(readings), larger(readings)
    made: dict[str, float | None] = {}
    for muscle in paired(readings):
        made[muscle] = both.get(muscle, _alarming(study, muscle, found))
        if muscle in study.doublets:
            made[muscle + RATIO] = made[muscle + SUPPRESSION] = None
        if muscle in both and muscle in scales:
            rest, least = scales[muscle]
            first, second = found[muscle + FIRST] - rest, found[muscle + SECOND] - rest
            made[muscle + RATIO] = second / max(first, least)
            made[muscle + SUPPRESSION] = (first - second) / max(first, least)
    return usable(made) | {name: None for name in made if name not in usable(made)}


def _alarming(study: Study, muscle: str, found: Mapping[str, float]) -> float | None:
    """If one pulse has no reading, the larger is unknown. But the other may be enough for a halt."""
    known = [found[name] for name in (muscle + FIRST, muscle + SECOND) if name in found]
    stops = [each.stop_at for each in study.constraints if each.signal == muscle and each.sign > 0]
    return known[0] if known and any(known[0] > stop for stop in stops) else None
