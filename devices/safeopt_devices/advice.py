"""What to tell the operator when a device says something that was not due."""

import re

_PLAIN_TEXT = re.compile(r"[ -~µμ°Ω\t\r\n]+")
_WORD = re.compile(r"[A-Za-z]{2}|[A-Z][0-9]")


def is_legible(said: str | bytes) -> bool:
    """Whether this is plain text with a word in it. A bad cable or a wrong baud rate does not give that."""
    text = said if isinstance(said, str) else said.decode(errors="replace")
    return bool(_PLAIN_TEXT.fullmatch(text) and _WORD.search(text))


def advice_on(said: str | bytes) -> str:
    """The sentence that follows a quotation of `said`. Only what arrived garbled is blamed on the link."""
    if is_legible(said):
        return (
            "Those are the device's own words: if they report a fault, see its manual. Otherwise it has restarted, "
            "or it is not the device or the firmware that the study's section describes."
        )
    return "Check the cable and the baud rate, and that no other program is using the port."
