"""The `nidaq` router: logic lines that select a channel of a Digitimer D188."""

from contextlib import suppress

from safeopt_devices.d188.wiring import Wiring
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.nidaq import codec
from safeopt_devices.nidaq.daq import Daq, Task
from safeopt_devices.protocols import Identity

SWITCH_S = 0.001
"""Until this long after a change, more than one of the D188's channels may be connected."""


class LineSelector:
    def __init__(
        self, host: Host, port: str | None, lines: list[str], coding: codec.Coding, wiring: Wiring, delay_s: float
    ) -> None:
        self._host, self._port, self._lines, self._coding = host, port, lines, coding
        self._wiring, self._delay_s = wiring, delay_s
        self._daq: Daq | None = None
        self._task: Task | None = None

    def open(self) -> Identity:
        daq = self._daq = Daq.on(self._host, self._port)
        identity = daq.open()

        def prepare() -> Task:
            task = daq.new_task()
            for line in self._lines:
                task.do_channels.add_do_chan(f"{daq.port}/{line}")
            return task

        self._task = daq.do(prepare, "lines")
        self._write(self._wiring.spare)
        return identity

    def select(self, trial: int, electrode: str) -> None:
        """The lines are written before every train, as nothing can be read back from the D188."""
        self._write(self._wiring.channel(electrode))
        self._host.wait(SWITCH_S + self._delay_s)

    def close(self) -> None:
        if self._daq is not None:
            with suppress(DeviceError):
                self._write(self._wiring.spare, stopping=True)
            self._daq.release(self._task)
            self._daq.close()
        self._daq = self._task = None

    def _write(self, channel: int | None, *, stopping: bool = False) -> None:
        """All the lines change in one write, so that no other channel is selected on the way."""
        if self._daq is None or (task := self._task) is None:
            raise DeviceError("The nidaq router is not open. Open it first.")
        levels = codec.line_levels(channel, self._coding)
        self._daq.do(lambda: task.write(levels, auto_start=True), "change of the lines", stopping=stopping)
