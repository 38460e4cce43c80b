"""Optuna's constrained sampler as a baseline. It needs the `bench` extra."""

from collections.abc import Mapping

import optuna

from safeopt_hil import Study
from safeopt_hil.domain.space import Setting


class Optuna:
    """TPE with constraints, started at a seed. It recommends its best reading among the trials that read as safe."""

    def __init__(self, study: Study, seed: int = 0) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = study
        self._best: tuple[float, Setting] | None = None
        sampler = optuna.samplers.TPESampler(seed=seed, constraints_func=lambda trial: trial.user_attrs["excess"])
        self._search = optuna.create_study(direction="maximize", sampler=sampler)
        first = study.space.positions(int(study.seeds[0]))
        self._search.enqueue_trial(dict(zip(study.space.names, first, strict=True)))

    def ask(self) -> Setting:
        self._trial = trial = self._search.ask()
        return {
            axis.name: axis.values[
                trial.suggest_int(axis.name, 0, len(axis) - 1)
                if axis.ordered
                else trial.suggest_categorical(axis.name, list(range(len(axis))))
            ]
            for axis in self._study.space.axes
        }

    def tell(self, setting: Setting, readings: Mapping[str, float]) -> None:
        excess = [float(each.excess(readings[each.signal])) for each in self._study.constraints]
        value = float(self._study.objective.value(readings))
        self._trial.set_user_attr("excess", excess)
        self._search.tell(self._trial, value)
        if max(excess) <= 0 and (self._best is None or value > self._best[0]):
            self._best = value, setting

    def best(self) -> Setting | None:
        return None if self._best is None else self._best[1]
