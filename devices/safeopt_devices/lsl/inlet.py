"""One stream of samples, through pylsl. No call into it blocks for longer than a stop may wait."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from safeopt_devices.emg.metrics import Floats
from safeopt_devices.errors import DeviceError, LinkError
from safeopt_devices.host import POLL_S, Host

SEARCH_S = 5.0
"""The longest wait for a stream to appear, and for each step of connecting to it."""
SETTLE_S = 1.0
"""How long after the first answer a second stream may still answer."""
BUFFER_S = 360
CHUNK = 1024
LARGEST_INTEGER = {4: 2**31 - 1, 5: 2**15 - 1, 6: 2**7 - 1, 7: 2**63 - 1}
"""By LSL's number for each integer format: cf_int32, cf_int16, cf_int8 and cf_int64."""


@dataclass(frozen=True)
class Stream:
    """What a stream says of itself. A channel's label or unit is empty if the amplifier gives none.

    `largest_integer` is None if the samples are floats.
    """

    name: str
    rate_hz: float
    labels: tuple[str, ...]
    units: tuple[str, ...] = ()
    largest_integer: int | None = None


class Inlet(Protocol):
    def open(self) -> Stream:
        """Find the stream and subscribe to it."""

    def now(self) -> float:
        """The time on the clock of the timestamps."""

    def pull(self) -> tuple[Floats, Floats]:
        """Some of the samples that have arrived, (n, channels), and their timestamps, (n,). Does not wait."""

    def flush(self) -> None:
        """Drop the samples that have arrived."""

    def close(self) -> None:
        """Unsubscribe. Never raises."""


class PylslInlet:
    """The stream called `name` or, without one, the only stream of type EMG. pylsl raises only RuntimeErrors."""

    def __init__(self, name: str | None, host: Host) -> None:
        self._query = ("name", name) if name else ("type", "EMG")
        self._host = host
        self._lsl: Any = None
        self._inlet: Any = None

    def open(self) -> Stream:
        try:
            self._lsl = import_module("pylsl")
        except ImportError as error:
            raise DeviceError("The lsl sensor needs pylsl. Install it with: pip install pylsl") from error
        except (RuntimeError, OSError) as error:
            raise DeviceError(
                f"pylsl cannot load liblsl. Install that, and put its path in PYLSL_LIB. ({error})"
            ) from error
        try:
            found = self._resolve()
            if found.nominal_srate() <= 0 or found.channel_format() == self._lsl.cf_string:
                raise LinkError(f"The LSL stream {found.name()!r} is not regularly sampled numbers. Name the raw EMG.")
            self._inlet = self._lsl.StreamInlet(
                found, max_buflen=BUFFER_S, recover=False, processing_flags=self._lsl.proc_clocksync
            )
            info = self._call_until_ready(self._inlet.info)
            self._call_until_ready(self._inlet.time_correction)  # or the first pull would block on it
            self._call_until_ready(self._inlet.open_stream)
        except RuntimeError as error:
            raise _lost(error) from error
        labels = _by_channel(info.get_channel_labels(), info.channel_count())
        units = info.get_channel_units()
        if units and len(set(units)) == 1:  # a unit that is given once holds for every channel
            units = units[:1] * info.channel_count()
        largest = LARGEST_INTEGER.get(info.channel_format())
        return Stream(info.name(), info.nominal_srate(), labels, _by_channel(units, info.channel_count()), largest)

    def now(self) -> float:
        return float(self._lsl.local_clock())

    def pull(self) -> tuple[Floats, Floats]:
        try:
            samples, stamps = self._inlet.pull_chunk(timeout=0.0, max_samples=CHUNK)
        except RuntimeError as error:
            raise _lost(error) from error
        return np.array(samples, dtype=float), np.array(stamps, dtype=float)

    def flush(self) -> None:
        self._inlet.flush()

    def close(self) -> None:
        if self._inlet is not None:
            self._inlet.close_stream()
        self._inlet = None

    def _resolve(self) -> Any:
        prop, value = self._query
        resolver = self._lsl.ContinuousResolver(prop=prop, value=value)
        deadline = self._host.clock.now() + SEARCH_S
        while not resolver.results() and self._host.clock.now() < deadline:
            self._host.wait(POLL_S)
        self._host.wait(SETTLE_S)
        found = resolver.results()
        if not found:
            raise LinkError(
                f"No LSL stream of {prop} {value!r} appeared within {SEARCH_S:g} s. "
                "Start the amplifier's streaming, and check the sensor's `stream` and the firewall."
            )
        if len(found) > 1:
            streams = ", ".join(sorted(f"{each.name()!r} on {each.hostname()}" for each in found))
            raise LinkError(
                f"{len(found)} LSL streams have the {prop} {value!r} ({streams}), and one may be another subject's. "
                "Give yours a name of its own, and put that in the sensor's `stream`."
            )
        return found[0]

    def _call_until_ready(self, call: Callable[..., Any]) -> Any:
        """Retry with a short timeout, so that a stop is noticed. liblsl goes on connecting in the background."""
        deadline = self._host.clock.now() + SEARCH_S
        while True:
            try:
                return call(timeout=POLL_S)
            except RuntimeError as error:
                if type(error).__name__ != "TimeoutError" or self._host.clock.now() > deadline:
                    raise
            self._host.idle()


def _by_channel(texts: list[str | None] | None, count: int) -> tuple[str, ...]:
    """Unless there is one text for each channel, there is no telling which is whose."""
    return tuple(text or "" for text in texts) if texts and len(texts) == count else ("",) * count


def _lost(error: RuntimeError) -> LinkError:
    return LinkError(f"The LSL stream failed ({error}). Check the amplifier's software and the network.")
