"""One muscle's trace, turned into its reading and into the evidence that the reading can be believed."""

from collections import deque

import numpy as np

from safeopt_devices.emg import events, metrics
from safeopt_devices.emg.metrics import Floats, Indices, Unmeasurable
from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.errors import DeviceError
from safeopt_devices.protocols import Train
from safeopt_devices.sweeps import Sweeps, kept_pulses

BASELINE_S = 0.02
"""The stretch before the first pulse whose mean is a channel's zero."""
FOLLOW_S = 0.15
"""How long after the last window a late artifact or response is looked for."""
EARLY_S, LATE_S = 0.001, 0.002
"""An artifact is at its pulse if it shows between this long before the pulse's start and this long after its end."""
KEPT_BEFORE_S, KEPT_WINDOWS = 0.01, 1.5
"""A sweep is kept from this long before its pulse, until this many times the end of its window."""

LEAST_NOISE_OF_FULL_SCALE = 1e-6
LEAST_NOISE_OF_RESPONSE = 1e-5
"""No amplifier's noise spans less of its full scale, or of a muscle's large response, than these shares."""
BEYOND_FULL_SCALE = 2
"""A sample of this many times `clips_at` cannot have come from the amplifier that the study describes."""

STRAY_SHARE = 0.05
STRAY_RATIO = 2
"""Activity outside the window matters at this share of a large response, and this many times what the window holds."""
SAME_LATENCY_S = 0.002
STRAYS_FOR_A_FAULT = 4
"""A heartbeat or a twitch comes at any time. What comes at the same latency in this many trials was evoked."""


