"""P3 and P7: whole names, units, the objective's own sign, and a methods paragraph that leaves nothing out."""

import re
from dataclasses import fields
from xml.etree import ElementTree

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from safeopt_hil import Comparison, Report, run_study
from safeopt_hil.analysis import style
from safeopt_hil.analysis.report.quantities import in_display_units
from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.study import Limits
from tests.report.pages import Page, opening, texts
from tests.runs.rigs import small_study, study_dict

LEFT, RIGHT = "gastrocnemius_medialis_left", "gastrocnemius_medialis_right"
ELECTRODES = [f"between-T11-and-T12-spinous-{side}" for side in ("left", "right")]


@pytest.fixture(scope="module")
def human(tmp_path_factory):
    """Long names that differ only at their ends, readings in µV, and currents in mA."""
    study = study_dict(
        {"amplitude": "40 mA", "charge_per_phase": "8 uC"},
        signals={LEFT: {"unit": "mV"}, RIGHT: {"unit": "uV"}},
        seeds=[{"electrode": "all", "amplitude": "10 mA"}],
        objective={"maximize": LEFT, "scale": 1},
        constraints={
            RIGHT: {"at_most": 300, "noise": {"floor": 10, "relative": 0.1}, "worsens_with": "amplitude"}
            | {"slopes": {"amplitude": "20 per 0.5 mA"}}
        },
    )
    study["space"] |= {"electrode": ELECTRODES, "amplitude": {"from": "10 mA", "to": "40 mA", "step": "0.5 mA"}}
    folder = tmp_path_factory.mktemp("report") / "volunteer-12-supine-2031-03-04-morning"
    return run_study(study, device="sim", trials=70, out=folder).folder


def words_of(svg):
    return " ".join(" ".join(ElementTree.parse(svg).getroot().itertext()).split())


def test_p3_no_name_is_cut_and_every_response_axis_has_its_unit(human, tmp_path):
    Comparison([human, human]).write(tmp_path)
    drawn = {file.stem: words_of(file) for folder in (human, tmp_path) for file in (folder / "figures").iterdir()}
    assert not [name for name, words in drawn.items() if "…" in words]
    for label, figures in {
        f"{LEFT} (mV)": ["result", "curves", "best", "map", "comparison-best", "comparison-curves"],
        f"{RIGHT} (µV)": ["result", "curves", "readings", "comparison-curves"],
        ELECTRODES[1]: ["curves", "map", "comparison-curves", "comparison-ceilings", "comparison-thresholds"],
        human.name: ["comparison-best", "comparison-ceilings"],
    }.items():
        assert [name for name in figures if label not in drawn[name]] == []


def test_p3_long_labels_stay_inside_their_figure_and_off_each_other(human):
    figure = Report(human).plot_curves()
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    labels = [axes.yaxis.label for axes in figure.axes[:2]] + [axes._left_title for axes in figure.axes[::2]]
    boxes = [label.get_window_extent(renderer) for label in labels]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 4


def test_a_label_is_valid_xml_and_breaks_only_between_words():
    assert style.label("a\x00b " + "c" * 9, 6) == "a b\n" + "c" * 9


def test_p3_a_minimised_signal_is_shown_as_itself(lab, out):
    lab.sensor.hooks["rest"] = lambda readings: readings | {"tremor": 2 + readings["leg"]}
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"tremor": 2 - readings["leg"]}
    lab.run(
        small_study(objective={"minimize": "tremor", "scale": 2}, signals={"tremor": {"unit": "mV"}}),
        trials=60,
        out=out,
    )
    report, top = Report(out), opening(out)
    assert top.question == "minimise tremor"
    assert (
        1.3
        < float(re.match(r"The best setting found for a small tremor is .* about (\S+) mV", top.verdict.text)[1])
        < 2
    )
    for figure in (report.plot_best(), report.plot_result()):
        assert "tremor (mV, less is better)" in {" ".join(text.split()) for text in texts(figure)}
    assert report.plot_best().axes[0].lines[0].get_ydata()[-1] == report.found.best.mean > report.found.best.lower > 0


def test_p7_the_certificate_states_its_bound_and_the_page_has_one_unit_of_current(human):
    text = Page(human / "report.html").text.split("The study file")[0]
    grounds = r"to be at most 300 µV, at a risk of 1%.*? (\S+) µV; from the .*? of (\S+) µV, which makes (\S+) µV"
    read, change, bound = map(float, re.search(grounds, text).groups())
    assert bound == pytest.approx(read + change, abs=1.5)
    assert "at most 40 µV per mA" in text
    assert not re.search(r"\b[uµ]A\b|\bu[sVC]\b", text)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("It told us of 40 us", "It told us of 40 µs"),
        ("amplitude 12500 uA, pulse_width 200 us", "amplitude 12.5 mA, pulse width 200 µs"),
        ("61 values: 1000, 1500, 2000, ..., 3500, 4000 uA", "61 values: 1, 1.5, 2, ..., 3.5, 4 mA"),
        ("trial 3, 500 uA; 2 mA; 0.04 uV per uA", "trial 3, 0.5 mA; 2 mA; 40 µV per mA"),
    ],
)
def test_a_message_is_put_in_the_pages_units(message, shown):
    assert in_display_units(message, Axis("amplitude", (1000, 4000), "uA")) == shown


def test_p7_the_methods_give_the_waveform_every_hard_limit_and_the_caveats(out):
    limits = {"rest_after_silence": "0.2 s", "step": "10%", "duration": "2 min", "total_charge": "7 uC"}
    limits |= {"contact_area": "0.5 mm2", "shannon_k": 1.5, "net_charge": "6 uC"}
    run_study(small_study(limits, drift=0, waveform="monophasic"), device="sim", trials=3, out=out, report=False)
    said = {
        "amplitude_ua": "current at most 400 µA",
        "charge_per_phase_pc": "charge per phase at most 80 nC",
        "rest_s": "rest between trains at least 1 s",
        "rest_after_silence_s": "or 0.2 s after",
        "contact_area_cm2": "0.5 mm²",
        "areas_cm2": "Shannon's rule",
        "shannon_k": "k = 1.5",
        "total_charge_pc": "total charge at most 7 µC",
        "net_charge_pc": "net charge at most 6 µC",
        "duration_s": "duration at most 2 min",
        "step": "at most 10%, or one step",
    }
    assert said.keys() == {each.name for each in fields(Limits)}
    caveats = ", no drift,", "single responses can exceed it", "could not test", "not a medical device"
    methods = Report(out).methods
    assert [words for words in ("monophasic pulses", *said.values(), *caveats) if words not in methods] == []
