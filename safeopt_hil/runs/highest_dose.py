"""Which trains go further than any before them, so that the operator can be asked first."""

from collections.abc import Sequence

from safeopt_devices.protocols import Train
from safeopt_hil.domain.space import Space
from safeopt_hil.engine.history import Row


class HighestDoses:
    """The most that each electrode has been given in this run, with each polarity."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._most: dict[tuple[str, str], tuple[float, ...]] = {}
        self._seen = 0

    def passed_by(self, index: int, train: Train, rows: Sequence[Row]) -> bool:
        """Whether this train goes further in any way than the run's trials that have a result."""
        for row in rows[self._seen :]:
            if row.result is not None and row.train is not None:
                key, dose = (self._space.electrode_of(row.index), row.train.polarity), _dose(row.train)
                self._most[key] = tuple(map(max, dose, self._most.get(key, dose)))
        self._seen = len(rows)
        most = self._most.get((self._space.electrode_of(index), train.polarity))
        return most is None or any(now > before for now, before in zip(_dose(train), most, strict=True))


def _dose(train: Train) -> tuple[float, ...]:
    """The current, the charge per phase, the pulses, their rate, and the charge in all and per second."""
    phase_pc = train.amplitude_ua * train.width_us
    rate = 1 / train.period_us if train.pulses > 1 else 0.0
    return train.amplitude_ua, phase_pc, train.pulses, rate, phase_pc * train.pulses, phase_pc * rate
