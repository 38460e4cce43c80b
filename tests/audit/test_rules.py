"""Journals written record by record, each for one rule of docs/guarantee.md."""

import subprocess
import sys

import pytest

from safeopt_hil import load_study
from safeopt_hil.audit import verify
from safeopt_hil.domain import records as r
from tests.audit.journals import Journal, steady_study
from tests.runs.rigs import study_dict

REFERENCE = {"setting": {"electrode": "A", "amplitude": "100 uA"}, "signal": "twitch", "at_least": 0.5, "every": 3}
PLAIN = {
    "space": {"x": {"from": 0, "to": 1, "count": 51}},
    "seeds": [{"x": 0}],
    "objective": {"maximize": "leg"},
    "constraints": {"trunk": {"at_most": 0.3, "noise": 0.01, "slopes": {"x": 1}}},
}


@pytest.mark.parametrize(("format", "refused"), [(1, [110]), (2, [110, 115])])
def test_a_veto_bars_what_is_no_milder_from_format_2_on(format, refused):
    journal = Journal(format=format).trial().veto(110)
    assert [level for level in (105, 110, 115) if "barred" in journal.refuses(level)] == refused


def test_a_resume_brings_its_own_format():
    assert "barred" in Journal(format=1).resume(format=2).trial().veto(110).refuses(115)


@pytest.mark.parametrize(("format", "halted"), [(1, False), (2, True)])
def test_a_lapse_forgets_the_evidence_of_harm_only_in_format_1(format, halted):
    journal = Journal(format=format)
    for trunk in (0.410, 0.411, 0.412, 0.413, 0.414):
        journal.add(r.Lapse).trial(trunk=trunk)
    assert ("called for a halt" in journal.refuses(100, "B")) == halted


def test_a_halt_stands_until_it_is_cleared_and_its_setting_stays_barred():
    journal = Journal(steady_study(trunk={"noise": {"floor": 0.01, "shape": "lognormal"}})).trial().trial(110, trunk=7)
    journal.resume()
    assert "called for a halt" in journal.refuses(100)
    journal.add(r.Cleared, reason="The rat moved.")
    assert "did not certify" in journal.refuses(105)
    assert (journal.trial().refuses(105), "barred" in journal.refuses(110)) == ("", True)


def test_in_format_1_a_certificate_needs_a_fresh_reading_after_a_resume():
    journal = Journal(format=1).trial().trial(130).trial(160).resume(format=1)
    assert "did not certify" in journal.refuses(105)
    assert journal.trial().ceiling() == 170


def test_in_format_1_a_jump_of_the_clock_lapses_all_at_the_resume():
    journal = Journal(format=1).trial().trial(130).trial(160).resume(format=1, jump_s=6).trial()
    assert "did not certify" in journal.refuses(170)


@pytest.mark.parametrize("format", [1, 2])
def test_a_resume_under_format_2_lapses_all(format):
    journal = Journal(format=format).trial().trial(130).trial(160)
    assert (journal.ceiling() > 200, journal.resume().ceiling(), journal.trial().ceiling() < 170) == (True, 100, True)


def test_todays_defaults_apply_only_after_the_resume_under_format_2():
    study = steady_study({"step": "10%"}, {"alive": {"signal": "artifact", "at_least": 1}}, drift="20% per h")
    journal = Journal(study, format=1).trial(after_s=0).trial(130).veto(105).trial(110, trunk=7)
    assert "called for a halt" in journal.resume().refuses(100)
    assert "no epoch" in journal.add(r.Cleared, reason="The rat moved.").refuses(100)
    assert journal.epoch().refuses(100) == ""
    assert ("barred" in journal.refuses(105), "barred" in journal.refuses(115)) == (True, True)


@pytest.mark.parametrize(("format", "kept"), [(1, True), (2, False)])
def test_a_halt_spares_the_other_electrodes_only_in_format_1(format, kept):
    journal = Journal(format=format).trial(100, "B").trial(trunk=7).add(r.Cleared, reason="The rat moved.")
    assert (journal.ceiling("B") > 100) == kept


def test_only_the_electrode_in_place_fires_and_the_one_before_lapses():
    journal = Journal(steady_study(router={"driver": "manual"})).add(r.Placed, electrode="A").trial()
    assert (journal.refuses(110), "not been moved" in journal.refuses(100, "B")) == ("", True)
    assert "did not certify" in journal.add(r.Placed, electrode="B").add(r.Placed, electrode="A").refuses(110)


def test_reference_checks_come_when_due_and_at_their_own_setting():
    journal = Journal(steady_study(reference=REFERENCE)).trial(purpose="reference", twitch=1).trial().trial()
    assert "check was due" in journal.refuses(100)
    assert "not the reference check" in journal.refuses(100, "B", "reference")
    assert "evoked too little" in journal.trial(purpose="reference", twitch=0.4).refuses(100)


