"""The trials so far, sorted into their chains."""

from typing import TypeVar

import numpy as np

from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.space import Indices, Mask
from safeopt_hil.search.view import View

Whole = TypeVar("Whole", int, Indices)


class RampHistory:
    """Chains are numbered in the grid's order, with the chain axis left out."""

    def __init__(self, view: View) -> None:
        self.length, self.stride = view.chains.length, view.chains.stride
        self.level = view.chains.level
        self.trials: dict[int, list[Observation]] = {}
        self._study = view.study
        self._free_down = view.chains.free_down
        self._seen: tuple[Observation, ...] = ()

    def follows(self, view: View) -> bool:
        """Whether the view's history carries on from the one taken in, with nothing voided."""
        seen = len(self._seen)
        return (
            view.study is self._study
            and len(view.history) >= seen
            and (not seen or view.history[seen - 1] is self._seen[-1])
        )

    def update(self, view: View) -> list[int]:
        """Take in the new trials, and give the chains that they were in."""
        touched = {}
        for trial in view.history[len(self._seen) :]:
            chain = self.chain(trial.index)
            touched[chain] = self.trials.setdefault(chain, [])
            touched[chain].append(trial)
        self._seen = view.history
        return list(touched)

    def chain(self, index: int) -> int:
        return index // (self.length * self.stride) * self.stride + index % self.stride

    def index(self, chain: Whole, level: Whole) -> Whole:
        """The number of one setting, or of several."""
        return (chain // self.stride * self.length + level) * self.stride + chain % self.stride

    def tops(self, mask: Mask) -> Indices:
        """The highest level of each chain that is in the mask, or −1.

        A seed above a gap is no top unless turning down is free: its readings would never close the gap.
        """
        grid = mask.reshape(-1, self.length, self.stride)
        if not self._free_down:
            grid = np.logical_and.accumulate(grid, axis=1)
        counted = np.arange(1, self.length + 1, dtype=np.min_scalar_type(self.length))[:, None]
        return np.asarray((grid * counted).max(axis=1), dtype=np.intp).ravel() - 1
