"""An array of contacts, and the configurations of cathodes and anodes that a study makes of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from safeopt_hil.domain.frozen import Frozen, frozen


@dataclass(frozen=True, eq=False)
class Array(Frozen):
    """Each configuration is one option of the electrode axis.

    Attributes:
        places: (contacts, coordinates), in any one unit.
        configurations: By name, each contact's percentage of the current: cathodes first and positive, anodes
            negative. With no anodes, the return is distant.
        areas_cm2: Of the contacts that give their own.
    """

    contacts: tuple[str, ...]
    places: NDArray[np.float64]
    configurations: Mapping[str, tuple[tuple[str, int], ...]]
    areas_cm2: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """(configurations, contacts): 1 for a lone cathode, −1 for a lone anode, 0 for a contact that is off."""
        columns = {contact: column for column, contact in enumerate(self.contacts)}
        shares = np.zeros((len(self.configurations), len(columns)))
        for row, percents in enumerate(self.configurations.values()):
            for contact, percent in percents:
                shares[row, columns[contact]] = percent / 100
        return frozen(shares).reshape(shares.shape)

    @cached_property
    def distances(self) -> NDArray[np.float64]:
        """(contacts, contacts), in pitches. The pitch is the median distance from a contact to its nearest."""
        apart = np.linalg.norm(self.places[:, None] - self.places, axis=2)
        pitch = np.median(np.where(apart > 0, apart, np.inf).min(axis=1))
        return frozen(apart / pitch).reshape(apart.shape)

    def fields(self, depth: float) -> NDArray[np.float64]:
        """(configurations, contacts): the summed potential of point sources, so many pitches below each contact.

        It is 1 below a lone cathode.
        """
        return np.asarray(self.shares @ (1 + np.square(self.distances / depth)) ** -0.5)

    def describe(self, configuration: str) -> str:
        """Such as "cathode A2, anodes A1 (50%) and A3 (50%)"."""
        sides = []
        for role, sign in (("cathode", 1), ("anode", -1)):
            side = [(name, abs(percent)) for name, percent in self.configurations[configuration] if percent * sign > 0]
            if len(side) > 1:
                sides.append(f"{role}s " + " and ".join(f"{name} ({percent}%)" for name, percent in side))
            else:
                sides.append(f"{role} {side[0][0]}" if side else "distant return")
        return ", ".join(sides)
