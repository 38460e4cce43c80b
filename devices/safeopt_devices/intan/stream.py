"""RHX's waveform stream: its blocks, what its words mean, and the train that they must show. No I/O."""

import re
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from safeopt_devices.emg.metrics import Floats, Indices
from safeopt_devices.errors import ProtocolError
from safeopt_devices.intan import codec
from safeopt_devices.protocols import Train

Words = NDArray[np.uint16]

MAGIC = 0x2EF07A08
BLOCK_FRAMES = 128
MIDDLE = 32768
MICROVOLTS = 0.195
ANALOG_STEPS_PER_VOLT = 3200
COMPLIANCE, NEGATIVE, STEPS = 1 << 15, 1 << 8, 0xFF
_AMPLIFIER, _ANALOG, _DIGITAL = range(3)


class Stream(NamedTuple):
    """One word of each frame. The stream has no header, and these sort in the order of its words."""

    group: int
    number: int
    is_stim: bool = False

    @property
    def switch(self) -> str:
        """The setting that selects it."""
        if self.group == _AMPLIFIER:
            return f"{codec.channel_name(self.number)}.tcpdataoutputenabled{'stim' * self.is_stim}"
        name = f"analog-in-{self.number}" if self.group == _ANALOG else f"digital-in-{self.number:02d}"
        return f"{name}.tcpdataoutputenabled"

    @property
    def is_amplifier(self) -> bool:
        return self.group == _AMPLIFIER

    def decode(self, words: Words) -> Floats:
        """In µV from an amplifier, in V from an analogue input, and 0 or 1 from a digital one."""
        if self.group == _DIGITAL:
            return np.where(words & (1 << (self.number - 1)), 1.0, 0.0)
        steps: Floats = words.astype(float) - MIDDLE
        return steps * MICROVOLTS if self.is_amplifier else steps / ANALOG_STEPS_PER_VOLT


def stim_stream(channel: int) -> Stream:
    return Stream(_AMPLIFIER, channel, is_stim=True)


def input_named(name: str) -> Stream:
    """Raises ValueError unless it is an amplifier channel, or an analogue or digital input."""
    if (channel := codec.channel_number(name)) is not None:
        return Stream(_AMPLIFIER, channel)
    if match := re.fullmatch(r"analog[- ]?in[- ]?0?([1-8])|digital[- ]?in[- ]?(0?[1-9]|1[0-6])", name.strip().lower()):
        return Stream(_ANALOG, int(match[1])) if match[1] else Stream(_DIGITAL, int(match[2]))
    raise ValueError(f"RHX has no channel called {name!r}. Write A-000 to D-031, ANALOG-IN-1 or DIGITAL-IN-01")


class FrameDecoder:
    """Bytes in, frames out, for one run of the board. An unfinished block waits for the next chunk."""

    def __init__(self, width: int) -> None:
        frame = np.dtype([("count", "<u4"), ("words", "<u2", (width,))])
        self._block = np.dtype([("magic", "<u4"), ("frames", frame, (BLOCK_FRAMES,))])
        self._width, self._pending = width, b""
        self._next: int | None = None

    def feed(self, chunk: bytes) -> Words:
        """(frames, width). Raises ProtocolError if the blocks are not of this width, or a frame is missing."""
        data = self._pending + chunk
        blocks = np.frombuffer(data, self._block, len(data) // self._block.itemsize)
        self._pending = data[blocks.nbytes :]
        if len(counts := blocks["frames"]["count"].ravel()):
            first = int(counts[0]) if self._next is None else self._next
            self._next = first + len(counts)
            if (blocks["magic"] != MAGIC).any() or (counts != np.arange(first, self._next).astype("<u4")).any():
                raise ProtocolError(
                    "RHX's waveform stream has a gap, or other channels than those selected. "
                    "Leave its Remote TCP Control window alone during a run, and check its load on the computer."
                )
        words: Words = blocks["frames"]["words"].reshape(len(counts), self._width)
        return words


class TrainPattern:
    """What the stim words of a train's contacts must show, sample by sample.

    The controller's logic repeats a pulse one sample later than the period that it is given, so both are accepted.
    """

    def __init__(self, train: Train, rate_hz: int, step_ua: Fraction) -> None:
        def samples(us: int) -> int:
            return us * rate_hz // 10**6

        lead = np.array([int(codec.lead_ua(train, percent) / step_ua) for _, percent in codec.shares(train)])
        lengths = [samples(us) for us in (train.width_us, train.gap_us)]
        lengths.append(samples(train.cycle_us) - sum(lengths))
        self._pulse = np.repeat([lead, 0 * lead, -lead // train.asymmetry], lengths, axis=0)
        self._pulses, self._period = train.pulses, samples(train.period_us)
        self.length = (train.pulses - 1) * (self._period + 1) + len(self._pulse) + samples(codec.REFRACTORY_US) + 1
        """From the first pulse until the controller waits for a trigger again."""

    def pulse_starts(self, words: Words, first: int) -> Indices | None:
        """Where each pulse starts, if these words show exactly this train from `first` on, and nothing else."""
        steps = (words & STEPS).astype(np.int16) * np.where(words & NEGATIVE, -1, 1).astype(np.int16)
        for period in (self._period, self._period + 1):
            starts = first + period * np.arange(self._pulses)
            wanted = np.zeros_like(steps)
            wanted[starts[:, None] + np.arange(len(self._pulse))] = self._pulse
            if np.array_equal(steps, wanted):
                return starts
        return None
