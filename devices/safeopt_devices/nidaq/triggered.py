"""The `nidaq` stimulator with a DS8R: the DS8R is set over USB, and the analogue output times its pulses."""

from threading import Event

from safeopt_devices.ds8r.driver import Ds8r
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.nidaq.output import AnalogOutput
from safeopt_devices.protocols import Delivery, Identity, Train


class TriggeredDs8r:
    def __init__(self, host: Host, triggers: AnalogOutput, ds8r_port: str | None) -> None:
        self._triggers = triggers
        self._ds8r = Ds8r(host, ds8r_port, self._trigger)

    def check(self, train: Train) -> None:
        self._triggers.check(train)

    def open(self) -> Identity:
        """The DS8R comes first, so that it is disabled before anything touches its trigger."""
        ds8r, daq = self._ds8r.open(), self._triggers.open()
        return Identity(f"{ds8r.model} on an {daq.model}", f"{ds8r.detail}; {daq.detail}")

    def program(self, train: Train) -> None:
        self._triggers.program(train)
        self._ds8r.program(train)

    def fire(self, abort: Event) -> Delivery:
        if self._triggers.programmed is None:  # lest the DS8R be enabled for a train that was since refused
            raise DeviceError("Cannot fire the DS8R: program a train before each fire.")
        return self._ds8r.fire(abort)

    def keepalive(self) -> None:
        self._ds8r.keepalive()

    def stop(self) -> bool:
        """Either stop ends the train. One that has failed may hang again, so the other goes first."""
        self._triggers.wait_for_gap()
        devices = (self._ds8r, self._triggers) if self._triggers.daq.fault else (self._triggers, self._ds8r)
        confirmations = [device.stop() for device in devices]
        return all(confirmations)

    def close(self) -> None:
        self._ds8r.close()
        self._triggers.close()

    def _trigger(self, train: Train, abort: Event) -> None:
        self._triggers.fire(abort)
