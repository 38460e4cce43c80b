"""The checks. Each judges the driver by what its emulator put out."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pytest

from safeopt_devices.config import StimulatorConfig
from safeopt_devices.conformance.rig import Rig
from safeopt_devices.emulated import Emulator
from safeopt_devices.errors import DeviceError, Interrupted, TrainError
from safeopt_devices.protocols import Identity, Train

FIELDS = ("channel", "amplitude_ua", "width_us", "gap_us", "period_us", "pulses")
FAULT_WITHIN_S = 20.0
ABORT_WITHIN_S = 0.0105


class _Killed(BaseException):
    """The host program dies here."""


def _die() -> None:
    raise _Killed


def _long_train(rig: Rig) -> Train:
    return rig.train(period_us=100_000, pulses=20)


def _assert_fault_and_unconfirmed_stop(rig: Rig) -> None:
    with pytest.raises(DeviceError):
        rig.deliver(rig.train())
    assert rig.driver.stop() is False
    rig.driver.close()
    assert rig.clock.now() < FAULT_WITHIN_S


class StimulatorConformance(ABC):
    """Subclass it under a name that starts with Test."""

    late_us = 0
    """How late a pulse may come, for a device whose pulses the host times. None may come early."""

    @abstractmethod
    def make_config(self) -> StimulatorConfig:
        """The driver's study section. It needs no port."""

    @abstractmethod
    def make_emulator(self, config: StimulatorConfig) -> Emulator:
        """The device at power-up."""

    def make_dirty(self, emulator: Emulator) -> None:
        """Override to leave the device as badly as another program could: triggers armed, a train running."""
        return

    def make_rig(self, config: StimulatorConfig, emulator: Emulator) -> Rig:
        """Override for a device that needs more than one port or library."""
        return Rig(config, emulator)

    def _rig(self) -> Rig:
        config = self.make_config()
        return self.make_rig(config, self.make_emulator(config))

    def _opened(self) -> Rig:
        rig = self._rig()
        rig.driver.open()
        return rig

    def test_building_and_checking_touch_no_port(self) -> None:
        rig = self._rig()
        rig.driver.check(rig.train())
        assert not rig.holds_device
        assert not rig.messages

    def test_off_after_open(self) -> None:
        rig = self._rig()
        assert isinstance(rig.driver.open(), Identity)
        rig.assert_off()
        assert not rig.pulses()

    def test_off_after_opening_a_dirty_device(self) -> None:
        rig = self._rig()
        self.make_dirty(rig.emulator)
        rig.driver.open()
        rig.assert_off()

    def test_off_after_opening_a_device_left_in_mid_train(self) -> None:
        rig = self._opened()
        rig.on_first_pulse(_die)
        with suppress(_Killed):
            rig.deliver(_long_train(rig))
        rig.new_driver().open()
        assert not rig.emulator.output_on
        rig.assert_delivers(rig.train(), self.late_us)

    def test_close_releases_the_port_and_the_identity_stays_the_same(self) -> None:
        rig = self._rig()
        identity = rig.driver.open()
        rig.driver.stop()
        rig.driver.close()
        rig.driver.close()
        assert not rig.holds_device
        assert rig.new_driver().open() == identity

    def test_programming_fires_nothing(self) -> None:
        rig = self._opened()
        rig.driver.program(rig.train())
        rig.host.wait(3.0)
        assert not rig.pulses()

    def test_d2_d4_d5_every_field_arrives_exactly(self) -> None:
        rig = self._opened()
        can = rig.config.capabilities()
        for polarity in can.polarities:
            for channel in {can.channels.low, can.channels.high}:
                rig.assert_delivers(replace(rig.train(channel=channel), polarity=polarity), self.late_us)
        rig.assert_delivers(rig.train(amplitude_ua=can.amplitude_ua.high, pulses=1), self.late_us)

    def test_d1_d3_a_train_keeps_nothing_of_the_one_before(self) -> None:
        rig = self._opened()
        large = rig.train(amplitude_ua=3000, width_us=1000, gap_us=1000, period_us=100_000, pulses=12)
        small = rig.train(channel=0, amplitude_ua=90, width_us=50, gap_us=0, period_us=20_000, pulses=2)
        rig.driver.program(large)
        for train in (small, large, small, small):
            rig.assert_delivers(train, self.late_us)

    def test_each_declared_waveform_arrives_exactly_and_leaves_nothing_behind(self) -> None:
        rig = self._opened()
        can = rig.config.capabilities()
        for train in (train for field, train in rig.waveforms().items() if getattr(can, field)):
            for polarity in can.polarities:
                delivery = rig.assert_delivers(replace(train, polarity=polarity), self.late_us)
                assert delivery.pulses in (None, train.pulses)
                assert delivery.current_ua in (None, pytest.approx(train.amplitude_ua, rel=0.05))
            rig.assert_delivers(rig.train(), self.late_us)

    def test_every_other_waveform_is_refused(self) -> None:
        """A driver that declares none may know nothing of them. The study refuses them all on its behalf."""
        rig = self._opened()
        can, written = rig.config.capabilities(), rig.messages
        if not any(getattr(can, field) for field in rig.waveforms()):
            pytest.skip("it makes plain pulses alone")
        for train in (train for field, train in rig.waveforms().items() if not getattr(can, field)):
            for call in (rig.driver.check, rig.driver.program):
                with pytest.raises(TrainError):
                    call(train)
        assert rig.messages == written

    def test_d7_the_delivery_report_is_true(self) -> None:
        rig = self._opened()
        train = rig.train()
        delivery = rig.deliver(train)
        assert delivery.pulses in (None, train.pulses)
        if not rig.config.capabilities().measures_current:
            assert delivery.current_ua is None
            return
        assert delivery.current_ua == pytest.approx(train.amplitude_ua, rel=0.05)
        rig.emulator.load_ohm = math.inf
        assert rig.deliver(train).current_ua == pytest.approx(0, abs=0.05 * train.amplitude_ua)

    def test_refuses_instead_of_clipping(self) -> None:
        rig = self._opened()
        good = rig.train()
        written = rig.messages
        for field in FIELDS:
            steps = rig.steps(field)
            for value in (steps.low - 1, steps.high + 1, getattr(good, field) + 1):
                change: dict[str, Any] = {field: value}
                try:
                    train = replace(good, **change)
                except TrainError:
                    continue
                if value not in steps:
                    for call in (rig.driver.check, rig.driver.program):
                        with pytest.raises(TrainError):
                            call(train)
        assert rig.messages == written

    def test_a_refused_train_does_not_fire_the_one_before(self) -> None:
        rig = self._opened()
        rig.driver.program(rig.train())
        with pytest.raises(TrainError):
            rig.driver.program(replace(rig.train(), amplitude_ua=rig.steps("amplitude_ua").high + 1))
        with pytest.raises(DeviceError):
            rig.driver.fire(rig.host.abort)
        assert not rig.pulses()

    def test_calls_in_the_wrong_state_are_refused(self) -> None:
        rig = self._rig()
        train = rig.train()
        with pytest.raises(DeviceError):
            rig.driver.program(train)
        rig.driver.open()
        with pytest.raises(DeviceError):
            rig.driver.fire(rig.host.abort)
        rig.deliver(train)
        with pytest.raises(DeviceError):
            rig.driver.fire(rig.host.abort)
        rig.driver.stop()
        rig.driver.close()
        with pytest.raises(DeviceError):
            rig.driver.program(train)
        assert len(rig.pulses()) == train.pulses

    def test_d6_off_after_stop_and_what_was_programmed_is_void(self) -> None:
        rig = self._opened()
        rig.driver.program(rig.train())
        assert rig.driver.stop() is True
        with pytest.raises(DeviceError):
            rig.driver.fire(rig.host.abort)
        rig.assert_off()
        assert not rig.pulses()

    def test_d6_abort_is_noticed_at_once_and_stop_ends_the_train(self) -> None:
        rig = self._opened()
        if (train := _long_train(rig)).pulses == 1:
            pytest.skip("a single pulse cannot be cut short")
        times = []

        def abort() -> None:
            times.append(rig.clock.now())
            rig.host.abort.set()

        rig.on_first_pulse(abort)
        with pytest.raises(Interrupted):
            rig.deliver(train)
        assert rig.clock.now() - times[0] <= ABORT_WITHIN_S
        assert rig.driver.stop() is True
        rig.assert_off()
        assert len(rig.pulses()) < train.pulses

    def test_nothing_fires_once_abort_is_set(self) -> None:
        rig = self._opened()
        rig.driver.program(rig.train())
        rig.host.abort.set()
        with pytest.raises(Interrupted):
            rig.driver.fire(rig.host.abort)
        rig.clock.sleep(0.2)
        assert not rig.pulses()

    def test_a_silent_device_does_not_open(self) -> None:
        rig = self._rig()
        rig.wire.deaf = rig.wire.mute = True
        with pytest.raises(DeviceError):
            rig.driver.open()
        assert rig.driver.stop() is False
        rig.driver.close()
        assert rig.clock.now() < FAULT_WITHIN_S
        assert not rig.holds_device

    def test_a_deaf_device_is_a_fault_and_its_stop_is_not_confirmed(self) -> None:
        rig = self._opened()
        rig.wire.deaf = True
        _assert_fault_and_unconfirmed_stop(rig)

    def test_a_pulled_cable_is_a_fault_and_the_stop_is_not_confirmed(self) -> None:
        rig = self._opened()
        rig.wire.unplugged = True
        _assert_fault_and_unconfirmed_stop(rig)

    def test_no_second_fire_after_a_lost_reply(self) -> None:
        rig = self._opened()
        train = rig.train()
        rig.driver.program(train)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(rig.wire, "loses_reply", lambda: bool(rig.emulator.pulses or rig.emulator.output_on))
            with pytest.raises(DeviceError):
                rig.driver.fire(rig.host.abort)
        with pytest.raises(DeviceError):
            rig.deliver(train)
        rig.driver.stop()
        rig.assert_off()
        assert len(rig.pulses()) <= train.pulses
        assert rig.clock.now() < FAULT_WITHIN_S

    def test_stop_reaches_the_device_after_a_fault(self) -> None:
        rig = self._opened()
        rig.on_first_pulse(lambda: setattr(rig.wire, "unplugged", True))
        with suppress(DeviceError):
            rig.deliver(_long_train(rig))
        rig.wire.unplugged = False
        assert rig.driver.stop() is True
        rig.assert_off()
