"""Each check of the conformance suite fails for a driver that is broken in its way."""

import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from threading import Event

import pytest

from safeopt_devices import Delivery, DeviceError
from safeopt_devices.conformance import StimulatorConformance
from safeopt_devices.stimjim import codec
from safeopt_devices.stimjim.config import StimJimConfig
from safeopt_devices.stimjim.driver import StimJim
from tests.devices import test_stimjim_driver


class OpensWhenBuilt(StimJim):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.open()


class ArmsATrigger(StimJim):
    def open(self):
        identity = super().open()
        self._session.link.send(b"R0,77\n")
        return identity


class TrustsThePowerUpState(StimJim):
    def _disarm_and_blank(self, link):
        pass


class StopsNothingOnOpen(TrustsThePowerUpState):
    def open(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(codec, "STOP", b"M1,3\n")
            patch.setattr(codec, "STOPPED", codec.STOPPED[-1:])
            return super().open()


class KeepsThePort(StimJim):
    def close(self):
        pass


class FiresWhenProgrammed(StimJim):
    def program(self, train):
        super().program(train)
        self.fire(Event())


def altering(change):
    class Alters(StimJim):
        def program(self, train):
            super().program(replace(train, **change(train)))

    return Alters


class KeepsTheFirstWidth(StimJim):
    def program(self, train):
        super().program(replace(train, width_us=vars(self).setdefault("width_us", train.width_us)))


class ReportsWhatWasAsked(StimJim):
    def fire(self, abort):
        train = self._session.train
        super().fire(abort)
        return Delivery(train.pulses, train.amplitude_ua)


class RefusesButStaysLoaded(StimJim):
    def program(self, train):
        self.check(train)
        super().program(train)


class FiresAgain(StimJim):
    def fire(self, abort):
        train = self._session.train
        delivery = super().fire(abort)
        self._session.train = train
        return delivery


class StopOnlySetsAFlag(StimJim):
    def stop(self):
        return True


class IgnoresAbort(StimJim):
    def fire(self, abort):
        return super().fire(Event())


class WaitsForEver(StimJim):
    def open(self):
        while True:
            with suppress(DeviceError):
                return super().open()
            self.close()


class Retries(StimJim):
    def fire(self, abort):
        try:
            return super().fire(abort)
        except DeviceError:
            self._session.link.send_stop(codec.start(codec.LIVE_SLOT))
            raise


class GivesUpAfterAFault(StimJim):
    def stop(self):
        return self._session.link.fault is None and super().stop()


BROKEN = [
    ("building_and_checking_touch_no_port", OpensWhenBuilt),
    ("off_after_open", ArmsATrigger),
    ("off_after_opening_a_dirty_device", TrustsThePowerUpState),
    ("off_after_opening_a_device_left_in_mid_train", StopsNothingOnOpen),
    ("close_releases_the_port_and_the_identity_stays_the_same", KeepsThePort),
    ("programming_fires_nothing", FiresWhenProgrammed),
    *(
        ("d2_d4_d5_every_field_arrives_exactly", altering(change))
        for change in (
            lambda train: {"period_us": train.period_us * 1000},
            lambda train: {"width_us": train.width_us - 50},
            lambda train: {"gap_us": train.width_us, "width_us": train.gap_us},
            lambda train: {"amplitude_ua": train.amplitude_ua - 2},
            lambda train: {"pulses": train.pulses + 1},
            lambda train: {"polarity": "cathodic"},
            lambda train: {"channel": 0},
        )
    ),
    ("d1_d3_a_train_keeps_nothing_of_the_one_before", KeepsTheFirstWidth),
    *(
        ("each_declared_waveform_arrives_exactly_and_leaves_nothing_behind", altering(lambda train, plain=plain: plain))
        for plain in ({"monophasic": False}, {"asymmetry": 1})
    ),
    ("every_other_waveform_is_refused", altering(lambda train: {"burst": 1, "carrier_us": 0})),
    ("d7_the_delivery_report_is_true", ReportsWhatWasAsked),
    ("refuses_instead_of_clipping", altering(lambda train: {"amplitude_ua": min(train.amplitude_ua, 3300)})),
    ("a_refused_train_does_not_fire_the_one_before", RefusesButStaysLoaded),
    ("calls_in_the_wrong_state_are_refused", FiresAgain),
    ("d6_off_after_stop_and_what_was_programmed_is_void", StopOnlySetsAFlag),
    ("d6_abort_is_noticed_at_once_and_stop_ends_the_train", StopOnlySetsAFlag),
    ("d6_abort_is_noticed_at_once_and_stop_ends_the_train", IgnoresAbort),
    ("nothing_fires_once_abort_is_set", IgnoresAbort),
    ("a_silent_device_does_not_open", WaitsForEver),
    ("a_deaf_device_is_a_fault_and_its_stop_is_not_confirmed", StopOnlySetsAFlag),
    ("a_pulled_cable_is_a_fault_and_the_stop_is_not_confirmed", StopOnlySetsAFlag),
    ("no_second_fire_after_a_lost_reply", Retries),
    ("stop_reaches_the_device_after_a_fault", GivesUpAfterAFault),
]


@pytest.mark.parametrize(("check", "driver"), BROKEN)
def test_the_check_fails(check, driver):
    class Config(StimJimConfig):
        def build(self, host):
            return driver(host, self.port, self.baud)

    suite = test_stimjim_driver.TestConformance()
    suite.make_config = Config
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        getattr(suite, f"test_{check}")()


def test_no_check_is_left_out():
    assert {f"test_{check}" for check, _ in BROKEN} == {n for n in dir(StimulatorConformance) if n.startswith("test_")}


def test_the_suite_needs_neither_the_optimiser_nor_the_simulators():
    code = "import sys, safeopt_devices.conformance; print({'safeopt_hil', 'safeopt_simulators'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"
