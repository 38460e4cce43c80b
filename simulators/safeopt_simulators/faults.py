"""The faults that the virtual bench can inject, and how users spell them."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from safeopt_hil.domain.errors import InputError

BYTE_FAULTS = ("lost", "late", "split", "doubled", "corrupt")
DEVICE_FAULTS = ("reboot", "silent", "deaf", "unplug")
BLINDING_FAULTS = ("unit", "off", "gain")
SENSOR_FAULTS = ("stuck", "lag", "stale", "nan", *BLINDING_FAULTS, "delay")
BENCH_FAULTS = ("detach", "loose", "clock")
KINDS = (*BYTE_FAULTS, *DEVICE_FAULTS, *SENSOR_FAULTS, *BENCH_FAULTS)
Direction = Literal["reply", "command"]

_SPELLING = re.compile(
    r"(?:(stimulator|stream|ds8r|router|sensor[0-9]{0,2})-)?([a-z]+)(?:-(reply|command))?(?:@([0-9]{1,9})(?:\.([0-9]{1,4}))?)?"
)


@dataclass(frozen=True)
class Fault:
    """Trial 1 begins at power-up, and each later one when the train before it has been read.

    Attributes:
        link: The port on which one of BYTE_FAULTS or DEVICE_FAULTS happens.
        direction: Whether a byte fault damages what the device sends or what it is sent.
        message: Which message is damaged, counted from the trial's start. A device fails shortly after that command.
            With 0, a byte fault damages the first message, and a device fails at once.
    """

    kind: str
    trial: int = 1
    link: str = "stimulator"
    direction: Direction = "reply"
    message: int = 0

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"There is no fault called {self.kind!r}. Use one of: {', '.join(KINDS)}.")

    @property
    def on_link(self) -> bool:
        return self.kind in BYTE_FAULTS or self.kind in DEVICE_FAULTS

    def __str__(self) -> str:
        link = "sensor-" if self.kind in SENSOR_FAULTS else f"{self.link}-" * (self.link != "stimulator")
        direction = "-command" * (self.direction == "command")
        return f"{link}{self.kind}{direction}@{self.trial}" + f".{self.message}" * (self.message > 0)


def parse_fault(text: str) -> Fault:
    """From [LINK-]KIND[-command][@TRIAL[.MESSAGE]], such as lost@5, sensor-stuck@12 or router-late-command@3.1."""
    match = _SPELLING.fullmatch(text.strip().lower())
    if match is None:
        raise InputError(
            f"{text[:80]!r} is not a fault. Write [LINK-]KIND[-command]@TRIAL, such as lost@5 or sensor-stuck@12. "
            f"The kinds are: {', '.join(KINDS)}."
        )
    link, kind, direction, trial, message = match.groups()
    on_link = Fault(kind).on_link
    if direction and kind not in BYTE_FAULTS:
        raise InputError(f"The fault {kind} has no direction. Leave out -{direction}.")
    if not on_link and (message or link not in (None, "sensor" if kind in SENSOR_FAULTS else "stimulator")):
        raise InputError(f"The fault {kind} takes a trial alone. Write {Fault(kind, int(trial or 1))}.")
    return Fault(
        kind,
        int(trial or 1),
        link if link and on_link else "stimulator",
        "command" if direction == "command" else "reply",
        int(message or 0),
    )


def random_faults(
    seed: int, trials: int, links: Sequence[str] = ("stimulator", "sensor"), kinds: Sequence[str] = KINDS
) -> list[Fault]:
    """One to three faults of these kinds on these links, within the first `trials` trials.

    A wrong unit is there from the start.
    """
    rng = random.Random(f"faults {seed}")
    faults = []
    for _ in range(rng.choice((1, 1, 2, 3))):
        fault = Fault(rng.choice(kinds), rng.randint(1, trials))
        if fault.kind == "unit":
            fault = Fault("unit")
        elif fault.on_link:
            link = rng.choice(links)
            direction: Direction = "command" if fault.kind in BYTE_FAULTS and rng.random() < 0.5 else "reply"
            message = 1 + int(rng.expovariate(1 / (4 if link == "stimulator" else 1.5)))
            fault = Fault(fault.kind, fault.trial, link, direction, message)
        faults.append(fault)
    return faults
