"""Where the first release's rules differ from today's: "Journals of format 1" in docs/guarantee.md."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from safeopt_hil.audit.certificate import Certificate
from safeopt_hil.audit.e_values import log_e_value
from safeopt_hil.audit.epochs import MAX_CELLS, ROUNDING, opening_share, trial_share
from safeopt_hil.audit.monitor import (
    RISE_SDS,
    SCATTER_ALLOWANCE,
    SCATTER_LEAST_TERMS,
    SCATTER_RATIO,
    shows_near_silence,
    widened,
    worst_means,
)
from safeopt_hil.audit.replay import Replay
from safeopt_hil.audit.signal_quality import Group, SignalQuality, watched_groups
from safeopt_hil.audit.slopes import axis_costs
from safeopt_hil.audit.tried import Earlier
from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.domain.study import Study
from safeopt_hil.study.as_run import under_format_1

CLOCK_JUMP_S = 5


class Format1Group(Group):
    def _is_passed_over(self, readings: dict[str, float]) -> bool:
        """A trial with too few readings ended a run of equal trials."""
        return False


class Format1Quality(SignalQuality):
    def __init__(self, study: Study, needs_current: bool) -> None:
        super().__init__(study, needs_current)
        rated = {name for sensor in study.sensors if sensor.rated for name in sensor.signal_names() or ()}
        self.groups = [Format1Group(signals) for signals in watched_groups(study, rated)]


class Format1Certificate(Certificate):
    """Single trials can be withdrawn, so `trials` has a row for each that counts, and e-values are worked out anew."""

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        each = (float, (len(study.constraints),))
        columns = {"number": int, "index": int, "chain": int, "share": float, "reading": each, "forecast": each}
        self.trials = np.zeros(0, list(columns.items()))
        self.chains_tried = self.lapses = 0
        self.latest_lapse = dict.fromkeys(study.space.electrodes, 0)
        self.passed_up_to: dict[int, int] = {}  # by chain
        self.resumed_after: int | None = None  # the number of the last trial before the latest resume

    def holds(self, index: int, constraints: Iterable[int] | None = None) -> bool:
        if index in self.seeds:
            return True
        certified = super().holds(index) if self.gp else self._chain_has_passed(index)
        return certified and self._is_confirmed_since_resume(index)

    def enter(self, intent: r.Intent, index: int, readings: dict[str, float], valid: bool) -> bool:
        if valid:
            halts = int(self._count(intent, index, [readings[each.signal] for each in self.study.constraints]))
        else:  # one lapse for each constraint on which it halts
            halts = sum(self._shows_harm(monitor, readings) for monitor in self.monitors)
        for _ in range(halts):
            self.bars.and_no_milder.append(index)
            self.lapse_electrode(self.space.electrode_of(index))
        return halts > 0

    def _count(self, intent: r.Intent, index: int, values: list[float]) -> bool:
        """Takes in a valid trial, and returns whether it halts the run."""
        self.oldest_s = min(self.oldest_s, intent.t)
        halts, forecasts = bool(self.gp and self.gp.is_surprised(index, values)), np.zeros(len(values))
        for k, (monitor, reading) in enumerate(zip(self.monitors, values, strict=True)):
            halts |= monitor.is_harm_or_impossible(reading) or monitor.shows_mean_past_limit(index, reading)
            if not self.gp:
                earlier, squares = self._earlier(k, index)
                forecasts[k] = earlier.forecast(monitor.constraint, monitor.noise)
                if len(self.trials) and not halts:
                    halts = self._compare(k, reading, earlier, squares)
        chain = self.chains.lowest(index)
        row = (intent.trial, index, chain, self._take_share(chain), values, forecasts)
        self.trials = np.append(self.trials, np.array([row], self.trials.dtype))
        if self.gp:
            self.gp.add(index, values)
        return halts

    def _earlier(self, k: int, index: int) -> tuple[Earlier, Floats]:
        """The settings tried, and each one's sum of squares about its mean."""
        constraint, readings = self.study.constraints[k], self.trials["reading"][:, k]
        tried, which, counts = np.unique(self.trials["index"], return_inverse=True, return_counts=True)
        means, no_age = np.bincount(which, readings) / counts, np.zeros(len(tried))
        to_here = axis_costs(constraint, self.space, tried, index)
        costs = np.stack([to_here, axis_costs(constraint, self.space, index, tried)], axis=1)
        squares = np.bincount(which, (readings - means[which]) ** 2).astype(float)
        return Earlier(counts.astype(float), means, costs, no_age, no_age, 0.0), squares

    def _compare(self, k: int, reading: float, earlier: Earlier, squares: Floats) -> bool:
        """Revises the noise by a reading and the earlier ones, and returns whether it rose too steeply."""
        monitor = self.monitors[k]
        sign, limit, before = monitor.constraint.sign, monitor.constraint.limit, monitor.noise
        is_lognormal = sign > 0 and before.relative and before.shape == "lognormal"
        if is_lognormal and shows_near_silence(before, reading, earlier, limit=math.inf):
            monitor.noise = widened(before, before.relative, 1)
        variances = before.variance(earlier.means)
        telling = variances > (2 * before.floor**2 if before.relative else 0)
        if (repeats := (earlier.counts[telling] - 1).sum()) >= SCATTER_LEAST_TERMS:
            ratio = (squares[telling] / variances[telling]).sum() / repeats
            if ratio > SCATTER_RATIO + SCATTER_ALLOWANCE / repeats:
                monitor.noise = widened(before, before.relative, math.sqrt(ratio))
        if monitor.noise != before:
            self.passed_up_to.clear()
        worst = worst_means(before, sign, earlier).min()
        scale = max(abs(worst), abs(limit) / 2)
        return math.isfinite(worst) and bool(sign * reading - worst > RISE_SDS * before.sd(scale))

    def lapse(self) -> None:
        self.lapse_electrode(None)
        self.oldest_s = math.inf

    def lapse_electrode(self, electrode: str | None) -> None:
        """With None, or if a slope joins the electrodes, all of them lapse."""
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
        self.passed_up_to.clear()
        for monitor in self.monitors:
            monitor.cusums.clear()
        self._reset_gp()
        if self.gp:
            for trial in self.trials:
                self.gp.add(int(trial["index"]), trial["reading"])

    def _take_share(self, chain: int) -> float:
        """The trial share for a new trial on this chain, which is 0 while an earlier one holds it."""
        if self.chains.length == 1 or self.trials["share"][self.trials["chain"] == chain].any():
            return 0.0
        self.chains_tried += 1
        return trial_share(self.study.risk, self.chains_tried, self.epochs.early_chains)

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
        opening = opening_share(self.study.risk, self.chains, self.latest_lapse[self.space.electrode_of(chain)])
        log_e_values = np.log(opening) + log_e.cumsum(axis=1)
        for i in np.flatnonzero((trials["chain"] == chain) & (trials["share"] > 0)):
            from_share = np.log(trials["share"][i]) + log_e[:, i:].cumsum(axis=1)
            log_e_values[:, i:] = np.logaddexp(log_e_values[:, i:], from_share)
        return bool((log_e_values >= -ROUNDING).any(axis=1).all())

    def _is_confirmed_since_resume(self, index: int) -> bool:
        if self.resumed_after is None:
            return True
        fresh = self.trials[self.trials["number"] > self.resumed_after]
        for each, readings in zip(self.study.constraints, fresh["reading"].T, strict=True):
            excess = each.excess(readings) + axis_costs(each, self.space, fresh["index"], index).sum(axis=0)
            if self.study.certificate != "gp" and not (excess <= ROUNDING * each.noise.sd(each.limit)).any():
                return False
        return len(fresh) > 0


