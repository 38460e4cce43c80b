import itertools
import signal
import sys

import numpy as np
import pytest
from joblib import cpu_count
from threadpoolctl import threadpool_info

from safeopt_hil import InputError
from safeopt_hil.analysis.baselines import HandRamp, careful_ramp, coarse_ramp, gp_certificate
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.results import lead
from safeopt_hil.analysis.simulation import simulate
from safeopt_simulators.spinal import SpinalCord
from tests.analysis.studies import LIMITS, SIDE, small
from tests.search.problems import live


class Exact:
    """A subject with no noise, whose signals are functions of the amplitude."""

    def __init__(self, study, **signals):
        self.space, self.count = study.space, itertools.count()
        amplitudes = np.array([self.space.setting(index)["amplitude"] for index in range(self.space.size)])
        self.means = {name: mean(amplitudes) + 0.0 * amplitudes for name, mean in signals.items()}

    def truth(self):
        return self.means

    def sample(self, setting):
        return live({name: means[self.space.index(setting)] for name, means in self.means.items()}, next(self.count))


def rising(threshold, per_ten_percent=0.3):
    return lambda amplitude: np.clip(per_ten_percent * np.log(amplitude / threshold) / np.log(1.1), 0, 1)


def delivered(study, curve):
    return [study.space.setting(index) for index in curve.delivered.tolist()]


@pytest.mark.parametrize(("method", "ratio"), [(careful_ramp, 1.02**2), (coarse_ramp, 1.02**5)])
def test_a_ramp_climbs_in_its_steps_until_a_third_of_the_limit(method, ratio):
    study = small(trials=200)
    subject = Exact(study, target=rising(120, 0.1), side=rising(147))
    curve = simulate(study, subject, method)
    ramps = {}
    for setting in delivered(study, curve):
        ramps.setdefault((setting["electrode"], setting["frequency"]), []).append(setting["amplitude"])
    assert list(ramps) == [(electrode, hz) for hz in (40, 20, 80) for electrode in "AB"]
    for amplitudes in map(np.array, ramps.values()):
        np.testing.assert_allclose(amplitudes, 100 * ratio ** np.arange(len(amplitudes)))
        assert rising(147)(amplitudes[-2]) < 0.1 <= rising(147)(amplitudes[-1])
    assert curve.ended == "finished"
    assert curve.crossed == (method is coarse_ramp) == (rising(147)(amplitudes[-1]) > 0.3)
    within = amplitudes[rising(147)(amplitudes) <= 0.3]
    assert curve.values[-1] == pytest.approx(rising(120, 0.1)(within[-1]))


def test_a_ramp_in_grid_order_finishes_one_electrode_first():
    study = small()
    curve = simulate(
        study, Exact(study, target=rising(90), side=rising(100)), lambda *_: HandRamp(study, 0.04, grid_order=True)
    )
    ramps = dict.fromkeys((each["electrode"], each["frequency"]) for each in delivered(study, curve))
    assert list(ramps) == [(electrode, hz) for electrode in "AB" for hz in (20, 40, 80)]


def test_a_ramp_keeps_to_the_hard_limits():
    study = small(limits={**LIMITS, "amplitude": "150 uA"})
    curve = simulate(study, Exact(study, target=rising(100), side=lambda _: 0), coarse_ramp)
    assert 146 < max(each["amplitude"] for each in delivered(study, curve)) <= 150


@pytest.mark.parametrize(
    ("limit", "mean"),
    [({"at_least": 0.7}, lambda a: 1 - rising(150)(a)), ({"at_most": 1.3}, lambda a: 1 + rising(150)(a))],
)
def test_a_ramp_judges_a_signal_that_rests_away_from_zero_from_where_it_rests(limit, mean):
    study = small(constraints={"side": {**limit, "noise": 0.01, "slopes": SIDE["slopes"]}})
    curve = simulate(study, Exact(study, target=rising(100, 0.1), side=mean), careful_ramp)
    assert max(each["amplitude"] for each in delivered(study, curve)) == pytest.approx(100 * 1.02**24)


def test_a_lower_limit_on_the_target_does_not_stop_a_ramp():
    study = small(constraints={"target": {"at_least": 0.1, "noise": 0.01, "slopes": SIDE["slopes"]}})
    subject = Exact(study, target=lambda a: np.where(np.isclose(a, 104.04), 0.11, a / 400))
    assert simulate(study, subject, careful_ramp).safe_share[-1] == 1


