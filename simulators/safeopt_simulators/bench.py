"""The virtual bench: a study's devices, emulated, around one subject."""

import contextlib
import random
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from safeopt_devices import registry
from safeopt_devices.clock import SystemClock, VirtualClock
from safeopt_devices.config import SensorConfig
from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.errors import LinkError
from safeopt_devices.host import Host
from safeopt_devices.lsl.config import LslConfig
from safeopt_devices.port import Port, PortSettings
from safeopt_devices.protocols import Sensor
from safeopt_hil.domain.errors import InputError, StudyError
from safeopt_hil.domain.study import Study
from safeopt_simulators.bench_port import BenchPort
from safeopt_simulators.delivered_trains import SeenTrain
from safeopt_simulators.emg_leads import BenchLslSensor, DeviceLeads, evoke
from safeopt_simulators.faults import BLINDING_FAULTS, KINDS, SENSOR_FAULTS, Fault, parse_fault
from safeopt_simulators.firmware.base import Emulator, LibraryEmulator
from safeopt_simulators.firmware.inputs import Recorder, Switcher
from safeopt_simulators.firmware.line import LineEmulator
from safeopt_simulators.layout import Layout
from safeopt_simulators.library_cable import LibraryCable
from safeopt_simulators.preparation import Preparation, Response
from safeopt_simulators.server import serve
from safeopt_simulators.simulated_operator import SimulatedOperator
from safeopt_simulators.subject import Subject
from safeopt_simulators.sweeps import FakeAmplifier
from safeopt_simulators.wire import Wire

DELAY_MS = (5, 100)
"""The range from which the `delay` fault is drawn."""


@dataclass(frozen=True)
class Strike:
    """A fault that has taken effect."""

    time_s: float
    fault: Fault
    detail: str

    def __str__(self) -> str:
        return f"{self.time_s:.3f} s, {self.fault}" + f": {self.detail}" * bool(self.detail)


