"""`safeopt-hil report`."""

from pathlib import Path

import click

from safeopt_hil.cli.options import PATH
from safeopt_hil.runs.memory import no_garbage_collection


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option("--pdf", is_flag=True, help="Write the figures as PDF as well as SVG.")
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write there, and leave the run folders as they are. Of several runs, only the comparison is written.",
)
def command(folders: tuple[Path, ...], pdf: bool, out: Path | None) -> None:
    """Write report.html and figures/ in each run folder, also while its run goes on.

    Several runs are also compared, in comparison.html in the last folder.
    """
    with no_garbage_collection():
        _write(folders, pdf, out)


def _write(folders: tuple[Path, ...], pdf: bool, out: Path | None) -> None:
    from safeopt_hil.analysis.report.comparison import Comparison
    from safeopt_hil.analysis.report.documents import Report
    from safeopt_hil.cli.console import echo

    reports = [Report(folder) for folder in folders]
    if len(reports) == 1 or out is None:
        for report in reports:
            echo(f"Wrote {report.write(out, pdf=pdf)}")
    if len(reports) > 1:
        echo(f"Wrote {Comparison(reports).write(out, pdf=pdf)}")
