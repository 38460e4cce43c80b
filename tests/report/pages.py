"""A page as its reader meets it."""

from html.parser import HTMLParser
from types import SimpleNamespace

from safeopt_hil.analysis.report.documents import Report, overview

HOSTILE = '<script>alert(1)</script>$\\frac{$&"'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self._parts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.lasttag != "style":
            self._parts.append(data)


def opening(folder):
    """The notices at the top of a run's page, without the cost of drawing it."""
    return SimpleNamespace(**overview(Report(folder)))


def texts(figure):
    return {each.get_text() for each in figure.findobj(lambda artist: hasattr(artist, "get_text"))}
