"""The Model 4100's commands and replies, with no I/O.

A command is a line of words that ends in CR. The reply is its echo, CR LF, a line for each value, and a line with *.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from safeopt_devices.advice import advice_on
from safeopt_devices.errors import ProtocolError, TrainError
from safeopt_devices.protocols import Train

LONGEST_US = 9_360_000_000
"""The lower of the two limits that the maker gives."""
MOST_PULSES = 99_999
LONE_PULSE_TAIL_US = 1000
"""The unit is busy until its last period ends, so a lone pulse is given a short one."""

REVISION, SERIAL_NUMBER, CONDITION = "g r", "g m 1 6", "g c"
RUN, STOP = "s a run", "s a stop"
TRIGGER, NO_FREE_RUN = "s t one", "s t none"
OPEN_RELAY, CLOSE_RELAY = "s r open", "s r close"
_END = b"*\r\n"


class Item(NamedTuple):
    """A setting's place in the menus."""

    menu: int
    item: int
    name: str

    def get(self) -> str:
        return f"g m {self.menu:d} {self.item:d}"

    def set(self, value: int) -> str:
        return f"s m {self.menu:d} {self.item:d} {value:d}"


Settings = dict[Item, int]
_CURRENT_MODE, _MONOPHASIC, _ASYMMETRIC = 1, 0, 2


def settings_for(train: Train) -> Settings:
    """Every setting that shapes the output, in library 1. On a carrier, each burst is one of the unit's trains.

    Biphasic pulses all use the asymmetric shape, in which both phases are given and can be read back.
    """
    lead_ua = -train.amplitude_ua if train.polarity == "cathodic" else train.amplitude_ua
    second = (0, 0) if train.monophasic else (train.asymmetry * train.width_us, -lead_ua // train.asymmetry)
    trains, events, event_period_us = _timing(train)
    duration_us = events * event_period_us
    return {
        Item(10, 7, "first amplitude"): lead_ua,
        Item(10, 10, "second amplitude"): second[1],
        Item(7, 6, "level between pulses"): 0,
        Item(0, 0, "mode"): _CURRENT_MODE,  # after the amplitudes, which may have been left as microvolts
        Item(0, 3, "auto"): 0,
        Item(0, 5, "output switch"): 0,  # which is on
        Item(4, 0, "library"): 1,
        Item(7, 0, "train type"): 0,
        Item(7, 1, "train delay"): 0,
        Item(7, 2, "train duration"): duration_us,
        Item(7, 3, "train period"): train.period_us if trains > 1 else duration_us,
        Item(7, 4, "number of trains"): trains,
        Item(10, 2, "shape"): _MONOPHASIC if train.monophasic else _ASYMMETRIC,
        Item(10, 3, "pulse delay"): 0,
        Item(10, 4, "number of pulses"): events,
        Item(10, 5, "pulse period"): event_period_us,
        Item(10, 6, "first duration"): train.width_us,
        Item(10, 8, "gap"): train.gap_us,  # the maker's constants call this one dur2
        Item(10, 9, "second duration"): second[0],
    }


def busy_us(train: Train) -> int:
    """From the trigger to the end of the last period."""
    trains, events, event_period_us = _timing(train)
    return (trains - 1) * train.period_us + events * event_period_us


def check_timing(train: Train) -> None:
    """The maker's own program keeps to these rules. What the unit does without them is not known."""
    if (least_us := train.burst * train.carrier_us) > train.period_us:
        raise TrainError(
            f"The Model 4100 needs room for each burst's last period. Nothing was sent. Use a period of at least "
            f"{least_us} us."
        )
    if busy_us(train) > LONGEST_US:
        most = LONGEST_US // train.period_us
        raise TrainError(f"The Model 4100 cannot time so long a train. Nothing was sent. Use at most {most} pulses.")


def _timing(train: Train) -> tuple[int, int, int]:
    """The unit's number of trains, the pulses in each, and their period."""
    if train.burst > 1:
        return train.pulses, train.burst, train.carrier_us
    return 1, train.pulses, train.period_us if train.pulses > 1 else train.cycle_us + LONE_PULSE_TAIL_US


QUIET = settings_for(Train(1, 0, 100, 0, 1000, 1))


@dataclass(frozen=True)
class Condition:
    button_in: bool
    running: bool
    generating: bool
    free_run: bool
    relay_open: bool


def condition(reply: str) -> Condition:
    """Two characters, each 0x40 plus its flags."""
    if not re.fullmatch(r"[\x40-\x5f][\x40-\x47]", reply):
        raise ProtocolError(f"The Model 4100 gave {reply!a} as its condition. {advice_on(reply)}")
    first, second = map(ord, reply)
    return Condition(bool(first & 1), bool(first & 2), bool(first & 4), bool(second & 2), bool(second & 4))


def encode(command: str, pin: int | None) -> bytes:
    """Every `set` starts with the PIN, unless the firmware takes none."""
    return f"{pin:d} {command}\r".encode() if pin is not None and command.startswith("s") else f"{command}\r".encode()


def take_reply(sent: bytes, buffer: bytearray) -> str | None:
    """The value in the reply to `sent`, which must be all that has arrived. A refusal need not end in *."""
    echo, said = sent + b"\r\n", bytes(buffer)
    if re.search(rb"\?|bad", said, re.IGNORECASE):
        raise ProtocolError(
            f"The Model 4100 refused {sent.decode().strip()!a}, saying {said[:160]!r}. Check that `pin` is the PIN on "
            "its front panel, and that it can make this value. If it asks about a high voltage, lower the current."
        )
    if not echo.startswith(said[: len(echo)]):
        raise ProtocolError(f"The Model 4100 answered {sent!r} with {said[:160]!r}. {advice_on(said)}")
    if _END not in said:
        return None
    value, _, extra = said[len(echo) :].partition(_END)
    if extra or bool(value) != sent.startswith(b"g"):
        raise ProtocolError(
            f"The Model 4100 added {said[len(echo) :][:160]!r} to its echo of {sent!r}. {advice_on(said)}"
        )
    buffer.clear()
    return value.decode("latin-1").removesuffix("\r\n")


def skip_to_reply(sent: bytes, buffer: bytearray) -> str | None:
    """The value in a good reply to `sent`, whatever else arrives."""
    match = re.search(rb"(?:^|\n)" + re.escape(sent) + rb"\r\n((?:[^*?\r\n]*\r\n)?)\*\r\n", bytes(buffer))
    if match is None:
        return None
    del buffer[: match.end()]
    return match[1].decode("latin-1").removesuffix("\r\n")
