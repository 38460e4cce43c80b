import re

import numpy as np
import pytest
from click.testing import CliRunner

from examples.recommend import factorise, main, read_ratings


def generated(seed=0, users=150, items=120):
    """Ratings of rank 3 with noise of SD 0.2. The first user has rated everything, and the others half."""
    rng = np.random.default_rng(seed)
    values = 3.2 + 0.6 * rng.normal(size=(users, 3)) @ rng.normal(size=(3, items)) + rng.normal(0, 0.2, (users, items))
    known = rng.random(values.shape) < 0.5
    known[0] = True
    return [(user + 1, item + 1, round(values[user, item].item(), 1)) for user, item in np.argwhere(known).tolist()]


def saved(path, rows, form="{}\t{}\t{}\t881250949\n", header=""):
    path.write_text(header + "".join(form.format(*row) for row in rows), encoding="utf-8")
    return path


def test_safe_strategies_spare_the_user_and_gp_ucb_does_not(tmp_path):
    totals = {name: np.zeros(3, dtype=int) for name in ("SafeOpt", "Safe-UCB", "GP-UCB")}
    for seed in range(5):
        result = CliRunner().invoke(main, [str(saved(tmp_path / "u.data", generated(seed)))])
        assert result.output.startswith("User 1 rated 120 items"), result.output
        for name, *counts in re.findall(r"(\S+): (\d+) shown, (\d+) disliked, (\d+) certified", result.output):
            totals[name] += list(map(int, counts))
    for name in ("SafeOpt", "Safe-UCB"):
        shown, disliked, _ = totals[name]
        assert shown > 5 * 10
        assert disliked / shown < 0.025 < totals["GP-UCB"][1] / totals["GP-UCB"][0]  # 2 sigmas leave about 2.3%


def test_the_factors_recover_the_noise_and_the_spread(tmp_path):
    ratings = read_ratings(saved(tmp_path / "u.data", rows := generated()))
    features, mean, noise = factorise(ratings)
    assert mean == pytest.approx(3.2, abs=0.05)
    assert noise == pytest.approx(0.2, abs=0.03)
    explained = np.mean([vector @ vector for vector in features.values()])
    assert explained + noise**2 == pytest.approx(np.var([row[2] for row in rows]), rel=0.15)


@pytest.mark.parametrize(
    ("form", "header"),
    [("{}::{}::{}::1\n", ""), ("{},{},{},1\r\n", "\ufeffuserId,movieId,rating,timestamp\n"), ('"{}";"{}";{}\n\n', "")],
)
def test_each_movielens_format_reads_the_same(tmp_path, form, header):
    rows = generated(users=8, items=6)
    assert read_ratings(saved(tmp_path / "a", rows, form, header)) == read_ratings(saved(tmp_path / "b", rows))


def test_a_decimal_comma_is_not_a_separator(tmp_path):
    ratings = read_ratings(saved(tmp_path / "a", [(user, 1, "3,5") for user in range(9)], "{};{};{}\n"))
    assert ratings["0"] == {"1": 3.5}


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([], [], "needs rows"),
        ([*generated(users=8, items=6), (1, 2, "good")], [], "does not start with user"),
        (generated(users=8, items=6), ["nobody"], "Choose another"),
    ],
)
def test_bad_input_is_explained(tmp_path, rows, arguments, message):
    result = CliRunner().invoke(main, [str(saved(tmp_path / "u.data", rows)), *arguments])
    assert result.exit_code == 2
    assert message in result.output
