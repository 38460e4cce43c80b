"""The operator's orders through a whole run: from Python, into the journal, over a resume, and to `verify`."""

import pytest

from safeopt_hil import InputError, Observer, Optimizer, load_study, read_run, verify_run
from safeopt_hil.domain.orders import describe
from safeopt_hil.runs.controls import Controls
from tests.runs.rigs import records, rewrite, small_study, study_dict


class Ordering(Observer):
    """Gives its order at the last moment before a trial: when that train is programmed, and its rest is over."""

    def __init__(self, trial, order):
        self.trial, self.order = trial, order

    def started(self, state, host):
        self.state = state

    def paused(self):
        if len(self.state.rows) + 1 == self.trial:
            self.trial = None
            self.order(self.controls)
        return False


def with_record(folder, before_trial, **record):
    """Why `verify` fails once this record is put in before that trial."""
    edited = records(folder)
    at = next(at for at, each in enumerate(edited) if each["type"] == "intent" and each["trial"] == before_trial)
    rewrite(folder, [*edited[:at], {"t": edited[at]["t"], "wall": edited[at]["wall"], **record}, *edited[at:]])
    return verify_run(folder).problem


def test_a_ceiling_stops_the_train_that_is_ready_and_holds_for_the_result_and_a_resume(lab, out):
    observer = Ordering(25, lambda controls: controls.lower_ceiling("ALL", "0.18 mA"))
    summary = lab.run(small_study(), trials=45, out=out, observer=observer).summary
    assert (summary["refusals"], summary["verdict"]) == ({"ceiling": 1}, "found")
    assert summary["best"]["amplitude"] <= 180 < max(lab.amplitudes[:24])
    lab.run(resume=out, trials=90)
    assert max(lab.amplitudes[24:]) == 180
    assert verify_run(out).ok
    assert "above the ceiling" in with_record(out, 2, type="ceiling", electrodes=["A", "B"], amplitude=99.0)


def test_the_search_climbs_past_a_veto_once_it_is_undone(lab, out):
    def undo(controls):
        observer.approve = lambda *_: True
        controls.undo_veto()
        controls.undo_veto(dict(observer.state.refusals[0].setting))

    study = small_study(space=study_dict()["space"] | {"electrode": "A"})
    observer = Ordering(5, undo)
    observer.approve = lambda state, index, host: study.space.setting(index)["amplitude"] <= 180
    lab.run(study, trials=45, out=out, observer=observer)
    assert max(lab.amplitudes[:5]) <= 180 < 220 < max(lab.amplitudes)
    assert verify_run(out).ok
    rewrite(out, [each for each in records(out) if each["type"] != "unveto"])
    assert "a veto had barred it" in verify_run(out).problem


def test_after_a_move_the_climb_starts_again_and_the_result_rests_on_what_follows(lab, out):
    def move(controls):
        controls.subject_moved()
        lab.sensor.hooks["read"] = lambda trial, readings: readings | {"leg": lab.sensor.random.gauss(0, 0.01)}

    outcome = lab.run(small_study(), trials=70, out=out, observer=Ordering(25, move))
    assert max(row.readings["leg"] for row in outcome.state.rows[:24]) > 0.3
    assert (lab.amplitudes[24], len(records(out, "rest")), outcome.summary["verdict"]) == (100, 2, "nothing_found")
    assert [row.number for row in read_run(out).present_rows] == list(range(25, len(lab.amplitudes) + 1))
    assert verify_run(out).ok
    assert "Trial 10 " in with_record(out, 10, type="lapse", reason="moved")


def test_an_order_given_just_before_a_stop_is_not_lost(lab, out):
    observer = Observer()
    lab.at_train(3, lambda: observer.controls.note(" =Twitching\n") or lab.host.abort.set())
    lab.run(small_study(), out=out, observer=observer)
    state = read_run(out)
    assert [describe(each, state.study.space) for each in state.orders] == ["Noted: =Twitching"]
    assert verify_run(out).ok


def test_one_range_is_asked_for_once_and_nothing_goes_above_it(lab, out):
    asked = []

    class Approving(Observer):
        def approve(self, state, index, host):
            asked.append(state.study.space.setting(index)["amplitude"])
            return self.controls.approve_up_to(220) >= asked[-1]

    lab.run(small_study(), trials=60, out=out, observer=Approving(), confirm=True)
    assert asked[0] == 100
    assert min(asked[1:]) > 220 == max(lab.amplitudes)
    assert verify_run(out).ok
    assert "further than the operator had approved" in with_record(out, 2, type="range", up_to=99.0)


def test_an_optimizer_s_orders_are_journalled_and_carried_over(tmp_path):
    study, setting = small_study(), {"electrode": "B", "amplitude": 100}
    with Optimizer(study, journal=tmp_path / "run") as optimizer:
        optimizer.controls.lower_ceiling(" a ", 0)
        optimizer.controls.veto(setting)
    with Optimizer(study, journal=tmp_path / "run") as optimizer:
        assert optimizer.ask() is None
        optimizer.controls.undo_veto(setting)
        asked = optimizer.ask()
        assert asked["electrode"] == "B"
        optimizer.controls.subject_moved()
        optimizer.tell(asked, {"leg": 0.9, "trunk": 0.0})
        assert (optimizer.verdict.kind, optimizer.is_certified(setting | {"amplitude": 105})) == (
            "nothing_found",
            False,
        )
        optimizer.controls.lift_ceiling("A")
        assert optimizer.view.wanted.all()
    assert verify_run(tmp_path / "run").ok


def test_a_contact_s_ceiling_holds_for_every_configuration_that_uses_it():
    electrode = {"contacts": {"A": [0, 0], "B": [0, 1], "C": [0, 2]}, "configurations": "bipolar"}
    optimizer = Optimizer(load_study(study_dict(space=study_dict()["space"] | {"electrode": electrode})))
    optimizer.controls.lower_ceiling("a", 0)
    assert {optimizer.study.space.electrode_of(at) for at in optimizer.view.wanted.nonzero()[0]} == {"B:C", "C:B"}


@pytest.mark.parametrize(
    ("order", "words"),
    [
        (lambda controls: controls.lower_ceiling("C", 200), "no electrode 'C'"),
        (lambda controls: controls.lower_ceiling("A", "200 mA"), "above the present ceiling of 400 uA"),
        (lambda controls: [controls.lower_ceiling("A", each) for each in (200, 205)], "lift it first"),
        (lambda controls: controls.lower_ceiling("A", "0.2"), "with its unit"),
        (lambda controls: controls.lower_ceiling("A", "-200 uA"), "start at 100 uA"),
        (lambda controls: controls.lower_ceiling("A", float("nan")), "such as 100 uA"),
        (lambda controls: controls.lower_ceiling("A", "2 V"), "such as 100 uA"),
        (lambda controls: controls.approve_up_to("200 mA"), "above the study's limit"),
        (lambda controls: controls.undo_veto(), "no veto to undo"),
        (lambda controls: controls.note(" "), "from 1 to 2,000 characters"),
        (lambda _: Controls().subject_moved(), "has not begun"),
    ],
)
def test_an_order_that_cannot_be_followed_names_the_cause(order, words):
    with pytest.raises(InputError, match=words):
        order(Optimizer(small_study()).controls)
