"""The state of a search: its models, its copy of S_t and its strategy. Nothing here can change what may fire."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace

import numpy as np

from safeopt_hil.domain.errors import StrategyError
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import Study
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.safety.snapshot import Snapshot
from safeopt_hil.search.safe_set import SafeSet
from safeopt_hil.search.strategies import Strategy, load_strategy
from safeopt_hil.search.view import View
from safeopt_hil.study.priors import declared_scale


class Search:
    """The same calls always give the same state.

    Attributes:
        study: A copy without the devices, so that a strategy cannot reach the supervisor's own.
        budget: The trials that may still be delivered.
        trials_in_block: The valid trials since a person last moved the electrode.
        converged: Whether the last `propose` gave None because the stopping rule was met.
    """

    def __init__(self, study: Study, snapshots: Callable[[], Snapshot], seed: int, strategy: Strategy | None) -> None:
        immutable = {id(axis.values): axis.values for axis in study.space.axes}  # long, and safe to share
        self.study = deepcopy(replace(study, stimulator=None, sensors=(), _source=""), immutable)
        self.safe_set = SafeSet(self.study, snapshots)
        self.budget = study.trials
        self.trials_in_block = 0
        self.converged = False
        self._strategy = strategy
        self._rng = np.random.default_rng(seed)
        self._beliefs = Beliefs(self.study)
        self._view: View | None = None

    @property
    def strategy(self) -> Strategy:
        """Loaded on first use, so that reading a run back never runs code that its study names."""
        if self._strategy is None:
            self._strategy = load_strategy(self.study.strategy)
        return self._strategy

    @property
    def beliefs(self) -> Beliefs:
        """The models of every reading. Where a GP certifies from those same readings, it is not fitted twice."""
        gp = None if self.study.certificate == "measured" else self.safe_set.snapshot.gp
        return gp.beliefs if gp and len(gp.beliefs.observations) == len(self._beliefs.observations) else self._beliefs

    @property
    def view(self) -> View:
        if self._view is None:
            confined = self.trials_in_block < (self.study.block_trials or 0)
            self._view = View(self.safe_set, self.beliefs, self._beliefs.observations, self.budget, confined)
        return self._view

    def refresh(self, budget: int) -> None:
        """The supervisor's state has changed, so the next view is a new one."""
        self.budget, self._view = budget, None

    def propose(self) -> object | None:
        """Whatever the strategy proposes, unchecked; or None if there is nothing to try."""
        view, epsilon, strategy = self.view, self.study.epsilon, self.strategy
        self.converged = epsilon is not None and self._settled(epsilon)
        if self.converged or not view.certified.any():
            return None
        try:
            return strategy.propose(view, self._rng)
        except Exception as error:
            raise StrategyError(f"The strategy {self.study.strategy} failed while proposing: {error!r}") from error

    def _settled(self, epsilon: float) -> bool:
        """The paper's stopping rule, less the two cases in which narrow intervals do not mean that S_t has grown."""
        view, study = self.view, self.study
        if view.widest is None or view.widest[1] > epsilon:
            return False
        if view.history and declared_scale(study, study.objective.name) is None and view.scale <= 2 * epsilon:
            return not view.expanders.any()  # the scale follows a silent objective, and every width shrinks with it
        return study.certificate != "measured" or not any(self._lags(k, epsilon) for k in range(len(study.constraints)))

    def _lags(self, k: int, epsilon: float) -> bool:
        """Whether constraint k has yet to admit a setting that the slopes reach, with epsilon to spare."""
        view, constraint, nearest = self.view, self.study.constraints[k], self.safe_set.nearest[k]
        belief, members = self.beliefs[constraint.signal], view.available.nonzero()[0]
        spare = epsilon * belief.prior.sd / self.beliefs[self.study.objective.name].prior.sd
        room = -constraint.excess(belief.gp.mean[members]) - spare
        near = nearest.at_least(view.wanted & ~self.safe_set.passed(k))[members] <= room
        return bool(near.any() and (nearest.exactly(members[near]) <= room[near]).any())

    def learn(self, observation: Observation) -> None:
        """Take in a valid trial of this run, or of an earlier one. It steers the search, even after it has lapsed."""
        self._beliefs.observations.append(observation)
        self.trials_in_block += observation.number > 0

    def void(self, numbers: Collection[int]) -> None:
        """Forget these trials altogether."""
        gone = set(numbers)
        self.safe_set.forget(gone)
        self._beliefs = Beliefs(self.study, (each for each in self._beliefs.observations if each.number not in gone))

    def best(self) -> int | None:
        """The setting with the highest lower bound on the objective, of those that this run has certified."""
        indices = self.view.reached.nonzero()[0]
        if not len(indices):
            return None
        return int(indices[self.beliefs[self.study.objective.name].lower[indices].argmax()])
