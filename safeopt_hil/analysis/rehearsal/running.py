"""Running a rehearsal, and keeping its results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.rehearsal.cases import (
    AUTOMATIC,
    DECLARED,
    GP,
    METHODS,
    OURS,
    RAMP,
    Group,
    Groups,
    wrong_cases,
)
from safeopt_hil.analysis.rehearsal.summary import summary
from safeopt_hil.analysis.results import unused_folder, write
from safeopt_hil.analysis.simulation import Curve, Optima, Responder, simulate
from safeopt_hil.domain.errors import InputError, StudyError
from safeopt_hil.domain.space import Floats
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
MOMENTS = 60
"""The times at which the shares are plotted."""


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

    @property
    def times(self) -> Floats:
        """Even steps in seconds, up to the longest run as declared; in trials, for a study with no limits."""
        longest = max(run.times.max(initial=0) for group in self.groups[DECLARED].values() for run in group.curves)
        return np.linspace(0, longest, MOMENTS + 1)

    def summary(self) -> str:
        """The tables, and what a lab should conclude from them."""
        return summary(self.study, self.seeds, self.recording, self.groups, self.times[-1])

    def figures(self) -> dict[str, "Figure"]:
        from safeopt_hil.analysis.rehearsal.plots import shares_figure, wrong_figure

        wrong = {"wrong": wrong_figure(self.study, self.groups)} if len(self.groups) > 1 else {}
        return {"shares": shares_figure(self.study, self.groups[DECLARED], self.times), **wrong}

    def save(self, out: Place | None = None) -> Path:
        """Write the summary, the plots and the tables to a new folder."""
        folder = unused_folder(out, "rehearsal")
        write(folder, self.summary(), self.figures(), {"runs": self._runs(), "shares": self._shares()})
        return folder

    def _groups(self) -> Iterator[tuple[str, str, Group]]:
        return ((case, method, group) for case, groups in self.groups.items() for method, group in groups.items())

    def _runs(self) -> Iterator[Sequence[object]]:
        ending_columns = "trials", "minutes", "ended", "verdict", "pulses_beyond", "recommends_beyond", "left_seeds"
        value_columns = "safe_optimum", "reachable_optimum", "safe_share", "reachable_share"
        yield "case", "method", "seed", *ending_columns, *value_columns, "halt", "fails_provided"
        for case, method, group in self._groups():
            for seed, run in zip(self.seeds, group.curves, strict=True):
                minutes = _cell(run.times.max(initial=0) / 60) if self.study.limits else ""
                ending = len(run.delivered), minutes, run.ended, run.verdict
                safety = run.beyond.sum(), run.recommends_beyond, run.left_seeds
                optima = [run.optima.safe, run.optima.reachable]
                if self.study.objective.least:  # as doses, and not as merits
                    optima = [1 / each if each else np.nan for each in optima]
                values = *optima, run.safe_share[-1], run.reachable_share[-1]
                yield case, method, seed, *ending, *safety, *map(_cell, values), run.halt, run.fails_condition

    def _shares(self) -> Iterator[Sequence[object]]:
        times = self.times
        unit, shown = ("minutes", times / 60) if self.study.limits else ("trials", times)
        yield "case", "method", unit, "mean_share", "standard_error"
        for case, method, group in self._groups():
            if share := group.share(times):
                yield from ((case, method, *map(_cell, values)) for values in zip(shown, *share, strict=True))


def _cell(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.4g}"


def rehearse(
    study: Study | Place | Mapping[str, Any],
    subjects: int = 20,
    *,
    minutes: float | None = None,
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
        minutes, trials: In place of the study's duration and its number of trials.
        seed: The first subject's; the others follow it.
        recording: A table of trials to replay with fresh noise, in place of the model. It cannot be made `wrong`.
        wrong: Also try the same subjects with each assumption broken.
        gp: Also try the `gp` certificate at 2 sigmas, as a baseline.
    """
    study = study if isinstance(study, Study) else load_study(study)
    study = study if trials is None else replace(study, trials=trials)
    if minutes is not None:
        if study.limits is None or not 0 < minutes < math.inf:
            raise InputError("--minutes needs a number above 0, and a study with limits.")
        study = _within(study, 60 * minutes)
    for name, count, most in (("subjects", subjects, MOST_SUBJECTS), ("trials", study.trials, size.TRIALS)):
        if not 1 <= count <= most:
            raise InputError(f"A rehearsal has from 1 to {most:,} {name}, not {count}. Change --{name}.")
    if seed < 0:
        raise InputError(f"A seed is a whole number from 0 up, not {seed}. Change --seed.")
    if problems := growth_problems(study):
        raise StudyError(" ".join(problems))
    check_reference(study)
    _subject(study, seed, recording)  # what the simulator cannot serve is refused before any work starts
    shown = {GP: gp, AUTOMATIC: study.limits is not None and study.limits.rest_after_silence_s is not None}
    methods, seeds = [name for name in METHODS if shown.get(name, True)], range(seed, seed + subjects)
    tasks = [(study, each, recording, methods, wrong and recording is None) for each in seeds]
    results = in_parallel(_rehearse_one, tasks, jobs, "Rehearsing" if progress else None)
    groups = {
        case: {name: Group(tuple(result[case][name] for result in results)) for name in runs}
        for case, runs in results[0].items()
    }
    return Rehearsal(study, seeds, None if recording is None else str(recording), groups)


def _subject(study: Study, seed: int, recording: Place | None) -> Subject:
    return SpinalCord(study, seed) if recording is None else Recording(study, recording, seed)


def _within(study: Study, seconds: float) -> Study:
    return replace(study, limits=study.limits and replace(study.limits, duration_s=seconds))


def _rehearse_one(
    study: Study, seed: int, recording: Place | None, methods: list[str], wrong: bool
) -> dict[str, dict[str, Curve]]:
    """One subject's runs, by case and by method."""
    subject = _subject(study, seed, recording)
    optima = Optima.of(study, subject.truth())
    usual = {OURS: _run(study, subject, OURS, seed, optima)}
    theirs = study
    if len(usual[OURS].delivered) == study.trials:  # the trials ended our run, so the others get the time that it took
        theirs = _within(study, usual[OURS].times[-1] + 1e-6)
    for name in methods[1:]:
        subject.reseed(name)  # so that no method's noise depends on how many trials another took
        usual[name] = _run(theirs, subject, name, seed, optima)
    runs = {DECLARED: usual}
    for case, (make, _) in wrong_cases(study).items() if wrong else ():
        runs[case] = {
            name: _run(given, make(seed, usual[name]), name, seed) for name, given in ((OURS, study), (RAMP, theirs))
        }
    return runs


def _run(study: Study, subject: Responder, method: str, seed: int, optima: Optima | None = None) -> Curve:
    """On the bench's clock. The values are kept only for the trials delivered, which may be far fewer than allowed."""
    curve = simulate(study, subject, METHODS[method], seed, hours=None, optima=optima)
    trials = len(curve.delivered)
    times = curve.times if study.limits else np.arange(1.0, trials + 1)
    return replace(curve, values=curve.values[: max(trials, 1)].copy(), times=times)
