"""Strategies choose what to try next. None is trusted: whatever it proposes must still be certified."""

from pkgutil import resolve_name
from typing import Protocol

from numpy.random import Generator

from safeopt_hil.domain.errors import StrategyError
from safeopt_hil.search.view import View

_SHIPPED = {
    "safeopt-goal": f"{__name__}.goal:SafeOptGoal",
    "safeopt": f"{__name__}.paper:SafeOpt",
    "safe-ucb": f"{__name__}.paper:SafeUcb",
    "gp-ucb": f"{__name__}.paper:GpUcb",
    "ramp": f"{__name__}.ramp:Ramp",
}


class Strategy(Protocol):
    def propose(self, view: View, rng: Generator) -> object | None:
        """A setting, or its number in `view.settings`; None if there is nothing left to try."""


def load_strategy(name: str) -> Strategy:
    """A shipped strategy, or `pkg.module:Class` constructed with no arguments."""
    try:
        strategy: Strategy = resolve_name(_SHIPPED.get(name, name))()
    except Exception as error:
        raise StrategyError(
            f"Cannot load the strategy {name} ({error!r}). Use one of {', '.join(_SHIPPED)}, or pkg.module:Class with "
            "the module installed or its folder in PYTHONPATH."
        ) from error
    if not callable(getattr(strategy, "propose", None)):
        raise StrategyError(f"The strategy {name} has no method propose(view, rng).")
    return strategy
