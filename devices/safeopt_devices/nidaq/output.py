"""The `nidaq` stimulator: each train is one finite buffer on an analogue output, which is at 0 V on every way out."""

import re
from collections.abc import Callable
from contextlib import suppress
from threading import Event

from safeopt_devices.emg.metrics import Floats
from safeopt_devices.errors import DeviceError, LinkError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.nidaq import codec
from safeopt_devices.nidaq.daq import CALL_S, FULL_SCALE_V, Daq, Task
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.session import Session, heed
from safeopt_devices.stop_timing import until_between_pulses

KNOWN_MODELS = re.compile(r"NI (NI )?(USB|PCIe?|PXIe?)-6[23][0-9]{2}\b.*")
"""The M and X Series, on which the output can start on the input's trigger."""
SOON_S = 0.001
"""How often a train that should have ended is asked about."""
STOP_TRIES = 3


class AnalogOutput:
    """`volts` gives a train's buffer, with this many µs at 0 V before it. `outputs` gives each channel's output."""

    def __init__(
        self,
        host: Host,
        port: str | None,
        check: Callable[[Train], None],
        outputs: dict[int, int],
        step_us: int,
        volts: Callable[[Train, int, int], Floats],
    ) -> None:
        self.daq = Daq(host, port)
        self.daq.output = self
        host.shared.setdefault("nidaq", {})[port] = self.daq
        self._host, self._check, self._outputs = host, check, outputs
        self._step_us, self._volts = step_us, volts
        self._session: Session[Daq] = Session("NI device")
        self._tasks: list[Task] = []  # each that may hold an output; the last is the train's
        self._samples = 0
        self._recording_lead_us: int | None = None  # if the train waits for the start of a recording
        self._start_recording: Callable[[], None] | None = None
        self._playing: tuple[Train, float] | None = None  # with the time of its first pulse

    @property
    def programmed(self) -> Train | None:
        return self._session.train

    def check(self, train: Train) -> None:
        self._check(train)

    def open(self) -> Identity:
        """A reset is no way to 0 V: some models keep their voltage, and it would end other programs' tasks."""
        self._session.require_closed()
        daq = self._session.link = self.daq
        identity = daq.open()
        if not KNOWN_MODELS.fullmatch(identity.model):
            daq.reject(
                f"This driver stimulates only with the M and X Series (62xx, 63xx), and not an {identity.model}."
            )
        if (lack := daq.do(self._what_it_lacks, "list of abilities")) is not None:
            daq.reject(f"The {identity.model} {lack}.")
        self._zero(stopping=False)
        self._session.ready = True
        return identity

    def program(self, train: Train) -> None:
        self._session.to_program()
        self.check(train)
        self._start_recording = None
        self._load(train)

    def start_with(self, start_recording: Callable[[], None], lead_us: int) -> None:
        """Have the programmed train begin this long after the start of the input task, which is on the same clock."""
        self._start_recording = start_recording
        self._reload_for(lead_us)

    def fire(self, abort: Event) -> Delivery:
        if self._start_recording is None:
            self._reload_for(None)
        daq, train = self._session.to_fire(abort)
        task, clock = self._tasks[-1], self._host.clock
        self._started(train, 0)
        daq.do(task.start, "start of the train")
        if self._start_recording is not None:
            heed(abort)
            self._start_recording()
        self._started(train, 0)
        end_s = clock.now() + self._samples * self._step_us / 1e6
        while True:
            clock.sleep(min(max(end_s - clock.now(), SOON_S), POLL_S))
            heed(abort)
            late = clock.now() > end_s + CALL_S  # one last look follows, in case this program was held up
            done, made = daq.do(
                lambda: (task.is_task_done(), task.out_stream.total_samp_per_chan_generated), "progress"
            )
            self._started(train, made)
            if done:
                break
            if late:
                daq.fail(LinkError(f"The train on {daq.name} did not end. Check its cable and power."))
        if made != self._samples:
            daq.reject(f"Of the train's {self._samples} samples, {daq.name} made {made}. Check its cable and power.")
        self._playing = None
        self._release()
        self._session.ready = True
        return Delivery()

    def keepalive(self) -> None:
        """There is no watchdog, and between trains the output is at 0 V."""

    def wait_for_gap(self) -> None:
        """Wait for the end of a pulse that is under way or due. A stop inside it would leave a direct current."""
        if self._playing is not None:
            (train, began_s), self._playing, now = self._playing, None, self._host.clock.now()
            self._host.sleep_until(now + until_between_pulses(train, now - began_s))

    def stop(self) -> bool:
        """Confirmed once 0 V has been written, which a task that still held the output would prevent."""
        session = self._session
        session.ready, session.train = False, None
        if session.link is None or not self.daq.is_known:
            return False
        self.wait_for_gap()
        for _ in range(STOP_TRIES):
            self._release()
            with suppress(DeviceError):
                self._zero(stopping=True)
                session.ready = self.daq.fault is None
                return True
            self.daq.settle(CALL_S)
        return False

    def close(self) -> None:
        if self._playing is not None:  # ending its task alone could leave the output inside a pulse
            self.stop()
        self._session.close()

    def _what_it_lacks(self) -> str | None:
        device = self.daq.device
        if not device.ao_samp_clk_supported:
            return "has no clock for its outputs. Use another model"
        if min(device.ao_voltage_rngs, default=0) > -FULL_SCALE_V:
            return f"has no output of ±{FULL_SCALE_V:g} V. Use another model"
        if device.ao_max_rate < 1e6 / self._step_us:
            return f"makes at most {device.ao_max_rate:g} samples a second. Use a longer `time_step`"
        return None

    def _load(self, train: Train) -> None:
        daq, session = self.daq, self._session
        volts = self._volts(train, self._step_us, self._recording_lead_us or codec.EDGE_US)

        def load() -> int:
            task = self._new_task([self._outputs[train.channel]])
            daq.set_clock(task, 1e6 / self._step_us, len(volts), finite=True)
            if self._recording_lead_us:
                task.triggers.start_trigger.cfg_dig_edge_start_trig(f"/{daq.port}/ai/StartTrigger")
            return int(task.write(volts, auto_start=False))

        session.ready, session.train = False, None
        self._release()
        if (written := daq.do(load, "room for the train")) != len(volts):
            daq.reject(f"Of the train's {len(volts)} samples, {daq.name} took {written}. It was not fired.")
        session.ready, session.train, self._samples = True, train, len(volts)

    def _reload_for(self, lead_us: int | None) -> None:
        """The next train is loaded in the same way, so this happens once in a run."""
        if lead_us != self._recording_lead_us and self._session.train is not None:
            self._recording_lead_us = lead_us
            self._load(self._session.train)

    def _started(self, train: Train, samples_made: int) -> None:
        until_first_us = (self._recording_lead_us or codec.EDGE_US) - samples_made * self._step_us
        self._playing = train, self._host.clock.now() + until_first_us / 1e6

    def _zero(self, *, stopping: bool) -> None:
        outputs = sorted(self._outputs.values())
        zeros = [0.0] * len(outputs)
        self.daq.do(lambda: self._new_task(outputs).write(zeros, auto_start=True), "0 V", stopping=stopping)
        self._release()

    def _new_task(self, outputs: list[int]) -> Task:
        self._tasks.append(task := self.daq.new_task())
        for output in outputs:
            name = f"{self.daq.port}/ao{output}"
            task.ao_channels.add_ao_voltage_chan(name, min_val=-FULL_SCALE_V, max_val=FULL_SCALE_V)
        return task

    def _release(self) -> None:
        self._tasks = [task for task in self._tasks if not self.daq.release(task)]
