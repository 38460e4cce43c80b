"""The Pulse Pal 2's driver.

The protocol has no checksum, so no setting is trusted until it has been read back. That holds for an abort too:
it drives the resting level, and one damaged byte can turn that into full-scale direct current.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from threading import Event

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.link import QUIET_S, Link
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.pulsepal import codec
from safeopt_devices.session import SerialStimulator, heed

REPLY_S = 1.0
AFTER_TRAIN_S = 0.5
"""A click of the joystick aborts a train and delays every reply by 1 s. This shorter timeout reveals it."""
MARGIN_S = 0.002
CLOCK_ERROR = 2e-4
"""By how much the device's crystal may run slower than the computer's."""

CHANGED = (
    "are no longer this run's. It has restarted, its joystick was used, or a byte was damaged. "
    "Its trigger input may have been live meanwhile. Check its power, and leave the joystick alone."
)
NOT_TAKEN = (
    "are not those that were sent. Nothing was fired. Its microSD card is missing or failing, or a byte was damaged."
)
WHY_SILENT = (
    "It answered before. A click of its joystick or an open menu silences it, as does a loss of power. If its screen "
    "shows COMM. FAILURE!, switch the isolator off before you click the joystick."
)


class PulsePal(SerialStimulator):
    """`step_ua` is the current that the isolator gives for one step of the Pulse Pal's converter."""

    def __init__(self, host: Host, port: str | None, baud: int, capabilities: Capabilities, step_ua: Fraction) -> None:
        super().__init__(host, "Pulse Pal", port, baud)
        self._capabilities = capabilities
        self._step_ua = step_ua
        self._identified = False
        self._held = codec.QUIET
        self._verified = False

    def check(self, train: Train) -> None:
        self._settings_for(train)

    def open(self) -> Identity:
        """Opening the port resets nothing: an earlier program's train, loop flags and trigger links are all live."""
        link = self._connect()
        self._identified = self._verified = False
        link.drain(QUIET_S, REPLY_S, self._heed)
        link.send(codec.HANDSHAKE)
        build = link.receive(codec.take_build, REPLY_S, "handshake", self._heed)
        if build < codec.FIRST_PULSE_PAL_2_BUILD:
            link.reject(
                f"Firmware build {build} of {link.name} is a Pulse Pal 1's, which would misread every setting. "
                "Use a Pulse Pal 2."
            )
        if build > codec.LAST_KNOWN_BUILD:
            link.reject(
                f"Firmware build {build} of {link.name} is newer than this driver supports, and answers differently. "
                f"No setting was sent. Use a Pulse Pal 2 with build {codec.LAST_KNOWN_BUILD} (firmware 2.0.1)."
            )
        self._identified, link.why_silent = True, WHY_SILENT
        self._load(link, codec.QUIET, self._heed)
        self._halt(link)
        self._session.ready = True
        gain = float(self._step_ua / codec.STEP_V)
        return Identity("Pulse Pal 2", f"firmware build {build}, isolator at {gain / 1000:g} mA/V")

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
        link.receive(codec.take_ack, REPLY_S, "acknowledgement", idle)
        link.receive(codec.take_build, REPLY_S, "handshake", idle)
        self._play(link, train, idle)
        # The last pulse is over. This ends the idle tail, and any repeat that a doubled or damaged byte has set up.
        link.send(codec.ABORT + codec.DUMP)
        self._compare(link, link.receive(codec.take_file, AFTER_TRAIN_S, "reply after the train", idle), CHANGED)
        self._session.ready = True
        return Delivery()

    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        """Abort, then blank and unlink every output. Confirmed once that is read back and the loop flags are clear."""
        # With the settings in doubt, the first copy completes any message that lost a byte, and the second is obeyed.
        repair = 2 * codec.QUIET.message() if self._identified and not self._verified else b""
        try:
            link.send_stop(repair + codec.ABORT)
            if not self._identified:
                return False
            link.discard()
            self._held, self._verified = codec.QUIET, False
            link.send_stop(codec.QUIET.message() + codec.SAVE + codec.DUMP)
            link.receive(codec.take_quiet, REPLY_S, "confirmation of the stop")
            self._verified = True
            self._halt(link)
        except DeviceError:
            return False
        return True

    def _settings_for(self, train: Train) -> codec.Settings:
        self._capabilities.require(train, "Pulse Pal with this isolator")
        return codec.settings_for(train, self._step_ua)

    def _play(self, link: Link, train: Train, idle: Callable[[], None]) -> None:
        """A fire has no reply. The handshake sent after it is answered before the first pulse, and marks the start."""
        link.expect_silence()
        idle()
        link.send(codec.fire(train.channel) + codec.HANDSHAKE)
        began = self._host.clock.now()
        try:
            link.receive(codec.take_build, REPLY_S, "word that the fire arrived", idle)
            link.attempt(link.take_nothing, train.duration_us / 1e6 * (1 + CLOCK_ERROR) + MARGIN_S, idle)
        except (DeviceError, Interrupted):
            self._host.clock.sleep(_until_between_pulses(train, self._host.clock.now() - began))
            raise

    def _load(self, link: Link, settings: codec.Settings, idle: Callable[[], None]) -> None:
        self._held, self._verified = settings, False
        link.send(settings.message())
        link.receive(codec.take_ack, REPLY_S, "acknowledgement of the settings", idle)
        self._read_back(link, NOT_TAKEN, idle)

    def _read_back(self, link: Link, problem: str, idle: Callable[[], None]) -> None:
        """No command reads the live settings, so save them to a scratch file on the card and read that."""
        self._verified = False
        link.expect_silence()
        link.send(codec.SAVE + codec.DUMP)
        self._compare(link, link.receive(codec.take_file, REPLY_S, "read-back of the settings", idle), problem)

    def _compare(self, link: Link, file: bytes, problem: str) -> None:
        self._verified = file == self._held.file()
        if not self._verified:
            where = codec.differences(file, self._held.file())
            link.reject(f"The settings read back from {link.name} {problem} They differ in {where}.")

    @staticmethod
    def _halt(link: Link) -> None:
        link.send_stop(codec.HALT)
        link.receive(codec.take_halted, REPLY_S, "confirmation of the stop")


def _until_between_pulses(train: Train, elapsed_s: float) -> float:
    """How long to hold back a stop that would land within a pulse, and leave it unbalanced. At most POLL_S."""
    period_s, pulse_s = train.period_us / 1e6, train.pulse_us / 1e6
    margin_s = min(MARGIN_S, (period_s - pulse_s) / 2)
    return min(pulse_s + 2 * margin_s - (elapsed_s + margin_s) % period_s, POLL_S)
