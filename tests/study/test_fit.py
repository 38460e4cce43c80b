import math

import numpy as np
import pytest
from click.testing import CliRunner

import safeopt_configs
from safeopt_hil import InputError
from safeopt_hil.analysis.fit import fit_pilot
from safeopt_hil.cli import main
from safeopt_hil.study.loader import parse_study
from tests.study.pilots import logistic, ramp, write_pilot
from tests.study.samples import RAT


def study_with(pasted, signal):
    space = "space: {amplitude: {from: 50 uA, to: 350 uA, step: 1%}}\nseeds: {amplitude: 50 uA}\n"
    return parse_study(f"{space}objective: {{maximize: {signal}}}\n{pasted}")


def fitted(tmp_path, seed=0, **truth):
    return fit_pilot(write_pilot(tmp_path / "pilot.csv", seed, **truth)).signals["trunk"]


@pytest.mark.parametrize("curve", [logistic, ramp])
@pytest.mark.parametrize(("seed", "slope", "relative"), [(0, 0.2, 0.25), (1, 0.5, 0.25), (2, 0.7, 0.38)])
def test_figures_are_cautious_and_not_useless(tmp_path, curve, seed, slope, relative):
    fit = fitted(tmp_path, seed, curve=curve, slope=slope, relative=relative)
    assert slope <= fit.slope.rate * math.log(1.1) <= 2.5 * slope
    assert relative <= fit.noise.relative <= 1.7 * relative
    assert 0.01 <= fit.noise.floor <= 0.02
    assert fit.worsens_with_amplitude
    assert not fit.thin


def test_a_second_steeper_rise_counts(tmp_path):
    def two_steps(x, slope):
        return logistic(x + 0.3, 0.15) + ramp(x - 0.3, slope)

    assert fitted(tmp_path, curve=two_steps, slope=1.0, relative=0.1).slope.rate * math.log(1.1) >= 0.9


def test_lognormal_needs_plenty_of_readings_that_bear_it_out(tmp_path):
    assert fitted(tmp_path, repeats=5).noise.shape == "lognormal"
    assert fitted(tmp_path, repeats=1).noise.shape == "any"
    assert fitted(tmp_path, repeats=5, fails=True).noise.shape == "any"


def test_a_response_that_falls_again_is_not_said_to_worsen_with_amplitude(tmp_path):
    fit = fitted(tmp_path, curve=lambda x, slope: logistic(x, slope) * logistic(0.35 - x, slope))
    assert not fit.worsens_with_amplitude


def test_thin_data_get_a_plain_word_and_a_cautious_slope(tmp_path):
    pilot = fit_pilot(write_pilot(tmp_path / "pilot.csv", 0, step=0.3, repeats=1, sites=1))
    assert "Too thin" in pilot.yaml()
    assert pilot.signals["trunk"].slope.rate * math.log(1.1) >= 0.5


def test_silence_gives_no_slope(tmp_path):
    pilot = fit_pilot(write_pilot(tmp_path / "pilot.csv", 0, curve=lambda x, slope: 0 * x))
    assert not pilot.signals
    assert "too thin to fit trunk" in pilot.yaml()


@pytest.mark.parametrize(
    "readings", [[1], [0, 0], [0, 0, 0, 0], [0, 0, 1], [0, 0, 0, 5, 5, 5], [-9, -9, -9, -1], [5, 5, 0, 0]]
)
@pytest.mark.parametrize("step", [0, 10])
def test_tiny_tables_are_called_thin(tmp_path, readings, step):
    rows = "".join(f"{step * k},{reading}\n" for k, reading in enumerate(readings))
    (tmp_path / "pilot.csv").write_text(f"amplitude_mA,trunk\n{rows}", encoding="utf-8")
    assert "too thin" in fit_pilot(tmp_path / "pilot.csv").yaml().lower()


def test_tables_are_pooled_and_a_missing_signal_is_named(tmp_path):
    paths = [write_pilot(tmp_path / f"{seed}.csv", seed, sites=1) for seed in (0, 1)]
    assert len(fit_pilot(paths, ["Trunk"]).signals["Trunk"].curves) == 2
    with pytest.raises(InputError, match="Did you mean trunk"):
        fit_pilot(paths, ["trunks"])


def test_the_command_prints_yaml_that_loads_and_keeps_an_earlier_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_pilot(tmp_path / "pilot.csv", 0)
    (tmp_path / "fit.png").write_bytes(b"mine")
    study = study_with(CliRunner().invoke(main, ["fit", str(path)], catch_exceptions=False).output, "trunk")
    assert 0.5 <= study.constraints[0].slopes["amplitude"].rate * math.log(1.1) <= 1
    assert study.models["trunk"].log_axes == {"amplitude"}
    assert (tmp_path / "fit.png").read_bytes() == b"mine"
    assert (tmp_path / "fit-2.png").read_bytes().startswith(b"\x89PNG")


def test_a_run_folder_is_a_pilot(tmp_path):
    words = ["run", str(safeopt_configs.path("stimjim")), "--device", "sim", "--trials", "30"]
    assert CliRunner().invoke(main, [*words, "--out", str(tmp_path / "run")]).exit_code == 0
    pilot = fit_pilot(tmp_path / "run")
    assert (pilot.trials, {*pilot.signals, *pilot.silent}) == (30, {"tibialis", "trunk"})


def test_the_slope_from_a_run_holds_up_to_its_limit(tmp_path):
    def foot(x, slope):
        return np.where((mean := logistic(x, slope)) < 0.15, mean, np.nan)

    write_pilot(tmp_path / "trials.csv", 0, curve=foot, slope=0.3, repeats=5)
    (tmp_path / "study.yaml").write_text(RAT, encoding="utf-8")
    (tmp_path / "journal.jsonl").touch()
    (trunk,) = study_with(fit_pilot(tmp_path).yaml(), "trunk").constraints
    assert trunk.limit == 0.3
    assert trunk.slopes["amplitude"].rate * math.log(1.1) >= 0.3 * 4 * 0.3 * 0.7  # the logistic's slope at 0.3


def test_the_human_recording_is_all_or_none(recordings):
    pilot = fit_pilot(recordings / "human-cervical-subdural" / "trials.csv")
    study = study_with(pilot.yaml(), "R_APB_pkpk_uV")
    assert {each.noise.shape for each in study.constraints} == {"any"}
    assert pilot.signals["R_APB_pkpk_uV"].scatter.heavy_tails
    assert "R_TA_pkpk_uV" in pilot.silent
    assert np.all([fit.noise.relative > 0.6 for fit in pilot.signals.values()])
