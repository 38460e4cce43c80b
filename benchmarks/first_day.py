"""A study with no pilot, in mV, on subjects that rest above zero.

python -m benchmarks.first_day [FIRST SEED] [COUNT]
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from tests.runs.first_day import Rat, first_day_study

RESPONSIVE = 0.25
"""A result with this share of the largest safe response lies in the responsive range."""


def main(first: int = 1000, count: int = 100) -> None:
    study, shares, crossed, endings = first_day_study(), [], 0, Counter[str]()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as scratch:
            rat = Rat(seed)
            summary = rat.run(study, Path(scratch) / "run", report=False).summary
        shares.append(rat.share(study, summary["best"]))
        crossed += rat.beyond > 0
        endings[f"{summary['ended']}, {summary['verdict']}"] += 1
    print(f"{count} subjects: {crossed} went beyond the limit; {sum(s >= RESPONSIVE for s in shares)} responsive")
    print(f"Share of the largest safe response: mean {np.mean(shares):.2f}, least {min(shares):.2f}; {dict(endings)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
