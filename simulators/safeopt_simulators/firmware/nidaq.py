"""An X Series DAQ behind NI's driver, with isolators or a DS8R on its outputs and a D188 on its lines.

Where NI's documents are silent, it does what is worst for a driver: a stopped output stays at its voltage.
"""

import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from safeopt_simulators.firmware.base import Cable, LibraryEmulator
from safeopt_simulators.firmware.ds8r import Ds8rEmulator
from safeopt_simulators.firmware.inputs import Inputs, Recorder, Switcher
from safeopt_simulators.firmware.nidaq_loads import Isolators, RearTrigger
from safeopt_simulators.firmware.nidaqmx_stand_in import DaqError, Floats, TaskState, package

TIMEBASE_HZ = 100e6
OUTPUTS = 4
CHANNELS = {"ao": r"ao[0-3]", "ai": r"ai([12]?[0-9]|3[01])", "do": r"port[0-2]/line([12]?[0-9]|3[01])"}
UNITS_V = {"V": 1.0, "mV": 1e-3, "uV": 1e-6}


class NidaqEmulator(LibraryEmulator, Recorder, Switcher):
    """`config` is the section of any of its three roles; a router's comes with `connect`.

    Attributes:
        about: What `Device` says of it.
        volts: Where each output stands while no buffer plays.
        lines: The logic lines that have been written.
    """

    library, address = "nidaqmx", "Dev1"

    def __init__(self, config: Any, connect: Callable[[str | None], object] | None = None) -> None:
        super().__init__()
        self._ds8r: Ds8rEmulator | None = None
        self.about = SimpleNamespace(product_type="USB-6363", serial_num=0x1A2B3C4, is_simulated=False)
        vars(self.about).update(ao_samp_clk_supported=True, ao_max_rate=2e6, ao_voltage_rngs=[-5.0, 5.0, -10.0, 10.0])
        self.tasks: list[TaskState] = []
        self.volts = [0.0] * OUTPUTS
        self.lines: dict[str, bool] = {}
        self._reserved: list[TaskState] = []
        self._inputs: Inputs | None = None
        self._lines_changed: Callable[[], object] = lambda: None
        self._load: Isolators | RearTrigger
        if wiring := getattr(config, "ds8r", None):
            self._ds8r = self.parts["ds8r"] = Ds8rEmulator(wiring)
            self.pulses, self._load = self._ds8r.pulses, RearTrigger(self._ds8r, wiring.trigger)
        else:
            self._load = Isolators(getattr(getattr(config, "isolator", None), "gain", 0.0), self.pulses.append)
        if connect is not None:
            self.plug_in_router(config, connect)

    def plug_in(self, inputs: Inputs) -> None:
        self._inputs = inputs

    def plug_in_router(self, config: Any, connect: Callable[[str | None], object]) -> None:
        """In its mode 1:1 a D188 takes one line for each channel, and in 4:8 the channel's number in binary."""
        electrodes = {channel: name for name, channel in config.channels.items()}

        def switch() -> None:
            high = [at for at, line in enumerate(config.line_names()) if self.lines.get(line)]
            channel = sum(2**at for at in high) if config.mode == "4:8" else high[0] + 1 if len(high) == 1 else 0
            connect(electrodes.get(channel))

        self._lines_changed = switch

    def stand_in(self, cable: Cable) -> object:
        """A new program has started, so NI's driver has ended the tasks of the last."""
        for task in self._reserved[:]:
            self.on_abort(task)
        self.tasks, self.in_use = [], False
        return package(self, cable)

    @property
    def output_on(self) -> bool:
        if self._ds8r is not None:
            return self._ds8r.output_on or any(self.volts)
        return self.in_train or any(task.is_armed for task in self._reserved)

    @property
    def in_train(self) -> bool:
        return self._load.is_on

    def next_event_us(self) -> int | None:
        return self._load.next_event_us()

    def advance(self, until_us: int) -> None:
        if self._ds8r is not None:
            self._ds8r.load_ohm = self.load_ohm
        self._load.advance(until_us)
        self.now_us = until_us

    def reboot(self) -> None:
        for task in self._reserved[:]:
            self.on_abort(task)
        for task in self.tasks:
            task.is_lost = True
        for output in range(OUTPUTS):
            self.set_output(output, 0.0)
        self.lines.clear()
        self._lines_changed()

    def set_output(self, output: int, volts: float) -> None:
        self.volts[output] = volts
        self._load.hold(output, self.now_us, volts)

    def on_describe(self, _: TaskState, name: str) -> SimpleNamespace:
        if name != self.address:
            raise DaqError("Device identifier is invalid.", -200220)
        return self.about

    def on_add(self, task: TaskState, kind: str, physical_channel: str, largest_v: float) -> None:
        device, _, channel = physical_channel.partition("/")
        self.on_describe(task, device)
        if not re.fullmatch(CHANNELS[kind], channel):
            raise DaqError("Physical channel specified does not exist on this device.", -200170)
        if largest_v > 10:
            raise DaqError("Requested value is not a supported value for this property.", -200077)
        task.kind, task.channels[channel] = kind, largest_v

    def on_clock(self, task: TaskState, rate_hz: float, finite: bool, samples: int) -> None:
        if task.kind == "ao" and not finite:
            raise DaqError("This emulator plays no buffer without end.", -200452)
        task.rate_hz, task.finite, task.samples = TIMEBASE_HZ / round(TIMEBASE_HZ / rate_hz), finite, samples

    def on_trigger(self, task: TaskState, source: str) -> None:
        task.trigger = source

    def on_write(self, task: TaskState, rows: Floats, auto_start: bool) -> int:
        if (np.abs(rows).max(axis=1) > list(task.channels.values())).any():
            raise DaqError("Attempted writing analog data that is too large or too small.", -200561)
        self._reserve(task)
        if task.rate_hz:
            task.buffer = np.resize(rows[0], task.samples)  # a buffer that is too short is played again
            if auto_start:
                self.on_start(task)
            return int(rows.shape[1])
        self._reserved.remove(task)
        if task.kind == "do":
            self.lines |= dict(zip(task.channels, map(bool, rows[:, -1]), strict=True))
            self._lines_changed()
        else:
            for channel, volts in zip(task.channels, rows[:, -1].tolist(), strict=True):
                self.set_output(int(channel[2:]), volts)
        return int(rows.shape[1])

    def on_start(self, task: TaskState) -> None:
        if task.is_armed or task.began_us is not None:
            raise DaqError("Specified operation cannot be performed while the task is running.", -200479)
        self._reserve(task)
        if task.kind == "ai":
            task.began_us, task.samples_read = self.now_us, 0
            waiting = [each for each in self._reserved if each.is_armed and each.trigger == "/Dev1/ai/StartTrigger"]
            if self._inputs:
                self._inputs.begin(self.now_us, task.rate_hz, at_rest=not waiting)
            for each in waiting:
                self._play(each)
        elif task.buffer is None:
            raise DaqError("Generation cannot be started because the output buffer is empty.", -200462)
        elif task.trigger:
            task.is_armed = True
        else:
            self._play(task)

    def on_generated(self, task: TaskState) -> int:
        return self._samples_by(task, self.now_us)

    def on_available(self, task: TaskState) -> int:
        until_us = min(self.now_us, self._inputs.known_until_us()) if self._inputs else self.now_us
        return max(self._samples_by(task, until_us) - task.samples_read, 0)

    def on_read(self, task: TaskState, count: int) -> Floats:
        if (available := self.on_available(task)) > task.samples:
            raise DaqError("The application is not able to keep up with the hardware acquisition.", -200279)
        if count > available:
            raise DaqError("Some or all of the samples requested have not yet been acquired.", -200284)
        task.samples_read += count
        volts = self._input_volts(count)
        return np.array([volts.get(name, np.zeros(count)).clip(-top, top) for name, top in task.channels.items()])

    def on_abort(self, task: TaskState) -> bool:
        """Says whether a finite task was ended early."""
        made = self.on_generated(task)
        if task.began_us is not None and task.buffer is not None:
            output, volts = int(next(iter(task.channels))[2:]), float(task.buffer[min(made, task.samples - 1)])
            self.volts[output] = volts
            self._load.freeze(output, self.now_us, volts)
        elif task.began_us is not None and self._inputs:
            self._inputs.end()
        early = task.began_us is not None and task.finite and made < task.samples
        task.began_us, task.is_armed = None, False
        self._reserved = [each for each in self._reserved if each is not task]
        return early

    def _reserve(self, task: TaskState) -> None:
        others = [each for each in self._reserved if each is not task]
        for other in others:
            one_clock = other.kind == task.kind and other.rate_hz and task.rate_hz
            if one_clock or other.channels.keys() & task.channels.keys():
                raise DaqError("The specified resource is reserved.", -50103)
        self._reserved = [*others, task]

    def _play(self, task: TaskState) -> None:
        assert task.buffer is not None
        task.is_armed, task.began_us = False, self.now_us
        self._load.play(int(next(iter(task.channels))[2:]), self.now_us, task.buffer, task.rate_hz)

    def _samples_by(self, task: TaskState, time_us: float) -> int:
        count = 0 if task.began_us is None else int((time_us - task.began_us) * task.rate_hz / 1e6)
        return min(count, task.samples) if task.finite else count

    def _input_volts(self, count: int) -> dict[str, Floats]:
        """The EMG passes through the study's amplifier. A marker does not."""
        if self._inputs is None:
            return {}
        config: Any = self._inputs.config
        marker, unit_v = config.marker and config.marker.channel.casefold(), UNITS_V[config.unit] * config.gain
        leads = self._inputs.take(count).items()
        return {name.replace(" ", ""): samples * (1.0 if name == marker else unit_v) for name, samples in leads}
