"""Three ways to notice that a constraint's sensor has stopped seeing: docs/guarantee.md, "Silence must be earned".

A certificate is built from small readings, and a sensor that sees nothing gives small readings.
"""

import bisect
import math
from collections import deque
from statistics import fmean

from safeopt_hil.domain.study import Alive, Constraint, RestLevel
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.rest import IN_SCALE

SHRUNK, QUIET_EVIDENCE = 8, 15.0
"""The fault is evidence of this many nats that the noise has become this many times smaller than at rest."""
FROZEN = 64
"""The same for a large reading. Its unit is right, but one that is this much steadier than rest follows no subject."""
UNMEASURED = 0.1
"""With no readings at rest, the true scatter may be as little as this share of the declared floor."""
FALL_IN_CHAIN, FALL_ANYWHERE = 3, 5
"""An `alive` signal may not be this many times smaller than just below in its chain, or than ever before."""
MOST_UNVOUCHED = 8
"""After this many trials that do not show the known response, it must be evoked again."""
CLEAR_FLOORS, CLEAR_SHARE, LARGE_SHARE = 5.5, 0.15, 0.25
"""A response is known once two in a row are this clear, in floors and as a share of the room; or one is this large."""
HEARD_FLOORS, HEARD_SHARE = 3.5, 0.5
"""It is heard again in a reading of this many floors, and this share of its size. A measured floor is an upper bound,
by which that share of a clear response is already far above the noise."""
FEWEST_MISSES, FALSE_ALARM = 10, 1e-5
"""The misses in a row that are a fault: at least the fewest, and so many that lawful noise has this chance of them."""
TRUSTED_MISSES = 2
"""A response may lawfully be absent, so this many misses in a row still count. Later ones make their trials invalid."""
REMEMBERED = 4
"""A known response's size is the mean of this many of its latest readings."""
REMEDY = "Check its lead and the amplifier's gain."


class NoiseWatch:
    """An amplifier that is turned down, or in the wrong unit, shrinks the noise along with the responses.

    So does one that is stuck behind a little noise of its own, whose readings never repeat exactly.
    """

    def __init__(self, constraint: Constraint, rest: RestLevel) -> None:
        self._constraint = constraint
        floor = constraint.noise.floor
        self._sd = min(rest.least_sd, floor) if rest.readings else UNMEASURED * floor
        self._before = math.inf
        self._evidence = dict.fromkeys((SHRUNK, FROZEN) if rest.readings else (SHRUNK,), 0.0)

    def problem(self, reading: float) -> str | None:
        jump, self._before = reading - self._before, reading
        times = FROZEN if abs(reading) >= IN_SCALE * abs(self._constraint.limit) else SHRUNK
        if not self._sd or times not in self._evidence:
            return None
        z = jump / (2 * self._sd)
        gained = math.log(times) - (times**2 - 1) * z * z  # a power would raise on overflow
        self._evidence[times] = evidence = max(self._evidence[times] + gained, 0.0)
        if evidence < QUIET_EVIDENCE:
            return None
        return f"{self._constraint.signal} has far less noise than it should. {REMEDY} Check its unit too."


class AliveWatch:
    """The `alive` signal must reach its bound, and must not fall far below what a milder setting gave."""

    def __init__(self, constraint: Constraint, alive: Alive, chains: Chains) -> None:
        self._signal, self.alive, self._chains = constraint.signal, alive, chains
        self._by_chain: dict[int, list[tuple[int, float]]] = {}
        self._lowest = math.inf

    def problem(self, index: int, value: float) -> str | None:
        earlier = self._by_chain.setdefault(self._chains.foot(index), [])
        at = bisect.bisect(earlier, (index, math.inf))
        in_chain = min((each for _, each in earlier[max(at - 2, 0) : at]), default=-math.inf)
        anywhere = self._lowest if self._lowest < math.inf else -math.inf
        least = max(self.alive.at_least, in_chain / FALL_IN_CHAIN, anywhere / FALL_ANYWHERE)
        if value < least:
            return (
                f"The sensor of {self._signal} may be blind: {self.alive.signal} read {value:.3g}, where it must show "
                f"the stimulus and be at least {least:.3g}. {REMEDY}"
            )
        self._lowest = min(self._lowest, value)
        if at and earlier[at - 1][0] == index:  # keep each setting's lowest
            earlier[at - 1] = min(earlier[at - 1], (index, value))
        else:
            earlier.insert(at, (index, value))
        return None


