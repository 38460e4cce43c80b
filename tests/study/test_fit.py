import math
import re

import numpy as np
import pytest
from click.testing import CliRunner

import safeopt_configs
from safeopt_hil import InputError
from safeopt_hil.analysis.fit import fit_pilot
from safeopt_hil.analysis.fit.curves import curves_of
from safeopt_hil.cli import main
from safeopt_hil.search.feasibility import silent_climb
from safeopt_hil.study.loader import parse_study
from safeopt_hil.study.tables import read_trials
from safeopt_simulators.recording import Recording
from tests.runs.first_day import Rat, first_day_study
from tests.study.pilots import logistic, ramp, write_pilot
from tests.study.samples import RAT

pytestmark = pytest.mark.usefixtures("no_report")


def study_with(pasted, signal):
    space = "space: {amplitude: {from: 50 uA, to: 350 uA, step: 1%}}\nseeds: {amplitude: 50 uA}\n"
    return parse_study(f"{space}objective: {{maximize: {signal}}}\n{pasted}")


def fitted(tmp_path, seed=0, limit=None, **truth):
    return fit_pilot(write_pilot(tmp_path / "pilot.csv", seed, **truth), limits=limit).signals["trunk"]


def per_ten_percent(fit):
    return fit.slope.rate * math.log(1.1)


