"""Whether a trial's readings may be believed. Silence is not safety: a dead sensor also reads "below threshold"."""

import math
from dataclasses import dataclass, field

from safeopt_devices.protocols import Delivery, Train
from safeopt_hil.safety.delivery import delivery_problem
from safeopt_hil.study.resolved import Noise, Study
from safeopt_hil.trials import Trial

MOST_INVALID = 5
"""This many trials in a row without their readings are a fault."""
STUCK_ALL = 5
STUCK_ONE = 8
"""This many equal readings in a row, of all the instruments or of one constraint's, are a fault."""


@dataclass(frozen=True)
class Verdict:
    """Why a trial certifies nothing, which earlier trials it takes with it, and why the run must stop."""

    invalid: str
    void: tuple[int, ...] = ()
    fault: str | None = None


@dataclass
class _Watch:
    """Counts equal readings. A coarse sensor repeats itself by chance, so each run that ends earns it more patience."""

    signals: tuple[str, ...]
    patience: int
    noise: Noise | None = None
    values: tuple[float, ...] = ()
    trials: list[int] = field(default_factory=list)
    longest: int = 0

    def see(self, trial: Trial) -> Verdict | None:
        values = tuple(trial.readings[signal] for signal in self.signals)
        if values != self.values or (self.noise is not None and self.noise.sd(values[0]) == 0):
            self.longest = max(self.longest, len(self.trials) - 1)
            self.values, self.trials = values, [trial.number]
            return None
        self.trials.append(trial.number)
        names = " and ".join(self.signals)
        if len(self.trials) < self.patience + 2 * self.longest:
            return Verdict(f"{names} read exactly the same as in the trial before")
        stuck, self.values, self.trials = tuple(self.trials), (), []
        return Verdict(
            "the sensor was stuck",
            stuck,
            f"The sensor is stuck: {names} read exactly the same in {len(stuck)} trials in a row. "
            "Check its leads and its program with `safeopt-hil monitor`.",
        )


class Screening:
    """Judges each result from the raw record alone, so that a replay comes to the same verdicts.

    Attributes:
        unchecked: The trials since the last good reference, which the next one vouches for or voids.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._watches = _watches(study)
        self._invalid = 0
        self._checked = False
        self.unchecked: list[int] = []

    @property
    def reference_due(self) -> bool:
        reference = self._study.reference
        return reference is not None and (not self._checked or len(self.unchecked) >= max(reference.every - 1, 1))

    def restart(self) -> list[int]:
        """The leads have been handled, so no later reference can vouch for the unchecked trials. Returns them."""
        unchecked, self.unchecked = self.unchecked, []
        self._invalid, self._checked = 0, False
        return unchecked

    def judge(self, trial: Trial, train: Train, delivery: Delivery, is_reference: bool) -> Verdict | None:
        """None if the trial is valid. `trial.readings` holds only the finite readings."""
        study = self._study
        verdict = self._delivery(train, delivery) or self._contact(trial) or self._missing(trial, is_reference)
        if verdict is None and is_reference:
            verdict = self._reference(trial)
        if verdict is None:
            found = [each for watch in self._watches if (each := watch.see(trial)) is not None]
            verdict = max(found, key=lambda each: len(each.void), default=None)
        if is_reference and verdict is None:
            self._checked, self.unchecked = True, []
        elif study.reference is not None:
            self.unchecked.append(trial.number)
        return verdict

    def _delivery(self, train: Train, delivery: Delivery) -> Verdict | None:
        problem = delivery_problem(train, delivery)
        if delivery.current_ua is None and self._study.contact is None and self._study.reference is None:
            problem = problem or (
                "The stimulator measured no current, so a detached lead would pass for a safe setting. "
                "Add a contact or a reference check to the study."
            )
        return None if problem is None else Verdict("its delivery was not confirmed", fault=problem)

    def _contact(self, trial: Trial) -> Verdict | None:
        contact = self._study.contact
        if contact is None or (value := trial.readings.get(contact.signal)) is None:
            return None
        low = -math.inf if contact.at_least is None else contact.at_least
        high = math.inf if contact.at_most is None else contact.at_most
        if low <= value <= high:
            return None
        bound = f"at least {low:g}" if value < low else f"at most {high:g}"
        return Verdict(
            "the contact check failed",
            fault=f"The contact check failed: {contact.signal} read {value:.3g} and must be {bound}. Check the leads.",
        )

    def _missing(self, trial: Trial, is_reference: bool) -> Verdict | None:
        study = self._study
        checks = (study.contact, study.reference if is_reference else None)
        needed = dict.fromkeys([*study.signals, *(check.signal for check in checks if check is not None)])
        missing = ", ".join(signal for signal in needed if signal not in trial.readings)
        self._invalid = self._invalid + 1 if missing else 0
        if not missing:
            return None
        fault = (
            f"{self._invalid} trials in a row gave no usable reading of {missing}. Check with `safeopt-hil monitor` "
            "that the sensor gives finite readings, under the names that the study uses."
        )
        return Verdict(f"it has no usable reading of {missing}", fault=fault if self._invalid >= MOST_INVALID else None)

    def _reference(self, trial: Trial) -> Verdict | None:
        reference = self._study.reference
        if reference is None or (value := trial.readings[reference.signal]) >= reference.at_least:
            return None
        return Verdict(
            "the reference check failed",
            tuple(self.restart()),
            f"The reference check failed: {reference.signal} read {value:.3g} and must be at least "
            f"{reference.at_least:g}. The readings since the last good check are void. Check the leads and the sensor.",
        )


def _watches(study: Study) -> list[_Watch]:
    """A person may well give the same rating again and again, so rated signals are not watched."""
    rated = {name for sensor in study.sensors if sensor.rated for name in sensor.signal_names() or study.signals}
    measured = tuple(signal for signal in study.signals if signal not in rated)
    noises = {each.signal: each.noise for each in study.constraints if each.signal not in rated}
    watches = [_Watch((signal,), STUCK_ONE, noise) for signal, noise in noises.items()]
    if len(measured) > 1:
        watches.append(_Watch(measured, STUCK_ALL))
    elif measured and not watches:
        watches.append(_Watch(measured, STUCK_ONE))
    return watches
