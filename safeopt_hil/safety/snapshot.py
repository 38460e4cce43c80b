"""All that the search is told of the supervisor's state."""

from typing import NamedTuple

from safeopt_hil.domain.noise import Noise
from safeopt_hil.domain.space import Mask
from safeopt_hil.model.beliefs import Beliefs
from safeopt_hil.safety.drift import Epoch
from safeopt_hil.safety.observations import Batch, Entry


class GpBounds(NamedTuple):
    """Where a GP certifies: its work, which is lent so that it is not done twice. A strategy gets only copies of it."""

    members: Mask
    passed: tuple[Mask, ...]
    beliefs: Beliefs


class Place(NamedTuple):
    """How far the run has got: its lapses, the epochs since the last one, and the entries of the latest epoch."""

    lapses: int = 0
    epochs: int = 0
    entries: int = 0


class Snapshot(NamedTuple):
    """It has only what is new of the readings, so that its size does not grow with the run.

    Attributes:
        news: The epochs and entries, in order, since the place that was asked about or, if later, the last lapse.
        ceilings: Each electrode on which the operator has set one, with that amplitude.
        highest: For each electrode, the position of the highest amplitude that the limit on a step allows.
        failures: How often the readings have contradicted the study, or the sensors have failed.
    """

    place: Place
    news: tuple[Epoch | Entry, ...]
    noises: tuple[Noise, ...]
    independences: tuple[float, ...]
    barred: tuple[int, ...]
    vetoed: tuple[int, ...]
    ceilings: tuple[tuple[str, float], ...]
    highest: tuple[int, ...] | None
    placed: str | None
    failures: int
    gp: GpBounds | None


def news_since(batches: list[Batch], place: Place) -> tuple[Epoch | Entry, ...]:
    news: list[Epoch | Entry] = [*batches[place.epochs - 1].entries[place.entries :]] if place.epochs else []
    for batch in batches[place.epochs :]:
        news += [batch.epoch, *batch.entries]
    return tuple(news)
