"""The state of a search: its models, its copy of S_t and its strategy. Nothing here can change what may fire."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace
from itertools import chain
from statistics import fmean

import numpy as np

from safeopt_hil.domain.errors import StrategyError
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Mask
from safeopt_hil.domain.study import STRATEGIES, Study
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.safety.snapshot import Place, Snapshot
from safeopt_hil.search.safe_set import SafeSet
from safeopt_hil.search.standing import assured
from safeopt_hil.search.strategies import Strategy, load_strategy
from safeopt_hil.search.view import Room, View
from safeopt_hil.study.priors import declared_scale, prior_for

CONTRADICTION_SDS = 4.0
"""An earlier day's readings at an electrode are dropped once one of today's differs from them by this much."""


class Search:
    """The same calls always give the same state.

    Attributes:
        study: A copy without the devices, so that a strategy cannot reach the supervisor's own.
        trials: Today's valid trials.
        trials_in_block: How many of them came since a person last moved the electrode.
        converged: Whether the last `propose` gave None because nothing was left to gain.
    """

    def __init__(
        self, study: Study, snapshots: Callable[[Place], Snapshot], seed: int, strategy: Strategy | None
    ) -> None:
        immutable = {id(axis.values): axis.values for axis in study.space.axes}  # long, and safe to share
        self.study = deepcopy(replace(study, stimulator=None, sensors=(), _source=""), immutable)
        self.safe_set = SafeSet(self.study, snapshots)
        self.trials_in_block = 0
        self.converged = False
        self._strategy, self._is_shipped = strategy, strategy is None and study.strategy in STRATEGIES
        self._rng = np.random.default_rng(seed)
        self._today = Beliefs(self.study)
        self._guided: Beliefs | None = None
        self._guides: dict[int, list[Observation]] = {}
        self._view: View | None = None
        self.room = Room(study.trials, study.trials, 0.0, study.trials)

    @property
    def strategy(self) -> Strategy:
        """Loaded on first use, so that reading a run back never runs code that its study names."""
        if self._strategy is None:
            self._strategy = load_strategy(self.study.strategy)
        return self._strategy

    @property
    def trials(self) -> list[Observation]:
        return self._today.observations

    @property
    def beliefs(self) -> Beliefs:
        """The models of today's readings. Where a GP certifies from those same readings, it is not fitted twice."""
        gp = None if self.study.certificate == "measured" else self.safe_set.snapshot.gp
        return gp.beliefs if gp and len(gp.beliefs.observations) == len(self.trials) else self._today

    @property
    def view(self) -> View:
        """Its models also have an earlier day's readings, which steer the search and never enter its result."""
        if self._view is None:
            if self._guides and self._guided is None:
                self._guided = Beliefs(self.study, [*chain.from_iterable(self._guides.values()), *self.trials])
            confined, guided = self.trials_in_block < (self.study.block_trials or 0), self._guided
            history = guided.observations if guided else self.trials
            self._view = View(self.safe_set, guided or self.beliefs, history, self.room, confined)
        return self._view

    def assume(self, study: Study) -> None:
        """Go on with the study as it was measured at rest."""
        self.study = replace(self.study, constraints=deepcopy(study.constraints), at_rest=dict(study.at_rest))
        self.safe_set.assume(self.study)
        self._today, self._guided = Beliefs(self.study, self.trials), None

    def refresh(self, room: Room) -> None:
        """The supervisor's state has changed, so the next view is a new one."""
        self.room, self._view, self.safe_set.stale = room, None, True

    def propose(self) -> object | None:
        """Whatever the strategy proposes, unchecked; or None if there is nothing to try."""
        view, epsilon, strategy = self.view, self.study.epsilon, self.strategy
        self.converged = epsilon is not None and self._settled(epsilon)
        if self.converged or not view.certified.any():
            return None
        try:
            proposal = strategy.propose(view, self._rng)
        except Exception as error:
            raise StrategyError(f"The strategy {self.study.strategy} failed while proposing: {error!r}") from error
        self.converged = proposal is None and getattr(strategy, "converged", False) is True
        return proposal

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

    def guide(self, observation: Observation) -> None:
        self._guides.setdefault(observation.index, []).append(observation)
        self._guided = None

    def learn(self, observation: Observation) -> None:
        """Take in a valid trial. It steers the search even after it has lapsed."""
        self.trials.append(observation)
        self.trials_in_block += 1
        if self._contradicts_guides(observation):
            electrode_of = self.study.space.electrode_of
            gone = electrode_of(observation.index)
            self._guides = {index: each for index, each in self._guides.items() if electrode_of(index) != gone}
            self._guided = None
        elif self._guided is not None:
            self._guided.observations.append(observation)

    def void(self, numbers: Collection[int]) -> None:
        """Forget these trials altogether."""
        gone = set(numbers)
        self._today, self._guided = Beliefs(self.study, (each for each in self.trials if each.number not in gone)), None

    def plan_anew(self) -> None:
        """What the operator allows has changed. A shipped strategy forgets which climbs it had given up."""
        if self._is_shipped:
            self._strategy = None

    def start_afresh(self) -> None:
        """The subject has moved. From now on the trials so far only guide, as an earlier day's do."""
        for trial in self.trials:
            self.guide(replace(trial, number=0))
        self.void([trial.number for trial in self.trials])
        self.safe_set.forget()

    def best(self, among: Mask | None = None) -> int | None:
        """The setting with the highest lower bound on the objective, by default of all that the run certified.

        Under `provided`, only those whose bounds meet the conditions count, and there may be none.
        """
        indices = (self.safe_set.reached & self.safe_set.wanted if among is None else among).nonzero()[0]
        if not len(indices):
            return None
        standings = assured(self.study, self.beliefs)[indices]
        return None if standings.max() == -np.inf else int(indices[standings.argmax()])

    def _contradicts_guides(self, observation: Observation) -> bool:
        if not (guides := self._guides.get(observation.index)):
            return False
        objective = self.study.objective
        now, then = objective.value(observation.readings), fmean(objective.value(each.readings) for each in guides)
        noise = prior_for(self.study, objective.name, self._today.scale(objective.name)).noise
        return bool(abs(now - then) > CONTRADICTION_SDS * noise.sd((now + then) / 2))
