"""What every simulated subject offers, whether it is a model or a recording."""

import random
from abc import ABC, abstractmethod
from collections.abc import Mapping

from safeopt_devices.protocols import Train
from safeopt_hil.domain.space import Floats, Value
from safeopt_hil.domain.study import Contact, Study

ARTIFACT_MARGIN = 3
"""A stimulus artifact is at least this many times the least that its `alive` check accepts."""


def wanted_signals(study: Study) -> tuple[str, ...]:
    """The responses that a study needs of a subject. The contact signal is not a response."""
    reference = [study.reference.signal] if study.reference else []
    return tuple(dict.fromkeys([*study.signals, *reference, *study.doublets]))


class Subject(ABC):
    """Answers trains with noisy readings. The same seed and the same calls give the same readings.

    Attributes:
        signals: The names of its readings.
        mapping: Lines that say, in words, how it serves the study's electrodes and signals.
    """

    def __init__(self, study: Study, responses: tuple[str, ...], seed: int) -> None:
        self._seed = seed
        self._random = random.Random(f"noise {seed}")
        self._contact = study.contact if study.contact and study.contact.signal not in responses else None
        self._alive = {each.alive.signal: each.alive for each in study.constraints if each.alive}
        checks = [*([self._contact.signal] if self._contact else []), *self._alive]
        self.signals = tuple(dict.fromkeys([*responses, *checks]))
        self.mapping: list[str] = []

    @abstractmethod
    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        """Each response's mean at every setting, as flat arrays in the order of the study's space."""

    @abstractmethod
    def _responses(self, setting: Mapping[str, Value] | None, time_s: float) -> dict[str, float]:
        """One noisy reading of each response."""

    def reseed(self, seed: int | str) -> None:
        """Keep the subject and draw other noise, as a resumed run needs."""
        self._random = random.Random(f"noise {self._seed} again {seed}")

    def sample(self, setting: Mapping[str, Value] | None, time_s: float = 0.0) -> dict[str, float]:
        """Readings at a setting as `Optimizer.ask` gives it. None means that no current flowed."""
        readings = self._responses(setting, time_s)
        for signal, alive in self._alive.items():
            size = max(ARTIFACT_MARGIN * alive.at_least, 1.0) if setting else 0.0
            readings.setdefault(
                signal, size * self._random.uniform(0.95, 1.05) + alive.at_least * self._random.random() / 10
            )
        if self._contact and self._contact.signal not in readings:
            good, bad, scatter = _contact_levels(self._contact)
            readings[self._contact.signal] = (good if setting else bad) + scatter * self._random.uniform(-1, 1)
        return readings

    def at_rest(self) -> dict[str, float]:
        return self.sample(None)

    def respond(self, electrode: str, train: Train | None, time_s: float = 0.0) -> dict[str, float]:
        """Readings after this train at this electrode. None means that no current flowed."""
        if train is None:
            return self.sample(None, time_s)
        setting: dict[str, Value] = {
            "electrode": electrode,
            "amplitude": train.amplitude_ua,
            "pulse_width": train.width_us,
            "frequency": 1e6 / train.period_us,
            "pulses": train.pulses,
            "gap": train.gap_us,
            "polarity": train.polarity,
        }
        return self.sample(setting, time_s)


def _contact_levels(contact: Contact) -> tuple[float, float, float]:
    """The signal with the lead on, with it off, and its scatter."""
    low, high = contact.at_least, contact.at_most
    if high is None:
        room = abs(low or 1.0)
        return (low or 0.0) + room, (low or 0.0) - 0.9 * room, 0.05 * room
    room = abs(high or 1.0) / 2 if low is None else (high - low) / 2
    return high - room, high + 20 * (room or 1.0), 0.05 * room
