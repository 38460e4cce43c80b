"""Running a rehearsal, and keeping its results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.rehearsal.cases import DECLARED, GP, METHODS, OURS, RAMP, WRONG, Group, Groups
from safeopt_hil.analysis.rehearsal.wording import summary
from safeopt_hil.analysis.results import unused_folder, write
from safeopt_hil.analysis.simulation import Curve, Optima, simulate
from safeopt_hil.domain.errors import InputError, StudyError
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.paths import Place
from safeopt_hil.search.feasibility import growth_problems
from safeopt_hil.study import size
from safeopt_hil.study.loader import load_study
from safeopt_hil.study.reference import check_reference
from safeopt_simulators.recording import Recording
from safeopt_simulators.spinal import SpinalCord
from safeopt_simulators.subject import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SUBJECTS = 10_000


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """`groups[case][method]` holds a run for each of `seeds`, which pick the subjects as `run --seed` does."""

    study: Study
    seeds: range
    recording: str | None
    groups: Groups

    @property
    def ours(self) -> Group:
        """The study's own runs, on subjects that obey it."""
        return self.groups[DECLARED][OURS]

    def summary(self) -> str:
        """The tables, and what a lab should conclude from them."""
        return summary(self.study, self.seeds, self.recording, self.groups)

    def figures(self) -> dict[str, "Figure"]:
        from safeopt_hil.analysis.rehearsal.plots import shares_figure, wrong_figure

        wrong = {"wrong": wrong_figure(self.groups)} if len(self.groups) > 1 else {}
        return {"shares": shares_figure(self.groups[DECLARED]), **wrong}

    def save(self, out: Place | None = None) -> Path:
        """Write the summary, the plots and the tables to a new folder."""
        folder = unused_folder(out, "rehearsal")
        write(folder, self.summary(), self.figures(), {"runs": self._runs(), "shares": self._shares()})
        return folder

    def _groups(self) -> Iterator[tuple[str, str, Group]]:
        return ((case, method, group) for case, groups in self.groups.items() for method, group in groups.items())

    def _runs(self) -> Iterator[Sequence[object]]:
        ending_columns = "trials", "ended", "pulses_beyond", "recommends_beyond", "left_seeds"
        value_columns = "safe_optimum", "reachable_optimum", "safe_share", "reachable_share"
        yield "case", "method", "seed", *ending_columns, *value_columns, "halt"
        for case, method, group in self._groups():
            for seed, run in zip(self.seeds, group.curves, strict=True):
                ending = len(run.delivered), run.ended, run.beyond.sum(), run.recommends_beyond, run.left_seeds
                values = run.optima.safe, run.optima.reachable, run.safe_share[-1], run.reachable_share[-1]
                yield case, method, seed, *ending, *map(_cell, values), run.halt

    def _shares(self) -> Iterator[Sequence[object]]:
        yield "case", "method", "optimum", "trial", "mean_share", "standard_error"
        for case, method, group in self._groups():
            for optimum in ("safe", "reachable"):
                if share := group.share(optimum):
                    for trial, values in enumerate(zip(*share, strict=True), 1):
                        yield case, method, optimum, trial, *map(_cell, values)


def _cell(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.4g}"


def rehearse(
    study: Study | Place | Mapping[str, Any],
    subjects: int = 20,
    *,
    trials: int | None = None,
    seed: int = 1,
    recording: Place | None = None,
    wrong: bool = True,
    gp: bool = False,
    jobs: int | None = None,
    progress: bool = False,
) -> Rehearsal:
    """Try a study on simulated subjects, with no device and no run folder. The results do not depend on `jobs`.

    Args:
        seed: The first subject's; the others follow it. Subject 0 was picked for the demo, and is no random draw.
        recording: A table of trials to replay with fresh noise, in place of the model. It cannot be made `wrong`.
        wrong: Also try the same subjects with each assumption broken.
        gp: Also try the `gp` certificate at 2 sigmas, as a baseline.
    """
    study = study if isinstance(study, Study) else load_study(study)
    study = study if trials is None else replace(study, trials=trials)
    for name, count, most in (("subjects", subjects, MOST_SUBJECTS), ("trials", study.trials, size.TRIALS)):
        if not 1 <= count <= most:
            raise InputError(f"A rehearsal has from 1 to {most:,} {name}, not {count}. Change --{name}.")
    if seed < 0:
        raise InputError(f"A seed is a whole number from 0 up, not {seed}. Change --seed.")
    if problems := growth_problems(study):
        raise StudyError(" ".join(problems))
    check_reference(study)
    _subject(study, seed, recording, DECLARED)  # what the simulator cannot serve is refused before any work starts
    cases = {DECLARED: [name for name in METHODS if gp or name != GP]}
    cases |= {case: [OURS, RAMP] for case in WRONG if wrong and recording is None}
    seeds = range(seed, seed + subjects)
    tasks = [(study, each, recording, case, methods) for case, methods in cases.items() for each in seeds]
    results = in_parallel(_rehearse_one, tasks, jobs, "Rehearsing" if progress else None)
    groups = {
        case: {name: Group(tuple(runs[name] for runs in results[k * subjects :][:subjects])) for name in methods}
        for k, (case, methods) in enumerate(cases.items())
    }
    return Rehearsal(study, seeds, None if recording is None else str(recording), groups)


def _subject(study: Study, seed: int, recording: Place | None, case: str) -> Subject:
    if recording is not None:
        return Recording(study, recording, seed)
    return SpinalCord(study, seed, **(WRONG[case].options if case in WRONG else {}))


def _rehearse_one(study: Study, seed: int, recording: Place | None, case: str, methods: list[str]) -> dict[str, Curve]:
    subject = _subject(study, seed, recording, case)
    optima = Optima.of(study, subject.truth())
    hours = 1.0 if case in WRONG and "drift" in WRONG[case].options else 0.0  # spread an hour's drift over the run
    runs = {}
    for name in methods:
        runs[name] = simulate(study, subject, METHODS[name], seed, hours=hours, optima=optima)
        subject.reseed(name)  # so that no method's noise depends on how many trials another took
    return runs
