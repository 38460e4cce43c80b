"""Strategies that the tests name in their studies."""

import threading

released = threading.Event()
hanging = threading.Event()


class Climb:
    """The highest certified setting on electrode A, or on B from the seventh valid trial to the twelfth."""

    def propose(self, view, rng):
        electrode = "B" if 6 <= len(view.history) < 12 else "A"
        return max(
            (each for each in view.members.tolist() if view.settings[each]["electrode"] == electrode), default=None
        )


class Crash:
    def propose(self, view, rng):
        return 0 if len(view.history) < 3 else 1 / 0


class GiveUp:
    def propose(self, view, rng):
        return 0 if len(view.history) < 3 else None


class Junk:
    """Three refusals before every trial."""

    def __init__(self):
        self.calls = 0

    def propose(self, view, rng):
        self.calls += 1
        return [0, "junk \udc80", {"electrode": "A", "amplitude": 400}, float("nan")][self.calls % 4]


class Hang:
    def propose(self, view, rng):
        if len(view.history) == 2:
            hanging.set()
            released.wait(20)
        return 0
