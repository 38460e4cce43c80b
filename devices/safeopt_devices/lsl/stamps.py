"""A stream's count of samples against its time stamps, which shows lost samples and a wrong rate. No I/O.

A sample's lag is its stamp minus the time that its count gives at the nominal rate. Lost samples raise the lag for
good. Coarse or late stamps move it both ways, so how far it ever falls shows how far it can rise with nothing lost.
"""

import math

import numpy as np

from safeopt_devices.emg.metrics import Floats, Unmeasurable
from safeopt_devices.errors import ProtocolError

MEMORY_S = 10.0
"""How much of the stream is remembered."""
COARSEST_TICK_S = 0.016
"""The default timer of Windows, on which some senders stamp their chunks."""
CRYSTAL_ERROR = 2e-4
RATE_BLOCK_S = 0.5
FEWEST_BLOCKS = 5
RATE_ERROR = 0.05
"""The rate is wrong if it is off by this share in most of at least FEWEST_BLOCKS blocks of RATE_BLOCK_S."""


class StampHistory:
    """The latest stamps of a stream, with none left out."""

    def __init__(self, rate_hz: float, jitter_s: float) -> None:
        self._rate_hz, self._jitter_s = rate_hz, jitter_s
        self._stamps: Floats = np.zeros(0)

    def add(self, stamps: Floats) -> None:
        self._stamps = np.concatenate([self._stamps, stamps])[-math.ceil(MEMORY_S * self._rate_hz) :]

    def clear(self) -> None:
        self._stamps = np.zeros(0)

    def require_nominal_rate(self, name: str) -> None:
        """Raise ProtocolError if samples steadily come faster or slower than the stream says."""
        block = math.ceil(RATE_BLOCK_S * self._rate_hz)
        if (blocks := len(self._stamps) // block) < FEWEST_BLOCKS:
            return
        least_lags = self._lags(self._stamps[-blocks * block :]).reshape(blocks, block).min(axis=1)
        stretch = 1 + float(np.median(np.diff(least_lags))) * self._rate_hz / block
        if not abs(stretch - 1) <= RATE_ERROR:
            seen = f"{self._rate_hz / stretch:.0f} samples come each second" if stretch > 0 else "its stamps are stuck"
            raise ProtocolError(
                f"The LSL stream {name!r} says that its rate is {self._rate_hz:g} Hz, but {seen}, so every window "
                "would be misplaced. Correct the rate in the amplifier's software, or find why it loses samples."
            )

    def require_no_loss(self, stamps: Floats, first: int, last: int) -> None:
        """Raise Unmeasurable if the count falls behind the stamps between those up to `first` and those from `last`."""
        lags, past = self._lags(stamps), self._lags(self._stamps)
        behind_s = lags[last:].min() - lags[: first + 1].min()
        rise_s = (lags - np.minimum.accumulate(lags)).max()
        fall_s = (np.maximum.accumulate(past) - past).max(initial=0.0)
        allowed_s = self._jitter_s + CRYSTAL_ERROR * len(stamps) / self._rate_hz
        jitter_explains_it = rise_s - fall_s <= allowed_s and behind_s <= allowed_s + COARSEST_TICK_S
        if not (behind_s <= allowed_s or jitter_explains_it):
            raise Unmeasurable(f"the stream has a gap: about {behind_s * 1e3:.3g} ms of samples never came")

    def _lags(self, stamps: Floats) -> Floats:
        return stamps - np.arange(len(stamps)) / self._rate_hz
