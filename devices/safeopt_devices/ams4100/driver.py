"""The Model 4100's driver.

A setting takes effect only when timing is started, and from then on the trigger input is live. So timing runs only
within `fire`, straight after every setting has been read back.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event

from safeopt_devices.ams4100 import codec
from safeopt_devices.capabilities import Capabilities
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.link import ANSWERED_BEFORE, QUIET_S, Link
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.session import SerialStimulator, heed
from safeopt_devices.stop_timing import until_between_pulses

BAUD = 115200
REPLY_S = 1.0
GREETING_S = 1.0
"""Over Ethernet the unit may speak first. Its maker's program waits this long, and discards that."""
STOP_S = 0.3
"""The wait for the reply to each command of a stop."""
ASK_AGAIN_S = 0.002
KNOWN_FIRMWARE = re.compile(r"M[12]_F[0-9]+")
"""The maker's program tells two kinds apart: M1 takes no PIN."""


class Ams4100(SerialStimulator):
    def __init__(
        self, host: Host, port: str | None, capabilities: Capabilities, pin: int, firmware: str | None
    ) -> None:
        super().__init__(host, "Model 4100", port, BAUD)
        self._capabilities, self._study_pin, self._firmware = capabilities, pin, firmware
        self._pin: int | None = pin
        self._stored: codec.Settings = {}
        self._playing: tuple[Train, float] | None = None  # with the time of its trigger

    def check(self, train: Train) -> None:
        self._capabilities.require(train, "Model 4100 with this maximum")
        codec.check_timing(train)

    def open(self) -> Identity:
        link, idle = self._connect(parity="O"), self._heed
        over_ethernet = (self._port or "").lower().startswith("socket://")
        link.drain(GREETING_S if over_ethernet else QUIET_S, GREETING_S + REPLY_S, idle)
        firmware = self._identify(link)
        link.why_silent = ANSWERED_BEFORE
        for command in (codec.STOP, codec.OPEN_RELAY, codec.NO_FREE_RUN):
            self._ask(link, command, idle)
        # An earlier program's direct current or analogue input stays in force until other settings are started.
        self._stored = {}
        self._store(link, codec.QUIET, idle)
        self._read_back(link, idle)
        self._require(link, idle, running=False, relay_open=True)
        for command in (codec.RUN, codec.STOP, codec.CLOSE_RELAY):
            self._ask(link, command, idle)
        identity = Identity(
            "Model 4100", f"serial number {self._ask(link, codec.SERIAL_NUMBER, idle)}, firmware {firmware}"
        )
        self._session.ready = True
        return identity

    def program(self, train: Train) -> None:
        """Each value is checked against its echo here, and read back in `fire`."""
        link = self._session.to_program()
        self.check(train)
        self._session.ready = False
        if not self._stored:  # a stop has opened the relay
            self._ask(link, codec.CLOSE_RELAY, self._heed)
        self._store(link, codec.settings_for(train), self._heed)
        self._session.ready, self._session.train = True, train

    def fire(self, abort: Event) -> Delivery:
        """The unit reports no pulse count and no current."""
        link, train = self._session.to_fire(abort)
        idle, now = partial(heed, abort), self._host.clock.now
        self._read_back(link, idle)  # the front panel may have been used during the rest
        self._require(link, idle, running=False)
        self._ask(link, codec.RUN, idle)
        self._require(link, idle, running=True)
        idle()
        self._playing = train, now()
        self._ask(link, codec.TRIGGER, idle)
        link.attempt(link.take_nothing, codec.busy_us(train) / 1e6, idle)
        deadline = now() + REPLY_S
        while self._require(link, idle, running=True, may_generate=now() < deadline).generating:
            link.attempt(link.take_nothing, ASK_AGAIN_S, idle)
        self._playing = None
        self._ask(link, codec.STOP, idle)
        self._session.ready = True
        return Delivery()

    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        if self._playing is not None:
            (train, began), self._playing = self._playing, None
            self._host.clock.sleep(until_between_pulses(train, self._host.clock.now() - began))
        self._stored = {}
        return self._try_to_stop(link) or self._try_to_stop(link)

    def _try_to_stop(self, link: Link) -> bool:
        """The relay opens before free run is cancelled, since `s t none` less one byte is a trigger."""

        def ask(command: str) -> str | None:
            link.send_stop(sent := codec.encode(command, self._pin))
            return link.attempt(partial(codec.skip_to_reply, sent), STOP_S)

        with suppress(DeviceError):
            link.discard()
        with suppress(DeviceError):
            # The first stop may only spoil a half-written command. An empty line would have that one obeyed.
            stopped = ask(codec.STOP) is not None or ask(codec.STOP) is not None
            if ask(codec.OPEN_RELAY) is not None and stopped and ask(codec.NO_FREE_RUN) is not None:
                found = codec.condition(ask(codec.CONDITION) or "")
                return found.relay_open and not (found.running or found.generating or found.free_run)
        return False

    def _identify(self, link: Link) -> str:
        sent, replies = codec.encode(codec.REVISION, None), []

        def take(buffer: bytearray) -> str | None:
            replies.append(codec.skip_to_reply(sent, buffer))
            return replies[-1]

        link.hail(sent, take, REPLY_S, 3 * REPLY_S, "firmware revision", self._heed)
        firmware = str(replies[-1]).strip().upper()
        self._pin = None if re.match(r"M1(?![0-9])", firmware) else self._study_pin
        if not KNOWN_FIRMWARE.fullmatch(firmware) and firmware != self._firmware:
            link.reject(
                f"Firmware {firmware[:40]!a} of {link.name} is not one that this driver knows. No setting was sent. "
                "If this is a Model 4100, name that revision as `firmware` in the study, and check it on a dummy load "
                "with `safeopt-hil bringup`."
            )
        return firmware

    def _store(self, link: Link, settings: codec.Settings, idle: Callable[[], None]) -> None:
        for item, value in settings.items():
            if self._stored.get(item) != value:
                self._ask(link, item.set(value), idle)
                self._stored[item] = value

    def _read_back(self, link: Link, idle: Callable[[], None]) -> None:
        for item, value in self._stored.items():
            if (found := self._ask(link, item.get(), idle)).strip() != str(value):
                link.reject(
                    f"The {item.name} read back from {link.name} is {found[:40]!a}, and not {value}. Nothing was "
                    "fired. It has restarted, its front panel was used, `pin` is wrong, or it cannot make that value."
                )

    def _require(
        self,
        link: Link,
        idle: Callable[[], None],
        *,
        running: bool,
        relay_open: bool = False,
        may_generate: bool = False,
    ) -> codec.Condition:
        reply = self._ask(link, codec.CONDITION, idle)
        try:
            found = codec.condition(reply)
        except DeviceError as error:
            link.fail(error)
        meddled = "It has restarted, its front panel was used, or `pin` is wrong."
        for is_wrong, problem in (
            (found.free_run, "is in free run, which would fire without end. Turn that off on its front panel."),
            (found.generating and not may_generate, "is making pulses that were not asked for. Unplug its trigger."),
            (not found.button_in, "has its enable button out, so that no current would flow. Press it in."),
            (found.relay_open != relay_open, f"has its relay {'open' if found.relay_open else 'closed'}. {meddled}"),
            (found.running != running, f"has its timing {'started' if found.running else 'stopped'}. {meddled}"),
        ):
            if is_wrong:
                link.reject(f"T{link.name[1:]} {problem}")
        return found

    def _ask(self, link: Link, command: str, idle: Callable[[], None]) -> str:
        link.expect_silence()
        link.send(sent := codec.encode(command, self._pin))
        return link.receive(partial(codec.take_reply, sent), REPLY_S, f"reply to {command!a}", idle)
