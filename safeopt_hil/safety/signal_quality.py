"""Whether a trial's readings may be believed: docs/guarantee.md, "Which readings count".

Silence is not safety. A dead sensor or a detached lead also reads "below threshold".
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from safeopt_devices.protocols import CLIPPED, Delivery
from safeopt_hil.domain.doublets import doublet_signals
from safeopt_hil.domain.stimulus import Trial, train_for
from safeopt_hil.domain.study import RestLevel, Study
from safeopt_hil.safety.blindness import AliveWatch, KnownResponse, NoiseWatch
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.delivery import delivery_problem
from safeopt_hil.safety.repeats import watches
from safeopt_hil.safety.rest import Resting, Samples

MOST_INVALID = 5
"""This many trials in a row without their readings are a fault."""
Readings = Mapping[str, float]


class Verdict(NamedTuple):
    """Why a trial certifies nothing, which earlier trials it takes with it, and why the run must stop."""

    invalid: str
    void: tuple[int, ...] = ()
    fault: str | None = None


class SignalQuality:
    """Judges each result from the raw record alone, so that a replay comes to the same verdicts.

    Attributes:
        unchecked: The trials since the last good reference, which the next one vouches for or voids.
        in_doubt: The electrode at which the next reference must be delivered, if its lead may be off.
        caller_delivers: Whether an `Optimizer`'s caller holds the stimulator, and answers for the current.
        checks_silence: False in a journal of format 1, which was made with no `alive` signals or other such checks.
        resting: What is known of the signals with no pulse, and the study as that leaves it.
        rest_due: Whether they must be measured before the next train.
        known: For each constraint that has no `alive` signal, the response that shows that its sensor sees.
    """

    def __init__(self, study: Study, chains: Chains) -> None:
        self._study, self._chains = study, chains
        has_subject = study.limits is not None or study.certificate != "gp"  # and not a function, or a table of ratings
        self._watches = watches(study) if has_subject else []
        self.resting = Resting(study, has_subject)
        self.rest_due = False
        self.known: dict[str, KnownResponse] = {}
        self.watch_anew()
        self._needed = study.needed(in_reference=False), study.needed(in_reference=True)
        self._missed = 0
        self._checked = False
        self.unchecked: list[int] = []
        self.in_doubt: str | None = None
        self.caller_delivers = False
        self.checks_silence = True

    @property
    def rest(self) -> Mapping[str, RestLevel]:
        return self.resting.levels

    @property
    def awaits_floor(self) -> bool:
        """Whether a floor is still to be measured, from the first trials. Until it is, they certify nothing."""
        return self.caller_delivers and self.checks_silence and not self.resting.has_floors

    @property
    def reference_due(self) -> bool:
        reference = self._study.reference
        return reference is not None and (not self._checked or len(self.unchecked) >= max(reference.every - 1, 1))

    def restart(self) -> list[int]:
        """Start afresh, because someone has touched the leads. Returns the trials that were still unchecked."""
        unchecked, self.unchecked = self.unchecked, []
        self._missed, self._checked = 0, False
        return unchecked

    def watch_anew(self) -> None:
        """Forget what the sensors have shown, since the subject may have changed; but not that one seemed blind."""
        chains, derived = self._chains, doublet_signals(self._study.doublets)  # their muscle is watched in their place
        capped = [each for each in self.resting.instruments if each.sign > 0 and each.signal not in derived]
        self._noises = {each.signal: NoiseWatch(each, self.rest[each.signal]) for each in capped}
        self._alives = [AliveWatch(each, each.alive, chains) for each in self._study.constraints if each.alive]
        kept = {signal: known for signal, known in self.known.items() if known.faulted}
        for each in (each for each in capped if each.signal in kept):
            kept[each.signal].constraint, kept[each.signal].rest = each, self.rest[each.signal]
        for watch in self._watches:
            watch.noise = watch.noise and self.resting.noise_of(*watch.signals)
        self.known = {
            each.signal: KnownResponse(each, self.rest[each.signal], chains) for each in capped if not each.alive
        }
        self.known |= kept

    def take_rest(self, readings: Samples, at_seeds: bool) -> str | None:
        """Take in the readings at rest, or those that stand in for them, and say why they are a fault, if they are."""
        problem, self.rest_due = self.resting.measure(readings, at_seeds), False
        self.watch_anew()
        return problem

    def is_silent(self, latest: Readings) -> bool:
        """Whether each signal's last reading lies at rest, and no check is in doubt."""
        if self.in_doubt is not None or any(known.warned for known in self.known.values()):
            return False
        return all(level.is_silent(latest.get(signal, math.inf)) for signal, level in self.rest.items())

    def judge(self, trial: Trial, readings: Readings, delivery: Delivery) -> Verdict | None:
        """None if the trial is valid. `readings` holds only the usable ones."""
        is_reference = trial.purpose == "reference"
        verdicts = (
            self._delivery(trial, delivery, readings),
            self._contact(readings),
            self._clipped(readings),
            self._missing(readings, trial),
            *(self._alive(watch, trial, readings) for watch in self._alives),
            self._reference(trial, readings) if is_reference else None,
            self._repeat(trial, readings),
            None if is_reference or delivery.current_ua is not None else self._unanswered(trial, readings),
        )
        found = [verdict for verdict in verdicts if verdict is not None]
        if self.checks_silence:
            found += self._unseeing(trial, {} if found else readings)
        if is_reference and not found:
            self._checked, self.unchecked, self.in_doubt = True, [], None
        elif self._study.reference is not None:
            self.unchecked.append(trial.number)
        if not found:
            return None
        worst = next((verdict for verdict in found if verdict.fault), found[0])
        return worst._replace(void=tuple(number for verdict in found for number in verdict.void))

    def _alive(self, watch: AliveWatch, trial: Trial, readings: Readings) -> Verdict | None:
        value = readings.get(watch.alive.signal)
        problem = None if value is None else watch.problem(trial.index, value)
        return None if problem is None else Verdict(f"{watch.alive.signal} did not show the stimulus", fault=problem)

    def _unseeing(self, trial: Trial, readings: Readings) -> list[Verdict]:
        """`readings` is empty if the trial is already invalid."""
        found = []
        for signal, known in self.known.items():
            if (problem := known.problem(trial.number, trial.index, readings.get(signal))) is not None:
                found.append(Verdict(f"{signal} no longer responded", tuple(known.unvouched), problem))
            elif known.distrusts(trial.index) and trial.purpose != "reference":
                found.append(Verdict(f"{signal} did not respond where it had before"))
        for signal, watch in self._noises.items():
            if signal in readings and (problem := watch.problem(readings[signal])) is not None:
                found.append(Verdict(f"{signal} had too little noise", fault=problem))
        return found

    def _repeat(self, trial: Trial, readings: Readings) -> Verdict | None:
        repeating = [(watch, equal) for watch in self._watches if (equal := watch.see(trial.number, readings))]
        if not repeating:
            return None
        watch, equal = max(repeating, key=lambda pair: len(pair[1].stuck))
        names = " and ".join(watch.signals)
        if not equal.stuck:
            return Verdict(f"{names} read exactly the same as in the trial before")
        return Verdict(
            "the sensor was stuck",
            equal.stuck,
            f"The sensor is stuck or lags: {names} read exactly the same in {len(equal.stuck)} trials in a row. Check "
            "it with `safeopt-hil monitor`. A live sensor must show its noise: send all the digits, and clamp nothing.",
        )

    def _clipped(self, readings: Readings) -> Verdict | None:
        """To drop the large responses and keep the small ones would make a setting look safer than it is."""
        for each in self._study.constraints:
            if each.sign > 0 and each.signal + CLIPPED in readings:
                return Verdict(
                    f"{each.signal} was clipped",
                    fault=f"The recording of {each.signal} was clipped, so that response may have been far past its "
                    "limit. Look at the subject, and lower the amplifier's gain.",
                )
        return None

    def _unanswered(self, trial: Trial, readings: Readings) -> Verdict | None:
        """With no measured current and no contact signal, only the reference's signal shows that current flowed.

        A lead can come off and touch again between two checks, and each electrode has its own. So a trial that did
        not evoke that signal is checked at once, at its own electrode, and does not count if it should have evoked it.
        """
        study, reference = self._study, self._study.reference
        if reference is None or study.contact is not None or trial.train is None:
            return None
        if (value := readings.get(reference.signal, math.nan)) >= reference.at_least:
            return None
        self._checked, self.in_doubt = False, study.space.electrode_of(trial.index)
        least = train_for(study, reference.index)
        if trial.train.amplitude_ua < least.amplitude_ua or trial.train.width_us < least.width_us:
            return None
        shown = study.level(reference.signal, value)
        return Verdict(f"{reference.signal} read {shown}, so the current may not have flowed")

    def _delivery(self, trial: Trial, delivery: Delivery, readings: Readings) -> Verdict | None:
        """A trial with no reading at all cannot pass for a safe one, so it needs no sign that current flowed."""
        problem = delivery_problem(trial.train, delivery) if trial.train else None
        is_shown = self._study.contact or self._study.reference or self.caller_delivers
        if delivery.current_ua is None and readings and not is_shown:
            problem = problem or (
                "The stimulator measured no current, so a detached lead would pass for a safe setting. "
                "Add a contact or a reference check to the study."
            )
        return None if problem is None else Verdict("its delivery was not confirmed", fault=problem)

    def _contact(self, readings: Readings) -> Verdict | None:
        contact = self._study.contact
        if contact is None or (value := readings.get(contact.signal)) is None:
            return None
        low = -math.inf if contact.at_least is None else contact.at_least
        high = math.inf if contact.at_most is None else contact.at_most
        if low <= value <= high:
            return None
        shown = partial(self._study.level, contact.signal)
        bound = f"at least {shown(low, 6)}" if value < low else f"at most {shown(high, 6)}"
        return Verdict(
            "the contact check failed",
            fault=f"The contact check failed: {contact.signal} read {shown(value)} and must be {bound}. "
            "Check the leads.",
        )

    def _missing(self, readings: Readings, trial: Trial) -> Verdict | None:
        needed, unasked = self._needed[trial.purpose == "reference"], () if trial.rated else self._study.rated
        excused = {*unasked, *(watch.alive.signal for watch in self._alives if not self.checks_silence)}
        missing = ", ".join(signal for signal in needed if signal not in readings and signal not in excused)
        self._missed = self._missed + 1 if missing else 0
        if not missing:
            return None
        fault = (
            f"{self._missed} trials in a row gave no usable reading of {missing}. Check with `safeopt-hil monitor` "
            "that the sensor gives finite readings, under the names that the study uses."
        )
        return Verdict(f"it has no usable reading of {missing}", fault=fault if self._missed >= MOST_INVALID else None)

    def _reference(self, trial: Trial, readings: Readings) -> Verdict | None:
        reference = self._study.reference
        if reference is None or (value := readings.get(reference.signal, math.inf)) >= reference.at_least:
            return None
        where, shown = self._study.space.describe(trial.index), partial(self._study.level, reference.signal)
        return Verdict(
            "the reference check failed",
            tuple(self.restart()),
            f"The reference check failed ({where}): {reference.signal} read {shown(value)} and must be at least "
            f"{shown(reference.at_least, 6)}. The readings since the last good check are void. Check the leads and the "
            "sensor. If the reference cannot evoke that response there, use a contact check instead.",
        )
