"""The `nidaq` router: logic lines that select a channel of a Digitimer D188."""

from collections.abc import Mapping
from contextlib import suppress

from safeopt_devices.d188.driver import fold
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.nidaq import codec
from safeopt_devices.nidaq.daq import Daq, Task
from safeopt_devices.protocols import Identity

SWITCH_S = 0.001
"""Until this long after a change, more than one of the D188's channels may be connected."""


class LineSelector:
    """`channels` is by `fold` of the electrode's name. `spare` is selected before and after the run."""

    def __init__(
        self,
        host: Host,
        port: str | None,
        lines: list[str],
        coding: codec.Coding,
        channels: Mapping[str, int],
        spare: int | None,
        delay_s: float,
    ) -> None:
        self._host, self._port, self._lines, self._coding = host, port, lines, coding
        self._channels, self._spare, self._delay_s = channels, spare, delay_s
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
        self._write(self._spare)
        return identity

    def select(self, trial: int, electrode: str) -> None:
        """The lines are written before every train, as nothing can be read back from the D188."""
        if (channel := self._channels.get(fold(electrode))) is None:
            raise DeviceError(f"The D188 has no channel for {electrode}. Nothing was sent. Add it to `channels`.")
        self._write(channel)
        self._host.wait(SWITCH_S + self._delay_s)

    def close(self) -> None:
        if self._daq is not None:
            with suppress(DeviceError):
                self._write(self._spare, stopping=True)
            self._daq.release(self._task)
            self._daq.close()
        self._daq = self._task = None

    def _write(self, channel: int | None, *, stopping: bool = False) -> None:
        """All the lines change in one write, so that no other channel is selected on the way."""
        if self._daq is None or (task := self._task) is None:
            raise DeviceError("The nidaq router is not open. Open it first.")
        levels = codec.line_levels(channel, self._coding)
        self._daq.do(lambda: task.write(levels, auto_start=True), "change of the lines", stopping=stopping)
