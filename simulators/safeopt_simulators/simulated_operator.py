"""The person at the virtual bench."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager

from safeopt_devices.errors import DeviceError
from safeopt_simulators.preparation import Preparation


class SimulatedOperator:
    """Moves the electrode when told to, and passes on the subject's ratings. `now` holds the bench still."""

    def __init__(self, now: Callable[[], AbstractContextManager[Preparation]]) -> None:
        self._now = now

    def say(self, text: str) -> None:
        """Nobody is reading."""

    def ask(self, question: str, idle: Callable[[], None]) -> str:
        idle()
        with self._now() as preparation:
            if move := re.fullmatch(r"Move the electrode to (.*), then type its name:", question):
                preparation.connect(move[1])
                return move[1]
            if rating := re.fullmatch(r"Trial ([0-9]+): rate (.+) (?:\([^(]*\)|again to confirm):", question):
                value = preparation.measure([rating[2]], int(rating[1])).get(rating[2])
                return "skip" if value is None else f"{value:g}"
        raise DeviceError(f"The simulated operator cannot answer {question!r}.")
