"""S_t, G_t, M_t and the choice made, against the paper's definitions read literally."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF

from safeopt_hil import Optimizer, load_study
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Constraint, Noise, Slope
from safeopt_hil.model import distance_transform as sweep
from safeopt_hil.model.distance_transform import spread
from safeopt_hil.safety.slopes import Slopes
from tests.search.problems import coordinates, cost_matrix, ladder, noisy, posterior, rising

NOISE, SIGMAS = 0.05, 3.0


def random_problem(seed, certificate):
    """One or two constraints in either direction; the first is on the objective."""
    rng = np.random.default_rng(seed)
    space = {name: {"from": 0, "to": 1, "count": int(rng.integers(7, 12))} for name in "xy"}
    if seed % 3 == 0:
        space["y"] = {"options": {f"o{k}": rng.uniform(0, 0.5, 2).tolist() for k in range(8)}}
    signs = {"f": -1} if seed % 2 else {"f": -1, "g": 1}
    model = {"kernel": "se", "lengthscales": {"x": 0.4, "y": 0.4}, "mean": 0, "sd": 1, "noise": NOISE, "sigmas": SIGMAS}
    base = {
        "space": space,
        "seeds": [{"x": 0, "y": "all"}],
        "objective": {"maximize": "f"},
        "constraints": {
            name: {"at_most" if sign > 0 else "at_least": 0, "noise": {"floor": NOISE}, "slopes": {"x": 3, "y": 3}}
            for name, sign in signs.items()
        },
        "model": dict.fromkeys(signs, model),
        "certificate": certificate,
        "strategy": "safeopt",
    }
    grid = load_study(base).space
    covariance = RBF(0.4)(coordinates(grid))
    root = np.linalg.cholesky(covariance + 1e-8 * np.eye(grid.size))
    start = int(rng.integers(grid.size))
    truth = {}
    for name, sign in signs.items():
        sample = root @ rng.normal(size=grid.size)
        truth[name] = sample + covariance[start] * (-1.8 * sign - sample[start])
    return load_study(base | {"seeds": [grid.setting(start)]}), covariance, truth, rng


@pytest.mark.parametrize("certificate", ["lipschitz", "gp"])
@pytest.mark.parametrize("seed", range(12))
def test_the_sets_and_the_choice(seed, certificate):
    study, covariance, truth, rng = random_problem(seed, certificate)
    optimizer, size = Optimizer(study, enforce=False), study.space.size
    seeds = np.isin(np.arange(size), study.seeds)
    costs = cost_matrix(study.space, study.constraints[0])
    # Each signal is turned so that safe means at least 0, as in the paper.
    turn = {constraint.signal: -constraint.sign for constraint in study.constraints}
    lower = {name: np.where(seeds, 0.0, -SIGMAS) for name in turn}
    upper = {name: np.full(size, SIGMAS) for name in turn}
    safe, tried, values = seeds, [], {name: [] for name in turn}
    for _ in range(25):
        index = study.space.index(optimizer.ask())
        readings = {name: truth[name][index] + NOISE * rng.normal() for name in turn}
        optimizer.tell(study.space.setting(index), readings)
        tried.append(index)
        passed, posteriors = {}, {}
        for name in turn:
            values[name].append(turn[name] * readings[name])
            mean, joint = posteriors[name] = posterior(covariance, tried, values[name], NOISE)
            half = SIGMAS * np.sqrt(np.diag(joint))
            lower[name], upper[name] = np.maximum(lower[name], mean - half), np.minimum(upper[name], mean + half)
            empty = lower[name] > upper[name]
            lower[name][empty], upper[name][empty] = (mean - half)[empty], (mean + half)[empty]
            passed[name] = (
                lower[name] >= 0 if certificate == "gp" else (lower[name][:, None] >= costs)[safe].any(axis=0)
            )
        safe = seeds | np.all(list(passed.values()), axis=0)

        if certificate == "lipschitz":
            reach = [(upper[name][:, None] >= costs)[:, ~safe & ~passed[name]].any(axis=1) for name in turn]
            expanders = safe & np.any(reach, axis=0)
        else:
            expanders = safe.copy()
            for name in turn:
                for x in safe.nonzero()[0]:
                    mean, joint = posteriors[name]
                    mean, joint = (
                        mean + (shift := posterior(joint, [x], [upper[name][x] - mean[x]], NOISE))[0],
                        shift[1],
                    )
                    expanders[x] &= (mean - SIGMAS * np.sqrt(np.diag(joint)) >= 0)[~safe].any()
        maximisers = safe & (upper["f"] >= lower["f"][safe].max())
        widths = np.max([upper[name] - lower[name] for name in turn], axis=0)

        view = optimizer.view
        assert view.certified.tolist() == safe.tolist()
        assert view.expanders.tolist() == expanders.tolist()
        assert view.maximisers.tolist() == maximisers.tolist()
        assert widths[study.space.index(optimizer.ask())] == pytest.approx(widths[expanders | maximisers].max())
        assert lower["f"][study.space.index(optimizer.best())] == pytest.approx(lower["f"][safe].max())
    assert [optimizer.witnesses(setting) is not None for setting in view.settings] == safe.tolist()
    assert safe.sum() > 1


@pytest.mark.parametrize("seed", range(3))
def test_expanders_and_maximisers_under_the_measured_certificate(seed):
    study, rng = ladder(strategy="safeopt"), np.random.default_rng(seed)
    optimizer, costs = Optimizer(study), cost_matrix(study.space, study.constraints[0])
    sizes = set()
    for _ in range(80):
        setting = optimizer.ask()
        means = {"target": rising(setting["amplitude"], 102), "side": rising(setting["amplitude"], 104 + 6 * seed)}
        optimizer.tell(setting, {name: noisy(rng, mean) for name, mean in means.items()})
        view = optimizer.view
        safe, target, side = view.certified, view.bounds["target"], view.bounds["side"]
        expanders = safe & (side.lower[:, None] + costs <= 0.3)[:, ~safe].any(axis=1)
        maximisers = safe & (target.upper >= target.lower[safe].max())
        assert view.expanders.tolist() == expanders.tolist()
        assert view.maximisers.tolist() == maximisers.tolist()
        assert view.widest[1] == view.widths[(expanders | maximisers)[safe]].max()
        sizes.add((expanders.sum(), maximisers.sum()))
    assert len(sizes) > 2


@pytest.mark.parametrize("seed", range(20))
def test_the_sweep_is_the_minimum_over_all_pairs(seed, monkeypatch):
    monkeypatch.setattr(sweep, "PIECE", (1 << 20, 50, 7)[seed % 3])
    monkeypatch.setattr(sweep, "RUN", (256, 2)[seed % 2])
    rng = np.random.default_rng(seed)
    long = 40 if seed % 4 == 0 else 5
    axes = [
        Axis("a", tuple(np.cumsum(rng.uniform(0.1, 1, 3)).tolist())),
        Axis("b", tuple("pqrs"), features=rng.normal(size=(4, 2))),
        Axis("c", tuple(np.cumsum(rng.uniform(0.1, 1, long)).tolist())),
        Axis("d", tuple("uvwx")),
    ]
    space = Space([axes[k] for k in rng.permutation(4)])
    slopes = {name: Slope(rng.uniform(0, 2), name == "c") for name in "abcd" if rng.random() < 0.75}
    constraint = Constraint("g", 1, 1, Noise(0.1), 2, slopes, frozenset(name for name in "ac" if rng.random() < 0.5))
    values = np.where(rng.random(space.size) < 0.1, rng.normal(size=space.size), np.inf)
    costs, fast = cost_matrix(space, constraint), Slopes(space, constraint)

    np.testing.assert_allclose(spread(fast, values.copy()), (values[:, None] + costs).min(axis=0), atol=1e-12)
    np.testing.assert_allclose(spread(fast, values.copy(), inward=True), (values + costs).min(axis=1), atol=1e-12)
    for inward, row in ((False, costs[7]), (True, costs[:, 7])):
        near, found = fast.within(7, 2.5, inward=inward)
        assert near.tolist() == (row < 2.5).nonzero()[0].tolist()
        np.testing.assert_allclose(found, row[near], atol=1e-12)
    np.testing.assert_allclose([fast.cost(space.positions(7), space.positions(z)) for z in range(space.size)], costs[7])


def test_the_search_stops_once_every_interval_is_narrower_than_epsilon():
    study, _, truth, rng = random_problem(1, "lipschitz")
    optimizer = Optimizer(replace(study, epsilon=0.25, trials=1000))
    while (setting := optimizer.ask()) is not None:
        optimizer.tell(setting, {"f": truth["f"][study.space.index(setting)] + NOISE * rng.normal()})
    view = optimizer.view
    assert optimizer.ended == "converged"
    assert (view.bounds["f"].upper - view.bounds["f"].lower)[view.expanders | view.maximisers].max() <= 0.25
    assert truth["f"][study.space.index(optimizer.best())] >= truth["f"][view.certified].max() - 0.25
