"""The device's side of ScienceMode2 framing, a byte at a time."""

from dataclasses import dataclass

START, END, ESCAPE, MASK = 0xF0, 0x0F, 0x81, 0x55
LONGEST_FRAME = 128


def _remainder(byte: int) -> int:
    """Of byte · x⁸ divided by x⁸ + x² + x + 1."""
    rest = byte << 8
    while rest > 0xFF:
        rest ^= 0x107 << (rest.bit_length() - 9)
    return rest


_REMAINDERS = [_remainder(byte) for byte in range(256)]


def _checksum(body: bytes | bytearray) -> int:
    value = 0
    for byte in body:
        value = _REMAINDERS[value ^ byte]
    return value


def frame(number: int, command: int, data: bytes) -> bytes:
    body = bytearray()
    for byte in (number, command, *data):
        body.extend((ESCAPE, byte ^ MASK) if byte in (START, END, ESCAPE) else (byte,))
    return bytes([START, ESCAPE, _checksum(body) ^ MASK, ESCAPE, len(body) ^ MASK, *body, END])


@dataclass(frozen=True)
class Frame:
    """`intact` says whether the checksum and the length agree with the body."""

    number: int
    command: int
    data: bytes
    intact: bool


class FrameReader:
    """Bytes outside a frame, and a frame that a new start byte interrupts, are dropped without a word."""

    def __init__(self) -> None:
        self._inside = self._escaped = False
        self._wire = bytearray()
        self._values = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        frames = []
        for byte in data:
            if byte == START and not self._escaped:
                self._inside = True
                self._wire.clear()
                self._values.clear()
            elif not self._inside or len(self._wire) > LONGEST_FRAME:
                self._inside = self._escaped = False
            elif byte == END and not self._escaped:
                self._inside = False
                if len(self._values) >= 4:
                    frames.append(self._finish())
            else:
                self._add(byte)
        return frames

    def _add(self, byte: int) -> None:
        self._wire.append(byte)
        if self._escaped or byte != ESCAPE:
            self._values.append(byte ^ MASK if self._escaped else byte)
        self._escaped = byte == ESCAPE and not self._escaped

    def _finish(self) -> Frame:
        checksum, length, number, command = self._values[:4]
        body = self._wire[4:]
        return Frame(number, command, bytes(self._values[4:]), (checksum, length) == (_checksum(body), len(body)))
