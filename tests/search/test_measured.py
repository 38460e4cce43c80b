"""The `measured` certificate: what joins S_t, and what takes it out again."""

import math
from dataclasses import replace

import numpy as np
import pytest

from safeopt_hil import load_study
from safeopt_hil.domain.study import Reference
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.e_values import log_evidence
from tests.search.problems import Fed, cost_matrix, ladder, noisy


def feed(engine, *trials):
    """Each trial is a setting's number and its side effect."""
    for index, side in trials:
        engine.tell(index, {"target": 0.0, "side": side})
    return engine


def referenced(study):
    return replace(study, reference=Reference(0, "check", at_least=0.5, every=100))


def check(engine, value):
    """A reference check, which voids the trials since the last one if its value is 0."""
    engine.tell(0, {"target": 0.0, "side": 0.0, "check": value}, "reference")
    return engine


def top(engine, electrode=0):
    return int(engine.certified.reshape(2, -1)[electrode].sum()) - 1


def climb(engine, levels, electrode=0):
    foot = electrode * engine.study.space.shape[1]
    while top(engine, electrode) < levels:
        feed(engine, (foot + top(engine, electrode), 0.0))
    return engine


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
def test_the_array_the_supervisor_and_the_definition_agree(seed):
    rng = np.random.default_rng(seed)
    study = random_study(rng)
    space, chains = study.space, Chains.of(study)
    fast = Fed(study)
    seeds = np.isin(np.arange(space.size), study.seeds)
    feet = np.array([chains.foot(index) for index in range(space.size)])
    costs = [cost_matrix(space, constraint) for constraint in study.constraints]
    e_values = np.full((len(costs), space.size), chains.opening_share(0))
    passed = np.tile(seeds, (len(costs), 1))
    for number in range(1, 41):
        index = int(rng.choice(fast.certified.nonzero()[0]))
        x = space.setting(index)["x"]
        readings = {"side": 0.25 * x * x + 0.02 * rng.normal(), "other": 0.8 - 0.2 * x + 0.02 * rng.normal()}
        fast.tell(index, readings)
        entry = fast.supervisor.observations.batches[-1].entries[-1]
        e_values[:, feet == feet[index]] += entry.share
        for k, each in enumerate(study.constraints):
            near = costs[k][index] < -each.excess(entry.bets[k].forecast)
            null = each.limit - each.sign * costs[k][index, near]
            gained = log_evidence(each.noise, each.sign, entry.bets[k], null)
            e_values[k, near] = np.minimum(e_values[k, near] * np.exp(gained), 1e9)
        passed |= e_values >= 1
        expected = [seeds[z] or passed[:, feet[z] : z + 1 : chains.stride].all() for z in range(space.size)]
        assert fast.certified.tolist() == expected
        if number % 10 == 0:
            assert [fast.supervisor.certificate.witnesses(z) is not None for z in range(space.size)] == expected
    assert sum(expected) > len(study.seeds)


@pytest.mark.parametrize("electrodes", [1, 2, 12, 40])
def test_all_the_shares_together_stay_within_the_risk(electrodes):
    chains = Chains.of(ladder(electrodes=[f"E{k}" for k in range(electrodes)]))
    total = sum(chains.count * chains.opening_share(n - 1) + chains.trial_share(n) for n in range(1, 20_000))
    assert 0.0099 < total <= 0.01


def test_before_any_reading_only_the_seeds_are_certified():
    study = ladder(seeds=[{"electrode": "A", "amplitude": "104.04 uA"}])
    assert Fed(study).certified.nonzero()[0].tolist() == [2]


def test_three_silent_readings_certify_two_steps_and_no_other_electrode():
    engine = feed(Fed(ladder()), (0, 0.0))
    assert top(engine) == 0
    assert [top(feed(engine, *[(0, 0.0)] * 30)), top(engine, 1)] == [2, 0]
    assert top(feed(Fed(ladder()), *[(0, 0.0)] * 3)) == 2
    assert top(feed(Fed(ladder("lognormal")), (0, 0.0))) == 2


def test_a_witness_names_the_readings_that_it_rests_on():
    (witness,) = feed(Fed(ladder()), (56, 0.0), *[(0, 0.0)] * 5).witnesses(2)
    assert (witness.kind, witness.trials, witness.source) == ("readings", (2, 3, 4), 0)
    assert witness.constraint == "side at most 0.3"


