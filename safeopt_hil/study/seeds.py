"""Settings that a study names: its seeds, and the reference trial."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from safeopt_hil.domain.frozen import frozen
from safeopt_hil.domain.space import Indices, Space
from safeopt_hil.domain.study import Reference
from safeopt_hil.study import size
from safeopt_hil.study.axes import position
from safeopt_hil.study.problems import Keys, Problem, at, choose, folded
from safeopt_hil.study.schema import ReferencePart, Seed, as_list


def by_axis(typed: Mapping[str, Any], space: Space, keys: Keys) -> dict[str, Any]:
    """A mapping with its keys spelled as the axes are."""
    result = {}
    for key, value in typed.items():
        with at(*keys, key):
            if (name := choose(key, space.names, "axis")) in result:
                raise ValueError(f"{name} appears twice, in different spellings. Keep one")
            result[name] = value
    return result


def _settings(entry: Seed, space: Space, keys: Keys) -> Indices:
    """Every combination of the entry's values. `all` means all that the hard limits allow."""
    typed = by_axis(entry, space, keys)
    indices = np.zeros(1, dtype=np.intp)
    has_all = False
    for axis, stride in zip(space.axes, space.strides, strict=True):
        with at(*keys, axis.name):
            value = typed.get(axis.name)
            if value is None and len(axis) == 1:
                continue
            if value is None or value == []:
                raise ValueError(f"say which {axis.name} is known to be safe: a value, a list, or all")
            if isinstance(value, str) and folded(value) == "all" and value not in axis.values:
                positions = np.arange(len(axis))
                has_all |= axis.name in ("amplitude", "pulse_width")
            else:
                positions = np.unique([position(axis, each) for each in as_list(value)])
        indices = (indices[:, None] + stride * positions).ravel()
    allowed = space.allowed[indices]
    if not (allowed.any() if has_all else allowed.all()):
        beyond = space.describe(int(indices[~allowed][0]))
        raise Problem(keys, f"{beyond} is beyond the hard limits. Lower it, or check the values under limits")
    return indices[allowed]


def build_seeds(entries: list[Seed], space: Space) -> Indices:
    seeds = np.zeros(space.size, dtype=bool)
    named = 0
    for k, entry in enumerate(entries):
        indices = _settings(entry, space, ("seeds", k))
        seeds[indices] = True
        with at("seeds", k):
            size.require_at_most(named := named + len(indices), 2 * size.SETTINGS, "seeds", "Remove the repeats.")
    return frozen(np.flatnonzero(seeds))


def build_reference(part: ReferencePart, space: Space, seeds: Indices) -> Reference:
    keys = ("reference", "setting")
    indices = _settings(part.setting, space, keys)
    if len(indices) > 1:
        raise Problem(keys, f"it names {len(indices)} settings. Give one value on each axis")
    if indices[0] not in seeds:
        raise Problem(keys, "it is not a seed. A reference is delivered from the start, so list it under seeds too")
    return Reference(int(indices[0]), part.signal, part.at_least, part.every)
