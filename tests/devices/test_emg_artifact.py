"""How often noise passes for an artifact, or hides one. `python -m tests.devices.test_emg_artifact N` prints rates."""

import sys

import numpy as np
import pytest

from safeopt_devices import DeviceError, Train
from safeopt_devices.emg.events import quiet_samples
from safeopt_devices.emg.muscle import MuscleReader
from safeopt_devices.lsl.config import LslConfig

PULSE = Train(channel=0, amplitude_ua=500, width_us=200, gap_us=0, period_us=50_000, pulses=1)
CONFIG = LslConfig(
    driver="lsl",
    signals={"trunk": {"divisor": 2000}},
    window={"from": "3 ms", "to": "13 ms"},
    marker={"channel": "sync", "jump": 1},
    clips_at=10_000,
)
NOISES = {
    "white": lambda white, phase: white,
    "hum": lambda white, phase: white + 100 * np.sin(50 * phase),
    "spiky hum": lambda white, phase: white + 100 * np.sin(30 * phase) ** 100,
    "drift": lambda white, phase: white + np.cumsum(white[::-1]) / 3,
    "coarse converter": lambda white, phase: 5 * np.round(white / 6),
}
"""By name: the noise, given white noise of SD 1 and 2π × the time."""
HEALTHY_ARTIFACT = 25
"""In standard deviations of the white noise."""


def shown(noise, artifact, rate_hz, trials):
    """In how many of these trials an artifact is found at the pulse."""
    rng, muscle, start = np.random.default_rng(0), MuscleReader(CONFIG, "trunk", rate_hz), quiet_samples(rate_hz)
    times, count = np.arange(start + muscle.last + 1) / rate_hz, 0
    for _ in range(trials):
        trace = NOISES[noise](rng.standard_normal(len(times)), 2 * np.pi * (times + rng.random()))
        trace[start : start + 2] += artifact / 2, -artifact / 2
        try:
            count += muscle.artifact(trace, np.array([start]), PULSE) > 0
        except DeviceError:  # a deflection elsewhere, which is no artifact at the pulse either
            continue
    return count


@pytest.mark.parametrize("rate_hz", [1000, 5000])
@pytest.mark.parametrize("noise", NOISES)
def test_a_lead_that_is_off_shows_no_artifact(noise, rate_hz):
    assert shown(noise, 0, rate_hz, 200) == 0


@pytest.mark.parametrize("rate_hz", [1000, 5000])
@pytest.mark.parametrize(
    ("noise", "artifact"), [("white", HEALTHY_ARTIFACT), ("drift", HEALTHY_ARTIFACT), ("hum", 400)]
)
def test_a_healthy_sweep_keeps_its_artifact(noise, artifact, rate_hz):
    assert shown(noise, artifact, rate_hz, 200) == 200


if __name__ == "__main__":
    total = int(sys.argv[1])
    print(f"healthy, lost: {total - shown('white', HEALTHY_ARTIFACT, 2000, total)} of {total}")
    for name in NOISES:
        print(f"lead off with {name}, shown: {shown(name, 0, 2000, total // 15)} of {total // 15}")