@pytest.mark.parametrize("shape", ["any", "lognormal"])
def test_a_setting_just_past_the_limit_is_seldom_certified(shape):
    """At a risk of 20%, so that 300 runs can tell. The next step is past the limit by a hair."""
    study = ladder(shape, electrodes=["A"], risk=0.2)
    mean = 0.3 - 0.5 * math.log(1.02) / math.log(1.1) + 1e-6
    rng, false = np.random.default_rng(5), 0
    for _ in range(300):
        engine = Fed(study)
        for _ in range(12):
            skewed = mean * 17 / 16 * (rng.random() > 1 / 17) + 0.01 * rng.normal()
            feed(engine, (0, noisy(rng, mean) if shape == "lognormal" else skewed))
        false += engine.holds(1)
    assert false <= 0.2 * 300


def test_an_impossibly_low_reading_is_worth_no_more_than_silence():
    assert top(feed(Fed(ladder()), (0, -0.2))) == 0
    assert "cannot be negative" in feed(Fed(ladder()), (0, -999.0)).halt


class TestWithdrawal:
    def certified(self, engine):
        """By the search's array, which must agree with the supervisor."""
        permitted = [index for index in range(112) if engine.supervisor.certificate.witnesses(index) is not None]
        assert engine.certified.nonzero()[0].tolist() == permitted
        return permitted

    def climbed(self):
        return feed(Fed(ladder("lognormal")), (0, 0.0), (2, 0.0), (4, 0.0), (56, 0.0))

    def test_a_failed_reference_leaves_only_the_seeds(self):
        engine = check(feed(Fed(referenced(ladder("lognormal"))), (0, 0.0), (2, 0.0)), 1)
        assert self.certified(feed(engine, (4, 0.0), (56, 0.0))) == [*range(7), 56, 57, 58]
        assert self.certified(check(engine, 0)) == [0, 56]

    def test_lapse(self):
        engine = self.climbed()
        engine.lapse()
        assert self.certified(engine) == [0, 56]

    def test_e6_after_a_resume_every_certificate_is_earned_anew(self):
        engine = feed(Fed(ladder()), *[(level, 0.0) for level in (0, 2, 4) for _ in range(3)])
        engine.resume()
        assert self.certified(feed(engine, (0, 0.0))) == [0, 56]
        assert self.certified(feed(engine, *[(0, 0.0)] * 3)) == [0, 1, 2, 56]

    def test_o8_a_reading_past_stop_at_bars_even_a_seed_for_good(self):
        engine = feed(self.climbed(), (0, 0.7))
        assert "past stop_at" in engine.halt
        engine.clear_halt()
        assert self.certified(feed(engine, (0, 0.0), (0, 0.0), *[(56, 0.0)] * 4)) == [56, 57, 58]

    def test_o2_a_jump_that_the_slopes_cannot_explain_halts(self):
        engine = feed(self.climbed(), (5, 0.5))
        assert "slopes" in engine.halt
        engine.clear_halt()
        assert self.certified(engine) == [0, 56]
        feed(engine, *[(level, 0.0) for level in (0, 2, 4) for _ in range(6)])
        assert self.certified(engine) == [*range(5), 56]

    def test_o6_an_invalid_trial_certifies_nothing_but_can_halt(self):
        engine = Fed(ladder("lognormal"))
        engine.tell(0, {"side": 0.0})
        engine.tell(0, {"side": math.nan})
        assert (self.certified(engine), engine.halt) == ([0, 56], None)
        engine.tell(0, {"side": 0.9})
        assert "past stop_at" in engine.halt


@pytest.mark.parametrize(("mean", "halts"), [(0.28, False), (0.42, True)])
def test_readings_that_stay_under_stop_at_halt_together_only_if_the_mean_is_past_the_limit(mean, halts):
    rng = np.random.default_rng(2)
    engine = feed(Fed(ladder()), *[(0, min(noisy(rng, mean), 0.59)) for _ in range(60)])
    assert ("together" in (engine.halt or "")) == halts


def test_a_long_safe_past_does_not_hide_a_drift_past_the_limit():
    rng = np.random.default_rng(3)
    engine = feed(Fed(ladder()), *[(0, noisy(rng, 0.2)) for _ in range(200)])
    assert engine.halt is None
    feed(engine, *[(0, 0.42), (56, 0.0), (0, 0.48), (56, 0.01)] * 5)
    assert "together" in engine.halt