class KnownResponse:
    """With no `alive` signal: a setting that has evoked the signal is delivered again, and must still evoke it.

    Attributes:
        setting: That setting, once there is one.
        unvouched: The trials since its response was last heard.
        faulted: Whether it has caused a fault, and has not been heard since.
        rest: The level from which sizes count.
    """

    def __init__(self, constraint: Constraint, rest: RestLevel, chains: Chains) -> None:
        self.constraint, self.rest, self._chains = constraint, rest, chains
        spread = constraint.noise.relative
        absent = spread**2 / (1 + spread**2)  # the chance that an all-or-none response is missing
        self._patience = max(FEWEST_MISSES, math.log(FALSE_ALARM, absent)) if absent else FEWEST_MISSES
        self.setting: int | None = None
        self.unvouched: list[int] = []
        self.faulted = False
        self._sizes: deque[float] = deque(maxlen=REMEMBERED)
        self._misses: list[float] = []
        self._successor: tuple[int, float] | None = None
        self._was_clear = False

    @property
    def warned(self) -> bool:
        """Whether a trial that should have evoked it did not, since it was last heard."""
        return self.faulted or bool(self._misses)

    @property
    def due(self) -> bool:
        return self.setting is not None and (self.warned or len(self.unvouched) >= MOST_UNVOUCHED)

    @property
    def distrusted(self) -> bool:
        return len(self._misses) > TRUSTED_MISSES

    def distrusts(self, index: int) -> bool:
        """Whether a trial there is invalid. Those below the known setting must count, to climb back to it."""
        if self.setting is None or not self.distrusted:
            return False
        return index >= self.setting or self._chains.foot(index) != self._chains.foot(self.setting)

    def problem(self, number: int, index: int, reading: float | None) -> str | None:
        """Take in a trial. `reading` is None if the trial is invalid."""
        self.unvouched.append(number)
        if reading is None:
            return None
        size = reading - self.rest.mean
        is_clear = self._is_clear(size)
        could_succeed = is_clear and index != self.setting and (self._was_clear or size >= LARGE_SHARE * self._room)
        if could_succeed:
            self._successor = index, size
        self._was_clear = is_clear
        if self.setting is None:
            self._vouch()
        elif self._chains.foot(index) == self._chains.foot(self.setting):
            noise = self.constraint.noise
            if size >= max(0.0 if noise.measured else HEARD_FLOORS * noise.floor, HEARD_SHARE * fmean(self._sizes)):
                if index == self.setting:
                    self._sizes.extend([*self._misses, size])
                self._vouch()
            elif could_succeed and index < self.setting and len(self.unvouched) > MOST_UNVOUCHED and not self.warned:
                self._vouch()  # drift has put the known setting out of reach, and this is the nearest that may fire
            elif index >= self.setting if self._chains.free_down else index == self.setting:
                return self._miss(size)
        return None

    @property
    def _room(self) -> float:
        return self.constraint.limit - self.rest.mean

    def _is_clear(self, size: float) -> bool:
        return size >= max(CLEAR_FLOORS * self.constraint.noise.floor, CLEAR_SHARE * self._room)

    def _vouch(self) -> None:
        """The sensor can see, so the latest clear response takes over. One that has faded is given up."""
        if self._successor is not None:
            self.setting, self._sizes = self._successor[0], deque([self._successor[1]], maxlen=REMEMBERED)
        elif self._sizes and not self._is_clear(fmean(self._sizes)):
            self.setting = None
        self.unvouched, self._misses, self.faulted, self._successor = [], [], False, None

    def _miss(self, size: float) -> str | None:
        self._misses.append(size)
        if len(self._misses) < self._patience:
            return None
        signal, heard, shown = self.constraint.signal, fmean(self._misses), self.constraint.level
        self.faulted, self._misses, self._successor = True, [], None
        return (
            f"The sensor of {signal} may be blind: a setting that raised it by {shown(fmean(self._sizes), 2)} now "
            f"raises it by {shown(heard, 2)}. {REMEDY} If the subject has changed, start a new run with --after."
        )
