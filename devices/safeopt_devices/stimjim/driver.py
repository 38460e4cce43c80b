"""The StimJim's driver."""

from contextlib import suppress
from functools import partial
from threading import Event

from safeopt_devices.errors import DeviceError, ProtocolError
from safeopt_devices.host import Host
from safeopt_devices.link import QUIET_S, Link, connect
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.session import Session, heed
from safeopt_devices.stimjim import codec

REPLY_S = 1.0
STARTUP_S = 4.0
STOP_S = 0.5
"""A stop is heard only between pulses, and the longest pulse lasts 0.3 s."""


class StimJim:
    def __init__(self, host: Host, port: str | None, baud: int = 115200) -> None:
        self._host = host
        self._port = port
        self._baud = baud
        self._session = Session("StimJim")
        self._timers_have_run = False

    def check(self, train: Train) -> None:
        codec.check(train)

    def open(self) -> Identity:
        """Opening the port resets nothing: an earlier program's train, triggers and half-written line are all live."""
        self._session.require_closed()
        link = self._session.link = connect(self._host, "StimJim", self._port, self._baud)
        self._timers_have_run = False
        idle = partial(heed, self._host.abort)
        answered = partial(codec.take_slot_among_others, 99)
        link.hail(codec.SPOIL + codec.query(99), answered, REPLY_S / 2, STARTUP_S, "parameter block", idle)
        self._take_over(link)
        link.send(codec.STOP)
        if not link.attempt(partial(codec.take_lines, codec.STOPPED), REPLY_S):
            link.fail(
                ProtocolError(
                    f"The stop command was not confirmed by {link.name}. "
                    "Firmware from before 9 October 2020 has none: update it."
                )
            )
        link.drain(QUIET_S, REPLY_S, idle)
        self._session.ready = True
        return Identity("StimJim")

    def program(self, train: Train) -> None:
        link = self._session.to_program()
        slot = codec.slot_for(train)
        _exchange(link, codec.define(slot), slot, self._host.abort)
        self._session.train = train

    def fire(self, abort: Event) -> Delivery:
        link, train = self._session.to_fire(abort)
        slot = codec.slot_for(train)
        _exchange(link, codec.query(slot.number), slot, abort)  # a rest has passed since it was programmed
        idle = partial(heed, abort)
        idle()
        link.send(codec.start(slot.number))
        link.receive(partial(codec.see_start, slot.number), REPLY_S, "word that the train started", idle)
        length_s = train.pulses * train.period_us / 1e6  # the summary comes a whole period after the last pulse starts
        delivery = link.receive(partial(codec.take_delivery, slot), 1.001 * length_s + REPLY_S, "train summary", idle)
        self._session.ready = True
        return delivery

    def keepalive(self) -> None:
        """There is no watchdog to feed, but a restart or an unrequested train is noticed here."""
        self._session.listen(codec.take_nothing)

    def stop(self) -> bool:
        link = self._session.link
        if link is None:
            return False
        self._session.train = None
        if not self._timers_have_run:
            with suppress(DeviceError):
                link.send_stop(codec.SPOIL)
                self._take_over(link)
        confirmed = _stop(link) or _stop(link)
        self._session.ready = confirmed and link.fault is None
        return confirmed

    def close(self) -> None:
        self._session.close()

    def _take_over(self, link: Link) -> None:
        """Disarm the triggers, and replace whatever runs with an empty train.

        Stopping a timer that has never run makes the firmware follow a null pointer, so this comes before any stop.
        """
        link.send_stop(codec.DISARM)
        link.receive(partial(codec.take_lines, codec.DISARMED), REPLY_S, "word that the triggers are disarmed")
        for slot in map(codec.blank, codec.BLANK_SLOTS):
            link.send_stop(codec.define(slot))
            held = link.receive(partial(codec.take_slot_among_others, slot.number), REPLY_S, "parameter block")
            _compare(link, held, slot)
        for timer in "TU":
            link.send_stop(codec.start(0, timer))
            link.receive(partial(codec.take_blank_run, timer), REPLY_S, "train summary")
        self._timers_have_run = True


def _exchange(link: Link, command: bytes, slot: codec.Slot, abort: Event) -> None:
    link.poll(codec.take_nothing)
    link.send(command)
    _compare(link, link.receive(codec.take_slot, REPLY_S, "parameter block", partial(heed, abort)), slot)


def _compare(link: Link, held: codec.Slot, wanted: codec.Slot) -> None:
    if held != wanted:
        read, sent = (codec.define(slot).decode("ascii").strip() for slot in (held, wanted))
        link.fail(
            ProtocolError(
                f"The waveform read back from {link.name} is {read} but {sent} was sent. It was not fired. "
                "Check the cable, and that no other program is using the port."
            )
        )


def _stop(link: Link) -> bool:
    """After a fault a command may be half-written, and finishing it could arm a trigger."""
    doubtful = link.fault is not None
    with suppress(DeviceError):
        link.discard()
    try:
        link.send_stop(codec.SPOIL + codec.DISARM + codec.STOP if doubtful else codec.STOP)
        return link.receive(partial(codec.take_lines, codec.STOPPED), STOP_S, "confirmation of the stop")
    except DeviceError:
        return False
