"""A run's history together with its search: what the loop, the live view and the report look at."""

from collections.abc import Callable, Sequence
from pathlib import Path

from safeopt_devices.protocols import Train
from safeopt_hil.domain import records as r
from safeopt_hil.domain.observation import LARGEST_READING
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.folder import open_run
from safeopt_hil.runs.history import History, Row
from safeopt_hil.runs.journal import JournalError
from safeopt_hil.runs.paths import Place
from safeopt_hil.safety.refusal import Reason
from safeopt_hil.search.state import Search


class RunState(History):
    """`vetoed` holds the settings, by number, that the operator has turned down."""

    def __init__(self, study: Study, header: r.Header) -> None:
        self.search = Search(study, header.seed)
        self.vetoed: set[int] = set()
        self._highest: dict[tuple[str, str], tuple[float, ...]] = {}
        super().__init__(study, header, self.search.certifier, self.search)

    def holds(self, index: int) -> bool:
        return self.search.certifier.holds(index)

    def apply(self, record: r.Record) -> None:
        match record:
            case r.Guide():
                if not all(
                    abs(record.readings.get(name, float("inf"))) <= LARGEST_READING for name in self.study.signals
                ):
                    raise JournalError("A guide in the journal lacks a reading that the study needs.")
                self.search.guide(self.index_of(record.setting), record.readings)
            case r.Placed():
                self.search.placed = record.electrode
            case r.Refusal(reason=Reason.VETOED, setting=dict(setting)):
                self.vetoed.add(index := self.index_of(setting))
                self.search.avoid(index)
        super().apply(record)
        self.search.budget = self.budget - len(self.rows)

    def is_highest_dose(self, index: int, train: Train) -> bool:
        """Whether this goes further in any way than its electrode has gone in this run, with this polarity."""
        most = self._highest.get((self.study.space.electrode_of(index), train.polarity))
        return most is None or any(now > before for now, before in zip(_dose(train), most, strict=True))

    def _result(self, row: Row, result: r.Result) -> None:
        super()._result(row, result)
        key, dose = (self.study.space.electrode_of(row.index), row.train.polarity), _dose(row.train)
        self._highest[key] = tuple(map(max, dose, self._highest.get(key, dose)))


def _dose(train: Train) -> tuple[float, ...]:
    """The current, the charge per phase, the pulses, their rate, and the charge in all and per second."""
    phase_pc = train.amplitude_ua * train.width_us
    rate = 1 / train.period_us if train.pulses > 1 else 0.0
    return train.amplitude_ua, phase_pc, train.pulses, rate, phase_pc * train.pulses, phase_pc * rate


def replay(
    study: Study, records: Sequence[r.Record], each: Callable[[RunState], None] = lambda state: None
) -> RunState:
    """The state after these records, of which the first is the header."""
    assert isinstance(records[0], r.Header)
    state = RunState(study, records[0])
    for record in records:
        state.apply(record)
        each(state)
    return state


def read_run(folder: Place, each: Callable[[RunState], None] = lambda state: None) -> RunState:
    """Read a run folder back, also while the run goes on. Opens no port, and runs no code that the study names.

    `each` is called after every record, which is then `state.last`.
    """
    return replay(*open_run(Path(folder)), each)
