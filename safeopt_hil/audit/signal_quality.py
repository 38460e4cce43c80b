"""Whether a trial is valid, and when a reference check is due: "Which readings count" in docs/guarantee.md."""

import math
from collections.abc import Set

from safeopt_hil.domain.records import Intent, Result
from safeopt_hil.domain.study import Study

MAX_WITHOUT_READINGS = 5
CURRENT_TOLERANCE, CURRENT_TOLERANCE_UA = 0.1, 5
STUCK_SEVERAL, STUCK_ONE, PATIENCE_PER_REPEAT = 9, 14, 3


class Group:
    """Signals that are watched together for repeats, and their current run of equal trials."""

    def __init__(self, signals: set[str]) -> None:
        self.signals = signals
        self.first: dict[str, float] = {}
        self.first_trial = self.equal_trials = self.most_repeats = 0

    def is_repeat(self, trial: int, readings: dict[str, float], noiseless: set[str]) -> bool:
        """A signal whose declared noise is 0 at its reading may repeat, but only where it is watched alone."""
        if self._is_passed_over(readings):
            return False
        shared = self.signals & readings.keys() & self.first.keys()
        comparable = len(shared) > 1 if len(self.signals) > 1 else bool(shared - noiseless)
        if comparable and all(readings[name] == self.first[name] for name in shared):
            self.equal_trials += 1
            return True
        self.most_repeats = max(self.most_repeats, trial - self.first_trial - 1)
        self.first, self.first_trial, self.equal_trials = readings, trial, 1
        return False

    def _is_passed_over(self, readings: dict[str, float]) -> bool:
        return len(self.signals & readings.keys()) < min(len(self.signals), 2)

    def is_stuck(self) -> bool:
        allowed = STUCK_SEVERAL if len(self.signals) > 1 else STUCK_ONE
        return self.equal_trials >= allowed + PATIENCE_PER_REPEAT * self.most_repeats


def meets_subject(study: Study) -> bool:
    return study.certificate != "gp" or study.limits is not None


def watched_groups(study: Study, rated: Set[str]) -> list[set[str]]:
    needed = set(study.needed(in_reference=True))
    groups = [{each.signal} for each in study.constraints]
    groups += [
        {each.signal, each.alive.signal} for each in study.constraints if each.alive and each.signal not in rated
    ]
    groups += [names for sensor in study.sensors if len(names := needed & set(sensor.signal_names() or ())) > 1]
    if not rated >= set(study.signals):
        groups.append(needed)
    return [signals - rated for signals in groups if signals - rated and meets_subject(study)]


class SignalQuality:
    def __init__(self, study: Study, needs_current: bool) -> None:
        self.study, self.groups = study, [Group(signals) for signals in watched_groups(study, study.rated)]
        self.needs_current = needs_current and not (study.contact or study.reference)
        self.fault: str | None = None
        self.in_doubt: str | None = None  # an electrode
        self.repeated: list[int] = []  # the trials that the latest one repeats
        self.start_again()

    def start_again(self) -> None:
        """At the start, a resume or a move. A failed check is a fault, so a resume follows it too."""
        self.unchecked: list[int] = []
        self.without_readings, self.check_due = 0, True

    def resume(self) -> None:
        """A sensor that is still stuck gives only invalid trials, and as many again before the next fault."""
        self.fault, self.repeated = None, []
        for group in self.groups:
            group.equal_trials = 0

    def is_valid(self, intent: Intent, index: int, result: Result, readings: dict[str, float]) -> bool:
        """Screens the next trial, given its usable readings. It may set `fault`."""
        study, reference, is_check = self.study, self.study.reference, intent.purpose == "reference"
        complete = all(
            name in readings or (name in study.rated and not intent.rated) for name in study.needed(is_check)
        )
        self.without_readings = 0 if complete else self.without_readings + 1
        noiseless = {each.signal for each in study.constraints if not each.noise.variance(readings.get(each.signal, 1))}
        self.repeated = [
            group.first_trial for group in self.groups if group.is_repeat(intent.trial, readings, noiseless)
        ]
        self.fault = self._fault(intent, result, readings)
        valid = complete and not self.repeated and self.fault is None
        if reference is None:
            return valid
        evoked = readings.get(reference.signal, -math.inf) >= reference.at_least
        if evoked or is_check or result.current_ua is not None or study.contact or study.limits is None:
            return valid
        # Nothing shows that current flowed, so only a train too weak to evoke the reference's signal stays valid.
        self.check_due, self.in_doubt = True, study.space.electrode_of(index)
        dose, needed = study.space.setting(index), study.space.setting(reference.index)
        return valid and any(float(dose[name]) < float(needed[name]) for name in ("amplitude", "pulse_width"))

    def count_towards_check(self, intent: Intent, valid: bool) -> None:
        """Only a reference check that is valid by every rule shows that the trials before it were delivered."""
        if intent.purpose == "reference" and valid:
            self.unchecked, self.check_due, self.in_doubt = [], False, None
        elif self.study.reference:
            self.unchecked.append(intent.trial)
            self.check_due |= len(self.unchecked) >= self.study.reference.every - 1

    def _fault(self, intent: Intent, result: Result, readings: dict[str, float]) -> str | None:
        contact, current_ua = self.study.contact, result.current_ua
        if self.without_readings >= MAX_WITHOUT_READINGS:
            return f"{MAX_WITHOUT_READINGS} trials in a row lacked a reading."
        if any(each.sign > 0 and f"{each.signal}_clipped" in readings for each in self.study.constraints):
            return "A constraint's recording was clipped."
        if self.study.limits and result.pulses not in (None, intent.train["pulses"]):
            return "The pulse count was wrong."
        if self.study.limits and current_ua is not None:
            asked_ua = float(intent.train["amplitude_ua"])
            if abs(current_ua - asked_ua) > CURRENT_TOLERANCE * asked_ua + CURRENT_TOLERANCE_UA:
                return "The measured current was off."
        if current_ua is None and self.needs_current and readings:
            return "Nothing showed that current flowed."
        if contact and (touch := readings.get(contact.signal)) is not None:
            too_low = contact.at_least is not None and touch < contact.at_least
            if too_low or (contact.at_most is not None and touch > contact.at_most):
                return "The contact signal was out of its bounds."
        check = self.study.reference if intent.purpose == "reference" else None
        if check and readings.get(check.signal, math.inf) < check.at_least:
            return "A reference check evoked too little."
        return "A sensor was stuck." if any(group.is_stuck() for group in self.groups) else None
