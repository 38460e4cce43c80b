"""What a run lends to a rig that delivers its own pulses, and whose results may come when none is awaited."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from safeopt_hil.domain.records import Record, Stamp
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs.journal import Journal


class Desk(NamedTuple):
    """For use on the run's own thread. `write` journals a record, and then applies it to `state`."""

    state: Engine
    journal: Journal
    stamp: Callable[[], Stamp]
    write: Callable[[Record], None]


@runtime_checkable
class Outside(Protocol):
    def join_run(self, desk: Desk) -> None:
        """The journal has been begun."""
