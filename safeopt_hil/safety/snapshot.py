"""All that the search is told of the supervisor's state."""

from collections.abc import Mapping
from typing import NamedTuple

from safeopt_hil.domain.space import Mask
from safeopt_hil.domain.study import Noise
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.safety.observations import Entry


class GpBounds(NamedTuple):
    """Where a GP certifies: its work, which is lent so that it is not done twice. A strategy gets only copies of it."""

    members: Mask
    passed: tuple[Mask, ...]
    beliefs: Beliefs


class Snapshot(NamedTuple):
    """While `version` stays the same, a later snapshot has the same entries first, and the same noises and shares.

    Attributes:
        failures: How often the readings have contradicted the study.
    """

    version: tuple[int, int | None]
    entries: tuple[Entry, ...]
    noises: tuple[Noise, ...]
    opening_shares: Mapping[str, float]
    resumed_after: int | None
    barred: tuple[int, ...]
    vetoed: tuple[int, ...]
    placed: str | None
    failures: int
    gp: GpBounds | None
