"""Stands in for as much of the `nidaqmx` package as a run uses, under the same names and with the same defaults."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from safeopt_simulators.firmware.base import Cable, CallFailed

Floats = NDArray[np.float64]
UNREACHABLE, STOPPED_EARLY = -201003, 200010


class Error(Exception):
    pass


class DaqError(Error):
    def __init__(self, message: str, error_code: int) -> None:
        super().__init__(f"{message}\n\nStatus Code: {error_code}")
        self.error_code = error_code


class DaqWarning(Warning):
    def __init__(self, message: str, error_code: int) -> None:
        super().__init__(message)
        self.error_code = error_code


class AcquisitionType(Enum):
    FINITE = 10178
    CONTINUOUS = 10123


class TaskMode(Enum):
    TASK_ABORT = 6


class TerminalConfiguration(Enum):
    DEFAULT = -1
    DIFF = 10106
    RSE = 10083
    NRSE = 10078


@dataclass(eq=False)
class TaskState:
    """What NI's driver holds of a task. `channels` gives each one's largest voltage, and `kind` is ai, ao or do."""

    kind: str = ""
    channels: dict[str, float] = field(default_factory=dict)
    rate_hz: float = 0.0
    samples: int = 0
    finite: bool = True
    trigger: str | None = None
    buffer: Floats | None = None
    is_armed: bool = False
    began_us: int | None = None
    samples_read: int = 0
    is_lost: bool = False


class Hardware(Protocol):
    """The emulator. Each of its `on_` methods answers one call."""

    in_use: bool
    tasks: list[TaskState]


def package(device: Hardware, cable: Cable) -> SimpleNamespace:
    """Each request on the cable is the call's name, the task's kind and the arguments."""

    def call(name: str, state: TaskState, *arguments: object) -> Any:
        def act() -> object:
            if state.is_lost and name != "abort":
                raise DaqError("Device cannot be accessed.", UNREACHABLE)
            return getattr(device, f"on_{name}")(state, *arguments)

        try:
            return cable.call((name, state.kind, *arguments), act)
        except CallFailed as failure:
            raise DaqError("Device cannot be accessed.", UNREACHABLE) from failure

    class Task:
        def __init__(self) -> None:
            self._state = state = TaskState()
            device.tasks.append(state)
            device.in_use = True
            self.ao_channels = SimpleNamespace(add_ao_voltage_chan=self._add_output)
            self.ai_channels = SimpleNamespace(add_ai_voltage_chan=self._add_input)
            self.do_channels = SimpleNamespace(add_do_chan=lambda lines: call("add", state, "do", lines, 5.0))
            self.timing = _Properties(samp_clk_rate=lambda: state.rate_hz, cfg_samp_clk_timing=lambda: self._set_clock)
            start_trigger = SimpleNamespace(cfg_dig_edge_start_trig=lambda source: call("trigger", state, source))
            self.triggers = SimpleNamespace(start_trigger=start_trigger)
            self.in_stream = _Properties(avail_samp_per_chan=lambda: call("available", state))
            self.out_stream = _Properties(total_samp_per_chan_generated=lambda: call("generated", state))

        def write(self, data: Any, auto_start: bool | None = None) -> int:
            rows = np.reshape(np.array(data, dtype=float), (len(self._state.channels), -1))
            written: int = call("write", self._state, rows, rows.shape[1] == 1 if auto_start is None else auto_start)
            return written

        def read(self, number_of_samples_per_channel: int) -> Any:
            rows = call("read", self._state, number_of_samples_per_channel).tolist()
            return rows[0] if len(rows) == 1 else rows

        def start(self) -> None:
            call("start", self._state)

        def is_task_done(self) -> bool:
            return bool(call("generated", self._state) == self._state.samples)

        def control(self, action: TaskMode) -> None:
            if call("abort", self._state):
                warnings.warn(DaqWarning("The task was stopped before its end.", STOPPED_EARLY), stacklevel=2)

        def close(self) -> None:
            device.in_use = any(each is not self._state for each in device.tasks)
            try:
                call("abort", self._state)
            finally:
                device.tasks = [each for each in device.tasks if each is not self._state]

        def _add_output(self, physical_channel: str, *, min_val: float = -10.0, max_val: float = 10.0) -> None:
            call("add", self._state, "ao", physical_channel, max(-min_val, max_val))

        def _add_input(
            self, physical_channel: str, *, terminal_config: object = None, min_val: float = -5.0, max_val: float = 5.0
        ) -> None:
            call("add", self._state, "ai", physical_channel, max(-min_val, max_val))

        def _set_clock(
            self, rate: float, *, sample_mode: AcquisitionType = AcquisitionType.FINITE, samps_per_chan: int = 1000
        ) -> None:
            call("clock", self._state, rate, sample_mode is AcquisitionType.FINITE, samps_per_chan)

    return SimpleNamespace(
        Task=Task,
        system=SimpleNamespace(Device=lambda name: call("describe", TaskState(), name)),
        errors=SimpleNamespace(Error=Error, DaqError=DaqError, DaqWarning=DaqWarning),
        constants=SimpleNamespace(
            AcquisitionType=AcquisitionType, TaskMode=TaskMode, TerminalConfiguration=TerminalConfiguration
        ),
    )


class _Properties:
    """Each attribute is asked for anew whenever it is read."""

    def __init__(self, **getters: Callable[[], object]) -> None:
        self._getters = getters

    def __getattr__(self, name: str) -> object:
        return self._getters[name]()
