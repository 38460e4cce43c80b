"""What both displays share."""

from collections.abc import Callable

from safeopt_hil.cli.console import ConsoleOperator
from safeopt_hil.domain import orders
from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Space
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs.observer import Observer

RANGE_FACTOR = 2
"""With `--confirm`, the range on offer reaches this many times the amplitude that is asked about."""


class RunView(Observer):
    """An observer of the run that is also its operator."""

    def __init__(self, console: ConsoleOperator) -> None:
        self._console = console
        self._confirm = True  # until the run's opening record says whether new highest doses need approval

    def recorded(self, state: Engine, record: r.Record) -> None:
        if isinstance(record, r.Opening):
            self._confirm = record.confirm

    def settle(self, state: Engine, index: int, up_to: float | str | None) -> bool:
        """Approve up to this amplitude, or no further, and say whether that takes in this setting. Raises InputError.

        If not, the veto starts just above the range, or each level in between would be asked about in turn.
        """
        top = state.supervisor.orders.approved_up_to if up_to is None else self.controls.approve_up_to(up_to)
        setting, amplitudes = state.study.space.setting(index), state.study.space.axis("amplitude").numbers
        if float(setting["amplitude"]) <= top:
            return True
        if top >= amplitudes[0]:
            self.controls.veto(setting | {"amplitude": float(amplitudes[amplitudes > top][0])})
        return False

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
            return f"Vetoed {what}." if orders.is_order(record) else f"Refused {what}. {record.detail}"
        case r.Lapse():  # the run's own note tells of it
            return None
    return orders.describe(record, state.study.space)


def offered_range(state: Engine, index: int) -> float:
    """The amplitude up to which the operator is asked to approve, when this setting goes beyond what they have."""
    space = state.study.space
    allowed = space.axis("amplitude").numbers[space.positions_on("amplitude", space.allowed.nonzero()[0])]
    return float(allowed[allowed <= RANGE_FACTOR * float(space.setting(index)["amplitude"])].max())


def dose_question(state: Engine, index: int) -> str:
    """A range holds at every value of the other axes, so the question names their highest."""
    space = state.study.space
    others = [axis for axis in space.axes if len(axis) > 1 and axis.name != "amplitude"]
    highest = [f"{axis.name} up to {axis.label(axis.values[-1])}" for axis in others if axis.ordered]
    scope = [f"any {axis.name}" for axis in others if not axis.ordered] + highest
    top = space.axis("amplitude").label(offered_range(state, index))
    where = f" ({', '.join(scope)})" if scope else ""
    return f"New highest dose: {short_setting(space, index)}. Deliver it, and go on up to {top}{where}?"


def is_alarming(state: Engine) -> bool:
    """Whether the run has ended in a way that calls for the operator."""
    return state.end is not None and (state.end.ended in ("halted", "fault") or state.end.output != "off")
