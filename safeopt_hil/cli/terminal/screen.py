"""The live view. The run's own thread never touches the terminal: one thread draws, and another reads the keys."""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from threading import Event, Thread

from rich.console import Console, Group
from rich.live import Live

from safeopt_devices.host import POLL_S, Host
from safeopt_hil.cli.console import ConsoleOperator
from safeopt_hil.cli.keyboard import END, Keyboard
from safeopt_hil.cli.terminal.bars import literal
from safeopt_hil.cli.terminal.controls import Keys, Question
from safeopt_hil.cli.terminal.forms import RANGE, form
from safeopt_hil.cli.terminal.layout import Layout, ViewState
from safeopt_hil.cli.terminal.picture import Picture, take_picture
from safeopt_hil.cli.terminal.view import RunView, dose_question, is_alarming, note_for, offered_range
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import InputError
from safeopt_hil.engine.engine import Engine

FRAME_S = 0.25
"""The time between frames when nothing happens, and between pictures of a simulated run."""
NOTE_TRIALS = 5
"""A message stays in view for this many trials."""
_WITHIN = "within"
"""Stands for the answer to a question of approval, once a typed range has taken in its dose."""


class ScreenView(RunView):
    """It takes over the terminal from `started` to `ended`. Before and after, the plain console is used."""

    def __init__(self, console: ConsoleOperator) -> None:
        super().__init__(console)
        self._host = Host()
        self._keys = Keys(lambda: self._host.abort.set(), self._form)
        self._state: Engine
        self._ring = False
        self._picture: Picture | None = None
        self._taken_s = 0.0  # on the run's clock
        self._due_s = 0.0  # on the real one
        self._current = False  # whether the picture shows the train that is about to fire
        self._fired = False
        self._notes: deque[tuple[int, str]] = deque(maxlen=4)
        self._trial = self._asked_about = 0
        self._warnings: list[str] = []
        self._changed, self._over = Event(), Event()
        self._threads: list[Thread] = []

    def started(self, state: Engine, host: Host) -> None:
        self._state, self._host = state, host
        self._update_picture(state, None)
        listening = Event()
        self._threads = [Thread(target=self._supervise, args=(job, listening)) for job in (self._listen, self._draw)]
        for thread in self._threads:
            thread.start()

    def proposed(self, state: Engine, index: int) -> None:
        self._trial = len(state.rows) + 1
        hurried = state.header.backend == "sim" and not (self._keys.holding or self._confirm)
        self._current = False
        if not hurried or time.monotonic() >= self._due_s:
            self._update_picture(state, index)

    def approve(self, state: Engine, index: int, host: Host) -> bool:
        if not self._confirm:
            return True
        self._asked_about = index
        choices = {"y": "approve", RANGE: "other range", "n": "veto"}
        answer = self._answer(Question(dose_question(state, index), choices), host.idle)
        if answer in choices:
            return self.settle(state, index, offered_range(state, index) if answer == "y" else None)
        return answer == _WITHIN

    def paused(self) -> bool:
        held = self._keys.holding and self._current
        if not held and self._current:
            self._fired = True
            self._changed.set()
        return held

    def recorded(self, state: Engine, record: r.Record) -> None:
        super().recorded(state, record)
        if text := note_for(state, record):
            self._add_note(text)
        if isinstance(record, r.Ceiling | r.Unveto | r.Lapse) and self._keys.holding and self._picture:
            self._update_picture(state, self._picture.upcoming)  # no proposal will redraw it

    def ended(self, state: Engine) -> None:
        if state.end is not None and state.end.output != "off":
            self._warnings = state.end.problems
        self._ring = is_alarming(state)
        self._leave()

    def say(self, text: str) -> None:
        (self._add_note if self._live else super().say)(text)

    def ask(self, question: str, idle: Callable[[], None]) -> str:
        return self._answer(Question(question), idle) if self._live else super().ask(question, idle)

    def close(self) -> None:
        self._leave()
        for thread in self._threads:
            thread.join()
        super().close()

    @property
    def _live(self) -> bool:
        return bool(self._threads) and not self._over.is_set()

    def _leave(self) -> None:
        self._over.set()
        self._changed.set()

    def _update_picture(self, state: Engine, upcoming: int | None) -> None:
        self._picture = take_picture(state, upcoming)
        self._taken_s, self._due_s = self._host.clock.now(), time.monotonic() + FRAME_S
        self._current, self._fired = True, False
        self._changed.set()

    def _add_note(self, text: str) -> None:
        self._notes.append((self._trial, text))
        self._changed.set()

    def _form(self, key: str) -> Question | None:
        asked = self._keys.question
        if key == RANGE and asked is not None and key in asked.choices:

            def approve(typed: str) -> None:
                asked.typed = _WITHIN if self.settle(self._state, self._asked_about, typed) else ""
                asked.answered = True

            return Question("Approve up to this amplitude:", shown=True, act=approve)
        try:
            return form(key, self._state, self.controls)
        except InputError as error:
            self._add_note(str(error))
            return None

    def _answer(self, question: Question, idle: Callable[[], None]) -> str:
        self._keys.question = question
        self._changed.set()
        try:
            while not question.answered:
                idle()
                time.sleep(POLL_S)
            idle()
            return question.typed.strip()
        finally:
            self._keys.question = None
            self._changed.set()

    def _supervise(self, job: Callable[[Event], None], listening: Event) -> None:
        """Run a thread's job. If it ends before the run does, abort: the operator can no longer see or stop the run."""
        try:
            with contextlib.suppress(OSError):
                job(listening)
        finally:
            listening.set()
            if not self._over.is_set():
                self._host.abort.set()

    def _listen(self, listening: Event) -> None:
        with Keyboard() as keyboard:
            listening.set()
            while not self._over.is_set():
                if keys := keyboard.read(POLL_S):
                    self._keys.press(keys)
                    self._changed.set()
                if keys == END:
                    return

    def _draw(self, listening: Event) -> None:
        listening.wait()  # so that no key is offered before it works
        console = Console(force_terminal=True, force_interactive=True, highlight=False)
        with Live(
            console=console, screen=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        ) as live:
            while not self._over.is_set():
                self._changed.clear()
                view = self._view_state()
                live.update(Group(*Layout(view, console).frame()))
                if view.question is not None and not view.question.shown:
                    view.question.shown = True
                    console.bell()
                live.refresh()
                self._over.wait(4 * POLL_S)  # however fast things change, drawing leaves the processor to the run
                self._changed.wait(0 if self._over.is_set() else FRAME_S)
        if self._ring:
            console.bell()
        notes = [literal(text, "yellow") for text in self._view_state().notes]  # these stay once the view closes
        console.print(Group(*notes, *(literal(text, "bold red") for text in self._warnings)))

    def _view_state(self) -> ViewState:
        assert self._picture is not None
        return ViewState(
            picture=self._picture,
            since_s=self._host.clock.now() - self._taken_s,
            fired=self._fired and self._picture.backend != "sim",
            paused=self._keys.paused,
            stopping=self._host.abort.is_set(),
            question=self._keys.entry or self._keys.question,
            is_entry=self._keys.entry is not None,
            waiting=self.controls.waiting,
            notes=[text for trial, text in self._notes.copy() if trial > self._trial - NOTE_TRIALS],
        )
