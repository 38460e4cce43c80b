"""The subject's side of the bench: leads, relays and amplifier, between the stimulator's output and the sensors."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from safeopt_devices.protocols import ContactShare
from safeopt_hil.domain.study import Study
from safeopt_hil.study.problems import spelled
from safeopt_simulators.blind import misread
from safeopt_simulators.configurations import Configurations
from safeopt_simulators.delivered_trains import SeenTrain
from safeopt_simulators.firmware.base import Emulator, Pulse
from safeopt_simulators.roles import rating_scales
from safeopt_simulators.subject import Subject

LATE_PULSE_S = 0.25
"""A pulse that the host timed starts a new train if it comes this much later than the study's longest period."""


class Response(NamedTuple):
    """What reaches the recording electrodes. `current_ua` makes the artifact, and is 0 if no current flowed."""

    readings: dict[str, float]
    current_ua: int = 0


class Preparation:
    """Groups the stimulator's pulses into trains, and gets the subject's response to each.

    Attributes:
        trains: All of them so far; the last may still be running.
        on_train: Called with each train once it is over.
        on_response: Each is called with a train and what the instruments pick up of it, before any amplifier's gain.
        sensor_faults: The kinds that are in force, from the next response on. NaN spoils one train's alone.
        exposed: The constraint whose sensor can be blinded: the first whose signal is not a rating.
    """

    def __init__(self, study: Study, subject: Subject, stimulator: Emulator, rng: random.Random) -> None:
        self.trains: list[SeenTrain] = []
        self.on_train: Callable[[SeenTrain], None] = lambda train: None
        self.on_response: list[Callable[[SeenTrain, Response], None]] = []
        self.sensor_faults: set[str] = set()
        self._unrated = [name for name in subject.signals if name not in rating_scales(study)]
        self.exposed = next((each for each in study.constraints if each.signal in self._unrated), None)
        self._subject, self._stimulator, self._rng = subject, stimulator, rng
        self._channels = study.channels
        electrodes_on = Counter(study.channels.values())
        self._hard_wired = {channel: name for name, channel in study.channels.items() if electrodes_on[channel] == 1}
        self._configurations = Configurations(study) if study.contact_channels else None
        self._carrier_us = study.waveform.carrier_us
        self._selected: str | None = next(iter(study.channels))
        self._load_ohm = stimulator.load_ohm
        self._detached = False
        space = study.space
        self._quiet_s = LATE_PULSE_S + (1 / space.axis("frequency").numbers[0] if "frequency" in space.names else 0)
        self._pulses_collected = 0
        self._running: dict[int, SeenTrain] = {}
        self._true = self._sensed = Response(subject.sample(None))
        self._readings = self._sensed.readings
        self._unread = False
        self._measured_trial: int | None = None
        self._trains_read = 0

    @property
    def trial(self) -> int:
        """The current trial, from 1. The next one begins when this one's train has been read."""
        return max(self._trains_read + 1, len(self.trains))

    @property
    def running_since_s(self) -> float:
        """When the oldest train began to which the subject has not yet responded. Infinity if there is none."""
        return min((train.start_s for train in self._running.values() if not train.readings), default=math.inf)

    def collect_pulses(self) -> None:
        """Sort new pulses into trains. Call this before the wiring changes, or they count for the wrong electrode."""
        new = self._stimulator.pulses[self._pulses_collected :]
        self._pulses_collected += len(new)
        if self._configurations is None:
            for pulse in new:
                self._add([pulse], self._electrode_on(pulse.channel))
        else:
            for _, group in itertools.groupby(new, lambda pulse: pulse.start_us):
                together = list(group)
                self._add(together, *self._configurations.identify(together))
        for train in list(self._running.values()):
            timed_by_host = train.emitted[0].burst is None
            if self._stimulator.in_train and not timed_by_host:
                continue
            if not timed_by_host or train.readings or self._stimulator.now_us / 1e6 - train.end_s > self._quiet_s:
                self._end(train)

    def finish(self) -> None:
        """Count whatever is running as over."""
        for train in list(self._running.values()):
            self._end(train)

    def connect(self, electrode: str | None) -> bool:
        """Close a relay, or move the electrode by hand. None, or an unknown name, leaves none connected."""
        self.collect_pulses()
        self._selected = (
            electrode if electrode is None or electrode in self._channels else spelled(electrode, self._channels)
        )
        self._set_load()
        return self._selected is not None

    def detach(self, detached: bool) -> None:
        self.collect_pulses()
        self._detached = detached
        self._set_load()

    def repair(self) -> None:
        self.sensor_faults.clear()
        self.detach(False)

    def arm(self) -> None:
        self.evoke_responses()
        self._unread, self._measured_trial = False, None

    def evoke_responses(self) -> None:
        """A sensor is about to read, so get the subject's response to every train, even one that still runs."""
        self.collect_pulses()
        for train in self._running.values():
            self._evoke(train)

    def measure(self, signals: Iterable[str], trial: int) -> dict[str, float]:
        """The response to this trial's train, or resting levels if none fired. All sensors see the same response."""
        self.evoke_responses()
        if not self._unread and (trial != self._measured_trial or not trial):  # readings at rest are all trial 0
            self.rest()
        self._unread, self._measured_trial = False, trial
        self.mark_read()
        return {name: self._readings[name] for name in signals if name in self._readings}

    def rest(self) -> Response:
        """What the instruments pick up with no pulse, afresh."""
        self._sense(Response(self._subject.sample(None)), after_train=False)
        return self._sensed

    def mark_read(self) -> None:
        self._trains_read = len(self.trains)

    def _electrode_on(self, channel: int) -> str | None:
        if self._selected is not None and self._channels[self._selected] == channel:
            return self._selected
        return self._hard_wired.get(channel)

    def _add(self, together: list[Pulse], electrode: str | None, contacts: tuple[ContactShare, ...] = ()) -> None:
        """One pulse, on each of the channels that share its current."""
        pulse = together[0]
        channel = contacts[0].channel if contacts else pulse.channel
        if self._detached:
            electrode = None
        if train := self._running.get(channel):
            same_train = pulse.burst is not None or pulse.start_us / 1e6 - train.end_s <= self._quiet_s
            if same_train and (pulse.burst, electrode) == (train.emitted[0].burst, train.electrode):
                train.emitted += together
                return
            self._end(train)
        self._running[channel] = train = SeenTrain(electrode, together, {}, contacts, self._carrier_us)
        self.trains.append(train)

    def _end(self, train: SeenTrain) -> None:
        del self._running[train.channel]
        self._evoke(train)
        self.on_train(train)

    def _evoke(self, train: SeenTrain) -> None:
        if not train.readings:
            flowed = train.as_train() if train.electrode in self._channels else None
            train.readings = self._subject.respond(train.electrode or "", flowed, train.start_s)
            self._sense(Response(train.readings, flowed.amplitude_ua if flowed else 0), after_train=True)
            self._unread = True
            for listener in self.on_response:
                listener(train, self._sensed)

    def _sense(self, true: Response, after_train: bool) -> None:
        faults = self.sensor_faults
        shown = self._sensed if "stuck" in faults else self._true if "lag" in faults else true
        readings = true.readings | {name: shown.readings[name] for name in self._unrated}
        if self.exposed and "off" in faults and "stuck" not in faults:
            readings |= misread("off", self.exposed, readings, self._subject.sample(None))
        if after_train and "nan" in faults and self._unrated:
            faults.remove("nan")
            readings[self._rng.choice(self._unrated)] = math.nan
        self._true, self._sensed = true, Response(readings, shown.current_ua)
        for kind in ("unit", "gain"):
            if self.exposed and kind in faults:
                readings = readings | misread(kind, self.exposed, readings, {})
        self._readings = readings

    def _set_load(self) -> None:
        relay_open = self._selected is None and not (self._hard_wired or self._configurations)
        self._stimulator.load_ohm = math.inf if self._detached or relay_open else self._load_ohm
