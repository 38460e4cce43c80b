"""Which devices the bench needs for a study, and which port each is on."""

from collections.abc import Mapping
from dataclasses import replace

from safeopt_devices.config import StimulatorConfig
from safeopt_devices.line.config import LineRouterConfig, LineSensorConfig
from safeopt_devices.manual import ManualConfig
from safeopt_devices.stimjim.config import StimJimConfig
from safeopt_hil.domain.doublets import doublet_signals
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.study import Study

EMULATED_SENSORS = ("line", "prompt", "lsl")


class Layout:
    """A study with no stimulator gets a StimJim, with a relay board if it has more electrodes than that has channels.

    One with no sensor gets a `line` sensor. A `line` router with no port of its own is on the first sensor's board.
    """

    def __init__(self, study: Study) -> None:
        self.stimulator: StimulatorConfig = study.stimulator or StimJimConfig()
        electrodes = study.space.electrodes
        channels = {name: at * (len(electrodes) <= 2) for at, name in enumerate(electrodes)}
        channels = dict(study.channels) if study.stimulator else channels
        router = study.router or (LineRouterConfig() if len(set(channels.values())) < len(channels) else None)
        sensors = study.sensors or (LineSensorConfig(),)
        unknown = [sensor.driver for sensor in sensors if sensor.driver not in EMULATED_SENSORS]
        if router and not isinstance(router, LineRouterConfig | ManualConfig):
            unknown.append(router.driver)
        if unknown:
            raise StudyError(f"The virtual bench cannot stand in for the driver {unknown[0]!r}. Use --device sim.")
        self.study = replace(study, stimulator=self.stimulator, channels=channels, sensors=sensors, router=router)
        lines = [(at, sensor) for at, sensor in enumerate(sensors) if isinstance(sensor, LineSensorConfig)]
        self._lines = {f"sensor{number if number > 1 else ''}": line for number, line in enumerate(lines, 1)}
        self._router_link = ""
        if isinstance(router, LineRouterConfig):
            shared = (link for link, (_, sensor) in self._lines.items() if router.port in (None, sensor.port))
            self._router_link = next(shared, "router")

    def carrier(self, link: str) -> str:
        """The link that carries this device's bytes."""
        return self._router_link if link == "router" else link

    def boards(self, signals: tuple[str, ...]) -> dict[str, tuple[tuple[str, ...], bool]]:
        """By link: the signals that its board measures, and whether it has the relays.

        Signals that no sensor names are shared in turn among the boards that name none.
        """
        named = {name for sensor in self.study.sensors for name in sensor.signal_names() or ()}
        named |= {name for sensor in self.study.sensors for name in sensor.alive_signals().values()}
        named |= {name for name, muscle in doublet_signals(self.study.doublets).items() if muscle in named}
        rest = tuple(name for name in signals if name not in named)
        unnamed_boards = [link for link, (_, sensor) in self._lines.items() if not sensor.signal_names()]
        boards = {
            link: (
                self._with_pulses(sensor.signal_names() or ())
                or rest[unnamed_boards.index(link) :: len(unnamed_boards)],
                link == self._router_link or (link == "sensor" and self._router_link == "router"),
            )
            for link, (_, sensor) in self._lines.items()
        }
        return boards | {"router": ((), True)} if self._router_link == "router" else boards

    def _with_pulses(self, signals: tuple[str, ...]) -> tuple[str, ...]:
        return (*signals, *(name for name, muscle in doublet_signals(self.study.doublets).items() if muscle in signals))

    def with_ports(self, ports: Mapping[str, str]) -> Study:
        sensors, router = list(self.study.sensors), self.study.router
        for link, (at, sensor) in self._lines.items():
            sensors[at] = sensor.model_copy(update={"port": ports[link]})
        if router and self._router_link:
            router = router.model_copy(update={"port": ports[self._router_link]})
        stimulator = self.stimulator.model_copy(update={"port": ports["stimulator"]})
        return replace(self.study, stimulator=stimulator, sensors=tuple(sensors), router=router)
