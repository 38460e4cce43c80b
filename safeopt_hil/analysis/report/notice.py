"""What the page's coloured boxes and tags hold. It is text and never markup, since it has the user's own names."""

from typing import Literal, NamedTuple

Tone = Literal["good", "plain", "warn", "bad"]


class Notice(NamedTuple):
    tone: Tone
    head: str
    text: str = ""
