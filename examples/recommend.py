"""Safe recommendation: find a person's favourite film without showing them one that they dislike.

    python examples/recommend.py RATINGS [USER]

RATINGS has a row for each rating, which starts with user, item and rating, as MovieLens' u.data, ratings.dat and
ratings.csv do. The other users' ratings give each item its features. USER's own stay hidden until they are asked for.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from safeopt_hil import Halted, InputError, Optimizer, load_study
from safeopt_hil.view import View

RANK = 5
ROUNDS = 100
SEEDS = 5
ROW = re.compile(r"\s*([^,;:|\s]+)[,;:|\s]+([^,;:|\s]+)[,;:|\s]+(-?\d+(?:\.\d+)?)(?![^,;:|\s])")
Ratings = dict[str, dict[str, float]]
Floats = NDArray[np.float64]


def read_ratings(path: Path) -> Ratings:
    """By user, then by item. Lines above the first rating are taken for a header."""
    ratings: Ratings = {}
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").replace('"', "").splitlines(), 1):
        if row := ROW.match(line if "," in line and not re.search("[;\t]", line) else line.replace(",", ".")):
            ratings.setdefault(row[1], {})[row[2]] = float(row[3])
        elif ratings and line.strip(",; \t"):
            raise InputError(f"Line {number} does not start with user, item and rating: {line[:60]!r}")
    if len(ratings) <= RANK:
        raise InputError(f"{path} needs rows of user, item and rating, from more than {RANK} users.")
    return ratings


def factorise(ratings: Ratings) -> tuple[dict[str, Floats], float, float]:
    """Item features v, such that a rating is mean + u·v + noise with u standard normal; the mean; and the noise."""
    items = {item: k for k, item in enumerate(dict.fromkeys(item for own in ratings.values() for item in own))}
    triples = [(k, items[item], value) for k, own in enumerate(ratings.values()) for item, value in own.items()]
    rows, columns, values = map(np.array, zip(*triples, strict=True))
    centred = csr_array((values - values.mean(), (rows, columns)))
    people, _, things = randomized_svd(centred, min(RANK, len(items)), random_state=0)
    things = things.T * len(items) ** 0.5
    for _ in range(10):  # alternating least squares, on the known ratings alone
        people = _ridge(centred, things)
        things = _ridge(centred.T.tocsr(), people)
    errors = values - values.mean() - (people[rows] * things[columns]).sum(axis=1)
    features = things @ np.linalg.cholesky(people.T @ people / len(people) + 1e-9 * np.eye(people.shape[1]))
    return dict(zip(items, features, strict=True)), float(values.mean()), max(float(errors.std()), 1e-3)


def _ridge(known: csr_array, factors: Floats) -> Floats:
    rank = factors.shape[1]
    seen = known.copy()
    seen.data[:] = 1
    grams = (seen @ (factors[:, :, None] * factors[:, None]).reshape(-1, rank * rank)).reshape(-1, rank, rank)
    return np.asarray(np.linalg.solve(grams + np.eye(rank), (known @ factors)[..., None])[..., 0])


@dataclass
class NeverTwice:
    """The paper's three rules, over the items not yet shown: a second showing would only repeat the first rating."""

    rule: str

    def propose(self, view: View, rng: np.random.Generator) -> int | None:
        bounds = view.bounds["rating"]
        if self.rule == "SafeOpt":
            score = np.where(view.expanders | view.maximisers, bounds.upper - bounds.lower, -np.inf)
        else:
            score = np.where(view.certified | (self.rule == "GP-UCB"), bounds.upper, -np.inf)
        score[[trial.index for trial in view.history]] = -np.inf
        return int(score.argmax()) if score.max() > -np.inf else None


def recommend(ratings: Ratings, user: str, threshold: float, sigmas: float) -> None:
    features, mean, noise = factorise({name: own for name, own in ratings.items() if name != user})
    own = {item: value for item, value in ratings.get(user, {}).items() if item in features}
    if not (liked := [item for item in own if own[item] >= threshold][:SEEDS]):
        raise InputError(f"User {user} likes nothing that others have rated. Choose another user or --threshold.")
    study = load_study(
        {
            "space": {"item": {"options": {item: features[item].tolist() for item in own}}},
            "seeds": [{"item": liked}],
            "objective": {"maximize": "rating"},
            "constraints": {"rating": {"at_least": threshold}},
            # The linear kernel is 1 + v·v′. Its constant stands for how generous this person is.
            "model": {"rating": {"kernel": "linear", "mean": mean, "sd": 1, "noise": noise, "sigmas": sigmas}},
            "certificate": "gp",
            "trials": ROUNDS,
        }
    )
    print(
        f"User {user} rated {len(own)} items, {sum(value < threshold for value in own.values())} below {threshold:g}."
    )
    for rule in ("SafeOpt", "Safe-UCB", "GP-UCB"):
        optimizer = Optimizer(study, strategy=NeverTwice(rule), enforce=rule != "GP-UCB")
        given = []
        try:
            while (setting := optimizer.ask()) is not None:
                given.append(own[str(setting["item"])])
                optimizer.tell(setting, {"rating": given[-1]})
        except Halted as halt:
            print(f"{rule} halted. {halt}")
        disliked, certified = sum(value < threshold for value in given), optimizer.view.certified.sum()
        print(f"{rule}: {len(given)} shown, {disliked} disliked, {certified} certified, best rating {max(given):g}")


@click.command(help=__doc__)
@click.argument("path", metavar="RATINGS", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("user", required=False)
@click.option("--threshold", default=2.5, show_default=True, help="A rating below this is a dislike.")
@click.option("--sigmas", default=2.0, show_default=True, help="More is safer, and certifies less.")
def main(path: Path, user: str | None, threshold: float, sigmas: float) -> None:
    try:
        ratings = read_ratings(path)
        recommend(ratings, user or max(ratings, key=lambda name: len(ratings[name])), threshold, sigmas)
    except (InputError, UnicodeError) as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    main()