def command(*words):
    return CliRunner().invoke(main, ["fit", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize("curve", [logistic, ramp])
@pytest.mark.parametrize(("seed", "slope", "relative"), [(0, 0.2, 0.25), (1, 0.5, 0.25), (2, 0.7, 0.38)])
def test_figures_are_cautious_and_not_useless(tmp_path, curve, seed, slope, relative):
    fit = fitted(tmp_path, seed, curve=curve, slope=slope, relative=relative)
    below_limit = slope * (1 if curve is ramp else 4 * fit.limit * (1 - fit.limit))
    assert below_limit <= per_ten_percent(fit) <= 3 * below_limit
    assert relative <= fit.noise.relative <= 1.7 * relative
    assert 0.009 <= fit.noise.floor <= 0.02
    assert fit.worsens_with_amplitude
    assert not fit.thin


def test_the_cost_of_a_limit_is_the_climb_that_check_gives(tmp_path):
    def printed(limit):
        return fit_pilot(write_pilot(tmp_path / "pilot.csv", 1, repeats=1), limits=limit).yaml()

    def cost(limit):
        return re.search(
            r"\((\d+) trials\), with rest_after_silence", " ".join(printed(limit).replace("#", "").split())
        )

    step = re.search(r"steps of about (\S+%)", printed(0.3))[1]
    study = parse_study(
        f"space: {{amplitude: {{from: 5 mA, to: 10 mA, step: {step}}}, pulse_width: 200 us}}\n"
        "seeds: {amplitude: 5 mA}\n"
        "limits: {amplitude: 10 mA, charge_per_phase: 2 uC, rest: 5 s, rest_after_silence: 0.5 s}\n"
        f"objective: trunk\n{printed(0.3)}"
    )
    assert int(cost(0.3)[1]) == pytest.approx(silent_climb(study).trials, rel=0.25)
    assert int(cost(0.6)[1]) < int(cost(0.3)[1])
    assert "No run could climb under this limit" in printed(0.004)


def test_a_second_steeper_rise_counts_only_below_the_limit(tmp_path):
    def two_steps(x, slope):
        return logistic(x + 0.3, 0.15) + ramp(x - 0.3, slope)

    assert per_ten_percent(fitted(tmp_path, limit=1.6, curve=two_steps, slope=1.0, relative=0.1)) >= 1
    assert 0.15 <= per_ten_percent(fitted(tmp_path, limit=0.5, curve=two_steps, slope=1.0, relative=0.1)) <= 0.4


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
    study = study_with(command(path).output, "trunk")
    assert 0.5 <= study.constraints[0].slopes["amplitude"].rate * math.log(1.1) <= 1.3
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


def write_curves(path, curves, header="electrode", relative=0.1, repeats=3):
    """`curves` has the mean of each, as a function of ln(amplitude / 200 µA)."""
    rng = np.random.default_rng(0)
    amplitudes = np.repeat(np.geomspace(80, 400, 55).round(), repeats)
    lines = [f"{header},amplitude_uA,trunk"]
    for name, mean in curves.items():
        readings = mean(np.log(amplitudes / 200)) * rng.lognormal(0, relative, len(amplitudes))
        lines += [f"{name},{a:g},{y + rng.normal(0, 0.01):.5f}" for a, y in zip(amplitudes, readings, strict=True)]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


APART = {"A": lambda x: ramp(x + 0.4, 0.85), "B": lambda x: ramp(x - 0.4, 0.85)}


@pytest.mark.parametrize("header", ["Electrode ID", "Location", "compound_position"])
def test_r5_electrodes_are_fitted_apart_and_every_column_is_accounted_for(tmp_path, header):
    pilot = fit_pilot(write_curves(tmp_path / "pilot.csv", APART, header))
    assert per_ten_percent(pilot.signals["trunk"]) >= 0.85
    for line in (f"{header}: electrode (separates curves).", "amplitude_uA: amplitude in uA.", "trunk: signal."):
        assert f"#   {line}" in pilot.yaml()


def test_r5_the_command_refuses_to_guess_and_its_remedy_works(tmp_path):
    words = [write_curves(tmp_path / "pilot.csv", APART, "Lead"), "--plot", tmp_path / "fit.svg"]
    refused = command(*words)
    assert (refused.exit_code, "--column 'Lead=USE'" in refused.output) == (2, True)
    (trunk,) = study_with(command(*words, "--column", "lead=electrode", "--limit", "0,4").stdout, "trunk").constraints
    assert (trunk.limit, trunk.slopes["amplitude"].rate * math.log(1.1) >= 0.85) == (0.4, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--column", "Leed=ignore"], "no column Leed"),
        (["--column", "electrode"], "HEADER=USE"),
        (["--limit", "soleus=1"], "no one signal soleus"),
        (["--limit", "1", "--limit", "trunk=1"], "one number for all"),
        (["--limit", "0.3 mV"], "its table gives no unit"),
        (["--limit", "high"], "in the table's units"),
        (["--limit", "0"], "above zero"),
        (["--limit", "0.2"], "rests at 0.5"),
    ],
)
def test_a_mistaken_option_is_explained(tmp_path, words, message):
    result = command(write_curves(tmp_path / "pilot.csv", {"A": lambda x: 0.5 + ramp(x, 0.5)}), *words)
    assert (result.exit_code, message in result.output) == (2, True)


def test_one_noisy_curve_does_not_set_the_slope_and_one_clearly_steep_curve_does(tmp_path):
    usual = write_curves(tmp_path / "usual.csv", dict.fromkeys("ABCD", lambda x: ramp(x, 0.2)), relative=0.3)
    (tmp_path / "few.csv").write_text("amplitude_uA,trunk\n100,0\n130,0.01\n170,0\n220,0.9\n290,1.1\n380,1", "utf-8")
    steep = write_curves(tmp_path / "steep.csv", {"E": lambda x: ramp(x, 1.0)}, relative=0.3)

    def slope(*paths):
        return per_ten_percent(fit_pilot(paths, limits=0.5).signals["trunk"])

    assert slope(usual, tmp_path / "few.csv") < 0.6 * slope(tmp_path / "few.csv")
    assert slope(usual) < 0.5 < 1.0 <= slope(usual, steep)


def test_rises_over_is_the_same_slope(tmp_path):
    fit = fitted(tmp_path, limit=0.3)
    assert (fit.limit - fit.rest) / math.log1p(fit.rises_over) == pytest.approx(fit.slope.rate)


def test_r8_the_floor_comes_from_rest_and_all_or_none_scatter_is_relative(tmp_path):
    """Small responses, far below the largest, fail half of the time."""
    rng = np.random.default_rng(0)
    means = np.repeat([0, 0, 0, 0, 20, 100, 200, 600, 1500, 5000], 12)
    readings = 6 + rng.normal(0, 1, len(means)) + means * np.where(means < 5000, 2 * (np.arange(len(means)) % 2), 1)
    rows = "".join(f"{1 + k // 12},{reading:.2f}\n" for k, reading in enumerate(readings))
    (tmp_path / "pilot.csv").write_text(f"amplitude_mA,trunk\n{rows}", encoding="utf-8")
    (trunk,) = study_with(fit_pilot(tmp_path / "pilot.csv").yaml(), "trunk").constraints
    assert 0.8 < trunk.noise.floor < 1.5
    assert 0.9 < trunk.noise.relative < 1.4
    assert 3000 < trunk.stop_at < 5000


def test_r8_the_human_recording(recordings):
    pilot = fit_pilot(recordings / "human-cervical-subdural" / "trials.csv", ["R_ADM"])
    (muscle,) = study_with(pilot.yaml(), "R_ADM").constraints
    assert 0.7 < muscle.noise.floor < 2
    assert muscle.limit < muscle.stop_at < pilot.signals["R_ADM"].largest


def test_the_slope_of_the_least_steep_person_covers_the_others(recordings, tmp_path):
    path = recordings / "human-nerve-cmap-scans" / "trials.csv"
    header, *lines = path.read_text(encoding="utf-8").splitlines()
    (tmp_path / "s1.csv").write_text("\n".join([header, *(line for line in lines if line[:2] == "s1")]), "utf-8")
    rate = fit_pilot(tmp_path / "s1.csv", limits=3).signals["cmap_mV"].slope.rate
    for curve in curves_of(read_trials(path), "cmap_mV"):
        here, above = (np.interp(curve.log_levels + step, curve.log_levels, curve.isotonic) for step in (0, 0.06))
        assert (np.minimum(above, 3) - here).max() <= rate * 0.06


def in_unit(path, header, times, seed=0):
    _, *rows = write_pilot(path, seed).read_text().split("\n")
    cells = (row.rpartition(",") for row in rows)
    lines = [f"electrode,amplitude_uA,{header}", *(f"{setting},{float(y) * times:g}" for setting, _, y in cells)]
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("header", "signal", "unit"),
    [("trunk (µV)", "trunk", "uV"), ("trunk_uV", "trunk_uV", "uV"), ("trunk\n,,[uV]", "trunk", "uV")],
)
def test_a_headers_unit_goes_into_the_study_and_a_limit_may_be_in_a_like_one(tmp_path, header, signal, unit):
    fit = fit_pilot(in_unit(tmp_path / "pilot.csv", header, 1000), limits={"trunk": "0.3 mV"})
    assert str(study_with(fit.yaml(), signal).constraints[0]) == f"{signal} at most 300 {unit}"
    assert fit.figure().axes[0].get_ylabel() == "Response (uV)"


