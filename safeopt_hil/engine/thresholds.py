"""A run's thresholds and recruitment curves, whatever its objective: docs/thresholds.md."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from weakref import WeakKeyDictionary

from safeopt_devices.emg.settings import ARTIFACT
from safeopt_devices.protocols import CLIPPED, FIRST, SECOND
from safeopt_hil.domain.doublets import doublet_signals
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.formatting import count
from safeopt_hil.domain.records import Record
from safeopt_hil.domain.space import Setting, Space
from safeopt_hil.engine.engine import Engine
from safeopt_hil.engine.history import Row
from safeopt_hil.model.recruitment import Curve
from safeopt_hil.model.thresholds import LEVEL_SDS, Fit, Readings, Status, default_level, fit_signal, rest_under

FEWEST_TRIALS = 4
"""A width or frequency with fewer is not listed, unless its electrode has no other. Some searches touch thousands."""
RATING_SD = 1 / LEVEL_SDS
"""Ratings do not scatter at rest. This stands in, so that their default level is at least one point up the scale."""


@dataclass(frozen=True, eq=False)
class Threshold:
    """The amplitude, in µA, at which one signal's mean reaches `level` on one electrode, and its 95% interval.

    Attributes:
        amplitude: None, like `lower`, `upper` and `time_s`, unless `status` is "found".
        time_s: When the trials behind it were made, on average, on the run's clock.
        others: The values of the other axes that the study varies. Each set of them has a threshold of its own.
        readings: The valid trials there.
    """

    electrode: str
    signal: str
    status: Status
    amplitude: float | None
    lower: float | None
    upper: float | None
    time_s: float | None
    level: float
    others: Setting
    readings: Readings = field(repr=False)
    _fit: Fit = field(repr=False)

    @property
    def curve(self) -> Curve | None:
        """The fitted recruitment curve: call it with amplitudes in µA. None with no threshold."""
        return self._fit.curve

    def entry(self) -> dict[str, Any]:
        """As summary.json holds it."""
        names = "electrode", "signal", "amplitude", "lower", "upper", "status", "level", "others", "time_s"
        tried = self.readings.amplitudes.tolist()
        return {name: getattr(self, name) for name in names} | {
            "trials": len(tried),
            "lowest_tried": tried[0] if tried else None,
            "highest_tried": tried[-1] if tried else None,
        }


_LATEST: WeakKeyDictionary[Engine, tuple[Record, list[Threshold]]] = WeakKeyDictionary()
"""A run's thresholds as of one record. The verdict, the summary, the table and the report all ask for them."""


def thresholds_of(state: Engine, levels: Mapping[str, float] | None = None) -> list[Threshold]:
    """For each electrode in turn, and each signal. `levels` come before the objective's, and those before defaults."""
    if levels:
        return _fitted(state, levels)
    if state not in _LATEST or _LATEST[state][0] is not state.last:
        _LATEST[state] = state.last, _fitted(state, {})
    return list(_LATEST[state][1])


