"""The `lsl` sensor: it gathers the samples around a train, and has them measured."""

import math
from collections.abc import Callable

import numpy as np

from safeopt_devices.errors import DeviceError, LinkError, ProtocolError, TrainError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.lsl import metrics
from safeopt_devices.lsl.inlet import Inlet, PylslInlet, Stream
from safeopt_devices.lsl.metrics import Floats, Indices, Unmeasurable
from safeopt_devices.lsl.settings import LslSettings
from safeopt_devices.protocols import CLIPPED, Identity, Train

BASELINE_S = 0.02
"""The stretch before the first pulse whose mean is a channel's zero."""
LATE_S = 0.02
"""How late a pulse may be, where the host and not the stimulator times the train."""


def column(stream: Stream, channel: str) -> int:
    """Where a channel, given by its label or its number from 1, lies in a sample."""
    matches = {at for at, label in enumerate(stream.labels) if label.strip().casefold() == channel.strip().casefold()}
    matches |= {at for at in range(len(stream.labels)) if channel == str(at + 1)}
    if len(matches) == 1:
        return matches.pop()
    channels = ", ".join(f"{at} {label}".strip() for at, label in enumerate(stream.labels, 1))
    raise ProtocolError(
        f"The LSL stream {stream.name!r} has {'more than one' if matches else 'no'} channel {channel!r}. "
        f"Give a `channel` that means just one of: {channels}."
    )


