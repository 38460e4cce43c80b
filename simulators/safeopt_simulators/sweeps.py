"""Raw EMG that matches a subject's readings, served by a fake LSL inlet. Nothing here touches a network."""

import math
import zlib
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from safeopt_devices.clock import Clock
from safeopt_devices.emg.levels import VOLTS
from safeopt_devices.emg.metrics import samples_in
from safeopt_devices.emg.settings import EmgSettings, Metric
from safeopt_devices.lsl.inlet import BUFFER_S, CHUNK, Stream
from safeopt_devices.protocols import FIRST, SECOND, Train
from safeopt_hil.domain.space import Floats

NOISE_SHARE = 2e-4
"""The amplifier's noise, as a share of the response that reads 1. The subject's readings bring their own noise."""
LEAST_NOISE = 5e-7
"""As a share of the full scale."""
HALF_SCALE_UA = 130_000
"""The artifact is half the full scale at this current. It follows the square root, to serve both rats and people."""
LEAST_ARTIFACT = 100
"""In standard deviations of the noise."""
ARTIFACT_SCATTER = 0.05
ARTIFACT_DECAY_S = 0.0003
MAINS_HZ = 50
STAMPED_CHUNK_S = 0.01


@dataclass
class AmplifierFaults:
    """What is wrong with a fake amplifier. Any of it may be changed during a run.

    Attributes:
        delay_s: How much later than the study declares the EMG follows the marker.
        unit: The unit that the EMG is sent in (V, mV or uV), in place of the study's. A study with none means uV.
        names_unit: Whether the stream says which unit it is in.
        tick_s: Each chunk is stamped with a clock that moves in steps of this size.
        leads_off: The signals whose channels show only noise and `hum`.
        hum: The amplitude of mains hum on a lead that is off, in standard deviations of the noise.
        gain: A factor on every EMG channel, noise included.
    """

    delay_s: float = 0.0
    unit: str | None = None
    names_unit: bool = True
    tick_s: float = 0.0
    leads_off: set[str] = field(default_factory=set)
    hum: float = 0.0
    gain: float = 1.0


def artifact(samples: int, train: Train, rate_hz: float) -> Floats:
    """A pulse as a recording electrode sees it, with a peak of 1: both phases, then a tail as the tissue discharges."""
    width, gap = samples_in(train.width_us / 1e6, rate_hz), round(train.gap_us / 1e6 * rate_hz)
    tail = -0.3 * np.exp(-np.arange(samples) / (ARTIFACT_DECAY_S * rate_hz))
    return np.concatenate([np.ones(width), np.zeros(gap), np.full(width, -0.8), tail])[:samples]


def wave(samples: int, metric: Metric, rate_hz: float) -> Floats:
    """A biphasic muscle response that starts and ends at zero, and measures 1."""
    phase = np.linspace(0, 1, samples)
    shape: Floats = np.sin(2 * np.pi * phase) * np.sin(np.pi * phase) ** 2
    return shape / float(np.ptp(shape) if metric == "peak_to_peak" else np.abs(shape).sum() * 1e3 / rate_hz)


