"""The readings that count, each with its forecast and its share of `risk`: docs/guarantee.md, "Shares of the risk"."""

from array import array
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
from immutabledict import immutabledict

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.assumption_monitor import AssumptionMonitor
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.readings import ReadingsBySetting
from safeopt_hil.safety.slopes import Slopes


class Entry(NamedTuple):
    """A valid trial, with what was fixed before its readings came: each constraint's forecast, and its trial share."""

    observation: Observation
    forecasts: tuple[float, ...]
    share: float


class Columns(NamedTuple):
    """The entries as arrays, for one constraint. `positions` has an array for each axis."""

    numbers: Floats
    positions: tuple[Indices, ...]
    readings: Floats
    forecasts: Floats


class Observations:
    """Each reading meets the assumption monitors as it is entered.

    Attributes:
        version: Changes whenever entries are dropped or the noise is refuted, so that all e-values must be redone.
        opening_shares: What the e-values start at, by electrode.
        trial_shares: For each chain that has one, by its foot: the place in `entries` of the trial that brought it.
        refutations: How often the readings have refuted a noise.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.chains = Chains.of(study)
        self.slopes = [Slopes(study.space, constraint) for constraint in study.constraints]
        self.monitors = [AssumptionMonitor(*pair) for pair in zip(study.constraints, self.slopes, strict=True)]
        self.opening_shares: Mapping[str, float] = immutabledict.fromkeys(
            study.space.electrodes, self.chains.opening_share(0)
        )
        self.version = self.refutations = self._lapses = self._chains_tried = 0
        self.entries: list[Entry] = []
        self._drop(lambda observation: False)

    def add(self, observation: Observation, alarm: str | None) -> str | None:
        """Enter a valid trial, and say why it halts the run, if it does. `alarm` is a reason that is already known."""
        index, forecasts = observation.index, []
        for monitor, earlier in zip(self.monitors, self._by_setting, strict=True):
            reading, noise = observation.readings[monitor.constraint.signal], monitor.noise
            forecasts.append(earlier.forecast(index, noise))
            alarm = monitor.past_limit(reading) or monitor.creeping(index, reading) or alarm
            alarm = alarm or monitor.contradiction(earlier, index, reading)
            if monitor.noise is not noise:
                self.version += 1
                self.refutations += 1
        share = 0.0
        if self.chains.foot(index) not in self.trial_shares:
            self._chains_tried += 1
            share = self.chains.trial_share(self._chains_tried)
        self._enter(Entry(observation, tuple(forecasts), share))
        return alarm

    def void(self, numbers: Collection[int]) -> None:
        gone = set(numbers)
        self._drop(lambda observation: observation.number in gone)

    def lapse(self, electrode: str | None) -> None:
        """The readings at this electrode, or at all if None, stop counting. Its chains start on a smaller share."""
        space = self.study.space
        joined = any("electrode" in {*each.slopes, *each.worsens_with} for each in self.study.constraints)
        gone = set(space.electrodes) if electrode is None or joined else {electrode}
        self._lapses += 1
        smaller = dict.fromkeys(gone, self.chains.opening_share(self._lapses))
        self.opening_shares = immutabledict({**self.opening_shares, **smaller})
        self._drop(lambda observation: space.electrode_of(observation.index) in gone)

    def columns(self, k: int) -> Columns:
        numbers, indices, *pairs = np.array(self._table).reshape(-1, 2 + 2 * len(self.monitors)).T
        positions = np.unravel_index(indices.astype(np.intp), self.study.space.shape)
        return Columns(numbers, positions, pairs[2 * k], pairs[2 * k + 1])

    def _drop(self, gone: Callable[[Observation], bool]) -> None:
        kept = [entry for entry in self.entries if not gone(entry.observation)]
        self.version += 1
        self.entries = []
        self.trial_shares: dict[int, int] = {}
        self._table = array("d")
        self._by_setting = [ReadingsBySetting(*pair) for pair in zip(self.study.constraints, self.slopes, strict=True)]
        for entry in kept:
            self._enter(entry)

    def _enter(self, entry: Entry) -> None:
        observation = entry.observation
        if entry.share:
            self.trial_shares[self.chains.foot(observation.index)] = len(self.entries)
        self.entries.append(entry)
        self._table.extend((observation.number, observation.index))
        for constraint, earlier, forecast in zip(
            self.study.constraints, self._by_setting, entry.forecasts, strict=True
        ):
            reading = observation.readings[constraint.signal]
            self._table.extend((reading, forecast))
            if self.study.certificate == "measured":  # else none is earlier, so none is contradicted
                earlier.add(observation.index, reading)