class LslSensor:
    """Pulses are timed by the stream itself, since amplifiers and USB delay it by an unknown time."""

    def __init__(self, config: LslSettings, host: Host, inlet: Inlet | None = None) -> None:
        self._config = config
        self._host = host
        self._inlet = inlet or PylslInlet(config.stream, host)
        self._rate_hz = 0.0
        self._window = 0  # samples from a pulse to the end of the longest window
        self._columns: list[int] = []
        self._chunks: list[Floats] = []  # each (n, 2 + signals): the timestamp, the timing channel, the signals
        self._armed: tuple[int, Train | None] | None = None
        self._samples_before_train = 0

    def open(self) -> Identity:
        stream = self._inlet.open()
        channels = [self._config.timing.channel, *map(self._config.channel_of, self._config.signals)]
        self._columns = [column(stream, channel) for channel in channels]
        self._rate_hz = stream.rate_hz
        self._window = self._samples(max(end for _, end in map(self._config.window_us, self._config.signals)) / 1e6)
        return Identity("LSL stream", f"{stream.name}, {len(stream.labels)} channels at {stream.rate_hz:g} Hz")

    def arm(self, trial: int, train: Train | None) -> None:
        """Wait for a fresh sample. It shows that the amplifier is live, and that earlier trains have all arrived."""
        self._armed = None
        try:
            if train is not None:
                self._config.check(train)
        except TrainError as error:
            raise DeviceError(str(error)) from error
        self._inlet.flush()
        self._chunks = []
        now = self._inlet.now()
        if not self._gather(lambda rows: len(rows) > self._samples(BASELINE_S) and rows[-1, 0] >= now, 0.0):
            raise LinkError(
                f"No fresh samples came from the LSL stream within {self._config.timeout:g} s. "
                "Check that the amplifier is streaming, and that it stamps its samples with LSL's clock."
            )
        self._chunks = [self._chunks[0][-self._samples(BASELINE_S) - 1 :]]
        self._armed, self._samples_before_train = (trial, train), len(self._chunks[0])

    def read(self, trial: int) -> dict[str, float]:
        if self._armed is None or self._armed[0] != trial:
            raise DeviceError(f"The lsl sensor was not armed for trial {trial}. Call arm before each read.")
        train, self._armed = self._armed[1], None
        readings = dict.fromkeys(self._config.signals, math.nan)
        try:
            rows, starts = self._recording(train)
        except Unmeasurable as reason:
            self._explain(trial, "EMG", reason)
            return readings
        for at, signal in enumerate(self._config.signals, 2):
            try:
                readings |= self._measure(trial, signal, rows[:, at], starts)
            except Unmeasurable as reason:
                self._explain(trial, signal, reason)
        return readings

    def close(self) -> None:
        self._inlet.close()

    def _recording(self, train: Train | None) -> tuple[Floats, Indices]:
        """The samples so far, and the first sample of each pulse."""
        now = self._inlet.now()

        def whole(rows: Floats) -> bool:
            try:
                return bool(rows[-1, 0] >= now and self._starts(rows, train)[-1] + self._window < len(rows))
            except Unmeasurable:  # the rest may be on its way
                return False

        self._gather(whole, (0 if train is None else train.duration_us / 1e6) + self._window / self._rate_hz)
        rows = self._chunks[0]
        starts = self._starts(rows, train)
        if starts[0] < self._samples_before_train:
            raise Unmeasurable("the timing channel jumped before the train; raise its `jump`")
        used = slice(starts[0] - self._samples(BASELINE_S), starts[-1] + self._window + 1)
        metrics.require_no_gaps(rows[used, 0], self._rate_hz, self._config.jitter / 1e6)
        return rows, starts

    def _starts(self, rows: Floats, train: Train | None) -> Indices:
        """With no train, one window starts at the arming."""
        if train is None:
            return np.array([self._samples_before_train])
        marker = self._config.marker
        edges = metrics.jumps(rows[:, 1], self._config.timing.jump, rising=marker is not None)
        period = train.period_us / 1e6 * self._rate_hz
        slack = self._samples(self._config.jitter / 1e6) + 2
        late = slack + self._samples(LATE_S)
        if marker is None or marker.per == "pulse":
            return metrics.onsets(edges, train.pulses, period, slack, late, slack + (0 if marker else self._window))
        first = metrics.onsets(edges, 1, period, slack, late, slack)
        return first + np.round(np.arange(train.pulses) * period).astype(np.intp)

    def _measure(self, trial: int, signal: str, trace: Floats, starts: Indices) -> dict[str, float]:
        config, name = self._config, signal
        first, last = (self._samples(us / 1e6) for us in config.window_us(signal))
        last = int((np.diff(starts) - 1).min(initial=last))  # rounding must not let the next artifact in
        cut = metrics.sweeps(trace, starts, first, last)
        try:
            metrics.require_usable(cut, config.clips_at, config.flat_below)
        except metrics.Clipped as reason:
            self._explain(trial, signal, reason)
            name += CLIPPED
        baseline = trace[starts[0] - self._samples(BASELINE_S) : starts[0]]
        if not np.isfinite(baseline).all():
            raise Unmeasurable("samples are missing just before the train")
        size = metrics.response(cut, config.metric, float(baseline.mean()), self._rate_hz)
        return {name: size / config.signals[signal].divisor}

    def _gather(self, enough: Callable[[Floats], bool], span_s: float) -> bool:
        """Pull until the rows are enough, or for `span_s` and the timeout. They are left as one chunk."""
        clock = self._host.clock
        deadline = clock.now() + span_s + self._config.timeout
        while True:
            # One last pull follows, so a pause of this program is not blamed on the stream.
            late = clock.now() > deadline
            self._drain()
            if self._chunks and enough(self._chunks[0]):
                return True
            if late:
                return False
            self._host.wait(POLL_S / 5)

    def _drain(self) -> None:
        now, deadline = self._inlet.now(), self._host.clock.now() + 10 * self._config.timeout
        while self._host.clock.now() < deadline:
            samples, stamps = self._inlet.pull()
            if not len(stamps):
                break
            self._chunks.append(np.column_stack([stamps, samples[:, self._columns]]))
            self._host.idle()
            if stamps[-1] >= now:
                break
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]

    def _samples(self, seconds: float) -> int:
        return math.ceil(seconds * self._rate_hz - 1e-9)

    def _explain(self, trial: int, what: str, reason: Unmeasurable) -> None:
        if self._host.operator is not None:
            self._host.operator.say(f"Trial {trial}: no reading of {what}: {reason}.")