@pytest.mark.parametrize(
    ("result", "trials", "words"),
    [
        ({"pulses": 3}, 1, "pulse count"),
        ({"measured": False}, 1, "current flowed"),
        ({"trunk_clipped": 0.1}, 1, "clipped"),
        ({"leg": 1e31}, 5, "lacked a reading"),
        ({"leg": 0.0, "trunk": 0.0}, 9, "stuck"),
        ({"trunk": 0.0}, 14, "stuck"),
    ],
)
def test_a_fault_stands_until_a_resume_and_its_trials_certify_nothing(result, trials, words):
    journal = Journal()
    for _ in range(trials):
        journal.trial(**result)
    assert words in journal.refuses(100)
    assert (journal.resume().refuses(100), "did not certify" in journal.refuses(105)) == ("", True)


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ({"charge_per_phase": "21 nC"}, "charge_per_phase"),
        ({"contact_area": "0.000441 cm2", "shannon_k": 0}, "shannon_k"),
        ({"total_charge": "83 nC"}, "total_charge"),
    ],
)
def test_each_limit_on_charge_holds(limits, words):
    journal = Journal(steady_study(limits)).trial()
    assert (journal.refuses(100), f"the {words} limit" in journal.refuses(110)) == ("", True)


@pytest.mark.parametrize(("legs", "counts"), [((0.01, 0.02), True), ((0.01, 0.01), False)])
def test_a_noiseless_zero_may_repeat_alone_but_not_with_the_other_signals(legs, counts):
    trunk = study_dict()["constraints"]["trunk"] | {"noise": {"floor": 0, "relative": 0.1, "shape": "lognormal"}}
    journal = Journal(steady_study(constraints={"trunk": trunk}))
    journal.trial(100, "B", leg=legs[0], trunk=0.0).trial(100, "A", leg=legs[1], trunk=0.0)
    assert (journal.refuses(105) == "") == counts


@pytest.mark.parametrize(("weights", "counts"), [({"leg": 1}, True), ({"leg": 1, "arm": 1}, False)])
def test_a_sensors_signals_are_watched_together_only_if_the_study_needs_them(weights, counts):
    sensors = [{"driver": "line", "signals": ["leg", "arm"]}, {"driver": "line", "signals": ["trunk"]}]
    journal = Journal(steady_study(sensor=sensors, objective={"weights": weights}))
    journal.trial(100, "B", leg=0.1, arm=0.2).trial(100, "A", leg=0.1, arm=0.2)
    assert (journal.refuses(105) == "") == counts


def test_a_cancelled_train_uses_up_nothing():
    journal = Journal(steady_study({"total_charge": "40 nC"})).intent().add(r.Cancel, trial=1)
    journal.trials = 0
    assert journal.refuses(100, after_s=0) == ""


@pytest.mark.parametrize(
    ("backend", "allowed"), [("serial", False), ("python", False), ("sim", True), ("optimizer", True)]
)
def test_a_gp_certificate_never_drives_a_real_device(backend, allowed):
    assert (Journal(steady_study(certificate="gp"), backend).refuses(100) == "") == allowed


def test_an_optimizers_caller_answers_for_the_rest_and_the_current():
    journal = Journal(backend="optimizer").trial(measured=False)
    assert (journal.refuses(110, after_s=0), "did not certify" in journal.refuses(300)) == ("", True)


@pytest.mark.parametrize("certificate", ["measured", "lipschitz", "gp"])
def test_only_an_optimizers_study_may_lack_limits(certificate):
    study = load_study(PLAIN | {"certificate": certificate})
    journal = Journal(study, "optimizer").trial(0).trial(0)
    assert (journal.refuses(0.02), "did not certify" in journal.refuses(0.5)) == ("", True)
    assert "may not drive" in Journal(study, "sim").refuses(0)


@pytest.mark.parametrize(("backend", "ok"), [("optimizer", True), ("python", False)])
def test_records_come_between_an_intent_and_its_result_only_for_an_optimizer(backend, ok):
    journal = Journal(backend=backend).intent().veto(300).add(r.Lapse).result()
    assert verify(journal.study, journal.records).ok == ok


def test_the_audit_loads_none_of_what_it_checks_and_no_scikit_learn_unless_asked():
    code = "import sys, safeopt_hil.audit; print(*sys.modules); import safeopt_hil.audit.gp; print(*sys.modules)"
    first, with_gp = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert "sklearn" not in first.split()
    assert not {f"safeopt_hil.{name}" for name in ("safety", "search", "engine", "runs")} & set(with_gp.split())
