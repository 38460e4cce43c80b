"""The signals of a muscle that is given pairs of pulses: docs/doublets.md."""

from collections.abc import Iterable, Mapping

from safeopt_devices.protocols import FIRST, SECOND
from safeopt_hil.domain.observation import usable

RATIO, SUPPRESSION = "_ratio", "_suppression"
CLEAR_SDS = 20
"""A first response of this many SDs at rest is large enough to divide by."""


def doublet_signals(muscles: Iterable[str]) -> dict[str, str]:
    """The signals that doublets add, each with the muscle that it comes from."""
    return {muscle + ending: muscle for muscle in muscles for ending in (FIRST, SECOND, RATIO, SUPPRESSION)}


def paired(names: Iterable[str]) -> list[str]:
    """The muscles of which both pulses are among these signals."""
    named = dict.fromkeys(names)
    return [muscle for name in named if (muscle := name.removesuffix(FIRST)) != name and muscle + SECOND in named]


def larger(readings: Mapping[str, float | None]) -> dict[str, float]:
    """For each muscle with a usable reading of both pulses: the larger, and no less than the sensor's own figure."""
    found = usable(readings)
    return {
        muscle: max(found[name] for name in (muscle, muscle + FIRST, muscle + SECOND) if name in found)
        for muscle in paired(found)
    }
