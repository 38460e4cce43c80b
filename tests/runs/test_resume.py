import shutil

import pytest

from safeopt_devices import Identity
from safeopt_hil import Halted, InputError, Observer, read_run, run_study, verify_run
from tests.runs.rigs import Lab, raising, records, rewrite, small_study, study_dict

pytestmark = pytest.mark.usefixtures("no_report")
CLIMB = "tests.runs.strategies:Climb"


@pytest.fixture
def begun(lab, out):
    lab.run(small_study(strategy=CLIMB), out=out, trials=4)
    return out


def test_j4_a_resumed_run_measures_again_before_it_trusts_old_certificates(lab, begun):
    assert lab.run(resume=begun, trials=6).summary["trials"] == 6
    assert lab.amplitudes[3] > lab.amplitudes[4] == 100
    assert not records(begun, "note")
    assert verify_run(begun).passed == 6


def test_e6_after_a_resume_only_the_seeds_are_certified_and_one_reading_restores_nothing(lab, out):
    before = lab.run(small_study(strategy=CLIMB), out=out, trials=6).summary["certified"]
    certified = []
    observer = Observer()
    observer.proposed = lambda state, index: certified.append(int(state.search.safe_set.certified.sum()))
    lab.run(resume=out, trials=8, observer=observer)
    assert 2 == certified[0] < certified[1] < before
    assert (lab.amplitudes[6], len(records(out, "rest"))) == (100, 2)
    assert verify_run(out).passed == 8


def test_the_old_summary_goes_when_the_run_goes_on(lab, begun):
    lab.at_train(5, lambda: lab.calls.append((begun / "summary.json").exists()))
    lab.run(resume=begun, trials=5)
    assert (False in lab.calls, (begun / "summary.json").exists()) == (True, True)


def test_a_run_resumes_from_any_byte_of_its_journal(tmp_path):
    whole = tmp_path / "whole"
    run_study(small_study(), device="sim", out=whole, trials=3)
    data = (whole / "journal.jsonl").read_bytes()
    ends = [at for at, byte in enumerate(data) if byte == ord("\n")]
    for size in sorted({0, *(end + offset for end in ends for offset in (-9, 0, 1))}):
        cut = tmp_path / str(size)
        cut.mkdir()
        shutil.copy(whole / "study.yaml", cut)
        (cut / "journal.jsonl").write_bytes(data[:size])
        options = {"device": "sim", "trials": 3} if size < ends[0] else {}
        assert run_study(resume=cut, report=False, **options).summary["trials"] == verify_run(cut).passed == 3
        kept = sum(end <= size for end in ends)
        assert records(cut)[:kept] == records(whole)[:kept]


def test_an_intent_with_no_result_counts_as_delivered_and_the_charge_carries_over(lab, out):
    lab.run(small_study(limits={"total_charge": "130 nC"}, strategy="tests.runs.strategies:GiveUp"), out=out, trials=2)
    rewrite(out, records(out)[:-2])
    outcome = lab.run(resume=out, trials=9)
    assert [row.status for row in outcome.state.rows] == ["valid", "no result", "valid"]


@pytest.mark.parametrize("jump_s", [0, 1e5, -1e5])
def test_the_rest_is_kept_across_the_gap_whatever_the_wall_clock_says(lab, begun, jump_s):
    lab.host.clock.epoch += jump_s
    lab.run(resume=begun, trials=5)
    (before, _), (after, _) = lab.stimulator.fired[-2:]
    assert after - before >= 1.0204
    assert lab.amplitudes[-1] == 100
    assert verify_run(begun).ok


def test_a_train_that_was_cut_short_is_rested_from_its_planned_end(lab, out):
    study = study_dict()
    study["space"]["pulses"] = 500
    lab.stimulator.fire = raising(KeyboardInterrupt())
    lab.run(study, out=out, trials=2)
    del lab.stimulator.fire
    lab.run(resume=out)
    assert lab.stimulator.fired[0][0] > 1 + 9.98 + 1
    assert verify_run(out).passed == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"study": study_dict(strategy=CLIMB, subject="rat-2")}, "subject is rat-1, not rat-2"),
        ({"study": study_dict({"amplitude": "300 uA"}, strategy=CLIMB)}, "differs from that run's in limits"),
        ({"seed": 5}, "seed is 0, not 5"),
        ({"after": "elsewhere"}, "Leave out --after"),
        ({"out": "elsewhere"}, "Leave out --out"),
    ],
)
def test_j4_another_subject_or_study_is_refused(begun, options, words):
    before, lab = records(begun), Lab()
    with pytest.raises(InputError, match=words):
        lab.run(resume=begun, **options)
    assert (records(begun), lab.calls) == (before, [])


