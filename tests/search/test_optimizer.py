import math
import time
from dataclasses import replace

import numpy as np
import pytest

from safeopt_hil import Halted, InputError, Optimizer, load_study
from safeopt_hil.domain.errors import StrategyError
from tests.search.problems import Fed, drive, ladder

SEED = {"electrode": "A", "amplitude": 100}
QUIET = {"target": 0.0, "side": 0.0}


def three_options(certificate="gp", **constraint):
    """Three unrelated settings, of which C is the seed."""
    model = {"lengthscales": {"x": 0.01}, "mean": 3, "sd": 5, "noise": 0.1, "sigmas": 2}
    return load_study(
        {
            "space": {"x": {"options": ["A", "B", "C"]}},
            "seeds": [{"x": "C"}],
            "objective": {"maximize": "benefit"},
            "constraints": {"pain": (constraint or {"at_most": 3}) | {"stop_at": 99 if not constraint else -99}},
            "model": {"benefit": model, "pain": model | {"noise": 0.5}},
            "certificate": certificate,
        }
    )


@pytest.mark.parametrize(("limit", "safe"), [({}, [0, 1, 1]), ({"at_least": 3}, [1, 0, 1])])
def test_o1_each_direction_is_respected(limit, safe):
    optimizer = Optimizer(three_options(**limit))
    optimizer.tell({"x": "A"}, {"benefit": 9, "pain": 5})
    optimizer.tell({"x": "B"}, {"benefit": 4, "pain": 1})
    assert optimizer.view.certified.tolist() == safe


def test_o4_the_bound_counts_and_not_the_mean():
    optimizer = Optimizer(three_options())
    optimizer.tell({"x": "A"}, {"benefit": 9, "pain": 2.8})
    assert optimizer.view.bounds["pain"].upper[0] == pytest.approx(3.8, abs=0.01)
    assert not optimizer.is_certified({"x": "A"})


def test_o5_the_best_is_the_best_of_the_safe():
    optimizer = Optimizer(three_options())
    for name, benefit, pain in (("A", 9, 5), ("B", 4, 1), ("C", 6, 1)):
        optimizer.tell({"x": name}, {"benefit": benefit, "pain": pain})
    assert optimizer.best() == {"x": "C"}


def test_o2_a_reading_far_outside_the_gps_interval_halts():
    optimizer = Optimizer(three_options())
    for _ in range(5):
        optimizer.tell({"x": "B"}, {"benefit": 4, "pain": -1})
    with pytest.raises(Halted, match="lengthscales"):
        optimizer.tell({"x": "B"}, {"benefit": 4, "pain": 2.9})
    assert not optimizer.is_certified({"x": "B"})


@pytest.mark.parametrize("strategy", ["safeopt-goal", "safeopt", "safe-ucb", "ramp"])
@pytest.mark.parametrize("certificate", ["measured", "lipschitz"])
def test_o3_every_safe_strategy_grows_the_set_and_is_never_refused(strategy, certificate):
    optimizer = Optimizer(ladder(strategy=strategy, certificate=certificate, trials=40))

    def respond(setting):
        assert optimizer.witnesses(setting) is not None
        return {"target": setting["amplitude"] / 300, "side": 0.0}

    assert len(drive(optimizer, respond, 100)) == 40
    assert (optimizer.ended, optimizer.refused) == ("budget", 0)
    assert optimizer.view.certified.sum() > 6


def test_gp_ucb_stalls_unless_enforcement_is_off():
    optimizer = Optimizer(ladder(strategy="gp-ucb"))
    assert all(map(optimizer.is_certified, drive(optimizer, lambda setting: QUIET, 10)))
    assert optimizer.ended == "stalled"
    setting = optimizer.ask(enforce=False)
    assert not optimizer.is_certified(setting)
    optimizer.tell(setting, {"target": 0, "side": 5})
    assert optimizer.ask(enforce=False) is not None


@pytest.mark.parametrize("side", [math.nan, math.inf, -math.inf, None, "high", 1e300])
def test_o6_a_bad_reading_changes_nothing(side):
    optimizer = Optimizer(ladder("lognormal"))
    with pytest.raises(InputError, match="side"):
        optimizer.tell(SEED, {"target": 0.0} | ({} if side is None else {"side": side}))
    assert (optimizer.trials, optimizer.view.certified.sum(), optimizer.view.history) == (0, 2, ())


