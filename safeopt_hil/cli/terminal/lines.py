"""A run as plain lines, for a log or a pipe."""

import sys
from dataclasses import replace

from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.prompt import MAX_TRIES
from safeopt_hil.analysis.explain import is_timed
from safeopt_hil.cli.console import ConsoleOperator
from safeopt_hil.cli.terminal.picture import progress, take_picture
from safeopt_hil.cli.terminal.view import RunView, dose_question, is_alarming, note_for, offered_range
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.formatting import charge
from safeopt_hil.engine.engine import Engine

PROGRESS_LINES = 10
"""How often in a run the progress is summed up."""


class LinesView(RunView):
    """Every trial gets its lines, except on the simulator, where hundreds pass in a second."""

    def __init__(self, console: ConsoleOperator) -> None:
        super().__init__(console)
        self._out = ConsoleOperator(sys.stdout)
        self._parts_done = 0

    def proposed(self, state: Engine, index: int) -> None:
        if self._in_full(state):
            of_all = "" if is_timed(replace(state.study, trials=state.budget)) else f" of {state.budget}"
            self._out.say(f"Trial {len(state.rows) + 1}{of_all}: {state.study.space.describe(index)}")
            for witness in state.witnesses(index) or ():
                self._out.say(f"  {witness.constraint}: {witness.words}")

    def approve(self, state: Engine, index: int, host: Host) -> bool:
        if not self._confirm:
            return True
        for _ in range(MAX_TRIES):
            answer = self.ask(f"{dose_question(state, index)} (y, n or another amplitude):", host.idle)
            meant = dict.fromkeys(("y", "yes"), offered_range(state, index)) | dict.fromkeys(("n", "no"))
            try:
                return self.settle(state, index, meant.get(answer.casefold(), answer))
            except InputError as error:
                self.say(str(error))
        raise DeviceError(
            f"The dose was neither approved nor vetoed in {MAX_TRIES} tries. Answer y, n or an amplitude."
        )

    def recorded(self, state: Engine, record: r.Record) -> None:
        super().recorded(state, record)
        if isinstance(record, r.Result):
            if self._in_full(state):
                readings = state.rows[record.trial - 1].readings
                values = ", ".join(f"{name} {state.study.level(name, value)}" for name, value in readings.items())
                self._out.say(f"  read {values or 'nothing'}")
            gone = progress(state.study, record.trial, state.budget, state.usage.session_s(record.t))
            if (parts := int(PROGRESS_LINES * gone)) > self._parts_done and state.end is None:
                self._parts_done = parts
                self._progress(state)
        elif (self._in_full(state) or isinstance(record, r.Note)) and (text := note_for(state, record)):
            self._out.say(text)

    def ended(self, state: Engine) -> None:
        if is_alarming(state):
            self._console.ring()

    def close(self) -> None:
        self._out.flush()
        super().close()

    def _in_full(self, state: Engine) -> bool:
        return self._confirm or state.header.backend != "sim"

    def _progress(self, state: Engine) -> None:
        picture = take_picture(state, None)
        best = picture.verdict.best
        facts = [
            f"{picture.certified:,} settings certified",
            f"{charge(picture.charge_pc)} used",
            picture.time_left() if picture.delivered < picture.budget else "",
            picture.standing if best is None else f"best so far {state.study.space.describe(best)}",
        ]
        self._out.say(f"After {picture.trials} trials: {'; '.join(filter(None, facts))}")
