"""Going through a long array from its top, without sorting the part that is never reached."""

from collections.abc import Iterator

import numpy as np

from safeopt_hil.domain.space import Floats, Indices


def descending(values: Floats, first: int, most: int) -> Iterator[Indices]:
    """Positions from the highest value down, ties in order, in batches that grow from `first` to `most`."""
    above, done, size = np.inf, 0, first
    while done < len(values):
        rest = len(values) - max(1024, 16 * done)
        cut = np.partition(values, rest)[rest] if rest > 0 else -np.inf
        taken = ((values >= cut) & (values < above) if done else values >= cut).nonzero()[0]
        taken = taken[np.argsort(-values[taken], kind="stable")]
        above, done = cut, done + len(taken) if rest > 0 else len(values)
        while len(taken):
            yield taken[:size]
            taken, size = taken[size:], min(16 * size, most)
