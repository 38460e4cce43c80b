"""What both displays share."""

from collections.abc import Callable

from safeopt_hil.cli.console import ConsoleOperator
from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Space
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs.observer import Observer
from safeopt_hil.safety.refusal import Reason


class RunView(Observer):
    """An observer of the run that is also its operator."""

    def __init__(self, console: ConsoleOperator) -> None:
        self._console = console
        self._confirm = True  # until the run's opening record says whether new highest doses need approval

    def recorded(self, state: Engine, record: r.Record) -> None:
        if isinstance(record, r.Opening):
            self._confirm = record.confirm

    def say(self, text: str) -> None:
        self._console.say(text)

    def ask(self, question: str, idle: Callable[[], None]) -> str:
        return self._console.ask(question, idle)

    def close(self) -> None:
        """Finish writing, and leave the terminal as it was. This may block, so it comes after the stop."""
        self._console.flush()


def short_setting(space: Space, index: int) -> str:
    """A setting in few words: an axis goes unnamed where its value or its unit tells which it is."""
    setting = space.setting(index)
    return ", ".join(
        f"{axis.name} " * (axis.name in ("gap", "pulses")) + axis.label(setting[axis.name])
        for axis in space.axes
        if len(axis) > 1 or axis.name == "amplitude"
    )


def note_for(state: Engine, record: r.Record) -> str | None:
    """What the operator should hear of a record, besides its readings."""
    match record:
        case r.Note():
            return record.text
        case r.Refusal():
            what = (
                "a proposal"
                if record.setting is None
                else short_setting(state.study.space, state.study.space.index(record.setting))
            )
            return f"Vetoed {what}." if record.reason == Reason.VETOED else f"Refused {what}. {record.detail}"
    return None


def dose_question(state: Engine, index: int) -> str:
    return f"New highest dose: {short_setting(state.study.space, index)}. Deliver it?"
