"""A device run, a rehearsal and an Optimizer are the same loop."""

import pytest

from safeopt_hil import Optimizer, rehearse, run_study
from safeopt_simulators.spinal import SpinalCord
from tests.analysis.studies import LIMITS, SIDE, small

REFERENCE = {
    "setting": {"electrode": "B", "amplitude": "100 uA", "frequency": "20 Hz"},
    "signal": "check",
    "at_least": 0.1,
    "every": 5,
}
STUDIES = {
    "plain": {},
    "duration": {"limits": LIMITS | {"duration": "50 s"}},
    "total charge": {"limits": LIMITS | {"total_charge": "2 uC"}},
    "lapses": {"valid_for": "30 s"},
    "reference": {"reference": REFERENCE},
    "contact": {"contact": {"signal": "artifact", "at_least": 0.1}},
    "moved by hand": {"router": {"driver": "manual", "block": 15}, "reference": REFERENCE},
    "lipschitz": {"certificate": "lipschitz", "strategy": "safeopt"},
    "halts": {"constraints": {"side": SIDE | {"stop_at": 0.3}}, "trials": 150},
}


@pytest.mark.parametrize("name", STUDIES)
def test_a_rehearsed_subject_gets_the_trains_of_a_run_on_the_simulator(name, out):
    study = small(subject="rat", **{"limits": LIMITS} | STUDIES[name])
    outcome = run_study(study, device="sim", seed=2, out=out, report=False)
    (curve,) = rehearse(study, 1, seed=2, wrong=False, jobs=1).ours.curves
    assert curve.delivered.tolist() == [row.index for row in outcome.state.rows]
    assert curve.ended == outcome.summary["ended"]
    assert len(set(curve.delivered)) > 5


def test_an_optimizer_asks_for_the_trains_of_a_run_on_the_simulator(out):
    study = small(subject="rat", limits=LIMITS | {"total_charge": "3 uC"}, reference=REFERENCE)
    optimizer, subject, asked = Optimizer(study, 4), SpinalCord(study, 4), []
    optimizer.rest([subject.at_rest() for _ in range(30)])
    while (setting := optimizer.ask()) is not None:
        asked.append(setting)
        optimizer.tell(setting, subject.sample(setting), current_ua=setting["amplitude"])
    state = run_study(study, device="sim", seed=4, out=out, report=False).state
    assert asked == [row.intent.setting for row in state.rows]
    assert (optimizer.ended, 10 < len(asked) < study.trials) == ("budget", True)
