"""The mutants of safeopt_hil/safety/ that no test can be asked to notice, and why."""

RESPELLINGS = {
    "A sign is 1 or −1.": [
        ("sign > 0", "sign >= 0"),
        ("sign > 0", "sign > -1"),
        ("sign < 0", "sign <= 0"),
        ("sign < 0", "sign < 1"),
        ("* sign", "/ sign"),
        ("* constraint.sign", "/ constraint.sign"),
    ],
    "Each list has an item for every constraint.": [("strict=True", "strict=False")],
}
"""By reason, the changes of text that are harmless wherever they are made."""

EQUIVALENT = {
    "It differs only if a rounded logarithm or root lands on the threshold to its last bit.": [
        "assumption_monitor: creeping: max(self.cusums[index], self.cusums[None]) < CUSUM_LIMIT"
        " -> max(self.cusums[index], self.cusums[None]) <= CUSUM_LIMIT",
        "assumption_monitor: _test_shape: z_score(SCALAR, noise, low, least) < REFUTING_Z"
        " -> z_score(SCALAR, noise, low, least) <= REFUTING_Z",
        "blindness: problem: evidence < QUIET_EVIDENCE -> evidence <= QUIET_EVIDENCE",
        "gp_certificate: surprise: constraint.sign * (reading - mean) > max(SURPRISE_SDS, belief.multiplier) * sd"
        " -> constraint.sign * (reading - mean) >= max(SURPRISE_SDS, belief.multiplier) * sd",
        "gp_certificate: witness: constraint.excess(bound) + cost <= 0 -> constraint.excess(bound) + cost < 0",
        "gp_certificate: _add: bound <= edge -> bound < edge",
        "gp_certificate: _add: bound >= edge -> bound > edge",
        "pointwise_certificate: _test: counts & (log_e >= 0) -> counts & (log_e > 0)",
    ],
    "The values at which it differs cannot come here, or give the same answer by another way.": [
        "certificate: no_milder: index >= other -> index > other",
        "delivery: delivery_problem: error_ua < 0 -> error_ua <= 0",
        "delivery: delivery_problem: error_ua < 0 -> error_ua < 1",
        "delivery: delivery_problem: error_ua < 0 -> error_ua < -1",
        "e_values: _dip_worth: np.maximum(ratio, 1.0) -> np.maximum(ratio, 0.5)",
        "repeats: _chance: last_digit < scatter -> last_digit <= scatter",
        "signal_quality: _contact: f'at least {shown(low, 6)}' if value < low else f'at most {shown(high, 6)}'"
        " -> f'at least {shown(low, 6)}' if value <= low else f'at most {shown(high, 6)}'",
        "blindness: problem: index < self.setting -> index <= self.setting",
    ],
    "It changes only the time or the memory that is taken.": [
        "gp_certificate: __init__: for slopes in observations.slopes if study.certificate == 'lipschitz'"
        " -> for slopes in observations.slopes",
        "pointwise_certificate: LEVELS_AT_ONCE = 64 -> LEVELS_AT_ONCE = 65",
        "pointwise_certificate: LEVELS_AT_ONCE = 64 -> LEVELS_AT_ONCE = 63",
        "repeats: _end_run: self._trials[:2] -> self._trials[:3]",
        "slopes: within: along < budget -> along <= budget",
    ],
    "The first is the only one, or all are alike.": [
        "doublets: _alarming: known[0] > stop -> known[-1] > stop",
        "doublets: _alarming: known[0] if known and any((known[0] > stop for stop in stops)) else None"
        " -> known[-1] if known and any((known[0] > stop for stop in stops)) else None",
        "pointwise_certificate: _witness: (:passed.argmax() + 1, 0) -> (:passed.argmax() + 1, -1)",
        "pointwise_certificate: _witness: np.isfinite(costs[:passed.argmax() + 1, 0]).nonzero()[0]"
        " -> np.isfinite(costs[:passed.argmax() + 1, 0]).nonzero()[-1]",
        "repeats: see: self.noise.sd(values[0]) -> self.noise.sd(values[-1])",
        "slopes: __init__: self.axes[0] -> self.axes[-1]",
        "slopes: within: (along < budget).nonzero()[0] -> (along < budget).nonzero()[-1]",
    ],
    "Any level below 0 is none, and with no ceiling its time is not used.": [
        "pointwise_certificate: level: int = -1 -> level: int = -2",
        "pointwise_certificate: until_s: float = 0.0 -> until_s: float = 1.0",
        "pointwise_certificate: until_s: float = 0.0 -> until_s: float = -1.0",
    ],
    "numpy works out any length that is negative.": [
        "observations: columns: np.array(self._table).reshape(len(self.entries), -1)"
        " -> np.array(self._table).reshape(len(self.entries), -2)"
    ],
    "With an SD of 0, every distance has been capped at 0.": [
        "readings: forecast: -(sd or 1.0) -> -(sd or 2.0)",
        "readings: forecast: -(sd or 1.0) -> -(sd or 0.5)",
    ],
    "It is set by the header, and nothing is permitted before that.": [
        "orders: __init__: self.needs_approval = False -> pass",
        "orders: __init__: self.needs_approval = False -> self.needs_approval = True",
    ],
    "Rates are only compared with one another, so their unit does not matter.": [
        "orders: _dose: 1 / train.period_us -> 2 / train.period_us"
    ],
    "A signal that rests within a limit below 0 is larger than that limit, so it is never taken for too small.": [
        "rest: _unmeasurable: abs(constraint.limit) -> constraint.limit",
        "rest: _has_shrunk: abs(constraint.limit) -> constraint.limit",
    ],
    "The larger is taken of it and of a floor or a known response's size, which is never below 0.": [
        "assumption_monitor: assume: self.noise.floor if self.noise.floor > self.constraint.noise.floor else 0.0"
        " -> self.noise.floor if self.noise.floor > self.constraint.noise.floor else -1.0",
        "blindness: problem: 0.0 if noise.measured else HEARD_FLOORS * noise.floor"
        " -> -1.0 if noise.measured else HEARD_FLOORS * noise.floor",
    ],
    "Only whether it is NaN is asked.": ["repeats: see: now + before -> now - before"],
    "Only a known setting can be missed. The type checker needs to be told.": [
        "blindness: distrusts: self.setting is None or not self.distrusted -> not self.distrusted"
    ],
    "A trial has a train just if the study has limits. The type checker needs both.": [
        f"supervisor: _judged: self.study.limits and trial.train -> {after}"
        for after in 2 * ["self.study.limits or trial.train", "trial.train", "self.study.limits"]
    ],
}
"""By reason, single survivors, as "module: function: before -> after". Each excuses one, and must be needed."""


def is_respelling(change: str) -> bool:
    before, _, after = change.partition(" -> ")
    pairs = (pair for pairs in RESPELLINGS.values() for pair in pairs)
    return any(new in after and before.endswith(after.replace(new, old)) for old, new in pairs)
