"""What a strategy, or a user, may see of the search."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np

from safeopt_hil.model.beliefs import Belief, Beliefs
from safeopt_hil.model.expanders import Lift, lifting
from safeopt_hil.safety.certifier import Certifier
from safeopt_hil.safety.sweep import spread
from safeopt_hil.space import Floats, Indices, Mask, Setting, Space, frozen
from safeopt_hil.trials import Trial


class Bounds(NamedTuple):
    """A signal's confidence interval and posterior at every setting."""

    lower: Floats
    upper: Floats
    mean: Floats
    sd: Floats


@dataclass(frozen=True)
class Settings(Sequence[Setting]):
    """Every setting of the grid, made on demand."""

    space: Space

    def __len__(self) -> int:
        return self.space.size

    @overload
    def __getitem__(self, index: int) -> Setting: ...
    @overload
    def __getitem__(self, index: slice) -> list[Setting]: ...
    def __getitem__(self, index: int | slice) -> Setting | list[Setting]:
        chosen = range(self.space.size)[index]
        return self.space.setting(chosen) if isinstance(chosen, int) else [self.space.setting(each) for each in chosen]


class _BoundsByName(Mapping[str, Bounds]):
    def __init__(self, beliefs: Beliefs) -> None:
        self._beliefs = beliefs
        self._made: dict[str, Bounds] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._beliefs.names)

    def __len__(self) -> int:
        return len(self._beliefs.names)

    def __getitem__(self, name: str) -> Bounds:
        if name not in self._beliefs.names:
            raise KeyError(name)
        if name not in self._made:
            belief = self._beliefs[name]
            self._made[name] = Bounds(
                *map(frozen, (belief.lower, belief.upper, belief.gp.mean, np.sqrt(belief.gp.variance)))
            )
        return self._made[name]


class View:
    """Arrays have one entry for each of `settings`. They are read-only copies, each made when it is first read.

    Take a new view after every trial.

    Attributes:
        certified: S_t.
        available: The part of S_t that may be tried now: all of it, unless a block on one electrode is unfinished.
        bounds: For the objective and each constrained signal, by name.
        history: The valid trials so far, an earlier run's first.
        budget: The trials left, this one included.
        placed: The electrode in place, if a person moves it.
    """

    def __init__(self, certifier: Certifier, beliefs: Beliefs, budget: int, confined: bool) -> None:
        self._certifier = certifier
        self._beliefs = beliefs
        self.study = certifier.study
        self.space = self.study.space
        self.settings = Settings(self.space)
        self.bounds: Mapping[str, Bounds] = _BoundsByName(beliefs)
        self.budget = budget
        self.placed = certifier.ledger.placed
        self.certified = self.available = certifier.certified
        if confined:
            here = np.array([str(name) == self.placed for name in self.space.axis("electrode").values])
            grid = self.certified.reshape(self.space.shape) & self.space.along(
                self.space.names.index("electrode"), here
            )
            self.available = frozen(grid) if grid.any() else self.certified

    @cached_property
    def history(self) -> tuple[Trial, ...]:
        return tuple(self._beliefs.trials)

    @cached_property
    def members(self) -> Indices:
        """The numbers of the settings in S_t."""
        return frozen(self.certified.nonzero()[0])

    @cached_property
    def maximisers(self) -> Mask:
        """M_t: the members whose upper bound on the objective reaches the highest lower bound in S_t."""
        return self._mask(self.members[self._maximising])

    @cached_property
    def expanders(self) -> Mask:
        """G_t: the members that would certify a new setting, if they were as good as their bounds allow."""
        return self._mask(np.fromiter(self._expanding(self.members), dtype=np.intp))

    @cached_property
    def widest(self) -> tuple[int, float] | None:
        """The available setting in G_t ∪ M_t with the widest interval, and that width in the objective's units.

        Only members wider than every maximiser are tested for expanding, widest first.
        """
        members, scale = self.members, self._objective.prior.sd
        widths = np.full(len(members), -np.inf)
        for name in self._beliefs.names:
            belief = self._beliefs[name]
            np.maximum(widths, (belief.upper[members] - belief.lower[members]) * (scale / belief.prior.sd), out=widths)
        if self.available is not self.certified:
            widths[~self.available[members]] = -np.inf
        maximising = np.where(self._maximising, widths, -np.inf)
        chosen = int(maximising.argmax())
        wider = (widths > maximising[chosen]).nonzero()[0]
        if len(wider):
            expander = next(self._expanding(members[wider], widths[wider]), None)
            if expander is not None:
                return expander, float(widths[members.searchsorted(expander)])
        return (int(members[chosen]), float(widths[chosen])) if maximising[chosen] > -np.inf else None

    def highest_upper(self, among: Mask) -> int | None:
        """The setting, of these, with the highest upper bound on the objective."""
        indices = among.nonzero()[0]
        return int(indices[self._objective.upper[indices].argmax()]) if len(indices) else None

    @property
    def _objective(self) -> Belief:
        return self._beliefs[self.study.objective.name]

    @cached_property
    def _maximising(self) -> Mask:
        objective = self._objective
        return np.asarray(objective.upper[self.members] >= objective.lower[self.members].max(initial=-np.inf))

    def _expanding(self, candidates: Indices, widths: Floats | None = None) -> Iterator[int]:
        """The expanders among these members, widest first if widths are given."""
        study, outside = self.study, self.space.allowed & ~self.certified
        if study.certificate == "gp":
            lifts = [Lift(self._beliefs[constraint.signal], constraint, outside) for constraint in study.constraints]
            yield from lifting(lifts, candidates if widths is None else candidates[np.argsort(-widths, kind="stable")])
            return
        expands = np.zeros(len(candidates), dtype=bool)
        for k, constraint in enumerate(study.constraints):
            wanted = outside & ~self._certifier.passed(k)
            nearest = spread(self._certifier.ledger.slopes[k], np.where(wanted, 0.0, np.inf), inward=True)
            belief = self._beliefs[constraint.signal]
            hoped = (belief.lower if constraint.sign > 0 else belief.upper)[candidates]
            expands |= constraint.excess(hoped) + nearest[candidates] <= 0
        found = candidates[expands]
        yield from (found if widths is None else found[np.argsort(-widths[expands], kind="stable")]).tolist()

    def _mask(self, indices: Indices) -> Mask:
        mask = np.zeros(self.space.size, dtype=bool)
        mask[indices] = True
        return frozen(mask)
