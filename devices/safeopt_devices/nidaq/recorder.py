"""The `nidaq` sensor's side of the device."""

import math
from collections.abc import Mapping

import numpy as np

from safeopt_devices.emg.metrics import Floats, Indices, Unmeasurable
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.nidaq.daq import Daq, Task
from safeopt_devices.protocols import Identity

BUFFER_S = 120
"""While another device stimulates, the recording has to outlast the rest and any pause before the train."""
OVERWRITTEN = -200279


class NidaqRecorder:
    """`ranges_v` gives each input's range. `columns` gives each column's input, or None, and its unit in volts."""

    _daq: Daq  # set by `open`

    def __init__(
        self,
        host: Host,
        port: str | None,
        rate_hz: int,
        terminals: str,
        ranges_v: Mapping[str, float],
        columns: list[tuple[str | None, float]],
    ) -> None:
        self._host, self._port, self._rate_hz = host, port, rate_hz
        self._terminals, self._ranges_v, self._columns = terminals, ranges_v, columns
        self._is_open = self._is_running = False
        self._task: Task | None = None
        self._starts: Indices | None = None

    def open(self) -> tuple[Identity, float]:
        self._daq = Daq.on(self._host, self._port)
        if self._daq.has_sensor:
            raise DeviceError(f"Two nidaq sensors are on {self._daq.name}. List all of its signals under one.")
        self._is_open = self._daq.has_sensor = True
        return self._daq.open(), self._rate_hz

    def start(self) -> None:
        self._prepare(BUFFER_S * self._rate_hz, finite=False)
        self._begin()

    def follow_next_train(self, before: int, after: int) -> None:
        """The input task is finite too, and its start is the output's trigger."""
        output = self._daq.output
        if (train := output and output.programmed) is None:
            raise DeviceError(
                f"No train is waiting on {self._daq.name}, so the pulses' times are not known. "
                "Give the sensor a `marker` or an `artifact`."
            )
        lead_us = math.ceil(before * 1000 / self._rate_hz) * 1000
        starts = -(-(lead_us + train.period_us * np.arange(train.pulses)) * self._rate_hz // 10**6)
        self._prepare(int(starts[-1]) + after, finite=True)
        self._starts = starts
        output.start_with(self._begin, lead_us)

    def pulse_starts(self) -> Indices | None:
        return self._starts if self._is_running else None

    def pull(self) -> Floats:
        if (read := self._daq.do(self._read, "samples") if self._is_running else []) is None:
            raise Unmeasurable(f"the samples waited for more than {BUFFER_S} s, and were overwritten")
        volts = dict(zip(self._ranges_v, np.reshape(read, (len(self._ranges_v), -1)), strict=True))
        nothing = np.zeros(np.size(read) // len(volts))
        return np.column_stack([volts[name] / unit_v if name else nothing for name, unit_v in self._columns])

    def finish(self) -> None:
        self._daq.release(self._task)
        self._task, self._starts, self._is_running = None, None, False

    def close(self) -> None:
        if self._is_open:
            self.finish()
            self._daq.has_sensor = False
            self._daq.close()
        self._is_open = False

    def _prepare(self, samples: int, *, finite: bool) -> None:
        daq = self._daq

        def prepare() -> None:
            self._task = task = daq.new_task()
            terminals = daq.library.constants.TerminalConfiguration[self._terminals]
            for name, range_v in self._ranges_v.items():
                task.ai_channels.add_ai_voltage_chan(
                    f"{daq.port}/{name}", terminal_config=terminals, min_val=-range_v, max_val=range_v
                )
            daq.set_clock(task, self._rate_hz, samples, finite=finite)

        self.finish()
        daq.do(prepare, "input task")

    def _begin(self) -> None:
        assert self._task is not None
        self._daq.do(self._task.start, "start of the recording")
        self._is_running = True

    def _read(self) -> list[float] | list[list[float]] | None:
        """A list for one input, and a list of lists for several. None if some were overwritten."""
        assert self._task is not None
        try:
            count = self._task.in_stream.avail_samp_per_chan
            return self._task.read(number_of_samples_per_channel=count) if count else []
        except self._daq.library.errors.DaqError as error:
            if error.error_code != OVERWRITTEN:
                raise
        return None
