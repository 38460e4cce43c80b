"""The command's summary, the live view and the report all follow the verdict."""

import io
import math
import re

import pytest
from rich.console import Console

from safeopt_hil import Comparison
from safeopt_hil.analysis import style
from safeopt_hil.cli.run_messages import show_summary
from safeopt_hil.cli.terminal.layout import Layout, ViewState
from safeopt_hil.cli.terminal.picture import take_picture
from tests.report.pages import Page
from tests.runs.rigs import Lab, small_study


@pytest.fixture
def shown(capsys):
    """A run's summary, its live view and its page, as text; and which of the last two show any green."""

    def show(outcome):
        show_summary(outcome)
        lines = Layout(ViewState(take_picture(outcome.state, None)), Console(file=io.StringIO(), width=120)).frame()
        page, html = Page(path := outcome.folder / "report.html"), path.read_text(encoding="utf-8")
        greens = {
            "view": any("green" in str(span.style) for line in lines for span in line.spans),
            "page": any("good" in value.split() for name, value in page.attributes if name == "class"),
            "figures": style.GREEN.lower() in html,
        }
        view = " ".join(" ".join(line.plain for line in lines).split())
        return capsys.readouterr().out.strip(), view, page.text, {name for name, is_so in greens.items() if is_so}

    return show


def require_no_result(texts, headline):
    summary, view, page, green = texts
    assert summary.startswith(f"Result     {headline}. ")
    assert page.index(f"{headline}. ") < page.index("trials delivered")
    assert "No recommendation" in page
    assert not re.search(r"\bBest\b|Recommended|Headroom", summary + view + page)
    assert green == set()


def test_what_is_found_says_that_it_was_confirmed_and_how_long_it_holds(lab, out, shown):
    outcome = lab.run(small_study(trials=80), out=out, report=True)
    summary, view, page, green = shown(outcome)
    assert summary.startswith("Result     Found and confirmed. ")
    assert page.index("Found and confirmed. ") < page.index("trials delivered")
    assert re.search(r"Best [AB], \d+ uA \(confirmed\)", view)
    assert green == {"view", "page", "figures"}
    headroom = outcome.summary["best_headroom"]
    for text in (summary, page):
        fall, time, unit = re.search(r"fallen by (\S+)\. .* 20% an hour, that takes (\S+) (min|s) ", text).groups()
        assert fall == f"{headroom:.1%}"
        assert float(time) / (60 if unit == "s" else 1) == pytest.approx(60 * math.log(1 - headroom, 0.8), abs=0.06)


def test_a_run_that_was_cut_short_is_not_called_confirmed(lab, out, shown):
    lab.at_train(30, lab.host.abort.set)
    summary, view, page, green = shown(lab.run(small_study(trials=80), out=out, report=True))
    assert "Found, but not confirmed. No fresh readings" in summary
    assert "No fresh readings at the end confirmed" in page
    assert "(not yet confirmed)" in view
    assert "view" not in green


def test_r1_an_electrode_that_evokes_nothing_today_is_not_shown_as_best(lab, out, tmp_path, shown):
    assert Lab().run(small_study(trials=60), out=tmp_path / "yesterday").summary["verdict"] == "found"
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"leg": lab.sensor.random.gauss(0, 0.01)}
    outcome = lab.run(small_study(trials=60), out=out, after=tmp_path / "yesterday", report=True)
    require_no_result(shown(outcome), "Nothing found")


def test_r2_a_halt_is_shown_in_doubt(lab, out, shown):
    lab.spoil([30], trunk=5.0)
    texts = shown(lab.run(small_study(trials=80), out=out, report=True))
    require_no_result(texts, "In doubt")
    assert "Result in doubt. Nothing can be recommended." in texts[1]
    assert re.search(r"To go on +run_study\(resume=.* reason=", texts[0])


def test_r3_silence_is_shown_as_nothing_found_with_what_to_do(lab, out, shown):
    texts = shown(lab.run(small_study(), trials=2, out=out, report=True))
    require_no_result(texts, "Nothing found")
    assert "Result no clear response yet" in texts[1]
    assert all("Allow more time or trials, or start from higher seeds" in texts[k] for k in (0, 2))
    assert "Nothing found" in Page(Comparison([out, out]).write()).text


def test_r3_no_valid_reading_is_shown_as_nothing_found(lab, out, shown):
    lab.spoil(range(9), trunk=math.nan)
    texts = shown(lab.run(small_study(), trials=3, out=out, report=True))
    require_no_result(texts, "Nothing found")
    assert "There is no valid reading. Check the sensors" in texts[0]


def test_r4_last_readings_past_the_limit_are_shown_in_doubt(lab, out, shown):
    lab.sensor.hooks["read"] = lambda trial, readings: readings | {"trunk": 0.34 + trial / 1e4} if trial > 37 else None
    outcome = lab.run(small_study(trials=40), out=out, report=True)
    assert outcome.summary["ended"] == "budget"
    require_no_result(texts := shown(outcome), "In doubt")
    assert "Use no setting of this run" in texts[0]
