"""Which settings the readings certify, and which are barred: "The argument" in docs/guarantee.md."""

import math
from collections.abc import Iterable

import numpy as np

from safeopt_hil.audit.epochs import ChainTest, Epochs, Evidence
from safeopt_hil.audit.monitor import Monitor
from safeopt_hil.audit.slopes import Chains, axis_costs
from safeopt_hil.audit.tried import TriedSettings
from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.records import Intent
from safeopt_hil.domain.study import Study

MISSING_READING = 1e30


class Bars:
    """The settings that may never fire again."""

    def __init__(self, study: Study, chains: Chains) -> None:
        self.study, self.chains = study, chains
        self.and_no_milder: list[int] = []
        self.alone: set[int] = set()

    def cover(self, index: int) -> bool:
        if index in self.alone or any(self.chains.is_at_or_above(index, other) for other in self.and_no_milder):
            return True
        return bool(self.and_no_milder) and any(
            (axis_costs(each, self.study.space, index, np.array(self.and_no_milder)).sum(axis=0) == 0).any()
            for each in self.study.constraints
        )


class Certificate:
    def __init__(self, study: Study) -> None:
        self.study, self.space, self.chains = study, study.space, Chains(study)
        self.seeds = set(study.seeds.tolist())
        self.monitors = [Monitor(constraint) for constraint in study.constraints]
        self.bars, self.epochs = Bars(study, self.chains), Epochs(study, self.chains)
        self.last_readings: dict[str, float] = {}
        self._forget_readings()

    def set_study(self, study: Study) -> None:
        """As measured at rest."""
        self.study = study
        for monitor, constraint in zip(self.monitors, study.constraints, strict=True):
            monitor.set_constraint(constraint)

    def lapse(self) -> None:
        self.lapsed_in_trial = True  # until the next intent
        self.epochs.lapse()
        self._forget_readings()

    def _forget_readings(self) -> None:
        self.oldest_s = math.inf  # the start of the oldest trial that has an age
        self.tried = [TriedSettings(self.space, constraint) for constraint in self.study.constraints]
        self.tests: dict[tuple[int, int], ChainTest] = {}  # by the constraint's number and the chain
        self._reset_gp()

    def _reset_gp(self) -> None:
        self.gp = None
        if self.study.certificate != "measured":
            from safeopt_hil.audit.gp import GpSafeSet  # scikit-learn is slow to import

            self.gp = GpSafeSet(self.study)

    def assumptions(self) -> tuple[float, list[Noise]]:
        """The rate of drift and each constraint's noise, which readings can revise."""
        return self.epochs.rate, [monitor.noise for monitor in self.monitors]

    def holds(self, index: int, constraints: Iterable[int] | None = None) -> bool:
        """Whether a setting is certified under all the constraints, or under those with these numbers."""
        if index in self.seeds:
            return True
        numbers = range(len(self.monitors)) if constraints is None else constraints
        if self.gp:
            return all(self.gp.members_under[k].flat[index] for k in numbers)
        level = self.chains.level(index)
        return bool(self.epochs.since_lapse) and all(self._test(k, index).reaches(level) for k in numbers)

    def _test(self, k: int, index: int) -> ChainTest:
        if (key := (k, self.chains.lowest(index))) not in self.tests:
            self.tests[key] = ChainTest(self.study, self.epochs, k, self.monitors[k].noise, index)
        return self.tests[key]

    def enter(self, intent: Intent, index: int, readings: dict[str, float], valid: bool) -> bool:
        """Takes in a trial, valid or not, and returns whether it halts the run."""
        self.oldest_s = min(self.oldest_s, intent.t)
        valid = valid and not self.lapsed_in_trial
        unasked = frozenset() if intent.rated else self.study.rated
        trusted = [
            readings[each.signal] if valid and each.signal not in unasked else None for each in self.study.constraints
        ]
        noises = [monitor.noise for monitor in self.monitors]
        halts = False
        for monitor in self.monitors:
            reading = readings.get(monitor.constraint.signal)
            halts |= self._shows_harm(monitor, readings) or (
                reading is not None and monitor.shows_mean_past_limit(index, reading)
            )
        if self.gp:
            halts |= self.gp.is_surprised(index, trusted)
            if valid:
                self.gp.add(index, trusted)
        else:
            halts |= self._measure(intent, index, readings, trusted)
        self.last_readings |= readings
        if halts:
            self.bars.and_no_milder.append(index)
        if halts or noises != [monitor.noise for monitor in self.monitors]:
            self.lapse()
        return halts

    def _shows_harm(self, monitor: Monitor, readings: dict[str, float]) -> bool:
        """The first two rules, which a clipped recording meets too if its signal has no `at_least`."""
        signal = monitor.constraint.signal
        reading = readings.get(signal)
        if reading is None and all(each.sign > 0 for each in self.study.constraints if each.signal == signal):
            reading = readings.get(f"{signal}_clipped")
        return reading is not None and monitor.is_harm_or_impossible(reading)

    def _measure(self, intent: Intent, index: int, readings: dict[str, float], trusted: list[float | None]) -> bool:
        """Adds a trial to its epoch's evidence, compares it with the earlier ones, and returns whether it halts."""
        epoch, rate = self.epochs.open, self.epochs.rate
        if epoch and (self.lapsed_in_trial or not epoch.start_s <= intent.t <= epoch.end_s):
            epoch = None
        share = self.epochs.take_share(epoch, index) if epoch else 0.0
        halts = drifts_faster = False
        for k, (monitor, tried, reading) in enumerate(zip(self.monitors, self.tried, trusted, strict=True)):
            constraint, earlier = monitor.constraint, tried.seen_from(index, intent.t, rate)
            if epoch:
                forecast = earlier.forecast(constraint, monitor.noise)
                unasked = not intent.rated and constraint.signal in self.study.rated
                counted = readings.get(constraint.signal, forecast if unasked else constraint.sign * MISSING_READING)
                previous = self.last_readings.get(constraint.signal, 0.0)
                epoch.evidence[k, self.chains.family(constraint, index)].append(
                    Evidence(index, counted, forecast, previous, monitor.correlation(), reading is not None, share)
                )
            if reading is not None:
                faster, too_steep = monitor.compare(reading, earlier)
                monitor.check_scatter(intent.trial, reading, tried.repeats_at(index, intent.t, rate))
                tried.add(intent.trial, index, reading, intent.t)
                halts, drifts_faster = halts or too_steep, drifts_faster or faster
        if drifts_faster:
            self.epochs.double_rate()
        return halts
