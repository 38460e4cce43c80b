import itertools
import math

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

from safeopt_hil import InputError, Optimizer, StudyError, load_study
from safeopt_simulators import gp_sample
from safeopt_simulators.gp_sample import GpSample
from safeopt_simulators.reachable import reachable

PLACES = {"a": [0, 0], "b": [0.1, 0.2], "c": [0.4, 0.1], "d": [0.3, 0.3]}
MIXED = {"x": {"values": [0, 0.05, 0.1, 0.2, 0.25, 0.4, 0.5]}, "place": {"options": PLACES}, "kind": ["p", "q"], "z": 1}


def study_of(space, constraints=None, model=None, **keys):
    seed = dict.fromkeys(space, "all")
    constraints = constraints or {"f": {"at_least": -0.5}}
    model = model or {"lengthscales": {"kind": 5, "x": 0.3, "place": 1}, "mean": 0, "sd": 1, "noise": 0.05}
    models = dict.fromkeys(["f", *constraints], model)
    base = {"space": space, "seeds": [seed], "objective": "f", "constraints": constraints, "model": models}
    return load_study({**base, "certificate": "lipschitz", **keys})


def distance(axis, a, b):
    if axis.ordered:
        return abs(a - b)
    return float(a != b) if axis.features is None else math.dist(PLACES[a], PLACES[b])


def costs(space, slopes):
    settings = [space.setting(index) for index in range(space.size)]
    varied = [axis for axis in space.axes if len(axis) > 1]
    return np.array(
        [[sum(slopes[k.name] * distance(k, a[k.name], b[k.name]) for k in varied) for b in settings] for a in settings]
    )


@pytest.mark.parametrize(("kernel", "factor"), [("se", RBF(0.5)), ("matern32", Matern(0.5, nu=1.5)), ("linear", None)])
def test_draws_have_the_prior_mean_and_covariance(kernel, factor):
    xs = [0, 0.3, 0.9]
    model = {"kernel": kernel, "lengthscales": 0.5, "mean": 1, "sd": 2, "noise": 0.1}
    study = study_of({"x": {"values": xs}, "place": {"options": PLACES}}, model=model)
    parts = [np.array(xs)[:, None], np.array(list(PLACES.values()))]
    expected = 4 * np.kron(*(factor(part) if factor else DotProduct(1)(part / 0.5) for part in parts))
    draws = np.array([GpSample(study, seed).values["f"] for seed in range(1500)])
    sds = np.sqrt(np.diag(expected))
    assert np.abs((draws.mean(axis=0) - 1) / sds).max() < 0.1
    assert np.abs((np.cov(draws.T) - expected) / np.outer(sds, sds)).max() < 0.12


@pytest.mark.parametrize(("kernel", "reference"), [("se", RBF(0.1)), ("matern12", Matern(0.1, nu=0.5))])
def test_an_axis_root_gives_back_the_kernel(kernel, reference):
    model = {"kernel": kernel, "lengthscales": 0.1, "noise": 0.1, "sd": 1}
    study = study_of({"x": {"from": 0, "to": 1, "count": 300}}, model=model)
    root = gp_sample._root(study, "f", axis := study.space.axis("x"))
    np.testing.assert_allclose(root.T @ root, reference(axis.numbers[:, None]), atol=1e-9)


def test_a_long_axis_is_drawn_if_smooth_and_refused_if_rough():
    space, model = {"x": {"from": 0, "to": 1, "count": 100_000}}, {"lengthscales": 0.2, "noise": 0.1, "sd": 1}
    assert 0.5 < GpSample(study_of(space, model=model)).slopes["f"]["x"] < 30
    with pytest.raises(StudyError, match="too rough"):
        GpSample(study_of(space, model={**model, "kernel": "matern12"}))


@pytest.mark.parametrize("seed", range(4))
def test_slopes_hold_for_every_pair_and_none_could_be_smaller(seed):
    sample = GpSample(study := study_of(MIXED), seed)
    change, slopes = np.abs(np.subtract.outer(*[sample.values["f"]] * 2)), sample.slopes["f"]
    assert set(slopes) == {"x", "place", "kind"}
    assert (change <= costs(study.space, slopes) + 1e-12).all()
    for name in slopes:
        assert (change > costs(study.space, {**slopes, name: 0.999 * slopes[name]})).any()


