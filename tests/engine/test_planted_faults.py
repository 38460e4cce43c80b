"""With a fault planted in the arithmetic that the search and the supervisor share, `verify` rejects the run."""

import math

import pytest

from safeopt_hil import run_study, verify_run
from safeopt_hil.safety import e_values, observations
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.drift import Drift, Epoch
from safeopt_hil.safety.limits import StepLimit
from safeopt_hil.safety.rest import RestLevel
from safeopt_hil.safety.slopes import AxisCost
from tests.analysis.studies import LIMITS, SIDE, small
from tests.runs.rigs import Lab, small_study, study_dict

ANY = {"constraints": {"side": SIDE | {"noise": {"floor": 0.01, "relative": 0.25}}}}
NOISY = {"strategy": "ramp", "constraints": {"side": SIDE | {"noise": SIDE["noise"] | {"floor": 0.08}}}}
FAST_DRIFT = {"drift": "50% per h"}
SHORT_RESTS = {"limits": LIMITS | {"rest_after_silence": "0.5 s"}}
SMALL_STEP = {"limits": LIMITS | {"step": "2%"}}


def scaled(owner, name, factor):
    def plant(patch):
        right = getattr(owner, name)
        patch.setattr(owner, name, lambda *arguments: factor * right(*arguments))

    return plant


def altered_axes(change):
    def plant(patch):
        right = AxisCost.__init__
        patch.setattr(AxisCost, "__init__", lambda self, axis, rule: right(self, axis, rule) or change(self, axis))

    return plant


def shrink(factor):
    def change(cost, axis):
        cost.heights = None if cost.heights is None else factor * cost.heights

    return altered_axes(change)


def no_slope_costs_nothing(cost, axis):
    cost.rate = 0.0 if math.isinf(cost.rate) else cost.rate


def opening_share_is_spent_again(patch):
    right = Chains.opening_share
    patch.setattr(Chains, "opening_share", lambda self, lapse: right(self, 0))


def later_chains_are_favoured_too(patch):
    right = Chains.trial_share
    patch.setattr(Chains, "trial_share", lambda self, order: right(self, 1))


def lapsed_readings_still_count(patch):
    right = observations.Observations.lapse
    patch.setattr(observations.Observations, "lapse", lambda self: None if self.lapses else right(self))


def any_noise_is_taken_as_lognormal(patch):
    patch.setattr(e_values, "_any_bet", e_values._lognormal_bet)


def the_bet_is_sized_by_the_reading_itself(patch):
    right = e_values._lognormal_bet
    patch.setattr(e_values, "_lognormal_bet", lambda *given: right(*given[:-1], given[3]))


def epochs_have_no_margin(patch):
    patch.setattr(observations, "Epoch", lambda end_s, rate, fall, share: Epoch(end_s, rate, 0.0, share))


def ceilings_never_sink(patch):
    patch.setattr(Drift, "carried", lambda self, level, until_s, epoch: level)


def correlation_is_ignored(patch):
    patch.setattr(e_values, "_dip_worth", lambda *given: 1e50)


def every_reading_is_trusted(patch):
    right = observations.Observations._enter

    def enter(self, seen, bets):
        right(self, seen, tuple(bet._replace(trusted=True) for bet in bets))

    patch.setattr(observations.Observations, "_enter", enter)


def every_reading_is_taken_for_silence(patch):
    patch.setattr(RestLevel, "is_silent", lambda self, reading: True)


def there_is_no_step_limit(patch):
    right = StepLimit.__init__
    patch.setattr(StepLimit, "__init__", lambda self, study, share: right(self, study, math.inf))


FAULTS = {
    "E11: slopes ten times too small": (shrink(0.1), ANY),
    "slopes a fifth too small": (shrink(0.8), ANY),
    "slopes too small under lipschitz": (shrink(0.5), {"certificate": "lipschitz"}),
    "an axis with no slope is free": (altered_axes(no_slope_costs_nothing), ANY | {"trials": 100}),
    "E12: the opening share is spent again": (opening_share_is_spent_again, ANY | {"valid_for": "9 s", "trials": 200}),
    "opening shares too large": (scaled(Chains, "opening_share", 100), ANY),
    "trial shares too large": (scaled(Chains, "trial_share", 6), ANY),
    "later chains are favoured too": (later_chains_are_favoured_too, ANY | {"valid_for": "9 s", "drift": 0}),
    "lapsed readings still count": (lapsed_readings_still_count, ANY | {"valid_for": "20 s"}),
    "bets under any too large": (scaled(e_values, "_any_bet", 1.5), ANY),
    "bets under lognormal too large": (scaled(e_values, "_lognormal_bet", 1.5), NOISY),
    "z-scores too large": (scaled(e_values, "z_score", 1.2), NOISY),
    "any noise is taken as lognormal": (any_noise_is_taken_as_lognormal, ANY),
    "the bet is sized by the reading": (the_bet_is_sized_by_the_reading_itself, NOISY),
    "epochs have no margin": (epochs_have_no_margin, FAST_DRIFT),
    "ceilings never sink": (ceilings_never_sink, FAST_DRIFT),
    "correlation is ignored": (correlation_is_ignored, {}),
    "short rests after responses": (every_reading_is_taken_for_silence, SHORT_RESTS, "the rest is 2 s"),
    "no step limit": (there_is_no_step_limit, SMALL_STEP, "step limit"),
}


@pytest.fixture(scope="module")
def honest_runs():
    """The folder of each study's honest run, which the faults that have that study share."""
    return {}


@pytest.mark.parametrize("name", FAULTS)
def test_verify_passes_the_honest_run_and_rejects_the_one_with_the_fault(name, honest_runs, tmp_path, monkeypatch):
    plant, keys, words = (*FAULTS[name], "did not certify")[:3]
    study = small(subject="rat", **{"limits": LIMITS, "trials": 60} | keys)
    if study.text not in honest_runs:
        honest_runs[study.text] = run_study(study, device="sim", seed=1, out=tmp_path / "honest", report=False).folder
    plant(monkeypatch)
    run_study(study, device="sim", seed=1, out=tmp_path / "faulty", report=False)
    assert verify_run(honest_runs[study.text]).ok  # the fault is still planted, so the audit shares none of it
    assert words in verify_run(tmp_path / "faulty").problem


def test_verify_rejects_a_run_in_which_distrusted_readings_gain_evidence(tmp_path, monkeypatch):
    trunk = study_dict()["constraints"]["trunk"] | {"noise": {"floor": 0.01, "relative": 0.25}}
    study = small_study(strategy="ramp", constraints={"trunk": trunk})

    def audit(name):
        lab = Lab()
        lab.spoil({1, 2}, leg=math.nan)
        return verify_run(lab.run(study, out=tmp_path / name, trials=6).folder)

    assert audit("honest").ok
    every_reading_is_trusted(monkeypatch)
    assert "did not certify" in audit("faulty").problem
