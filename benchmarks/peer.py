"""The `safeopt` package, in an environment of its own, and smooth problems that both it and we can be given."""

import math
import os
import pickle
import subprocess
import sys
import venv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from safeopt_hil import Optimizer
from safeopt_hil.domain.space import Floats

HOME = Path(__file__).parent.parent / ".venv-peer"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
Step = tuple[int, list[float]]
"""A setting's number, and the reading of each signal there."""


@dataclass(frozen=True)
class Problem:
    """Draws from a squared-exponential GP on a grid over the unit cube, bent so that the middle setting is safe.

    Attributes:
        limits: For each signal, its lower limit in prior SDs, or −∞. The first signal is the objective.
        noise: In prior SDs.
        sds: Each signal's prior SD; 1 if not given.
        roughness: The model's lengthscale over the truth's. Above 1, the model is wrong.
    """

    shape: tuple[int, ...]
    lengthscale: float
    limits: tuple[float, ...] = (0.0,)
    noise: float = 0.05
    sigmas: float = 3.0
    seed: int = 0
    sds: tuple[float, ...] = ()
    roughness: float = 1.0

    @property
    def signals(self) -> dict[str, float]:
        """Each signal's prior SD."""
        return {f"f{k}": sd for k, sd in enumerate(self.sds or [1.0] * len(self.limits))}

    @property
    def lengthscales(self) -> list[float]:
        """A little different on each axis, so that few widths tie."""
        return [self.lengthscale * (1 + 0.07 * k) for k in range(len(self.shape))]

    @cached_property
    def axes(self) -> list[Floats]:
        return [np.linspace(0, 1, count) for count in self.shape]

    @property
    def start(self) -> int:
        return int(np.ravel_multi_index([count // 2 for count in self.shape], self.shape))

    def study(self, trials: int, **changes: Any) -> dict[str, Any]:
        names = [f"x{k}" for k in range(len(self.shape))]
        return {
            "space": {name: {"values": axis.tolist()} for name, axis in zip(names, self.axes, strict=True)},
            "seeds": [{name: float(axis[len(axis) // 2]) for name, axis in zip(names, self.axes, strict=True)}],
            "objective": {"maximize": "f0"},
            "constraints": {
                name: {"at_least": limit * sd, "noise": {"floor": self.noise * sd}}
                for (name, sd), limit in zip(self.signals.items(), self.limits, strict=True)
                if limit > -math.inf
            },
            "model": {
                name: {
                    "kernel": "se",
                    "lengthscales": dict(zip(names, self.lengthscales, strict=True)),
                    "mean": 0,
                    "sd": sd,
                    "noise": self.noise * sd,
                    "sigmas": self.sigmas,
                }
                for name, sd in self.signals.items()
            },
            "certificate": "gp",
            "strategy": "safeopt",
            "trials": trials,
        } | changes

    def read(self, index: int, rng: np.random.Generator) -> list[float]:
        """One noisy reading of each signal."""
        offset = self._scaled(index) - self._scaled(self.start)
        bend = (2.0 - self._draws(0 * offset)) * math.exp(-offset @ offset / 2)
        values = self._draws(offset) + bend + self.noise * rng.normal(size=len(self.limits))
        return [float(value) * sd for value, sd in zip(values, self.signals.values(), strict=True)]

    def steps(self, optimizer: Optimizer) -> Iterator[Step]:
        """Ask and tell until the search ends, giving each step just before it is told."""
        rng = np.random.default_rng(self.seed)
        while (setting := optimizer.ask()) is not None:
            index = optimizer.study.space.index(setting)
            yield index, (readings := self.read(index, rng))
            optimizer.tell(setting, dict(zip(self.signals, readings, strict=True)))

    def _scaled(self, index: int) -> Floats:
        at = np.array(np.unravel_index(index, self.shape))
        return np.asarray(at / (np.array(self.shape) - 1) / self.lengthscales * self.roughness)

    def _draws(self, point: Floats) -> Floats:
        frequencies, phases = self._waves
        return np.asarray(np.cos(frequencies @ point + phases).sum(axis=1) * math.sqrt(2 / phases.shape[1]))

    @cached_property
    def _waves(self) -> tuple[Floats, Floats]:
        rng, size = np.random.default_rng([self.seed, 1]), (len(self.limits), 200)
        return rng.normal(size=(*size, len(self.shape))), rng.uniform(0, 2 * np.pi, size)


def run_peer(task: str, problem: Problem, steps: Sequence[Step], **options: Any) -> Any:
    """Take the package through these steps on one thread. `task` names a function of peer_worker.py."""
    sds = list(problem.signals.values())
    job = {
        "axes": [axis.tolist() for axis in problem.axes],
        "lengthscales": problem.lengthscales,
        "fmin": [limit * sd for limit, sd in zip(problem.limits, sds, strict=True)],
        "sds": sds,
        "noise": problem.noise,
        "sigmas": problem.sigmas,
        "steps": list(steps),
    }
    done = subprocess.run(
        [_python(), "-P", "-W", "ignore", Path(__file__).with_name("peer_worker.py")],
        input=pickle.dumps((task, job | options)),
        stdout=subprocess.PIPE,
        env=os.environ | ONE_THREAD | {"MPLBACKEND": "agg"},
        check=True,
    )
    return pickle.loads(done.stdout)


def _python() -> Path:
    """The peer's interpreter, installed on first use. The package's own requirements can no longer be met."""
    python, ready = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), HOME / "ready"
    if not ready.exists():
        print(f"Installing safeopt 0.16 in {HOME}", file=sys.stderr)
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
        for packages in (["GPy", "future", "matplotlib"], ["--no-deps", "safeopt==0.16"]):
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], stdout=sys.stderr, check=True)
        ready.touch()
    return python
