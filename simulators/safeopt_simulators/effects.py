"""How the shape of a train changes what one amplitude recruits."""

import math
from collections.abc import Callable

import numpy as np

from safeopt_hil.domain.space import Axis, Value
from safeopt_hil.domain.waveform import Waveform

Effect = Callable[[Value], tuple[float, float]]
"""For an axis's value: the log of the factor by which it lowers the threshold, and the share of the plateau lost."""


UNDONE = 0.1
"""In ln threshold, what an equal second phase undoes of the first. A weaker one undoes less."""
SUMMATION = {False: 0.15, True: 0.3}
"""A burst of n pulses needs n to the minus this of one pulse's current; by whether they are monophasic."""


def waveform_shift(waveform: Waveform) -> float:
    """The log of the factor by which it lowers thresholds, against one symmetric pulse. A ramp ends as strong."""
    spared = 1.0 if waveform.monophasic else 1 - 1 / waveform.asymmetry
    return UNDONE * spared + SUMMATION[waveform.monophasic] * math.log(waveform.burst)


def draw_effect(axis: Axis, rng: np.random.Generator, *, rising: bool) -> Effect:
    """One motor pool's dependence on an axis. If `rising`, turning the axis up never recruits less."""
    middle = axis.values[len(axis) // 2]
    u, v, w = rng.random(3).tolist()

    def width(value: Value) -> tuple[float, float]:
        """Weiss's strength-duration law, with a chronaxie of 100 to 300 us."""
        chronaxie_us = 100 + 200 * u
        return -math.log1p(chronaxie_us / max(float(value), 1e-9)), 0.0

    def frequency(value: Value) -> tuple[float, float]:
        """Summation lowers the threshold a little. The plateau is highest at a frequency of the pool's own."""
        low, high = math.log(axis.numbers[0]), math.log(axis.numbers[-1])
        octaves = (math.log(float(value)) - low - v * (high - low)) / math.log(2)
        loss = (0.2 + 0.3 * w) * -math.expm1(-(octaves**2) / 2)
        return 0.12 * u * math.log(float(value)), 0.0 if rising and octaves > 0 else loss

    def pulses(value: Value) -> tuple[float, float]:
        """The first few pulses add most."""
        return -(0.05 + 0.15 * u) / float(value), 0.3 * v * max(1 / float(value) - 1 / axis.numbers[-1], 0.0)

    def gap(value: Value) -> tuple[float, float]:
        """With no gap, the second phase undoes part of the first."""
        return -0.15 * u * math.exp(-float(value) / 100), 0.0

    def polarity(value: Value) -> tuple[float, float]:
        """Leading with the anodic phase takes 10 to 50% more current."""
        return -math.log(1.1 + 0.4 * u) * (value == "anodic" and not rising), 0.0

    laws = {"pulse_width": width, "frequency": frequency, "pulses": pulses, "gap": gap, "polarity": polarity}
    law = laws[axis.name]
    at_middle = law(middle)[0]

    def effect(value: Value) -> tuple[float, float]:
        shift, loss = law(value)
        return shift - at_middle, loss

    return effect
