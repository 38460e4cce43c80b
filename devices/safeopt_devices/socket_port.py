"""A socket:// URL. pyserial's own handler leaves small writes to Nagle's delay, and sleeps 0.3 s when closed."""

import select
import socket
import sys
from urllib.parse import urlsplit

from safeopt_devices.errors import LinkError
from safeopt_devices.port import READ_BYTES, WRITE_TIMEOUT_S, lost, not_reading

CONNECT_TIMEOUT_S = 3.0


class SocketPort:
    def __init__(self, url: str) -> None:
        self._url = url
        try:
            parts = urlsplit(url)
            if not parts.hostname or not parts.port:
                raise ValueError("no host or no port number")
            self._socket = socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except ValueError as error:
            raise LinkError(f"Cannot open {url} ({error}). Write it as socket://localhost:7000.") from error
        except OSError as error:
            raise LinkError(f"Cannot open {url} ({error}). Start the program that listens there.") from error
        self._socket.settimeout(WRITE_TIMEOUT_S)

    def read(self, timeout_s: float) -> bytes:
        try:
            if not select.select([self._socket], [], [], timeout_s)[0]:
                return b""
            data = self._socket.recv(READ_BYTES)
            if sys.platform == "linux":  # a peer that answers in pieces may hold the rest until this is acknowledged
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        except (OSError, ValueError) as error:
            raise lost(self._url, error) from error
        if not data:
            raise lost(self._url, "the other end closed it")
        return data

    def write(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except TimeoutError as error:
            raise not_reading(self._url) from error
        except OSError as error:
            raise lost(self._url, error) from error

    def close(self) -> None:
        self._socket.close()
