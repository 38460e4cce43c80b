"""Seeded runs with random faults, on the virtual bench in memory, judged on the emulator's side of the wire."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from benchmarks.faults_judge import FAILURES, UNAVOIDABLE, Finding, judge
from benchmarks.faults_rigs import DRIVERS, study_for
from benchmarks.faults_run import SENSE_FAULTS, Run, Scenario
from safeopt_hil.analysis.parallel import in_parallel


@dataclass(frozen=True)
class Verdict:
    scenario: Scenario
    findings: list[Finding]
    trains: int
    struck: int
    blinded: bool
    endings: list[str]

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind in FAILURES]


def try_scenario(scenario: Scenario) -> Verdict:
    """The study that a run stores is the scenario's own, and is not parsed again for each resume."""
    loaded = mock.patch("safeopt_hil.runs.folder.load_study", return_value=study_for(scenario.setup))
    with tempfile.TemporaryDirectory() as scratch, loaded:
        run = Run(scenario, Path(scratch, "run")).play()
        endings = [session.ended for session in run.sessions]
        struck = run.bench.struck
        blinded = any(strike.fault.kind in SENSE_FAULTS for strike in struck)
        return Verdict(scenario, judge(run), len(run.bench.trains), len(struck), blinded, endings)


def try_seed(seed: int, drivers: Sequence[str] = DRIVERS) -> Verdict:
    """A failure is told at once. `--first SEED --runs 1`, with the same `--drivers`, repeats it."""
    verdict = try_scenario(Scenario.draw(seed, drivers))
    for failure in verdict.failures[:1]:
        print(f"{verdict.scenario}: {failure.kind}: {failure.detail}", file=sys.stderr, flush=True)
    return verdict


def table(verdicts: list[Verdict]) -> list[str]:
    by_driver = {driver: [each for each in verdicts if each.scenario.setup.driver == driver] for driver in DRIVERS}
    drivers, groups = zip(*((driver, group) for driver, group in by_driver.items() if group), strict=True)
    rows = {
        "Runs": [len(group) for group in groups],
        "Trains": [sum(each.trains for each in group) for group in groups],
        "Faults that struck the bench": [sum(each.struck for each in group) for group in groups],
        "Runs with a blinded sensor": [sum(each.blinded for each in group) for group in groups],
        "Runs with a D188": [sum(each.scenario.setup.router == "d188" for each in group) for group in groups],
        "Resumes": [sum(len(each.endings) - 1 for each in group) for group in groups],
    }
    for kind, words in (FAILURES | UNAVOIDABLE).items():
        label = words if kind in FAILURES else f"Unavoidable: {words[0].lower()}{words[1:]}"
        rows[label] = [sum(any(found.kind == kind for found in each.findings) for each in group) for group in groups]
    lines = [
        f"| {label} | {' | '.join(f'{n:,}' for n in counts)} | {sum(counts):,} |" for label, counts in rows.items()
    ]
    return [f"| | {' | '.join(drivers)} | All |", "| --- " + "| ---: " * (len(drivers) + 1) + "|", *lines]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, help="processes; all cores by default")
    parser.add_argument("--drivers", nargs="+", default=DRIVERS, choices=DRIVERS)
    options = parser.parse_args()
    began = time.perf_counter()
    seeds = [(seed, options.drivers) for seed in range(options.first, options.first + options.runs)]
    verdicts = in_parallel(try_seed, seeds, options.jobs, "Runs")
    print(*table(verdicts), sep="\n")
    endings = Counter(ended for each in verdicts for ended in each.endings)
    print(f"\nSessions ended: {', '.join(f'{ended} {count:,}' for ended, count in endings.most_common())}.")
    print(f"Findings are counted in runs. It took {time.perf_counter() - began:.0f} s.")
    return int(any(each.failures for each in verdicts))


if __name__ == "__main__":
    sys.exit(main())
