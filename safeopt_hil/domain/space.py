"""The decision set D: a product of axes, less what the hard limits exclude."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from safeopt_hil.domain.array import Array
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.frozen import Frozen, frozen

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Value = float | str
Setting = dict[str, Value]


@dataclass(frozen=True, eq=False)
class Axis(Frozen):
    """Rising numbers, or named options. An axis with one value is a fixed parameter.

    Attributes:
        values: Numbers in `unit` (ints where they are whole), or names.
        unit: "uA", "us", "Hz", or "" for plain numbers and options.
        features: (options, k) for options that have them. Options without features are each 1 apart.
        aliases: Numbers as the study typed them, mapped to what the device makes (30 Hz to 30.0003 Hz).
        array: If the options are configurations of contacts.
    """

    name: str
    values: tuple[Value, ...]
    unit: str = ""
    features: Floats | None = None
    aliases: Mapping[float, float] = field(default_factory=dict)
    array: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def ordered(self) -> bool:
        return not isinstance(self.values[0], str)

    @cached_property
    def numbers(self) -> Floats:
        """The values of an ordered axis."""
        return frozen(np.array(self.values, dtype=float))

    @cached_property
    def _positions(self) -> dict[object, int]:
        exact: dict[object, int] = {value: position for position, value in enumerate(self.values)}
        return {**{typed: exact[made] for typed, made in self.aliases.items()}, **exact}

    def position(self, value: object) -> int:
        """Where a value lies on this axis. Only rounding error is forgiven."""
        if isinstance(value, (str, float, int, Real)) and not isinstance(value, bool):
            if (found := self._positions.get(value if self.ordered else str(value))) is not None:
                return found
            if self.ordered and isinstance(value, Real) and abs(cast(float, value)) < 1e300:
                near = int(np.abs(self.numbers - float(value)).argmin())
                if abs(self.numbers[near] - float(value)) <= 1e-9 * np.abs(self.numbers).max():
                    return near
                raise SettingError(f"{self.name} has no value {value}; the nearest is {self.label(self.values[near])}.")
        raise SettingError(f"{self.name} has no value {value!r}.")

    def label(self, value: Value) -> str:
        return value if isinstance(value, str) else f"{value:.6g} {self.unit}".rstrip()


@dataclass(frozen=True, eq=False, init=False)
class Space(Frozen):
    """Settings are numbered in C order over the axes, so an array over D reshapes to `shape`.

    `allowed` is False where the hard limits exclude a setting. Pass anything that broadcasts to `shape`.
    """

    axes: tuple[Axis, ...]
    allowed: Mask

    def __init__(self, axes: Sequence[Axis], allowed: Mask | bool = True) -> None:
        object.__setattr__(self, "axes", tuple(axes))
        flat = np.shape(allowed) == (self.size,)
        object.__setattr__(self, "allowed", frozen(np.broadcast_to(allowed, self.size if flat else self.shape)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """For each axis, how far apart two neighbours on it are in number."""
        return tuple(math.prod(self.shape[k + 1 :]) for k in range(len(self.axes)))

    def axis(self, name: str) -> Axis:
        return self.axes[self.names.index(name)]

    @cached_property
    def electrodes(self) -> tuple[str, ...]:
        """Their names. With no electrode axis there is one, whose name is empty."""
        return tuple(map(str, self.axis("electrode").values)) if "electrode" in self.names else ("",)

    @property
    def array(self) -> Array | None:
        """The contacts, if the electrodes are configurations of them."""
        return self.axis("electrode").array if "electrode" in self.names else None

    def electrode_of(self, index: int) -> str:
        """The name of a setting's electrode."""
        return (
            self.electrodes[self.positions(index)[self.names.index("electrode")]] if "electrode" in self.names else ""
        )

    def positions(self, index: int) -> tuple[int, ...]:
        """A setting's position on each axis."""
        return tuple([index // stride % length for stride, length in zip(self.strides, self.shape, strict=True)])

    def positions_on(self, axis: int | str, indices: Indices) -> Indices:
        """Several settings' positions on one axis, given by its number or its name."""
        k = self.names.index(axis) if isinstance(axis, str) else axis
        return indices // self.strides[k] % self.shape[k]

    def setting(self, index: int) -> Setting:
        return {axis.name: axis.values[at] for axis, at in zip(self.axes, self.positions(index), strict=True)}

    def index(self, setting: object) -> int:
        """The number of a setting given as a mapping, in which fixed parameters may be left out, or as its number.

        Raises SettingError for anything that is not on the grid. The hard limits are not checked here.
        """
        if not isinstance(setting, (dict, Mapping)):
            if isinstance(setting, (int, Integral)) and not isinstance(setting, bool) and 0 <= int(setting) < self.size:
                return int(setting)
            raise SettingError(f"A setting maps {', '.join(self.names)} to values; got {setting!r:.80}.")
        for name in setting:
            if name not in self.names:
                raise SettingError(f"The study has no axis {name!r}; it has {', '.join(self.names)}.")
        index = 0
        for axis, stride in zip(self.axes, self.strides, strict=True):
            if axis.name in setting:
                index += stride * axis.position(setting[axis.name])
            elif len(axis) > 1:
                raise SettingError(f"The setting gives no {axis.name}.")
        return index

    def along(self, k: int, values: NDArray[Any]) -> NDArray[Any]:
        """One value for each position on axis k, shaped to broadcast over the grid."""
        return values.reshape([-1 if other == k else 1 for other in range(len(self.axes))])

    def describe(self, index: int) -> str:
        """A setting in words, without the fixed parameters."""
        setting = self.setting(index)
        varied = [axis for axis in self.axes if len(axis) > 1] or self.axes
        return ", ".join(f"{axis.name} {axis.label(setting[axis.name])}" for axis in varied)
