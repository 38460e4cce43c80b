"""ScienceMode2 packets. No I/O.

    f0  81 (crc ^ 55)  81 (length ^ 55)  body  0f

The body is the packet number, the command and its data. In it f0, 0f and 81 are sent as 81 (value ^ 55), and the
checksum and the length cover it as it is sent.
"""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import cycle

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.errors import ProtocolError
from safeopt_devices.protocols import Train

GAP_US = 100
CAPABILITIES = Capabilities(
    channels=Steps(1, 8),
    amplitude_ua=Steps(0, 126_000, 2000),
    width_us=Steps(20, 500, 10),  # the maker's documents give steps of 1 us and of 10 us: these suit both
    gap_us=Steps(GAP_US, GAP_US),
    period_us=Steps(20_000, 10_000_000, 500),  # each pulse waits for the reply to the last, which can take 20 ms
    pulses=Steps(1, 10_000),
    measures_current=False,
    default_gap_us=GAP_US,
    polarities=("cathodic",),  # the device has one order of phases, and no command to change it
)

VERSION = 1
WRONG_VERSION = -5
START_MODE = b"\x00\x00"
"""The data of a mode reply that says "accepted, and no channel list is set up or running"."""
TRAINER_COMMANDS = frozenset({12, 13, *range(50, 91)})
"""What an attached MOTOmed trainer adds to the stream."""

RESULTS: dict[int | None, str] = {
    -1: "the packet was damaged on its way. Check the cable",
    -2: "a value is out of range. Check the study's current and pulse width against the device's manual",
    -3: "it is in another mode. Restart ScienceMode2",
    -8: "it is still busy with the previous command. Lower the frequency",
}
ERRORS: dict[int | None, str] = {
    -1: "its emergency switch is pressed or unplugged. Release it or plug it in",
    -2: "an electrode failed its check. Check the leads and the contact with the skin",
    -3: "its stimulation module failed. Switch it off and on, and have it serviced if this recurs",
}

_MASK = 0x55
_LONGEST_PACKET = 2 * 62 + 6
_SPECIAL = re.compile(rb"[\xf0\x0f\x81]")
_ESCAPED = re.compile(rb"\x81(.)", re.DOTALL)
# The byte after an 81 is data whatever its value: a checksum can look like a start or an end.
_UNFINISHED = re.compile(rb"\xf0(?:\x81.|[^\xf0\x0f\x81])*", re.DOTALL)


class Command(IntEnum):
    """The reply to GET_MODE, STOP or SINGLE_PULSE is the next number up."""

    INIT = 1
    INIT_ACK = 2
    UNKNOWN = 3
    WATCHDOG = 4
    GET_MODE = 10
    STOP = 34
    SINGLE_PULSE = 36
    STIMULATION_ERROR = 38


@dataclass(frozen=True)
class Packet:
    number: int
    command: int
    data: bytes = b""

    @property
    def result(self) -> int | None:
        """The first data byte, signed: a reply's result or an error's code."""
        return int.from_bytes(self.data[:1], signed=True) if self.data else None

    def answers(self, request: "Packet") -> bool:
        return (self.number, self.command) == (request.number, request.command + 1)

    def encode(self) -> bytes:
        body = _SPECIAL.sub(lambda m: bytes([0x81, m[0][0] ^ _MASK]), bytes([self.number, self.command]) + self.data)
        return _header(body) + body + b"\x0f"


def packet_numbers() -> Iterator[int]:
    """Counts round and round, leaving out the five numbers whose treatment by the firmware is not known."""
    return cycle(number for number in (*range(1, 256), 0) if number not in b"\x0a\x0f\x55\x81\xf0")


def init_ack(init: Packet, result: int) -> Packet:
    return Packet(init.number, Command.INIT_ACK, result.to_bytes(signed=True))


def pulse_data(train: Train) -> bytes:
    """The data of SINGLE_PULSE: the channel from 0, the width high byte first, and whole mA."""
    return struct.pack(">BHB", train.channel - 1, train.width_us, train.amplitude_ua // 1000)


def crc8(data: bytes) -> int:
    """Polynomial 07, from 00, not reflected."""
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1) ^ 0x107 if crc & 0x80 else crc << 1
    return crc


def take_packet(buffer: bytearray) -> Packet | None:
    """Remove one whole packet. Anything else is removed and raised: it may be all that is left of an error report."""
    if not buffer:
        return None
    head = bytes(buffer[:_LONGEST_PACKET])
    end = match.end() if (match := _UNFINISHED.match(head)) else 0
    if match and head[end:] in (b"", b"\x81") and len(head) < _LONGEST_PACKET:
        return None
    body = head[5:end]
    plain = _ESCAPED.sub(lambda m: bytes([m[1][0] ^ _MASK]), body)
    if head[end : end + 1] == b"\x0f" and len(plain) >= 2 and head[:5] == _header(body):
        del buffer[: end + 1]
        return Packet(plain[0], plain[1], plain[2:])
    next_start = buffer.find(b"\xf0", 1)
    del buffer[: next_start if next_start > 0 else len(buffer)]
    raise ProtocolError(f"A damaged packet came from the RehaStim2 ({head[:20].hex(' ')}). Check the cable.")


def take_wanted(wanted: Callable[[Packet], bool], buffer: bytearray) -> Packet | None:
    """Remove the first wanted packet, and whatever precedes it, damaged or not. For opening and stopping."""
    while True:
        with suppress(ProtocolError):
            packet = take_packet(buffer)
            if packet is None or wanted(packet):
                return packet


def take_reply(request: Packet | None, buffer: bytearray, where: str = "") -> Packet | None:
    """Remove the reply that accepts `request`. Any other packet but a trainer's is raised; with no request, all are.

    The device's errors name no channel, so `where` is added to them.
    """
    while (packet := take_packet(buffer)) is not None:
        if request is not None and packet.answers(request) and packet.result == 0:
            return packet
        if packet.command not in TRAINER_COMMANDS:
            raise ProtocolError(f"The RehaStim2 {_describe_fault(packet, request)}.{where}")
    return None


def _describe_fault(packet: Packet, request: Packet | None) -> str:
    if packet.command == Command.STIMULATION_ERROR:
        return f"has stopped: {ERRORS.get(packet.result, f'it reports error {packet.result}. Switch it off and on')}"
    if packet.command == Command.INIT:
        return (
            "has dropped the connection. It restarted, or heard nothing for 1.2 s because this computer stalled. "
            "Check its battery and close other programs"
        )
    if request is not None and packet.answers(request):
        reason = RESULTS.get(packet.result, f"it gives result {packet.result}. Restart ScienceMode2")
        return f"refused {Command(request.command).name}: {reason}"
    if packet.command == Command.UNKNOWN:
        return f"does not know command {packet.data.hex()} (hex). Check that it is a RehaStim2 in ScienceMode2"
    return (
        f"sent packet {packet.number} with command {packet.command}, which was not asked for. "
        "Check that no other program is using its port"
    )


def _header(body: bytes) -> bytes:
    return bytes([0xF0, 0x81, crc8(body) ^ _MASK, 0x81, len(body) ^ _MASK])
