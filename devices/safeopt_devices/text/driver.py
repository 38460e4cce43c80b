"""The driver of a `text` stimulator."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event

from safeopt_devices.advice import advice_on
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.link import ANSWERED_BEFORE, QUIET_S, SHOWN_BYTES, Link, take_line
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.session import SerialStimulator, heed
from safeopt_devices.text.codec import Codec
from safeopt_devices.text.description import ENDINGS, Command, Description

SLOW_CLOCK = 1.02
"""A train may last this many times its nominal length."""


class TextStimulator(SerialStimulator):
    def __init__(self, host: Host, config: Description) -> None:
        super().__init__(host, "text stimulator", config.port, config.baud)
        self._config = config
        self._codec = Codec(config)
        self._take_line = partial(take_line, ending=ENDINGS[config.reply_terminator][-1:])
        self._stop_line = self._codec.command(config.stop.send)

    def check(self, train: Train) -> None:
        self._codec.check(train)

    def open(self) -> Identity:
        """Stop goes out twice. The first turns a half-written command into nonsense; a bare line end could fire it."""
        config = self._config
        link = self._connect()
        greeting = 2 * self._stop_line + self._codec.command(config.identify.send)
        identified = partial(self._skip_to, config.identify.expect)
        link.hail(greeting, identified, config.timeout, max(config.startup, config.timeout), "identity", self._heed)
        link.why_silent = ANSWERED_BEFORE
        link.drain(QUIET_S, config.startup, self._heed)
        for command in (config.identify, *config.setup, config.stop):
            self._exchange(link, command, None, self._heed)
        self._session.ready = True
        return Identity("text stimulator", config.identify.expect)

    def program(self, train: Train) -> None:
        link = self._session.to_program()
        self.check(train)
        for command in (*self._config.program, *self._config.read_back):
            self._exchange(link, command, train, self._heed)
        self._session.train = train

    def fire(self, abort: Event) -> Delivery:
        config = self._config
        link, train = self._session.to_fire(abort)
        idle = partial(heed, abort)
        for query in config.read_back:  # again: the device may have restarted since it was programmed
            self._exchange(link, query, train, idle)
        idle()
        length_s = train.duration_us / 1e6
        train_timeout_s = SLOW_CLOCK * train.pulses * train.period_us / 1e6 + config.timeout
        link.expect_silence()
        sent = self._host.clock.now()
        link.send(self._codec.command(config.fire.send, train))
        delivery = Delivery()
        if config.fire.expect is not None:  # with no `done`, this reply may come before the train or after it
            self._expect(link, config.fire.expect, train, config.timeout if config.done else train_timeout_s, idle)
        if config.done is not None:
            delivery = self._expect(link, config.done, train, train_timeout_s, idle)
        elif (answered := self._host.clock.now() - sent) < length_s:
            sent += answered  # the reply came before the train's end, so the train may have begun only then
        while (left := sent + length_s - self._host.clock.now()) > 0:  # even if it has said that it is done
            if (line := link.attempt(self._take_line, left, idle)) is not None:
                link.reject(
                    f"An unrequested line, {line[:SHOWN_BYTES]!a}, came from {link.name}{_during(train)}. "
                    f"If it ends a train, add `done`. {advice_on(line)}"
                )
        self._session.ready = True
        return delivery

    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        return self._stop(link, was_ready) or self._stop(link, was_ready)

    def _stop(self, link: Link, was_ready: bool) -> bool:
        """A reply still due to another command may read the same as the stop's, as OK often does.

        So unless the device was at rest, the stop counts only when it follows an answer to `identify`.
        """
        config = self._config
        reply_may_be_due = link.fault is not None or not was_ready
        with suppress(DeviceError):
            link.discard()
        ask = self._codec.command(config.identify.send)
        try:
            link.send_stop(2 * self._stop_line + ask + self._stop_line if reply_may_be_due else self._stop_line)
            if reply_may_be_due:
                link.receive(partial(self._skip_to, config.identify.expect), config.timeout, "identity")
            link.receive(partial(self._skip_to, config.stop.expect), config.timeout, "confirmation of the stop")
        except DeviceError:
            return False
        return True

    def _exchange(self, link: Link, command: Command, train: Train | None, idle: Callable[[], None]) -> None:
        link.expect_silence()
        ready, self._session.ready = self._session.ready, False  # an abort leaves it False, with the reply due
        link.send(self._codec.command(command.send, train))
        if command.expect is not None:
            self._expect(link, command.expect, train, self._config.timeout, idle)
        self._session.ready = ready

    def _expect(
        self, link: Link, template: str, train: Train | None, timeout_s: float, idle: Callable[[], None]
    ) -> Delivery:
        due = self._codec.fill(template, train)
        line = link.receive(self._take_line, timeout_s, f"reply {due!r}", idle)
        reported = self._codec.match(template, line, train)
        if reported is None:
            link.reject(
                f"{line[:SHOWN_BYTES]!a} came from {link.name} where {due!r} was due{_during(train)}. {advice_on(line)}"
            )
        return reported

    def _skip_to(self, template: str, buffer: bytearray) -> bool | None:
        while (line := self._take_line(buffer)) is not None:
            if self._codec.match(template, line) is not None:
                return True
        return None


def _during(train: Train | None) -> str:
    return f", for a train of {train.amplitude_ua} uA on channel {train.channel}" if train else ""
