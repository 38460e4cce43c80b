"""A driver wired to its emulator on a virtual clock, over a wire that can fail."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Any, TypeVar

import pytest

from safeopt_devices.capabilities import Steps
from safeopt_devices.clock import VirtualClock
from safeopt_devices.config import StimulatorConfig
from safeopt_devices.emulated import LIBRARY_TIMEOUT_S, CallFailed, Emulator, LibraryEmulator, MemoryPort, Pulse
from safeopt_devices.errors import LinkError
from safeopt_devices.host import Host
from safeopt_devices.port import Port, PortSettings
from safeopt_devices.protocols import ContactShare, Delivery, Stimulator, Train

HANG_S = 120.0
"""No check needs this much virtual time."""
Value = TypeVar("Value")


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
    """`deaf` loses what the host sends, `mute` loses the replies, and `unplugged` makes every call fail.

    It is a port or, for a device behind its maker's library, that library's cable. `calls` keeps what that carried.
    """

    deaf = mute = unplugged = is_open = False

    def __init__(self, emulator: Emulator, clock: VirtualClock) -> None:
        super().__init__(emulator, clock)
        self.calls: list[object] = []
        self.loses_reply: Callable[[], bool] = lambda: self.mute

    def read(self, timeout_s: float) -> bytes:
        self._require_plugged()
        data = super().read(timeout_s)
        return b"" if self.loses_reply() else data

    def call(self, request: object, act: Callable[[], Value]) -> Value:
        if self.unplugged:
            raise CallFailed("gone")
        if not self.deaf:
            self.catch_up()
            self.calls.append(request)
            value = act()
            if not self.loses_reply():
                return value
        self.sleep(LIBRARY_TIMEOUT_S)
        raise CallFailed("timeout")

    def sleep(self, seconds: float) -> None:
        self._clock.sleep(seconds)
        self.catch_up()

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
        port = emulator.address if isinstance(emulator, LibraryEmulator) else "emulated"
        self.config = config.model_copy(update={"port": config.port or port})
        self.emulator = emulator
        self.clock = _Clock()
        self.wire = Wire(emulator, self.clock)
        self.host = Host(self.clock, self._open_port, load_library=self._load_library)
        self.driver = self.new_driver()

    @property
    def holds_device(self) -> bool:
        return self.wire.is_open or (isinstance(self.emulator, LibraryEmulator) and self.emulator.in_use)

    @property
    def messages(self) -> int:
        """How many writes and calls have reached the device."""
        return len(self.wire.written) + len(self.wire.calls)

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
        contacts = train.contacts or (ContactShare(train.channel, 100),)
        count = train.pulses * train.burst * len(contacts)
        assert len(pulses) == count, "fire must return once the whole train is out"
        # A ramp's steps lie between those of the device, and are rounded to them.
        within_ua = max(float(self.steps("amplitude_ua").step), 1) if train.ramp else 1
        for channel, percent in contacts:
            own = [pulse for pulse in pulses if pulse.channel == channel]
            _assert_waveform(own, train, Fraction(percent, 100), within_ua, late_us)
        self.host.wait(0.2)
        assert len(self.pulses()) == before + count, "pulses go on after fire has returned"
        return delivery

    def train(self, **near: int) -> Train:
        """A train that the device can do, near these values, with a different one in every field."""
        can = self.config.capabilities()
        wanted = {"channel": can.channels.high, "amplitude_ua": 1230, "width_us": 150, "gap_us": 100}
        wanted |= {"period_us": 25_000, "pulses": 3} | near
        values: dict[str, Any] = {name: self.steps(name).around(value)[-1] for name, value in wanted.items()}
        return Train(**values, polarity=can.polarities[0])

    def waveforms(self) -> dict[str, Train]:
        """A train of each kind that is not plain, by the field of `Capabilities` that would declare it."""
        can, plain = self.config.capabilities(), self.train(period_us=50_000)

        def near(steps: Steps | None, value: int) -> int:
            return steps.around(value)[-1] if steps else value

        asymmetry, burst, ramp = near(can.asymmetry, 4), near(can.burst, 5), near(can.ramp, 3)
        first, *others = range(can.channels.low, can.channels.low + min(max(can.contacts, 2), 3))
        shares = (ContactShare(first, 100), *(ContactShare(each, -100 // len(others)) for each in others))
        shared_ua = near(can.amplitudes(1, [share.percent for share in shares]), plain.amplitude_ua)
        return {
            "monophasic": replace(plain, monophasic=True, gap_us=0),
            "asymmetry": replace(
                plain, asymmetry=asymmetry, amplitude_ua=near(can.amplitudes(asymmetry), plain.amplitude_ua)
            ),
            "burst": replace(
                plain,
                burst=burst,
                carrier_us=near(can.carrier_us, 2 * plain.cycle_us),
                period_us=near(can.period_us, 3 * burst * plain.cycle_us + 20_000),
            ),
            "ramp": replace(plain, ramp=ramp, pulses=ramp + 2),
            "contacts": replace(plain, channel=first, contacts=shares, amplitude_ua=shared_ua),
        }

    def steps(self, field: str) -> Steps:
        steps: Steps = getattr(self.config.capabilities(), "channels" if field == "channel" else field)
        return steps

    def _open_port(self, settings: PortSettings) -> Port:
        self.wire.is_open = True
        return self.wire

    def _load_library(self, name: str) -> object:
        if not isinstance(self.emulator, LibraryEmulator) or name != self.emulator.library:
            raise LinkError(f"No emulator stands in for the library {name}.")
        return self.emulator.stand_in(self.wire)


def _assert_waveform(pulses: list[Pulse], train: Train, share: Fraction, within_ua: float, late_us: int) -> None:
    """Compare what left one channel with its share of the train, pulse by pulse."""
    phases, each = list(train.phases()), 1 if train.monophasic else 2
    cycles = [phases[at : at + each] for at in range(0, len(phases), each)]
    assert len(pulses) == len(cycles), "pulses left the wrong channel"
    for pulse, (lead, *second) in zip(pulses, cycles, strict=True):
        wanted = [(float(phase.current_ua * share), phase.length_us) for phase in (lead, *second)]
        wanted[1:1] = [(0.0, train.gap_us)] if train.gap_us else []
        made = [(ua, us) for ua, us in pulse.phases if us]
        assert [us for _, us in made] == [us for _, us in wanted]
        assert [ua for ua, _ in made] == pytest.approx([ua for ua, _ in wanted], abs=within_ua), "amplitude or polarity"
        if second:
            assert made[0][0] / train.asymmetry == pytest.approx(-made[-1][0], abs=0.25), "the pulse is not balanced"
    for (first, then), (due, next_due) in zip(pairwise(pulses), pairwise(cycles), strict=True):
        assert 0 <= (then.start_us - first.start_us) - (next_due[0].start_us - due[0].start_us) <= late_us
