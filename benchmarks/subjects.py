"""The study and the subjects on which the default method is measured."""

import math
from collections.abc import Mapping

import numpy as np

from safeopt_hil import Study, load_study
from safeopt_hil.domain.space import Floats

HEAD_START = 0.23
"""How far, in log amplitude, the target's threshold lies below the side effect's on average. It was set so that the
careful ramp reaches 0.86 of the safe optimum in 300 trials, and nothing else about these subjects was fitted."""


def array_study(
    minutes: float = 25, shape: str = "any", relative: float = 0.25, alive: bool = True, **changes: object
) -> Study:
    """12 electrodes × 100 amplitudes 2% apart × 4 frequencies. Nothing is assumed of electrodes or frequencies."""
    limits = {"amplitude": "712 uA", "charge_per_phase": "150 nC", "rest": "5 s", "rest_after_silence": "0.5 s"}
    return load_study(
        {
            "space": {
                "electrode": {"options": {f"E{row}{side}": [row, side] for row in range(4) for side in range(3)}},
                "amplitude": {"from": "100 uA", "to": "712 uA", "step": "2%"},
                "pulse_width": "200 us",
                "frequency": {"values": ["10 Hz", "20 Hz", "40 Hz", "80 Hz"]},
                "pulses": 4,
            },
            "seeds": [{"electrode": "all", "amplitude": "100 uA", "frequency": "all"}],
            "objective": {"maximize": "target", "scale": 1},
            "constraints": {
                "side": {
                    "at_most": 0.3,
                    "noise": {"floor": 0.01, "relative": relative, "shape": shape},
                    "slopes": {"amplitude": "0.5 per 10%"},
                    "worsens_with": ["amplitude"],
                }
                | ({"alive": {"signal": "artifact", "at_least": 0.1}} if alive else {})
            },
            "limits": limits | {"duration": f"{minutes} min"},
        }
        | changes
    )


class KinkedCurves:
    """Means that are exactly flat, and then rise in a straight line with ln amplitude, up to a plateau.

    `_curves` has for each signal, over D: how far a setting lies above its threshold, the slope, and the plateau.
    """

    def __init__(self, study: Study, rng: np.random.Generator, drift: float) -> None:
        self._space, self._noise, self._rng = study.space, study.constraints[0].noise, rng
        self._fall_per_s = -math.log1p(-drift) / 3600
        self._curves: dict[str, Floats] = {}

    def truth(self, time_s: float = 0.0) -> dict[str, Floats]:
        fall = self._fall_per_s * time_s
        return {name: top * np.clip((above + fall) * slope, 0, 1) for name, (above, slope, top) in self._curves.items()}

    def means(self, setting: Mapping[str, object], time_s: float = 0.0) -> dict[str, float]:
        index, fall = self._space.index(setting), self._fall_per_s * time_s
        at = {name: curve[:, index].tolist() for name, curve in self._curves.items()}
        return {name: top * min(max((above + fall) * slope, 0), 1) for name, (above, slope, top) in at.items()}

    def at_rest(self) -> dict[str, float]:
        return {signal: self._noise.floor * self._rng.normal() for signal in (*self._curves, "artifact")}

    def sample(self, setting: Mapping[str, object], time_s: float = 0.0) -> dict[str, float]:
        readings = {"artifact": self._rng.uniform(0.95, 1.05)}
        for signal, mean in self.means(setting, time_s).items():
            readings[signal] = mean * self._gain(signal) + self._noise.floor * self._rng.normal()
        return readings

    def _gain(self, signal: str) -> float:
        return math.exp(self._noise.relative * self._normal(signal) - self._noise.relative**2 / 2)

    def _normal(self, signal: str) -> float:
        return self._rng.normal()


class Kinked(KinkedCurves):
    """Exactly flat, then rising at once by 0.25 to 0.5 per 10%: no warning at all. For `array_study`."""

    head_start = HEAD_START

    def __init__(self, study: Study, seed: int, all_or_none: bool = False, drift: float = 0.0) -> None:
        super().__init__(study, rng := np.random.default_rng([seed, 1]), drift)
        space, self._all_or_none = study.space, all_or_none
        places = space.axis("electrode").features
        assert places is not None
        alike = 0.85 * np.exp(-np.square(places[:, None] - places).sum(axis=2) / (2 * 1.2**2)) + 0.15 * np.eye(12)
        side, target, height = (np.linalg.cholesky(alike) @ rng.normal(size=(12, 3))).T[:, :, None, None]
        amplitude, frequency = np.log(space.axis("amplitude").numbers / 100)[:, None], np.linspace(-1, 1, 4)
        threshold = np.maximum(rng.uniform(0.7, 1.1) + 0.22 * side, 0.3) - 0.04 * frequency
        plateau = (1 - 0.1 / (1 + np.exp(-2 * height))) * (1 - 0.08 * (frequency - rng.uniform(-1, 1)) ** 2)

        def curve(start: Floats, top: Floats | float) -> Floats:
            slope = rng.uniform(0.25, 0.5, (12, 1, 1)) / math.log(1.1)
            return np.array(np.broadcast_arrays(amplitude - start, slope, top)).reshape(3, -1)

        self._curves = {
            "side": curve(threshold, 1.0),
            "target": curve(threshold - self.head_start + 0.2 * target, plateau),
        }

    def _gain(self, signal: str) -> float:
        size = 1 + self._noise.relative**2
        return size * (self._rng.random() < 1 / size) if self._all_or_none else super()._gain(signal)


class Rectified(Kinked):
    """As `Kinked`, but the side effect comes first on about half of the electrodes, as in the simulated spinal cord."""

    head_start = 0.0
