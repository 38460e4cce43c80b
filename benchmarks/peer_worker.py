"""Runs `safeopt` 0.16 inside its own environment: a pickled job on stdin, its pickled result on stdout.

It imports nothing of this project. `benchmarks.peer` describes the job.
"""

import collections
import collections.abc
import pickle
import sys
import time

import numpy as np

collections.Sequence = collections.abc.Sequence
np.float = float

import GPy  # noqa: E402
import safeopt  # noqa: E402


class Intersecting(safeopt.SafeOpt):
    """The package with this project's intervals and safe set. Its GP, G_t, M_t and choice are its own."""

    def __init__(self, *arguments, seed, **options):
        super().__init__(*arguments, **options)
        self.seed = seed
        half = self.beta(0) * np.asarray(self.scaling)
        self.kept = np.tile(np.stack([-half, half], axis=1), (len(self.inputs), 1, 1))  # the prior's interval
        self.kept[seed, :, 0] = np.maximum(self.kept[seed, :, 0], self.fmin)
        self.refuted = 0

    def update_confidence_intervals(self, context=None):
        super().update_confidence_intervals(context)
        new = self.Q.reshape(self.kept.shape)
        both = np.stack([np.maximum(self.kept, new)[..., 0], np.minimum(self.kept, new)[..., 1]], axis=2)
        empty = both[..., :1] > both[..., 1:]
        self.refuted += int(empty.sum())
        self.kept = new[:] = np.where(empty, new, both)

    def compute_safe_set(self):
        self.S[:] = np.all(self.Q[:, ::2] >= self.fmin + 1e-9, axis=1)
        self.S[self.seed] = True


class OutOfTime(Exception):
    pass


class Hurried(safeopt.SafeOpt):
    """The package as it is, but it can be stopped between two of its expander tests."""

    deadline = np.inf

    def _remove_last_data_point(self, gp):
        super()._remove_last_data_point(gp)
        if time.process_time() > self.deadline:
            raise OutOfTime


def build(job, kind=safeopt.SafeOpt, **options):
    points = np.stack(np.meshgrid(*job["axes"], indexing="ij"), axis=-1).reshape(-1, len(job["axes"]))
    first, readings = job["steps"][0]
    gps = [
        GPy.models.GPRegression(
            points[[first]],
            np.array([[reading]]),
            GPy.kern.RBF(points.shape[1], sd**2, job["lengthscales"], ARD=True),
            noise_var=(job["noise"] * sd) ** 2 - 1e-8,  # GPy adds 1e-8 of its own
        )
        for reading, sd in zip(readings, job["sds"], strict=True)
    ]
    return points, kind(gps, points, job["fmin"], beta=job["sigmas"], **options)


def timed(job):
    """The processor time of each step from number `first` on, and whether the last was cut short by `allowance`.

    Step 0 is the construction, with the first reading.
    """
    start = time.process_time()
    points, peer = build(job, Hurried)
    seconds = [time.process_time() - start]
    for number, (index, readings) in enumerate(job["steps"][1:], 1):
        start = time.process_time()
        if number >= job["first"]:
            peer.deadline = min(peer.deadline, start + job["allowance"])
            try:
                peer.optimize()
            except OutOfTime:
                return [*seconds, time.process_time() - start][job["first"] :], True
        peer.add_new_data_point(points[index], np.array([readings]))
        seconds.append(time.process_time() - start)
    return seconds[job["first"] :], False


def sets(job):
    """Before each step: the choice, S_t and the intervals, of the package as it is and as amended.

    The amended copy is given each signal in units of its prior SD, which is how we compare widths.
    """
    points, plain = build(job)
    sds, (seed, first) = np.array(job["sds"]), job["steps"][0]
    scaled = {"sds": sds / sds, "fmin": list(job["fmin"] / sds), "steps": [(seed, first / sds)]}
    _, amended = build(job | scaled, Intersecting, seed=seed)
    found = []
    for index, readings in job["steps"][1:]:
        step = {}
        for name, peer, units in (("plain", plain, 1.0), ("amended", amended, sds)):
            peer.update_confidence_intervals()
            peer.compute_sets()
            choice = (points == peer.get_new_query_point()).all(axis=1).argmax() if peer.S.any() else None
            step[name] = {"choice": choice, "safe": peer.S.copy(), "intervals": peer.Q.copy()}
            if name == "amended" and len(found) % job["full_every"] == 0:
                peer.compute_sets(full_sets=True)
                step[name] |= {"expanders": peer.G.copy(), "maximisers": peer.M.copy()}
            peer.add_new_data_point(points[index], np.array([readings]) / units)
        found.append(step | {"refuted": amended.refuted})
    return found


if __name__ == "__main__":
    task, job = pickle.load(sys.stdin.buffer)
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    pickle.dump({"timed": timed, "sets": sets}[task](job), answer)
