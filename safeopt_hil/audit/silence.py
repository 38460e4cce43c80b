"""Whether a sensor that reads little can see at all: "Silence must be earned" in docs/guarantee.md."""

import math
from collections import defaultdict
from statistics import fmean

from safeopt_hil.audit.rest import Resting
from safeopt_hil.audit.slopes import Chains
from safeopt_hil.domain.study import Constraint, RestLevel, Study

QUIET_SDS = 3.5
NOISE_ALARM = 15
CLEAR_FLOORS, CLEAR_ROOM, CANDIDATE_ROOM, HEARD_FLOORS = 5.5, 0.15, 0.25, 3.5
KNOWN_SIZES, MAX_NOT_VOUCHED_FOR, MISSES_TO_DISTRUST = 4, 8, 3
FEWEST_MISSES_FOR_FAULT, CHANCE_OF_MISSES = 10, 1e-5


class KnownResponse:
    """A response that is evoked again and again, for a constraint with no `alive` signal."""

    def __init__(self, constraint: Constraint, chains: Chains, misses_above: bool) -> None:
        self.constraint, self.chains, self.misses_above = constraint, chains, misses_above
        relative = constraint.noise.relative
        by_chance = math.log(CHANCE_OF_MISSES) / math.log(relative**2 / (1 + relative**2)) if relative else 0
        self.misses_for_fault = max(FEWEST_MISSES_FOR_FAULT, by_chance)
        self.caused_fault = False
        self.start_again()

    def start_again(self) -> None:
        """After its fault nothing is forgotten, not even the misses since, until it has been heard again."""
        if not self.caused_fault:
            self.setting: int | None = None
            self.sizes: list[float] = []
            self.followed_clear = False
            self.forget_misses()

    @property
    def is_missed(self) -> bool:
        return self.caused_fault or bool(self.misses)

    def forget_misses(self) -> None:
        self.candidate: tuple[int, float] | None = None  # a setting and its size
        self.misses: list[float] = []
        self.not_vouched_for = 0

    def take(self, index: int, size: float, room: float) -> None:
        """For an otherwise valid trial."""
        floor, known, chains = self.constraint.noise.floor, self.setting, self.chains
        clear = max(CLEAR_FLOORS * floor, CLEAR_ROOM * room)
        is_candidate = size >= clear and index != known and (size >= CANDIDATE_ROOM * room or self.followed_clear)
        if is_candidate:
            self.candidate = index, size
        self.followed_clear = size >= clear
        least_heard = 0.0 if self.constraint.noise.measured else HEARD_FLOORS * floor
        was_due = self.not_vouched_for > MAX_NOT_VOUCHED_FOR and not self.is_missed
        if known is not None and not (
            chains.lowest(index) == chains.lowest(known)
            and (size >= max(least_heard, fmean(self.sizes) / 2) or (is_candidate and was_due and index < known))
        ):
            if index == known or (self.misses_above and chains.is_at_or_above(index, known)):
                self.misses.append(size)
            return
        if index == known:
            self.sizes = [*self.sizes, *self.misses, size][-KNOWN_SIZES:]
        if self.candidate:
            self.setting, self.sizes = self.candidate[0], [self.candidate[1]]
        elif known is not None and fmean(self.sizes) < clear:
            self.setting = None
        self.caused_fault = False
        self.forget_misses()


