"""The ask-and-tell interface, for callers who own the loop."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress

from safeopt_hil.domain.errors import Halted, InputError, SettingError
from safeopt_hil.domain.observation import LARGEST_READING, Observation
from safeopt_hil.domain.space import Setting
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.witness import Witness
from safeopt_hil.search.state import Search
from safeopt_hil.search.strategies import MOST_REFUSALS, Strategy
from safeopt_hil.search.view import View


class Optimizer:
    """Proposes settings and takes in readings. It never touches a device.

    Args:
        seed: For the strategy's random numbers.
        strategy: An object with `propose(view, rng)`, in place of the one that the study names.
        enforce: False lets `ask` give uncertified settings and never halts. Only for baselines in simulation.

    Attributes:
        trials: How many trials have been told.
        refused: How many proposals were not certified, and so not given.
        ended: Why `ask` last gave None: "budget", "converged" or "stalled".
    """

    def __init__(self, study: Study, seed: int = 0, *, strategy: Strategy | None = None, enforce: bool = True) -> None:
        self.study = study
        self.trials = 0
        self.refused = 0
        self.ended: str | None = None
        self._enforce = enforce
        self._baseline = not enforce
        self._since: tuple[float, float] | None = None
        self._search = Search(study, seed, strategy)

    @property
    def _current(self) -> Search:
        """The search, once certificates older than `valid_for` have lapsed. One clock sleeps and the other can jump."""
        if (
            self._since
            and max(time.monotonic() - self._since[0], time.time() - self._since[1]) > self.study.valid_for_s
        ):
            self.lapse()
        return self._search

    @property
    def view(self) -> View:
        return self._current.view

    @property
    def notes(self) -> tuple[str, ...]:
        """What the readings have shown about the study's assumptions, short of a halt."""
        return tuple(self._search.certifier.notes)

    def ask(self, *, enforce: bool | None = None) -> Setting | None:
        """The next setting to try, or None when the search has ended. Raises Halted after a halt."""
        self._baseline = not (self._enforce if enforce is None else enforce)
        self._raise_halt()
        search, space = self._current, self.study.space
        self.ended = "budget" if self.trials >= self.study.trials else None
        for _ in range(0 if self.ended else MOST_REFUSALS):
            if (proposal := search.propose()) is None:
                break
            try:
                index = space.index(proposal)
            except SettingError:
                pass
            else:
                if space.allowed[index] if self._baseline else search.certifier.holds(index):
                    return space.setting(index)
            self.refused += 1
        self.ended = self.ended or ("converged" if search.converged else "stalled")
        return None

    def tell(self, setting: Mapping[str, object], readings: Mapping[str, float]) -> None:
        """Report a trial. Raises Halted, after keeping the readings, if they say that it is not safe to go on.

        Readings that are absent or not finite raise InputError, and nothing is taken from that trial.
        """
        trial = Observation(self.trials + 1, self.study.space.index(setting), self._numbers(readings))
        self._search.certifier.ledger.watched = not self._baseline
        if problem := self._problem(trial.readings):
            self._search.certifier.screen(trial)
        else:
            self._current.record(trial)
            self._since = self._since or (time.monotonic(), time.time())
            self.trials += 1
        self._raise_halt()
        if problem:
            raise problem

    def guide(self, setting: Mapping[str, object], readings: Mapping[str, float]) -> None:
        """Report a trial from an earlier day. It steers the search, certifies nothing and costs no trial."""
        if problem := self._problem(values := self._numbers(readings)):
            raise problem
        self._search.guide(self.study.space.index(setting), values)

    def lapse(self) -> None:
        """Start again from the seeds, as after a change of posture. The readings so far still steer the search."""
        self._search.lapse()
        self._since = None

    def best(self) -> Setting | None:
        """The setting in S_t with the highest lower bound on the objective. None if a halt has barred them all.

        After a lapse it may be one that was certified before; `is_certified` tells.
        """
        index = self._search.best()
        return None if index is None else self.study.space.setting(index)

    def is_certified(self, setting: Mapping[str, object]) -> bool:
        """Whether it is in S_t. What is not a setting of the study never is."""
        try:
            return self._current.certifier.holds(self.study.space.index(setting))
        except SettingError:
            return False

    def witnesses(self, setting: Mapping[str, object]) -> tuple[Witness, ...] | None:
        """Why it is in S_t, for each constraint; None if it is not."""
        return self._current.certifier.witnesses(self.study.space.index(setting))

    def _numbers(self, readings: Mapping[str, float]) -> dict[str, float]:
        values = dict.fromkeys(self.study.signals, math.nan)
        for signal in values:
            with suppress(LookupError, TypeError, ValueError, OverflowError):
                values[signal] = float(readings[signal])
        return values

    def _problem(self, values: Mapping[str, float]) -> InputError | None:
        if missing := [signal for signal, value in values.items() if not abs(value) <= LARGEST_READING]:
            return InputError(f"There is no finite reading of {', '.join(missing)}. The trial was left out; repeat it.")
        return None

    def _raise_halt(self) -> None:
        if (halt := self._search.certifier.halt) is not None:
            raise Halted(halt)
