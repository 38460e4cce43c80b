"""The Pulse Pal's driver, for firmware builds 20 to 22.

The protocol has no checksum, so no setting is trusted until it has been read back. That holds for an abort too:
it drives the resting level, and one damaged byte can turn that into full-scale direct current.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from threading import Event

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host
from safeopt_devices.link import QUIET_S, Link, Reply
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.pulsepal import codec, codec22
from safeopt_devices.session import SerialStimulator, heed
from safeopt_devices.stop_timing import MARGIN_S, until_between_pulses

REPLY_S = 1.0
AFTER_TRAIN_S = 0.5
"""A click of the joystick aborts a train and delays every reply by 1 s. This shorter timeout reveals it."""
FILL_S = 0.04
"""Firmware 22 is sent its filler once a reply is this late."""
CLOCK_ERROR = 2e-4
"""By how much the device's crystal may run slower than the computer's."""

CHANGED = (
    "are no longer this run's. It has restarted, its joystick was used, or a byte was damaged. "
    "Its trigger input may have been live meanwhile. Check its power, and leave the joystick alone."
)
NOT_TAKEN = (
    "are not those that were sent. Nothing was fired. A byte was damaged or, before firmware 22, "
    "its microSD card is missing or failing."
)
WHY_SILENT = (
    "It answered before. A click of its joystick or an open menu silences it, as does a loss of power. If its screen "
    "shows COMM. FAILURE!, switch the isolator off before you click the joystick."
)


class PulsePal(SerialStimulator):
    """`step_ua` is the current that the isolator gives for one step of the Pulse Pal's converter."""

    def __init__(
        self,
        host: Host,
        port: str | None,
        baud: int,
        capabilities: Capabilities,
        step_ua: Fraction,
        firmware: int | None = None,
    ) -> None:
        super().__init__(host, "Pulse Pal", port, baud)
        self._capabilities = capabilities
        self._step_ua = step_ua
        self._firmware = firmware
        self._identified = False
        self._is_22 = False
        self._held = codec.QUIET
        self._verified = False

    def check(self, train: Train) -> None:
        self._settings_for(train)

    def open(self) -> Identity:
        """Opening the port resets nothing: an earlier program's train, loop flags and trigger links are all live."""
        link = self._connect()
        self._identified = self._verified = False
        link.drain(QUIET_S, REPLY_S, self._heed)
        self._is_22 = self._firmware == codec22.BUILD
        link.send(codec.HANDSHAKE)
        build = self._receive(link, codec.take_build, "handshake", self._heed)
        model = self._identify(link, build)
        self._identified, link.why_silent = True, WHY_SILENT
        self._load(link, codec.QUIET, self._heed)
        self._halt(link)
        self._session.ready = True
        gain = float(self._step_ua / codec.STEP_V)
        return Identity(model, f"firmware build {build}, isolator at {gain / 1000:g} mA/V")

    def program(self, train: Train) -> None:
        link = self._session.to_program()
        settings = self._settings_for(train)
        self._session.ready = False
        self._read_back(link, CHANGED, self._heed)  # first, or the new settings would hide a restart
        link.send(codec.ABORT)  # an output that the joystick set looping at 0 V would play the new levels at once
        self._load(link, settings, self._heed)
        self._session.ready, self._session.train = True, train

    def fire(self, abort: Event) -> Delivery:
        link, train = self._session.to_fire(abort)
        idle = partial(heed, abort)
        self._read_back(link, CHANGED, idle)  # it may have restarted since it was programmed
        link.send(codec.clear_loop(train.channel) + codec.ABORT + codec.HANDSHAKE)  # a loop flag cannot be read back
        self._receive(link, codec.take_ack, "acknowledgement", idle)
        self._receive(link, codec.take_build, "handshake", idle)
        self._play(link, train, idle)
        # The last pulse is over. This ends the idle tail, and any repeat that a doubled or damaged byte has set up.
        link.send(codec.ABORT + (codec22.READ if self._is_22 else codec.DUMP))
        self._compare(link, self._file(link, "reply after the train", idle, AFTER_TRAIN_S), CHANGED)
        self._session.ready = True
        return Delivery()

    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        """Abort, then blank and unlink every output. Confirmed once that is read back and the loop flags are clear."""
        # With the settings in doubt, the first copy completes any message that lost a byte, and the second is obeyed.
        repair = 2 * codec.QUIET.message() if self._identified and not (self._verified or self._is_22) else b""
        try:
            link.send_stop(repair + codec.ABORT)
            if not self._identified:
                return False
            link.discard()
            self._held, self._verified = codec.QUIET, False
            if self._is_22:
                self._halt(link)  # which skips any stale reply
                self._change(link, link.send_stop, lambda: None)
            else:
                link.send_stop(codec.QUIET.message() + codec.SAVE + codec.DUMP)
                link.receive(codec.take_quiet, REPLY_S, "confirmation of the stop")
                self._verified = True
            self._halt(link)
        except DeviceError:
            return False
        return True

    def _identify(self, link: Link, build: int) -> str:
        if build < codec.FIRST_PULSE_PAL_2_BUILD:
            link.reject(
                f"Firmware build {build} of {link.name} is a Pulse Pal 1's, which would misread every setting. "
                "Use a Pulse Pal 2."
            )
        if build > codec22.BUILD:
            link.reject(
                f"Firmware build {build} of {link.name} is newer than this driver supports, and may answer "
                f"differently. No setting was sent. Use build {codec22.BUILD}."
            )
        if self._firmware not in (None, build):
            link.reject(f"The firmware of {link.name} is build {build}. Change or remove `firmware` in the study.")
        self._is_22 = build == codec22.BUILD
        if not self._is_22:
            return "Pulse Pal 2"
        link.send(codec22.HARDWARE)
        version, cycle_us = self._receive(link, codec22.take_hardware, "word of its hardware", self._heed)
        if version not in (2, 3) or cycle_us != codec.CYCLE_US:
            link.reject(
                f"This driver does not know a Pulse Pal {version} with a cycle of {cycle_us} us, as {link.name} says "
                f"it is. No setting was sent. Use a Pulse Pal 2 or 3 with the maker's cycle of {codec.CYCLE_US} us."
            )
        return f"Pulse Pal {version}"

    def _settings_for(self, train: Train) -> codec.Settings:
        self._capabilities.require(train, "Pulse Pal with this isolator")
        return codec.settings_for(train, self._step_ua)

    def _play(self, link: Link, train: Train, idle: Callable[[], None]) -> None:
        """A fire has no reply. The handshake sent after it is answered before the first pulse, and marks the start."""
        link.expect_silence()
        idle()
        link.send(codec.fire(train.channel) + codec22.AFTER_FIRE * self._is_22 + codec.HANDSHAKE)
        began = self._host.clock.now()
        try:
            self._receive(link, codec.take_build, "word that the fire arrived", idle)
            link.attempt(link.take_nothing, train.duration_us / 1e6 * (1 + CLOCK_ERROR) + MARGIN_S, idle)
        except (DeviceError, Interrupted):
            self._host.clock.sleep(until_between_pulses(train, self._host.clock.now() - began))
            raise

    def _load(self, link: Link, settings: codec.Settings, idle: Callable[[], None]) -> None:
        self._held, self._verified = settings, False
        if self._is_22:
            self._change(link, link.send, idle)
            return
        link.send(settings.message())
        link.receive(codec.take_ack, REPLY_S, "acknowledgement of the settings", idle)
        self._read_back(link, NOT_TAKEN, idle)

    def _change(self, link: Link, send: Callable[[bytes], None], idle: Callable[[], None]) -> None:
        """On firmware 22, send the parameters that are not yet as they should be, and read all of them back."""
        send(codec22.READ)
        changes = codec22.changes(self._file(link, "read-back of the settings", idle), self._held.file())
        send(b"".join(changes) + codec22.READ)
        self._receive(link, partial(codec.take_ack, count=len(changes)), "acknowledgement of the settings", idle)
        self._compare(link, self._file(link, "read-back of the settings", idle), NOT_TAKEN)

    def _read_back(self, link: Link, problem: str, idle: Callable[[], None]) -> None:
        """Before firmware 22 no command reads the live settings, so save them to a scratch file and read that."""
        self._verified = False
        link.expect_silence()
        link.send(codec22.READ if self._is_22 else codec.SAVE + codec.DUMP)
        self._compare(link, self._file(link, "read-back of the settings", idle), problem)

    def _file(self, link: Link, what: str, idle: Callable[[], None], timeout_s: float = REPLY_S) -> bytes:
        return self._receive(link, codec22.take_file if self._is_22 else codec.take_file, what, idle, timeout_s)

    def _receive(
        self,
        link: Link,
        take: Callable[[bytearray], Reply | None],
        what: str,
        idle: Callable[[], None] = lambda: None,
        timeout_s: float = REPLY_S,
    ) -> Reply:
        if self._is_22:
            if (reply := link.attempt(take, FILL_S, idle)) is not None:
                return reply
            link.send_stop(codec22.FILLER)
        return link.receive(take, timeout_s, what, idle)

    def _compare(self, link: Link, file: bytes, problem: str) -> None:
        self._verified = file == self._held.file()
        if not self._verified:
            where = codec.differences(file, self._held.file())
            link.reject(f"The settings read back from {link.name} {problem} They differ in {where}.")

    def _halt(self, link: Link) -> None:
        link.send_stop(codec.HALT)
        self._receive(link, codec.take_halted, "confirmation of the stop")
