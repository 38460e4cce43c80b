"""Pilot tables with a known truth. The largest mean is 1, and slopes are per 10% of amplitude."""

import math

import numpy as np


def logistic(x, slope):
    return 1 / (1 + np.exp(-4 * slope / math.log(1.1) * x))


def ramp(x, slope):
    return np.clip(0.5 + slope / math.log(1.1) * x, 0, 1)


def write_pilot(path, seed, *, curve=logistic, slope=0.5, relative=0.25, step=0.03, repeats=2, sites=2, fails=False):
    """With `fails`, a response is all or none, with the same mean and spread."""
    rng = np.random.default_rng(seed)
    amplitudes = np.repeat(np.round(np.exp(np.arange(math.log(80), math.log(400), step))), repeats)
    lines = ["electrode,amplitude_uA,trunk"]
    for site in range(sites):
        means = curve(np.log(amplitudes / rng.uniform(150, 220)), slope)
        if fails:
            factors = (1 + relative**2) * (rng.random(len(means)) < 1 / (1 + relative**2))
        else:
            factors = np.exp(relative * rng.standard_normal(len(means)) - relative**2 / 2)
        readings = means * factors + 0.01 * rng.standard_normal(len(means))
        lines += [f"E{site},{a:g},{y:.5f}" for a, y in zip(amplitudes, readings, strict=True)]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path
