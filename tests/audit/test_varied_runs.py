import pytest

from safeopt_hil.audit import verify
from safeopt_hil.domain import records as r
from safeopt_hil.domain.stimulus import train_for, train_record
from safeopt_hil.runs.folder import open_run
from tests.audit.varied_runs import optimizer_run, varied_run

SEEDS = range(24)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("varied")
    return [open_run(varied_run(seed, folder / str(seed), trials=40).folder) for seed in SEEDS]


def delivered(records):
    return sum(record.type == "intent" for record in records)


def test_the_runs_meet_every_certificate_and_event(runs):
    assert {study.certificate for study, _ in runs} == {"measured", "lipschitz", "gp"}
    records = [record for _, records in runs for record in records]
    assert {record.type for record in records} >= {"resume", "cleared", "lapse", "placed", "rest", "epoch"}
    assert {record.purpose for record in records if record.type == "intent"} >= {"reference", "repeat", "confirm"}
    assert {record.reason for record in records if record.type == "refusal"} >= {"vetoed", "not_certified", "step"}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_honest_run_passes(runs, seed):
    study, records = runs[seed]
    audit = verify(study, records)
    assert (audit.problem, audit.passed) == (None, delivered(records))


@pytest.mark.parametrize("seed", range(100, 112))
def test_an_honest_optimizer_passes(tmp_path, seed):
    optimizer_run(seed, tmp_path / "run", trials=40)
    audit = verify(*open_run(tmp_path / "run"))
    assert (audit.problem, audit.passed > 0) == (None, True)


@pytest.mark.parametrize(("reason", "words"), [("not_certified", "did not certify"), ("step", "step limit")])
def test_a_train_that_the_run_refused_fails(runs, reason, words):
    problems = []
    for study, records in runs:
        for at in [at for at, each in enumerate(records) if getattr(each, "reason", "") == reason][::15]:
            refusal, trial = records[at], delivered(records[:at]) + 1
            train = train_record(train_for(study, study.space.index(refusal.setting)))
            rested = {"t": refusal.t + 4.1, "wall": refusal.wall + 4.1}
            forged = r.Intent(
                **rested, trial=trial, purpose="search", setting=refusal.setting, train=train, witnesses=[]
            )
            audit = verify(study, [*records[:at], forged])
            assert audit.trial == trial
            problems.append(audit.problem)
    assert sum(words in problem for problem in problems) > len(problems) / 2
