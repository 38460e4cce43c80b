"""The report of one run."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from safeopt_hil.analysis import verdict_text
from safeopt_hil.analysis.explain import facts, format_objective
from safeopt_hil.analysis.report import answer, electrode_map, log, opening, progress, sweeps, threshold_table
from safeopt_hil.analysis.report.array import draw_array
from safeopt_hil.analysis.report.assumptions import Check, checks
from safeopt_hil.analysis.report.curves import COLUMNS, draw_curves
from safeopt_hil.analysis.report.findings import Ended, Findings
from safeopt_hil.analysis.report.hard_limits import HardLimit, hard_limits
from safeopt_hil.analysis.report.limits_passed import limits_passed
from safeopt_hil.analysis.report.methods import claim, methods
from safeopt_hil.analysis.report.notice import Notice
from safeopt_hil.analysis.report.page import numbered, write_page
from safeopt_hil.analysis.report.sites import Site, leading, most_tried, sites_of
from safeopt_hil.analysis.style import Figure
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.records import SIMULATED
from safeopt_hil.runs.folder import JOURNAL, REPORT
from safeopt_hil.runs.outputs import Cell, trial_table, write_table
from safeopt_hil.runs.paths import Place
from safeopt_hil.runs.sweeps import StoredSweeps
from safeopt_hil.runs.thresholds import THRESHOLDS
from safeopt_hil.runs.thresholds import threshold_table as threshold_rows
from safeopt_hil.study.problems import listed

MOST_PANELS, PANELS_PER_SHEET = 64, 32
MOST_CONFIGURATIONS, MOST_SWEPT = 6, 3
"""The electrodes for which the page draws the array, and the raw sweeps."""
BACKENDS = {
    "sim": "the simulator",
    "virtual": "the virtual bench",
    "serial": "serial devices",
    "python": "devices given from Python",
    "outside": "the lab's own rig, through serve",
    "optimizer": "the lab's own rig, through Optimizer",
}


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
        self._tried = [site for site in self.sites if site.tried or site.recommended]
        self._sweeps = StoredSweeps(self.found.folder)

    def trials(self) -> list[dict[str, Cell]]:
        """The rows of trials.csv, as `pandas.DataFrame` takes them."""
        headers, rows = trial_table(self.found.state)
        return [dict(zip(headers, row, strict=True)) for row in rows]

    @cached_property
    def checks(self) -> list[Check]:
        """Each assumption: what was declared, what was seen, and a verdict."""
        return checks(self.found)

    @cached_property
    def hard_limits(self) -> list[HardLimit]:
        """Each hard limit, and the nearest that the run came to it."""
        return hard_limits(self.found)

    @cached_property
    def limits(self) -> tuple[Notice, list[Notice]]:
        """Whether any limit was passed; and the same of the readings, the means and the hard limits apart."""
        return limits_passed(self.found, self.hard_limits)

    @property
    def methods(self) -> str:
        return methods(self.found, self.checks, self.hard_limits, self.limits[0])

    def plot_curves(self, *electrodes: str) -> Figure:
        """The recruitment curves of these electrodes, or of those that the page shows."""
        return draw_curves(self.found, self._named(electrodes) or self._drawn or self.sites[:1])

    def plot_result(self) -> Figure:
        """The recruitment curves through the recommended setting; with none, where the run stopped."""
        return draw_curves(self.found, leading(self.found, self.sites, 1))

    def plot_sweeps(self, electrode: str | None = None) -> Figure:
        """Raw sweeps by amplitude, at this electrode or else at the leading one."""
        (site,) = leading(self.found, self.sites, 1) if electrode is None else self._named([electrode])
        if not (traces := sweeps.traces(self.found, site, self._sweeps)):
            raise InputError(f"{self.found.folder} holds no raw sweeps there. Only a sensor of raw EMG gives any.")
        return sweeps.draw_sweeps(self.found, site, traces)

    def plot_array(self, *configurations: str) -> Figure:
        """The array with the cathodes and anodes of these configurations, or of the leading ones."""
        if self.found.study.space.array is None:
            raise InputError("The study lists no contacts, so there is no array to draw. Use plot_map.")
        sites = self._named(configurations) or leading(self.found, self._tried or self.sites, MOST_CONFIGURATIONS)
        return draw_array(self.found, sites)

    def plot_map(self) -> Figure:
        return electrode_map.draw_map(self.found, self.sites)

    def plot_best(self) -> Figure:
        """The estimate at the recommendation as it stood along the way, once there was one."""
        return progress.draw_best(self.found)

    def plot_growth(self) -> Figure:
        """The size of the safe set along the way."""
        return progress.draw_growth(self.found)

    def plot_readings(self) -> Figure:
        """Each constraint's readings against its limit, trial by trial."""
        return progress.draw_readings(self.found)

    def _named(self, electrodes: Sequence[str]) -> list[Site]:
        by_name = {site.name: site for site in self.sites}
        for name in electrodes:
            if name not in by_name:
                raise InputError(f"The study has no electrode {name!r}. It has {listed(list(by_name), 16) or 'none'}.")
        return [by_name[name] for name in electrodes]

    @cached_property
    def _drawn(self) -> list[Site]:
        return most_tried(self._tried, max(MOST_PANELS // len(self.found.names) // COLUMNS, 1) * COLUMNS)

    def figures(self) -> dict[str, Figure]:
        """The page's figures, by the names of their files. One that would be empty is left out."""
        found = self.found
        if not found.state.rows:
            return {}
        figures = {"result": self.plot_result(), "readings": self.plot_readings(), "growth": self.plot_growth()}
        if any(step.best for step in found.steps):
            figures["best"] = self.plot_best()
        if len(self.sites) > 1:
            figures["map"] = self.plot_map()
        if found.study.space.array is not None:
            figures["array"] = self.plot_array()
        per_sheet = COLUMNS * max(PANELS_PER_SHEET // (COLUMNS * len(found.names)), 1)
        starts = range(0, len(self._drawn) if len(self._drawn) > 1 else 0, per_sheet)
        figures |= numbered("curves", [draw_curves(found, self._drawn[at : at + per_sheet]) for at in starts])
        swept = [(site, sweeps.traces(found, site, self._sweeps)) for site in leading(found, self.sites, MOST_SWEPT)]
        return figures | numbered("sweeps", [sweeps.draw_sweeps(found, *each) for each in swept if each[1]])

    def write(self, out: Place | None = None, *, pdf: bool = False) -> Path:
        """Write report.html, figures/ and thresholds.csv in the run folder, or in `out`. Returns the page's path."""
        found = self.found
        folder = Path(found.folder if out is None else out)
        if (folder / JOURNAL).exists() and not folder.samefile(found.folder):
            raise InputError(f"{folder} is another run's folder, and has that run's report. Choose another --out.")
        events, more_notes = log.events(found)
        mapped = electrode_map.layout(found, self.sites)
        path = write_page(
            folder / REPORT,
            self.figures(),
            pdf,
            **overview(self),
            simulated=found.header.backend in SIMULATED,
            to_go_on=verdict_text.how_to_go_on(found.state, found.folder.resolve()),
            result=answer.result(found, self.sites),
            totals=answer.totals(found, self.sites),
            estimated=answer.estimated,
            threshold_tables=threshold_table.tables(found),
            sketch_size=(threshold_table.SKETCH_WIDTH, threshold_table.SKETCH_HEIGHT),
            sites=self._tried,
            untried=threshold_table.untried(found),
            electrodes={
                "all": len(self.sites),
                "mapped": len(mapped.sites),
                "placed": mapped.how,
                "drawn": len(self._drawn),
            },
            hard_limits=self.hard_limits,
            claim=claim(found.study),
            checks=self.checks,
            refusals=log.refusals(found),
            events=events,
            more_notes=more_notes,
            methods=self.methods,
            facts=[(label, found.prose(text)) for label, text in facts(found.study)],
            table=trial_table(found.state),
        )
        write_table(folder / THRESHOLDS, threshold_rows(found.state))
        return path


def overview(report: Report) -> dict[str, object]:
    """What both the report and a comparison say of a run."""
    found = report.found
    status, cautions = opening.status(found), opening.cautions(found, report.checks)
    limits, kinds = report.limits
    return {
        "found": found,
        "question": found.prose(format_objective(found.study)),
        "verdict": opening.verdict(found, [status, limits, *cautions]),
        "limits": limits,
        "kinds_of_limit": kinds,
        "backend": BACKENDS[found.header.backend],
        "status": status,
        "recommendation": answer.recommendation(found),
        "cautions": cautions,
    }