def test_tables_in_like_units_are_fitted_in_the_firsts_and_others_are_refused(tmp_path):
    first = in_unit(tmp_path / "a.csv", "trunk (mV)", 1)
    fit = fit_pilot([first, in_unit(tmp_path / "b.csv", "trunk (uV)", 1000, 1)])
    assert (fit.units, fit.signals["trunk"].largest) == ({"trunk": "mV"}, pytest.approx(1, rel=0.3))
    for header, words in [("trunk (N)", "cannot be turned into mV"), ("trunk", "does not say in which unit")]:
        with pytest.raises(InputError, match=words):
            fit_pilot([first, in_unit(tmp_path / "b.csv", header, 1)])
    with pytest.raises(InputError, match="its table gives no unit"):
        fit_pilot(tmp_path / "b.csv", limits="300 uV")


def test_a_run_gives_its_units_and_its_limit_and_is_replayed_in_another_unit(out):
    Rat(0).run(first_day_study(), out, report=False)
    assert "at_most: 0.6 mV  # as in the run" in fit_pilot(out, "trunk").yaml()
    space = {"electrode": ["A", "B", "C", "D"], "amplitude": ["100 uA", "104 uA"], "pulse_width": "200 us"}
    replayed = Recording(first_day_study(space=space, signals={"ta": "uV", "trunk": "mV"}), out)
    assert replayed.truth()["ta"][0] == pytest.approx(1000 * Rat(0).rest["ta"], rel=0.2)
