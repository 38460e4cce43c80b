import math
from dataclasses import replace

import numpy as np
import pytest

from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.study import Slope
from safeopt_hil.safety.slopes import AxisCost, Slopes
from tests.safety.journal import limit

INF = math.inf
NUMBERS, NAMES = Axis("x", (2, 4, 16)), Axis("x", ("a", "b", "c"))
PLACES = replace(NAMES, features=np.array([[1.0, 1.0], [4.0, 5.0], [4.0, 17.0]]))


@pytest.mark.parametrize(
    ("axis", "slope", "worsens_with", "costs", "distances"),
    [
        (NUMBERS, Slope(3), "", [6, 0, 36], [6, 0, 36]),
        (NUMBERS, Slope(3), "x", [0, 0, 36], [6, 0, 36]),
        (NUMBERS, Slope(3 / math.log(2), log=True), "", [3, 0, 6], [3, 0, 6]),
        (NUMBERS, None, "", [INF, 0, INF], [INF, 0, INF]),
        (NUMBERS, None, "x", [0, 0, INF], [INF, 0, INF]),
        (NAMES, Slope(3), "", [3, 0, 3], [3, 0, 3]),
        (PLACES, Slope(3), "", [15, 0, 36], [15, 0, 36]),
        (PLACES, None, "", [INF, 0, INF], [INF, 0, INF]),
    ],
)
def test_the_cost_from_the_middle_of_each_kind_of_axis(axis, slope, worsens_with, costs, distances):
    cost = AxisCost(axis, replace(limit(worsens_with=worsens_with), slopes={"x": slope} if slope else {}))
    assert cost.cost(1, np.arange(3)).tolist() == pytest.approx(costs)
    assert cost.distance(1, np.arange(3)).tolist() == pytest.approx(distances)


def test_heights_are_counted_from_the_first_position():
    assert AxisCost(NUMBERS, limit(x=3)).heights.tolist() == [0, 6, 42]


def grid():
    """Settings 0 to 5. A step up x costs 2 and a step down nothing; a step in y costs 3 either way."""
    space = Space([Axis("fixed", (7,)), Axis("x", (1, 2, 3)), Axis("y", (1, 2))])
    return Slopes(space, limit(worsens_with="x", x=2, y=3))


def test_costs_add_over_the_axes_that_vary():
    slopes = grid()
    assert [slopes.cost((0, 1, 0), slopes.space.positions(index)) for index in range(6)] == [0, 3, 0, 3, 2, 5]
    assert [k for k, _ in slopes.varied] == [1, 2]


@pytest.mark.parametrize(
    ("budget", "options", "costs"),
    [
        (5.001, {}, {0: 0, 1: 3, 2: 0, 3: 3, 4: 2, 5: 5}),
        (5.0, {}, {0: 0, 1: 3, 2: 0, 3: 3, 4: 2}),
        (2.0, {}, {0: 0, 2: 0}),
        (4.0, {"inward": True}, {0: 2, 2: 0, 3: 3, 4: 0, 5: 3}),
        (0.0, {}, {}),
    ],
)
def test_the_settings_within_a_budget_lie_strictly_under_it(budget, options, costs):
    assert list(zip(*grid().within(2, budget, **options), strict=True)) == list(costs.items())


def test_a_space_of_one_setting_still_gives_a_cost_for_each_reading():
    slopes = Slopes(Space([Axis("x", (1,))]), limit(x=2))
    assert slopes.cost([np.zeros(3, dtype=int)], [0]).tolist() == [0, 0, 0]
    assert [k for k, _ in slopes.varied] == [0]


@pytest.mark.parametrize(
    ("name", "constraint", "costs"),
    [
        ("amplitude", limit(amplitude=3), [0, 0, 36]),
        ("amplitude", limit(amplitude=3, worsens_with=()), 0),
        ("amplitude", limit(y=3), 0),
        ("x", limit(x=3, worsens_with="x"), 0),
    ],
)
def test_a_lower_amplitude_makes_up_for_a_fall_only_if_the_signal_worsens_with_it_by_a_slope(name, constraint, costs):
    slopes = Slopes(Space([Axis("y", (1, 2)), replace(NUMBERS, name=name)]), constraint)
    assert np.asarray(slopes.turned_down((0, np.arange(3)), (0, 1))).tolist() == costs
