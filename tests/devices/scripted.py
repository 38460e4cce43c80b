"""A port whose far end is a script, on a virtual clock."""

from safeopt_devices.clock import VirtualClock
from safeopt_devices.host import Host


class Scripted:
    """`answer` maps each write to the bytes that come back at once. `later` queues bytes for another time."""

    def __init__(self, answer=lambda data: b""):
        self.clock = VirtualClock()
        self.host = Host(self.clock, lambda settings: self)
        self.answer = answer
        self.written = []
        self.closed = False
        self._due = []

    def later(self, seconds, data):
        self._due.append((self.clock.now() + seconds, data))
        self._due.sort(key=lambda item: item[0])

    def read(self, timeout_s):
        if self._due and self._due[0][0] <= self.clock.now() + timeout_s:
            when, data = self._due.pop(0)
            self.clock.sleep(when - self.clock.now())
            return data
        self.clock.sleep(timeout_s)
        return b""

    def write(self, data):
        self.written.append(data)
        if reply := self.answer(data):
            self.later(0, reply)

    def close(self):
        self.closed = True


def rewrite_replies(emulator, change):
    transmit = emulator.transmit
    emulator.transmit = lambda: change(data) if (data := transmit()) else b""


def rewrite_commands(emulator, change):
    receive = emulator.receive
    emulator.receive = lambda data: receive(change(data))
