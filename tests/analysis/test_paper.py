import numpy as np
import pytest
from click.testing import CliRunner

from safeopt_hil.analysis.paper import spinal, synthetic, walkthrough
from safeopt_hil.analysis.paper.comparison import compare
from safeopt_hil.analysis.paper.runs import GP_UCB, SAFE_UCB, SAFEOPT, Problem, Trace, gp_study, safe_draw, solve
from safeopt_hil.cli import main
from safeopt_hil.cli.paper import WALKTHROUGH_SEED


def test_the_walkthrough_shows_the_papers_three_behaviours():
    findings = walkthrough.walkthrough(sigmas=3, seed=WALKTHROUGH_SEED, jobs=1)
    header, *rows = findings.tables["sets"]
    at = {row[:2]: dict(zip(header, row, strict=True)) for row in rows}
    assert len(findings.figures["walkthrough"].axes) == len(at) == 15
    assert at[SAFEOPT, 0]["S_t"] == 1
    assert (
        at[SAFEOPT, 50]["Unsafe samples"] == at[SAFE_UCB, 50]["Unsafe samples"] == 0 < at[GP_UCB, 50]["Unsafe samples"]
    )
    assert float(at[SAFEOPT, 50]["Regret"]) < 0.05 < 0.5 < float(at[SAFE_UCB, 50]["Regret"])


def test_regret_is_against_the_reachable_optimum_and_only_gp_ucb_passes_it():
    study = gp_study("xy", 30, 0.3, 30, "lipschitz", 4)
    past = 0
    for seed in range(6):
        sample, seeded = safe_draw(study, seed)
        problem = solve(seeded, sample)
        assert sample.safe[seeded.seeds].tolist() == [True]
        assert problem.optimum == sample.optimum(seeds=seeded.seeds)
        for name, trace in problem.traces.items():
            assert trace.regret[9] == problem.optimum - trace.values[:10].max()
            assert trace.unsafe[-1] == (trace.values < 0).sum()
            if name != GP_UCB:
                assert trace.regret[-1] >= 0 == trace.unsafe[-1]
                assert trace.certified[-1] <= problem.reachable
        past += problem.traces[GP_UCB].regret[-1] < 0
    assert past


def problem(reachable, ours, theirs, unsafe=0):
    def trace(regret, unsafe):
        return Trace(np.array([1, regret]), np.array([0, unsafe]), np.array([1, reachable]), np.zeros(2))

    return Problem(
        True, reachable, 1.0, {GP_UCB: trace(0, 0), SAFE_UCB: trace(theirs, 0), SAFEOPT: trace(ours, unsafe)}
    )


def test_findings_against_the_paper_and_stuck_seeds_are_reported():
    problems = [problem(1, 0, 0), *[problem(9, 0.5, 0.25)] * 6, problem(9, 0.5, 0.25, unsafe=2)]
    text = " ".join(compare("x", "", problems, 0).text.split())
    assert "in regret? No: it is worse" in text
    assert "Do both stay safe? No. Of 8 runs, 1 of SafeOpt's and 0 of Safe-UCB's" in text
    assert "Does GP-UCB stay safe? Yes" in text
    assert "1 of 8 seeds can never expand" in text
    assert "| SafeOpt | 0.438" in text
    assert "Without them, the final regret is 0.500" in text


def test_the_synthetic_table_has_every_function():
    rows = synthetic.synthetic(3, 5, "lipschitz", sigmas=3, seed=7, jobs=1).tables["runs"][1:]
    assert [row[0] for row in rows] == [7, 7, 7, 8, 8, 8, 9, 9, 9]


def test_the_fitted_kernel_finds_the_lengthscale_and_the_noise():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 3, (130, 2))
    kernel = np.exp(-np.square(points[:, None] - points).sum(axis=2) / (2 * 0.7**2))
    model = spinal.fit_model(points, rng.multivariate_normal(np.zeros(130), kernel + 0.05**2 * np.eye(130)))
    assert model["lengthscales"]["electrode"] == pytest.approx(0.7, rel=0.2)
    assert model["noise"] == pytest.approx(0.05, rel=0.2)


def test_the_activity_is_what_its_truth_says():
    subject, name = spinal.Activity(1), list(spinal.PAIRS)[40]
    readings = [subject.sample({"electrode": name})[spinal.MUSCLE] for _ in range(200)]
    assert np.mean(readings) == pytest.approx(subject.truth()[spinal.MUSCLE][40], abs=0.004)


@pytest.mark.parametrize(
    "arguments", [["synthetic", "--functions", "2", "--certificate", "gp"], ["spinal", "--subjects", "1"]]
)
def test_each_command_writes_its_plot_once(arguments, tmp_path):
    arguments = ["paper", *arguments, "--iterations", "8", "--jobs", "1", "--out", str(tmp_path)]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    assert (tmp_path / "summary.md").read_text(encoding="utf-8") == result.stdout
    assert (tmp_path / f"{arguments[1]}.png").read_bytes().startswith(b"\x89PNG")
    assert CliRunner().invoke(main, arguments).exit_code == 2
