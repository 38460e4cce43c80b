"""How long trials take, and so how many more fit into the run."""

from collections import deque
from statistics import median

from safeopt_hil.domain.stimulus import Trial, dose, train_for
from safeopt_hil.safety.supervisor import Supervisor
from safeopt_hil.search.view import Room

LATEST = 5
"""The trials by which the pace is judged."""


class Pace:
    """`overhead_s` is what a trial takes beyond its rest and its train: the devices, the search, a person's answer."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        study = supervisor.study
        self._train = train_for(study, int(study.seeds[0])) if study.limits else None
        self._overheads: deque[float] = deque(maxlen=LATEST)
        self.overhead_s = 0.0

    @property
    def trial_s(self) -> float:
        """From one trial to the next, with a whole rest."""
        limits = self._supervisor.study.limits
        return self.overhead_s + (limits.rest_s + self._train.duration_us / 1e6 if limits and self._train else 0.0)

    def see(self, trial: Trial, due_s: float) -> None:
        """This trial has begun, and could have begun at `due_s`."""
        self._train = trial.train
        self._overheads.append(max(trial.start_s - due_s, 0.0))
        self.overhead_s = median(self._overheads)

    def seconds_left(self, now_s: float) -> float | None:
        limits = self._supervisor.study.limits
        return limits.duration_s - self._supervisor.usage.session_s(now_s) if limits and limits.duration_s else None

    def room(self, budget: int, now_s: float) -> Room:
        limits, whole, silent = self._supervisor.study.limits, float(budget), float(budget)
        if limits and self._train:
            usage, each = self._supervisor.usage, dose(self._train)
            if limits.total_charge_pc:
                whole = silent = min(whole, (limits.total_charge_pc - usage.charge_pc) / max(each.total_pc, 1))
            if each.net_pc:
                whole = silent = min(whole, (limits.net_charge_pc - usage.net_pc) / each.net_pc)
            if (left_s := self.seconds_left(now_s)) is not None:
                spared_s = 0.0 if limits.rest_after_silence_s is None else limits.rest_s - limits.rest_after_silence_s
                whole, silent = min(whole, left_s / self.trial_s), min(silent, left_s / (self.trial_s - spared_s))
        return Room(whole, silent, now_s, budget)
