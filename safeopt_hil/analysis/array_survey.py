"""The order in which a person would try an array's configurations, with time for few of them."""

from collections.abc import Iterator

import numpy as np

from safeopt_hil.domain.array import Array

SPAN = 4.0
"""The distance from cathode to anode that is liked best, in pitches. Close pairs need more current, so more steps."""
FRESH, WELL_SPACED = 100.0, 3.0
"""How much an unused contact counts, and each pitch nearer to that span, against a pitch from the cathodes tried."""


def survey_order(array: Array) -> Iterator[int]:
    """Every configuration's position: from the middle, each with fresh contacts and a cathode far from those before."""
    shares, distances = array.shares, array.distances
    cathodes = shares.argmax(axis=1)
    spans = np.where(shares.min(axis=1) < 0, distances[cathodes, shares.argmin(axis=1)], SPAN)
    liking = -WELL_SPACED * np.abs(spans - SPAN)
    weights = np.maximum(shares, -shares / 2)  # a fresh cathode matters more than a fresh anode
    chosen = int((liking - distances.mean(axis=1)[cathodes]).argmax())
    uses, apart = np.zeros(len(array.contacts)), np.full(len(shares), np.inf)
    for _ in shares:
        yield chosen
        liking[chosen] = -np.inf
        uses += np.abs(shares[chosen])
        apart = np.minimum(apart, distances[cathodes, cathodes[chosen]])
        chosen = int((liking + apart - FRESH * weights @ uses).argmax())
