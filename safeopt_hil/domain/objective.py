"""What a study is to find: docs/objectives.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from safeopt_hil.domain.formatting import level
from safeopt_hil.domain.frozen import Frozen
from safeopt_hil.domain.noise import Noise

Dose = Literal["charge", "amplitude"]
DOSE_UNITS: Mapping[Dose, str] = {"charge": "nC", "amplitude": "uA"}


@dataclass(frozen=True)
class Condition:
    """What the result must meet: sign · mean ≤ sign · limit. Unlike a constraint, it may be passed by a test pulse."""

    signal: str
    limit: float
    sign: Literal[1, -1]
    unit: str = ""

    def excess(self, value: Any) -> Any:
        """How far past the limit a value lies, or each of an array; negative inside it."""
        return self.sign * (value - self.limit)

    def __str__(self) -> str:
        return f"{self.signal} {'at most' if self.sign > 0 else 'at least'} {level(self.limit, self.unit, 6)}"


@dataclass(frozen=True)
class Objective(Frozen):
    """Of the settings that meet `provided`, the one with the largest weighted sum of signals, or with the least dose.

    Attributes:
        weights: The sum that the objective's model follows. Where the sum is not what is sought, it is the first
            signal that has to respond.
        scale: A large value of that sum.
        noise: That of each signal which no constraint describes.
        least: The dose to make least, in place of making the sum largest.
        selective: The signal whose selectivity the sum is. It must respond, and the sum is counted from rest.
        thresholds: By signal, the level whose amplitude is sought on each electrode, in place of any best setting.
    """

    weights: Mapping[str, float]
    scale: float | None = None
    noise: Noise | None = None
    provided: tuple[Condition, ...] = ()
    least: Dose | None = None
    selective: str | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The signal's own name if the sum is that signal as it is, else "objective". This is its key under `model`."""
        return next(iter(self.weights)) if list(self.weights.values()) == [1] else "objective"

    @property
    def signals(self) -> tuple[str, ...]:
        """Every signal that it names."""
        return tuple(dict.fromkeys([*self.weights, *self.thresholds, *(each.signal for each in self.provided)]))

    @property
    def targets(self) -> tuple[str, ...]:
        """The signals that are meant to respond."""
        wanted = [signal for signal, weight in self.weights.items() if weight > 0]
        needed = [each.signal for each in self.provided if each.sign < 0]
        return tuple(dict.fromkeys([*wanted, *self.thresholds, *needed]))

    @property
    def against(self) -> tuple[str, ...]:
        return tuple(signal for signal in self.weights if self.selective not in (None, signal))

    @property
    def quiet(self) -> tuple[str, ...]:
        """The signals that a result needs to be small, and so would flatter it if their sensors were dead."""
        return tuple(dict.fromkeys([*self.against, *(each.signal for each in self.provided if each.sign > 0)]))

    def value(self, readings: Mapping[str, Any]) -> Any:
        """The weighted sum, for one set of readings or for arrays of them."""
        return sum(weight * readings[signal] for signal, weight in self.weights.items())

    def describe(self, units: Mapping[str, str]) -> str:
        """In plain words that begin with a verb, such as "maximise ta, with trunk at most 0.3 mV"."""
        if self.thresholds:
            levels = (f"{name} reaches {level(each, units.get(name, ''), 6)}" for name, each in self.thresholds.items())
            return f"find the amplitude on each electrode at which {' and '.join(levels)}"
        aim = (
            f"minimise the {self.least}"
            if self.least
            else f"{'maximise' if self.sign > 0 else 'minimise'} {self.title}"
        )
        if self.selective:
            others = self.against
            against = others[0] if len(others) == 1 else f"the mean of {', '.join(others[:-1])} and {others[-1]}"
            aim = f"maximise the selectivity of {self.selective} (its response less {against}, each counted from rest)"
        conditions = " and ".join(map(str, self.provided))
        return f"{aim}, with {conditions}" if conditions else aim

    @property
    def sign(self) -> int:
        """−1 if no weight is positive. People then think of the opposite sum, which is to be made least."""
        return 1 if max(self.weights.values()) > 0 else -1

    @property
    def title(self) -> str:
        """What `sign` times the weighted sum is called, such as "arm", "leg - 0.5 arm" or "selectivity of ta"."""
        terms = (
            f"{'-' if self.sign * weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{signal}"
            for signal, weight in self.weights.items()
        )
        return f"selectivity of {self.selective}" if self.selective else " ".join(terms).removeprefix("+ ")
