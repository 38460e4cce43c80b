"""Keys from a terminal as they are pressed, on POSIX and on Windows, and the editing of one line."""

import contextlib
import os
import re
import sys
import time
from typing import Self

END = "\x04"
"""What `Keyboard.read` gives at the end of input: Ctrl-D, or a terminal that has gone."""
STOP_KEYS = "\x1b\x03\x1a\x1c"
"""Esc; and Ctrl-C, Ctrl-Z and Ctrl-\\, when they come as keys and not as signals."""
ENTER = "\r\n"
BACKSPACE, CTRL_U = "\b\x7f", "\x15"
MAX_LINE = 200

_SEQUENCES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O[A-Z])")
_FUNCTION_KEY, _ARROW_OR_A_GRAVE = "\x00", "\xe0"
"""On Windows, a special key comes as one of these and then a code. The letter à comes alone."""
_ARROW_CODES = "GHIKMOPRSstuvw" + "".join(map(chr, range(0x85, 0xA4)))
"""What follows for an arrow, Home and the like. Page Down's code is Q, and is left to stop the run."""


def edit(line: str, key: str) -> str:
    """The line after one more key."""
    if key in BACKSPACE:
        return line[:-1]
    if key == CTRL_U:
        return ""
    return line + key if key.isprintable() and len(line) < MAX_LINE else line


class Keyboard:
    """While entered, keys come one by one and are not echoed. Ctrl-C still raises its signal.

    Whatever was typed before entering, or left unread on leaving, is dropped.
    """

    _prefix = ""

    def __enter__(self) -> Self:
        if sys.platform != "win32":
            import termios

            self._fd = sys.stdin.fileno()
            self._saved = None
            with contextlib.suppress(termios.error):  # if the terminal has closed, `read` returns END
                self._saved = termios.tcgetattr(self._fd)
                mode = termios.tcgetattr(self._fd)
                mode[0] &= ~termios.IXON  # Ctrl-S would freeze the display while pulses go on
                mode[3] &= ~(termios.ICANON | termios.ECHO)
                mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
                off = os.fpathconf(self._fd, "PC_VDISABLE")
                mode[6][termios.VSUSP] = mode[6][termios.VQUIT] = off  # Ctrl-Z and Ctrl-\ then come as keys
                termios.tcsetattr(self._fd, termios.TCSANOW, mode)  # TCSADRAIN would wait on a blocked terminal
        self.discard()
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()
        if sys.platform != "win32" and self._saved is not None:
            import termios

            with contextlib.suppress(termios.error):
                termios.tcsetattr(self._fd, termios.TCSANOW, self._saved)

    def discard(self) -> None:
        """Drop the keys that have been pressed so far."""
        while self.read(0) not in ("", END):
            pass

    def read(self, timeout_s: float) -> str:
        """The keys pressed so far, waiting at most this long for one. Arrows and function keys are left out."""
        if sys.platform == "win32":
            import msvcrt

            if not msvcrt.kbhit():
                time.sleep(timeout_s)
            keys = ""
            while msvcrt.kbhit():
                keys += self._after_prefix(msvcrt.getwch())
            return keys.replace("\x1a", END)
        import select

        try:
            if not select.select([self._fd], [], [], timeout_s)[0]:
                return ""
            data = os.read(self._fd, 4096)
        except OSError:
            return END
        return _SEQUENCES.sub("", data.decode(sys.stdin.encoding, errors="replace")) if data else END

    def _after_prefix(self, key: str) -> str:
        """What a character from a Windows console adds to the keys. One that could be a stop is never dropped.

        Only the next character tells à from an arrow, and asking for it at once would block after an à.
        """
        prefix, self._prefix = self._prefix, ""
        if prefix == _FUNCTION_KEY:
            return key if key in STOP_KEYS + END + "qQ" else ""
        if prefix and key in _ARROW_CODES:
            return ""
        if key in (_FUNCTION_KEY, _ARROW_OR_A_GRAVE):
            self._prefix, key = key, ""
        return prefix + key