class MuscleReader:
    """`starts` always holds the first sample of each pulse on this muscle's trace, with the declared delay added."""

    def __init__(self, config: EmgSettings, signal: str, rate_hz: float) -> None:
        self._config, self._signal, self._rate_hz = config, signal, rate_hz
        self._divisor, self._large_response = config.divisor(signal), config.large_response(signal)
        self._quiet = events.quiet_samples(rate_hz)
        self._stray_latencies: deque[float] = deque(maxlen=STRAYS_FOR_A_FAULT)
        self.delay = round(config.delay_us(signal) / 1e6 * rate_hz)
        self.first, self.last = (self._samples(us / 1e6) for us in config.window_us(signal))
        if self.last - self.first < 2:
            raise DeviceError(
                f"At {rate_hz:g} Hz the window of {signal} holds fewer than 3 samples. Widen it, or sample faster."
            )
        on_channel = [name for name in config.signals if config.channel_of(name) == config.channel_of(signal)]
        self._watched = self._samples(max(config.window_us(name)[1] for name in on_channel) / 1e6)

    def require_scale(self, rest: Floats) -> None:
        """Raise DeviceError if samples at rest cannot be in the unit of the study's levels. Flat ones say nothing."""
        rest, clips_at = rest[np.isfinite(rest)], self._config.clips_at
        if not len(rest):
            return
        noise, level = float(np.ptp(rest)), float(np.abs(rest).max())
        least = max(LEAST_NOISE_OF_FULL_SCALE * clips_at, LEAST_NOISE_OF_RESPONSE * self._large_response)
        if 0 < noise < least or level > BEYOND_FULL_SCALE * clips_at:
            raise DeviceError(
                f"At rest the samples of {self._signal} span {noise:.2g} and reach {level:.2g}, far too "
                f"{'little' if noise < least else 'much'} for a `clips_at` of {clips_at:g} and a `divisor` of "
                f"{self._divisor:g}. Give those in the unit of the samples, and check the amplifier's gain."
            )

    def sweeps(self, trace: Floats, starts: Indices) -> Floats:
        """(pulses, samples): the window after each pulse."""
        last = int((np.diff(starts) - 1).min(initial=self.last))  # rounding must not let the next artifact in
        return metrics.sweeps(trace, starts, self.first, last)

    def kept(self, trace: Floats, starts: Indices | None, unit: str) -> Sweeps:
        """The samples around each pulse or, if the pulses were not found, around the sharpest deflection."""
        before = self._samples(KEPT_BEFORE_S)
        offsets = np.arange(-before, round(KEPT_WINDOWS * self.last) + 1)
        at = np.array([events.sharpest(trace)]) if starts is None else starts[kept_pulses(len(starts))]
        wanted = at[:, None] + offsets
        came = (wanted >= 0) & (wanted < len(trace))
        samples = np.full(wanted.shape, np.nan)
        samples[came] = trace[wanted[came]]
        rate_hz = self._rate_hz
        if starts is None:
            return Sweeps(samples, rate_hz, unit, -before / rate_hz, pulses_s=())
        window_s = self.first / rate_hz, self.last / rate_hz
        return Sweeps(samples, rate_hz, unit, -before / rate_hz, window_s, tuple((at - at[0]) / rate_hz))

    def size(self, trace: Floats, starts: Indices, cut: Floats) -> float:
        """The metric of these sweeps, in the signal's unit."""
        baseline = trace[starts[0] - self._samples(BASELINE_S) : starts[0]]
        if not np.isfinite(baseline).all():
            raise Unmeasurable("samples are missing just before the train")
        return metrics.response(cut, self._config.metric, float(baseline.mean()), self._rate_hz) / self._divisor

    def artifact(self, trace: Floats, starts: Indices, train: Train) -> float:
        """The artifact's size if every pulse shows one, and otherwise 0. DeviceError if it lies away from the pulse."""
        early, late = self._artifact_span(train)
        cut = metrics.sweeps(trace, starts, -early, late)
        if not np.isfinite(cut).all():
            raise Unmeasurable("samples are missing from a sweep")
        level = self._clear_level(trace, starts, train)
        cut = cut[train.ramp :]  # the pulses of a ramp may be too weak to show
        shows = np.ptp(cut, axis=1) > level
        if shows.all():
            return self.size(trace, starts, cut)
        if not shows[0] and train.amplitude_ua > 0 and not train.ramp:
            around = trace[starts[0] - self._quiet : starts[0] + self._watched + self._samples(FOLLOW_S)]
            if (at := events.first_above(around, cut.shape[1], level)) is not None:
                raise self._misplaced_artifact((at - self._quiet + self.delay) / self._rate_hz * 1e3)
        return 0.0

    def require_response_in_window(self, trace: Floats, starts: Indices, train: Train, cut: Floats) -> None:
        """Raise if the muscle keeps answering outside its window: Unmeasurable at first, and then DeviceError."""
        if (latency_s := self._stray_latency(trace, starts, train, cut)) is None:
            return
        latencies = self._stray_latencies
        if latencies and abs(latency_s - latencies[0]) > SAME_LATENCY_S:
            latencies.clear()
        latencies.append(latency_s)
        if len(latencies) == STRAYS_FOR_A_FAULT:
            raise self._misplaced_response(latency_s * 1e3)
        if len(latencies) > 1:
            raise Unmeasurable(f"it was active {latency_s * 1e3:.0f} ms from the pulse again, outside its window")

    def _stray_latency(self, trace: Floats, starts: Indices, train: Train, cut: Floats) -> float | None:
        """When activity that dwarfs the window's began, in s after the last pulse or (negative) before the first."""
        early, late = self._artifact_span(train)
        width = early + late + 1
        stretches = {
            -self._quiet: trace[starts[0] - self._quiet : starts[0] - early],
            self._watched: trace[starts[-1] + self._watched :][: self._samples(FOLLOW_S)],
        }
        largest = {offset: events.swings(part, width).max(initial=0.0) for offset, part in stretches.items()}
        offset = max(largest, key=largest.__getitem__)
        in_window = float(np.ptp(cut, axis=1).mean())
        matters = max(STRAY_RATIO * in_window, STRAY_SHARE * self._large_response)
        if largest[offset] <= max(matters, self._clear_level(trace, starts, train)):
            return None
        at = events.first_above(stretches[offset], width, largest[offset] / 2)
        return None if at is None else (offset + at) / self._rate_hz

    def _clear_level(self, trace: Floats, starts: Indices, train: Train) -> float:
        early, late = self._artifact_span(train)
        step = events.converter_step(trace[starts[0] - self._quiet : starts[0] + self.last], self._config.clips_at)
        return events.clear_level(trace[starts[0] - self._quiet : starts[0] - early], early + late + 1, step)

    def _artifact_span(self, train: Train) -> tuple[int, int]:
        """Samples before and after a pulse's start. It ends short of the window, lest a response pass for one."""
        late = min(self._samples(train.pulse_us / 1e6 + LATE_S), self.first - 1)
        return self._samples(EARLY_S) + 1, max(late, 0)

    def _misplaced_artifact(self, delay_ms: float) -> DeviceError:
        return DeviceError(
            f"{self._signal} shows no stimulus artifact at the pulse, and its first deflection comes "
            f"{abs(delay_ms):.1f} ms {'before' if delay_ms < 0 else 'after'} the timing channel's, so its window "
            f"would miss the response. If the amplifier delays this channel, set `delay: {delay_ms:.1f} ms` in the "
            "sensor's section. If it removes artifacts, set `blanks_artifact: true`. Otherwise check its lead."
        )

    def _misplaced_response(self, latency_ms: float) -> DeviceError:
        start_ms, end_ms = (us / 1e3 for us in self._config.window_us(self._signal))
        delay_ms = self._config.delay_us(self._signal) / 1e3 + latency_ms - start_ms
        return DeviceError(
            f"In {STRAYS_FOR_A_FAULT} trials {self._signal} responded {latency_ms:.0f} ms from the pulse, outside its "
            f"window of {start_ms:g} to {end_ms:g} ms. Move the `window`, or set the sensor's `delay` to the "
            f"amplifier's, which would be at most {delay_ms:.0f} ms."
        )

    def _samples(self, seconds: float) -> int:
        return metrics.samples_in(seconds, self._rate_hz)
