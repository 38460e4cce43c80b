"""An array of 16 contacts, and its 240 pairs."""

import numpy as np
import pytest
from matplotlib.colors import to_rgba

import safeopt_configs
from safeopt_hil import InputError, Report, run_study
from safeopt_hil.analysis import style
from tests.report.pages import Page, texts


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("array") / "run"
    return Report(run_study(safeopt_configs.path("rat-bipolar"), device="sim", trials=150, out=out).folder)


def test_the_cathode_and_the_anode_are_drawn_at_their_places(report):
    figure, array = report.plot_array("A2:B5"), report.found.study.space.array
    (contacts,) = figure.axes[0].collections
    colours = dict(zip(array.contacts, map(tuple, contacts.get_facecolors()), strict=True))
    assert (colours.pop("A2"), colours.pop("B5")) == (to_rgba(style.BLUE), to_rgba(style.RED))
    assert set(colours.values()) == {to_rgba("white")}
    drawn = np.asarray(contacts.get_offsets() - contacts.get_offsets()[0])
    assert drawn / drawn.max() == pytest.approx(array.places / array.places.max())
    assert {"cathode A2, anode B5", "Cathode", "Anode"} <= texts(figure)


def test_the_map_is_a_table_of_cathodes_and_anodes_in_which_only_the_tried_are_filled(report):
    pairs, names = report.plot_map().axes[0].collections[0], report.found.study.space.array.contacts
    filled = pairs.get_offsets()[pairs.get_facecolors()[:, 3] > 0].astype(int)
    assert {f"{names[row]}:{names[column]}" for column, row in filled} == {row["electrode"] for row in report.trials()}
    assert len(pairs.get_offsets()) == 240


def test_the_page_counts_what_was_not_tried(report):
    untried = 240 - len({row["electrode"] for row in report.trials()})
    text = Page(report.found.folder / "report.html").text
    assert f"Not tried: {untried} electrodes" in text
    assert "240 configurations of 16 contacts" in text


def test_a_study_with_no_contacts_has_no_array(simulated):
    with pytest.raises(InputError, match="lists no contacts"):
        Report(simulated.folder).plot_array()
