"""What the operator has ruled out, and has approved: docs/guarantee.md, "The operator's orders"."""

import math
from collections.abc import Callable

from safeopt_devices.protocols import Train
from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Space
from safeopt_hil.domain.stimulus import Trial, train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.certificate import Certificate
from safeopt_hil.safety.refusal import Reason, Refused


class HighestDoses:
    """For each electrode and polarity, the most of each measure of dose in the trains that were added."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._most: dict[tuple[str, str], tuple[float, ...]] = {}

    def add(self, index: int, train: Train) -> None:
        key, dose = (self._space.electrode_of(index), train.polarity), _dose(train)
        self._most[key] = tuple(map(max, dose, self._most.get(key, dose)))

    def cover(self, index: int, train: Train) -> bool:
        most = self._most.get((self._space.electrode_of(index), train.polarity))
        return most is not None and all(now <= before for now, before in zip(_dose(train), most, strict=True))


class Orders:
    """They only ever hold a train back, and outlast every lapse and resume.

    Attributes:
        vetoed: The vetoes that stand, oldest first.
        ceilings: By electrode, the highest amplitude that the operator allows.
        needs_approval: Whether each train must be within `approved_up_to` or `approved`.
    """

    def __init__(self, study: Study, certificate: Certificate) -> None:
        self._study, self._space, self._certificate = study, study.space, certificate
        self.vetoed: list[int] = []
        self.ceilings: dict[str, float] = {}
        self.needs_approval = False
        self.approved_up_to = -math.inf
        self.approved = HighestDoses(study.space)

    def apply(self, record: r.Record, index_of: Callable[[r.Values], int]) -> None:
        match record:
            case r.Refusal(reason=Reason.VETOED, setting=dict(setting)):
                # A proposal that a veto refuses is journalled as vetoed too. It is no new veto, to be undone by itself.
                if not self._certificate.no_milder(index := index_of(setting), self.vetoed):
                    self.vetoed.append(index)
            case r.Unveto():
                undone = index_of(record.setting)
                self.vetoed = [index for index in self.vetoed if index != undone]
            case r.Ceiling(amplitude=None):
                self.ceilings = {name: top for name, top in self.ceilings.items() if name not in record.electrodes}
            case r.Ceiling(amplitude=float(top)):
                self.ceilings |= {name: min(top, self.ceilings.get(name, top)) for name in record.electrodes}
            case r.Range():
                self.approved_up_to = record.up_to
            case r.Approval():
                index = index_of(record.setting)
                self.approved.add(index, train_for(self._study, index))

    def refusal(self, index: int) -> Refused | None:
        """Why the operator has ruled this setting out, if so."""
        if self._certificate.no_milder(index, self.vetoed):
            return Refused(Reason.VETOED, "The operator has vetoed it, or a setting that is no stronger.")
        ceiling = self.ceilings.get(self._space.electrode_of(index))
        if ceiling is not None and not float(self._space.setting(index)["amplitude"]) <= ceiling:
            return Refused(Reason.CEILING, "It is above the ceiling that the operator has set for its electrode.")
        return None

    def is_approved(self, trial: Trial) -> bool:
        """Whether its train is within what has been approved."""
        train = trial.train
        return train is None or train.amplitude_ua <= self.approved_up_to or self.approved.cover(trial.index, train)


def _dose(train: Train) -> tuple[float, ...]:
    """The current, the charge per phase, the pulses, their rate, and the charge in all and per second."""
    phase_pc = train.amplitude_ua * train.width_us
    rate = 1 / train.period_us if train.pulses > 1 else 0.0
    return train.amplitude_ua, phase_pc, train.pulses, rate, phase_pc * train.pulses, phase_pc * rate
