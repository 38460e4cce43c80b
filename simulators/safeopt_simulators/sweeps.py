"""Raw EMG that matches a subject's readings, served by a fake LSL inlet. Nothing here touches a network."""

import math
import zlib
from collections import deque
from collections.abc import Callable, Mapping

import numpy as np

from safeopt_devices.clock import Clock
from safeopt_devices.lsl.inlet import BUFFER_S, CHUNK, Stream
from safeopt_devices.lsl.settings import LslSettings, Metric
from safeopt_devices.protocols import Train
from safeopt_hil.domain.space import Floats

NOISE_SHARE = 2e-4
"""The amplifier's noise, as a share of the response that reads 1. The subject's readings bring their own noise."""


def wave(samples: int, metric: Metric, rate_hz: float) -> Floats:
    """A biphasic muscle response that starts and ends at zero, and measures 1."""
    phase = np.linspace(0, 1, samples)
    shape: Floats = np.sin(2 * np.pi * phase) * np.sin(np.pi * phase) ** 2
    return shape / float(np.ptp(shape) if metric == "peak_to_peak" else np.abs(shape).sum() * 1e3 / rate_hz)


class FakeAmplifier:
    """An inlet with the channels that a study's `lsl` sensor asks for, whose samples keep pace with `clock`.

    `poll` is called before each pull, so that the bench can `evoke` the trains delivered since the last one.
    """

    def __init__(
        self, config: LslSettings, clock: Clock, seed: int = 0, poll: Callable[[], None] = lambda: None
    ) -> None:
        self._config = config
        self._clock = clock
        self._poll = poll
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        shortest_us = min(end - start for start, end in map(config.window_us, config.signals))
        self.rate_hz = 5000.0 * min(math.ceil(4000 / shortest_us), 20)  # 20 samples a window, up to 100 kHz
        self._labels = _channel_labels([config.timing.channel, *map(config.channel_of, config.signals)])
        self._noise_sd = np.zeros(len(self._labels))
        self._waves: dict[str, Floats] = {}
        for signal, muscle in config.signals.items():
            first, last = (self._sample(us / 1e6) for us in config.window_us(signal))
            shape = muscle.divisor * wave(max(last - first - 2, 5), config.metric, self.rate_hz)
            self._waves[signal] = np.concatenate([np.zeros(first + 1), shape])
            column = self._column(config.channel_of(signal))
            self._noise_sd[column] = max(NOISE_SHARE * np.ptp(shape), config.flat_below)
        self._next = self._sample(clock.now())
        self._trains: deque[tuple[float, Train, Mapping[str, float]]] = deque()
        self._sweeps: list[tuple[int, Floats]] = []

    def evoke(self, start_s: float, train: Train, readings: Mapping[str, float]) -> None:
        """Add a train and the response to it, from any thread. If its time was already pulled, it appears late."""
        self._trains.append((start_s, train, readings))

    def open(self) -> Stream:
        self.flush()
        return Stream(self._config.stream or "Virtual amplifier", self.rate_hz, self._labels)

    def now(self) -> float:
        return self._clock.now()

    def pull(self) -> tuple[Floats, Floats]:
        end = self._sample(self.now())
        self._schedule()
        start = max(self._next, end - self._sample(BUFFER_S))
        self._next = end = max(start, min(end, start + CHUNK))
        samples = self._noise_sd * self._rng.standard_normal((end - start, len(self._labels)))
        self._sweeps = [(at, sweep) for at, sweep in self._sweeps if at + len(sweep) > start]
        for at, sweep in self._sweeps:
            if at < end:
                part = sweep[max(start - at, 0) : end - at]
                samples[max(at - start, 0) :][: len(part)] = part
        return samples.clip(-self._config.clips_at, self._config.clips_at), np.arange(start, end) / self.rate_hz

    def flush(self) -> None:
        self._schedule()
        self._next = max(self._next, self._sample(self.now()))

    def close(self) -> None:
        """Nothing is held."""

    def _schedule(self) -> None:
        self._poll()
        while self._trains:
            start_s, train, readings = self._trains.popleft()
            first = max(self._sample(start_s), self._next)
            marker = self._config.marker
            lead = self._sweep(readings, marked=True)
            rest = self._sweep(readings, marked=marker is None or marker.per == "pulse")
            for pulse in range(train.pulses):
                self._sweeps.append((first + self._sample(pulse * train.period_us / 1e6), rest if pulse else lead))

    def _sweep(self, readings: Mapping[str, float], marked: bool) -> Floats:
        """One pulse on every channel: its artifact, its marker and the responses. No metric can be negative.

        The same readings give the same samples, noise included, as an amplifier that sticks or lags replays its buffer.
        """
        config = self._config
        rng = np.random.default_rng(
            [self._seed, zlib.crc32(repr([readings.get(name) for name in self._waves]).encode())]
        )
        sweep = self._noise_sd * rng.standard_normal((max(map(len, self._waves.values())) + 2, len(self._labels)))
        for signal, shape in self._waves.items():
            column = self._column(config.channel_of(signal))
            sweep[: len(shape), column] += np.maximum(readings.get(signal, 0.0), 0.0) * shape
            sweep[0, column] = config.clips_at
        sweep[0, self._column(config.timing.channel)] = config.clips_at if marked else 0.0
        return sweep

    def _column(self, channel: str) -> int:
        return int(channel) - 1 if _numbered(channel) else self._labels.index(channel.casefold())

    def _sample(self, seconds: float) -> int:
        return math.ceil(seconds * self.rate_hz - 1e-9)


def _numbered(channel: str) -> bool:
    return channel.isascii() and channel.isdigit() and len(channel) <= 3 and not channel.startswith("0")


def _channel_labels(channels: list[str]) -> tuple[str, ...]:
    """Unlabelled channels up to the highest number, then the labelled ones."""
    count = max((int(channel) for channel in channels if _numbered(channel)), default=0)
    return ("",) * count + tuple(dict.fromkeys(channel.casefold() for channel in channels if not _numbered(channel)))
