from pathlib import Path

import pytest
from hypothesis import settings

from tests.runs.rigs import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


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
