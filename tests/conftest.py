import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.runs.rigs import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure():
    """The workers of `-n` fill the cores, so they and the processes that they start get one BLAS thread each."""
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of those processes would compile the project anew


def pytest_collection_finish():
    """Or the garbage collector would go through every imported library again and again."""
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Neighbouring tests stay on one worker and share their fixtures, until another worker runs out of work."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log)


@pytest.fixture
def no_report(monkeypatch):
    """Runs leave out their report, for tests that never open it."""
    monkeypatch.setattr("safeopt_hil.api._report", lambda *_: None)


@pytest.fixture
def recordings():
    """The folder of real recordings, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the recordings are not beside this checkout")
    return folder


@pytest.fixture
def lab():
    return Lab()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
