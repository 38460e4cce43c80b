"""One trial's raw samples, turned into its readings. A sensor gathers the samples, and this does the rest."""

import math
from collections.abc import Callable

import numpy as np

from safeopt_devices.emg import events, metrics
from safeopt_devices.emg.metrics import Floats, Indices, Unmeasurable
from safeopt_devices.emg.muscle import BASELINE_S, FOLLOW_S, MuscleReader
from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.protocols import CLIPPED, FIRST, SECOND, Train
from safeopt_devices.sweeps import Sweeps

HOST_LATE_S = 0.02
"""How late a pulse may be, where the host and not the stimulator times the train."""


class SweepReader:
    """`samples` is always (n, 1 + signals): the timing channel, then the signals in the study's order.

    It begins with `lead_in` samples from before the train. A train of None asks for readings at rest.
    `say` is told why a reading is missing. A sensor that knows its pulses' times gives them to `read`, and leaves the
    timing channel at zero.
    """

    def __init__(self, config: EmgSettings, rate_hz: float, say: Callable[[str], None], unit: str = "") -> None:
        self._config, self._rate_hz, self._say, self._unit = config, rate_hz, say, unit
        self._kept: dict[int, dict[str, Sweeps]] = {}  # the latest trial's alone
        self._muscles = {signal: MuscleReader(config, signal, rate_hz) for signal in config.signals}
        self._artifact_names = config.alive_signals()

    def lead_in(self, train: Train | None) -> int:
        """How many samples are needed from before the first pulse."""
        if train is None:
            return self._samples(BASELINE_S) + 1
        return events.quiet_samples(self._rate_hz) - min(0, *(each.delay for each in self._muscles.values())) + 1

    def window_end(self, train: Train | None) -> int:
        """How many samples after a pulse the last window ends."""
        return max(each.last + (each.delay if train else 0) for each in self._muscles.values())

    def lead_out(self, train: Train | None) -> int:
        """How many samples are wanted from after the last pulse."""
        return self.window_end(train) + (self._samples(FOLLOW_S) if train else 0)

    def require_scale(self, samples: Floats) -> None:
        """Raise DeviceError if these samples from before a train do not fit the study's levels."""
        for muscle, trace in zip(self._muscles.values(), samples.T[1:], strict=True):
            muscle.require_scale(trace)

    def pulse_starts(self, samples: Floats, train: Train | None) -> Indices:
        """The first sample of each pulse on the timing channel, or Unmeasurable."""
        if train is None:
            return np.array([self.lead_in(None)])
        marker = self._config.marker
        edges = metrics.jumps(samples[:, 0], self._config.timing.jump, rising=marker is not None)
        if len(edges) and edges[0] < self.lead_in(train):
            raise Unmeasurable("the timing channel jumped before the train; raise its `jump`")
        period = train.period_us / 1e6 * self._rate_hz
        slack = self._samples(self._config.jitter / 1e6) + 2
        late = slack + self._samples(HOST_LATE_S)
        # A marker may jump with each cycle of a burst, and an EMG channel also jumps with its response.
        tail = slack + (self._samples(train.pulse_us / 1e6) if marker else self.window_end(train))
        if marker is None or marker.per == "pulse":
            return metrics.onsets(edges, train.pulses, period, slack, late, tail)
        first = metrics.onsets(edges, 1, period, slack, late, tail)
        return first + np.round(np.arange(train.pulses) * period).astype(np.intp)

    def read(self, trial: int, samples: Floats, starts: Indices, train: Train | None) -> dict[str, float]:
        """Each signal and its artifact. DeviceError if an artifact or a response lies away from the pulses."""
        self._keep(trial, samples, starts, train)
        readings = self._unmeasured(train)
        for (signal, muscle), trace in zip(self._muscles.items(), samples.T[1:], strict=True):
            own_starts = starts + (muscle.delay if train else 0)
            try:
                if train and signal in self._artifact_names:
                    readings[self._artifact_names[signal]] = muscle.artifact(trace, own_starts, train)
                readings |= self._response(trial, signal, trace, own_starts, train)
            except Unmeasurable as reason:
                self._explain(trial, signal, reason)
        return readings

    def no_readings(
        self,
        trial: int,
        train: Train | None,
        reason: Unmeasurable,
        samples: Floats | None = None,
        starts: Indices | None = None,
    ) -> dict[str, float]:
        """The readings of a trial whose samples cannot be used at all. Give what there is of them, to be kept."""
        if samples is not None:
            self._keep(trial, samples, starts, train)
        self._explain(trial, "EMG", reason)
        return self._unmeasured(train)

    def raw_sweeps(self, trial: int) -> dict[str, Sweeps]:
        """By signal, if that trial was the last to be read."""
        return self._kept.get(trial, {})

    def _keep(self, trial: int, samples: Floats, starts: Indices | None, train: Train | None) -> None:
        kept = {}
        for (signal, muscle), trace in zip(self._muscles.items(), samples.T[1:], strict=True):
            own_starts = None if starts is None else starts + (muscle.delay if train else 0)
            kept[signal] = muscle.kept(trace, own_starts, self._unit)
        self._kept = {trial: kept}

    def _response(
        self, trial: int, signal: str, trace: Floats, starts: Indices, train: Train | None
    ) -> dict[str, float]:
        muscle = self._muscles[signal]
        cut = muscle.sweeps(trace, starts)
        try:
            metrics.require_usable(cut, self._config.clips_at, self._config.flat_below)
        except metrics.Clipped as reason:
            self._explain(trial, signal, reason)
            return {signal + CLIPPED: muscle.size(trace, starts, cut)}
        if train:
            cut = cut[train.ramp :]  # the weaker pulses of a ramp would dilute the mean
            muscle.require_response_in_window(trace, starts, train, cut)
        if train is None or train.pulses != 2 or train.ramp:
            return {signal: muscle.size(trace, starts, cut)}
        first, second = muscle.size(trace, starts, cut[:1]), muscle.size(trace, starts, cut[1:])
        pulses = {signal + FIRST: first, signal + SECOND: second}
        return {signal: max(first, second)} | {name: size for name, size in pulses.items() if name not in self._muscles}

    def _unmeasured(self, train: Train | None) -> dict[str, float]:
        artifacts = dict.fromkeys(self._artifact_names.values(), math.nan if train else 0.0)
        return dict.fromkeys(self._muscles, math.nan) | artifacts

    def _explain(self, trial: int, what: str, reason: Unmeasurable) -> None:
        self._say(f"Trial {trial}: no reading of {what}: {reason}.")

    def _samples(self, seconds: float) -> int:
        return metrics.samples_in(seconds, self._rate_hz)
