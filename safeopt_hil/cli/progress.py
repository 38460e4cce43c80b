"""A run's progress: a bar on a terminal, plain lines anywhere else or where the operator is asked questions."""

import shutil
import sys
import time

from safeopt_devices.host import Host
from safeopt_hil.cli.console import Writer, printable
from safeopt_hil.runs import records as r
from safeopt_hil.runs.observer import Observer
from safeopt_hil.runs.state import RunState

BAR_WIDTH = 20
REDRAW_S = 0.05
SIMULATED_LINES = 10
"""The simulator is too quick to follow trial by trial, so it prints about this many lines."""


class Progress(Observer):
    def __init__(self) -> None:
        self._writer = Writer(sys.stderr)
        self._as_bar = False
        self._drawn = ""
        self._drawn_at = 0.0

    def started(self, state: RunState, host: Host) -> None:
        study = state.study
        asks = study.block_trials is not None or any(sensor.rated for sensor in study.sensors)
        self._as_bar = sys.stderr.isatty() and not (asks and state.header.backend not in r.SIMULATED)

    def recorded(self, state: RunState, record: r.Record) -> None:
        match record:
            case r.Result():
                self._trial(state, record.trial)
            case r.Note():
                self._line(record.text)
            case r.Refusal():
                where = f" {state.study.space.describe(state.index_of(record.setting))}" if record.setting else ""
                self._line(f"Refused{where}: {record.detail}")

    def ended(self, state: RunState) -> None:
        if self._drawn:
            self._writer.write("\n")
        self._writer.flush(1.0)

    def _trial(self, state: RunState, number: int) -> None:
        row, total = state.rows[number - 1], max(state.budget, number)
        readings = ", ".join(f"{name} {row.readings[name]:.3g}" for name in state.study.signals if name in row.readings)
        words = f"{number}/{total}  {state.study.space.describe(row.index)}: {readings or 'no readings'}"
        if self._as_bar:
            if number == total or time.monotonic() - self._drawn_at >= REDRAW_S:
                self._draw(f"[{'#' * (BAR_WIDTH * number // total):-<{BAR_WIDTH}}] {words}")
        elif state.header.backend != "sim" or number % max(total // SIMULATED_LINES, 1) == 0:
            self._line(f"Trial {words}")

    def _draw(self, bar: str) -> None:
        bar = printable(bar).replace("\n", " ")[: shutil.get_terminal_size().columns - 1]
        self._writer.write(f"\r{bar:<{len(self._drawn)}}")
        self._drawn, self._drawn_at = bar, time.monotonic()

    def _line(self, text: str) -> None:
        wipe = f"\r{'':<{len(self._drawn)}}\r" if self._drawn else ""
        self._writer.write(f"{wipe}{printable(text)}\n{self._drawn}")
        self._writer.flush(REDRAW_S)  # so that it comes before the next question
