"""One NI device: its tasks, and what the package's errors mean. The stimulator, the sensor and the router share it."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from safeopt_devices.calls import Calls
from safeopt_devices.errors import DeviceError, LinkError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Identity
from safeopt_devices.session import heed

Task = Any
Value = TypeVar("Value")

CALL_S = 3.0
FULL_SCALE_V = 10.0
RATE_TOLERANCE = 1e-6
_REMEDIES = {
    (-200220,): "Give its name from NI MAX as the `port`, such as Dev1.",
    (-201003,): "Check its cable and power.",
    (-50103,): "Another program holds it. Close that program, and NI MAX's test panels.",
    (-200077, -200452, -200170): "This model lacks a channel, a range or a rate that the study asks for.",
    (-200290, -200621, -200018): "The computer did not keep up with the output. Close other programs.",
}


class Daq(Calls):
    """Each role opens it and closes it.

    Attributes:
        library: The `nidaqmx` package. Use it only within a job.
        output: The stimulator on this device, if there is one.
        has_sensor: Whether a sensor has its inputs. It can run only one input task.
    """

    library: Any  # these two are set by `open`
    device: Any

    def __init__(self, host: Host, port: str | None) -> None:
        super().__init__(host, f"the NI device {port}")
        self.port = port
        self.output: Any = None
        self.has_sensor = False
        self._identity: Identity | None = None
        self._users = 0
        self._tasks: list[Task] = []

    @staticmethod
    def on(host: Host, port: str | None) -> "Daq":
        """The one that another role already has on this port, or else a new one."""
        found: Daq = host.shared.setdefault("nidaq", {}).setdefault(port, Daq(host, port))
        return found

    @property
    def is_known(self) -> bool:
        return self._identity is not None

    def open(self) -> Identity:
        self._users += 1
        if self._identity is None:
            self._load()
            model, serial, is_simulated = self.do(self._describe, "identity")
            if is_simulated:
                self.reject(f"In NI MAX, {self.port} is a simulated device. Use a real one, or --port virtual.")
            self._identity = Identity(f"NI {model}", f"serial number {serial:X}")
        return self._identity

    def do(self, job: Callable[[], Value], what: str, *, stopping: bool = False) -> Value:
        """`what` names the job's result in a message. With `stopping`, it is tried even after a fault or an abort."""
        if stopping:
            return self.call_stop(partial(self._translating, job, what), CALL_S, what)
        idle = (
            partial(heed, self._host.abort) if self.output else self._host.idle
        )  # another stimulator may need feeding
        return self.call(partial(self._translating, job, what), CALL_S, what, idle)

    def new_task(self) -> Task:
        """For use within a job. It is released on closing, at the latest."""
        self._tasks.append(task := self.library.Task())
        return task

    def set_clock(self, task: Task, rate_hz: float, samples: int, *, finite: bool) -> None:
        """For use within a job. A device grants the nearest rate that it has, without a word."""
        modes = self.library.constants.AcquisitionType
        mode = modes.FINITE if finite else modes.CONTINUOUS
        task.timing.cfg_samp_clk_timing(rate_hz, sample_mode=mode, samps_per_chan=samples)
        if not math.isclose(granted_hz := task.timing.samp_clk_rate, rate_hz, rel_tol=RATE_TOLERANCE):
            raise DeviceError(
                f"For {rate_hz:g} samples a second, {self.name} would make {granted_hz:.7g}. "
                "Choose a rate that divides 20 MHz."
            )

    def release(self, task: Task | None) -> bool:
        """Abort and close a task. False if it could not be aborted; this can then be tried again."""
        if any(task is each for each in self._tasks):
            with suppress(DeviceError):
                self.do(partial(self._abort_and_close, task), "end of a task", stopping=True)
        return not any(task is each for each in self._tasks)

    def close(self) -> None:
        self._users = max(self._users - 1, 0)
        if not self._users:
            for task in self._tasks[:]:
                with suppress(DeviceError):
                    self.do(task.close, "end of a task", stopping=True)
            super().close()
            self._tasks, self._identity, self.fault = [], None, None

    def _load(self) -> None:
        if not self.port:
            raise LinkError("The NI device has no port. Give its name from NI MAX, as in port: Dev1.")
        try:
            self.library = self._host.load_library("nidaqmx")
        except LinkError as error:
            raise LinkError(f'{error} In a clone of the project: pip install ".[nidaq]".') from error
        # The driver reports some failures only as warnings, such as a clock that is too fast for its converter.
        warnings.filterwarnings("error", category=self.library.errors.DaqWarning)

    def _describe(self) -> tuple[str, int, bool]:
        self.device = device = self.library.system.Device(self.port)
        return device.product_type, device.serial_num, device.is_simulated

    def _abort_and_close(self, task: Task) -> None:
        with suppress(self.library.errors.DaqWarning):  # that a finite task was ended early
            task.control(self.library.constants.TaskMode.TASK_ABORT)
        self._tasks = [each for each in self._tasks if each is not task]
        with suppress(self.library.errors.DaqWarning):
            task.close()

    def _translating(self, job: Callable[[], Value], what: str) -> Value:
        errors = self.library.errors
        try:
            return job()
        except (errors.DaqError, errors.DaqWarning) as error:
            remedy = next((text for codes, text in _REMEDIES.items() if error.error_code in codes), "See NI's help.")
            said = str(error).strip().partition("\n")[0]
            raise LinkError(
                f"No {what} from {self.name}: NI-DAQmx gave {error.error_code}, {said!r}. {remedy}"
            ) from error
        except errors.Error as error:  # its driver is missing, or too old for the package
            raise LinkError(f"Cannot use {self.name} ({error}). Install NI's own driver, NI-DAQmx.") from error
