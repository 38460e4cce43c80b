"""The `measured` certificate: what joins S_t, and what takes it out again."""

import math
from dataclasses import replace

import numpy as np
import pytest

from safeopt_hil import load_study
from safeopt_hil.domain.observation import Observation
from safeopt_hil.domain.study import Slope
from safeopt_hil.safety.certificate import PlainCertifier
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.e_values import log_evidence
from safeopt_hil.search.safe_set import Certifier
from tests.search.problems import cost_matrix, ladder, noisy


def feed(certifier, *trials):
    """Each trial is a setting's number and its side effect."""
    for index, side in trials:
        number = getattr(certifier, "fed", 0) + 1
        certifier.fed = number
        certifier.record(Observation(number, index, {"target": 0.0, "side": side}))
    return certifier


def top(certifier, electrode=0):
    return int(certifier.certified.reshape(2, -1)[electrode].sum()) - 1


def climb(certifier, levels, electrode=0):
    foot = electrode * certifier.study.space.shape[1]
    while top(certifier, electrode) < levels:
        feed(certifier, (foot + top(certifier, electrode), 0.0))
    return certifier


def random_study(rng):
    """With and without a chain axis, slopes across electrodes, both shapes and both directions."""
    constraints = {}
    for name in ("side", "other")[: rng.integers(1, 3)]:
        noise = {"floor": 0.02, "relative": rng.choice([0, 0.2]), "shape": str(rng.choice(["any", "lognormal"]))}
        slopes = {"x": 0.6} | {axis: 0.15 for axis in ("e", "y") if rng.random() < 0.6}
        worsens = [axis for axis in "xy" if rng.random() < 0.7]
        limit = {"at_most": 0.4} if name == "side" else {"at_least": 0.2}
        constraints[name] = limit | {"noise": noise, "slopes": slopes, "worsens_with": worsens}
    return load_study(
        {
            "space": {
                "e": {"options": {"p": [0, 0], "q": [0, 1], "r": [1, 1]}},
                "x": {"from": 0, "to": 1, "count": 9},
                "y": {"values": [1, 2, 3]},
            },
            "seeds": [{"e": "all", "x": 0, "y": "all"}] if rng.random() < 0.5 else [{"e": "q", "x": 0.25, "y": 2}],
            "objective": {"maximize": "side"},
            "constraints": constraints,
        }
    )


@pytest.mark.parametrize("seed", range(25))
def test_the_array_the_plain_check_and_the_definition_agree(seed):
    rng = np.random.default_rng(seed)
    study = random_study(rng)
    space, chains = study.space, Chains(study)
    fast, plain = Certifier(study), PlainCertifier(study)
    seeds = np.isin(np.arange(space.size), study.seeds)
    feet = np.array([chains.foot(index) for index in range(space.size)])
    costs = [cost_matrix(space, constraint) for constraint in study.constraints]
    wealth = np.full((len(costs), space.size), chains.opening_share(1))
    passed = np.tile(seeds, (len(costs), 1))
    for number in range(1, 41):
        index = int(rng.choice(fast.certified.nonzero()[0]))
        x = space.setting(index)["x"]
        readings = {"side": 0.25 * x * x + 0.02 * rng.normal(), "other": 0.8 - 0.2 * x + 0.02 * rng.normal()}
        for certifier in (fast, plain):
            certifier.record(Observation(number, index, readings))
        entry = fast.ledger.entries[-1]
        wealth[:, feet == feet[index]] += entry.share
        for k, each in enumerate(study.constraints):
            near = costs[k][index] < -each.excess(entry.forecasts[k])
            null = each.limit - each.sign * costs[k][index, near]
            gained = log_evidence(np, each.noise, each.sign, readings[each.signal], null, entry.forecasts[k])
            wealth[k, near] = np.minimum(wealth[k, near] * np.exp(gained), 1e9)
        passed |= wealth >= 1
        expected = [seeds[z] or passed[:, feet[z] : z + 1 : chains.stride].all() for z in range(space.size)]
        assert fast.certified.tolist() == expected
        if number % 10 == 0:
            assert [plain.witnesses(z) is not None for z in range(space.size)] == expected
    assert sum(expected) > len(study.seeds)


@pytest.mark.parametrize("electrodes", [1, 2, 12, 40])
def test_all_the_shares_together_stay_within_the_risk(electrodes):
    chains = Chains(ladder(electrodes=[f"E{k}" for k in range(electrodes)]))
    total = sum(chains.count * chains.opening_share(n) + chains.trial_share(n) for n in range(1, 20_000))
    assert 0.0099 < total <= 0.01


