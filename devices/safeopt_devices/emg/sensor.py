"""What every raw-EMG sensor is built on."""

from collections.abc import Mapping

from safeopt_devices.emg.reader import SweepReader
from safeopt_devices.emg.settings import EmgSettings
from safeopt_devices.host import Host
from safeopt_devices.sweeps import Sweeps


class EmgSensor:
    """A subclass calls `start_reader` as it opens, and gives each trial's samples to `reader`. Its sweeps are kept."""

    reader: SweepReader
    _host: Host

    def start_reader(self, config: EmgSettings, host: Host, rate_hz: float, unit: str = "") -> None:
        """`unit` is what the amplifier calls the unit of its samples. The study's own word comes first."""
        self._host = host
        self.reader = SweepReader(config, rate_hz, self._say, config.unit or unit)

    def raw_sweeps(self, trial: int) -> Mapping[str, Sweeps]:
        return self.reader.raw_sweeps(trial)

    def _say(self, text: str) -> None:
        if self._host.operator is not None:
            self._host.operator.say(text)
