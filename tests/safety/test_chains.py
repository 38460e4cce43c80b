from dataclasses import replace

import pytest

from safeopt_hil.domain.space import Axis
from safeopt_hil.safety.chains import Chains
from tests.safety.journal import LIMITS, limit, study


def chains_of(lengths, *constraints, seeds=(0,), allowed=True, limits=None, **changes):
    """`lengths` gives each axis's length, or its options."""
    axes = [Axis(name, tuple(range(1, n + 1)) if isinstance(n, int) else n) for name, n in lengths.items()]
    return Chains.of(study(*constraints, axes=axes, seeds=seeds, allowed=allowed, limits=limits, risk=0.05, **changes))


def sloped(*names, worsens=True):
    return limit(worsens_with=names if worsens else (), **dict.fromkeys(names, 1.0))


def test_a_chain_is_the_settings_that_differ_on_its_axis_alone():
    chains = chains_of({"x": 2, "y": 4, "z": 3}, sloped("y"))
    assert chains == Chains(axis=1, length=4, stride=3, count=6, free_down=True, risk=0.05, drifts=False, favoured=6)
    assert (chains.level(20), chains.foot(20), list(range(99)[chains.members(20)])) == (2, 14, [14, 17, 20, 23])
    assert chains.members(20).stop == 26
    with pytest.raises(AttributeError):
        chains.risk = 1


def test_with_no_chain_axis_each_setting_is_a_chain_and_the_opening_shares_have_all_the_risk():
    chains = chains_of({"x": 2, "y": 4}, sloped("z"))
    assert chains == Chains(
        axis=None, length=1, stride=1, count=8, free_down=False, risk=0.05, drifts=False, favoured=0
    )
    assert (chains.opening_share(0), chains.trial_share(1)) == (pytest.approx(0.05 / 16), 0)


@pytest.mark.parametrize(
    ("lengths", "constraints", "axis"),
    [
        ({"x": 3, "amplitude": 2}, [sloped("x", "amplitude")], 1),
        ({"x": 2, "y": 3, "z": 3}, [sloped("x", "y", "z")], 1),
        ({"x": 1, "y": 2}, [sloped("x")], None),
        ({"x": ("a", "b")}, [sloped("x", worsens=False)], None),
        ({"x": 3, "y": 2}, [sloped("x", "y"), limit(worsens_with="xy", y=1.0)], 1),
        ({"x": 3, "y": 2}, [sloped("x", "y"), limit(worsens_with="y", x=1.0, y=1.0)], 1),
    ],
)
def test_the_chain_axis_is_amplitude_or_else_the_first_of_the_longest_that_can_be(lengths, constraints, axis):
    assert chains_of(lengths, *constraints).axis == axis


@pytest.mark.parametrize(
    ("name", "seeds", "excluded", "axis"),
    [
        ("x", [0, 1], [], 0),
        ("x", [0], [], None),
        ("x", [0], [1], 0),
        ("x", [0, 2], [], None),
        ("x", [0, 1, 2, 4], [], 0),
        ("x", [0, 1, 2, 5], [], None),
        ("amplitude", [0, 1, 2, 5], [], 0),
        ("amplitude", [2, 3], [0, 1], None),
    ],
)
def test_an_axis_that_is_not_safe_to_turn_down_needs_a_seed_at_the_foot_of_every_chain(name, seeds, excluded, axis):
    allowed = [index not in excluded for index in range(8)]
    chains = chains_of({name: 4, "y": 2}, sloped(name, worsens=False), seeds=seeds, allowed=allowed)
    assert (chains.axis, chains.free_down) == (axis, False)


@pytest.mark.parametrize(("lapse", "divisor"), [(0, 2), (1, 6), (4, 30)])
def test_the_opening_share_shrinks_with_each_lapse(lapse, divisor):
    assert chains_of({"x": 3, "y": 7}, sloped("x")).opening_share(lapse) == pytest.approx(0.005 / (7 * divisor))


@pytest.mark.parametrize(
    ("count", "order", "share"),
    [(3, 1, 0.8 / 3), (3, 3, 0.8 / 3), (3, 4, 0.3 / 12), (20, 12, 0.8 / 12), (20, 13, 1.2 / 156), (20, 30, 1.2 / 870)],
)
def test_the_first_chains_to_be_tried_get_most_of_the_risk(count, order, share):
    assert chains_of({"x": 3, "y": count}, sloped("x")).trial_share(order) == pytest.approx(0.05 * share)


@pytest.mark.parametrize("drift", [0.0, 0.2])
def test_the_shares_sum_to_the_risk_however_long_the_run(drift):
    chains = chains_of({"amplitude": 3, "y": 20}, sloped("amplitude"), drift=drift)
    total = sum(20 * chains.opening_share(n) + chains.trial_share(n + 1) for n in range(2000))
    assert 0.04988 < total < 0.05


def test_chains_are_numbered_in_the_grids_order():
    chains = chains_of({"x": 2, "y": 4, "z": 3}, sloped("y"))
    assert [chains.number(index) for index in range(24)] == [0, 1, 2] * 4 + [3, 4, 5] * 4
    assert [chains.index(chains.number(index), chains.level(index)) for index in range(24)] == [*range(24)]


@pytest.mark.parametrize(
    ("name", "changes", "drifts"),
    [
        ("amplitude", {"drift": 1e-9}, True),
        ("amplitude", {"drift": 0.0}, False),
        ("amplitude", {"drift": 0.2, "certificate": "lipschitz"}, False),
        ("x", {"drift": 0.2}, False),
    ],
)
def test_drift_applies_under_measured_to_chains_that_climb_in_amplitude(name, changes, drifts):
    assert chains_of({name: 3}, sloped(name), **changes).drifts == drifts


@pytest.mark.parametrize(
    ("count", "duration_s", "favoured"),
    [(4, 240, 5), (4, 241, 6), (5, 180, 5), (20, 120, 8), (20, 2880, 31), (20, 3001, 32), (4, None, 32)],
)
def test_under_drift_a_longer_run_favours_more_first_trials(count, duration_s, favoured):
    limits = replace(LIMITS, duration_s=duration_s)
    chains = chains_of({"amplitude": 3, "y": count}, sloped("amplitude"), limits=limits, drift=0.2)
    assert chains.favoured == favoured
    assert chains.opening_share(2) == pytest.approx(0.005 * 8 / (count * 10 * 11))
