"""The aim of the largest weighted sum, with or without conditions. Its constants only steer."""

import numpy as np

from safeopt_hil.domain.space import Floats, Indices
from safeopt_hil.model.beliefs import SCALE_STEP
from safeopt_hil.search.strategies.aim import (
    LOGISTIC_WIDTH,
    LOOK_BACK,
    RESPONDS,
    RESPONSIVE,
    Conditions,
    Promise,
    Prospects,
    responses,
)
from safeopt_hil.search.strategies.ramp_forecast import RampForecast
from safeopt_hil.search.strategies.ramp_state import RISING
from safeopt_hil.search.view import View

LEVELS_LEFT = np.array([3.0, 9.0, 20.0])
"""Equally likely numbers of levels from where the objective responds to where a constraint will."""
UNSEEN, REACHED = 0.06, 0.5
"""Those numbers shrink to none as the share of a constraint's room that is used grows from the first to the second."""
STEEP, TYPICAL_ERROR = 0.05, 0.1
"""A response is not expected to steepen past this share of its full size per level, nor to be known to this."""
EARLY, ONSET = 0.2, 0.25
"""Below this share of its full size, a response is taken to grow by at least this much per level, in its logarithm."""
HIGH = 0.7
"""A climb that has reached this share of the scale says enough of its neighbours, finished or not."""
FALLEN = 0.1
"""Selectivity has passed its peak once it has fallen by this share of its scale, and an SD."""


class Largest:
    def __init__(self, view: View, axis: int) -> None:
        self._forecast = RampForecast(view.study, axis)

    def prospects(self, view: View, chains: Indices, highest: Indices, used: Floats) -> Prospects:
        mean, sd = responses(view, chains, np.maximum(highest[:, None] - LOOK_BACK * np.arange(4), 0))
        values, sds, rises = mean.max(axis=1), sd[:, 0], np.maximum(mean[:, 0] - mean[:, 1], 0) / LOOK_BACK
        goals, met, crowded = highest, np.ones(len(chains), dtype=bool), np.zeros(len(chains))
        over, objective = ~met, view.study.objective
        if len(chains) and (objective.provided or objective.selective):
            within, _, over, crowded = Conditions.of(view, chains, highest)
            every, every_sd = responses(view, chains, np.arange(within.shape[1]))
            peaks, rows = np.where(within, every, -np.inf).argmax(axis=1), np.arange(len(chains))
            met = within[rows, peaks]
            values = np.where(met, every[rows, peaks], values * ~over)
            if objective.selective and values.max() > 2 * FALLEN * view.scale:
                over = over | (values - mean[:, 0] > FALLEN * view.scale + sds)
            goals, sds, rises = (
                np.where(over, peaks, highest),
                np.where(over, every_sd[rows, peaks], sds),
                rises * ~over,
            )
        return Prospects(
            chains, values, sds, rises, goals, values > RESPONDS * view.scale + sds, met, over, used, crowded
        )

    def learn(self, view: View, seen: Prospects, k: int, highest: int) -> None:
        self._forecast.add(seen.chains.item(k), seen.hopes.item(k), highest)

    def promise(self, view: View, seen: Prospects, tops: Indices, best: float) -> Promise:
        gains = _improvement(*self._forecast.values(view.scale), best)
        end, end_sd = self._forecast.ends()
        levels = np.maximum(_improvement(end, end_sd, tops), end_sd / 2)
        responsive = np.full(len(levels), float(RESPONSIVE))

        # Once its objective responds, a chain's own curve tells more than its neighbours do.
        responds = seen.responds
        values, chains = seen.values[responds, None], seen.chains[responds]
        used = np.maximum(seen.used, REACHED * seen.crowded)[responds, None]
        left = LEVELS_LEFT * np.log(REACHED / np.clip(used, UNSEEN, REACHED * 0.99)) / np.log(REACHED / UNSEEN)
        full = np.maximum(max(view.scale, best), values * (1 + TYPICAL_ERROR))
        rises = (seen.rises + seen.sds / LOOK_BACK)[responds, None]
        growth = np.maximum(rises * full / (values * (full - values)), ONSET * (values < EARLY * full))
        logits = np.log(values / (full - values)) + left * growth
        reached = np.minimum(full / (1 + np.exp(-logits)), values + left * np.maximum(rises, STEEP * full))
        is_early = (used[:, 0] < RISING) & (values[:, 0] < HIGH * best)  # so its neighbours still say as much
        gains[chains] = np.maximum(
            _improvement(reached, seen.sds[responds, None], best).mean(axis=1), gains[chains] * is_early
        )
        levels[chains] = responsive[chains] = left.mean(axis=1)
        return Promise(gains, levels, responsive)

    def is_large(self, view: View, value: float) -> bool:
        return value >= HIGH * view.scale / (1 if view.study.objective.scale else SCALE_STEP)


def _improvement(mean: Floats, sd: Floats, over: Floats | Indices | float) -> Floats:
    """The expected excess over `over`, for a logistic spread with this SD."""
    width = LOGISTIC_WIDTH * sd + 1e-150
    return np.asarray(width * np.logaddexp(0, (mean - over) / width))
