"""The RehaStim2's driver.

The device has no finite train: once started, it runs until it is stopped. So each pulse is a command of its own,
sent once, and a computer that hangs or dies can only give fewer pulses than were asked for.
"""

import math
from collections import deque
from contextlib import suppress
from functools import partial
from threading import Event

from safeopt_devices.errors import DeviceError, LinkError
from safeopt_devices.host import Host
from safeopt_devices.link import ANSWERED_BEFORE, Link
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.rehastim2 import codec
from safeopt_devices.rehastim2.codec import Command, Packet
from safeopt_devices.rehastim2.pacing import Pacing
from safeopt_devices.session import SerialStimulator, heed

BAUD = 460800
INIT_S = 2.5
"""A device that an earlier program left connected is silent until its watchdog runs out."""
REPLY_S = 0.3
"""By the maker's protocol description, a reply takes at most 0.1 s."""
WATCHDOG_FEED_S = 0.3
"""The device drops the connection after 1.2 s without a packet."""
OUTPUT_S = 0.026
"""A pulse starts at most 24 ms after its command, and lasts at most 1.1 ms."""
STOP_TRIES = 3
STOP_S = 0.2
"""The wait in each try. Together they outlast the 0.5 s between the Init packets of a disconnected device."""


class RehaStim2(SerialStimulator):
    def __init__(self, host: Host, port: str | None) -> None:
        super().__init__(host, "RehaStim2", port, BAUD)
        self._now = host.clock.now
        self._numbers = codec.packet_numbers()
        self._reply_times: deque[float] = deque(maxlen=16)
        self._sent_at = self._output_ends_at = self._now()
        self._last_pulse = ""  # a sentence for messages

    def check(self, train: Train) -> None:
        codec.CAPABILITIES.require(train, "RehaStim2")

    def open(self) -> Identity:
        link = self._connect(parity="E")
        self._last_pulse = ""
        link.discard()
        init = link.attempt(partial(codec.take_wanted, _is_init), INIT_S, self._heed)
        if init is None:
            link.fail(
                LinkError(
                    f"No Init packet from {link.name} within {INIT_S} s. "
                    "Select ScienceMode2 on its start screen, and check that the port in the study is its own."
                )
            )
        known = init.result == codec.VERSION
        link.send(codec.init_ack(init, 0 if known else codec.WRONG_VERSION).encode())
        if not known:
            link.reject(
                f"Protocol version {init.result} of {link.name} is not the {codec.VERSION} that this driver speaks."
                " Use a RehaStim2 with ScienceMode2."
            )
        link.why_silent = ANSWERED_BEFORE
        self._ask(link, Command.STOP, b"", self._host.abort)
        self._require_start_mode(link, self._host.abort)
        self._session.ready = True
        return Identity("RehaStim2", f"ScienceMode2, protocol version {codec.VERSION}")

    def program(self, train: Train) -> None:
        """The device holds no settings, and so has none to read back."""
        link = self._session.to_program()
        self.check(train)
        self._session.ready = False
        self._require_start_mode(link, self._host.abort)
        self._session.ready, self._session.train = True, train

    def fire(self, abort: Event) -> Delivery:
        """Reports no pulse count: an acknowledgement shows that a pulse was accepted, not that it was delivered."""
        link, train = self._session.to_fire(abort)
        data, pacing = codec.pulse_data(train), Pacing(train)
        for sent in range(train.pulses):
            self._wait(link, pacing.due if sent else self._now(), abort)
            pacing.require_on_time(self._now(), sent)
            self._last_pulse = (
                f" The last pulse sent was {sent + 1} of {train.pulses}, "
                f"at {train.amplitude_ua / 1000:g} mA on channel {train.channel}."
            )
            began = self._pulse(link, data, abort)
            pacing.require_on_time(began, sent + 1)
            pacing.began.append(began)
        self._wait(link, self._output_ends_at, abort)  # the last pulse can still fail its electrode check
        self._require_start_mode(link, abort)
        self._session.ready = True
        return Delivery()

    def _listen(self, link: Link) -> None:
        """Feed the watchdog, and raise any error that the device has reported."""
        if link.fault is None:
            link.poll(partial(self._take_reply, None))
            self._feed_watchdog(link)

    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        return any(self._try_to_stop(link) for _ in range(STOP_TRIES))

    def _pulse(self, link: Link, data: bytes, abort: Event) -> float:
        """Send one pulse, and estimate when the device got it: if its reply is unusually slow, that much later."""
        usual_s = sorted(self._reply_times)[-2]  # the second slowest, since the slowest may be an outlier
        self._output_ends_at = math.inf  # until it is answered, the command may reach the device at any time
        self._ask(link, Command.SINGLE_PULSE, data, abort)
        began = max(self._sent_at, self._now() - usual_s)
        self._output_ends_at = began + OUTPUT_S
        return began

    def _require_start_mode(self, link: Link, abort: Event) -> None:
        if self._ask(link, Command.GET_MODE, b"", abort).data != codec.START_MODE:
            link.reject(
                f"A channel list that this run did not set up is active on {link.name}. "
                "Check that no other program is using its port."
            )

    def _ask(self, link: Link, command: Command, data: bytes, abort: Event) -> Packet:
        request = Packet(next(self._numbers), command, data)
        link.send(request.encode())
        self._sent_at = self._now()
        reply = link.receive(
            partial(self._take_reply, request), REPLY_S, f"reply to {command.name}", partial(heed, abort)
        )
        self._reply_times.append(self._now() - self._sent_at)
        return reply

    def _take_reply(self, request: Packet | None, buffer: bytearray) -> Packet | None:
        return codec.take_reply(request, buffer, self._last_pulse)

    def _wait(self, link: Link, until: float, abort: Event) -> None:
        def idle() -> None:
            heed(abort)
            self._feed_watchdog(link)

        link.attempt(partial(self._take_reply, None), until - self._now(), idle)

    def _feed_watchdog(self, link: Link) -> None:
        if self._now() - self._sent_at >= WATCHDOG_FEED_S:
            link.send(Packet(next(self._numbers), Command.WATCHDOG).encode())
            self._sent_at = self._now()

    def _try_to_stop(self, link: Link) -> bool:
        """An Init confirms it too: a device that asks for a connection does not stimulate."""
        with suppress(DeviceError):
            for command, wanted in ((Command.STOP, b"\x00"), (Command.GET_MODE, codec.START_MODE)):
                request = Packet(next(self._numbers), command)
                link.send_stop(request.encode())
                reply = link.attempt(partial(codec.take_wanted, partial(_is_reply_or_init, request)), STOP_S)
                if reply is None or reply.data != wanted or _is_init(reply):
                    return reply is not None and _is_init(reply)
                self._output_ends_at = min(self._output_ends_at, self._now() + OUTPUT_S)
                self._host.clock.sleep(self._output_ends_at - self._now())  # Stop may not recall a pulse on its way
            return True
        return False


def _is_init(packet: Packet) -> bool:
    return packet.command == Command.INIT


def _is_reply_or_init(request: Packet, packet: Packet) -> bool:
    return packet.answers(request) or _is_init(packet)
