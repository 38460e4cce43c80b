"""The page in headless Chromium, opened from its file with every host name made to fail."""

import json
import os
import re
import shutil
import subprocess

import pytest

from safeopt_hil import Comparison
from tests.report.pages import HOSTILE, Page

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
PHONE = """<iframe src="{page}" width="360" height="700" onload="const page = this.contentDocument; document.title =
JSON.stringify([page.documentElement.scrollWidth, ...[...page.querySelectorAll('svg')].map(svg => svg.clientHeight)])">
</iframe>"""


@pytest.fixture
def browse(tmp_path):
    """Gives the page as the browser built it, and the console's messages."""
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        (pytest.fail if os.environ.get("SAFEOPT_REQUIRE_BROWSER") else pytest.skip)("chromium is not on PATH")

    def load(path, *flags):
        command = [browser, *FLAGS, *flags, f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
        (built := tmp_path / "built.html").write_text(done.stdout, encoding="utf-8")
        return Page(built), [line for line in done.stderr.splitlines() if ":CONSOLE" in line]

    return load


def test_the_report_opens_offline_with_a_silent_console(browse, hostile):
    page, console = browse(hostile / "report.html")
    assert console == []
    assert page.tags.count("svg") == 6
    assert HOSTILE in page.text
    assert "script" not in page.tags


def test_so_does_a_comparison(browse, simulated, hostile, tmp_path):
    page, console = browse(Comparison([simulated.folder, hostile]).write(tmp_path))
    assert (console, page.tags.count("svg")) == ([], 4)


def test_the_console_would_tell_of_a_missing_resource(browse, simulated, tmp_path):
    html = (simulated.folder / "report.html").read_text(encoding="utf-8")
    (spoilt := tmp_path / "spoilt.html").write_text(html.replace("<main>", '<main><img src="lost.png">'), "utf-8")
    assert "lost.png" in browse(spoilt)[1][0]


def test_the_report_fits_a_phone(browse, hostile, tmp_path):
    (phone := tmp_path / "phone.html").write_text(PHONE.format(page=(hostile / "report.html").as_uri()), "utf-8")
    page, _ = browse(phone, "--allow-file-access-from-files")
    width, *heights = json.loads(re.search(r"\[.*\]", page.text)[0])
    assert width <= 360
    assert min(heights) > 150
