"""The `intan` stimulator. It runs the board for each train, and watches the train in the waveform stream."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from threading import Event

import numpy as np

from safeopt_devices.emg.metrics import Indices
from safeopt_devices.errors import LinkError, TrainError
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.intan import codec, stream
from safeopt_devices.intan.rhx import REPLY_S, Rhx
from safeopt_devices.intan.stream import Stream, TrainPattern, Words
from safeopt_devices.link import Link
from safeopt_devices.protocols import Delivery, Identity, Train
from safeopt_devices.session import SerialStimulator, heed

NAME = "Intan"
SETTLE_FRAMES = stream.BLOCK_FRAMES
"""The first of a run's frames show that the board runs. They are no part of the quiet before a train."""


class Run:
    """The frames of one run of the board. Each is looked at for the compliance flag, and for current out of turn.

    Attributes:
        first_pulse: The frame in which current first flowed.
        starts: The first frame of each pulse, once the whole train has been seen.
        enough: The number of frames after which the board is stopped.
    """

    def __init__(self, rhx: Rhx, recorded: Iterable[Stream]) -> None:
        self.streams = rhx.run([*map(stream.stim_stream, rhx.armed), *recorded])
        self.chunks: list[Words] = []
        self.frames = 0
        self.train_is_due = False
        self.first_pulse: int | None = None
        self.starts: Indices | None = None
        self.enough = math.inf
        self._rhx = rhx
        self._stim = [at for at, each in enumerate(self.streams) if each.is_stim]

    def stim_words(self) -> Words:
        return np.concatenate([chunk[:, self._stim] for chunk in self.chunks])

    def advance(self, timeout_s: float = 0.0) -> None:
        if self._rhx.running and len(words := self._rhx.pull(timeout_s)):
            self._look_at(words[:, self._stim])
            self.chunks.append(words)
            self.frames += len(words)
        if self.frames >= self.enough:
            self._rhx.halt()

    def _look_at(self, words: Words) -> None:
        if len(flowing := np.flatnonzero((words & stream.STEPS).any(axis=1))):
            if not self.train_is_due:
                self._rhx.link.reject(
                    f"The {NAME} gave a pulse that was not requested. The key F8 in RHX's window fires it: "
                    "keep away from that window during a run."
                )
            if self.first_pulse is None:
                self.first_pulse = self.frames + int(flowing[0])
        if self.first_pulse is not None and len(limited := np.flatnonzero((words & stream.COMPLIANCE).any(axis=0))):
            name = codec.channel_name(self.streams[self._stim[limited[0]]].number).upper()
            self._rhx.link.reject(
                f"The {NAME} reached its compliance limit on {name}, so less current flowed than was asked for. "
                "A lead may be detached, or the electrode's impedance too high. Check the leads."
            )


