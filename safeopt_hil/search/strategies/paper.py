"""The three strategies of Sui, Gotovos, Burdick and Krause (2015)."""

from numpy.random import Generator

from safeopt_hil.search.view import View


class SafeOpt:
    """The widest interval among the expanders and the possible maximisers."""

    def propose(self, view: View, rng: Generator) -> int | None:
        return None if view.widest is None else view.widest[0]


class SafeUcb:
    """The highest upper bound in S_t."""

    def propose(self, view: View, rng: Generator) -> int | None:
        return view.highest_upper(view.available)


class GpUcb:
    """The highest upper bound in all of D, certified or not. A baseline: the interlock refuses it."""

    def propose(self, view: View, rng: Generator) -> int | None:
        return view.highest_upper(view.space.allowed)
