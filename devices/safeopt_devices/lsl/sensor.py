"""The `lsl` sensor: it gathers the samples around a train, and has them measured."""

from collections.abc import Callable

import numpy as np

from safeopt_devices.emg.metrics import Floats, Unmeasurable
from safeopt_devices.emg.sensor import EmgSensor
from safeopt_devices.errors import LinkError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.lsl.description import checked_columns
from safeopt_devices.lsl.inlet import Inlet, PylslInlet, Stream
from safeopt_devices.lsl.settings import LslSettings
from safeopt_devices.lsl.stamps import MEMORY_S, StampHistory
from safeopt_devices.protocols import Identity, Train


class LslSensor(EmgSensor):
    """Pulses are timed by the stream itself, since amplifiers and USB delay it by an unknown time."""

    _stream: Stream  # both are set by `open`
    _history: StampHistory

    def __init__(self, config: LslSettings, host: Host, inlet: Inlet | None = None) -> None:
        super().__init__(config, host)
        self._config = config
        self._inlet = inlet or PylslInlet(config.stream, host)
        self._columns: list[int] = []
        self._rows: Floats = np.zeros((0, 2 + len(config.signals)))  # the stamp, the timing channel, the signals
        self._pulled_at = host.clock.now()

    def open(self) -> Identity:
        self._stream = stream = self._inlet.open()
        self._columns = checked_columns(stream, self._config)
        self._start_reader(stream.rate_hz, stream.units[self._columns[1]] if stream.units else "")
        self._history = StampHistory(stream.rate_hz, self._config.jitter / 1e6)
        return Identity("LSL stream", f"{stream.name}, {len(stream.labels)} channels at {stream.rate_hz:g} Hz")

    def close(self) -> None:
        self._inlet.close()

    def _prepare(self, train: Train | None) -> None:
        """Wait for fresh samples. They show that the amplifier is live, and that earlier trains have all arrived."""
        self._skip_backlog()
        now, lead_in = self._inlet.now(), self.reader.lead_in(train)
        if not self._gather(lambda rows: len(rows) >= lead_in and rows[-1, 0] >= now, lead_in / self._stream.rate_hz):
            raise LinkError(
                f"No fresh samples came from the LSL stream within {self._config.timeout:g} s. "
                "Check that the amplifier is streaming, and that it stamps its samples with LSL's clock."
            )
        self._rows = self._rows[-lead_in:]
        self._history.require_nominal_rate(self._stream.name)
        self.reader.require_scale(self._rows[:, 1:])

    def _measure(self, trial: int, train: Train | None) -> dict[str, float]:
        reader = self.reader
        stamps, samples = self._record(train)
        starts = None
        try:
            starts = reader.pulse_starts(samples, train)
            if (end := int(starts[-1]) + reader.window_end(train)) >= len(samples):
                raise Unmeasurable("the stream stopped before the window's end")
            if train is not None:  # at rest there is no response for a gap to hide
                begin = int(starts[0]) - reader.lead_in(train)
                self._history.require_no_loss(stamps[begin:], reader.lead_in(train), end - begin)
        except Unmeasurable as reason:
            return reader.no_readings(trial, train, reason, samples, starts)
        return reader.read(trial, samples, starts, train)

    def _record(self, train: Train | None) -> tuple[Floats, Floats]:
        """The stamps and the samples since the arming, once the train's have all come or the time is up."""
        now, lead_out = self._inlet.now(), self.reader.lead_out(train)

        def whole(rows: Floats) -> bool:
            try:
                starts = self.reader.pulse_starts(rows[:, 1:], train)
            except Unmeasurable:  # the rest may be on its way
                return False
            return bool(rows[-1, 0] >= now and starts[-1] + lead_out < len(rows))

        self._gather(whole, (0 if train is None else train.duration_us / 1e6) + lead_out / self._stream.rate_hz)
        return self._rows[:, 0], self._rows[:, 1:]

    def _skip_backlog(self) -> None:
        """Drop the samples so far. Unless there are very many they are pulled, so that their count stays whole."""
        if self._host.clock.now() - self._pulled_at > MEMORY_S:
            self._inlet.flush()
            self._history.clear()
        self._drain()
        self._rows = self._rows[:0]

    def _gather(self, enough: Callable[[Floats], bool], span_s: float) -> bool:
        """Pull until the rows are enough, or for `span_s` and the timeout."""
        clock = self._host.clock
        deadline = clock.now() + span_s + self._config.timeout
        while True:
            # One last pull follows, so a pause of this program is not blamed on the stream.
            late = clock.now() > deadline
            self._drain()
            if enough(self._rows):
                return True
            if late:
                return False
            self._host.wait(POLL_S)

    def _drain(self) -> None:
        now, deadline = self._inlet.now(), self._host.clock.now() + 10 * self._config.timeout
        chunks = []
        while self._host.clock.now() < deadline:
            samples, stamps = self._inlet.pull()
            if not len(stamps):
                break
            chunks.append(np.column_stack([stamps, samples[:, self._columns]]))
            self._host.idle()
            if stamps[-1] >= now:
                break
        self._pulled_at = self._host.clock.now()
        if chunks:
            self._history.add(np.concatenate([chunk[:, 0] for chunk in chunks]))
            self._rows = np.concatenate([self._rows, *chunks])