class Intan(SerialStimulator):
    """While it is open, an `intan` sensor on the same port finds this in `host.shared`, and records through it.

    Attributes:
        recorded, margins: The sensor's streams, and the frames that it wants before a train and after its last pulse.
        run: The latest run of the board.
    """

    def __init__(self, host: Host, port: str | None, rate_hz: int, step_ua: Fraction, channels: Iterable[int]) -> None:
        super().__init__(host, NAME, port, 0)
        self.rhx = Rhx(host, port)
        self.recorded: list[Stream] = []
        self.margins = (0, 0)
        self.run: Run | None = None
        self._declared, self._channels = (rate_hz, step_ua), list(channels)
        self._capabilities = codec.capabilities(rate_hz, step_ua)
        self._may_resume = False  # whether the hardware may hold what is left of a train

    def check(self, train: Train) -> None:
        self._capabilities.require(train, NAME)
        if train.asymmetry * train.width_us > codec.LONGEST_PHASE_US:
            raise TrainError(
                f"The {NAME} cannot do a second phase of {train.asymmetry * train.width_us} us. Nothing was sent. "
                f"Lower the asymmetry or the pulse width, to make it {codec.LONGEST_PHASE_US} us at most."
            )

    def open(self) -> Identity:
        identity, self._may_resume = self.open_to_record(), True
        if (self.rhx.rate_hz, self.rhx.step_ua) != self._declared:
            self.rhx.link.reject(
                f"RHX was started with {self.rhx.rate_hz} Hz and steps of {float(self.rhx.step_ua):g} uA. Restart it "
                "with the study's `sample_rate` and `current_step`, or change those."
            )
        self.rhx.require_channels(self._channels)
        self._silence_all_but(())
        return identity

    def open_to_record(self) -> Identity:
        self._session.require_closed()
        self._session.link = self.rhx.connect()
        identity = self.rhx.take_over()
        self._session.ready, self._may_resume = True, False
        self._host.shared.setdefault("intan", {})[self._port] = self
        return identity

    def program(self, train: Train) -> None:
        self._session.to_program()
        self.check(train)
        rhx, shares = self.rhx, dict(codec.shares(train))
        rhx.require_channels(shares)
        self._session.ready = False
        self._silence_all_but(shares)
        for channel, percent in shares.items():
            rhx.load(channel, codec.train_settings(train, percent))
        rhx.select([*map(stream.stim_stream, shares), *self.recorded])
        self._session.train, self._session.ready = train, True

    def fire(self, abort: Event) -> Delivery:
        link, train = self._session.to_fire(abort)
        (before, after), self.margins = self.margins, (0, 0)
        pattern = TrainPattern(train, *self._declared)
        for channel, percent in codec.shares(train):  # RHX may have restarted, or someone may have used its window
            self.rhx.verify(codec.on_channel(channel, codec.train_settings(train, percent)))
        self.end_run()
        run = self.run = Run(self.rhx, self.recorded)
        self._watch(run, lambda: run.frames >= SETTLE_FRAMES + before, before, "samples", abort)
        run.train_is_due = self._may_resume = True
        self.rhx.ask([codec.TRIGGER])
        self._watch(run, lambda: run.first_pulse is not None, pattern.length, "pulse", abort)
        first = run.first_pulse or 0
        self._watch(run, lambda: run.frames >= first + pattern.length, pattern.length, "end of the train", abort)
        if (starts := pattern.pulse_starts(run.stim_words(), first)) is None:
            link.reject(
                f"The pulses in the stream of {link.name} are not those of the train. Restart RHX, and check the rig "
                "on a dummy load with `safeopt-hil bringup`."
            )
        run.train_is_due = self._may_resume = False
        run.starts, run.enough = starts, int(starts[-1]) + after
        run.advance()
        self._session.ready = True
        return Delivery(pulses=len(starts))

    def record(self) -> None:
        """Run the board with nothing armed."""
        self._session.to_program()
        self._silence_all_but(())
        self.run = Run(self.rhx, self.recorded)

    def end_run(self) -> None:
        self.run = None
        self.rhx.halt()

    def close(self) -> None:
        if self._session.link is not None:
            self._host.shared.get("intan", {}).pop(self._port, None)
        super().close()
        self.rhx.close()

    def _silence_all_but(self, channels: Iterable[int]) -> None:
        self.end_run()
        if self._may_resume:
            self.rhx.run_out()
            self._may_resume = False
        for channel in sorted(self.rhx.armed - set(channels)):
            self.rhx.load(channel, codec.SILENT)
        self.rhx.armed = set(channels)

    def _listen(self, link: Link) -> None:
        """This also stops the board on time while another sensor is being read."""
        super()._listen(link)
        if self.run is not None:
            self.run.advance()

    def _turn_off(self, link: Link, was_ready: bool) -> bool:
        self.run = None
        return self.rhx.stop()

    def _watch(self, run: Run, done: Callable[[], bool], frames: int, what: str, abort: Event) -> None:
        """Take in frames until `done`, which should be within about this many."""
        timeout_s = frames / self.rhx.rate_hz + REPLY_S
        deadline, late = self._host.clock.now() + timeout_s, False
        while not done():
            if late:
                self.rhx.link.fail(
                    LinkError(f"No {what} in the stream of {self.rhx.link.name} within {timeout_s:.3g} s. Restart RHX.")
                )
            late = self._host.clock.now() > deadline  # one last read follows, in case this program was held up
            run.advance(POLL_S)
            heed(abort)
