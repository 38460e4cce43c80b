"""The sensor for EMG that this program acquires itself, on a device that may also be the stimulator."""

from collections.abc import Callable
from typing import ClassVar, Protocol

import numpy as np

from safeopt_devices.config import StimulatorConfig, shared_device
from safeopt_devices.emg.metrics import Floats, Indices, Unmeasurable
from safeopt_devices.emg.sensor import EmgSensor
from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.errors import DeviceError, LinkError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.protocols import Identity, Train

LATE_S = 2.0
"""How long after their time samples may still come."""


class AcquiredSettings(EmgSettings):
    """With no `marker` and no `artifact`, the device is the stimulator too, and knows the sample of each pulse."""

    knows_pulse_times: ClassVar[bool] = True

    port: str | None = None

    @property
    def on_pulse_clock(self) -> bool:
        return not (self.marker or self.artifact)

    def check_stimulator(self, stimulator: StimulatorConfig) -> None:
        if stimulator.driver == self.driver and self.port and self.port == stimulator.port:
            raise ValueError("this device is the stimulator too. Leave out `port` here, so that it follows that one's")
        if self.on_pulse_clock and not shared_device(self, [stimulator]):
            raise ValueError(
                "the pulses come from another device, so give either `marker` or `artifact` to find them by. "
                "If the stimulator is this same device, leave out `port` here"
            )


class Recorder(Protocol):
    """A device's side of the sensor. Its rows are as `SweepReader` takes them, and count from a recording's start."""

    def open(self) -> tuple[Identity, float]:
        """Connect, and say what answered and at how many samples a second."""

    def start(self) -> None:
        """Begin a recording now."""

    def follow_next_train(self, before: int, after: int) -> None:
        """Have the stimulator record its next train, with this many samples before it and after its last pulse."""

    def pulse_starts(self) -> Indices | None:
        """The first row of each pulse of the train that was followed. None if there has been no such train."""

    def pull(self) -> Floats:
        """The rows that have come since the last call. Raises Unmeasurable if some were lost."""

    def finish(self) -> None:
        """End the recording."""

    def close(self) -> None:
        """Release the device."""


class AcquiredSensor(EmgSensor):
    """Each trial has a recording of its own, so no sample of an earlier train can get into it."""

    def __init__(self, config: AcquiredSettings, host: Host, recorder: Recorder) -> None:
        super().__init__(config, host)
        self._config, self._recorder = config, recorder
        self._rate_hz = 0.0
        self._rows: Floats = np.zeros((0, 1 + len(config.signals)))

    def open(self) -> Identity:
        identity, self._rate_hz = self._recorder.open()
        self._start_reader(self._rate_hz)
        return identity

    def close(self) -> None:
        self._recorder.close()

    def _prepare(self, train: Train | None) -> None:
        self._rows = self._rows[:0]
        lead_in = self.reader.lead_in(train)
        if train is not None and self._config.on_pulse_clock:
            self._recorder.follow_next_train(lead_in, self.reader.lead_out(train) + 1)
        else:
            self._recorder.start()
            if not self._gather(lambda: len(self._rows) >= lead_in, lead_in / self._rate_hz):
                raise LinkError(
                    f"No samples came from the {self._config.driver} sensor within {LATE_S:g} s. "
                    "Check the device's cable and power."
                )
            self.reader.require_scale(self._rows[:lead_in])

    def _measure(self, trial: int, train: Train | None) -> dict[str, float]:
        try:
            starts = self._record(train)
        except Unmeasurable as reason:
            self._recorder.finish()
            return self.reader.no_readings(trial, train, reason, self._rows)
        self._recorder.finish()
        return self.reader.read(trial, self._rows, starts, train)

    def _record(self, train: Train | None) -> Indices:
        """Wait for the rest of the train's samples, and give the first of each pulse."""
        lead_out = self.reader.lead_out(train)

        def whole() -> bool:
            try:
                return bool(self._pulse_starts(train)[-1] + lead_out < len(self._rows))
            except Unmeasurable:  # the marker may be on its way
                return False

        complete = self._gather(whole, (0 if train is None else train.duration_us / 1e6) + lead_out / self._rate_hz)
        starts = self._pulse_starts(train)
        if not complete:
            raise Unmeasurable("the samples stopped before the sweep's end")
        return starts

    def _pulse_starts(self, train: Train | None) -> Indices:
        if train is None or not self._config.on_pulse_clock:
            return self.reader.pulse_starts(self._rows, train)
        if (starts := self._recorder.pulse_starts()) is None:
            raise DeviceError(
                f"The train did not come from the {self._config.driver} sensor's own device, so its time is not known. "
                "Give the sensor a `marker` or an `artifact`."
            )
        return starts

    def _gather(self, enough: Callable[[], bool], span_s: float) -> bool:
        deadline = self._host.clock.now() + span_s + LATE_S
        while True:
            late = self._host.clock.now() > deadline  # one last pull follows, in case this program was held up
            self._rows = np.concatenate([self._rows, self._recorder.pull()])
            if (done := enough()) or late:
                return done
            self._host.wait(POLL_S)