def test_the_reachable_set_and_its_optimum_match_the_definition():
    study = study_of(MIXED, {"f": {"at_least": -1}, "g": {"at_most": 1.2}})
    sizes = set()
    for seed, epsilon in itertools.product(range(12), (0.0, 0.3)):
        sample = GpSample(study, seed)
        f, g = sample.values["f"], sample.values["g"]
        if not len(candidates := np.flatnonzero((f >= -1) & (g <= 1.2))):
            continue
        start = int(candidates[seed % len(candidates)])
        to_f, to_g = (costs(study.space, sample.slopes[name]) for name in "fg")
        members = {start}
        for _ in f:
            members |= {
                z
                for z in range(len(f))
                if any(f[x] - epsilon - to_f[x, z] >= -1 for x in members)
                and any(g[x] + epsilon + to_g[x, z] <= 1.2 for x in members)
            }
        assert set(np.flatnonzero(sample.reachable(epsilon, [start]))) == members
        assert sample.optimum(epsilon, [study.space.setting(start)]) == f[list(members)].max()
        assert sample.safe[list(members)].all()
        sizes.add(len(members))
    assert len(sizes) > 4  # the cases are not all trivial


def test_reach_follows_worsens_with_and_never_takes_in_what_is_unsafe():
    constraint = {"at_most": 1, "slopes": {"x": 0.3}, "worsens_with": ["x"]}
    model = {"noise": 0.1, "sd": 1}
    study = study_of({"x": {"from": 0, "to": 5, "step": 1}}, {"f": constraint}, model, seeds=[{"x": 2}])
    assert reachable(study, {"f": np.array([0.9, 0.9, 0.9, 0.9, 0, 0])}).tolist() == [1, 1, 1, 0, 0, 0]
    assert reachable(study, {"f": np.array([0, 0, 0.5, 0.6, 2, 2])}).tolist() == [1, 1, 1, 1, 0, 0]


def test_readings_scatter_about_the_values_and_repeat_with_the_seed():
    sample = GpSample(study := study_of(MIXED), 3)
    readings = [sample.sample(study.space.setting(9))["f"] for _ in range(2000)]
    assert np.mean(readings) == pytest.approx(sample.truth()["f"][9], abs=0.005)
    assert np.std(readings) == pytest.approx(0.05, rel=0.06)
    assert GpSample(study, 3).sample(study.space.setting(9))["f"] == readings[0]


def test_a_weighted_objective_has_its_own_prior():
    models = {"objective": {"mean": 2, "sd": 3}, "g": {"sd": 1, "noise": 0.1}}
    space, constraints = {"x": {"values": [0, 1]}}, {"g": {"at_most": 1}}
    base = {"space": space, "seeds": [{"x": 0}], "objective": {"weights": {"a": 1, "b": -2}}, "certificate": "gp"}
    study = load_study({**base, "constraints": constraints, "model": models})
    sums = [study.objective.value(GpSample(study, seed).values)[0] for seed in range(800)]
    assert (np.mean(sums), np.std(sums)) == pytest.approx((2, 3), abs=0.3)


def test_an_optimizer_with_the_true_slopes_stays_within_reach():
    model = {"lengthscales": 0.2, "sd": 1, "mean": 0, "noise": 0.02, "sigmas": 4}
    sample = GpSample(
        study_of({"x": {"from": 0, "to": 1, "count": 100}}, model=model, strategy="safeopt", trials=40), 1
    )
    start = [sample.values["f"].argmax()]
    optimizer = Optimizer(sample.study(start))
    while setting := optimizer.ask():
        optimizer.tell(setting, sample.sample(setting))
    assert not (optimizer.view.certified & ~sample.reachable(0, start)).any()
    assert not (sample.reachable(0.3, start) & ~optimizer.view.certified).any()
    with pytest.raises(InputError, match="at least one seed"):
        sample.study([])