def test_before_any_reading_only_the_seeds_are_certified():
    study = ladder(seeds=[{"electrode": "A", "amplitude": "104.04 uA"}])
    assert Certifier(study).certified.nonzero()[0].tolist() == [2]


def test_three_silent_readings_certify_two_steps_and_no_other_electrode():
    certifier = feed(Certifier(ladder()), (0, 0.0))
    assert top(certifier) == 0
    assert [top(feed(certifier, *[(0, 0.0)] * 30)), top(certifier, 1)] == [2, 0]
    assert top(feed(Certifier(ladder()), *[(0, 0.0)] * 3)) == 2
    assert top(feed(Certifier(ladder("lognormal")), (0, 0.0))) == 2


def test_a_witness_names_the_readings_that_it_rests_on():
    (witness,) = feed(Certifier(ladder()), (56, 0.0), *[(0, 0.0)] * 5).witnesses(2)
    assert (witness.kind, witness.trials, witness.source) == ("readings", (2, 3, 4), 0)
    assert witness.constraint == "side at most 0.3"


@pytest.mark.parametrize("shape", ["any", "lognormal"])
def test_a_setting_just_past_the_limit_is_seldom_certified(shape):
    """At a risk of 20%, so that 300 runs can tell. The next step is past the limit by a hair."""
    study = ladder(shape, electrodes=["A"], risk=0.2)
    mean = 0.3 - 0.5 * math.log(1.02) / math.log(1.1) + 1e-6
    rng, false = np.random.default_rng(5), 0
    for _ in range(300):
        certifier = Certifier(study)
        for _ in range(12):
            skewed = mean * 17 / 16 * (rng.random() > 1 / 17) + 0.01 * rng.normal()
            feed(certifier, (0, noisy(rng, mean) if shape == "lognormal" else skewed))
        false += certifier.holds(1)
    assert false <= 0.2 * 300


def test_an_impossibly_low_reading_is_worth_no_more_than_silence():
    assert top(feed(Certifier(ladder()), (0, -0.2))) == 0
    assert "cannot be negative" in feed(Certifier(ladder()), (0, -999.0)).halt


@pytest.mark.parametrize("kind", [Certifier, PlainCertifier])
class TestWithdrawal:
    def certified(self, certifier):
        return [index for index in range(112) if certifier.witnesses(index) is not None]

    def climbed(self, kind, **changes):
        return feed(kind(ladder("lognormal", **changes)), (0, 0.0), (2, 0.0), (4, 0.0), (56, 0.0))

    def test_void(self, kind):
        certifier = self.climbed(kind)
        assert self.certified(certifier) == [*range(7), 56, 57, 58]
        certifier.void([3, 4])
        assert self.certified(certifier) == [*range(5), 56]

    def test_lapse(self, kind):
        certifier = self.climbed(kind)
        certifier.lapse("A")
        assert self.certified(certifier) == [0, 56, 57, 58]
        certifier.lapse()
        assert self.certified(certifier) == [0, 56]

    def test_j4_after_a_resume_old_certificates_return_only_as_new_readings_bear_them_out(self, kind):
        certifier = feed(kind(ladder()), *[(level, 0.0) for level in (0, 2, 4) for _ in range(3)])
        certifier.recheck()
        assert self.certified(certifier) == [0, 56]
        assert self.certified(feed(certifier, (0, 0.0))) == [0, 1, 2, 56]
        assert self.certified(feed(certifier, (2, 0.15))) == [0, 1, 2, 3, 56]

    def test_o8_a_reading_past_stop_at_bars_even_a_seed_for_good(self, kind):
        certifier = feed(self.climbed(kind), (0, 0.7))
        assert "past stop_at" in certifier.halt
        certifier.clear_halt()
        certifier.void([5])
        assert self.certified(feed(certifier, (0, 0.0), (0, 0.0))) == [56, 57, 58]

    def test_o2_a_jump_that_the_slopes_cannot_explain_halts(self, kind):
        certifier = feed(self.climbed(kind), (5, 0.5))
        assert "slopes" in certifier.halt
        certifier.clear_halt()
        assert self.certified(certifier) == [0, 56]
        feed(certifier, *[(level, 0.0) for level in (0, 2, 4) for _ in range(6)])
        assert self.certified(certifier) == [*range(5), 56]

    def test_o6_an_invalid_trial_certifies_nothing_but_can_halt(self, kind):
        certifier = kind(ladder("lognormal"))
        certifier.screen(Observation(1, 0, {"side": 0.0}))
        certifier.screen(Observation(2, 0, {"side": math.nan}))
        assert (self.certified(certifier), certifier.halt) == ([0, 56], None)
        certifier.screen(Observation(3, 0, {"side": 0.9}))
        assert "past stop_at" in certifier.halt


