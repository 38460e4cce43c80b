"""Raw EMG on the bench: the subject's responses and the sensor's faults, on their way to a sensor's amplifier."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from safeopt_devices.clock import VirtualClock
from safeopt_devices.emg.reader import SweepReader
from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.host import Host
from safeopt_devices.lsl.config import LslConfig
from safeopt_devices.lsl.sensor import LslSensor
from safeopt_devices.protocols import Train
from safeopt_hil.domain.space import Floats
from safeopt_simulators.blind import GAIN, UNIT
from safeopt_simulators.delivered_trains import SeenTrain
from safeopt_simulators.preparation import Preparation, Response
from safeopt_simulators.sweeps import FakeAmplifier


def evoke(amplifier: FakeAmplifier, origin_s: float, train: SeenTrain, response: Response) -> None:
    """`origin_s` is the bench's power-up on the amplifier's clock."""
    flowed = replace(train.as_train(), amplitude_ua=response.current_ua)
    amplifier.evoke(origin_s + train.start_s, flowed, response.readings)


def _take_faults(amplifier: FakeAmplifier, config: EmgSettings, preparation: Preparation, delay_s: float) -> None:
    """Give the amplifier the sensor faults that are in force."""
    faults, kinds, exposed = amplifier.faults, preparation.sensor_faults, preparation.exposed
    faults.delay_s = delay_s if "delay" in kinds else 0.0
    if exposed and exposed.signal in config.signals:
        faults.gain = (UNIT if "unit" in kinds else 1.0) * (GAIN if "gain" in kinds else 1.0)
        # With no artifact to lose, a lead that is off goes on showing background activity of the usual size.
        faults.leads_off = {exposed.signal} & config.alive_signals().keys() if "off" in kinds else set()


class BenchLslSensor(LslSensor):
    """The real sensor, on a fake amplifier. Its arming tells that one of the faults, and of a subject at rest.

    `now` brings the bench up to its clock, and holds it there.
    """

    def __init__(
        self,
        config: LslConfig,
        host: Host,
        seed: int,
        now: Callable[[], AbstractContextManager[Preparation]],
        delay_s: Callable[[], float],
    ) -> None:
        self.amplifier = FakeAmplifier(config, host.clock, seed, self._poll)
        self._now, self._delay_s = now, delay_s
        super().__init__(config, host, self.amplifier)

    def arm(self, trial: int, train: Train | None) -> None:
        with self._now() as preparation:
            _take_faults(self.amplifier, self._config, preparation, self._delay_s())
        super().arm(trial, train)
        if train is None:
            with self._now() as preparation:
                self.amplifier.rest(preparation.rest().readings)

    def _poll(self) -> None:
        with self._now() as preparation:
            preparation.evoke_responses()
            preparation.mark_read()


class DeviceLeads:
    """The `Inputs` of an emulated device that records. Their amplifier's clock counts that device's samples."""

    def __init__(self, config: EmgSettings, preparation: Preparation, seed: int, delay_s: Callable[[], float]) -> None:
        self.config = config
        self._preparation, self._seed, self._delay_s = preparation, seed, delay_s
        self._clock = VirtualClock()
        self._amplifier: FakeAmplifier | None = None
        self._origin_s: float | None = None
        self._ahead: Floats = np.zeros((0, 0))
        preparation.on_response.append(self._evoke)

    def begin(self, time_us: int, rate_hz: float, at_rest: bool) -> None:
        if self._amplifier is None or self._amplifier.rate_hz != rate_hz:
            self._amplifier = FakeAmplifier(self.config, self._clock, self._seed, rate_hz=rate_hz)
            self._clock.sleep(0.5 / rate_hz)  # between two samples, where rounding cannot move it across one
        amplifier = self._amplifier
        self._clock.sleep(round(rate_hz) / rate_hz)  # past the end of any earlier sweep
        amplifier.flush()
        _take_faults(amplifier, self.config, self._preparation, self._delay_s())
        self._origin_s = self._clock.now() - time_us / 1e6
        self._ahead = np.zeros((0, len(amplifier.labels)))
        if at_rest:
            self._sample(amplifier, SweepReader(self.config, rate_hz, print).lead_in(None))
            amplifier.rest(self._preparation.rest().readings)

    def known_until_us(self) -> float:
        self._preparation.collect_pulses()
        return self._preparation.running_since_s * 1e6

    def take(self, count: int) -> dict[str, Floats]:
        assert self._amplifier is not None
        self._sample(self._amplifier, count - len(self._ahead))
        taken, self._ahead = np.nan_to_num(self._ahead[:count]), self._ahead[count:]
        return dict(zip(self._amplifier.labels, taken.T, strict=True))

    def end(self) -> None:
        self._origin_s = None
        self._preparation.collect_pulses()
        self._preparation.mark_read()

    def _sample(self, amplifier: FakeAmplifier, count: int) -> None:
        self._clock.sleep(count / amplifier.rate_hz)
        while count > 0:
            samples = amplifier.pull()[0]
            self._ahead = np.concatenate([self._ahead, samples])
            count -= len(samples)

    def _evoke(self, train: SeenTrain, response: Response) -> None:
        if self._amplifier is not None and self._origin_s is not None:
            evoke(self._amplifier, self._origin_s, train, response)