@pytest.mark.parametrize("target", [0.0, math.nan])
def test_o8_a_halt_is_latched(target):
    optimizer = Optimizer(ladder())
    with pytest.raises(Halted, match="stop_at"):
        optimizer.tell(SEED, {"target": target, "side": 0.61})
    with pytest.raises(Halted):
        optimizer.ask()
    assert not optimizer.is_certified(SEED)
    assert optimizer.best() == {"electrode": "B", "amplitude": 100}


class Fixed:
    def __init__(self, proposal=SEED):
        self.proposal = proposal

    def propose(self, view, rng):
        return self.proposal() if callable(self.proposal) else self.proposal


def test_a_users_strategy_is_loaded_by_name():
    assert Optimizer(ladder(strategy=f"{__name__}:Fixed")).ask() == SEED
    with pytest.raises(StrategyError, match="PYTHONPATH"):
        Optimizer(ladder(strategy="no_such.module:Thing")).ask()


@pytest.mark.parametrize("junk", [5, -1, True, "A", {"electrode": "A"}, SEED | {"amplitude": 100.5}, SEED | {"z": 1}])
def test_o7_junk_is_refused_and_nothing_is_put_in_its_place(junk):
    optimizer = Optimizer(ladder(), strategy=Fixed(junk))
    assert (optimizer.ask(), optimizer.ended) == (None, "stalled")


def test_o7_a_strategy_that_fails_says_why():
    with pytest.raises(StrategyError, match="ZeroDivisionError"):
        Optimizer(ladder(), strategy=Fixed(lambda: 1 / 0)).ask()


def test_the_view_cannot_be_written():
    optimizer = Optimizer(ladder())
    optimizer.tell(SEED, QUIET)
    view = optimizer.view
    for array in (
        view.certified,
        view.available,
        view.expanders,
        view.maximisers,
        *view.bounds["side"],
        view.study.seeds,
    ):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    with pytest.raises(TypeError):
        view.history[0].readings["side"] = -1
    with pytest.raises(AttributeError, match="read-only"):
        view.certified = np.ones(view.space.size, dtype=bool)
    assert not optimizer.is_certified(SEED | {"amplitude": 102})


@pytest.mark.parametrize("certificate", ["measured", "lipschitz"])
def test_an_earlier_days_readings_certify_nothing(certificate):
    optimizer = Optimizer(replace(ladder("lognormal"), certificate=certificate))
    for level in range(30):
        optimizer.guide(optimizer.view.settings[level], {"target": 0.7, "side": 0.0})
    assert optimizer.view.certified.sum() == 2
    assert optimizer.view.bounds["target"].mean[20] == pytest.approx(0.7, abs=0.05)


def test_certificates_lapse_after_valid_for(monkeypatch):
    optimizer, above = Optimizer(ladder("lognormal", valid_for="10 min")), SEED | {"amplitude": 102}
    optimizer.tell(SEED, QUIET)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 590)
    assert optimizer.is_certified(above)
    monkeypatch.setattr(time, "time", lambda: now + 610)
    assert not optimizer.is_certified(above)
    assert optimizer.ask()["amplitude"] == 100


def test_a_set_that_disagrees_with_the_gps_factors_gives_no_witness():
    engine = Fed(three_options())
    engine.tell(0, {"benefit": 9, "pain": 5})
    engine.supervisor.certificate.proof.members[0] = True
    assert engine.supervisor.certificate.holds(0)
    assert engine.supervisor.certificate.witnesses(0) is None


@pytest.mark.parametrize("scale", [{"scale": 1}, {}])
@pytest.mark.parametrize("certificate", ["measured", "lipschitz"])
def test_epsilon_does_not_end_a_run_at_a_silent_seed(certificate, scale):
    objective = {"maximize": "target"} | scale
    study = ladder(relative=0, electrodes=["A"], epsilon=0.2, certificate=certificate, objective=objective)
    optimizer = Optimizer(study)
    drive(optimizer, lambda setting: {"target": 0.001 + max(setting["amplitude"] / 150 - 1, 0), "side": 0.0}, 300)
    assert optimizer.ended == "converged"
    assert optimizer.best()["amplitude"] > 270
