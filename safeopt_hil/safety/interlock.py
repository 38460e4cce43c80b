"""The only holder of the stimulator. Every train passes through `Interlock.deliver`, which never retries or clips."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from safeopt_devices.errors import DeviceError, TrainError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.protocols import Delivery, Identity, Router, Sensor, Stimulator, Train
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.delivery import delivery_problem
from safeopt_hil.safety.limits import Usage, require_pulse, require_totals
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.witness import Witness

REST_MARGIN_S = 0.001
"""Added to every rest, because the device's clock is not ours."""
OUTPUT_UNKNOWN = "The stimulator did not confirm the stop, so its output state is unknown. Disconnect the subject."


class Certifier(Protocol):
    """Whatever says which settings, by number, are safe."""

    @property
    def halt(self) -> str | None:
        """Why nothing at all may be delivered, if so."""

    def holds(self, index: int) -> bool:
        """The quick answer, asked before anything is sent."""

    def witnesses(self, index: int) -> tuple[Witness, ...] | None:
        """The answer that counts, worked out afresh at the moment of firing. None means not certified."""


@dataclass(frozen=True)
class Rig:
    """The devices, not yet opened. `simulated` is for our own simulators alone."""

    stimulator: Stimulator
    sensors: Sequence[Sensor] = ()
    router: Router | None = None
    simulated: bool = False


@dataclass
class Firing:
    """One train, filled in as it goes, so that whoever was told of the intent knows how far it got."""

    trial: int
    index: int
    train: Train
    witnesses: tuple[Witness, ...]
    start_s: float
    sent: bool = False
    delivery: Delivery | None = None
    end_s: float | None = None
    readings: dict[str, float] = field(default_factory=dict)


