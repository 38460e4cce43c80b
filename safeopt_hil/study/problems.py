"""A fault in a study, with the keys that lead to it. The loader turns those into a line number."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

Keys = tuple[str | int, ...]


class Problem(Exception):
    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(keys, message)
        self.keys = keys
        self.message = message if message.endswith((".", "?")) else f"{message}."


@contextmanager
def at(*keys: str | int) -> Iterator[None]:
    """Turn any ValueError into a Problem at these keys of the study."""
    try:
        yield
    except ValueError as error:
        raise Problem(keys, str(error)) from None


def folded(word: object) -> str:
    """A word without its letter case and separators, so that `Pulse Width` is `pulse_width`."""
    return re.sub(r"[\s_-]+", "", str(word)).casefold()


def listed(words: Collection[str], most: int = 20) -> str:
    shown = ", ".join(list(words)[:most])
    return shown if len(words) <= most else f"{shown} and {len(words) - most:,} more"


def repeated(values: Iterable[object]) -> list[str]:
    return [str(value) for value, count in Counter(values).items() if count > 1]


def hint(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word[:100].lower(), list(known)[:1000], n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {listed(known)}."


def spelled(word: str, known: Collection[str]) -> str | None:
    """The known word that this one stands for: itself, or the only one that differs just in case or separators."""
    if word in known:
        return word
    target = folded(word)
    alike = [each for each in known if folded(each) == target]
    return alike[0] if len(alike) == 1 else None


def choose(word: object, known: Collection[str], what: str) -> str:
    """As `spelled`, but raises ValueError with a suggestion."""
    if (found := spelled(str(word), known)) is None:
        raise ValueError(f"there is no {what} {word!r:.60}. {hint(str(word), known)}")
    return found
