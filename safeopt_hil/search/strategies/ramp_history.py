"""The trials so far, sorted into their chains."""

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Indices, Mask
from safeopt_hil.search.view import View


class RampHistory:
    """`trials` has today's, and `guides` an earlier day's, each by the number of their chain."""

    def __init__(self, view: View) -> None:
        self.trials: dict[int, list[Observation]] = {}
        self.guides: dict[int, list[Observation]] = {}
        self.count = 0
        self.last: Observation | None = None
        self._study, self._chains = view.study, view.chains

    def update(self, view: View) -> list[Observation] | None:
        """Take in the new trials, and give them. None if the view's history does not carry on from those taken in."""
        new = list(view.history_from(max(self.count - 1, 0)))
        if view.study is not self._study or (self.count and (not new or new.pop(0) is not self.last)):
            return None
        for trial in new:
            (self.trials if trial.number else self.guides).setdefault(self._chains.number(trial.index), []).append(
                trial
            )
            self.count, self.last = self.count + 1, trial
        return new

    def tops(self, mask: Mask) -> Indices:
        """The highest level of each chain that is in the mask, or −1."""
        chains = self._chains
        return self._tops(mask.reshape(-1, chains.length, chains.stride)).ravel()

    def top(self, mask: Mask, chain: int) -> int:
        return int(self._tops(mask[self._chains.members(self._chains.index(chain, 0))][None, :, None]).item())

    def _tops(self, grid: Mask) -> Indices:
        """A seed above a gap is no top unless turning down is free: its readings would never close the gap."""
        length = self._chains.length
        if not self._chains.free_down:
            grid = np.logical_and.accumulate(grid, axis=1)
        counted = np.arange(1, length + 1, dtype=np.min_scalar_type(length))[:, None]
        return np.asarray((grid * counted).max(axis=1), dtype=np.intp) - 1
