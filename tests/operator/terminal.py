"""A program on a pseudo-terminal of the test's own."""

import os
import re
import select
import struct
import subprocess
import sys
import time

import pytest

fcntl = pytest.importorskip("fcntl")
termios = pytest.importorskip("termios")

PATIENCE_S = 60


class Terminal:
    def __init__(self, *arguments, cwd=None, rows=30, columns=110):
        self._master, self.slave = os.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self._mode = termios.tcgetattr(self.slave)
        self.raw = b""
        self._seen = 0
        environment = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            cwd=cwd,
            env=environment | {"TERM": "xterm", "PYTHONUTF8": "1"},
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self.slave)

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", self.raw.decode(errors="replace"))

    @property
    def restored(self):
        """Whether the modes, the cursor and the main screen are as they were."""
        pairs = ((b"\x1b[?25l", b"\x1b[?25h"), (b"\x1b[?1049h", b"\x1b[?1049l"))
        undone = all(self.raw.rfind(change) <= self.raw.rfind(undo) for change, undo in pairs)
        return undone and termios.tcgetattr(self.slave) == self._mode

    def type(self, keys):
        os.write(self._master, keys.encode())

    def block(self, blocked):
        termios.tcflow(self.slave, termios.TCOOFF if blocked else termios.TCOON)

    def read(self, seconds=0.02):
        end = time.monotonic() + seconds
        while select.select([self._master], [], [], max(end - time.monotonic(), 0))[0]:
            self.raw += os.read(self._master, 65536)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            assert time.monotonic() < deadline, self.text[-3000:]
            self.read()
        return result

    def expect(self, pattern):
        """Wait for text that comes after the last expected."""
        match = self.until(lambda: re.compile(pattern).search(self.text, self._seen))
        self._seen = match.end()
        return match

    def status(self):
        self.until(lambda: self.process.poll() is not None)
        self.read()
        return self.process.returncode
