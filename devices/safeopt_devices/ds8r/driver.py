"""The DS8R's driver.

While its output is enabled, the front button, a foot switch and the rear trigger all fire it. So it is enabled only
within `fire`, once the intent is on disk.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event

from safeopt_devices.digitimer import CALL_S, Unit
from safeopt_devices.ds8r import codec
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.session import Session, heed

WATCH_S = 0.25
"""Between trains, the state is read this often."""
TRIGGER_S = 0.01
"""The time allowed for a pulse to start after its trigger. The maker gives no figure."""
STOP_TRIES = 3
MEDDLED = "Leave its front panel alone, and close Digitimer's control panel and any other program that uses it."


class Ds8r:
    """`trigger` takes the place of the one trigger over USB. It sends the train's to the rear input, and waits."""

    def __init__(self, host: Host, port: str | None, trigger: Callable[[Train, Event], None] | None = None) -> None:
        self._host, self._port, self._trigger = host, port, trigger
        self._session: Session[Unit] = Session("DS8R")
        self._heed = partial(heed, host.abort)
        self._pulses = 0  # the counter, as it was last seen
        self._unfinished_s = 0.0  # how long after the last write a pulse may still be under way

    def check(self, train: Train) -> None:
        if self._trigger is None:
            codec.CAPABILITIES.require(train, "DS8R over USB")
        codec.check_pulse(train)

    def open(self) -> Identity:
        self._session.require_closed()
        unit = self._session.link = Unit(self._host, codec.MODEL, self._port)
        identity = unit.open(self._heed)
        unit.write(codec.DISABLE, self._heed)
        state = self._read(unit, codec.DISABLED, self._heed)
        found = state.settings
        if found.source == codec.ANALOGUE or found.polarity == codec.ALTERNATING:
            what = "its analogue input" if found.source == codec.ANALOGUE else "alternating polarity"
            unit.reject(f"Another experiment has set {unit.name} to {what}. Turn that off on its front panel.")
        if found.source != codec.INTERNAL or not {found.mode, found.polarity} <= {1, 2}:
            unit.reject(f"This driver does not know a {identity.model} with {identity.detail}: it reports {found}.")
        self._pulses, self._session.ready = state.pulses, True
        return identity

    def program(self, train: Train) -> None:
        unit = self._session.to_program()
        self.check(train)
        self._session.ready = False
        self._set(unit, codec.settings_for(train), codec.DISABLED, self._heed)
        self._session.ready, self._session.train = True, train

    def fire(self, abort: Event) -> Delivery:
        unit, train = self._session.to_fire(abort)
        idle, settings = partial(heed, abort), codec.settings_for(train)
        self._pulses = 0
        self._set(unit, settings, codec.ENABLED, idle)
        idle()
        if self._trigger is None:
            self._unfinished_s = TRIGGER_S + train.cycle_us / 1e6
            # It does not enable, so a call that is held up cannot fire after a stop.
            unit.write(settings.message(codec.KEEP_ENABLE, trigger=True), idle)
        else:
            self._trigger(train, abort)
            unit.written_at = self._host.clock.now()
        after = self._read(unit, codec.ENABLED, idle, settings)
        self._pulses, self._unfinished_s = after.pulses, 0.0
        unit.write(codec.DISABLE, idle)
        if after.out_of_compliance:
            unit.reject(
                f"The load on {unit.name} was too high for the current. A lead may be off, or an electrode dry."
            )
        if after.too_fast or after.pulses != train.pulses * train.burst:
            unit.reject(
                f"{after.pulses} pulses and {after.too_fast} early triggers were counted by {unit.name}, for "
                f"{train.pulses * train.burst} triggers. Check that nothing else can trigger it."
            )
        self._session.ready = True
        return Delivery(train.pulses)

    def keepalive(self) -> None:
        """Notice a pulled cable, or an output that someone has enabled."""
        unit = self._session.link
        if unit and self._session.ready and not unit.fault and self._host.clock.now() - unit.asked_at >= WATCH_S:
            self._require_no_pulse(unit, self._read(unit, codec.DISABLED, self._heed))

    def stop(self) -> bool:
        """Confirmed once it is read back as disabled, with no earlier call still on its way."""
        session = self._session
        session.ready, session.train = False, None
        if (unit := session.link) is None or unit.serial is None:
            return False
        self._host.sleep_until(unit.written_at + self._unfinished_s)  # disabling may cut a pulse short
        self._unfinished_s = 0.0
        confirmed = any(self._try_to_stop(unit) for _ in range(STOP_TRIES))
        session.ready = confirmed and unit.fault is None
        return confirmed

    def close(self) -> None:
        self._session.close()

    def _try_to_stop(self, unit: Unit) -> bool:
        """An abandoned call could still enable the output. So wait for it after this try, and leave it to the next."""
        with suppress(DeviceError):
            unit.write(codec.DISABLE, stopping=True)
            if not unit.unsettled:
                state = codec.decode(unit.read(stopping=True))
                self._pulses = state.pulses
                return state.enable == codec.DISABLED
        unit.settle(CALL_S)
        return False

    def _set(self, unit: Unit, settings: codec.Settings, enable: int, idle: Callable[[], None]) -> None:
        unit.write(settings.message(enable), idle)
        self._require_no_pulse(unit, self._read(unit, enable, idle, settings))

    def _require_no_pulse(self, unit: Unit, state: codec.State) -> None:
        if state.pulses > self._pulses:
            unit.reject(
                f"A pulse that this run did not ask for came from {unit.name}. "
                "Unplug its rear trigger and foot switch, and leave its button alone."
            )

    @staticmethod
    def _read(unit: Unit, enable: int, idle: Callable[[], None], wanted: codec.Settings | None = None) -> codec.State:
        """The state, which must be sound and as this run left it."""
        state = codec.decode(unit.read(idle))
        if state.flags & codec.OVER_ENERGY:
            unit.reject(f"A pulse passed the 300 mJ of {unit.name}, and was cut short. Clear that on its front panel.")
        if state.flags & codec.HARDWARE_ERROR:
            unit.reject(f"There is a hardware error in {unit.name}. Disconnect the subject, and see its manual.")
        if state.enable != enable:
            now = "enabled" if enable == codec.DISABLED else "disabled, perhaps by a restart"
            unit.reject(f"The output of {unit.name} was found {now}. {MEDDLED}")
        if wanted and (differences := wanted.differences(state.settings)):
            unit.reject(
                f"The settings read back from {unit.name} have {differences}. Its current limit may be lower than "
                f"the study's. {MEDDLED}"
            )
        return state
