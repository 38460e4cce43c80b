"""Writes an HTML page and the files of its figures."""

import re
from collections.abc import Iterable, Mapping
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from safeopt_hil.analysis import style
from safeopt_hil.analysis.report import quantities
from safeopt_hil.domain.formatting import count
from safeopt_hil.runs.folder import REPORT, replace_file

FIGURES, COMPARISON = "figures", "comparison.html"
PIXELS_PER_POINT = 2
"""The most by which a figure is enlarged on a screen."""
_OWN_FIGURES = {
    REPORT: re.compile(r"(result|curves|sweeps|array|map|readings|best|growth)(-\d+)?\.(svg|pdf)"),
    COMPARISON: re.compile(r"comparison-(thresholds|curves|ceilings|best|growth)(-\d+)?\.(svg|pdf)"),
}
"""For each page, the files that it may have written. The user's own are left alone."""
_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def _cells(row: Iterable[object]) -> Markup:
    """A loop in the template would take three times as long over a run's thousands of trials."""
    texts = [f"{cell:.6g}" if isinstance(cell, float) else "" if cell is None else escape(str(cell)) for cell in row]
    return Markup(f"<td>{'</td><td>'.join(texts)}</td>")


_TEMPLATES.filters.update(
    number=quantities.number, micro=quantities.micro, count=count, date=quantities.format_date, cells=_cells
)


def _inline(svg: bytes) -> Markup:
    """Without what only a file needs, and without the groups' ids, which would repeat from figure to figure."""
    text = svg.decode()
    box, points = re.findall(r'(viewBox="0 0 (\S+) [^"]*")', text)[0]
    body = re.sub(r'<g id="[^"]*"', "<g", text.split("</metadata>", 1)[1])
    return Markup(
        f'<svg {box} role="img" style="max-width: {PIXELS_PER_POINT * float(points):.0f}px">{body}'
    )  # matplotlib has escaped the text in it


def numbered(name: str, figures: Iterable[style.Figure]) -> dict[str, style.Figure]:
    """As name, name-2 and so on."""
    return {name if n == 1 else f"{name}-{n}": figure for n, figure in enumerate(figures, 1)}


def write_page(path: Path, figures: Mapping[str, style.Figure], pdf: bool, **content: Any) -> Path:
    """Fill in the template that has the page's name. Each figure is drawn once, for both the page and its SVG file."""
    drawn = {name: style.render(figure, "svg") for name, figure in figures.items()}
    inline = {name: _inline(svg) for name, svg in drawn.items()}
    page = _TEMPLATES.get_template(path.name).render(content, figures=inline, version=version("safeopt-hil"))
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, page.encode(errors="replace"))
    (folder := path.with_name(FIGURES)).mkdir(exist_ok=True)
    earlier = [file for file in folder.iterdir() if _OWN_FIGURES[path.name].fullmatch(file.name)]
    pdf = pdf or any(file.suffix == ".pdf" for file in earlier)
    for file in earlier:  # they may be another subject's, and must not pass for this page's
        if file.stem not in figures:
            file.unlink(missing_ok=True)
    for name, figure in figures.items():
        replace_file(folder / f"{name}.svg", drawn[name])
        if pdf:
            replace_file(folder / f"{name}.pdf", style.render(figure, "pdf"))
    return path
