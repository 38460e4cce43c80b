"""Closed-loop tuning of spinal cord stimulation with SafeOpt, behind a safety interlock."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safeopt_hil.analysis.export import export_nwb as export_nwb
    from safeopt_hil.analysis.rehearsal import rehearse as rehearse
    from safeopt_hil.analysis.report.comparison import Comparison as Comparison
    from safeopt_hil.analysis.report.documents import Report as Report
    from safeopt_hil.api import run_study as run_study
    from safeopt_hil.domain.errors import Halted as Halted
    from safeopt_hil.domain.errors import InputError as InputError
    from safeopt_hil.domain.errors import StudyError as StudyError
    from safeopt_hil.domain.study import Study as Study
    from safeopt_hil.runs.folder import read_run as read_run
    from safeopt_hil.runs.observer import Observer as Observer
    from safeopt_hil.runs.optimizer import Optimizer as Optimizer
    from safeopt_hil.runs.sweeps import read_sweeps as read_sweeps
    from safeopt_hil.runs.thresholds import read_thresholds as read_thresholds
    from safeopt_hil.runs.verify import verify_run as verify_run
    from safeopt_hil.study.loader import load_study as load_study

# Names load on first use, so that the command line starts without numpy.
_HOMES = {
    "Halted": "domain.errors",
    "InputError": "domain.errors",
    "StudyError": "domain.errors",
    "Optimizer": "runs.optimizer",
    "load_study": "study.loader",
    "run_study": "api",
    "read_run": "runs.folder",
    "read_sweeps": "runs.sweeps",
    "read_thresholds": "runs.thresholds",
    "verify_run": "runs.verify",
    "Observer": "runs.observer",
    "Report": "analysis.report.documents",
    "Comparison": "analysis.report.comparison",
    "rehearse": "analysis.rehearsal",
    "export_nwb": "analysis.export",
    "Study": "domain.study",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
