"""The only holder of the stimulator. Every train passes through `Interlock.deliver`, which never retries or clips."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from safeopt_devices.errors import DeviceError, TrainError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.protocols import Delivery, Identity, Router, Sensor, Stimulator, Train
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.records import Purpose
from safeopt_hil.safety.delivery import delivery_problem
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.supervisor import Permit, Supervisor

OUTPUT_UNKNOWN = "The stimulator did not confirm the stop, so its output state is unknown. Disconnect the subject."
Value = TypeVar("Value")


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

    permit: Permit
    sent: bool = False
    delivery: Delivery | None = None
    end_s: float | None = None
    readings: dict[str, float] = field(default_factory=dict)


class Run(Protocol):
    """What the interlock needs of the run that it serves."""

    def now_s(self) -> float:
        """Seconds on the run's own clock."""

    def aside(self, job: Callable[[], Value]) -> Value:
        """Do a job that may take long, while the stimulator is kept alive and a stop can still be heard."""

    def paused(self) -> bool:
        """While this is true, a train that is ready is held back."""

    def intend(self, firing: Firing) -> None:
        """Put the intent on disk, and then apply it to the supervisor."""


class Interlock:
    """It fires only what the supervisor permits. Call `close` on every way out."""

    def __init__(self, supervisor: Supervisor, rig: Rig, host: Host, run: Run) -> None:
        if supervisor.study.limits is None:
            raise StudyError("A study needs limits (amplitude, charge_per_phase and rest) to drive any device.")
        if supervisor.study.certificate == "gp" and not rig.simulated:
            raise StudyError(
                "certificate: gp trusts the GP alone and is never used on a real port. Use certificate: measured."
            )
        self._supervisor, self._rig, self._host, self._run = supervisor, rig, host, run
        self._opened = False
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
        self._opened = True
        return identities

    def deliver(self, proposal: object, purpose: Purpose) -> Firing:
        """Fire once and read the sensors, unless Refused. Any other exception stops the output for good.

        The supervisor is asked twice: before any device hears of the train, and again at the moment of firing.
        """
        if not self._opened or self._problems is not None:
            raise Refused(Reason.CLOSED, "The stimulator is not open.")
        supervisor, run = self._supervisor, self._run
        try:
            trial = run.aside(lambda: supervisor.check(proposal, purpose, run.now_s()))
            assert trial.train is not None
            self._prepare(trial.number, trial.index, trial.train)
            self._wait_until(trial.start_s)
            self._confirm_route()
            firing = Firing(run.aside(lambda: supervisor.permit(trial.index, purpose, run.now_s())))
            run.intend(firing)
            self._fire(firing, trial.train)
            self._confirm_route()
            self._read(firing)
        except Refused:
            raise
        except BaseException:
            self.close()
            raise
        return firing

    def read_at_rest(self) -> dict[str, float]:
        """One reading, with nothing fired, from every sensor that is not a person."""
        sensors = [sensor for sensor in self._rig.sensors if not getattr(sensor, "rated", False)]
        for sensor in sensors:
            sensor.arm(0, None)
        return {signal: value for sensor in sensors for signal, value in sensor.read(0).items()}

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

    def _prepare(self, number: int, index: int, train: Train) -> None:
        try:
            self._rig.stimulator.check(train)  # touches no port
        except TrainError as error:
            raise Refused(Reason.DEVICE, str(error)) from error
        self._host.idle()
        if self._rig.router is not None:
            self._rig.router.select(number, self._supervisor.study.space.electrode_of(index))
        self._rig.stimulator.program(train)
        for sensor in self._rig.sensors:
            sensor.arm(number, train)

    def _wait_until(self, start_s: float) -> None:
        self._host.wait(start_s - self._run.now_s())
        while self._run.paused():
            time.sleep(POLL_S)  # a person's time, also on a virtual clock
            self._host.idle()

    def _confirm_route(self) -> None:
        """A router that others can switch is asked again after the rest, and before the train's readings count."""
        if (confirm := getattr(self._rig.router, "confirm", None)) is not None:
            confirm()

    def _fire(self, firing: Firing, train: Train) -> None:
        if self._supervisor.owed != firing.permit.trial:
            raise RuntimeError("The intent was not recorded, so this train would not count towards any limit.")
        self._host.idle()  # a stop that came while the intent was being written
        planned_end_s = self._run.now_s() + train.duration_us / 1e6
        firing.sent = True
        firing.delivery = self._rig.stimulator.fire(self._host.abort)
        firing.end_s = max(self._run.now_s(), planned_end_s)
        if (problem := delivery_problem(train, firing.delivery)) is not None:
            raise DeviceError(problem)

    def _read(self, firing: Firing) -> None:
        for sensor in self._rig.sensors:
            if getattr(sensor, "rated", False) and not firing.permit.trial.rated:
                continue
            readings = dict(sensor.read(firing.permit.trial.number))
            if twice := sorted(readings.keys() & firing.readings.keys()):
                firing.readings.clear()
                raise DeviceError(f"Two sensors gave {', '.join(twice)}. Give each signal a name of its own.")
            firing.readings.update(readings)

    def _others(self) -> dict[str, Router | Sensor]:
        devices: dict[str, Router | Sensor] = {} if self._rig.router is None else {"router": self._rig.router}
        return devices | {f"sensor {number}": sensor for number, sensor in enumerate(self._rig.sensors, 1)}


def _attempt(action: Callable[[], object], what: str, problems: list[str]) -> object:
    try:
        return action()
    except BaseException as error:
        problems.append(f"{what} failed: {error!r}.")
        return None
