"""The choice of backend: the simulator, the virtual bench, real ports, or the user's own objects."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import TypeVar

from safeopt_devices.clock import VirtualClock
from safeopt_devices.config import PORTS_ARE_LISTED, Section, SensorConfig, shared_device
from safeopt_devices.errors import TrainError
from safeopt_devices.host import Host, Operator
from safeopt_devices.protocols import Router, Sensor, Stimulator
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.records import SIMULATED, Header, Ports
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.interlock import Rig
from safeopt_hil.study.as_run import without_ceilings
from safeopt_hil.study.trains import check_own_stimulator
from safeopt_simulators.subject import Subject

VIRTUAL = "virtual"
Config = TypeVar("Config", bound=Section)


@dataclass(frozen=True)
class Connection:
    """Devices that are built and not yet opened."""

    rig: Rig
    host: Host


@dataclass(frozen=True)
class OwnDevices:
    """What a caller in Python gives in place of the study's drivers and of the real clock and ports."""

    stimulator: Stimulator | None = None
    sensors: Sequence[Sensor] = ()
    router: Router | None = None
    host: Host | None = None

    def __bool__(self) -> bool:
        return bool(self.sensors) or any(each is not None for each in (self.stimulator, self.router, self.host))


class _SimulatedHost(Host):
    def wait(self, seconds: float) -> None:
        """There is no watchdog to feed, and no time in which a stop could come."""
        self.idle()
        self.clock.sleep(seconds)


def subject_of(study: Study, header: Header) -> Subject | None:
    """The simulated subject of the run with this header; None if the subject was real."""
    simulated = header.backend in SIMULATED
    return simulated_subject(without_ceilings(study), header.seed, header.recording) if simulated else None


def simulated_subject(study: Study, seed: int, recording: str | None) -> Subject:
    if recording is None:
        from safeopt_simulators.spinal import SpinalCord

        return SpinalCord(study, seed)
    from safeopt_simulators.recording import Recording

    return Recording(study, Path(recording), seed)


def simulator(study: Study, subject: Subject, abort: Event, operator: Operator | None, since: float) -> Connection:
    """Its clock runs ahead of the real one, so a resumed run's starts no earlier than `since`."""
    from safeopt_simulators.direct import DirectRig

    host = _SimulatedHost(VirtualClock(max(time.time(), since)), operator=operator, abort=abort)
    direct = DirectRig(study, subject, host.clock)
    return Connection(Rig(direct.stimulator, direct.sensors, direct.router, simulated=True), host)


@contextmanager
def virtual_bench(study: Study, subject: Subject, abort: Event) -> Iterator[Connection]:
    """The real drivers, on the ports of a bench that is served from this process."""
    from safeopt_simulators.bench import Bench

    with Bench(study, subject).serve() as served:
        host = served.host()
        host.abort = abort
        rig = build_rig(served.study, host, OwnDevices(sensors=served.sensors(host)))
        yield Connection(replace(rig, simulated=True), host)


def build_rig(study: Study, host: Host, own: OwnDevices) -> Rig:
    """The study's drivers, except where the caller has its own."""
    stimulator, sensors, router = own.stimulator, own.sensors, own.router
    if stimulator is None:
        if study.stimulator is None:
            raise InputError("The study has no stimulator. Add one, as in stimulator: {driver: stimjim, port: COM3}.")
        _require_port(study.stimulator, "stimulator", "--port")
        stimulator = study.stimulator.build(host)
    else:
        try:
            check_own_stimulator(study, stimulator)
        except TrainError as error:
            raise InputError(
                f"{error} If it can, give it a method capabilities() that says so. If a router selects the contacts, "
                "name one in the study too."
            ) from None
    if not sensors:
        sensors = build_sensors(study, host)
    if router is None and study.router is not None:
        router = _sharing(study.router, study.stimulator, *_sensors(study)).build(host)
    return Rig(stimulator, tuple(sensors), router)


def build_sensors(study: Study, host: Host) -> list[Sensor]:
    if not study.sensors:
        raise InputError("The study has no sensor. Add one, as in sensor: {driver: line, port: COM4}.")
    for sensor in (sensors := _sensors(study)):
        _require_port(sensor, "sensor", "--sensor-port")
    return [sensor.build(host) for sensor in sensors]


def with_ports(study: Study, ports: Ports) -> Study:
    """The study with these ports in place of its own. Sensor ports go, in order, to the sensors that need one."""
    if VIRTUAL in (*ports.sensors, ports.router):
        raise InputError("A simulated sensor or router must never serve a real stimulator. Use --port virtual alone.")
    stimulator = study.stimulator and _on(study.stimulator, ports.stimulator)
    wired = [
        k
        for k, sensor in enumerate(study.sensors)
        if hasattr(sensor, "port") and _sharing(sensor, stimulator) is sensor
    ]
    if len(ports.sensors) > len(wired):
        raise InputError(f"The study has {len(wired)} sensors that take a port. Give --sensor-port no more often.")
    if ports.router is not None and not hasattr(study.router, "port"):
        raise InputError("The study has no router that takes a port. Leave out --router-port.")
    given = dict(zip(wired, ports.sensors, strict=False))
    return replace(
        study,
        stimulator=stimulator,
        sensors=tuple(_on(sensor, given.get(k)) for k, sensor in enumerate(study.sensors)),
        router=study.router and _on(study.router, ports.router),
    )


def _sensors(study: Study) -> list[SensorConfig]:
    return [_sharing(sensor, study.stimulator) for sensor in study.sensors]


def _sharing(config: Config, *others: Section | None) -> Config:
    return _on(config, getattr(shared_device(config, others), "port", None))


def _on(config: Config, port: str | None) -> Config:
    return config if port is None else config.model_copy(update={"port": port})


def _require_port(config: Section, device: str, option: str) -> None:
    port = getattr(config, "port", "not needed")
    if not port or port == VIRTUAL:
        advice = getattr(config, "port_advice", PORTS_ARE_LISTED)
        raise InputError(
            f"The {device} has no port. Give one with {option}, or as its `port` in the study: {advice}. "
            "To try the study with no hardware, use --port virtual."
        )
