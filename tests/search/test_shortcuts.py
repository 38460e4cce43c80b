"""The pruning, batching and caching behind S_t and G_t, against all pairs worked out in full."""

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF

from safeopt_hil import Optimizer, load_study
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Constraint, Noise, Slope
from safeopt_hil.model import frontier
from safeopt_hil.safety.slopes import Slopes
from safeopt_hil.search import expanders
from safeopt_hil.search.ranking import descending
from tests.search.problems import coordinates, cost_matrix, posterior


@pytest.mark.parametrize("size", [0, 1, 50, 30_000])
@pytest.mark.parametrize("distinct", [1, 7, 10**9])
def test_descending_is_a_stable_sort(size, distinct):
    values = np.random.default_rng(size).integers(distinct, size=size).astype(float)
    values[::11], values[5::500] = -np.inf, np.inf
    batches = list(descending(values, 4, 3000))
    assert [k for batch in batches for k in batch.tolist()] == np.argsort(-values, kind="stable").tolist()
    assert all(0 < len(batch) <= 3000 for batch in batches)


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_cover_and_nearest_whatever_was_asked_before(seed, long, monkeypatch):
    """The values mostly fall and the targets mostly go, as in a run, but now and then both start again."""
    monkeypatch.setattr(frontier, "LONG", 10 if long else 1000)
    rng = np.random.default_rng(seed)
    features = rng.uniform(size=(70, 1 + seed % 3))
    features[1] = features[0]
    axes = [Axis("e", tuple(map(str, range(70))), features=features), Axis("a", (1, 2, 4)), Axis("p", ("u", "v"))]
    space = Space([axes[k] for k in rng.permutation(1 + seed % 3)])
    rates = {"e": Slope(6), "a": Slope(0.2)} | ({"p": Slope(0.3)} if seed % 2 else {})
    constraint = Constraint("g", 1, 1, Noise(0.1), 2, rates, frozenset(["a"] if seed > 3 else []))
    slopes, costs = Slopes(space, constraint), cost_matrix(space, constraint)
    cover, to_targets = frontier.Cover(slopes), frontier.Nearest(slopes)
    for step in range(24):
        if step % 8 == 0:
            values, targets = rng.uniform(0, 2, space.size), np.ones(space.size, dtype=bool)
        values = values - (rng.random(space.size) < 0.15) * rng.uniform(0, 0.5, space.size)
        assert cover(values.copy()).tolist() == ((values[:, None] + costs).min(axis=0) <= 0).tolist()

        targets = targets & (rng.random(space.size) < (1, 0.4, 0.3, 0.2)[step % 4])
        nearest, asked = costs[:, targets].min(axis=1, initial=np.inf), rng.integers(space.size, size=20)
        assert (to_targets.at_least(targets) <= nearest + 1e-12).all()
        np.testing.assert_allclose(to_targets.exactly(asked), nearest[asked], atol=1e-12)


@pytest.mark.parametrize("room", [0.029724695889211672, 0.6816887827112171, 0.6376608842023661])
def test_a_long_axis_is_covered_where_a_scalar_square_rounds_down(room):
    places = np.arange(300)[:, None] / 100
    space = Space([Axis("e", tuple(map(str, range(300))), features=places)])
    cover = frontier.Cover(Slopes(space, Constraint("g", 1, 1, Noise(0.1), 2, {"e": Slope(1.0)})))
    assert cover(np.array([-room] + [np.inf] * 299)).tolist() == (places[:, 0] <= room).tolist()


def hills(signals, **changes):
    """A 30 × 30 grid that is safe around its middle, on which the search soon has little left to certify."""
    model = {"lengthscales": {"x": 0.3, "y": 0.35}, "mean": 0, "sd": 1, "noise": 0.05, "sigmas": 2.5}
    study = load_study(
        {
            "space": {name: {"from": 0, "to": 1, "count": 30} for name in "xy"},
            "seeds": [{"x": 15 / 29, "y": 15 / 29}],
            "objective": {"maximize": "f"},
            "constraints": {name: {"at_least": 0.5, "noise": {"floor": 0.05}} for name in signals},
            "model": dict.fromkeys(signals, model),
            "certificate": "gp",
            "strategy": "safeopt",
            "trials": 400,
        }
        | changes
    )
    points = coordinates(study.space)
    truth = {name: 2 * np.exp(-6 * np.square(points - 0.45 - 0.1 * k).sum(axis=1)) for k, name in enumerate(signals)}
    return study, truth


def run(study, truth):
    """The optimiser after each trial, with the settings tried and their readings."""
    optimizer, rng, tried, readings = Optimizer(study), np.random.default_rng(0), [], []
    while (setting := optimizer.ask()) is not None:
        tried.append(study.space.index(setting))
        readings.append({name: values[tried[-1]] + 0.05 * rng.normal() for name, values in truth.items()})
        optimizer.tell(setting, readings[-1])
        yield optimizer, tried, readings


@pytest.mark.parametrize("signals", ["f", "fg"])
def test_the_gp_expanders_into_the_late_phase(signals):
    study, truth = hills(signals, trials=200)
    prior, counts = RBF([0.3, 0.35])(coordinates(study.space)), []
    for optimizer, tried, readings in run(study, truth):
        if len(tried) % 20:
            continue
        view = optimizer.view
        safe, expected = view.certified, view.certified.copy()
        for name in signals:
            mean, joint = posterior(prior, tried, [each[name] for each in readings], 0.05)
            gain = joint[:, ~safe] / (np.diag(joint) + 0.05**2)[:, None]
            means = mean[~safe] + gain * (view.bounds[name].upper - mean)[:, None]
            expected &= (means - 2.5 * np.sqrt(np.diag(joint)[~safe] - gain * joint[:, ~safe]) >= 0.5).any(axis=1)
        assert view.expanders.tolist() == expected.tolist()
        priorities = np.random.default_rng(len(tried)).random(safe.sum()) - 0.9 * expected[safe]
        first = view.members[np.where(expected[safe], priorities, -1).argmax()] if expected.any() else None
        assert view.first_expander(view.members, priorities) == first
        counts.append(expected.sum())
    assert max(counts) > 100
    assert min(counts) == 0 or len(signals) > 1


def test_a_search_that_is_cut_short_overstates_the_width_and_never_converges_early(monkeypatch):
    study, truth = hills("f", epsilon=0.12)
    monkeypatch.setattr(expanders, "ALWAYS_EXACT", 0)
    monkeypatch.setattr(expanders, "EFFORT", 0)
    overstated = 0
    for optimizer, _, _ in run(study, truth):
        view = optimizer.view
        exact = view.widths[(view.expanders | view.maximisers)[view.certified]].max()
        assert view.certified[view.widest[0]]
        assert view.widest[1] >= exact
        overstated += view.widest[1] > exact
    assert overstated
    assert optimizer.ended == "converged"
    assert exact <= 0.12
