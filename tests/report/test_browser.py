"""The page in headless Chromium, opened from its file with every host name made to fail."""

import json
import os
import re
import subprocess

import pytest

from safeopt_hil import Comparison
from tests.programs import require_program
from tests.report.pages import HOSTILE, Page
from tests.runs.rigs import small_study

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--enable-logging=stderr",
    "--dump-dom",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
A4_PIXELS = 688
"""Within its margins."""
FRAME = """<iframe src="{page}" width="{width}" onload="const page = this.contentDocument; document.title =
JSON.stringify([page.documentElement.scrollWidth,
...[...page.querySelectorAll('figure svg')].map(svg => svg.clientHeight)])">
</iframe>"""


@pytest.fixture
def browse(tmp_path):
    """Gives the page as the browser built it, and the console's messages."""
    browser = require_program("chromium", "chromium-browser", "google-chrome")

    def load(path, *flags):
        command = [browser, *FLAGS, *flags, f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
        (built := tmp_path / "built.html").write_text(done.stdout, encoding="utf-8")
        return Page(built), [line for line in done.stderr.splitlines() if ":CONSOLE" in line]

    return load


def test_the_report_opens_offline_with_a_silent_console(browse, hostile):
    page, console = browse(hostile / "report.html")
    assert console == []
    assert page.tags.count("figure") == 6
    assert HOSTILE in page.text
    assert "script" not in page.tags


def test_so_does_a_comparison(browse, simulated, hostile, tmp_path):
    page, console = browse(Comparison([simulated.folder, hostile]).write(tmp_path))
    assert (console, page.tags.count("figure")) == ([], 7)


def test_the_console_would_tell_of_a_missing_resource(browse, simulated, tmp_path):
    html = (simulated.folder / "report.html").read_text(encoding="utf-8")
    (spoilt := tmp_path / "spoilt.html").write_text(html.replace("<main>", '<main><img src="lost.png">'), "utf-8")
    assert "lost.png" in browse(spoilt)[1][0]


def measure(browse, path, width, tmp_path):
    """The page's width in a window of this one, and the heights of its figures."""
    (frame := tmp_path / "frame.html").write_text(FRAME.format(page=path.as_uri(), width=width), "utf-8")
    return json.loads(re.search(r"\[.*\]", browse(frame, "--allow-file-access-from-files")[0].text)[0])


def test_p6_every_column_fits_the_paper(browse, lab, out, tmp_path):
    lab.spoil(range(99), **{f"gastrocnemius_medialis_{n}": n / 7 for n in range(12)})
    lab.run(small_study(), trials=5, out=out, report=True)
    html = (out / "report.html").read_text(encoding="utf-8").replace("@media print", "@media all")
    (printed := tmp_path / "printed.html").write_text(html.replace("<details", "<details open"), "utf-8")
    assert measure(browse, printed, A4_PIXELS, tmp_path)[0] <= A4_PIXELS


def test_the_report_fits_a_phone(browse, hostile, tmp_path):
    width, *heights = measure(browse, hostile / "report.html", 360, tmp_path)
    assert width <= 360
    assert min(heights) > 100
