import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.study import Reference
from tests.safety.journal import A1, A2, A3, B1, B3, NORMAL, Run


def test_a_new_run_has_nothing_to_tell():
    snapshot = Run().supervisor.snapshot()
    shares = dict.fromkeys("AB", pytest.approx(0.001 / (2 * 1 * 2)))
    assert snapshot[1:] == ((), (NORMAL,), shares, None, (), (), None, 0, None)


def test_it_tells_what_has_been_withdrawn():
    run = Run().read(A3, 15.0)
    run.tell(r.Refusal, setting=run.study.space.setting(B3), reason="vetoed", detail="")
    run.resume()
    run.tell(r.Placed, electrode="B")
    snapshot = run.supervisor.snapshot()
    assert (snapshot.barred, snapshot.vetoed, snapshot.placed) == ((A3,), (B3,), "B")
    assert (snapshot.resumed_after, snapshot.failures) == (1, 1)


def test_it_is_made_once_for_each_record():
    run = Run()
    first = run.supervisor.snapshot()
    assert run.supervisor.snapshot() is first
    run.trial(A1)
    assert (first.entries, run.counted) == ((), [1])


def test_the_version_changes_unless_readings_were_only_added():
    run = Run()
    versions = [run.supervisor.snapshot().version]
    for step in (lambda: run.trial(B1), lambda: run.tell(r.Lapse), run.resume, lambda: run.read(A2, 15.0)):
        step()
        versions.append(run.supervisor.snapshot().version)
    assert [versions.index(each) for each in versions] == [0, 0, 2, 3, 4]
    assert versions[1][0] < versions[2][0] < versions[4][0]  # so that none comes round again


def test_it_follows_the_voiding_that_comes_before_a_resume():
    run = Run(reference=Reference(A1, "leg", 0.0, 5)).read(A1, 0.0)
    assert run.counted == [1]
    run.supervisor.void_unchecked()
    assert run.counted == []
