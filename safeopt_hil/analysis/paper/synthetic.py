"""Random functions from the GP that the strategies assume."""

from safeopt_hil.analysis.paper.comparison import compare
from safeopt_hil.analysis.paper.runs import NOISE, Findings, Problem, gp_study, safe_draw, solve
from safeopt_hil.analysis.parallel import in_parallel
from safeopt_hil.analysis.results import paragraph
from safeopt_hil.domain.study import Study

SIDE = 50
LENGTHSCALE = 0.2


def synthetic(
    functions: int, iterations: int, certificate: str, sigmas: float, seed: int, jobs: int | None
) -> Findings:
    study = gp_study("xy", SIDE, LENGTHSCALE, iterations, certificate, sigmas)
    tasks = [(study, seed + number) for number in range(functions)]
    problems = in_parallel(_problem, tasks, jobs, "Functions")
    setup = (
        f"{functions} functions on a {SIDE} x {SIDE} grid of the unit square (squared-exponential kernel, lengthscale "
        f"{LENGTHSCALE}, SD 1, noise {NOISE}), each with one random safe seed and a threshold of 0. {iterations} "
        f"iterations under the {certificate} certificate, with the true slopes and {sigmas:g} sigmas. Means over "
        "functions, with standard errors."
    )
    return compare("synthetic", paragraph(setup), problems, seed)


def _problem(study: Study, seed: int) -> Problem:
    sample, seeded = safe_draw(study, seed)
    return solve(seeded, sample)
