"""A real serial port, or a pyserial URL."""

import contextlib
import sys

import serial

from safeopt_devices.errors import LinkError
from safeopt_devices.port import Port, PortSettings

if sys.platform == "win32":
    _FAILURES: tuple[type[Exception], ...] = (OSError, ValueError)
else:
    import termios

    _FAILURES = (OSError, ValueError, termios.error)

WRITE_TIMEOUT_S = 0.5


class SerialPort:
    def __init__(self, url: str, port: serial.Serial) -> None:
        self._url = url
        self._port = port

    def read(self, timeout_s: float) -> bytes:
        try:
            self._port.timeout = timeout_s
            first = self._port.read(1)
            self._port.timeout = 0
            return first + self._port.read(4096) if first else b""
        except _FAILURES as error:
            raise self._lost(error) from error

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except _FAILURES as error:
            raise self._lost(error) from error

    def close(self) -> None:
        with contextlib.suppress(*_FAILURES):
            self._port.close()

    def _lost(self, error: Exception) -> LinkError:
        return LinkError(f"The link on {self._url} failed ({error}). Check the cable and the device's power.")


def open_serial(settings: PortSettings) -> Port:
    try:
        port = serial.serial_for_url(
            settings.url, settings.baud, parity=settings.parity, write_timeout=WRITE_TIMEOUT_S, exclusive=True
        )
    except _FAILURES as error:
        raise LinkError(f"Cannot open {settings.url} ({error}). `safeopt-hil ports` lists the ports.") from error
    return SerialPort(settings.url, port)
