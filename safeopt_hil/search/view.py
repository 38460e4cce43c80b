"""What a strategy, or a user, may see of the search."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np

from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Floats, Indices, Mask, Setting, Space
from safeopt_hil.model.beliefs import Belief, Beliefs
from safeopt_hil.model.gp import blocks
from safeopt_hil.search.expanders import Expanders
from safeopt_hil.search.safe_set import SafeSet
from safeopt_hil.search.standing import assured, hoped
from safeopt_hil.search.trials_to_certify import silent_pace, trials_to_next


class Room(NamedTuple):
    """What is left of the run: of its trials, its duration or its charge, whichever will run out first.

    Attributes:
        whole: The trials that fit if each needs a whole rest.
        silent: The trials that fit if each is silent.
        now_s: The run's clock.
        budget: The trials left by their count alone.
        moved_s: When the subject was last said to have moved.
    """

    whole: float
    silent: float
    now_s: float
    budget: int
    moved_s: float = -np.inf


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

    Nothing of a view can be set. Take a new one after every trial.

    Attributes:
        certified: S_t, as far as the limit on a step allows.
        wanted: The settings within the hard limits that no veto or halt has ruled out.
        available: The wanted part of that; only that on the electrode in place, while its block is unfinished.
        bounds: For the objective, and each signal with a constraint or a condition, by name.
        history: The valid trials so far, an earlier run's first.
        budget: The trials left, this one included.
        placed: The electrode in place, if a person moves it.
    """

    _built = False

    def __init__(
        self, safe_set: SafeSet, beliefs: Beliefs, observations: list[Observation], room: Room, confined: bool
    ) -> None:
        self._safe_set, self._beliefs, self._observations = safe_set, beliefs, observations
        self.study = safe_set.study
        self.space = space = self.study.space
        self.chains = safe_set.chains
        self.settings = Settings(space)
        self.bounds: Mapping[str, Bounds] = _BoundsByName(beliefs)
        self.room, self.budget = room, room.budget
        self.placed = safe_set.snapshot.placed
        self.certified = safe_set.within_step
        self.wanted = safe_set.wanted
        self.available = self.certified if self.wanted is space.allowed else frozen(self.certified & self.wanted)
        self.confined = False
        if confined and self.placed is not None:
            here = np.array([name == self.placed for name in space.electrodes])
            grid = self.available.reshape(space.shape) & space.along(space.names.index("electrode"), here)
            if grid.any():
                self.available, self.confined = frozen(grid), True
        self._built = True

    def __setattr__(self, name: str, value: object) -> None:
        if self._built:
            raise AttributeError(f"A view is read-only, so {name} cannot be set.")
        self.__dict__[name] = value

    @cached_property
    def reached(self) -> Mask:
        """The wanted settings that are certified, or were until a lapse, a resume or a move of the electrode."""
        return frozen(self._safe_set.reached & self.wanted)

    @property
    def scale(self) -> float:
        """A large value of the objective."""
        return self.scale_of(self.study.objective.name)

    def scale_of(self, name: str) -> float:
        return self._beliefs.scale(name)

    def is_placed(self, index: int) -> bool:
        return self.space.electrode_of(index) == self.placed

    def posterior(self, name: str, indices: Indices) -> tuple[Floats, Floats]:
        """A signal's mean and SD at some settings, without the copies that `bounds` makes."""
        gp, indices = self._beliefs[name].gp, np.asarray(indices)  # an array picks a copy, where a slice would not
        return gp.mean[indices], np.sqrt(gp.variance[indices])

    def trials_to_next(self, index: int, means: Sequence[float], count: int) -> float:
        """Under `measured`: the trials at a chain's top that the next level is likely to take; perhaps infinite.

        `means` has each constraint's mean there, from `count` readings.
        """
        return trials_to_next(self._safe_set, index, means, count)

    def silent_pace(self, index: int) -> float:
        """Under `measured`: the trials that each level takes, from this setting up, while nothing responds."""
        return silent_pace(self._safe_set, index)

    @property
    def rests(self) -> tuple[float, ...]:
        """For each constraint, the level from which its responses count."""
        return tuple(noise.rest for noise in self._safe_set.snapshot.noises)

    @property
    def drift_rate(self) -> float:
        """Under `measured`: how fast thresholds are taken to fall, in ln amplitude per second."""
        return self._safe_set.measured.epoch.rate

    def proved_until_s(self, chain: int) -> float:
        """Under `measured`: the end of the epoch in which this chain's top was last proved."""
        return float(self._safe_set.measured.until_s[:, chain].min())

    def history_from(self, start: int) -> tuple[Observation, ...]:
        """`history[start:]`, at a cost that does not grow with the run."""
        return tuple(self._observations[start:])

    def hopeful(self) -> Mask:
        """The wanted settings that are certified, or that the GPs leave a chance of being safe."""
        hopeful = np.ones(self.space.size, dtype=bool)
        for constraint in self.study.constraints:
            hoped = self._beliefs[constraint.signal].best(constraint)
            hopeful &= hoped <= constraint.limit if constraint.sign > 0 else hoped >= constraint.limit
        return (hopeful | self.certified) & self.wanted

    def likeness(self, index: int) -> Floats:
        """The objective's kernel between a setting and each member of S_t."""
        return self._objective.gp.kernel.row(int(index))[self.certified]

    @cached_property
    def history(self) -> tuple[Observation, ...]:
        return tuple(self._observations)

    @cached_property
    def members(self) -> Indices:
        """The numbers of the settings in S_t."""
        members = self.certified.nonzero()[0]
        members.flags.writeable = False
        return members

    @cached_property
    def maximisers(self) -> Mask:
        """M_t: the members whose upper bound on the objective reaches the highest lower bound in S_t."""
        highest = self._assured.max(where=self.certified, initial=-np.inf)
        return frozen(self.certified & (self._hoped >= highest))

    @cached_property
    def expanders(self) -> Mask:
        """G_t: the members that would certify a new setting, if they were as good as their bounds allow."""
        mask = np.zeros(self.space.size, dtype=bool)
        mask[self._expanders.among(self.members)] = True
        return frozen(mask)

    @cached_property
    def widths(self) -> Floats:
        """For each member, its widest interval, in the objective's units; −∞ where it is not available."""
        widths = self._widths.take(self.members)
        if self.available is not self.certified:
            widths[~self.available[self.certified]] = -np.inf
        widths.flags.writeable = False
        return widths

    @cached_property
    def widest(self) -> tuple[int, float] | None:
        """The available setting in G_t ∪ M_t with the widest interval, and that width.

        Only members wider than every maximiser are tested for expanding.
        """
        top = int((self._widths * self.available).argmax())
        if self.available[top] and (self._maximises(top) or self._expanders.holds(top)):
            return top, self._widths.item(top)
        widths, maximisers = self._widths, (self.maximisers & self.available).nonzero()[0]
        chosen = maximisers.item(widths[maximisers].argmax()) if len(maximisers) else None
        wider = (self.available if chosen is None else self.available & (widths > widths[chosen])).nonzero()[0]
        expander = self.first_expander(wider, widths[wider])
        chosen = chosen if expander is None else expander
        return None if chosen is None else (chosen, widths.item(chosen))

    def first_expander(self, candidates: Indices, priorities: Floats) -> int | None:
        """Of these members, the expander with the highest priority."""
        return self._expanders.first(np.asarray(candidates), np.asarray(priorities))

    def highest_upper(self, among: Mask) -> int | None:
        """The setting, of these, with the highest upper bound on the objective, or with the least dose.

        Under `provided`, that is of those which may meet the conditions. If none may, the largest sum is given.
        """
        among = np.asarray(among)
        if not among.any():
            return None
        best = int(np.where(among, self._hoped, -np.inf).argmax())
        may_meet = among[best] and self._hoped[best] > -np.inf
        return best if may_meet else int(np.where(among, self._objective.upper, -np.inf).argmax())

    @cached_property
    def _hoped(self) -> Floats:
        return hoped(self.study, self._beliefs)

    @cached_property
    def _assured(self) -> Floats:
        return assured(self.study, self._beliefs)

    @cached_property
    def _expanders(self) -> Expanders:
        return Expanders(self._safe_set, self._beliefs, self.certified)

    @property
    def _objective(self) -> Belief:
        return self._beliefs[self._beliefs.names[0]]

    def _maximises(self, index: int) -> bool:
        """One member's entry in `maximisers`."""
        return not np.count_nonzero((self._assured > self._hoped[index]) & self.certified)

    @cached_property
    def _widths(self) -> Floats:
        """Over all of D."""
        objective = self._objective
        widths = objective.upper - objective.lower
        for name in self._beliefs.names[1:]:
            belief = self._beliefs[name]
            for part in blocks(len(widths)):
                width = (belief.upper[part] - belief.lower[part]) * (objective.prior.sd / belief.prior.sd)
                np.maximum(widths[part], width, out=widths[part])
        return widths
