import shutil

import pytest
from click.testing import CliRunner

from safeopt_hil import verify_run
from safeopt_hil.cli import main
from tests.runs.rigs import Lab, records, rewrite, small_study


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify") / "run"
    limits = {"amplitude": "350 uA", "total_charge": "400 nC", "duration": "1 min"}
    Lab().run(small_study(limits, strategy="tests.runs.strategies:Climb", valid_for="30 s"), out=folder, trials=5)
    return folder


def altered(sound, out, change):
    """`change` gets the records without those at rest and of the epoch: trial n's intent is at 2n − 1."""
    shutil.copytree(sound, out)
    header, rest, epoch, *found = records(out)
    found.insert(0, header)
    change(found)
    rewrite(out, [header, rest, epoch, *found[1:]])
    return verify_run(out)


def amplitude(found, value, places=("setting", "train")):
    for place in places:
        found[5][place]["amplitude" if place == "setting" else "amplitude_ua"] = value


def delayed(found, seconds):
    for record in found[5:]:
        record["t"] += seconds


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda found: amplitude(found, 300), "did not certify"),
        (lambda found: amplitude(found, 355), "amplitude limit"),
        (lambda found: amplitude(found, 301), "no value 301"),
        (lambda found: amplitude(found, 100, ["setting"]), "its setting means 100"),
        (lambda found: amplitude(found, 900.5, ["train"]), "amplitude_ua 900.5"),
        (lambda found: found[5]["train"].update(channel=1), "channel 1"),
        (lambda found: found[4]["readings"].update(trunk=7), "had been stopped"),
        (lambda found: found[4]["readings"].update(trunk=None), "step limit"),
        (lambda found: found[4].update(current_ua=2.0), "had been stopped"),
        (lambda found: found.pop(4), "step limit"),
        (lambda found: found.pop(5), "no intent"),
        (lambda found: found.insert(5, found[-1] | {"t": found[4]["t"]}), "had been stopped"),
        (lambda found: found[5].update(trial=2), "where trial 3 should be"),
        (lambda found: delayed(found, -0.01), "the rest is 1 s"),
        (lambda found: delayed(found, 30), "older than valid_for"),
        (lambda found: delayed(found, 60), "duration limit"),
    ],
)
def test_the_first_train_that_was_not_sound_is_named(sound, out, change, words):
    audit = altered(sound, out, change)
    assert (audit.ok, audit.trial, audit.passed) == (False, 3, 2)
    assert words in audit.problem


def test_a_reading_raised_short_of_a_halt_fails_the_train_that_rested_on_it(sound, out):
    audit = altered(sound, out, lambda found: found[2]["readings"].update(trunk=0.29))
    assert (audit.trial, "did not certify" in audit.problem) == (2, True)


def test_the_witnesses_in_the_journal_count_for_nothing(sound, out):
    assert altered(sound, out, lambda found: found[5].update(witnesses=[])).passed == 5


def test_the_command_exits_0_3_or_2(sound, out):
    altered(sound, out, lambda found: amplitude(found, 300))
    results = [CliRunner().invoke(main, ["verify", str(folder)]) for folder in (sound, out, out / "nowhere")]
    assert [result.exit_code for result in results] == [0, 3, 2]
    assert "Trial 3 (electrode A, amplitude 300" in results[1].output
