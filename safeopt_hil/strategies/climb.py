"""Which chain gets the next trial: the one that promises most improvement per trial. docs/method.md has the reasons."""

from typing import NamedTuple

import numpy as np

from safeopt_hil.space import Floats, Indices
from safeopt_hil.strategies.outlook import P, Outlook
from safeopt_hil.strategies.tally import Tally
from safeopt_hil.view import View

NEVER = 1e9


class _Top(NamedTuple):
    """The highest certified level of a chain that has been tried."""

    level: int
    rising: bool
    to_next: float
    per_level: float


class Climber:
    def __init__(self, view: View, axis: int) -> None:
        self.tally = Tally(view)
        self._outlook = Outlook(view.study, axis)
        self._preference = _preference(view, axis)
        self._tops: dict[int, _Top] = {}

    def propose(self, view: View) -> int | None:
        tally = self.tally
        levels, last = tally.tops(view.available), tally.tops(view.wanted)
        if levels.max() < 0:
            return None
        self._update(view, levels, last)
        tried = np.array([chain for chain in self._tops if levels[chain] >= 0], dtype=np.intp)
        tops = _Top(*np.array([self._tops[chain] for chain in tried.tolist()]).reshape(-1, 4).T)

        grid = tally.indices(np.array(list(tally.trials), dtype=np.intp)[:, None], np.arange(tally.length))
        mean, sd = view.posterior(view.study.objective.name, grid)
        held = (view.available if view.placed is None else view.reached)[grid]
        best = mean.flat[np.where(held, mean - sd, -np.inf).argmax()] if held.any() else 0.0
        scale = max(view.scale, best)
        spare = view.budget - P["confirm"] * view.study.trials

        value, value_sd = self._outlook.values(scale)
        end, end_sd = self._outlook.ends()
        quiet = tops.per_level[tops.rising == 0]
        per_level = np.full(len(levels), np.median(quiet) if len(quiet) else self._first_pace)
        per_level[tried] = np.where(tops.rising, NEVER, tops.per_level)
        left = np.minimum(np.maximum(_improvement(end, end_sd, levels), P["res"] * end_sd), last - levels)
        cost = per_level * left + P["extra"]
        cost[tried[(levels >= last)[tried] | (tops.rising > 0)]] = NEVER
        in_time = 1 / (1 + (cost / max(spare - P["pol"] * per_level.min(), 1)) ** P["pow"])
        score = _improvement(value, value_sd, best) * in_time / cost * self._preference * (levels >= 0)
        if len(tried):
            more = min(max(spare, 0) / cost[score.argmax()], np.count_nonzero(cost < NEVER))
            score[tried] = np.maximum(
                score[tried], self._push(view, tried, tops, last[tried], best, scale) / (1 + P["more"] * more)
            )
        if view.history:
            score[tally.chain(view.history[-1].index)] *= P["stick"]
        chain = int(np.where(levels >= 0, score, -1).argmax())
        usable = view.available[grid]
        if (spare <= 0 and self._outlook.climbed or score[chain] <= 0) and usable.any():
            return int(grid.flat[np.where(usable, mean + P["ucb"] * sd, -np.inf).argmax()])
        return tally.index(chain, int(levels[chain]))

    _first_pace = 1.0

    def _push(self, view: View, tried: Indices, tops: _Top, last: Indices, best: float, scale: float) -> Floats:
        """The improvement per trial from a few more levels on each of these chains."""
        name, level = view.study.objective.name, tops.level.astype(np.intp)
        here, here_sd = view.posterior(name, self.tally.indices(tried, level))
        below = view.posterior(name, self.tally.indices(tried, np.maximum(level - 4, 0)))[0]
        ahead = np.minimum(last - level, np.where(tops.rising, np.clip(P["look"] / tops.per_level, 1, P["look"]), 8))
        rise = ahead * np.maximum((here - below) / 4, P["slope"] * scale)
        cost = np.where(ahead > 0, tops.to_next + tops.per_level * (ahead - 1), 0) + P["extra"]
        learnt = here_sd**2 / np.sqrt(here_sd**2 + ((0.25 * here) ** 2 + (0.02 * scale) ** 2) / 4)
        rival = np.full(len(tried), best)
        leader = int((here - here_sd).argmax())
        if here[leader] + here_sd[leader] >= best:
            rival[leader] = np.delete(here - here_sd, leader).max(initial=best - scale)
        gain = _improvement(here + rise, np.hypot(learnt, rise / 2), rival) - np.maximum(here - rival, 0)
        return np.where(cost <= view.budget + P["extra"], gain / cost, 0)

    def _update(self, view: View, levels: Indices, last: Indices) -> None:
        tally = self.tally
        touched = set(tally.update(view))
        for chain in touched - self._outlook.climbed:
            index = max(trial.index for trial in tally.trials[chain])
            if tally.level(index) >= last[chain] or self._rising(view, chain, index):
                tried = np.arange(tally.index(chain, 0), index + 1, tally.stride)
                self._outlook.add(chain, view.posterior(view.study.objective.name, tried)[0].max(), tally.level(index))
        for chain in tally.trials:
            level = int(levels[chain])
            if level >= 0 and (chain in touched or chain not in self._tops or self._tops[chain].level != level):
                index = tally.index(chain, level)
                top = self._tops[chain] = _Top(
                    level, self._rising(view, chain, index), *np.minimum(view.pace(index), NEVER)
                )
                if len(view.history) == 1:
                    self._first_pace = top.per_level

    def _rising(self, view: View, chain: int, index: int) -> bool:
        """Whether a constraint has used up part of the room that it had lower down."""
        lower = [trial for trial in self.tally.trials[chain] if trial.index < index - 4 * self.tally.stride]
        lower = lower or list(view.history[:5])
        for k, constraint in enumerate(view.study.constraints):
            room = -constraint.excess(sum(trial.readings[constraint.signal] for trial in lower) / len(lower))
            if -constraint.excess(view.forecast(k, index)) < (1 - P["rise"]) * room:
                return True
        return False


def _preference(view: View, axis: int) -> Floats:
    """The top of an axis in `worsens_with`, since climbing there certifies the rest of it; the middle of any other."""
    space = view.space
    preference = np.ones([1 if k == axis else length for k, length in enumerate(space.shape)])
    for k, name in enumerate(space.names):
        if k != axis and all(name in constraint.worsens_with for constraint in view.study.constraints):
            preference = preference * space.along(k, np.linspace(1, 1 + P["bonus"], space.shape[k]))
        elif k != axis and space.axes[k].ordered:
            preference = preference * space.along(k, 1 - P["mid"] * np.linspace(-1.1, 0.9, space.shape[k]) ** 2)
    return preference.ravel()


def _improvement(mean: Floats, sd: Floats, over: Floats | float) -> Floats:
    """The expected improvement, for a logistic spread with this SD."""
    width = 0.55 * sd + 1e-150
    return np.asarray(width * np.logaddexp(0, (mean - over) / width))