def _fitted(state: Engine, levels: Mapping[str, float]) -> list[Threshold]:
    study, space = state.study, state.study.space
    if "amplitude" not in space.names or not space.axis("amplitude").ordered:
        return []
    signals, chains = _responses(state), _chains(state)
    for signal, level in levels.items():
        if signal not in signals or not math.isfinite(level):
            raise InputError(f"Cannot find where {signal} reaches {level}. Give a number, for {', '.join(signals)}.")
    levels = {**study.objective.thresholds, **levels}
    k = space.names.index("amplitude")
    amplitudes, stride = space.axes[k].numbers.tolist(), space.strides[k]
    found: dict[int, list[Threshold]] = {foot: [] for foot in chains}
    for signal in signals:
        curves = [
            Readings.of(
                (amplitudes[(row.index - foot) // stride], row.readings.get(signal, math.nan), row.intent.t)
                for row in rows
            )
            for foot, rows in chains.items()
        ]
        measured = state.supervisor.quality.rest.get(signal)
        rest = measured if measured and measured.readings else rest_under(curves)
        rest = rest._replace(sd=max(rest.sd, RATING_SD * (signal in study.rated)))
        level = levels[signal] if signal in levels else default_level(curves, rest)
        for foot, readings, fit in zip(chains, curves, fit_signal(curves, level, rest), strict=True):
            others = _others(space, foot) if chains[foot] else {}
            found[foot].append(Threshold(space.electrode_of(foot), signal, *fit.estimate, level, others, readings, fit))
    return [each for chain in found.values() for each in chain]


def outcome(state: Engine) -> tuple[Literal["found", "nothing_found"], str]:
    """The verdict of a study of thresholds, and its reason."""
    sought = [each for each in thresholds_of(state) if each.signal in state.study.objective.thresholds]
    counts = Counter(each.status for each in sought)
    is_done = state.search.converged if state.end is None else state.end.ended == "converged"
    cause = "the limits stopped the climb first" if is_done else "the limits or the end of the run stopped the climb"
    sentences: dict[Status, str] = {
        "not_reached": f"For {counts['not_reached']}, the level was not reached: {cause}.",
        "below_range": f"For {counts['below_range']}, the response was over the level even at the lowest amplitude. "
        "Start lower, or raise the level well above rest.",
        "not_tried": f"For {counts['not_tried']}, the electrode was not tried."
        + ("" if is_done else " Resume with more trials or time."),
    }
    why = [f"Measured {counts['found']} of {count(len(sought), 'threshold')}, with 95% intervals."]
    why = why if counts["found"] else ["No threshold was found."]
    why += [sentence for status, sentence in sentences.items() if counts[status]]
    if stale := sum(each.time_s is not None and each.time_s < state.moved_s for each in sought):
        why.append(f"For {stale}, the trials were made before the subject moved.")
    return "found" if counts["found"] else "nothing_found", " ".join(why)


def _responses(state: Engine) -> list[str]:
    """The study's signals and any others that were recorded, but not those that only check or divide up a recording."""
    aids = {*state.study.needed(in_reference=False), *doublet_signals(state.study.doublets)}
    recorded = dict.fromkeys(name for row in state.rows for name in row.readings)
    extra = (name for name in recorded if name not in aids and not name.endswith((ARTIFACT, CLIPPED, FIRST, SECOND)))
    return [*state.study.signals, *extra]


def _chains(state: Engine) -> dict[int, list[Row]]:
    """The valid trials that differ only in amplitude, by their lowest setting. An untried electrode has an empty list.

    Checks of the sensors are left out, as they go on long after a chain's own visit. So are a chain's trials from
    before the subject moved, once it has been tried again.
    """
    space = state.study.space
    k = space.names.index("amplitude")
    stride, length = space.strides[k], space.shape[k]
    chains: dict[int, list[Row]] = {}
    for row in state.present_rows:
        if row.status == "valid" and row.intent.purpose not in ("reference", "repeat"):
            rows = chains.setdefault(row.index - row.index // stride % length * stride, [])
            if rows and rows[-1].intent.t < state.moved_s <= row.intent.t:
                rows.clear()
            rows.append(row)
    by_electrode: dict[str, list[int]] = {name: [] for name in space.electrodes}
    for foot in sorted(chains):
        by_electrode[space.electrode_of(foot)].append(foot)
    apart = space.strides[space.names.index("electrode")] if "electrode" in space.names else 0
    kept = {}
    for n, feet in enumerate(by_electrode.values()):
        for foot in [each for each in feet if len(chains[each]) >= FEWEST_TRIALS] or feet[:1] or [n * apart]:
            kept[foot] = chains.get(foot, [])
    return kept


def _others(space: Space, index: int) -> Setting:
    setting = space.setting(index)
    return {a.name: setting[a.name] for a in space.axes if len(a) > 1 and a.name not in ("electrode", "amplitude")}
