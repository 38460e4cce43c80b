"""The operator at a plain console, or a script on a pipe."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TextIO

import click

from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import POLL_S
from safeopt_hil.cli.keyboard import END, ENTER, MAX_LINE, STOP_KEYS, Keyboard, edit
from safeopt_hil.domain.formatting import for_terminal

BELL = "\a"


def echo(text: str) -> None:
    """Print a line that may hold a user's or a device's text. It can block, so never use it while the output is on."""
    click.echo(for_terminal(text))


def _input_ended(question: str) -> DeviceError:
    return DeviceError(f"The input ended, so nobody can answer {question!r}. Run this in a terminal.")


class Writer:
    """Writes from a thread of its own, so that a blocked terminal or a full pipe never delays a stop."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._thread = ThreadPoolExecutor(1)
        self._last = self._thread.submit(lambda: None)

    def write(self, text: str) -> None:
        self._last = self._thread.submit(self._put, text)

    def flush(self, timeout_s: float | None = None) -> None:
        """Wait until everything has been written, or for this long."""
        wait([self._last], timeout_s)

    def _put(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        with contextlib.suppress(OSError, ValueError):  # a display that has gone must not end a run
            self._stream.write(text.encode(encoding, errors="replace").decode(encoding))
            self._stream.flush()


class ConsoleOperator:
    """Speaks on standard error, or on `stream`. On a terminal, only what is typed after a question answers it."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stderr
        self._writer = Writer(self._stream)
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._reading = False

    def say(self, text: str) -> None:
        self._writer.write(for_terminal(text) + "\n")
        self._writer.flush(POLL_S)

    def ask(self, question: str, idle: Callable[[], None]) -> str:
        idle()
        self.ring()
        try:
            on_terminal = sys.stdin is not None and sys.stdin.isatty()
            return (self._typed if on_terminal else self._piped)(question, idle).strip()
        finally:
            self.say("")

    def ring(self) -> None:
        """Call someone who is watching the subject, and not the screen. A file or a pipe gets nothing."""
        with contextlib.suppress(OSError, ValueError):
            if self._stream.isatty():
                self._writer.write(BELL)

    def flush(self) -> None:
        """Wait until all that was said has been shown. Only for when the output is off."""
        self._writer.flush()

    def _typed(self, question: str, idle: Callable[[], None]) -> str:
        line = ""
        with Keyboard() as keyboard:
            self._writer.write(for_terminal(question) + " ")
            while True:
                keys = keyboard.read(POLL_S)
                idle()
                if any(key in STOP_KEYS for key in keys):
                    raise Interrupted
                for key in keys:
                    if key == END:
                        raise _input_ended(question)
                    if key in ENTER:
                        return line
                    before, line = line, edit(line, key)
                    self._writer.write(line[len(before) :] + "\b \b" * (len(before) - len(line)))

    def _piped(self, question: str, idle: Callable[[], None]) -> str:
        self._writer.write(for_terminal(question) + " ")
        if not self._reading:  # a pipe cannot be polled on Windows, so a thread waits on it
            self._reading = True
            threading.Thread(target=lambda: self._lines.put(_read_line()), daemon=True).start()
        while True:
            try:
                line = self._lines.get(timeout=POLL_S)
            except queue.Empty:
                idle()
                continue
            self._reading = False
            idle()
            if not line:
                raise _input_ended(question)
            if len(line) > MAX_LINE:
                raise DeviceError(f"An answer is over {MAX_LINE} characters long. Give one answer on each line.")
            self._writer.write(for_terminal(line.strip()))
            return line


def _read_line() -> str:
    """One line of standard input, or "" at its end.

    It goes past the stream's buffer, whose lock a waiting thread would still hold when the interpreter exits.
    """
    if sys.stdin is None:
        return ""
    line = b""
    with contextlib.suppress(OSError, ValueError):
        try:
            fd = sys.stdin.fileno()
        except OSError:  # a stream in memory, which never waits
            return sys.stdin.readline(MAX_LINE + 1)
        while not line.endswith(b"\n") and len(line) <= 4 * MAX_LINE and (byte := os.read(fd, 1)):
            line += byte
    return line.decode("utf-8-sig", errors="replace")
