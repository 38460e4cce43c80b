"""Each hard limit of the study, beside the nearest that the delivered trains came to it."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from safeopt_hil.analysis.report.findings import Findings
from safeopt_hil.analysis.report.quantities import micro
from safeopt_hil.domain.formatting import charge, duration
from safeopt_hil.domain.stimulus import dose
from safeopt_hil.domain.study import Limits
from safeopt_hil.safety.limits import StepLimit
from safeopt_hil.safety.refusal import Refused

ROUNDING = 1e-6


class HardLimit(NamedTuple):
    """`name` and `limit` read on as a phrase: "current" "at most 400 µA"."""

    name: str
    limit: str
    reached: str
    passed: bool


def hard_limits(found: Findings) -> list[HardLimit]:
    assert found.study.limits is not None
    return [*_doses(found, found.study.limits), *_times(found, found.study.limits), *_step(found, found.study.limits)]


def _charge(charge_pc: float) -> str:
    return micro(charge(charge_pc))


def _at_most(name: str, limit: float, reached: float, words: Callable[[float], str]) -> HardLimit:
    return HardLimit(name, f"at most {words(limit)}", words(reached), reached > limit + ROUNDING)


def _doses(found: Findings, limits: Limits) -> Iterator[HardLimit]:
    space, usage = found.study.space, found.state.usage
    trains = {row.index: row.train for row in found.state.rows if row.train}
    phases = {index: dose(train).phase_pc for index, train in trains.items()}
    highest = max((train.amplitude_ua for train in trains.values()), default=0)
    yield _at_most("current", limits.amplitude_ua, highest, found.current)
    yield _at_most("charge per phase", limits.charge_per_phase_pc, max(phases.values(), default=0), _charge)
    if limits.shannon_k is not None:  # each configuration may have its own, so give the one that was nearest
        pairs = [(limits.shannon_at(space.electrode_of(index)), phase_pc) for index, phase_pc in phases.items()]
        nearest = max(pairs, key=lambda pair: pair[1] / pair[0], default=(limits.shannon_pc, 0))
        area = "each contact's area" if limits.areas_cm2 else f"{100 * (limits.contact_area_cm2 or 0):g} mm²"
        yield _at_most(f"charge per phase by Shannon's rule (k = {limits.shannon_k:g}, {area})", *nearest, _charge)
    if limits.total_charge_pc is not None:
        yield _at_most("total charge", limits.total_charge_pc, usage.charge_pc, _charge)
    net = _at_most("net charge", limits.net_charge_pc, usage.net_pc, _charge)
    yield net if limits.net_charge_pc else net._replace(limit="zero, each pulse being balanced")


def _times(found: Findings, limits: Limits) -> Iterator[HardLimit]:
    rows, usage, short_s = found.state.rows, found.state.usage, limits.rest_after_silence_s
    rests = (after.intent.t - row.intent.t - row.train.duration_us / 1e6 for row, after in pairwise(rows) if row.train)
    shortest = min(rests, default=math.inf)
    after_silence = "" if short_s is None else f", or {short_s:g} s after a trial in which nothing responded"
    yield HardLimit(
        "rest between trains",
        f"at least {limits.rest_s:g} s{after_silence}",
        f"{shortest:.3g} s" if shortest < math.inf else "–",
        shortest < (limits.rest_s if short_s is None else short_s) - ROUNDING,
    )
    if limits.duration_s is not None:
        yield _at_most("duration", limits.duration_s, usage.session_s(usage.ended_s), duration)


def _step(found: Findings, limits: Limits) -> Iterator[HardLimit]:
    if limits.step is None:
        return
    steps, larger, reached = StepLimit(found.study, limits.step), 0, set()
    for row in found.state.rows:
        if row.index not in reached:
            try:
                steps.require(row.index)
            except Refused:
                larger += 1
            if row.status in ("valid", "void"):
                steps.reach(row.index)
                reached.add(row.index)
    limit = f"at most {100 * limits.step:g}%, or one step of the grid, above an electrode's highest so far"
    yield HardLimit("rise in amplitude", limit, f"{larger or 'none'} larger", larger > 0)
