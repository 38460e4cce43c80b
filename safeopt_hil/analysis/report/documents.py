"""The report of one run."""

from functools import cached_property
from pathlib import Path

from safeopt_hil.analysis.explain import facts
from safeopt_hil.analysis.report import electrode_map, notices, progress
from safeopt_hil.analysis.report.assumptions import Check, checks
from safeopt_hil.analysis.report.curves import COLUMNS, draw_curves
from safeopt_hil.analysis.report.findings import Ended, Findings
from safeopt_hil.analysis.report.methods import claim, methods
from safeopt_hil.analysis.report.page import write_page
from safeopt_hil.analysis.report.quantities import format_setting, format_value
from safeopt_hil.analysis.report.sites import Site, most_tried, sites_of
from safeopt_hil.analysis.style import Figure
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.records import SIMULATED
from safeopt_hil.runs.folder import REPORT
from safeopt_hil.runs.outputs import Cell, trial_table
from safeopt_hil.runs.paths import Place
from safeopt_hil.study.problems import listed

MOST_PANELS = 96
PANELS_PER_SHEET = 32
SMALL_ARRAY = 16


class Report:
    """A run folder as it is now, also while the run goes on. Each plot is a new matplotlib figure.

    Args:
        ended: Given by a run that has just ended, so that its journal need not be read and replayed.

    Attributes:
        summary: What summary.json holds.
    """

    def __init__(self, folder: Place, *, ended: Ended | None = None) -> None:
        self.found = Findings(Path(folder), ended)
        self.sites = sites_of(self.found)
        self.summary = self.found.summary

    def trials(self) -> list[dict[str, Cell]]:
        """The rows of trials.csv, as `pandas.DataFrame` takes them."""
        headers, rows = trial_table(self.found.state)
        return [dict(zip(headers, row, strict=True)) for row in rows]

    @cached_property
    def checks(self) -> list[Check]:
        """Each assumption: what was declared, what was seen, and a verdict."""
        return checks(self.found)

    @property
    def methods(self) -> str:
        return methods(self.found, self.checks)

    def plot_curves(self, *electrodes: str) -> Figure:
        """The recruitment curves of these electrodes, or of those that the page shows."""
        by_name = {site.name: site for site in self.sites}
        for name in electrodes:
            if name not in by_name:
                raise InputError(f"The study has no electrode {name!r}. It has {listed(list(by_name), 16) or 'none'}.")
        return draw_curves(self.found, [by_name[name] for name in electrodes or self._drawn])

    def plot_result(self) -> Figure:
        """The recruitment curves through the recommended setting."""
        return draw_curves(self.found, most_tried(self.sites, 1))

    def plot_map(self) -> Figure:
        return electrode_map.draw_map(self.found, self.sites)

    def plot_best(self) -> Figure:
        """The estimate at the recommendation as it stood after each trial, once there was one."""
        return progress.draw_best(self.found)

    def plot_growth(self) -> Figure:
        """The size of the safe set after each trial."""
        return progress.draw_growth(self.found)

    def plot_readings(self) -> Figure:
        """Each constraint's readings against its limit, trial by trial."""
        return progress.draw_readings(self.found)

    @cached_property
    def _notable(self) -> list[Site]:
        """Every electrode of a small array, and those of a large one that were tried."""
        small = len(self.sites) <= SMALL_ARRAY
        return [site for site in self.sites if small or site.rows or site.recommended] or self.sites[:1]

    @cached_property
    def _drawn(self) -> list[str]:
        return [site.name for site in most_tried(self._notable, max(MOST_PANELS // len(self.found.view.bounds), 4))]

    def figures(self) -> dict[str, Figure]:
        """The page's figures, by the names of their files."""
        figures = {"result": self.plot_result(), "best": self.plot_best(), "growth": self.plot_growth()}
        figures["readings"] = self.plot_readings()
        if len(self.sites) > 1:
            figures["map"] = self.plot_map()
        per_sheet = COLUMNS * max(PANELS_PER_SHEET // (COLUMNS * len(self.found.view.bounds)), 1)
        for n, start in enumerate(range(0, len(self._drawn) if len(self._drawn) > 1 else 0, per_sheet), 1):
            figures["curves" if n == 1 else f"curves-{n}"] = self.plot_curves(*self._drawn[start : start + per_sheet])
        return figures

    def write(self, out: Place | None = None, *, pdf: bool = False) -> Path:
        """Write report.html and figures/ in the run folder, or in the folder `out`. Returns the page's path."""
        found, space = self.found, self.found.study.space
        events, more_notes = notices.events(found)
        shown, _, placed = electrode_map.layout(found, self.sites)
        return write_page(
            Path(found.folder if out is None else out, REPORT),
            self.figures(),
            pdf,
            **overview(self),
            simulated=found.header.backend in SIMULATED,
            result=notices.result(found, self.sites),
            totals=notices.totals(found),
            sites=self._notable,
            electrodes={"all": len(self.sites), "mapped": len(shown), "placed": placed, "drawn": len(self._drawn)},
            amplitude=lambda value: format_value(space.axis("amplitude"), value),
            setting=lambda index: format_setting(space, index, ("electrode",)),
            claim=claim(found.study),
            checks=self.checks,
            refusals=notices.refusals(found),
            events=events,
            more_notes=more_notes,
            methods=self.methods,
            facts=facts(found.study),
            table=trial_table(found.state),
        )


def overview(report: Report) -> dict[str, object]:
    """What both the report and a comparison say of a run."""
    cautions = notices.cautions(report.found, report.checks)
    return {
        "found": report.found,
        "verdict": notices.verdict(report.found, cautions),
        "backend": notices.BACKENDS[report.found.header.backend],
        "status": notices.status(report.found),
        "recommendation": notices.recommendation(report.found),
        "cautions": cautions,
    }