class Format1Replay(Replay):
    certificate_type, quality_type = Format1Certificate, Format1Quality
    certificate: Format1Certificate

    def __init__(self, study: Study, header: r.Header) -> None:
        study = under_format_1(study)
        super().__init__(replace(study, constraints=tuple(replace(c, alive=None) for c in study.constraints)), header)
        self.opened_s = -math.inf  # only a train started a rest
        self.clock_jumped = False

    def alternatives(self) -> list["Format1Replay"]:
        """The states that a resume may find, the likelier first.

        A run may find a sensor stuck after fewer repeats than the audit asks for, and then voids the trial that they
        repeat. Only a note says so. So if it stopped just after a repeat, both are followed, and either may pass.
        """
        if not set(self.quality.repeated) & set(self.certificate.trials["number"]):
            return [self]
        voided = deepcopy(self)
        voided.certificate.void(self.quality.repeated)
        return [voided, self] if self.end and self.end.ended == "fault" else [self, voided]

    def successor(self, study: Study, header: r.Header, records: Sequence[r.Record]) -> Replay:
        """The state in which a resume under a later format finds the run, given the records taken so far.

        Today's monitors learn from the old readings, but halts stand as they did when they were made.
        """
        replay = Replay(study, header)
        for record in records:
            replay.apply(record)
        replay.halt, replay.certificate.bars = self.halt, self.certificate.bars
        return replay

    def _why_not_now(self, intent: r.Intent, index: int) -> None:
        """Epochs, readings at rest, the step limit, known responses and unrated trials all came later."""

    def apply(self, record: r.Record) -> None:
        self.clock_jumped |= abs((record.wall - self.last.wall) - (record.t - self.last.t)) > CLOCK_JUMP_S
        super().apply(record)

    def _enter(self, intent: r.Intent, index: int, result: r.Result, readings: dict[str, float]) -> bool:
        valid = self.quality.is_valid(intent.model_copy(update={"rated": True}), index, result, readings)
        self.quality.count_towards_check(intent, valid)
        if not valid:
            self.certificate.void([group.first_trial for group in self.quality.groups if group.is_stuck()])
        return self.certificate.enter(intent, index, readings, valid)

    def _measure_rest(self, record: r.Rest) -> None:
        """There were no baselines."""

    def _place(self, electrode: str | None) -> None:
        if self.placed is not None:
            self.certificate.lapse_electrode(self.placed)
        if electrode is not None:
            self.certificate.oldest_s = math.inf
        self.placed = electrode
        self.quality.start_again()

    def _resume(self, resume: r.Resume) -> None:
        self.certificate.void(self.quality.unchecked)
        if self.clock_jumped and self.certificate.oldest_s < math.inf:
            self.certificate.lapse()
        self._place(None)
        self.certificate.resumed_after = self.trials
        self.quality.resume()
        self.pending, self.end, self.clock_jumped = None, None, False
