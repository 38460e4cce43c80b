import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern
from threadpoolctl import threadpool_info, threadpool_limits

from safeopt_hil import Optimizer, StudyError, load_study
from safeopt_hil.domain.observation import Observation
from safeopt_hil.model.beliefs import Beliefs
from tests.search.problems import coordinates, ladder


def study_of(space, model, certificate="measured", limit=-50):
    first = {name: axis.get("from", "o0") for name, axis in space.items()}
    return load_study(
        {
            "space": space,
            "seeds": [first],
            "objective": {"maximize": "f"},
            "constraints": {"f": {"at_least": limit, "noise": {"floor": 0.1}, "slopes": dict.fromkeys(space, 100)}},
            "model": {"f": model},
            "certificate": certificate,
            "trials": 1000,
        }
    )


def options(count, features):
    rng = np.random.default_rng(count)
    return {"options": {f"o{k}": rng.uniform(size=features).tolist() for k in range(count)}}


GRID = {"x": {"from": 0, "to": 1, "count": 12}, "e": options(7, 2), "y": {"from": -2, "to": 2, "count": 15}}
LIST = {"e": options(400, 3)}


@pytest.mark.parametrize(
    ("space", "kernel", "lengthscales", "reference"),
    [
        (GRID, "se", {"x": 0.3, "e": [0.5, 0.2], "y": 1.1}, RBF([0.3, 0.5, 0.2, 1.1])),
        (LIST, "matern12", {"e": 0.4}, Matern(0.4, nu=0.5)),
        (LIST, "matern32", {"e": 0.4}, Matern(0.4, nu=1.5)),
        (LIST, "matern52", {"e": [0.4, 0.3, 0.9]}, Matern([0.4, 0.3, 0.9], nu=2.5)),
        (LIST, "linear", {}, DotProduct(1.0)),
    ],
)
def test_agrees_with_scikit_learn_after_1000_readings(space, kernel, lengthscales, reference):
    study = study_of(space, {"kernel": kernel, "lengthscales": lengthscales, "mean": 0.5, "sd": 2, "noise": 0.05})
    rng, points = np.random.default_rng(0), coordinates(study.space)
    tried = rng.integers(study.space.size, size=1000)
    values = np.sin(3 * points[tried].sum(axis=1)) + 0.05 * rng.normal(size=1000)
    optimizer = Optimizer(study)
    for index, value in zip(tried, values, strict=True):
        optimizer.tell(optimizer.view.settings[index], {"f": value})

    expected = GaussianProcessRegressor(4.0 * reference, alpha=0.05**2, optimizer=None).fit(points[tried], values - 0.5)
    mean, sd = expected.predict(points, return_std=True)
    np.testing.assert_allclose(optimizer.view.bounds["f"].mean, mean + 0.5, atol=1e-8, rtol=0)
    np.testing.assert_allclose(optimizer.view.bounds["f"].sd, sd, atol=1e-8, rtol=0)


def test_a_long_axis_in_the_middle_agrees_with_scikit_learn():
    space = {
        "a": {"from": 0, "to": 1, "count": 3},
        "b": {"from": 0, "to": 1, "count": 300},
        "c": {"from": 0, "to": 1, "count": 4},
    }
    study = study_of(space, {"lengthscales": {"a": 0.7, "b": 0.1, "c": 0.5}, "mean": 0, "sd": 1, "noise": 0.05})
    rng, points = np.random.default_rng(0), coordinates(study.space)
    tried, values = rng.integers(study.space.size, size=60), rng.normal(size=60)
    gp = Beliefs(study, [Observation(1, int(at), {"f": value}) for at, value in zip(tried, values, strict=True)])[
        "f"
    ].gp

    expected = GaussianProcessRegressor(RBF([0.7, 0.1, 0.5]), alpha=0.05**2, optimizer=None).fit(points[tried], values)
    mean, sd = expected.predict(points, return_std=True)
    np.testing.assert_allclose([gp.mean, np.sqrt(gp.variance)], [mean, sd], atol=1e-8, rtol=0)
    np.testing.assert_allclose(gp.kernel.row(1234), expected.kernel(points[[1234]], points)[0], atol=1e-12)


