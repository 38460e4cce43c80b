"""A driver wired to its emulator on a virtual clock, over a wire that can fail."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import pytest

from safeopt_devices.capabilities import Steps
from safeopt_devices.clock import VirtualClock
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.emulated import Emulator, MemoryPort, Pulse
from safeopt_devices.errors import LinkError
from safeopt_devices.host import Host
from safeopt_devices.port import Port, PortSettings
from safeopt_devices.protocols import Delivery, Stimulator, Train

HANG_S = 120.0
"""No check needs this much virtual time."""


class _Clock(VirtualClock):
    """Calls `watch` whenever time passes, and fails a wait that does not end."""

    def __init__(self) -> None:
        super().__init__()
        self.watch: Callable[[], None] = lambda: None

    def sleep(self, seconds: float) -> None:
        super().sleep(seconds)
        assert self.now() < HANG_S, "the driver waits without a deadline"
        self.watch()


class Wire(MemoryPort):
    """`deaf` loses what the host sends, `mute` loses the replies, and `unplugged` makes every call fail."""

    deaf = mute = unplugged = is_open = False

    def read(self, timeout_s: float) -> bytes:
        self._require_plugged()
        data = super().read(timeout_s)
        return b"" if self.mute else data

    def write(self, data: bytes) -> None:
        self._require_plugged()
        if not self.deaf:
            super().write(data)

    def close(self) -> None:
        self.is_open = False
        super().close()

    def _require_plugged(self) -> None:
        if self.unplugged:
            raise LinkError("The cable is out.")


class Rig:
    def __init__(self, config: StimulatorConfig, emulator: Emulator) -> None:
        self.config = config.model_copy(update={"port": config.port or "emulated"})
        self.emulator = emulator
        self.clock = _Clock()
        self.wire = Wire(emulator, self.clock)
        self.host = Host(self.clock, self._open_port)
        self.driver = self.new_driver()

    def new_driver(self) -> Stimulator:
        """As a later run would build it, on the same device."""
        self.host.abort.clear()
        self.driver = self.config.build(self.host)
        self.host.keepalive = self.driver.keepalive
        return self.driver

    def deliver(self, train: Train) -> Delivery:
        self.driver.program(train)
        return self.driver.fire(self.host.abort)

    def pulses(self) -> list[Pulse]:
        self.wire.catch_up()
        return list(self.emulator.pulses)

    def on_first_pulse(self, action: Callable[[], None]) -> None:
        """Act once, when time next passes after a new pulse."""
        before = len(self.pulses())

        def watch() -> None:
            if len(self.pulses()) > before:
                self.clock.watch = lambda: None
                action()

        self.clock.watch = watch

    def assert_off(self) -> None:
        count = len(self.pulses())
        assert not self.emulator.output_on, "the output is on, or a trigger is armed"
        self.clock.sleep(3.0)
        assert len(self.pulses()) == count, "pulses go on"

    def assert_delivers(self, train: Train, late_us: int = 0) -> Delivery:
        """Deliver the train, and compare what left the output with it, field by field."""
        before = len(self.pulses())
        delivery = self.deliver(train)
        pulses = self.pulses()[before:]
        assert len(pulses) == train.pulses, "fire must return once the whole train is out"
        lead_ua = -train.amplitude_ua if train.polarity == "cathodic" else train.amplitude_ua
        phases = ((lead_ua, train.width_us), (0, train.gap_us), (-lead_ua, train.width_us))
        for pulse in pulses:
            assert pulse.channel == train.channel
            assert [us for _, us in pulse.phases if us] == [us for _, us in phases if us]
            currents = [ua for ua, us in pulse.phases if us]
            assert currents == pytest.approx([ua for ua, us in phases if us], abs=1), "amplitude or polarity"
            assert currents[0] == pytest.approx(-currents[-1], abs=0.25), "the pulse is not balanced"
        for first, second in pairwise(pulses):
            assert train.period_us <= second.start_us - first.start_us <= train.period_us + late_us
        self.host.wait(0.2)
        assert len(self.pulses()) == before + train.pulses, "pulses go on after fire has returned"
        return delivery

    def train(self, **near: int) -> Train:
        """A train that the device can do, near these values, with a different one in every field."""
        can = self.config.capabilities()
        wanted = {"channel": can.channels.high, "amplitude_ua": 1230, "width_us": 150, "gap_us": 100}
        wanted |= {"period_us": 25_000, "pulses": 3} | near
        values: dict[str, Any] = {name: self.steps(name).around(value)[-1] for name, value in wanted.items()}
        return Train(**values, polarity=can.polarities[0])

    def steps(self, field: str) -> Steps:
        steps: Steps = getattr(self.config.capabilities(), "channels" if field == "channel" else field)
        return steps

    def _open_port(self, settings: PortSettings) -> Port:
        self.wire.is_open = True
        return self.wire
