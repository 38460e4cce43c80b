"""The model against the figures of real recordings, measured as those were. docs/simulator.md has the table."""

import numpy as np
import pytest

from safeopt_simulators.spinal import SpinalCord
from tests.simulators.studies import make_study

MUSCLES = [f"m{k}" for k in range(5)]
SUBJECTS = 120


@pytest.fixture(scope="module")
def study():
    paddle = {f"r{row}c{column}": [2.85 * row, column] for row in range(8) for column in range(8)}
    return make_study(
        {"electrode": {"options": paddle}, "amplitude": {"from": "100 uA", "to": "700 uA", "step": "1%"}},
        objective={"weights": dict.fromkeys(MUSCLES, 1), "scale": 1},
    )


@pytest.fixture(scope="module")
def curves(study):
    """(subjects, muscles, electrodes, amplitudes), each from its floor to its largest value."""
    truths = [list(SpinalCord(study, seed, as_recorded=True).truth().values()) for seed in range(SUBJECTS)]
    means = np.array(truths).reshape(SUBJECTS, 6, 64, -1)
    means -= means[..., :1]
    return means / np.maximum(means[..., -1:], 1e-300)


def amplitude_at(study, curves, level):
    return study.space.axis("amplitude").numbers[(curves >= level).argmax(axis=-1)]


def assert_covers(values, low, high):
    assert np.min(values) <= low
    assert np.max(values) >= high


def test_thresholds_lie_and_spread_as_recorded(study, curves):
    a10 = amplitude_at(study, curves, 0.1)
    on_the_rats_grid = a10 / 2
    assert 140 < np.median(on_the_rats_grid) < 200
    assert_covers(np.percentile(on_the_rats_grid, [10, 99]), 108, 292)
    assert_covers(np.log(a10).std(axis=1).mean(axis=1), 0.06, 0.30)
    assert_covers(np.log(a10).std(axis=2).mean(axis=1), 0.19, 0.35)
    assert (a10.max(axis=2) / a10.min(axis=2) > 3).mean() > 0.1


def test_steepness_covers_the_recorded_range(study, curves):
    a10, a90 = amplitude_at(study, curves, 0.1), amplitude_at(study, curves, 0.9)
    width = (a90 - a10) / a10
    assert 0.25 < np.median(width) < 0.81
    assert_covers(width, 0.06, 1.73)
    amplitudes = study.space.axis("amplitude").numbers
    start = np.flatnonzero(amplitudes * 1.1 <= amplitudes[-1])
    end = np.abs(amplitudes[:, None] - 1.1 * amplitudes[start]).argmin(axis=0)
    rise = (curves[..., end] - curves[..., start]).max(axis=-1)
    assert 0.26 < np.median(rise) < 0.49
    assert_covers(rise, 0.15, 0.94)


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def test_neighbours_and_muscles_are_as_alike_as_on_the_sheeps_paddle(study, curves):
    maps = np.log(amplitude_at(study, curves, 0.1)).reshape(SUBJECTS, 6, 8, 8)
    maps -= maps.mean(axis=(2, 3), keepdims=True)
    for apart, (across, along) in {1: (0.42, 0.63), 2: (-0.09, 0.54), 3: (-0.40, 0.49)}.items():
        either_way = [*maps, *maps.swapaxes(2, 3)]
        assert_covers([correlation(each[:, :-apart], each[:, apart:]) for each in either_way], across, along)
    between_muscles = [np.corrcoef(each.reshape(6, -1))[np.triu_indices(6, 1)] for each in maps]
    assert 0.55 < np.median(between_muscles) < 0.8
    assert_covers(between_muscles, 0.45, 0.95)


def readings_near(subject, study, level, count):
    """Of both signals, at the first electrode, where the trunk's mean is nearest this level."""
    index = int(np.abs(subject.truth()["trunk"][: study.space.shape[1]] - level).argmin())
    setting = study.space.setting(index)
    return np.array([list(subject.sample(setting).values()) for _ in range(count)])


def test_noise_is_relatively_largest_near_threshold():
    study = make_study({"electrode": ["A"]})
    subjects = [SpinalCord(study, seed, as_recorded=True) for seed in range(25)]
    spreads = {
        level: [np.log(readings_near(each, study, level, 400)[:, 1].clip(1e-3)).std() for each in subjects]
        for level in (0.2, 0.45, 0.97)
    }
    assert_covers(spreads[0.2], 0.38, 0.45)
    assert_covers(spreads[0.45], 0.32, 0.36)
    assert_covers(spreads[0.97], 0.08, 0.23)


def test_noise_has_the_rats_tails_and_is_shared_between_muscles():
    study = make_study({"electrode": ["A"]})
    logs = np.log(readings_near(SpinalCord(study, 3, as_recorded=True), study, 1.0, 20_000).clip(1e-3))
    z = (logs - logs.mean(axis=0)) / logs.std(axis=0)
    assert np.mean(z[:, 1] ** 4) - 3 == pytest.approx(1.4, abs=0.5)
    assert np.mean(np.abs(z[:, 1]) > 3) == pytest.approx(0.012, abs=0.004)
    assert correlation(z[:, 0], z[:, 1]) == pytest.approx(0.23, abs=0.05)


def test_all_or_none_noise_covers_the_human_recording():
    study = make_study({"electrode": ["A"]})
    subjects = [SpinalCord(study, seed, all_or_none="human") for seed in range(25)]
    near = [readings_near(each, study, 0.15, 1000)[:, 1] for each in subjects]
    assert_covers([each.std() / each.mean() for each in near], 0.8, 1.6)
    top = readings_near(subjects[3], study, 1.0, 4000)[:, 1]
    assert top.std() / top.mean() == pytest.approx(0.3, abs=0.04)
