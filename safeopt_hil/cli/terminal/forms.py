"""The orders that can be given from the keyboard: what each key asks, and what is done with the answer."""

import re
from functools import partial

from safeopt_hil.cli.terminal.controls import Question
from safeopt_hil.cli.terminal.view import short_setting
from safeopt_hil.domain.errors import InputError
from safeopt_hil.engine.engine import Engine
from safeopt_hil.runs.controls import EVERY, Controls

OFFERED = {"c": "ceiling", "u": "undo veto", "a": "add note", "m": "moved"}
RANGE = "r"
_YES_OR_NO = {"y": "yes", "n": "no"}
_CEILING = re.compile(r"(?:(?P<electrode>.*\S)\s+)?(?P<amplitude>none|[-+]?[0-9.,]+\s*[^\W\d]*)", re.IGNORECASE)


def form(key: str, state: Engine, controls: Controls) -> Question | None:
    """The question that this key calls up. Raises InputError if there is nothing for it to do."""
    space = state.study.space
    match key:
        case "c":
            text = f"Ceiling, as in {_example(state)} ({EVERY} means every electrode, and none lifts it):"
            return Question(text, shown=True, act=partial(_set_ceiling, state, controls))
        case "u":
            if not (vetoed := state.supervisor.orders.vetoed):
                raise InputError("There is no veto to undo.")
            text, setting = f"Undo the veto of {short_setting(space, vetoed[-1])}?", space.setting(vetoed[-1])
            return Question(text, _YES_OR_NO, shown=True, act=lambda _: controls.undo_veto(setting))
        case "a":
            return Question("Note:", shown=True, act=controls.note)
        case "m":
            text = "Did the subject move? The climb starts again, and the result rests on what follows."
            return Question(text, _YES_OR_NO, shown=True, act=lambda _: controls.subject_moved())
    return None


def _example(state: Engine) -> str:
    space = state.study.space
    index = state.rows[-1].index if state.rows else int(state.study.seeds[0])
    return f"{space.electrode_of(index)} {space.axis('amplitude').label(space.setting(index)['amplitude'])}".strip()


def _set_ceiling(state: Engine, controls: Controls, typed: str) -> None:
    match = _CEILING.fullmatch(typed)
    if match is None or (match["electrode"] is None and len(state.study.space.electrodes) > 1):
        raise InputError(f"Give an electrode and an amplitude, as in {_example(state)}.")
    if match["amplitude"].casefold() == "none":
        controls.lift_ceiling(match["electrode"] or EVERY)
    else:
        controls.lower_ceiling(match["electrode"] or EVERY, match["amplitude"])