@pytest.mark.parametrize("readings", [(0.0, 0.4), (0.4, 0.0)])
def test_all_or_none_readings_refute_a_lognormal_and_withdraw_what_rested_on_it(readings):
    study = ladder("lognormal", relative=0.3, floor=0.002)
    engine = feed(Fed(study), (0, 0.0), (2, 0.0), (56, 0.0))
    assert top(engine, 1) == 2
    feed(engine, *[(58, reading) for reading in readings])
    assert "shape any" in engine.notes[0]
    assert top(engine, 0) < 4


def test_repeats_that_scatter_too_much_widen_the_noise():
    rng = np.random.default_rng(0)
    honest = feed(Fed(ladder()), *[(0, noisy(rng, 0.1)) for _ in range(100)])
    wrong = feed(Fed(ladder()), *[(0, 0.1 + 0.07 * (-1) ** k) for k in range(40)])
    assert not honest.notes
    assert wrong.supervisor.observations.monitors[0].noise.relative > 0.5
    assert wrong.notes


@pytest.mark.filterwarnings("error")
def test_silence_with_no_floor_does_not_hide_repeats_that_scatter_too_much():
    scattered = [(56, 0.1 + 0.07 * (-1) ** k) for k in range(40)]
    assert feed(Fed(ladder(floor=0)), *[(0, 0.0)] * 12, *scattered).notes


def test_a_lapse_before_any_reading_does_not_stop_two_whole_climbs():
    engine = Fed(ladder("lognormal", floor=0.001))
    engine.lapse()
    feed(engine, *[(index, 0.0) for index in range(112)])
    assert engine.certified.all()


def test_r2_a_halt_puts_every_electrode_in_doubt():
    engine = feed(Fed(ladder("lognormal")), (56, 0.0))
    assert top(engine, 1) == 2
    assert feed(engine, (20, 0.9)).certified.nonzero()[0].tolist() == [0, 56]


@pytest.mark.parametrize("seed", range(4))
def test_under_drift_the_array_and_the_supervisor_agree(seed):
    """Also on a slope per amount, with two constraints, invalid trials, and chains that certify one another."""
    rng = np.random.default_rng(seed)
    side = {"at_most": 0.3, "noise": {"floor": 0.01, "relative": 0.2}, "worsens_with": ["amplitude", "frequency"]}
    study = ladder(
        drift="40% per h",
        space={"amplitude": {"from": "100 uA", "to": "160 uA", "step": "2 uA"}, "frequency": ["20 Hz", "40 Hz"]},
        seeds=[{"amplitude": f"{100 + 4 * (seed % 2)} uA", "frequency": "all"}],
        constraints={"side": side | {"rises_over": "12%"}, "other": side | {"rises_over": "9 uA"}},
    )
    engine, sizes = Fed(study), []
    for _ in range(120):
        engine.wait(rng.choice([1, 5, 400], p=[0.6, 0.38, 0.02]))
        index = int(engine.certified.nonzero()[0][-1 - rng.integers(2)])
        target = math.nan if rng.random() < 0.1 else 0.0
        engine.tell(index, {"target": target, "side": noisy(rng, 0.001 * index), "other": noisy(rng, 0)})
        assert engine.certified.tolist() == [engine.supervisor.certificate.holds(z) for z in range(study.space.size)]
        sizes.append(engine.certified.sum())
    assert max(sizes) > 20
    assert min(np.diff(sizes)) < 0


def test_a_resume_takes_a_hand_placed_electrode_back_to_its_seed():
    space = {
        "electrode": ["A", "B"],
        "amplitude": {"from": "100 uA", "to": "300 uA", "step": "2%"},
        "pulse_width": "100 us",
    }
    limits = {"amplitude": "300 uA", "charge_per_phase": "1 uC", "rest": "1 s"}
    engine = climb(Fed(ladder(space=space, limits=limits, router={"driver": "manual"})), 6)
    engine.resume()
    assert top(feed(engine, (0, 0.0))) == 0


def test_a_recommendation_may_outlive_a_lapse_but_not_a_halt_or_a_void():
    def lapsed():
        engine = climb(Fed(referenced(ladder())), 4)
        engine.lapse()
        return engine

    assert lapsed().search.safe_set.reached[4]
    assert not feed(lapsed(), (56, 0.9)).search.safe_set.reached[4]
    assert not check(lapsed(), 0).search.safe_set.reached[4]