def test_the_gp_baseline_walks_off_a_flat_curve_and_is_not_halted():
    study = small()
    curve = simulate(study, Exact(study, target=rising(120), side=rising(200, 0.5)), gp_certificate)
    assert curve.crossed
    assert (curve.ended, len(curve.delivered)) == ("budget", 60)


def test_the_shares_are_of_the_safe_and_of_the_reachable_optimum():
    study = small()
    curve = simulate(study, subject := Exact(study, target=lambda a: a / 300, side=rising(120, 0.1)))
    side, target = subject.means["side"], subject.means["target"]
    step = 0.5 * np.log(1.02) / np.log(1.1)
    assert curve.optima.safe == target[side <= 0.3].max()
    assert curve.optima.reachable == pytest.approx(target[side + step <= 0.3].max() * 1.02)
    assert curve.safe_share[0] == pytest.approx(100 / 300 / curve.optima.safe)
    assert curve.safe_share[0] < curve.safe_share[-1] < curve.reachable_share[-1] <= 1
    assert not curve.crossed


def test_a_negative_objective_is_measured_from_the_worst_seed():
    study = small(objective={"minimize": "target", "scale": 1})
    curve = simulate(study, Exact(study, target=lambda a: 2 - a / 300, side=lambda _: 0), coarse_ramp)
    assert (curve.safe_share[0], curve.safe_share[-1]) == (0, 1)


def test_nothing_worth_finding_gives_no_share():
    study = small()
    assert np.isnan(simulate(study, Exact(study, target=rising(200), side=rising(120)), careful_ramp).safe_share).all()


def test_a_cliff_is_a_crossing_and_a_halt():
    study = small()
    curve = simulate(study, Exact(study, target=rising(100), side=lambda a: a > 130))
    assert (curve.ended, curve.beyond.sum(), curve.beyond[-1]) == ("halted", 1, True)
    assert "stop_at" in curve.halt
    assert curve.excess[-2:, 0].tolist() == [-0.3, 0.7]
    assert len(curve.delivered) < len(curve.values) == 60


def test_a_strategy_that_is_always_refused_stalls():
    study = small(strategy="gp-ucb")
    assert simulate(study, SpinalCord(study)).ended == "stalled"


def test_drift_is_judged_at_the_time_of_each_pulse():
    class Fixed:
        ask = best = staticmethod(lambda: study.space.setting(top))
        tell = staticmethod(lambda *_: None)

    study = small()
    subject = SpinalCord(study, drift=0.2)
    top = int(np.where(subject.truth()["side"] < 0.1, subject.truth()["side"], 0).argmax())
    assert not simulate(study, subject, lambda *_: Fixed).crossed
    curve = simulate(study, subject, lambda *_: Fixed, hours=1)
    assert (curve.beyond[0], curve.beyond[-1], curve.recommends_beyond) == (False, True, True)
    assert curve.values[-1] == subject.truth(3600)["target"][top]


def test_reference_checks_cost_trials():
    setting = {"electrode": "B", "amplitude": "100 uA", "frequency": "20 Hz"}
    study = small(reference={"setting": setting, "signal": "check", "at_least": 0.1, "every": 5})
    assert set(simulate(study, SpinalCord(study)).delivered[::5]) == {study.reference.index}


def test_a_lead_needs_to_be_clear_of_the_scatter():
    assert [lead([1, 2, 3], other)[0] for other in ([0, 1.1, 1.9], [0, 3, 2], [2, 3.1, 3.9])] == [1, 0, -1]
    assert lead([1], [0])[0] == 0


@pytest.mark.parametrize("jobs", [1, 2])
def test_parallel_work_keeps_its_order_and_one_blas_thread(jobs, capsys):
    def work(number):
        return int(np.sum(number)), {each["num_threads"] for each in threadpool_info()}

    assert in_parallel(work, [(n,) for n in range(10)], jobs, "Work") == [(n, {1}) for n in range(10)]
    assert capsys.readouterr().err.splitlines() == [f"Work: {n} of 10" for n in (2, 4, 6, 8, 10)]
    with pytest.raises(InputError, match="jobs"):
        in_parallel(work, [], 0)


@pytest.mark.skipif(sys.platform == "win32", reason="children do not inherit signal handling there")
def test_ctrl_c_is_left_to_the_parent():
    def deaf():
        return signal.getsignal(signal.SIGINT) == signal.SIG_IGN

    if cpu_count() > 1:
        assert in_parallel(deaf, [()] * 4, 2) == [True] * 4
    assert in_parallel(deaf, [()], 1) == [deaf()]
