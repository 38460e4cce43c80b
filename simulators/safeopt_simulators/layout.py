"""Which devices the bench needs for a study, and which port each is on."""

from collections.abc import Mapping
from dataclasses import replace

from safeopt_devices import registry
from safeopt_devices.config import RouterConfig, SensorConfig, StimulatorConfig
from safeopt_devices.errors import TrainError
from safeopt_devices.line.config import LineRouterConfig, LineSensorConfig
from safeopt_devices.stimjim.config import StimJimConfig
from safeopt_hil.domain.doublets import doublet_signals
from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study

WITHOUT_A_DEVICE = ("prompt", "lsl", "manual")
"""The drivers for which the bench has a simulated operator or a fake inlet."""
DeviceConfig = StimulatorConfig | SensorConfig | RouterConfig


class Layout:
    """A study with no stimulator gets a StimJim, with a relay board if it has more electrodes than that has channels.

    One with no sensor gets a `line` sensor. A sensor or router with no port of its own is on the first device that has
    its driver. So is one behind the same maker's library, since one emulator stands in for that.

    Attributes:
        emulated: By link, the section from which its emulator is built. The `line` boards are in `boards`.
        sensor_links: The links of the sensors that have one to themselves.
        link_of_sensor: By place in the study, for each sensor that is on a link.
    """

    def __init__(self, study: Study) -> None:
        study = study if study.stimulator else _with_stimulator(study)
        self.study = study = replace(study, sensors=study.sensors or (LineSensorConfig(),))
        assert study.stimulator is not None
        self.stimulator: StimulatorConfig = study.stimulator
        self._sections: dict[str, DeviceConfig] = {"stimulator": study.stimulator}
        self.link_of_sensor: dict[int, str] = {}
        self.sensor_links: list[str] = []
        for at, sensor in enumerate(study.sensors):
            if sensor.driver not in WITHOUT_A_DEVICE:
                own = f"sensor{len(self.sensor_links) + 1 if self.sensor_links else ''}"
                self.link_of_sensor[at] = link = self._place(sensor, own, may_share=sensor.driver != "line")
                self.sensor_links += [own] * (link == own)
        router = study.router
        self._router_link = self._place(router, "router") if router and router.driver not in WITHOUT_A_DEVICE else ""
        self.emulated = {link: config for link, config in self._sections.items() if config.driver != "line"}
        self._lines = {link: each for link, each in self._sections.items() if isinstance(each, LineSensorConfig)}

    def carrier(self, link: str) -> str:
        """The link that carries this device's bytes."""
        if link == "sensor" and link not in self.sensor_links:
            return next(iter(self.link_of_sensor.values()), link)
        return self._router_link if link == "router" else link

    def boards(self, signals: tuple[str, ...]) -> dict[str, tuple[tuple[str, ...], bool]]:
        """By link: the signals that its board measures, and whether it has the relays.

        Signals that no sensor names are shared in turn among the boards that name none.
        """
        named = {name for sensor in self.study.sensors for name in sensor.signal_names() or ()}
        named |= {name for sensor in self.study.sensors for name in sensor.alive_signals().values()}
        named |= {name for name, muscle in doublet_signals(self.study.doublets).items() if muscle in named}
        rest = tuple(name for name in signals if name not in named)
        unnamed_boards = [link for link, sensor in self._lines.items() if not sensor.signal_names()]
        own_board = isinstance(self._sections.get("router"), LineRouterConfig)
        boards = {
            link: (
                self._with_pulses(sensor.signal_names() or ())
                or rest[unnamed_boards.index(link) :: len(unnamed_boards)],
                link == self._router_link or (link == "sensor" and own_board),
            )
            for link, sensor in self._lines.items()
        }
        return boards | {"router": ((), True)} if own_board else boards

    def _with_pulses(self, signals: tuple[str, ...]) -> tuple[str, ...]:
        return (*signals, *(name for name, muscle in doublet_signals(self.study.doublets).items() if muscle in signals))

    def with_ports(self, ports: Mapping[str, str]) -> Study:
        sensors, router = list(self.study.sensors), self.study.router
        for at, link in self.link_of_sensor.items():
            sensors[at] = sensors[at].model_copy(update={"port": ports[link]})
        if router and self._router_link:
            router = router.model_copy(update={"port": ports[self._router_link]})
        stimulator = self.stimulator.model_copy(update={"port": ports["stimulator"]})
        return replace(self.study, stimulator=stimulator, sensors=tuple(sensors), router=router)

    def _place(self, config: SensorConfig | RouterConfig, own_link: str, may_share: bool = True) -> str:
        """The link of the device that this section is on."""
        if config.driver not in ("line", *registry.names("emulator")):
            raise StudyError(f"The virtual bench cannot stand in for the driver {config.driver!r}. Use --device sim.")
        one_library = config.driver != "line" and hasattr(registry.find("emulator", config.driver), "library")
        for link, other in self._sections.items() if may_share else ():
            same_port = getattr(config, "port", None) in (None, getattr(other, "port", None))
            if other.driver == config.driver and (same_port or one_library):
                return link
        self._sections[own_link] = config
        return own_link


def _with_stimulator(study: Study) -> Study:
    """An array's configurations are then selected by name, as electrodes are."""
    electrodes = study.space.electrodes
    channels = {name: at * (len(electrodes) <= 2) for at, name in enumerate(electrodes)}
    router = study.router or (LineRouterConfig() if len(electrodes) > 2 else None)
    lent = replace(study, stimulator=StimJimConfig(), channels=channels, contact_channels={}, router=router)
    try:
        StimJimConfig().capabilities().require_waveform(train_for(lent, int(study.seeds[0])), "StimJim")
    except TrainError as error:
        raise StudyError(
            f"The study has no stimulator, and the virtual bench's own cannot make {study.waveform}. "
            "Add one that can, such as nidaq, or use --device sim."
        ) from error
    return lent