def test_the_same_study_may_be_given_again_on_other_ports(lab, out):
    lab.run(study_dict(sensor={"driver": "line", "port": "COM1"}), out=out, trials=1)
    assert lab.run(study_dict(sensor={"driver": "line", "port": "COM2"}), resume=out, trials=2).summary["trials"] == 2


def test_j4_another_device_is_refused(lab, begun):
    with pytest.raises(InputError, match="device is python, not sim"):
        run_study(resume=begun, device="sim")
    with pytest.raises(InputError, match="given from Python"):
        run_study(resume=begun)
    lab.stimulator.hooks["open"] = lambda: Identity("stimulator", "number 2")
    with pytest.raises(InputError, match="this is stimulator number 2"):
        lab.run(resume=begun, trials=9)
    assert (len(lab.amplitudes), lab.calls[-4]) == (4, "stimulator.stop")


def test_a_study_that_was_edited_or_a_journal_that_was_lost_is_refused(lab, begun):
    text = (begun / "study.yaml").read_text(encoding="utf-8")
    (begun / "study.yaml").write_text(text.replace("0.3", "0.9"), encoding="utf-8")
    with pytest.raises(InputError, match="has been changed"):
        lab.run(resume=begun)
    (begun / "journal.jsonl").write_bytes(b"")
    with pytest.raises(InputError, match="has been lost"):
        lab.run(resume=begun)
    (begun / "journal.jsonl").unlink()
    with pytest.raises(InputError, match="not a run folder"):
        lab.run(resume=begun)
    assert not (begun / "journal.jsonl").exists()


class Typist:
    def __init__(self, answer):
        self.say, self.ask = lambda text: None, lambda question, idle: answer


@pytest.mark.parametrize("lost_records", [0, 2])
def test_o8_a_halt_stays_latched_until_the_operator_gives_a_reason(lab, out, lost_records):
    lab.spoil([3], trunk=7)
    barred = lab.run(small_study(), out=out, trials=12).state.rows[-1].index
    rewrite(out, records(out)[: -lost_records or None])
    for options in ({}, {"reason": " "}, {"operator": Typist("yes")}):
        with pytest.raises(Halted, match="trunk read 7"):
            lab.run(resume=out, **options)
    assert len(lab.amplitudes) == 3
    lab.host.operator = Typist("The rat moved.")
    outcome = lab.run(resume=out)
    assert (outcome.summary["ended"], records(out, "cleared")[0]["reason"]) == ("budget", "The rat moved.")
    assert barred not in [row.index for row in outcome.state.rows[3:]]
    assert verify_run(out).ok


def test_two_runs_cannot_share_a_folder_but_it_can_be_read_meanwhile(lab, out):
    seen = []

    def intrude():
        with pytest.raises(InputError, match="Another run is using"):
            Lab().run(resume=out)
        seen.append(read_run(out))

    lab.at_train(2, intrude)
    assert lab.run(small_study(), out=out, trials=3).summary["ended"] == "budget"
    assert (len(seen[0].rows), seen[0].end) == (2, None)


def test_j4_an_earlier_run_guides_and_certifies_nothing_also_after_a_resume(begun, tmp_path):
    lab, today = Lab(), tmp_path / "today"
    lab.run(small_study(strategy=CLIMB), out=today, after=begun, trials=1)
    shutil.rmtree(begun)
    assert lab.amplitudes == [100]
    assert [trial.number for trial in lab.run(resume=today, trials=2).state.search.view.history] == [0, 0, 0, 0, 1, 2]
    assert verify_run(today).ok


def test_an_earlier_run_with_nothing_in_common_is_refused(begun, tmp_path):
    with pytest.raises(InputError, match="no valid trial"):
        Lab().run(small_study(objective={"maximize": "arm"}), out=tmp_path / "today", after=begun)


def test_a_resumed_simulation_has_the_same_subject_and_fresh_noise(out):
    first = run_study(small_study(), device="sim", out=out, trials=1, seed=3)
    second = run_study(resume=out, trials=2)
    assert first.subject.mapping == second.subject.mapping
    assert [row.status for row in second.state.rows] == ["valid", "valid"]
