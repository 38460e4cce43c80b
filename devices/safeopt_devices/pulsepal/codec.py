"""The Pulse Pal's messages, as of firmware builds 20 and 21. No I/O.

A message is d5, an op and a fixed payload of little-endian integers. Nothing carries a length or a checksum.
"""

import struct
from dataclasses import dataclass
from fractions import Fraction

from safeopt_devices.errors import ProtocolError, TrainError
from safeopt_devices.protocols import Train

OUTPUTS = (1, 2, 3, 4)
CYCLE_US = 50
SHORTEST_PHASE_US = 100
LONGEST_US = 3_600_000_000
STEP_V = Fraction(20, 4096)
"""The converter has 12 bits, so of the 16 on the wire the lowest four do nothing."""
MAX_STEPS = 2047
CODES_PER_STEP = 16
ZERO_VOLTS = 32768
FIRST_PULSE_PAL_2_BUILD = 20
FILE_BYTES = 178
HANDSHAKE_REPLY_BYTES = 5
"""K, then the firmware's build number."""

ACK = b"\x01"
HANDSHAKE = b"\xd5\x48"
ABORT = b"\xd5\x50" * 2
"""Twice, because one abort is lost just after a fire, and restarts the train if a fire is remembered."""
SAVE = b"\xd5\x5a\x01\x06rb.pps"
"""Save the live settings to a scratch file on the card, which becomes the current file. No reply."""
DUMP = b"\xd5\x55"
"""Send the current file. After a restart that is the owner's default.pps."""

_NO_TRIGGERS = bytes(10)


@dataclass(frozen=True)
class Output:
    """One output's waveform, in cycles and level codes. The default holds 0 V even if it is fired.

    No phase is ever 0 cycles long: the firmware would hold its level for the whole train.
    """

    width: int = 2
    gap: int = 2
    interval: int = 20
    duration: int = 0
    first: int = ZERO_VOLTS
    second: int = ZERO_VOLTS
    asymmetry: int = 1
    biphasic: bool = True

    def times(self) -> bytes:
        """Phase 1, gap, phase 2, interval, no burst length or interval, duration and no delay."""
        return struct.pack(
            "<8I", self.width, self.gap, self.asymmetry * self.width, self.interval, 0, 0, self.duration, 0
        )

    def levels(self) -> bytes:
        return struct.pack("<3H", self.first, self.second, ZERO_VOLTS)


@dataclass(frozen=True)
class Settings:
    """All that the device holds: four outputs, with no custom train and no link to a trigger input."""

    outputs: tuple[Output, ...]

    def message(self) -> bytes:
        """Op 73, which replaces every parameter and is answered with ACK."""
        times = b"".join(output.times() for output in self.outputs)
        levels = b"".join(output.levels() for output in self.outputs)
        flags = b"".join(bytes([output.biphasic, 0, 0, 0]) for output in self.outputs)
        return b"\xd5\x49" + times + levels + flags + _NO_TRIGGERS

    def file(self) -> bytes:
        """What SAVE and DUMP must bring back: the same values in another order."""
        outputs = (each.times() + bytes([each.biphasic]) + each.levels() + bytes(3) for each in self.outputs)
        return b"".join(outputs) + _NO_TRIGGERS


QUIET = Settings((Output(),) * len(OUTPUTS))


def settings_for(train: Train, step_ua: Fraction) -> Settings:
    """The train on its own output, and the others quiet. Its fields must lie on the device's grid.

    The firmware cuts a pulse where the duration ends, so the end is put midway between two pulses.
    """
    interval = (train.period_us - train.pulse_us) // CYCLE_US
    duration = train.duration_us // CYCLE_US + interval // 2
    if duration * CYCLE_US > LONGEST_US:
        most = LONGEST_US // train.period_us
        raise TrainError(f"The Pulse Pal cannot time a train of over an hour. Nothing was sent. Use {most} pulses.")
    weak_steps = round(train.amplitude_ua / (step_ua * train.asymmetry))
    swing = CODES_PER_STEP * weak_steps * (-1 if train.polarity == "cathodic" else 1)
    levels = ZERO_VOLTS + swing * train.asymmetry, ZERO_VOLTS - (0 if train.monophasic else swing)
    width, gap = train.width_us // CYCLE_US, train.gap_us // CYCLE_US
    active = Output(width, gap, interval, duration, *levels, train.asymmetry, not train.monophasic)
    return Settings(tuple(active if number == train.channel else Output() for number in OUTPUTS))


def differences(read: bytes, wanted: bytes) -> str:
    """Which parts of two settings files differ, such as "output 2 and the trigger links"."""
    size = (FILE_BYTES - len(_NO_TRIGGERS)) // len(OUTPUTS)
    names = [*(f"output {number}" for number in OUTPUTS), "the trigger links"]
    parts = {name: slice(at * size, (at + 1) * size) for at, name in enumerate(names)}
    return " and ".join(name for name, part in parts.items() if read[part] != wanted[part])


def fire(output: int) -> bytes:
    """Op 77. No reply."""
    return bytes([0xD5, 0x4D, 1 << (output - 1)])


def clear_loop(output: int) -> bytes:
    """Op 82 with state 0, answered with ACK. While its loop flag is set, an output ignores its duration."""
    return bytes([0xD5, 0x52, output, 0])


HALT = ABORT + b"".join(map(clear_loop, OUTPUTS)) + ABORT + HANDSHAKE
"""Abort, clear the loop flags, and abort again: one wrong bit makes a clear fire. The handshake ends the replies."""


def take_halted(buffer: bytearray) -> bytes | None:
    """Remove the replies to HALT, and the stale ones before them."""
    start = buffer.find(ACK * len(OUTPUTS) + b"K")
    return None if start < 0 else take(buffer, start + len(OUTPUTS) + HANDSHAKE_REPLY_BYTES)


def take_build(buffer: bytearray) -> int | None:
    """Remove the reply to HANDSHAKE, and give the firmware's build number."""
    if buffer and not buffer.startswith(b"K"):
        raise ProtocolError(f"{bytes(buffer[:20])!r} is not a Pulse Pal's handshake. Check the port in the study.")
    reply = take(buffer, HANDSHAKE_REPLY_BYTES)
    return None if reply is None else int.from_bytes(reply[1:], "little")


def take_ack(buffer: bytearray, count: int = 1) -> bytes | None:
    """Remove this many ACKs. Each says only that a message was parsed."""
    if wrong := buffer[:count].replace(ACK, b""):
        cause = "It has rejected a value" if wrong[0] == 0 else "It has restarted"
        raise ProtocolError(
            f"The Pulse Pal answered {bytes(buffer[:20])!r} in place of 01. {cause}, or a byte was damaged."
        )
    return take(buffer, count)


def take_file(buffer: bytearray) -> bytes | None:
    """Remove the reply to DUMP."""
    return take(buffer, FILE_BYTES)


def take_quiet(buffer: bytearray) -> bytes | None:
    """Remove the ACK of the QUIET settings and their read-back, and the stale replies before them."""
    replies = ACK + QUIET.file()
    start = buffer.find(replies)
    return None if start < 0 else take(buffer, start + len(replies))


def take(buffer: bytearray, count: int) -> bytes | None:
    """Remove this many bytes, once they have all come."""
    if len(buffer) < count:
        return None
    reply = bytes(buffer[:count])
    del buffer[:count]
    return reply
