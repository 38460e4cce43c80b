"""Which settings the readings that count certify: "The argument" in docs/guarantee.md, and its table of events."""

import numpy as np

from safeopt_hil.audit.e_values import log_e_value
from safeopt_hil.audit.monitor import Monitor
from safeopt_hil.audit.slopes import Chains, axis_costs
from safeopt_hil.domain.space import Indices
from safeopt_hil.domain.study import Study

OPENING_SHARE, EARLY_SHARE, LATE_SHARE, EARLY_CHAINS = 0.1, 0.8, 0.1, 12
MAX_DISTANCE_SDS, FIRST_FORECAST_SDS = 20, 4
ROUNDING = 1e-9
MAX_CELLS = 20_000  # the most pairs of a setting and a reading that are judged at once


class Certificate:
    """`trials` has a row for each trial that counts, with a reading and a forecast for each constraint."""

    def __init__(self, study: Study, journal_format: int) -> None:
        self.study, self.space, self.chains, self.format = study, study.space, Chains(study), journal_format
        self.monitors = [Monitor(study.space, constraint) for constraint in study.constraints]
        each = (float, (len(study.constraints),))
        columns = {"number": int, "index": int, "chain": int, "share": float, "reading": each, "forecast": each}
        self.trials = np.zeros(0, list(columns.items()))
        self.chains_tried = self.lapses = 0
        self.latest_lapse = dict.fromkeys(study.space.electrodes, 0)
        self.resumed_after: int | None = None  # the number of the last trial before the latest resume
        self.barred: set[int] = set()  # these settings, and all that are no milder
        self.barred_alone: set[int] = set()
        self._start_again()

    def _start_again(self) -> None:
        """Works out anew whatever has been derived from `trials`."""
        self.passed_up_to: dict[int, int] = {}  # by chain
        self.gp = None
        if self.study.certificate != "measured":
            from safeopt_hil.audit.gp import GpSafeSet  # scikit-learn is slow to import

            self.gp = GpSafeSet(self.study)
            for trial in self.trials:
                self.gp.add(int(trial["index"]), trial["reading"])

    def is_barred(self, index: int) -> bool:
        return index in self.barred_alone or any(self._is_no_milder(index, other) for other in self.barred)

    def holds(self, index: int) -> bool:
        if index in self.study.seeds:
            return True
        certified = bool(self.gp.members.flat[index]) if self.gp else self._chain_has_passed(index)
        return certified and self._is_confirmed_since_resume(index)

    def enter(self, number: int, index: int, readings: dict[str, float]) -> bool:
        """Takes in a valid trial, and returns whether it halts the run."""
        values = np.array([readings[constraint.signal] for constraint in self.study.constraints])
        forecasts = [0.0 if self.gp else self._forecast(k, index) for k in range(len(values))]
        halts = False
        for k, (monitor, reading) in enumerate(zip(self.monitors, values.tolist(), strict=True)):
            halts |= monitor.is_harm_or_impossible(reading) or monitor.shows_mean_past_limit(index, reading)
            if self.gp:
                halts |= self.gp.posteriors[k].is_surprised(index, reading)
            elif len(self.trials) and not halts:
                noise = monitor.noise
                halts = monitor.compare(index, reading, self.trials["index"], self.trials["reading"][:, k])
                if monitor.noise != noise:
                    self.passed_up_to.clear()
        chain = self.chains.lowest(index)
        row = (number, index, chain, self._take_share(chain), values, forecasts)
        self.trials = np.append(self.trials, np.array([row], self.trials.dtype))
        if self.gp:
            self.gp.add(index, values)
        if halts:
            self._halt(index)
        return halts

    def screen_invalid(self, index: int, readings: dict[str, float]) -> bool:
        """Returns whether an invalid trial halts the run."""
        has_at_least = {constraint.signal for constraint in self.study.constraints if constraint.sign < 0}
        halts = False
        for monitor in self.monitors:
            signal = monitor.constraint.signal
            reading = readings.get(signal, None if signal in has_at_least else readings.get(f"{signal}_clipped"))
            if reading is not None and monitor.is_harm_or_impossible(reading):
                self._halt(index)
                halts = True
        return halts

    def veto(self, index: int) -> None:
        """A proposal that an earlier veto covers is also journalled as vetoed, and bars nothing more."""
        if not self.is_barred(index):
            (self.barred_alone if self.format == 1 else self.barred).add(index)

    def _halt(self, index: int) -> None:
        self.barred.add(index)
        self.lapse(self.space.electrode_of(index))

    def lapse(self, electrode: str | None = None) -> None:
        """Of one electrode, or with None of all."""
        linked = any("electrode" in constraint.slopes for constraint in self.study.constraints)
        lapsed = self.space.electrodes if electrode is None or linked else (electrode,)
        self.lapses += 1
        self.latest_lapse |= dict.fromkeys(lapsed, self.lapses)
        self._keep([self.space.electrode_of(index) not in lapsed for index in self.trials["index"].tolist()])

    def void(self, numbers: list[int]) -> None:
        if not all(kept := [number not in numbers for number in self.trials["number"].tolist()]):
            self._keep(kept)

    def _keep(self, kept: list[bool]) -> None:
        self.trials = self.trials[np.flatnonzero(kept)]
        self._start_again()
        if self.format == 1:
            for monitor in self.monitors:
                monitor.cusums.clear()

    def _forecast(self, k: int, index: int) -> float:
        constraint, noise, tried = self.study.constraints[k], self.monitors[k].noise, self.trials["index"]
        sd = noise.sd(constraint.limit)
        if len(tried):
            settings, which = np.unique(tried, return_inverse=True)
            there = axis_costs(constraint, self.space, index, settings)
            costs = np.maximum(there, axis_costs(constraint, self.space, settings, index))
            distances = np.minimum(costs / (sd or 1), MAX_DISTANCE_SDS).sum(axis=0)
            weights = np.exp(distances.min() - distances)[which]
            forecast = float(weights @ self.trials["reading"][:, k] / weights.sum())
        elif constraint.sign > 0 and constraint.limit > 0:
            forecast = 0.0
        else:
            forecast = constraint.limit - FIRST_FORECAST_SDS * constraint.sign * sd
        return max(forecast, 0.0) if noise.relative else forecast

    def _opening_share(self, chain: int) -> float:
        n = self.latest_lapse[self.space.electrode_of(chain)]
        part = OPENING_SHARE if self.chains.length > 1 else 1
        return self.study.risk * part / (self.chains.count * (n + 1) * (n + 2))

    def _take_share(self, chain: int) -> float:
        """The trial share for a new trial on this chain, which is 0 while an earlier one holds it."""
        if self.chains.length == 1 or self.trials["share"][self.trials["chain"] == chain].any():
            return 0.0
        self.chains_tried += 1
        k, early = self.chains_tried, min(self.chains.count, EARLY_CHAINS)
        return self.study.risk * (EARLY_SHARE / early if k <= early else LATE_SHARE * early / (k * (k - 1)))

    def _chain_has_passed(self, index: int) -> bool:
        chain, stride = self.chains.lowest(index), self.chains.stride
        passed = self.passed_up_to.get(chain, chain - stride)
        if index <= passed:
            return True
        candidates = np.setdiff1d(np.arange(passed + stride, index + 1, stride), self.study.seeds, assume_unique=True)
        for batch in np.array_split(candidates, 1 + len(candidates) * len(self.trials) // MAX_CELLS):
            if not all(self._have_passed(k, chain, batch) for k in range(len(self.monitors))):
                return False
        self.passed_up_to[chain] = index
        return True

    def _have_passed(self, k: int, chain: int, candidates: Indices) -> bool:
        """Whether every candidate's e-value has reached 1. After trial t it is Σ_{i ≤ t} share_i · e_i ⋯ e_t."""
        constraint, trials = self.study.constraints[k], self.trials
        costs = axis_costs(constraint, self.space, trials["index"], candidates[:, None]).sum(axis=0)
        null_means = constraint.limit - constraint.sign * costs  # (candidates, trials)
        counts = np.isfinite(costs) & (constraint.sign * (null_means - trials["forecast"][:, k]) > 0)
        counted, log_e = counts.nonzero()[1], np.zeros(costs.shape)
        readings, forecasts = trials["reading"][counted, k], trials["forecast"][counted, k]
        log_e[counts] = log_e_value(self.monitors[k].noise, constraint.sign, readings, null_means[counts], forecasts)
        log_e_values = np.log(self._opening_share(chain)) + log_e.cumsum(axis=1)
        for i in np.flatnonzero((trials["chain"] == chain) & (trials["share"] > 0)):
            from_share = np.log(trials["share"][i]) + log_e[:, i:].cumsum(axis=1)
            log_e_values[:, i:] = np.logaddexp(log_e_values[:, i:], from_share)
        return bool((log_e_values >= -ROUNDING).any(axis=1).all())

    def _is_no_milder(self, index: int, other: int) -> bool:
        above = self.chains.lowest(index) == self.chains.lowest(other) and index >= other
        return above or any(not axis_costs(each, self.space, index, other).any() for each in self.study.constraints)

    def _is_confirmed_since_resume(self, index: int) -> bool:
        if self.resumed_after is None:
            return True
        fresh = self.trials[self.trials["number"] > self.resumed_after]
        for each, readings in zip(self.study.constraints, fresh["reading"].T, strict=True):
            excess = each.excess(readings) + axis_costs(each, self.space, fresh["index"], index).sum(axis=0)
            if self.study.certificate != "gp" and not (excess <= ROUNDING * each.noise.sd(each.limit)).any():
                return False
        return len(fresh) > 0
