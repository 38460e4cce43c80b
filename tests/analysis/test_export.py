"""An exported run, as pynwb reads it back and as the DANDI archive would judge it."""

import csv
import math

import numpy as np
import pytest
from click.testing import CliRunner

from safeopt_devices.sweeps import Sweeps
from safeopt_hil import InputError, export_nwb
from safeopt_hil.analysis.export.subject import described
from safeopt_hil.cli import main
from tests.runs.rigs import raising, small_study

RAT = {"species": "Rattus norvegicus", "sex": "F", "age": "P90D"}


def opened(path):
    from pynwb import NWBHDF5IO

    return NWBHDF5IO(path)


def complaints(path):
    from nwbinspector import Importance, inspect_nwbfile, load_config

    found = inspect_nwbfile(path, config=load_config("dandi"))
    return [each for each in found if each.importance != Importance.BEST_PRACTICE_SUGGESTION]


@pytest.fixture
def lab(lab):
    lab.host.clock.epoch = 1.7e9  # a session may not start in the future
    return lab


def test_a_run_passes_the_archive_s_checks_and_reads_back_equal_to_its_table(lab, out, tmp_path):
    lab.sensor.raw_sweeps = lambda trial: {
        "leg": Sweeps(trial * np.ones((2, 40)), 1000, "uV", -0.01, (0.005, 0.015), (0.0, 0.02))
    }
    lab.spoil({3}, trunk=math.nan)
    study = small_study(subject="rat/07", signals={"trunk": {"unit": "mV"}})
    lab.run(study, out=out)
    path = tmp_path / "run.nwb"
    arguments = ["export", str(out), "--nwb", str(path), "--species", "mouse", "--sex", "female", "--age", "12 weeks"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert complaints(path) == []
    with opened(path) as io, (out / "trials.csv").open(encoding="utf-8", newline="") as table:
        file, rows = io.read(), list(csv.DictReader(table))
        assert len(rows) == 20
        for header in rows[0]:
            stored, typed = file.trials[header][:], [row[header] for row in rows]
            expected = typed if stored.dtype == object else [float(cell or "nan") for cell in typed]
            np.testing.assert_equal(stored.tolist(), expected)
        trunk, current = file.processing["misc"]["trunk"], file.stimulus["commanded_amplitude"]
        assert (trunk.unit, current.unit) == ("volts", "amperes")
        assert trunk.get_data_in_units()[0] == pytest.approx(float(rows[0]["trunk"]) / 1e3)
        assert current.get_data_in_units() == pytest.approx(np.array(lab.amplitudes) / 1e6)
        leg = file.acquisition["leg"]
        assert leg.get_data_in_units() == pytest.approx(np.repeat(np.arange(1, 21), 60) / 1e6)  # 20 of 80 overlap
        assert leg.timestamps[10] == pytest.approx(file.trials["start_time"][0])
        assert (len(file.intervals["windows"]), file.intervals["trains"]["width_us"][0]) == (40, 200)
        assert (file.source_script, file.subject.age, file.subject.description) == (study.text, "P12W", "rat/07")


def test_names_that_nwb_has_its_own_use_for_lose_nothing(lab, out, tmp_path):
    odd = {"id": 1.0, "start_time": 2.0, "a/b": 3.0, "a:b": 4.0, "trunk_index": 5.0}
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {name: -trial * k for name, k in odd.items()}
    lab.run(small_study(), trials=4, out=out)
    path = export_nwb(out, tmp_path / "run.nwb", **RAT)
    assert complaints(path) == []
    with opened(path) as io:
        first = {column.description: column[0] for column in io.read().trials.columns}
    assert {name: -first[name] for name in odd} == odd


def test_a_run_with_no_trial_is_exported_and_no_file_is_overwritten(lab, out, tmp_path):
    lab.stimulator.hooks["program"] = raising(OSError("unplugged"))
    lab.run(small_study(), out=out)
    path = export_nwb(out, tmp_path / "run.nwb", **RAT)
    assert complaints(path) == []
    with pytest.raises(InputError, match="already exists"):
        export_nwb(out, path, **RAT)


@pytest.mark.parametrize(
    "typed", [("rat", "female", "90 days"), (" rattus  NORVEGICUS", "f", "p90d"), ("Rat", "Female", "90d")]
)
def test_a_subject_is_the_same_however_it_is_typed(typed):
    assert described(*typed) == RAT


@pytest.mark.parametrize(
    ("changes", "words"), [({"species": "wistar"}, "Latin"), ({"sex": "x"}, "sex"), ({"age": "90"}, "its unit")]
)
def test_what_the_archive_would_refuse_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        described(**RAT | changes)
