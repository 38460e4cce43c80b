"""Whether a trial is valid, and when a reference check is due: "Which readings count" in docs/guarantee.md."""

import math
from dataclasses import dataclass, field

from safeopt_hil.domain.records import Intent, Result
from safeopt_hil.domain.study import Study

MAX_READING = 1e30
MAX_WITHOUT_READINGS = 5
CURRENT_TOLERANCE, CURRENT_TOLERANCE_UA = 0.1, 5
FEWEST_EQUAL = {"several": 2, "one": 8}
MOST_EQUAL = {"several": 9, "one": 14}
PATIENCE_PER_REPEAT = 3


def usable(result: Result) -> dict[str, float]:
    return {name: value for name, value in result.readings.items() if value is not None and abs(value) <= MAX_READING}


@dataclass
class Group:
    """Signals that are watched together for repeats. `equal` numbers the current run of equal trials."""

    signals: frozenset[str]
    first: dict[str, float] = field(default_factory=dict)
    equal: list[int] = field(default_factory=list)
    most_repeats: int = 0

    @property
    def kind(self) -> str:
        return "several" if len(self.signals) > 1 else "one"

    def is_repeat(self, number: int, readings: dict[str, float]) -> bool:
        shared = self.signals & readings.keys() & self.first.keys()
        if len(shared) >= min(2, len(self.signals)) and all(readings[name] == self.first[name] for name in shared):
            self.equal.append(number)
            return True
        self.most_repeats = max(self.most_repeats, len(self.equal) - 1)
        self.first, self.equal = readings, [number]
        return False

    @property
    def is_stuck(self) -> bool:
        return len(self.equal) >= MOST_EQUAL[self.kind] + PATIENCE_PER_REPEAT * self.most_repeats


def _groups(study: Study) -> list[Group]:
    if study.certificate == "gp" and study.limits is None:
        return []
    rated = {name for sensor in study.sensors if sensor.rated for name in sensor.signal_names() or ()}
    groups = [{constraint.signal} for constraint in study.constraints]
    groups += [set(names) for sensor in study.sensors if len(names := sensor.signal_names() or ()) > 1]
    if not rated.issuperset(study.signals):
        groups.append({*study.signals, *(check.signal for check in (study.contact, study.reference) if check)})
    return [Group(signals) for signals in {frozenset(group - rated) for group in groups} if signals]


class Screening:
    def __init__(self, study: Study, needs_current: bool) -> None:
        self.study, self.groups = study, _groups(study)
        self.needs_current = needs_current and not (study.contact or study.reference)
        self.fault: str | None = None
        self.in_doubt: str | None = None
        self.start_again()

    def start_again(self) -> None:
        """At the start, a resume or a move. A failed check is a fault, so a resume follows it too."""
        self.unchecked: list[int] = []
        self.without_readings = 0
        self.check_due = True

    def is_valid(self, intent: Intent, electrode: str, result: Result) -> bool:
        """Screens the next trial. It may set `fault`."""
        study, readings = self.study, usable(result)
        checks = (study.contact, study.reference if intent.purpose == "reference" else None)
        complete = readings.keys() >= {*study.signals, *(check.signal for check in checks if check)}
        self.without_readings = 0 if complete else self.without_readings + 1
        noiseless = {each.signal for each in study.constraints if not each.noise.variance(readings.get(each.signal, 1))}
        telling = {name: value for name, value in readings.items() if name not in noiseless}
        repeats = [group for group in self.groups if group.is_repeat(intent.trial, telling)]
        self.fault = self._fault(intent, result, readings)
        valid = complete and not repeats and self.fault is None
        return self._track_reference(intent, electrode, result, valid)

    def _fault(self, intent: Intent, result: Result, readings: dict[str, float]) -> str | None:
        contact, reference, current_ua = self.study.contact, self.study.reference, result.current_ua
        if self.without_readings >= MAX_WITHOUT_READINGS:
            return f"{MAX_WITHOUT_READINGS} trials in a row lacked a reading."
        if any(each.sign > 0 and f"{each.signal}_clipped" in readings for each in self.study.constraints):
            return "A constraint's recording was clipped."
        if intent.train and result.pulses not in (None, intent.train["pulses"]):
            return "The pulse count was wrong."
        if intent.train and current_ua is not None:
            asked_ua = float(intent.train["amplitude_ua"])
            if abs(current_ua - asked_ua) > CURRENT_TOLERANCE * asked_ua + CURRENT_TOLERANCE_UA:
                return "The measured current was off."
        if current_ua is None and self.needs_current:
            return "Nothing showed that current flowed."
        if contact and (touch := readings.get(contact.signal)) is not None:
            too_low = contact.at_least is not None and touch < contact.at_least
            if too_low or (contact.at_most is not None and touch > contact.at_most):
                return "The contact signal was out of its bounds."
        if (
            reference
            and intent.purpose == "reference"
            and readings.get(reference.signal, math.inf) < reference.at_least
        ):
            return "A reference check evoked too little."
        return "A sensor was stuck." if any(group.is_stuck for group in self.groups) else None

    def _track_reference(self, intent: Intent, electrode: str, result: Result, valid: bool) -> bool:
        """Returns whether the trial is still valid."""
        if (reference := self.study.reference) is None:
            return valid
        if intent.purpose == "reference" and valid:
            self.unchecked, self.check_due, self.in_doubt = [], False, None
            return True
        self.unchecked.append(intent.trial)
        self.check_due |= len(self.unchecked) >= reference.every - 1
        evoked = usable(result).get(reference.signal, -math.inf) >= reference.at_least
        if evoked or intent.purpose == "reference" or result.current_ua is not None or self.study.contact:
            return valid
        self.check_due, self.in_doubt = True, electrode
        space = self.study.space
        dose, needed = space.setting(space.index(intent.setting)), space.setting(reference.index)
        return valid and any(
            float(dose[name]) < float(needed[name]) for name in ("amplitude", "pulse_width") if name in dose
        )
