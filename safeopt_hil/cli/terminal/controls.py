"""What the keys mean. One thread presses them, one draws, and the run's own waits for the answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from safeopt_hil.cli.keyboard import END, ENTER, STOP_KEYS, edit
from safeopt_hil.domain.errors import InputError

STOP_ALWAYS = END + STOP_KEYS
GO_ON = "g"
"""It ends a pause. It is neither a key that pauses nor next to one, so a double tap or a slip leaves the run paused."""


@dataclass
class Question:
    """Answered by a typed line or, if it has `choices`, by y or n. Only keys pressed once it is `shown` count.

    Attributes:
        choices: What y and n do, and any other key that is on offer.
        act: For a question that the operator called up: it is given the answer, and may raise InputError.
        problem: What was wrong with the last answer.
    """

    text: str
    choices: Mapping[str, str] = field(default_factory=dict)
    shown: bool = False
    typed: str = ""
    answered: bool = False
    act: Callable[[str], object] | None = None
    problem: str = ""


@dataclass
class Keys:
    """`forms` gives the question that a key calls up, if any. That is the `entry`, and comes before the run's own."""

    stop: Callable[[], None]
    forms: Callable[[str], Question | None] = lambda key: None
    paused: bool = False
    question: Question | None = None
    entry: Question | None = None

    @property
    def holding(self) -> bool:
        """No train starts while the operator is typing an order, and so not watching the subject."""
        return self.paused or self.entry is not None

    def press(self, keys: str) -> None:
        """The run's question is looked up once, so that keys which came together cannot answer the next one too."""
        if any(key in STOP_ALWAYS for key in keys):
            self.stop()
            return
        asked = self.question
        for key in keys:
            question = self.entry or asked
            if question is not None and not question.choices:
                self._type(question, key)
            elif key in "qQ":
                self.stop()
            elif key in " pP":
                self.paused = True
            elif key.lower() == GO_ON:
                self.paused = False
            elif key in "yYnN":
                self._choose(question, key.lower())
            elif self.entry is None:
                self.entry = self.forms(key.lower())
                if self.entry is not None and asked is not None:
                    asked.shown = False

    def _type(self, question: Question, key: str) -> None:
        if question.shown and not question.answered:
            question.typed = edit(question.typed, key)
            if key in ENTER:
                self._answer(question, wanted=bool(question.typed.strip()))

    def _choose(self, question: Question | None, key: str) -> None:
        if question is not None and question.shown and not question.answered:
            question.typed = key
            self._answer(question, wanted=key == "y")

    def _answer(self, question: Question, wanted: bool) -> None:
        """An order is given before its entry closes, so that no train slips in between."""
        try:
            if question.act is not None and wanted:
                question.act(question.typed.strip())
        except InputError as error:
            question.problem = str(error)
            return
        question.answered, self.entry = True, None
