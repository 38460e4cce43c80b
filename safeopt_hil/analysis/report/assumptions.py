"""How well the readings agreed with what the study declared. Agreement never proves an assumption."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from safeopt_hil.analysis.explain import format_slope
from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.quantities import axis_label, micro
from safeopt_hil.analysis.report.sites import swept_axis
from safeopt_hil.domain import records as r
from safeopt_hil.domain.formatting import count, level
from safeopt_hil.domain.space import Axis, Floats, Indices
from safeopt_hil.domain.study import Constraint, Study
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.drift import Drift
from safeopt_hil.safety.e_values import spread_of
from safeopt_hil.safety.slopes import AxisCost

CLEAR_SE = 4.0
"""Readings contradict the study if they are this many standard errors off. It is high as each check tests many."""
DOUBTFUL_SE = 2.0
"""A figure that is this many past the declared one is in doubt."""
ENOUGH_REPEATS = 10
STEADY_S = 60.0
"""Under drift, readings count as repeats only within a span this long."""

Verdict = Literal["consistent", "in doubt", "contradicted", "not tested"]


class Check(NamedTuple):
    assumption: str
    declared: str
    seen: str
    verdict: Verdict


def checks(found: Findings) -> list[Check]:
    every = (check for each in found.study.constraints for check in _ConstraintChecks(found, each).all())
    return [*every, _delivery(found)]


def slope_words(found: Findings, constraint: Constraint, axis: Axis, times: float = 1.0) -> str:
    """The declared slope along an axis, or so many times it."""
    slope = constraint.slopes[axis.name]
    return found.prose(format_slope(axis, replace(slope, rate=times * slope.rate), constraint.unit))


def _verdict(failed: bool | np.bool_, doubted: bool | np.bool_ = False) -> Verdict:
    return "contradicted" if failed else "in doubt" if doubted else "consistent"


class _ConstraintChecks:
    """One constraint's valid readings, grouped by setting."""

    def __init__(self, found: Findings, constraint: Constraint) -> None:
        self._found, self._constraint, self._study = found, constraint, found.study
        self._k = found.study.constraints.index(constraint)
        self._monitor = found.state.supervisor.observations.monitors[self._k]
        self._noise = replace(constraint.noise, rest=self._monitor.noise.rest)
        self._values, tried, self._times, _ = found.readings[constraint.signal]
        self._settings, self._at, self._counts = np.unique(tried, return_inverse=True, return_counts=True)
        self._means: Floats = self._sums(self._values) / self._counts
        self._mean_times: Floats = self._sums(self._times) / self._counts
        self._variances: Floats = self._noise.variance(self._means) + 1e-200
        self._drift = drift = Drift(found.study, Chains.of(found.study))
        levels = found.study.space.positions_on("amplitude", self._settings)
        halts = [(trial, each.reason) for trial, each in found.events if isinstance(each, r.Halt)]
        halts += [(len(found.state.rows), found.state.halt or "")]  # after a crash, it may have no record
        self._halted_at = next((trial for trial, reason in halts if constraint.signal in reason), None)
        self._drift_per_s: Floats = drift.cost(self._k, levels, drift.declared) + np.zeros(len(levels))

    def _sums(self, values: Floats) -> Floats:
        return np.bincount(self._at, values).astype(float)

    def _check(self, assumption: str, declared: str, seen: str, verdict: Verdict) -> Check:
        return Check(f"{assumption} ({self._constraint.signal})", declared, seen, verdict)

    def _unless_halted(self, check: Check) -> Check:
        """A halt shows that some assumption failed, and seldom which. So it leaves none of them in the clear."""
        if self._halted_at is None or check.verdict == "contradicted":
            return check
        seen = f"{check.seen}; the run halted for {self._constraint.signal} at trial {self._halted_at}"
        return check._replace(seen=seen, verdict="in doubt")

    def all(self) -> list[Check]:
        halted_at, seeds = self._halted_at, self.seeds()
        if halted_at and self._found.state.rows[halted_at - 1].index in self._study.seeds:
            seeds = self._unless_halted(seeds)
        return [seeds, *map(self._unless_halted, [self.noise(), *self.shape(), *self.axes(), self.drift()])]

    def seeds(self) -> Check:
        constraint, seeded = self._constraint, np.isin(self._settings, self._study.seeds)
        declared = micro(str(constraint))
        if not seeded.any():
            return self._check("safe seeds", declared, "no seed was measured", "not tested")
        excess = constraint.excess(self._means[seeded])
        errors = constraint.noise.sd(constraint.limit) / np.sqrt(self._counts[seeded])
        worst = self._found.amount(constraint.signal, self._means[seeded][excess.argmax()])
        seen = f"{count(len(excess), 'seed')} measured, and the worst averaged {worst}"
        return self._check("safe seeds", declared, seen, _verdict((excess > CLEAR_SE * errors).any(), excess.max() > 0))

    def _repeats(self) -> Floats:
        """Rows of a mean, the squares about it and their degrees of freedom.

        A climb seldom repeats a silent setting, so two silent neighbours on a recruitment curve count as a repeat.
        """
        means, counts = self._means, self._counts
        spans = (self._times // STEADY_S).astype(np.intp) if self._drift.declared else 0
        _, at, sizes = np.unique(self._at + len(means) * spans, return_inverse=True, return_counts=True)
        centres = np.bincount(at, self._values) / sizes
        groups = [np.column_stack([centres, np.bincount(at, (self._values - centres[at]) ** 2), sizes - 1])]
        for line in self._curves_along(swept_axis(self._study.space)):
            low, high = line[: len(line) // 2 * 2].reshape(-1, 2).T
            middle = (means[low] + means[high]) / 2
            squares = (means[high] - means[low]) ** 2 / (1 / counts[low] + 1 / counts[high])
            silent = np.abs(middle - self._noise.rest) < 1.5 * self._noise.floor
            groups.append(np.column_stack([middle, squares, np.ones(len(low))])[silent])
        return np.vstack(groups)

    def noise(self) -> Check:
        """Estimate the floor from the readings in which it dominates, and the relative part from the others."""
        noise, groups = self._noise, self._repeats()
        active = noise.relative * np.abs(groups[:, 0] - noise.rest) > noise.floor
        seen, errors, unit = [], 0.0, self._found.unit(self._constraint.signal)
        for word, part in (("floor", ~active), ("relative", active)):
            means, squares, dof = groups[part].T
            if (repeats := int(dof.sum())) < ENOUGH_REPEATS:
                continue
            weights = 1 / (noise.variance(means) + 1e-200)
            scatter, flat, scaled = squares @ weights, dof @ weights, (dof * (means - noise.rest) ** 2) @ weights
            # With normal noise, this ratio's variance would be 2 / repeats. The 3 allows for heavier tails.
            errors = max(errors, (scatter / repeats - 1) / math.sqrt(3 / repeats))
            if word == "floor":
                variance = (scatter - noise.relative**2 * scaled) / flat
            else:
                variance = (scatter - noise.floor**2 * flat) / scaled
            figure = level(math.sqrt(max(variance, 0)), unit * (word == "floor"), 2)
            seen.append(f"{word} {figure} in {repeats:,} repeats")
        declared = f"floor {level(noise.floor, unit)}{' (measured)' * noise.measured}, relative {noise.relative:g}"
        assumed = self._monitor.noise
        if assumed.floor > noise.floor or assumed.relative > spread_of(noise):
            seen.append(f"the run went on with floor {level(assumed.floor, unit)}, relative {assumed.relative:.2g}")
            return self._check("noise", declared, "; ".join(seen), "contradicted")
        if not seen:
            return self._check("noise", declared, "too few repeats of one setting", "not tested")
        return self._check("noise", declared, "; ".join(seen), _verdict(errors > CLEAR_SE, errors > DOUBTFUL_SE))

    def shape(self) -> Iterator[Check]:
        """Reported only if the run refuted the shape: few runs have enough readings to support one."""
        declared = self._constraint.noise.shape
        if self._monitor.noise.shape != declared:
            yield self._check("noise shape", declared, "refuted; the run went on with shape any", "contradicted")

    def axes(self) -> Iterator[Check]:
        for axis in self._study.space.axes:
            if len(axis) > 1 and axis.name in self._constraint.slopes:
                yield self._slope(axis)
            if len(axis) > 1 and axis.name in self._constraint.worsens_with:
                yield self._monotonicity(axis)

    def _curves_along(self, axis: Axis) -> list[Indices]:
        """The settings tried, in rising groups that differ on this axis alone."""
        space, lines = self._study.space, defaultdict(list)
        starts = self._settings - space.positions_on(axis.name, self._settings) * space.strides[space.axes.index(axis)]
        for k, start in enumerate(starts.tolist()):
            lines[start].append(k)
        return [np.array(line) for line in lines.values()]

    def _pairs(self, axis: Axis) -> Iterator[tuple[int, Floats, Floats, Floats]]:
        """For each setting tried, those above it on this axis alone: their rise over it, its error, and their cost.

        A mean past the limit counts as the limit, and what the declared drift could explain is taken off each rise.
        """
        at, cost = self._study.space.positions_on(axis.name, self._settings), AxisCost(axis, self._constraint)
        means = np.where(self._constraint.excess(self._means) > 0, self._constraint.limit, self._means)
        squared = self._variances / self._counts
        for line in self._curves_along(axis):
            for n, low in enumerate(line[:-1].tolist(), 1):
                above = line[n:]
                errors = np.sqrt(squared[above] + squared[low])
                drifted = self._drift_per_s[above] * np.abs(self._mean_times[above] - self._mean_times[low])
                rises = means[above] - means[low]
                rises -= rises.clip(-drifted, drifted)
                yield int(self._settings[low]), rises, errors, cost.distance(at[low], at[above])

    def _slope(self, axis: Axis) -> Check:
        """The steepest change is the one that is steepest once DOUBTFUL_SE standard errors are taken off it."""
        steepest, failed, compared = (0.0, 0.0, 0), False, False
        for index, rises, errors, costs in self._pairs(axis):
            compared, changes = True, np.abs(rises)
            failed |= bool((changes - CLEAR_SE * errors > costs).any())
            costs = np.where(costs > 0, costs, np.inf)
            sure = np.where(changes > CLEAR_SE * errors, (changes - DOUBTFUL_SE * errors) / costs, 0.0)
            steepest = max(steepest, (sure.max(), (changes / costs)[sure.argmax()], index))
        name, declared = (
            f"slope along {axis_label(axis)}",
            f"at most {slope_words(self._found, self._constraint, axis)}",
        )
        if not compared:
            return self._check(name, declared, "no two trials differed in that alone", "not tested")
        if not steepest[0]:
            verdict: Verdict = "contradicted" if failed else "not tested"
            return self._check(name, declared, "no change stood out from the noise", verdict)
        seen = slope_words(self._found, self._constraint, axis, steepest[1])
        where = self._found.setting(steepest[2])
        return self._check(name, declared, f"up to about {seen}, from {where}", _verdict(failed, steepest[0] > 1))

    def _monotonicity(self, axis: Axis) -> Check:
        sign = self._constraint.sign
        clear = CLEAR_SE + 1  # stricter, since thousands of pairs are tested
        falls = [-sign * rises > clear * errors for _, rises, errors, _ in self._pairs(axis)]
        name, declared = f"worsening with {axis_label(axis)}", "never worse turned down"
        if not falls:
            return self._check(name, declared, "no two trials differed in that alone", "not tested")
        failed, pairs = sum(int(each.sum()) for each in falls), count(sum(map(len, falls)), "pair")
        return self._check(name, declared, f"clearly worse in {failed or 'none'} of {pairs}", _verdict(failed > 0))

    def drift(self) -> Check:
        check, rate = self._trend(), self._found.state.supervisor.observations.rate
        if rate <= self._drift.declared:
            return check
        seen = f"{check.seen}; a reading outran it, and the run went on with {-math.expm1(-3600 * rate):.0%} an hour"
        return check._replace(seen=seen, verdict=_verdict(check.verdict == "contradicted", doubted=True))

    def _trend(self) -> Check:
        """The trend towards the limit, beyond the declared drift, within settings that were tried more than once.

        A trend away from the limit is ignored. The search repeats a setting until it reads low, which mimics one.
        """
        declared = f"thresholds fall at most {self._study.drift:.0%} an hour" if self._drift.declared else "none"
        if (repeats := int((self._counts - 1).sum())) < ENOUGH_REPEATS:
            return self._check("drift", declared, "too few repeats of one setting", "not tested")
        times: Floats = self._times - self._mean_times[self._at]
        sds: Floats = np.sqrt(self._variances[self._at])
        scaled: Floats = self._constraint.sign * (self._values - self._means[self._at]) / sds
        error = math.sqrt((times @ times) * max(float(scaled @ scaled) / repeats, 1.0)) or 1.0
        failed = float((scaled - self._drift_per_s[self._at] * times / sds) @ times) > CLEAR_SE * error
        seen = f"{'a' if failed else 'no'} faster trend towards the limit in {repeats:,} repeats"
        return self._check("drift", declared, seen, _verdict(failed))


def _delivery(found: Findings) -> Check:
    rows = found.state.rows
    shares = [
        row.result.current_ua / row.train.amplitude_ua
        for row in rows
        if row.result and row.result.current_ua is not None and row.train and row.train.amplitude_ua
    ]
    span = " to ".join(dict.fromkeys(f"{end(shares):.0%}" for end in (min, max) if shares))
    seen = [f"the current was {span} of that asked for"] if shares else []
    lost = found.summary["invalid"]
    seen.append(f"{len(rows) - lost:,} of {count(len(rows), 'trial')} passed the checks")
    if lost:
        seen.append("the others certify nothing")
    faulted = any(row.status == "void" for row in rows) or found.state.fault is not None
    verdict = _verdict(faulted) if faulted or lost < len(rows) else "not tested"
    return Check("real delivery and sensing", _evidence(found.study, bool(shares)), "; ".join(seen), verdict)


def _evidence(study: Study, measured: bool) -> str:
    ways = {"the measured current": measured, "a contact signal": study.contact, "reference trials": study.reference}
    return f"shown by {' and '.join(way for way, used in ways.items() if used) or 'the stimulator'}"
