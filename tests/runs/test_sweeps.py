"""Raw sweeps, from a sensor to the run folder and back."""

import numpy as np
import pytest

from safeopt_devices import DeviceError
from safeopt_devices.sweeps import MOST_SAMPLES, Sweeps
from safeopt_hil import InputError, read_sweeps, verify_run
from tests.runs.rigs import Lab, raising, records, small_study


@pytest.fixture
def lab():
    """Its sensor fills one buffer again and again, with the trial's number."""
    lab, buffer = Lab(), np.zeros(50)

    def raw_sweeps(trial):
        buffer[:] = trial
        return {"leg/left": Sweeps(buffer, 1000, "mV", -0.01, (0.005, 0.03))}

    lab.sensor.raw_sweeps = raw_sweeps
    return lab


def test_each_trial_s_sweeps_come_back_as_they_were_given_invalid_ones_too(lab, tmp_path):
    lab.spoil({3}, trunk=float("nan"))
    outcome = lab.run(small_study(), trials=5, out=tmp_path / "run")
    kept = read_sweeps(outcome.folder)
    assert outcome.state.rows[2].status == "invalid"
    assert [kept[trial]["leg/left"].samples.tolist() for trial in kept] == [[[trial] * 50] for trial in range(1, 6)]
    sweeps = kept[3]["leg/left"]
    assert (sweeps.rate_hz, sweeps.unit, sweeps.window_s, sweeps.pulses_s) == (1000, "mV", (0.005, 0.03), (0,))
    assert sweeps.times_ms[[0, 10, -1]] == pytest.approx([-10, 0, 39])


def test_the_trial_that_ends_a_run_keeps_its_sweeps_and_a_resume_adds_to_them(lab, tmp_path):
    lab.at_train(3, lambda: lab.sensor.hooks.update(read=raising(DeviceError("The window is misplaced."))))
    folder = lab.run(small_study(), trials=6, out=tmp_path / "run").folder
    assert list(read_sweeps(folder)) == [1, 2, 3]
    (folder / "sweeps" / ".000004.npz.0a0b0c0d").write_bytes(b"PK")  # as a kill in mid-write leaves it
    lab.sensor.hooks.clear()
    lab.run(resume=folder)
    assert [each["leg/left"].samples[0, 0] for each in read_sweeps(folder).values()] == [1, 2, 3, 4, 5, 6]
    verify_run(folder)


def test_a_long_train_is_kept_in_a_bounded_size():
    long = Sweeps(np.arange(100)[:, None] * np.ones(MOST_SAMPLES + 1), 1000, pulses_s=np.arange(100) / 50).bounded()
    assert long.samples.shape == (8, MOST_SAMPLES)
    assert long.samples[:, 0].tolist() == [0, 1, 17, 34, 50, 66, 83, 99] == [round(50 * at) for at in long.pulses_s]


def test_a_sensor_without_sweeps_leaves_none(tmp_path):
    folder = Lab().run(small_study(), trials=2, out=tmp_path / "run").folder
    assert not read_sweeps(folder)
    assert not (folder / "sweeps").exists()


def test_sweeps_that_cannot_be_written_end_the_run_with_its_reading_saved(lab, tmp_path):
    lab.at_train(1, (tmp_path / "run" / "sweeps").touch)
    summary = lab.run(small_study(), out=tmp_path / "run").summary
    assert (summary["ended"], len(records(tmp_path / "run", "result")), len(lab.amplitudes)) == ("fault", 1, 1)
    assert "000001.npz" in summary["reason"]


def test_a_damaged_file_is_named_and_spoils_no_other(lab, tmp_path):
    folder = lab.run(small_study(), trials=2, out=tmp_path / "run").folder
    (folder / "sweeps" / "000001.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match=r"000001\.npz is damaged"):
        read_sweeps(folder)[1]
    assert read_sweeps(folder)[2]["leg/left"].samples[0, 0] == 2
