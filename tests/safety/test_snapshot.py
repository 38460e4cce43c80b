import math

import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.safety.drift import Epoch
from safeopt_hil.safety.snapshot import Place
from safeopt_hil.safety.supervisor import Supervisor
from tests.safety.journal import A1, A3, B1, B3, NORMAL, Run, study


def test_a_new_run_has_nothing_to_tell():
    epoch = Epoch(math.inf, 0.0, 0.0, pytest.approx(0.001 / (2 * 1 * 2)))
    assert Supervisor(study()).snapshot(Place()) == (
        (1, 1, 0),
        (epoch,),
        (NORMAL,),
        (1,),
        (),
        (),
        (),
        None,
        None,
        0,
        None,
    )
    assert Place() == (0, 0, 0)


def test_it_tells_what_has_been_withdrawn():
    run = Run().read(A3, 15.0)
    run.veto(B3)
    run.resume()
    run.tell(r.Placed, electrode="B")
    snapshot = run.snapshot
    assert (snapshot.barred, snapshot.vetoed, snapshot.placed, snapshot.failures) == ((A3,), (B3,), "B", 1)


def news(run, since):
    """The end of each epoch, and the number of each trial."""
    return [each[0] for each in run.supervisor.snapshot(since).news]


def test_it_has_only_what_is_new_since_the_place_asked_about():
    run = Run(drift=0.2)
    start = run.snapshot.place
    assert (start[1:], news(run, start)) == ((0, 0), [])
    first = run.begin(50.0).read(A1, 0.0).snapshot.place
    second = run.read(A1, 1.0).begin(60.0).begin(70.0).read(B1, 0.5, 1.5, 0.2).snapshot.place
    assert (first[1:], second[1:]) == ((1, 1), (3, 3))
    assert news(run, start) == [50, 1, 2, 80, 90, 3, 4, 5]
    assert news(run, first) == [2, 80, 90, 3, 4, 5]
    assert news(run, second) == []


def test_after_a_lapse_it_has_all_since_that():
    run = Run().read(A1, 0.0)
    before = run.snapshot.place
    run.tell(r.Lapse)
    assert news(run.read(A1, 1.0), before) == [math.inf, 2]
    assert run.snapshot.place.lapses == before.lapses + 1