@pytest.mark.parametrize(("mean", "halts"), [(0.28, False), (0.42, True)])
def test_readings_that_stay_under_stop_at_halt_together_only_if_the_mean_is_past_the_limit(mean, halts):
    rng = np.random.default_rng(2)
    certifier = feed(Certifier(ladder()), *[(0, min(noisy(rng, mean), 0.59)) for _ in range(60)])
    assert ("together" in (certifier.halt or "")) == halts


def test_a_long_safe_past_does_not_hide_a_drift_past_the_limit():
    rng = np.random.default_rng(3)
    certifier = feed(Certifier(ladder()), *[(0, noisy(rng, 0.2)) for _ in range(200)])
    assert certifier.halt is None
    feed(certifier, *[(0, 0.42), (56, 0.0), (0, 0.48), (56, 0.01)] * 5)
    assert "together" in certifier.halt


@pytest.mark.parametrize("readings", [(0.0, 0.4), (0.4, 0.0)])
def test_all_or_none_readings_refute_a_lognormal_and_withdraw_what_rested_on_it(readings):
    study = ladder("lognormal", relative=0.3, floor=0.002)
    certifier = feed(Certifier(study), (0, 0.0), (2, 0.0), (56, 0.0))
    assert top(certifier, 1) == 2
    feed(certifier, *[(58, reading) for reading in readings])
    assert "shape any" in certifier.notes[0]
    assert top(certifier, 0) < 4


def test_repeats_that_scatter_too_much_widen_the_noise():
    rng = np.random.default_rng(0)
    honest = feed(Certifier(ladder()), *[(0, noisy(rng, 0.1)) for _ in range(100)])
    wrong = feed(Certifier(ladder()), *[(0, 0.1 + 0.07 * (-1) ** k) for k in range(40)])
    assert not honest.notes
    assert wrong.ledger.records[0].noise.relative > 0.5
    assert wrong.notes


@pytest.mark.filterwarnings("error")
def test_silence_with_no_floor_does_not_hide_repeats_that_scatter_too_much():
    scattered = [(56, 0.1 + 0.07 * (-1) ** k) for k in range(40)]
    assert feed(Certifier(ladder(floor=0)), *[(0, 0.0)] * 12, *scattered).notes


def test_a_lapse_before_any_reading_does_not_stop_two_whole_climbs():
    certifier = Certifier(ladder("lognormal", floor=0.001))
    certifier.lapse()
    feed(certifier, *[(index, 0.0) for index in range(112)])
    assert certifier.certified.all()


def test_a_lapse_takes_all_the_electrodes_that_a_slope_joins():
    study = ladder("lognormal")
    (side,) = study.constraints
    joined = replace(study, constraints=(replace(side, slopes={**side.slopes, "electrode": Slope(0.05)}),))
    certifier = feed(Certifier(joined), (0, 0.0), (56, 0.0))
    certifier.lapse("A")
    assert certifier.certified.sum() == 2


def test_a_resume_takes_a_hand_placed_electrode_back_to_its_seed():
    space = {
        "electrode": ["A", "B"],
        "amplitude": {"from": "100 uA", "to": "300 uA", "step": "2%"},
        "pulse_width": "100 us",
    }
    limits = {"amplitude": "300 uA", "charge_per_phase": "1 uC", "rest": "1 s"}
    certifier = climb(Certifier(ladder(space=space, limits=limits, router={"driver": "manual"})), 6)
    certifier.recheck()
    assert top(feed(certifier, (0, 0.0))) == 0


def test_a_recommendation_may_outlive_a_lapse_but_not_a_halt_or_a_void():
    def lapsed():
        certifier = climb(Certifier(ladder()), 4)
        certifier.lapse()
        return certifier

    assert lapsed().reached[4]
    assert not feed(lapsed(), (56, 0.9)).reached[4]
    (certifier := lapsed()).void([2])
    assert not certifier.reached[4]
