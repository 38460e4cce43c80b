"""The StimJim's driver."""

from contextlib import suppress
from functools import partial
from threading import Event

from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.link import ANSWERED_BEFORE, QUIET_S, Link
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.session import SerialStimulator, heed
from safeopt_devices.stimjim import codec

REPLY_S = 1.0
STARTUP_S = 4.0
STOP_S = 0.5
"""A stop is heard only between pulses, and the longest pulse lasts 0.3 s."""
SLOW_CLOCK = 1.001
"""A train may last this many times its nominal length."""


class StimJim(SerialStimulator):
    def __init__(self, host: Host, port: str | None, baud: int) -> None:
        super().__init__(host, "StimJim", port, baud)
        self._timers_have_run = False

    def check(self, train: Train) -> None:
        codec.check(train)

    def open(self) -> Identity:
        """Opening the port resets nothing: an earlier program's train, triggers and half-written line are all live."""
        link = self._connect()
        self._timers_have_run = False
        answered = partial(codec.skip_to_slot, codec.LAST_SLOT)
        greeting = codec.CANCEL_LINE + codec.query(codec.LAST_SLOT)
        link.hail(greeting, answered, REPLY_S / 2, STARTUP_S, "parameter block", self._heed)
        link.why_silent = ANSWERED_BEFORE
        self._disarm_and_blank(link)
        link.send(codec.STOP)
        if not link.attempt(partial(codec.take_lines, codec.STOPPED), REPLY_S):
            link.reject(
                f"The stop command was not confirmed by {link.name}. "
                "Firmware from before 9 October 2020 has none: update it."
            )
        link.drain(QUIET_S, REPLY_S, self._heed)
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
        _exchange(link, codec.query(slot.number), slot, abort)  # it may have restarted since it was programmed
        idle = partial(heed, abort)
        idle()
        link.send(codec.start(slot.number))
        link.receive(partial(codec.peek_start, slot.number), REPLY_S, "word that the train started", idle)
        length_s = train.pulses * train.period_us / 1e6  # the summary comes a whole period after the last pulse starts
        delivery = link.receive(
            partial(codec.take_delivery, slot), SLOW_CLOCK * length_s + REPLY_S, "train summary", idle
        )
        self._session.ready = True
        return delivery

    def _listen(self, link: Link) -> None:
        link.poll(codec.take_nothing)  # which tells a restart from a train that was not requested

    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        if not self._timers_have_run:
            with suppress(DeviceError):
                link.send_stop(codec.CANCEL_LINE)
                self._disarm_and_blank(link)
        return _stop(link) or _stop(link)

    def _disarm_and_blank(self, link: Link) -> None:
        """Disarm the triggers, and replace whatever runs with an empty train.

        Stopping a timer that has never run makes the firmware follow a null pointer, so this comes before any stop.
        """
        link.send_stop(codec.DISARM)
        link.receive(partial(codec.take_lines, codec.DISARMED), REPLY_S, "word that the triggers are disarmed")
        for slot in map(codec.blank, codec.BLANK_SLOTS):
            link.send_stop(codec.define(slot))
            held = link.receive(partial(codec.skip_to_slot, slot.number), REPLY_S, "parameter block")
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
        link.reject(
            f"The waveform read back from {link.name} is {read} but {sent} was sent. It was not fired. "
            "A byte was damaged, another program changed it, or this firmware stores it otherwise."
        )


def _stop(link: Link) -> bool:
    """After a fault, ending a half-written command could arm a trigger, so the triggers are disarmed as well."""
    faulted = link.fault is not None
    with suppress(DeviceError):
        link.discard()
    try:
        link.send_stop(codec.CANCEL_LINE + codec.DISARM + codec.STOP if faulted else codec.STOP)
        return link.receive(partial(codec.take_lines, codec.STOPPED), STOP_S, "confirmation of the stop")
    except DeviceError:
        return False
