"""A real serial port, or a pyserial URL."""

import contextlib
import errno
import os
import re
import select
import sys
import time

import serial

from safeopt_devices.errors import LinkError
from safeopt_devices.port import READ_BYTES, WRITE_TIMEOUT_S, Port, PortSettings, lost, not_reading
from safeopt_devices.socket_port import SocketPort

if sys.platform == "win32":
    _FAILURES: tuple[type[Exception], ...] = (OSError, ValueError)
else:
    import fcntl
    import termios

    _FAILURES = (OSError, ValueError, termios.error)


class SerialPort:
    """pyserial's timeout stays at zero: setting it reconfigures the port, which is slow and can fail."""

    def __init__(self, settings: PortSettings) -> None:
        self._url = settings.url
        self._write_timed_out = False
        pseudo = _is_pseudo_terminal(settings.url)
        self._port = serial.serial_for_url(
            settings.url,
            settings.baud,
            parity="N" if pseudo else settings.parity,  # a pseudo-terminal has no wire, and refuses parity
            timeout=0,
            write_timeout=WRITE_TIMEOUT_S,
            exclusive=True,  # advisory outside Windows, but it refuses a second run before that changes anything
        )
        self._has_descriptor = sys.platform != "win32" and isinstance(self._port, serial.Serial)
        # A pseudo-terminal would stay locked after its holder was killed, so it gets the advisory lock alone.
        self._can_be_exclusive = self._has_descriptor and not pseudo
        self._set_exclusive(True)

    def read(self, timeout_s: float) -> bytes:
        try:
            if self._has_descriptor:
                select.select([self._port], [], [], timeout_s)
                return self._port.read(READ_BYTES)
            deadline = time.perf_counter() + timeout_s
            while not (waiting := self._port.in_waiting) and time.perf_counter() < deadline:
                time.sleep(0.0005)
            return self._port.read(min(waiting, READ_BYTES))
        except _FAILURES as error:
            raise lost(self._url, error) from error

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except serial.SerialTimeoutException as error:
            self._write_timed_out = True
            raise not_reading(self._url) from error
        except _FAILURES as error:
            raise lost(self._url, error) from error

    def close(self) -> None:
        if self._write_timed_out:  # or the system would wait for the unsent bytes
            with contextlib.suppress(*_FAILURES):
                self._port.reset_output_buffer()
        self._set_exclusive(False)
        with contextlib.suppress(*_FAILURES):
            self._port.close()

    def _set_exclusive(self, exclusive: bool) -> None:
        """Have the system refuse the port to programs that ignore the lock, where it can."""
        if sys.platform != "win32" and self._can_be_exclusive:
            with contextlib.suppress(*_FAILURES):
                fcntl.ioctl(self._port.fileno(), termios.TIOCEXCL if exclusive else termios.TIOCNXCL)


def open_serial(settings: PortSettings) -> Port:
    if settings.url.lower().startswith("socket://"):
        return SocketPort(settings.url)
    try:
        return SerialPort(settings)
    except _FAILURES as error:
        raise LinkError(f"Cannot open {settings.url}: {_remedy(error)}") from error


def _is_pseudo_terminal(url: str) -> bool:
    return re.fullmatch(r"/dev/(pts/[0-9]+|ttys[0-9]{3,})", os.path.realpath(url)) is not None


def _remedy(error: Exception) -> str:
    """On Windows pyserial keeps only the text of the system's error, and a port in use is 'access denied'."""
    code = getattr(error, "errno", None)
    if code in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or "FileNotFoundError" in str(error):
        return "there is no such port. Plug the device in; `safeopt-hil ports` lists the ports."
    if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
        return "it is in use. Close the other run or terminal program that holds it."
    if code in (errno.EACCES, errno.EPERM):
        return "you have no permission. Join the group that owns the port (often dialout), then log in again."
    return f"it does not work as a serial port ({error}). `safeopt-hil ports` lists the ports."
