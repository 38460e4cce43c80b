"""Whether a trial's readings may be believed. Silence is not safety: a dead sensor also reads "below threshold"."""

import math
from dataclasses import dataclass, replace

from safeopt_devices.protocols import CLIPPED, Delivery, Train
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.delivery import delivery_problem
from safeopt_hil.safety.repeats import watches

MOST_INVALID = 5
"""This many trials in a row without their readings are a fault."""


@dataclass(frozen=True)
class Verdict:
    """Why a trial certifies nothing, which earlier trials it takes with it, and why the run must stop."""

    invalid: str
    void: tuple[int, ...] = ()
    fault: str | None = None


class Screening:
    """Judges each result from the raw record alone, so that a replay comes to the same verdicts.

    Attributes:
        unchecked: The trials since the last good reference, which the next one vouches for or voids.
        in_doubt: The electrode at which the next reference must be delivered, if its lead may be off.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._watches = watches(study)
        self._invalid = 0
        self._checked = False
        self.unchecked: list[int] = []
        self.in_doubt: str | None = None

    @property
    def reference_due(self) -> bool:
        reference = self._study.reference
        return reference is not None and (not self._checked or len(self.unchecked) >= max(reference.every - 1, 1))

    def restart(self) -> list[int]:
        """The leads have been handled, so no later reference can vouch for the unchecked trials. Returns them."""
        unchecked, self.unchecked = self.unchecked, []
        self._invalid, self._checked = 0, False
        return unchecked

    def judge(self, trial: Observation, train: Train, delivery: Delivery, is_reference: bool) -> Verdict | None:
        """None if the trial is valid. `trial.readings` holds only the finite readings."""
        study, repeat = self._study, self._repeat(trial)
        verdicts = [self._delivery(train, delivery), self._contact(trial), self._clipped(trial)]
        verdicts += [self._missing(trial, is_reference), self._reference(trial) if is_reference else None, repeat]
        if not is_reference and delivery.current_ua is None and study.contact is None:
            verdicts.append(self._unanswered(trial, train))
        found = [verdict for verdict in verdicts if verdict is not None]
        if is_reference and not found:
            self._checked, self.unchecked, self.in_doubt = True, [], None
        elif study.reference is not None:
            self.unchecked.append(trial.number)
        if not found:
            return None
        worst = next((verdict for verdict in found if verdict.fault), found[0])
        return replace(worst, void=tuple(sorted({number for verdict in found for number in verdict.void})))

    def _repeat(self, trial: Observation) -> Verdict | None:
        seen = [(*watch.see(trial.number, trial.readings), " and ".join(watch.signals)) for watch in self._watches]
        repeats, stuck, names = max(seen, key=lambda each: (len(each[1]), each[0]), default=(False, (), ""))
        if not stuck:
            return Verdict(f"{names} read exactly the same as in the trial before") if repeats else None
        return Verdict(
            "the sensor was stuck",
            stuck,
            f"The sensor is stuck or lags: {names} read exactly the same in {len(stuck)} trials in a row. Check it "
            "with `safeopt-hil monitor`. A live sensor must show its noise: send all the digits, and clamp nothing.",
        )

    def _clipped(self, trial: Observation) -> Verdict | None:
        """To drop the large responses and keep the small ones would make a setting look safer than it is."""
        for each in self._study.constraints:
            if each.sign > 0 and each.signal + CLIPPED in trial.readings:
                return Verdict(
                    f"{each.signal} was clipped",
                    fault=f"The recording of {each.signal} was clipped, so that response may have been far past its "
                    "limit. Look at the subject, and lower the amplifier's gain.",
                )
        return None

    def _unanswered(self, trial: Observation, train: Train) -> Verdict | None:
        """Only the reference's signal can show that current flowed in this trial.

        A lead can come off and touch again between two checks, and each electrode has its own. So a trial that did
        not evoke that signal is checked at once, at its own electrode, and does not count if it should have evoked it.
        """
        study, reference = self._study, self._study.reference
        if reference is None or (value := trial.readings.get(reference.signal, math.nan)) >= reference.at_least:
            return None
        self._checked, self.in_doubt = False, study.space.electrode_of(trial.index)
        least = train_for(study, reference.index)
        if train.amplitude_ua < least.amplitude_ua or train.width_us < least.width_us:
            return None
        return Verdict(f"{reference.signal} read {value:.3g}, so the current may not have flowed")

    def _delivery(self, train: Train, delivery: Delivery) -> Verdict | None:
        problem = delivery_problem(train, delivery)
        if delivery.current_ua is None and self._study.contact is None and self._study.reference is None:
            problem = problem or (
                "The stimulator measured no current, so a detached lead would pass for a safe setting. "
                "Add a contact or a reference check to the study."
            )
        return None if problem is None else Verdict("its delivery was not confirmed", fault=problem)

    def _contact(self, trial: Observation) -> Verdict | None:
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

    def _missing(self, trial: Observation, is_reference: bool) -> Verdict | None:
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

    def _reference(self, trial: Observation) -> Verdict | None:
        reference = self._study.reference
        if reference is None or (value := trial.readings.get(reference.signal, math.inf)) >= reference.at_least:
            return None
        where = self._study.space.describe(trial.index)
        return Verdict(
            "the reference check failed",
            tuple(self.restart()),
            f"The reference check failed ({where}): {reference.signal} read {value:.3g} and must be at least "
            f"{reference.at_least:g}. The readings since the last good check are void. Check the leads and the sensor. "
            "If the reference cannot evoke that response there, use a contact check instead.",
        )