class FakeAmplifier:
    """An inlet with the channels that a study's raw-EMG sensor asks for, whose samples keep pace with `clock`.

    `poll` is called before each pull, so that the bench can `evoke` the trains delivered since the last one.
    """

    def __init__(
        self,
        config: EmgSettings,
        clock: Clock,
        seed: int = 0,
        poll: Callable[[], None] = lambda: None,
        rate_hz: float | None = None,
    ) -> None:
        self.faults = AmplifierFaults()
        self._config = config
        self._clock = clock
        self._poll = poll
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        shortest_us = min(end - start for start, end in map(config.window_us, config.signals))
        self.rate_hz = rate_hz or 5000.0 * min(math.ceil(4000 / shortest_us), 20)  # 20 samples a window, up to 100 kHz
        timing = [each.channel for each in (config.marker, config.artifact) if each]
        self.labels = _channel_labels([*timing, *map(config.channel_of, config.signals)])
        self._noise_sd = np.zeros(len(self.labels))
        self._waves: dict[str, Floats] = {}
        for signal in config.signals:
            first, last = (self._sample(us / 1e6) for us in config.window_us(signal))
            shape = config.divisor(signal) * wave(max(last - first - 2, 5), config.metric, self.rate_hz)
            self._waves[signal] = np.concatenate([np.zeros(first + 1), shape])
            column = self._signal_column(signal)
            large = np.ptp(shape) if config.signals[signal].divisor else config.large_response(signal)
            self._noise_sd[column] = max(NOISE_SHARE * large, LEAST_NOISE * config.clips_at, config.flat_below)
        self._emg = sorted({self._signal_column(signal) for signal in config.signals})
        self._next = self._sample(clock.now())
        self._trains: deque[tuple[float, Train, Mapping[str, float]]] = deque()
        self._sweeps: list[tuple[int, int, Floats]] = []  # the first sample, the column, the samples

    def evoke(self, start_s: float, train: Train, readings: Mapping[str, float]) -> None:
        """Add a train and the response to it, from any thread. If its time was already pulled, it appears late."""
        self._trains.append((start_s, train, readings))

    def rest(self, readings: Mapping[str, float]) -> None:
        """Add background activity that gives these readings, in a window that is timed from the next sample."""
        sweep = self._sweep(None, readings)
        self._sweeps += [(self._next, column, sweep[:, column]) for column in self._emg]

    def open(self) -> Stream:
        self.flush()
        unit = (self.faults.unit or self._config.unit or "") if self.faults.names_unit else ""
        units = tuple(unit if column in self._emg else "" for column in range(len(self.labels)))
        return Stream(getattr(self._config, "stream", None) or "Virtual amplifier", self.rate_hz, self.labels, units)

    def now(self) -> float:
        return self._clock.now()

    def pull(self) -> tuple[Floats, Floats]:
        end = self._sample(self.now())
        self._schedule()
        start = max(self._next, end - self._sample(BUFFER_S))
        self._next = end = max(start, min(end, start + CHUNK))
        counts, faults, clips_at = np.arange(start, end), self.faults, self._config.clips_at
        samples = self._noise_sd * self._rng.standard_normal((end - start, len(self.labels)))
        off = {self._signal_column(signal) for signal in faults.leads_off}
        self._sweeps = [(at, column, sweep) for at, column, sweep in self._sweeps if at + len(sweep) > start]
        for at, column, sweep in self._sweeps:
            if at < end and column not in off:
                part = sweep[max(start - at, 0) : end - at]
                samples[max(at - start, 0) :, column][: len(part)] = part
        for column in off:
            hum = faults.hum * self._noise_sd[column]
            samples[:, column] += hum * np.sin(2 * np.pi * MAINS_HZ * counts / self.rate_hz)
        samples[:, self._emg] = (faults.gain * samples[:, self._emg]).clip(-clips_at, clips_at)
        if faults.unit:
            samples[:, self._emg] *= VOLTS.get(self._config.unit or "uV", 1.0) / VOLTS[faults.unit]
        return samples, self._stamps(counts)

    def flush(self) -> None:
        self._schedule()
        self._next = max(self._next, self._sample(self.now()))

    def close(self) -> None:
        """Nothing is held."""

    def _stamps(self, counts: NDArray[np.int_]) -> Floats:
        """As in LSL, a chunk's last sample is stamped, and the others are dated back from it at the nominal rate."""
        times = counts / self.rate_hz
        if not self.faults.tick_s:
            return times
        chunk = self._sample(STAMPED_CHUNK_S)
        chunk_ends = (counts // chunk + 1) * chunk / self.rate_hz
        return times - chunk_ends % self.faults.tick_s

    def _schedule(self) -> None:
        self._poll()
        config = self._config
        while self._trains:
            start_s, train, readings = self._trains.popleft()
            delays = {
                self._signal_column(signal): round((config.delay_us(signal) / 1e6 + self.faults.delay_s) * self.rate_hz)
                for signal in config.signals
            }
            first = max(self._sample(start_s), self._next) - min(0, *delays.values())
            sweeps = [
                self._sweep(
                    train,
                    {**readings, **{name: readings[name + pulse] for name in self._waves if name + pulse in readings}},
                )
                for pulse in (FIRST, SECOND)
            ]
            for pulse in range(train.pulses):
                sweep = sweeps[min(pulse, 1)]
                at = first + self._sample(pulse * train.period_us / 1e6)
                self._sweeps += [(at + delay, column, sweep[:, column]) for column, delay in delays.items()]
                if config.marker and (config.marker.per == "pulse" or not pulse):
                    self._sweeps.append((at, self._column(config.marker.channel), np.array([2 * config.marker.jump])))
                elif config.artifact and (column := self._column(config.artifact.channel)) not in delays:
                    self._sweeps.append((at, column, sweep[:, column]))

    def _sweep(self, train: Train | None, readings: Mapping[str, float]) -> Floats:
        """One pulse on every channel: its artifact and the responses. A negative reading is measured as its size.

        The same readings give the same samples, noise included, as an amplifier that sticks or lags replays its buffer.
        """
        config = self._config
        rng = np.random.default_rng(
            [self._seed, zlib.crc32(repr([readings.get(name) for name in self._waves]).encode())]
        )
        sweep = self._noise_sd * rng.standard_normal((max(map(len, self._waves.values())) + 2, len(self.labels)))
        # With no current, activity in the window alone would pass for an artifact that came late.
        quiet = config.alive_signals() if train is not None and not train.amplitude_ua else {}
        for signal, shape in self._waves.items():
            if signal not in quiet:
                sweep[: len(shape), self._signal_column(signal)] += readings.get(signal, 0.0) * shape
        if train is not None and train.amplitude_ua > 0:
            before_windows = self._sample(min(config.window_us(signal)[0] for signal in config.signals) / 1e6)
            sweep[:before_windows] += np.outer(artifact(before_windows, train, self.rate_hz), self._peaks(train, rng))
        return sweep

    def _peaks(self, train: Train, rng: np.random.Generator) -> Floats:
        """The artifact's peak on each channel. It is 0 where the study says that the amplifier removes it."""
        config = self._config
        peaks = np.zeros(len(self.labels))
        usual = config.clips_at / 2 * math.sqrt(train.amplitude_ua / HALF_SCALE_UA)
        for column in map(self._signal_column, config.alive_signals()):
            peaks[column] = max(usual, LEAST_ARTIFACT * self._noise_sd[column]) * rng.lognormal(0, ARTIFACT_SCATTER)
        if config.artifact:  # this channel times the pulses, so its artifact must pass `jump`
            column = self._column(config.artifact.channel)
            peaks[column] = max(peaks[column], 2 * config.artifact.jump)
        return peaks

    def _signal_column(self, signal: str) -> int:
        return self._column(self._config.channel_of(signal))

    def _column(self, channel: str) -> int:
        return int(channel) - 1 if _numbered(channel) else self.labels.index(channel.casefold())

    def _sample(self, seconds: float) -> int:
        return samples_in(seconds, self.rate_hz)


def _numbered(channel: str) -> bool:
    return channel.isascii() and channel.isdigit() and len(channel) <= 3 and not channel.startswith("0")


def _channel_labels(channels: list[str]) -> tuple[str, ...]:
    """Unlabelled channels up to the highest number, then the labelled ones."""
    count = max((int(channel) for channel in channels if _numbered(channel)), default=0)
    return ("",) * count + tuple(dict.fromkeys(channel.casefold() for channel in channels if not _numbered(channel)))