class Watch:
    """The three watches on one constraint's sensor."""

    def __init__(self, study: Study, constraint: Constraint, chains: Chains) -> None:
        self.constraint, self.chains = constraint, chains
        misses_above = all(chains.axis in each.worsens_with for each in study.constraints)
        muscle, _, ending = constraint.signal.rpartition("_")
        is_of_doublet = muscle in study.doublets and ending in ("first", "second", "ratio", "suppression")
        self.may_be_blind = constraint.sign > 0 and not is_of_doublet
        self.known = KnownResponse(constraint, chains, misses_above)
        self.start_again()

    def start_again(self) -> None:
        self.lowest_alive = math.inf
        self.lowest_alive_at: dict[int, dict[int, float]] = defaultdict(dict)  # by chain, then by setting
        self.last: float | None = None
        self.noise_cusum = self.frozen_cusum = 0.0
        self.known.start_again()

    def fault(self, index: int, readings: dict[str, float], rest: RestLevel) -> str | None:
        """Takes in an otherwise valid trial."""
        constraint, known, reading = self.constraint, self.known, readings[self.constraint.signal]
        if (alive := constraint.alive) and not self._is_alive(index, readings[alive.signal], alive.at_least):
            return f"{alive.signal} showed that the sensor of {constraint.signal} could not see."
        if self.may_be_blind and self._has_lost_noise(reading, rest):
            return f"The noise of {constraint.signal} had gone."
        if self.may_be_blind and not alive:
            known.take(index, reading - rest.mean, constraint.limit - rest.mean)
            if len(known.misses) >= known.misses_for_fault:
                known.caused_fault = True
                known.forget_misses()
                return f"A known response of {constraint.signal} was missed too often."
        return None

    def _is_alive(self, index: int, value: float, at_least: float) -> bool:
        in_chain = self.lowest_alive_at[self.chains.lowest(index)]
        nearest = sorted(other for other in in_chain if other <= index)[-2:]
        nearby = min((in_chain[other] for other in nearest), default=math.inf)
        if any(value < least < math.inf for least in (at_least, self.lowest_alive / 5, nearby / 3)):
            return False
        self.lowest_alive, in_chain[index] = min(self.lowest_alive, value), min(in_chain.get(index, value), value)
        return True

    def _has_lost_noise(self, reading: float, rest: RestLevel) -> bool:
        floor, last, self.last = self.constraint.noise.floor, self.last, reading
        sd = min(rest.least_sd, floor) if rest.readings else floor / 10
        if sd and last is not None:
            jump = (reading - last) / (2 * sd)
            if abs(reading) < abs(self.constraint.limit) / 10:
                self.noise_cusum = max(self.noise_cusum + math.log(8) - 63 * jump * jump, 0.0)
            elif rest.readings:
                self.frozen_cusum = max(self.frozen_cusum + math.log(64) - 4095 * jump * jump, 0.0)
        return max(self.noise_cusum, self.frozen_cusum) >= NOISE_ALARM


class Silence:
    def __init__(self, study: Study, chains: Chains) -> None:
        self.resting = Resting(study)
        self.watches = [Watch(study, each, chains) for each in self.resting.watched()]
        self.last_readings: dict[str, float] = {}
        self.fault: str | None = None

    def start_again(self) -> None:
        for watch in self.watches:
            watch.start_again()

    def measure_rest(self, readings: dict[str, list[float]], at_seeds: bool) -> None:
        if (signal := self.resting.measure(readings, at_seeds)) is not None:
            self.fault = f"At rest, {signal} was not as the study declares."
        for watch, constraint in zip(self.watches, self.resting.watched(), strict=True):
            watch.constraint = watch.known.constraint = constraint

    def leaves_valid(self, index: int, readings: dict[str, float], otherwise_valid: bool, is_reference: bool) -> bool:
        """Takes in the next trial. It may set `fault`."""
        self.last_readings |= readings
        valid = otherwise_valid
        for watch in self.watches:
            known = watch.known
            known.not_vouched_for += 1
            if otherwise_valid:
                self.fault = watch.fault(index, readings, self.resting.levels[watch.constraint.signal]) or self.fault
            if known.setting is not None and len(known.misses) >= MISSES_TO_DISTRUST and not is_reference:
                valid &= index != known.setting and watch.chains.is_at_or_above(known.setting, index)
        return valid and self.fault is None

    def wanted_repeats(self) -> list[int]:
        """The settings of the known responses that have been missed, or not heard for too long."""
        return [
            known.setting
            for known in (watch.known for watch in self.watches)
            if known.setting is not None and (known.is_missed or known.not_vouched_for >= MAX_NOT_VOUCHED_FOR)
        ]

    def is_quiet(self) -> bool:
        """Whether no miss is outstanding, and every signal was last read at its resting level."""
        return not any(watch.known.is_missed for watch in self.watches) and all(
            abs(self.last_readings.get(signal, rest.mean) - rest.mean) <= QUIET_SDS * rest.sd
            for signal, rest in self.resting.levels.items()
        )
