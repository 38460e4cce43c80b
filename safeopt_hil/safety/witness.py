"""Why a setting is in S_t."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Witness:
    """One constraint's reason to trust a setting. Every field is plain JSON.

    Attributes:
        constraint: The constraint in words, such as "trunk at most 0.3".
        kind: A seed, pooled readings, or a GP bound.
        words: The reason, for the operator.
        trials: The trials whose readings it rests on; for a bound, the last trial that the GP had seen.
        source: The setting, by number, from which the slopes are counted: the nearest one tried, or the bound's own.
        bound: For a GP bound, its value at `source`.
    """

    constraint: str
    kind: Literal["seed", "readings", "bound"]
    words: str
    trials: tuple[int, ...] = ()
    source: int | None = None
    bound: float | None = None
