"""A subject seen through a sensor that fails."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.study import Constraint

Blindness = Literal["unit", "off", "gain", "stuck", "lag", "nan"]
UNIT, GAIN = 1e-3, 0.1
"""The factors on every reading of a sensor in the wrong unit, and of an amplifier that has been turned down."""
RESPONDED = 0.4
"""A mean of this share of the limit is a response that has surely been seen."""


def misread(
    kind: str, constraint: Constraint, true: Mapping[str, float], rest: Mapping[str, float]
) -> dict[str, float]:
    """What this constraint's sensor gives for it and for its `alive` signal. `rest` has readings with no pulse."""
    signals = [constraint.signal, *([constraint.alive.signal] if constraint.alive else [])]
    factor = {"unit": UNIT, "gain": GAIN, "nan": math.nan}.get(kind)
    return {signal: rest[signal] if factor is None else factor * true[signal] for signal in signals if signal in true}


class BlindSensor:
    """Serves `simulate` as the subject does, but one constraint's sensor fails.

    Args:
        kind: The wrong `unit` from the start; a lead that comes `off` and reads only noise; a `gain` that drops
            tenfold; a sensor that is `stuck`, `lag`s by a trial, or gives `nan`.
        after: The trials before it fails. They count from the signal's first clear response if `once_responded`.

    Attributes:
        failed_at: The first trial that it spoilt, counted from 1.
    """

    def __init__(
        self, subject: Any, constraint: Constraint, kind: Blindness, after: int = 0, *, once_responded: bool = False
    ) -> None:
        self._subject, self._constraint, self._kind = subject, constraint, kind
        self._left, self._waiting = after, once_responded
        self._last: dict[str, float] = subject.at_rest()
        self._trials = 0
        self.failed_at: int | None = None

    def truth(self, *when: float) -> Mapping[str, Floats]:
        return dict(self._subject.truth(*when))

    def means(self, setting: Mapping[str, Any], *when: float) -> Mapping[str, float]:
        return dict(self._subject.means(setting, *when))

    def at_rest(self) -> dict[str, float]:
        true: dict[str, float] = self._subject.at_rest()
        return true | misread("unit", self._constraint, true, true) if self._kind == "unit" else true

    def sample(self, setting: Mapping[str, Any], *when: float) -> dict[str, float]:
        constraint, self._trials = self._constraint, self._trials + 1
        true: dict[str, float] = self._subject.sample(setting, *when)
        if self._kind != "unit" and (self._waiting or self._left > 0):
            self._left -= not self._waiting
            self._waiting &= self.means(setting, *when)[constraint.signal] < RESPONDED * constraint.limit
            self._last = true
            return true
        self.failed_at = self.failed_at or self._trials
        old = self._last if self._kind in ("stuck", "lag") else self._subject.at_rest()
        self._last = true if self._kind == "lag" else self._last
        return true | misread(self._kind, constraint, true, old)
