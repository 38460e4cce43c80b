"""Serves emulators in real time, from one thread, on pseudo-terminals or on sockets at 127.0.0.1."""

import contextlib
import os
import select
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from safeopt_simulators.wire import Wire

CHUNK_BYTES = 4096
LONGEST_WAIT_S = 0.02


class _Terminal:
    """Holding the host's end open too lets one run after another open and close it."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise OSError("Windows has no pseudo-terminals")
        import tty

        self._ends: list[int] = list(os.openpty())
        tty.setraw(self._ends[1])
        os.set_blocking(self._ends[0], False)
        self.url: str = os.ttyname(self._ends[1])

    def descriptors(self) -> list[int]:
        return self._ends[:1]

    def read(self, ready: list[int]) -> bytes:
        if self._ends and self._ends[0] in ready:
            with contextlib.suppress(BlockingIOError):
                return os.read(self._ends[0], CHUNK_BYTES)
        return b""

    def write(self, data: bytes) -> None:
        if self._ends and data:
            with contextlib.suppress(BlockingIOError):
                os.write(self._ends[0], data)

    def close(self) -> None:
        while self._ends:
            os.close(self._ends.pop())

    unplug = close


class _Socket:
    """One host at a time: another is hung up on."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self._host: socket.socket | None = None
        self._unsent = bytearray()
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"

    def descriptors(self) -> list[int]:
        return [each.fileno() for each in (self._listener, self._host) if each]

    def read(self, ready: list[int]) -> bytes:
        if self._host:
            try:
                if data := self._host.recv(CHUNK_BYTES):
                    return data
                self.unplug()
            except BlockingIOError:
                pass
            except OSError:
                self.unplug()
        if self._listener.fileno() in ready:
            with contextlib.suppress(OSError):
                self._admit(self._listener.accept()[0])
        return b""

    def write(self, data: bytes) -> None:
        """What the host is not ready for is kept, as over TCP nothing is lost."""
        if self._host and (data or self._unsent):
            self._unsent += data
            with contextlib.suppress(OSError):
                del self._unsent[: self._host.send(self._unsent)]

    def unplug(self) -> None:
        self._unsent.clear()
        if self._host:
            self._host.close()
            self._host = None

    def close(self) -> None:
        self.unplug()
        self._listener.close()

    def _admit(self, newcomer: socket.socket) -> None:
        if self._host:
            newcomer.close()
            return
        self._host = newcomer
        newcomer.setblocking(False)
        newcomer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _endpoint(sockets: bool) -> _Terminal | _Socket:
    """Neither kind ever blocks. Bytes that no host is there to read are lost, as on a real line."""
    if not sockets:
        with contextlib.suppress(OSError):  # Windows and some containers have no pseudo-terminals
            return _Terminal()
    return _Socket()


@contextlib.contextmanager
def serve(
    wires: Mapping[str, Wire],
    lock: contextlib.AbstractContextManager[object],
    sync: Callable[[], int],
    *,
    sockets: bool,
) -> Iterator[dict[str, str]]:
    """Gives each wire's port. `sync` brings the wires up to now and gives the time in µs.

    If an emulator raises, the ports close at once, and the error comes out at the end of the block.
    """
    endpoints = {wire: _endpoint(sockets or wire.device.tcp_port is not None) for wire in wires.values()}
    done = threading.Event()

    def exchange(ready: list[int]) -> float:
        """Pass on the waiting bytes, both ways. Gives the seconds until an emulator next acts by itself."""
        for wire, endpoint in endpoints.items():
            if "deaf" not in wire.broken and (data := endpoint.read(ready)):
                sync()
                wire.receive(data)
        now_us = sync()
        for wire, endpoint in endpoints.items():
            endpoint.write(wire.transmit())
            if "unplug" in wire.broken:
                endpoint.unplug()
        events = [(due - now_us) / 1e6 for wire in endpoints if (due := wire.next_event_us()) is not None]
        return max(min([LONGEST_WAIT_S, *events]), 0.0)

    def run() -> None:
        try:
            wait_s, last_round = 0.0, False
            while not last_round:
                last_round = done.is_set()
                listening = [
                    fd for wire, end in endpoints.items() if "deaf" not in wire.broken for fd in end.descriptors()
                ]
                if listening:
                    ready = select.select(listening, [], [], 0.0 if last_round else wait_s)[0]
                else:  # Windows cannot select on nothing
                    ready = []
                    done.wait(wait_s)
                with lock:
                    wait_s = exchange(ready)
        finally:
            for endpoint in endpoints.values():
                endpoint.close()

    with ThreadPoolExecutor(1, "bench") as thread:
        running = thread.submit(run)
        try:
            yield {link: endpoints[wire].url for link, wire in wires.items()}
        finally:
            done.set()
            running.result()