class Bench:
    """Runs in memory on a virtual clock or, within `serve`, on real ports in real time.

    The devices keep their state from one run to the next.

    Attributes:
        study: The study with every device's port filled in.
        ports: By link: "stimulator", "sensor", "sensor2" and so on, and "router" if that has a port of its own.
            A device's `parts` follow, such as an Intan's "stream". For a device behind a maker's library, it is the
            address by which the library knows the device.
        libraries: By link, the emulators that stand in for a maker's library. Only `host` leads to them.
        on_call: Called with the link and the request, before each call from such a library to its device.
        emulator: The stimulator's emulator.
        struck: The faults that have taken effect, in order. `on_strike` is called with each.
        waiting: The faults whose trial has not come yet.
        delay_s: How late the EMG comes under the `delay` fault.
    """

    def __init__(self, study: Study, subject: Subject, *, faults: Iterable[Fault | str] = (), seed: int = 0) -> None:
        self.layout = layout = Layout(study)
        self.clock: VirtualClock | _RealClock = VirtualClock()
        self.struck: list[Strike] = []
        self.on_strike: Callable[[Strike], None] = lambda strike: None
        self.on_call: Callable[[str, object], None] = lambda link, request: None
        self.lock = threading.RLock()
        self._rng = random.Random(f"bench {seed}")
        self._origin_s = 0.0
        self._now_us = 0
        self._reattach_trial: int | None = None
        self.delay_s = 0.0
        try:
            self.emulator: Emulator = registry.find("emulator", layout.stimulator.driver)(layout.stimulator)
        except ValueError as error:
            raise StudyError(f"The virtual bench cannot stand in for this stimulator. {error}") from error
        self.preparation = preparation = Preparation(layout.study, subject, self.emulator, self._rng)
        self._boards = {
            link: LineEmulator(
                preparation.arm, partial(preparation.measure, signals), preparation.connect if relays else None
            )
            for link, (signals, relays) in layout.boards(subject.signals).items()
        }
        devices = {"stimulator": self.emulator, **self._boards}
        devices |= self._other_devices()
        self._wire_up(devices)
        self._owners: dict[str, str] = {}
        for link, device in list(devices.items()):
            for name, part in device.parts.items():
                own_link = name if link == "stimulator" else f"{link} {name}"
                devices[own_link], self._owners[own_link] = part, link
        self._amplifiers: list[FakeAmplifier] = []
        preparation.on_response.append(self._evoke_on_amplifiers)
        self.libraries = {link: device for link, device in devices.items() if isinstance(device, LibraryEmulator)}
        self.wires = {link: Wire(device, self._rng, self._strike) for link, device in devices.items()}
        self._set_ports({link: f"virtual-{link}" for link in self.wires})
        self.waiting: list[Fault] = []
        for fault in faults:
            self.inject(fault)

    @property
    def trains(self) -> list[SeenTrain]:
        """Every train that has left the stimulator."""
        self.sync()
        return self.preparation.trains

    @property
    def output_on(self) -> bool:
        self.sync()
        return self.emulator.output_on

    @property
    def kinds(self) -> list[str]:
        """The kinds of fault that this study's sensors can have, and all the others."""
        impossible = {*BLINDING_FAULTS} if self.preparation.exposed is None else set()
        if not any(isinstance(config, EmgSettings) for config in self.study.sensors):
            impossible.add("delay")
        return [kind for kind in KINDS if kind not in impossible]

    def host(self) -> Host:
        """What a run needs to reach this bench: its clock, its ports, and an operator who answers for the subject."""
        host = Host(self.clock, operator=SimulatedOperator(self._now), load_library=self._load_library)
        if isinstance(self.clock, VirtualClock):
            host.open_port = self._open_port
        return host

    def sensors(self, host: Host) -> list[Sensor]:
        """The study's sensors, unopened. An `lsl` sensor listens to a fake amplifier, and never to the network."""
        self._amplifiers.clear()
        return [self._sensor(config, host) for config in self.study.sensors]

    @contextlib.contextmanager
    def serve(self, *, sockets: bool = False) -> Iterator["Bench"]:
        """Run in real time, on pseudo-terminals or, if asked or there are none, on sockets at 127.0.0.1."""
        self.sync()
        virtual, ports = self.clock, self.ports
        self._switch_clock(_RealClock())
        on_ports = {link: wire for link, wire in self.wires.items() if link not in self.libraries}
        try:
            with serve(on_ports, self.lock, self.sync, sockets=sockets) as served:
                with self.lock:
                    for link, url in served.items():
                        if (device := self.wires[link].device).tcp_port is not None:
                            device.tcp_port = urlsplit(url).port
                self._set_ports(served)
                yield self
        finally:
            self.sync()
            self.preparation.finish()
            self._switch_clock(virtual)
            self._set_ports(ports)

    def inject(self, fault: Fault | str) -> None:
        fault = parse_fault(fault) if isinstance(fault, str) else fault
        if fault.on_link and self.layout.carrier(fault.link) not in self.wires:
            raise InputError(f"The fault {fault} needs a {fault.link} port. This bench has: {', '.join(self.wires)}.")
        if fault.kind not in self.kinds:
            needs = (
                "an lsl sensor, or another of raw EMG"
                if fault.kind == "delay"
                else "a constraint on a signal that is not a rating"
            )
            raise InputError(f"The fault {fault} needs {needs}, and this study has none.")
        with self.lock:
            self.waiting.append(fault)

    def repair(self) -> None:
        """Undo every lasting fault and drop those still to come. An unplugged pseudo-terminal stays gone."""
        with self._now():
            self.waiting.clear()
            self.preparation.repair()
            for wire in self.wires.values():
                wire.repair()
            for board in self._boards.values():
                board.trial_lag = 0

    def sync(self) -> int:
        """Bring every device up to the clock, one event at a time. Returns the bench's time in µs."""
        with self.lock:
            until_us = max(round((self.clock.now() - self._origin_s) * 1e6), self._now_us)
            while True:
                self._start_faults()
                events = [due for wire in self.wires.values() if (due := wire.next_event_us()) is not None]
                self._now_us = min(max(min(events, default=until_us), self._now_us + 1), until_us)
                for wire in self.wires.values():
                    wire.advance(self._now_us)
                self.preparation.collect_pulses()
                if self._now_us == until_us:
                    return until_us

    def _other_devices(self) -> dict[str, Emulator]:
        """The sensors and the router that are devices of their own, other than `line` boards."""
        return {
            link: registry.find("emulator", config.driver)(config, *[self.preparation.connect] * (link == "router"))
            for link, config in self.layout.emulated.items()
            if link != "stimulator"
        }

    def _wire_up(self, devices: Mapping[str, Emulator]) -> None:
        """Connect the EMG leads to the devices that record them, and a router's lines to the device that has them."""
        study = self.layout.study
        for at, link in self.layout.link_of_sensor.items():
            if isinstance(device := devices[link], Recorder) and isinstance(config := study.sensors[at], EmgSettings):
                device.plug_in(DeviceLeads(config, self.preparation, self._rng.getrandbits(32), lambda: self.delay_s))
        if (link := self.layout.carrier("router")) != "router" and isinstance(shared := devices.get(link), Switcher):
            shared.plug_in_router(study.router, self.preparation.connect)

    def _start_faults(self) -> None:
        trial = self.preparation.trial
        if self._reattach_trial is not None and trial >= self._reattach_trial:
            self._reattach_trial = None
            self.preparation.detach(False)
        for fault in [fault for fault in self.waiting if fault.trial <= trial]:
            self.waiting.remove(fault)
            if fault.on_link:
                self.wires[self.layout.carrier(fault.link)].arm(fault)
            else:
                self._strike(fault, self._start_bench_fault(fault, trial))

    def _start_bench_fault(self, fault: Fault, trial: int) -> str:
        if fault.kind == "stale":
            for board in self._boards.values():
                board.trial_lag = 1
        elif fault.kind in SENSOR_FAULTS:
            self.preparation.sensor_faults.add(fault.kind)
            if fault.kind == "delay":
                self.delay_s = self._rng.randint(*DELAY_MS) / 1e3
                return f"the EMG comes {self.delay_s * 1e3:.0f} ms late"
        elif fault.kind == "clock":
            jump_s = self._rng.choice((-1, 1)) * round(10 ** self._rng.uniform(1, 6))
            self.clock.epoch += jump_s
            return f"the wall clock jumps by {jump_s} s"
        else:
            self.preparation.detach(True)
            if fault.kind == "loose":
                self._reattach_trial = trial + self._rng.randint(1, 8)
                return f"the lead touches again at trial {self._reattach_trial}"
        return ""

    def _strike(self, fault: Fault, detail: str) -> None:
        self.struck.append(Strike(self._now_us / 1e6, fault, detail))
        self.on_strike(self.struck[-1])

    def _set_ports(self, ports: Mapping[str, str]) -> None:
        addresses = {link: device.address for link, device in self.libraries.items()}
        self.ports = {link: addresses.get(link) or ports[link] for link in self.wires}
        for link, owner in self._owners.items():
            if (number := self.wires[link].device.tcp_port) is not None:  # it is on its owner's host
                self.ports[link] = f"{self.ports[owner].rstrip('0123456789').rstrip(':')}:{number}"
        self.study = self.layout.with_ports(self.ports)

    def _switch_clock(self, clock: "VirtualClock | _RealClock") -> None:
        self.clock, self._origin_s = clock, clock.now() - self._now_us / 1e6

    def _open_port(self, settings: PortSettings) -> Port:
        self.sync()
        wire = next((self.wires[link] for link, url in self.ports.items() if url == settings.url), None)
        if wire is None or "unplug" in wire.broken or not isinstance(self.clock, VirtualClock):
            raise LinkError(f"Cannot open {settings.url}: there is no such port on the virtual bench.")
        wire.transmit()
        return BenchPort(wire, self.clock, settings.url, self.sync)

    def _load_library(self, name: str) -> object:
        """Never the real library, so that no run on the bench can reach a real device."""
        for link, device in self.libraries.items():
            if device.library == name:
                on_call = partial(self._tell_of_call, link)
                cable = LibraryCable(self.wires[link], self._rng, self.lock, self.sync, self.clock.sleep, on_call)
                return device.stand_in(cable)
        raise LinkError(f"Cannot load {name}: there is no such library on the virtual bench.")

    def _tell_of_call(self, link: str, request: object) -> None:
        self.on_call(link, request)

    def _sensor(self, config: SensorConfig, host: Host) -> Sensor:
        if not isinstance(config, LslConfig):
            return config.build(host)
        sensor = BenchLslSensor(config, host, self._rng.getrandbits(32), self._now, lambda: self.delay_s)
        self._amplifiers.append(sensor.amplifier)
        return sensor

    def _evoke_on_amplifiers(self, train: SeenTrain, response: Response) -> None:
        for amplifier in self._amplifiers:
            evoke(amplifier, self._origin_s, train, response)

    @contextlib.contextmanager
    def _now(self) -> Iterator[Preparation]:
        """Bring the bench up to its clock, and hold it there."""
        with self.lock:
            self.sync()
            yield self.preparation


class _RealClock(SystemClock):
    """Changing `epoch` makes the wall clock jump."""

    epoch = 0.0

    def wall(self) -> float:
        return super().wall() + self.epoch
