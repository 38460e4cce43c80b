"""How a display, or a script, follows a run and has a say in it."""

from functools import cached_property

from safeopt_devices.host import Host
from safeopt_hil.domain.records import Record
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs.controls import Controls


class Observer:
    """Override what you need. An exception from any method stops the output and ends the run as a fault.

    `started`, `proposed` and `recorded` may run on a worker thread, where they can take their time without delaying
    a stop. The state does not change during a call.
    """

    @cached_property
    def controls(self) -> Controls:
        """The operator's orders: a ceiling, an undone veto, a note, an approved range, a subject that has moved."""
        return Controls()

    def started(self, state: Engine, host: Host) -> None:
        """The devices are open and the journal is begun. `host.abort.set()`, from any thread, stops the run."""

    def proposed(self, state: Engine, index: int) -> None:
        """This setting has passed the first check, and fires after the rest. `state.witnesses(index)` says why."""

    def approve(self, state: Engine, index: int, host: Host) -> bool:
        """Asked before each new highest dose on an electrode, unless `controls.approve_up_to` has covered it.

        True approves this dose alone, and False is a veto. Call `host.idle()` while waiting.
        """
        return True

    def paused(self) -> bool:
        """Polled just before each train, which is held back while this is true. Must not block."""
        return False

    def recorded(self, state: Engine, record: Record) -> None:
        """A record is in the journal: an intent, a result, a refusal, a note. `state` may be a few records ahead."""

    def ended(self, state: Engine) -> None:
        """The output has been stopped. `state.end` says how the run ended."""


def approves_everything(observer: Observer) -> bool:
    """Whether it has no `approve` of its own."""
    return getattr(observer.approve, "__func__", None) is Observer.approve
