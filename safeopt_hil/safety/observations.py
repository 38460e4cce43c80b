"""The readings that count, by epoch, each with its bet and its share of `risk`: docs/guarantee.md, "The argument"."""

import math
from array import array
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from safeopt_hil.domain.observation import LARGEST_READING, Observation
from safeopt_hil.domain.space import Indices
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.assumption_monitor import OLD_S, AssumptionMonitor
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.drift import Drift, Epoch
from safeopt_hil.safety.e_values import Bet
from safeopt_hil.safety.readings import ReadingsBySetting
from safeopt_hil.safety.slopes import Slopes

MOST_SPEED_UP = 8
"""Readings that outrun the drift double the rate that is assumed, up to this many times the declared one."""


class Entry(NamedTuple):
    """A trial at the setting numbered `setting`, with a bet for each constraint and its trial share of the risk."""

    number: int
    setting: int
    bets: tuple[Bet, ...]
    share: float


class Batch:
    """One epoch's entries.

    Attributes:
        trial_shares: For each chain that has one, by its foot: the place in `entries` of the trial that brought it.
    """

    def __init__(self, epoch: Epoch) -> None:
        self.epoch = epoch
        self.entries: list[Entry] = []
        self.trial_shares: dict[int, int] = {}
        self._table = array("d")

    def add(self, entry: Entry, foot: int) -> None:
        self.trial_shares.setdefault(foot, len(self.entries))
        self.entries.append(entry)
        self._table.extend([entry.setting, *(value for bet in entry.bets for value in bet)])

    def columns(self, k: int) -> tuple[Indices, Bet]:
        """The entries' settings and their bets on constraint k, as arrays."""
        table, width = np.array(self._table).reshape(len(self.entries), -1).T, len(Bet._fields)
        return table[0].astype(np.intp), Bet(*table[1 + k * width :][:width])


class Observations:
    """Each reading meets the assumption monitors as it is entered. A lapse drops all but what those have learnt.

    Attributes:
        batches: One for each epoch since the last lapse.
        trusted: The valid trials since then.
        open_until_s: The last moment at which a train can start in the present epoch.
        rate: How fast thresholds are assumed to fall, in ln amplitude per second.
        just_lapsed: Whether no trial has started since the last lapse. One that is still owed is then no evidence.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.chains = Chains.of(study)
        self.drift = Drift(study, self.chains)
        self.rate = self.drift.declared
        self.slopes = [Slopes(study.space, constraint) for constraint in study.constraints]
        self.monitors = [AssumptionMonitor(*pair) for pair in zip(study.constraints, self.slopes, strict=True)]
        self.lapses = self._epochs_used = self._chains_tried = 0
        self._previous = [0.0 for _ in study.constraints]
        self.lapse()

    def assume(self, study: Study) -> None:
        """Go on with the study as it was measured at rest. A lapse must follow."""
        self.study, self.drift = study, Drift(study, self.chains)
        self.slopes = [Slopes(study.space, constraint) for constraint in study.constraints]
        for monitor, constraint, slopes in zip(self.monitors, study.constraints, self.slopes, strict=True):
            monitor.assume(constraint, slopes)

    def lapse(self) -> None:
        self.lapses += 1
        self.just_lapsed = True
        for monitor in self.monitors:
            monitor.forget_means()
        self.batches: list[Batch] = []
        self.trusted: list[Observation] = []
        self._by_setting = [ReadingsBySetting(*pair) for pair in zip(self.study.constraints, self.slopes, strict=True)]
        self._open_from_s = self.open_until_s = -math.inf
        if not self.rate:
            self.open_until_s = math.inf
            self.batches.append(Batch(Epoch(math.inf, 0.0, 0.0, self.chains.opening_share(self._epochs_used))))

    def begin_epoch(self, start_s: float, length_s: float) -> None:
        if self.rate:
            self._open_from_s, self.open_until_s = start_s, start_s + length_s
            share = self.chains.opening_share(self._epochs_used)
            self.batches.append(Batch(Epoch(self.open_until_s, self.rate, self.rate * length_s, share)))

    def add(self, seen: Observation, valid: bool, unasked: Collection[str]) -> str | None:
        """Enter a trial, and say why it halts the run, if it does. An invalid one can only take evidence away."""
        bets, alarms, outrun = [], [], False
        valid = valid and not self.just_lapsed
        for k, monitor in enumerate(self.monitors):
            constraint, earlier = monitor.constraint, self._by_setting[k]
            reading = seen.readings.get(constraint.signal)
            aged = self.drift.cost(k, self.chains.level(seen.index), self.rate * (seen.time_s - earlier.sums[2]))
            forecast = earlier.forecast(seen.index, monitor.noise, aged)
            trusted = valid and constraint.signal not in unasked
            # A reading that should be there and is not may have been lost because it was large.
            stand_in = forecast if constraint.signal in unasked else constraint.sign * LARGEST_READING
            counted = stand_in if reading is None else reading
            bets.append(Bet(counted, trusted, forecast, self._previous[k], monitor.independence))
            if reading is None:
                continue
            self._previous[k] = reading
            alarms.append(monitor.past_limit(reading) or monitor.creeping(seen.index, reading))
            if trusted and self.study.certificate == "measured":
                alarms.append(monitor.contradiction(earlier, seen, aged))
                monitor.repeat(seen, OLD_S if self.rate else math.inf)
                earlier.add(seen)
                outrun, monitor.outrun = outrun or monitor.outrun, False
        self._enter(seen, tuple(bets))
        if valid:
            self.trusted.append(seen)
        if outrun and (faster := min(2 * self.rate, MOST_SPEED_UP * self.drift.declared)) > self.rate:
            self.rate, self.open_until_s = faster, -math.inf
        return next(filter(None, alarms), None)

    def _enter(self, seen: Observation, bets: tuple[Bet, ...]) -> None:
        """Only a train that started within an epoch belongs to it."""
        if self.just_lapsed or not self._open_from_s <= seen.time_s <= self.open_until_s:
            return
        batch, foot, share = self.batches[-1], self.chains.foot(seen.index), 0.0
        self._epochs_used += not batch.entries
        if foot not in batch.trial_shares:
            self._chains_tried += 1
            share = self.chains.trial_share(self._chains_tried)
        batch.add(Entry(seen.number, seen.index, bets, share), foot)
