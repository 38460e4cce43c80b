"""What the keys mean. One thread presses them, one draws, and the run's own waits for the answers."""

from collections.abc import Callable
from dataclasses import dataclass

from safeopt_hil.cli.keyboard import END, ENTER, ESCAPE, STOP_KEYS, edit

STOP_ALWAYS = ESCAPE + END + STOP_KEYS
GO_ON = "g"
"""It ends a pause. It is neither a key that pauses nor next to one, so a double tap or a slip leaves the run paused."""


@dataclass
class Question:
    """Answered by a typed line or, if `yes_or_no`, by one key. Only keys pressed once it is `shown` count."""

    text: str
    yes_or_no: bool = False
    shown: bool = False
    typed: str = ""
    answered: bool = False


@dataclass
class Controls:
    stop: Callable[[], None]
    paused: bool = False
    question: Question | None = None

    def press(self, keys: str) -> None:
        """The question is looked up once, so that keys which came together cannot answer the next one too."""
        question = self.question
        for key in keys:
            if key in STOP_ALWAYS:
                self.stop()
            elif question is not None and not question.yes_or_no:
                if question.shown and not question.answered:
                    question.typed, question.answered = edit(question.typed, key), key in ENTER
            elif key in "qQ":
                self.stop()
            elif key in " pP":
                self.paused = True
            elif key.lower() == GO_ON:
                self.paused = False
            elif key in "yYnN" and question is not None and question.shown and not question.answered:
                question.typed, question.answered = key.lower(), True