@pytest.mark.parametrize("kernel", ["se", "matern32", "linear"])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 2000), (2000, 3), (300, 400), (40, 9)])
def test_the_tiles_make_up_the_posterior_covariance(kernel, rows, columns):
    space = {"x": {"from": 0, "to": 1, "count": 2}, "e": options(260, 2), "p": {"options": ["o0", "o1", "o2", "o3"]}}
    study = study_of(space, {"kernel": kernel, "mean": 0, "sd": 2, "noise": 0.1})
    rng, size = np.random.default_rng(rows), study.space.size
    tried = rng.integers(size, size=30).tolist()
    gp = Beliefs(study, [Observation(1, at, {"f": 0.0}) for at in tried])["f"].gp
    these, those = rng.permutation(size)[:rows], rng.permutation(size)[:columns]
    found = np.full((rows, columns), np.nan)
    for tile in gp.covariances(these, those):
        found[tile.rows, tile.columns] = tile.values

    left, right = (4 * np.array([gp.kernel.row(int(at)) for at in each]) for each in (these, tried))
    expected = left[:, those] - left[:, tried] @ np.linalg.solve(right[:, tried] + 0.01 * np.eye(30), right[:, those])
    np.testing.assert_allclose(found, expected, atol=1e-9, rtol=0)


def test_a_backlog_of_readings_gives_what_they_give_one_at_a_time():
    study, rng = ladder(), np.random.default_rng(2)
    trials = [
        Observation(1, int(at), {"target": rng.random(), "side": 0}) for at in rng.integers(study.space.size, size=620)
    ]
    singly = Beliefs(study)
    for trial in trials:
        singly.observations.append(trial)
        expected = singly["target"]
    found = Beliefs(study, trials)["target"]
    np.testing.assert_allclose([found.lower, found.upper], [expected.lower, expected.upper], atol=1e-10, rtol=0)
    glanced = Beliefs(study)
    for start in range(0, len(trials), 31):  # as the report does
        glanced.observations += trials[start : start + 31]
        found = glanced["target"]
    np.testing.assert_allclose([found.lower, found.upper], [expected.lower, expected.upper], atol=1e-10, rtol=0)


def test_the_callers_blas_threads_are_left_as_they_were():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        Beliefs(ladder(), [Observation(1, 5, {"target": 0.5, "side": 0})])["target"]
        assert threadpool_info() == before


def test_the_schedule_follows_its_formula():
    model = {"lengthscales": {"x": 0.3}, "sd": 1, "noise": 0.1, "sigmas": {"norm_bound": 2, "delta": 0.05}}
    study = study_of({"x": {"from": 0, "to": 1, "count": 20}}, model)
    optimizer, tried = Optimizer(study), [0, 3, 3, 9, 15]
    for number, index in enumerate(tried):
        optimizer.tell(optimizer.view.settings[index], {"f": 0.2 + number / 100})
    kernel = RBF(0.3)(coordinates(study.space)[tried])
    sigmas = 2 + np.sqrt(np.linalg.slogdet(np.eye(5) + kernel / 0.01)[1] + 2 * np.log(20))
    bounds = optimizer.view.bounds["f"]
    np.testing.assert_allclose(bounds.upper - bounds.mean, sigmas * bounds.sd)


def test_relative_noise_does_not_bias_the_mean_low():
    rng = np.random.default_rng(1)
    values = 0.6 * np.exp(0.25 * rng.normal(size=400) - 0.25**2 / 2)
    beliefs = Beliefs(ladder(), [Observation(1, 5, {"target": value, "side": 0}) for value in values])
    assert beliefs["target"].gp.mean[5] == pytest.approx(values.mean(), rel=0.02)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 3000.0])
def test_an_objective_with_no_scale_is_modelled_in_any_unit(unit):
    study = ladder(objective={"maximize": "target"})
    truth = {0: 0.0, 10: 0.2, 20: 0.7, 30: 1.0}
    beliefs = Beliefs(study, [Observation(1, at, {"target": unit * mean, "side": 0}) for at, mean in truth.items()] * 8)
    np.testing.assert_allclose(beliefs["target"].gp.mean[list(truth)] / unit, list(truth.values()), atol=0.05)


@pytest.mark.parametrize("certificate", ["gp", "lipschitz"])
def test_o9_a_prior_that_certifies_by_itself_is_refused(certificate):
    space, model = {"x": {"from": 0, "to": 1, "count": 5}}, {"mean": 0, "sd": 1, "sigmas": 2}
    with pytest.raises(StudyError, match="by itself"):
        study_of(space, model, certificate, limit=-3)
    assert Optimizer(study_of(space, model, certificate, limit=-1)).view.certified.tolist() == [1, 0, 0, 0, 0]


def test_the_bound_on_a_covariance_holds_as_readings_come():
    study = study_of(GRID, {"kernel": "se", "lengthscales": {"x": 0.3, "e": 0.5, "y": 1.1}, "sd": 2, "noise": 0.05})
    gp, rng = Beliefs(study)["f"].gp, np.random.default_rng(1)
    assert gp.largest_covariance(7) == np.inf
    gp.covariance_with(7)
    for index in rng.integers(study.space.size, size=60).tolist():
        gp.add(index, 0.0, 0.01)
        bound = gp.largest_covariance(7)
        assert np.abs(gp.covariance_with(7)).max() <= bound + 1e-12 < np.inf