class Interlock:
    """Times are seconds on the run's own clock, `elapsed_s`. Call `close` on every way out.

    `intend` must put the intent on disk before it returns. While `paused`, a train that is ready is held back.
    A resumed run gives the time that its clock has reached, and what it has already used.
    """

    def __init__(
        self,
        study: Study,
        certifier: Certifier,
        rig: Rig,
        host: Host,
        intend: Callable[[Firing], None],
        paused: Callable[[], bool] = lambda: False,
        elapsed_s: float = 0.0,
        usage: Usage | None = None,
    ) -> None:
        if study.limits is None:
            raise StudyError("A study needs limits (amplitude, charge_per_phase and rest) to drive any device.")
        if study.certificate == "gp" and not rig.simulated:
            raise StudyError(
                "certificate: gp trusts the GP alone and is never used on a real port. Use certificate: measured."
            )
        self._study, self._limits, self._certifier = study, study.limits, certifier
        self._rig, self._host, self._intend, self._paused = rig, host, intend, paused
        self._origin = host.clock.now() - elapsed_s
        self._usage = usage or Usage()
        self._ready_s = math.inf  # until it is open
        self._problems: list[str] | None = None
        self.output_off = False
        """Whether the stimulator has confirmed the final stop."""

    def open(self) -> dict[str, Identity]:
        """Connect, the stimulator first, and say what answered."""
        try:
            identities = {"stimulator": self._rig.stimulator.open()}
            self._host.keepalive = self._rig.stimulator.keepalive
            identities |= {role: device.open() for role, device in self._others().items()}
        except BaseException:
            self.close()
            raise
        self._rest_from(max(self.elapsed_s, self._usage.ended_s))  # another run may have fired a moment ago
        return identities

    @property
    def elapsed_s(self) -> float:
        return self._host.clock.now() - self._origin

    @property
    def next_start_s(self) -> float:
        """The earliest that a train could start."""
        return max(self.elapsed_s, self._ready_s)

    def check(self, proposal: object, lapses_s: float = math.inf) -> tuple[int, Train]:
        """The setting's number and its train, or Refused. Touches no port."""
        try:
            index = self._study.space.index(proposal)
        except Exception as error:  # a proposal may be any object at all
            raise Refused(Reason.NOT_A_SETTING, str(error)) from error
        try:
            train = train_for(self._study, index)
            require_pulse(self._limits, train)
            self._rig.stimulator.check(train)
        except TrainError as error:
            raise Refused(Reason.DEVICE, str(error)) from error
        self._require(train, self._certifier.holds(index), self.next_start_s, lapses_s)
        return index, train

    def deliver(self, proposal: object, trial: int, lapses_s: float = math.inf) -> Firing:
        """Fire once and read the sensors, unless Refused. Any other exception stops the output for good.

        `lapses_s` is when the certifier's readings become too old.
        """
        try:
            index, train = self.check(proposal, lapses_s)
            self._prepare(trial, index, train)
            witnesses = self._certifier.witnesses(index)
            firing = Firing(trial, index, train, witnesses or (), self.elapsed_s)
            self._require(train, witnesses is not None, firing.start_s, lapses_s)
            self._intend(firing)
            self._fire(firing)
            self._read(firing)
        except Refused:
            raise
        except BaseException:
            self.close()
            raise
        return firing

    def close(self) -> list[str]:
        """Stop the output, then close every device, whatever fails. Returns what went wrong, also when called again."""
        if self._problems is None:
            problems = self._problems = []
            self._host.keepalive = lambda: None
            stimulator = self._rig.stimulator
            self.output_off = bool(_attempt(stimulator.stop, "Stopping the stimulator", problems))
            if not self.output_off:
                problems.append(OUTPUT_UNKNOWN)
            _attempt(stimulator.close, "Closing the stimulator", problems)
            for role, device in reversed(self._others().items()):
                _attempt(device.close, f"Closing the {role}", problems)
        return self._problems

    def _require(self, train: Train, certified: bool, start_s: float, lapses_s: float) -> None:
        """All that can change between a proposal and its firing."""
        if self._ready_s == math.inf or self._problems is not None:
            raise Refused(Reason.CLOSED, "The stimulator is not open.")
        if (halt := self._certifier.halt) is not None:
            raise Refused(Reason.HALTED, halt)
        if not certified:
            raise Refused(Reason.NOT_CERTIFIED, "It is not in the certified safe set.")
        if not start_s <= lapses_s:
            raise Refused(Reason.LAPSED, "Its certificate is older than valid_for.")
        require_totals(self._limits, train, self._usage, start_s)

    def _prepare(self, trial: int, index: int, train: Train) -> None:
        self._host.idle()
        if self._rig.router is not None:
            self._rig.router.select(trial, self._study.space.electrode_of(index))
        self._rig.stimulator.program(train)
        for sensor in self._rig.sensors:
            sensor.arm(trial, train)
        self._host.wait(self._ready_s - self.elapsed_s)
        while self._paused():
            time.sleep(POLL_S)  # a person's time, also on a virtual clock
            self._host.idle()

    def _fire(self, firing: Firing) -> None:
        self._host.idle()  # a stop that came while the intent was being written
        self._usage = self._usage.after(firing.train, firing.start_s)
        planned_end_s = self.elapsed_s + firing.train.duration_us / 1e6
        firing.sent = True
        firing.delivery = self._rig.stimulator.fire(self._host.abort)
        firing.end_s = max(self.elapsed_s, planned_end_s)
        self._rest_from(firing.end_s)
        if (problem := delivery_problem(firing.train, firing.delivery)) is not None:
            raise DeviceError(problem)

    def _read(self, firing: Firing) -> None:
        for sensor in self._rig.sensors:
            readings = dict(sensor.read(firing.trial))
            if twice := sorted(readings.keys() & firing.readings.keys()):
                firing.readings.clear()
                raise DeviceError(f"Two sensors gave {', '.join(twice)}. Give each signal a name of its own.")
            firing.readings.update(readings)

    def _rest_from(self, end_s: float) -> None:
        self._ready_s = end_s + self._limits.rest_s + REST_MARGIN_S

    def _others(self) -> dict[str, Router | Sensor]:
        devices: dict[str, Router | Sensor] = {} if self._rig.router is None else {"router": self._rig.router}
        return devices | {f"sensor {number}": sensor for number, sensor in enumerate(self._rig.sensors, 1)}


def _attempt(action: Callable[[], object], what: str, problems: list[str]) -> object:
    try:
        return action()
    except BaseException as error:
        problems.append(f"{what} failed: {error!r}.")
        return None
