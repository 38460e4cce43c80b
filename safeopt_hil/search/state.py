"""The state of a search: the models, the certifier and the strategy. It knows of no device."""

from collections.abc import Collection, Mapping
from types import MappingProxyType

import numpy as np

from safeopt_hil.domain.errors import StrategyError
from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import Study
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.search.safe_set import Certifier
from safeopt_hil.search.strategies import Strategy, load_strategy
from safeopt_hil.search.view import View
from safeopt_hil.study.priors import declared_scale


class Search:
    """Shared by `Optimizer` and the device loop. The same calls always give the same state.

    Attributes:
        budget: The trials that may still be delivered. Each recorded trial takes one; the caller may also set it.
        converged: Whether the last `propose` gave None because the stopping rule was met.
    """

    def __init__(self, study: Study, seed: int = 0, strategy: Strategy | None = None) -> None:
        self.study = study
        self.certifier = Certifier(study)
        self.budget = study.trials
        self.converged = False
        self._strategy = strategy
        self._rng = np.random.default_rng(seed)
        self._beliefs = Beliefs(study)
        self._view: View | None = None
        self._block = 0
        self._wanted = study.space.allowed

    @property
    def strategy(self) -> Strategy:
        """Loaded on first use, so that reading a run back never runs code that its study names."""
        if self._strategy is None:
            self._strategy = load_strategy(self.study.strategy)
        return self._strategy

    @property
    def placed(self) -> str | None:
        """The electrode in place, if a person moves it."""
        return self.certifier.ledger.placed

    @placed.setter
    def placed(self, electrode: str | None) -> None:
        if self.study.block_trials is not None and electrode != self.placed:
            self.certifier.place(electrode)
            self._block, self._view = 0, None

    @property
    def beliefs(self) -> Beliefs:
        """The models of every reading. They are the certifier's own, as long as every reading certifies."""
        trusted = self.certifier.beliefs
        return trusted if trusted and len(trusted.trials) == len(self._beliefs.trials) else self._beliefs

    @property
    def view(self) -> View:
        if self._view is None or self._view.certified is not self.certifier.certified:
            confined = self.placed is not None and self._block < (self.study.block_trials or 0)
            wanted = frozen(self._wanted & self.certifier.unbarred) if self.certifier.ledger.barred else self._wanted
            self._view = View(self.certifier, self.beliefs, wanted, self.budget, confined)
        self._view.budget = self.budget
        return self._view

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
        view, constraint, nearest = self.view, self.study.constraints[k], self.certifier.ledger.slopes[k].nearest
        belief, members = self.beliefs[constraint.signal], view.available.nonzero()[0]
        spare = epsilon * belief.prior.sd / self.beliefs[self.study.objective.name].prior.sd
        room = -constraint.excess(belief.gp.mean[members]) - spare
        near = nearest.at_least(view.wanted > self.certifier.passed(k))[members] <= room
        return bool(near.any() and (nearest.exactly(members[near]) <= room[near]).any())

    def record(self, trial: Observation) -> None:
        """Take in a valid trial. It may latch `certifier.halt`."""
        trial = Observation(trial.number, trial.index, MappingProxyType(dict(trial.readings)))
        if self.study.block_trials is not None:
            self.placed = self.certifier.ledger.electrode(trial.index)
        self.certifier.record(trial)
        self._beliefs.trials.append(trial)
        self.budget -= 1
        self._block += 1
        self._view = None

    def guide(self, index: int, readings: Mapping[str, float]) -> None:
        """Take in readings from an earlier run. They steer the search and certify nothing."""
        self._beliefs.trials.append(Observation(0, index, MappingProxyType(dict(readings))))
        self._view = None

    def void(self, numbers: Collection[int]) -> None:
        """Forget these trials altogether."""
        gone = set(numbers)
        self.certifier.void(gone)
        self._beliefs = Beliefs(self.study, (trial for trial in self._beliefs.trials if trial.number not in gone))

    def avoid(self, index: int) -> None:
        """The operator does not want this setting, nor any that is no milder. Its certificate is untouched."""
        wanted = self._wanted.copy()
        wanted[self.certifier.no_milder(index)] = False
        self._wanted, self._view = frozen(wanted), None

    def lapse(self, electrode: str | None = None) -> None:
        """The readings so far, or those at one electrode, stop certifying. They still steer."""
        self.certifier.lapse(electrode)

    def recheck(self) -> None:
        """Hold every certificate until new readings, from the seeds up, bear it out."""
        self.certifier.recheck()

    def best(self) -> int | None:
        """The setting with the highest lower bound on the objective, of those that this run has certified."""
        indices = self.view.reached.nonzero()[0]
        if not len(indices):
            return None
        return int(indices[self.beliefs[self.study.objective.name].lower[indices].argmax()])
