"""What makes a value immutable all the way down."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from immutabledict import immutabledict
from numpy.typing import NDArray


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A flat copy that can never be made writeable again."""
    return np.frombuffer(array.tobytes(), dtype=array.dtype)


@dataclass(frozen=True, eq=False)
class Frozen:
    """The base of a frozen dataclass whose dicts, lists and arrays cannot be written either, even in a copy."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, dict):
                object.__setattr__(self, name, immutabledict(value))
            elif isinstance(value, list):
                object.__setattr__(self, name, tuple(value))
            elif isinstance(value, np.ndarray):
                object.__setattr__(self, name, frozen(value).reshape(value.shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))
