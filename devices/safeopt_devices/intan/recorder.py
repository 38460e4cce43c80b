"""The `intan` sensor's side of the controller."""

from fractions import Fraction

import numpy as np

from safeopt_devices.emg.acquired import AcquiredSettings
from safeopt_devices.emg.metrics import Floats, Indices
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.intan.driver import Intan
from safeopt_devices.intan.stream import input_named
from safeopt_devices.protocols import Identity


class IntanRecorder:
    """RHX takes one client, so this records through the stimulator's driver.

    With none open on its port it has a driver of its own, which silences the channels and is never given a train.
    """

    def __init__(self, config: AcquiredSettings, host: Host) -> None:
        self._host = host
        self._port = config.port
        self._timing = None if config.on_pulse_clock else input_named(config.timing.channel)
        self._muscles = [input_named(config.channel_of(signal)) for signal in config.signals]
        self._driver = self._own = Intan(host, config.port, 30_000, Fraction(1), ())
        self._chunks_taken = 0

    def open(self) -> tuple[Identity, float]:
        self._driver = driver = self._host.shared.get("intan", {}).get(self._port, self._own)
        if driver is self._own:
            driver.rhx.idle = self._host.idle  # another stimulator may need feeding
            driver.open_to_record()
        if driver.recorded:
            raise DeviceError("Two intan sensors are on one controller. List all of its signals under one.")
        driver.recorded = [*self._muscles, *filter(None, [self._timing])]
        driver.rhx.require_channels(each.number for each in driver.recorded if each.is_amplifier)
        return Identity("Intan RHS amplifier", f"{driver.rhx.rate_hz} Hz"), driver.rhx.rate_hz

    def start(self) -> None:
        self._chunks_taken = 0
        self._driver.record()

    def follow_next_train(self, before: int, after: int) -> None:
        self._chunks_taken = 0
        self._driver.margins = before, after

    def pulse_starts(self) -> Indices | None:
        return self._driver.run.starts if self._driver.run else None

    def pull(self) -> Floats:
        if (run := self._driver.run) is not None:
            run.advance()
        if run is None or not (chunks := run.chunks[self._chunks_taken :]):
            return np.zeros((0, 1 + len(self._muscles)))
        self._chunks_taken += len(chunks)
        words = np.concatenate(chunks)
        return np.column_stack(
            [
                each.decode(words[:, run.streams.index(each)]) if each else np.zeros(len(words))
                for each in (self._timing, *self._muscles)
            ]
        )

    def finish(self) -> None:
        self._driver.end_run()

    def close(self) -> None:
        self._driver.recorded = []
        self._own.stop()
        self._own.close()
