"""The operator's orders to a run that is going on: checked, and made into records."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import NoReturn

from safeopt_devices.units import parse_number, parse_quantity, typed_unit
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.orders import OWN_VETO
from safeopt_hil.engine.engine import Engine
from safeopt_hil.safety.refusal import Reason
from safeopt_hil.study.problems import hint, spelled

EVERY = "all"
_UNSTAMPED = r.Stamp(t=0.0, wall=0.0)


class Controls:
    """An observer's or an Optimizer's `controls`. An order that cannot be followed raises InputError.

    In a run, any thread may give one. It is journalled, and comes into force, before the next train.
    An amplitude is text with its unit, or a number of microamps.
    """

    def __init__(self) -> None:
        self._engine: Engine | None = None
        self._given: Callable[[], None] = _not_begun
        self._queue: deque[r.Record] = deque()

    def connect(self, state: Engine, given: Callable[[], None] = lambda: None) -> None:
        """For whoever drives the engine, and will `take` the orders. `given` is called after each one."""
        self._engine, self._given, self._queue = state, given, deque()

    @property
    def waiting(self) -> int:
        """How many orders have not been taken yet."""
        return len(self._queue)

    def take(self, now: r.Stamp) -> list[r.Record]:
        return [self._queue.popleft().model_copy(update=now) for _ in range(self.waiting)]

    def lower_ceiling(self, electrode: str, amplitude: float | str) -> None:
        """Allow no more than this on an electrode, on every configuration that uses a contact, or on "all"."""
        electrodes, top = self._electrodes(electrode), self._amplitude(amplitude)
        ceilings, axis = self._state.supervisor.orders.ceilings, self._state.study.space.axis("amplitude")
        if top > (present := max(ceilings.get(name, axis.numbers[-1]) for name in electrodes)):
            raise InputError(
                f"{axis.label(top)} is above the present ceiling of {axis.label(present)}. Check the unit. "
                "To raise a ceiling of your own, lift it first."
            )
        self._give(r.Ceiling(**_UNSTAMPED, electrodes=electrodes, amplitude=top))

    def lift_ceiling(self, electrode: str) -> None:
        """Take back `lower_ceiling`. The study's limits and the certificates still hold."""
        electrodes = self._electrodes(electrode)
        self._give(r.Ceiling(**_UNSTAMPED, electrodes=electrodes, amplitude=None))

    def veto(self, setting: Mapping[str, object]) -> None:
        """Rule out this setting, and every one that is no milder."""
        space = self._state.study.space
        values = space.setting(space.index(setting))
        self._give(r.Refusal(**_UNSTAMPED, setting=values, reason=Reason.VETOED.value, detail=OWN_VETO))

    def undo_veto(self, setting: Mapping[str, object] | None = None) -> None:
        """Take back the veto of this setting or, by default, the latest that stands. A halt's bar is no veto."""
        space, vetoed = self._state.study.space, self._state.supervisor.orders.vetoed
        named = [index for index in vetoed if setting is None or index == space.index(setting)]
        if not named:
            raise InputError("There is no veto to undo." if setting is None else "That setting has no veto of its own.")
        self._give(r.Unveto(**_UNSTAMPED, setting=space.setting(named[-1])))

    def approve_up_to(self, amplitude: float | str) -> float:
        """Approve every setting of up to this amplitude, in place of any earlier range. Returns it in microamps."""
        top, axis = self._amplitude(amplitude), self._state.study.space.axis("amplitude")
        limits = self._state.study.limits
        if top > (most := limits.amplitude_ua if limits else math.inf):
            raise InputError(f"{axis.label(top)} is above the study's limit of {axis.label(most)}. Check the unit.")
        self._give(r.Range(**_UNSTAMPED, up_to=top))
        return top

    def note(self, text: str) -> None:
        """Put the operator's own words in the journal."""
        if not 0 < len(text := str(text).strip()) <= r.MAX_TEXT:
            raise InputError(f"A note has from 1 to {r.MAX_TEXT:,} characters, and this has {len(text):,}.")
        self._give(r.Comment(**_UNSTAMPED, text=text))

    def subject_moved(self) -> None:
        """Every certificate lapses, and the result rests on the trials that follow. The earlier ones only guide."""
        self._give(r.Lapse(**_UNSTAMPED, reason="moved"))

    def _give(self, record: r.Record) -> None:
        self._queue.append(record)
        self._given()

    @property
    def _state(self) -> Engine:
        return self._engine or _not_begun()

    def _electrodes(self, typed: str) -> list[str]:
        space = self._state.study.space
        self._require_amplitudes()
        contacts = space.array.contacts if space.array else ()
        known = dict.fromkeys([*space.electrodes, *contacts])
        name = spelled(str(typed).strip(), known)
        if name is None and str(typed).strip().casefold() == EVERY:
            return list(space.electrodes)
        if name is None:
            raise InputError(f"There is no electrode {typed!r:.60}. {hint(str(typed), [*known, EVERY])}")
        if space.array and name in contacts:
            return [each for each, shares in space.array.configurations.items() if name in dict(shares)]
        return [name]

    def _amplitude(self, typed: float | str) -> float:
        self._require_amplitudes()
        axis, has_unit = self._state.study.space.axis("amplitude"), bool(typed_unit(typed))
        try:
            amplitude = parse_quantity(typed, "uA") if has_unit else parse_number(typed)
        except ValueError as error:
            raise InputError(f"{error}. Give an amplitude such as {axis.label(axis.values[0])}.") from None
        if amplitude < 0 or (not has_unit and 0 < amplitude < axis.numbers[0]):
            raise InputError(f"The amplitudes start at {axis.label(axis.values[0])}. Give {typed} with its unit, or 0.")
        return amplitude

    def _require_amplitudes(self) -> None:
        if "amplitude" not in self._state.study.space.names:
            raise InputError("This study has no axis called amplitude. Veto a setting instead.")


def _not_begun() -> NoReturn:
    raise InputError("The run has not begun. Give orders from the observer's `started` onwards.")
